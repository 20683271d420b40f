package integration_test

import (
	"cmp"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/json"
	"encoding/pem"
	"net/http"
	"slices"
	"strings"
	"testing"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/jsonmergepatch"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/integration/standin"
	"github.com/capibridge/capibridge/test/sandbox"
)

// A machine that a scale-down took needs no replacement, until the set grows again.
func scaleUpPastAHeldDeletion(t *testing.T, c *cluster) {
	s := newSet(t, c, "regrow", 1)
	first := s.workers(1)[0]
	s.moveTo(toCAPI)
	setHooks := func(hooks ...mapiv1beta1.LifecycleHook) {
		update(s, first, func(m *mapiv1beta1.Machine) { m.Spec.LifecycleHooks.PreDrain = hooks })
	}
	setHooks(mapiv1beta1.LifecycleHook{Name: "Hold", Owner: "test"})
	s.scale(0)
	s.eventually("the hook holds the deletion", func() error {
		stage := conditions.GetReason(get[clusterv1.Machine](s, first), clusterv1.MachineDeletingCondition)
		return is("stage", stage, clusterv1.MachineDeletingWaitingForPreDrainHookReason)
	})
	s.must(is("VMs", len(s.vms()), 1))
	s.scale(1)
	s.eventually("a new machine comes meanwhile", func() error { return is("VMs", len(s.vms()), 2) })
	setHooks()
	s.must(is("the first machine remains", s.workers(1)[0] == first, false))
}

// Until a victim's twin is being deleted, the Machine API tries the fence again and again.
func aVictimsTwinGoesFirst(t *testing.T, c *cluster) {
	s := newSet(t, c, "twinfirst", 3)
	all := s.workers(3)
	s.moveTo(toCAPI)
	mark := func(name string) {
		update(s, name, func(m *mapiv1beta1.Machine) {
			metav1.SetMetaDataAnnotation(&m.ObjectMeta, names.MAPIDeleteAnnotation, "true")
		})
	}
	deletesMachine := func(r *http.Request) bool {
		return r.Method == http.MethodDelete && strings.Contains(r.URL.Path, "/apis/"+clusterv1.GroupVersion.Group+"/")
	}
	resumeCore, resumeOperator := s.fail(sandbox.Core, deletesMachine), s.fail(sandbox.Operator, deletesMachine)
	mark(all[2])
	s.scale(2)
	s.eventually("the twin is being deleted", func() error {
		return is("living", get[mapiv1beta1.Machine](s, all[2]).DeletionTimestamp.IsZero(), false)
	})

	// This mark is for the next scale-down, though core has not chosen yet.
	mark(all[0])
	s.eventually("it reaches the Machine", func() error {
		return is("marked", metav1.HasAnnotation(get[clusterv1.Machine](s, all[0]).ObjectMeta, clusterv1.DeleteMachineAnnotation), true)
	})
	resumeCore()
	s.must(is("the machines", s.workers(2), all[:2]))
	resumeOperator()
}

// The Cluster API twin of a set may be deleted before the Machine API one, or after.
func deletingAnUnmigratedSet(t *testing.T, c *cluster) {
	s := newSet(t, c, "either", 1)
	mirror := s.deployment()
	s.untouchedBy(func() {
		s.must(c.client.Delete(background, mirror))
		s.eventually("the mirror is made again", func() error {
			again := &clusterv1.MachineDeployment{}
			if err := c.client.Get(background, key(s.name), again); err != nil {
				return err
			}
			return is("a new object", again.UID != mirror.UID, true)
		})
	})
	s.must(c.client.Delete(background, s.deployment()))
	s.must(c.client.Delete(background, s.mapiSet()))
	s.waitUntilGone()
}

func gitOps(t *testing.T, c *cluster) {
	s := newSet(t, c, "git", 1)
	machine := s.workers(1)[0]
	// apply sends the patch that oc apply would, from the last manifest, the new one and the live object.
	var applied []byte
	apply := func(change func(*mapiv1beta1.MachineSet)) {
		t.Helper()
		ms := sandbox.MachineSet(sandbox.DefaultName, s.name, 1)
		change(ms)
		manifest, err := json.Marshal(ms)
		s.must(err)
		live, err := json.Marshal(s.mapiSet())
		s.must(err)
		patch, err := jsonmergepatch.CreateThreeWayJSONMergePatch(applied, manifest, live)
		s.must(err)
		s.must(s.patch(ms, string(patch)))
		applied = manifest
	}
	s.untouchedBy(func() {
		apply(func(ms *mapiv1beta1.MachineSet) {
			metav1.SetMetaDataAnnotation(&ms.ObjectMeta, names.AuthoritativeAPIAnnotation, string(toCAPI))
		})
		s.waitFor(toCAPI)
		// The commit is reverted, and then the replicas are taken out of Git.
		for _, replicas := range []*int32{new(int32(1)), nil} {
			apply(func(ms *mapiv1beta1.MachineSet) { ms.Spec.Replicas = replicas })
			generation := s.mapiSet().Generation
			s.synchronized(corev1.ConditionTrue, "Cluster API is in control")
			s.must(is("annotation, and generation", []any{s.mapiSet().Annotations[names.AuthoritativeAPIAnnotation], s.mapiSet().Generation}, []any{"", generation}))
		}
	})
	machineAPI := c.as(t, standin.MachineAPIUser, "system:masters")
	s.refused("fenced off", func() error {
		return machineAPI.Delete(background, &mapiv1beta1.Machine{ObjectMeta: named(machine)}, client.DryRunAll)
	})
	apply(func(ms *mapiv1beta1.MachineSet) { ms.Spec.Replicas = new(int32(2)) })
	s.workers(2)
	s.must(is("Cluster API's Machines", len(s.machines()), 2))

	// A clone, made as the OpenShift manual says, is a new set on the Machine API.
	exported, err := json.Marshal(s.mapiSet())
	s.must(err)
	clone := newSet(t, c, "clone", 2, func(ms *mapiv1beta1.MachineSet) {
		s.must(json.Unmarshal([]byte(strings.ReplaceAll(string(exported), `"git"`, `"clone"`)), ms))
		ms.UID, ms.ResourceVersion, ms.ManagedFields = "", "", nil
	})
	clone.waitFor(toMAPI)
}

func bothSidesScaledAtOnce(t *testing.T, c *cluster) {
	s := newSet(t, c, "both", 1)
	s.moveTo(toCAPI)
	resume := c.operator.stopUntil(t)
	c.cloud.HoldJoins.Store(true)
	defer c.cloud.HoldJoins.Store(false)
	s.scale(3)
	s.scaleDeployment(2)
	s.eventually("core has made a machine", func() error { return is("VMs", len(s.vms()), 2) })

	// Its Node asks to join before its twin exists, so machine-approver would not have it.
	vm := s.vms()[1]
	request := askToJoin(s, vm.Name)
	c.waitUntilAfter(t, request)
	resume()
	s.eventually("the operator lets the Node in", func() error {
		err := c.client.Get(background, client.ObjectKeyFromObject(request), request)
		return cmp.Or(err, is("approved", slices.ContainsFunc(request.Status.Conditions, func(c certificatesv1.CertificateSigningRequestCondition) bool {
			return c.Type == certificatesv1.CertificateApproved
		}), true))
	})
	s.must(c.cloud.Join(background, vm))

	s.bothWant(2)
	s.workers(2)
	s.event("ReplicasOverruled", "Cluster API wins")
}

// askToJoin requests a client certificate as a new kubelet does.
func askToJoin(s set, node string) *certificatesv1.CertificateSigningRequest {
	const bootstrapper = "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper"
	s.must(client.IgnoreAlreadyExists(s.c.client.Create(background, &rbacv1.ClusterRoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "node-bootstrapper"},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "system:node-bootstrapper"},
		Subjects:   []rbacv1.Subject{{Kind: rbacv1.UserKind, Name: bootstrapper}},
	})))
	_, privateKey, err := ed25519.GenerateKey(rand.Reader)
	s.must(err)
	subject := pkix.Name{CommonName: "system:node:" + node, Organization: []string{"system:nodes"}}
	der, err := x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: subject}, privateKey)
	s.must(err)
	request := &certificatesv1.CertificateSigningRequest{ObjectMeta: metav1.ObjectMeta{Name: node}, Spec: certificatesv1.CertificateSigningRequestSpec{
		Request:    pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: der}),
		SignerName: certificatesv1.KubeAPIServerClientKubeletSignerName,
		Usages:     []certificatesv1.KeyUsage{certificatesv1.UsageDigitalSignature, certificatesv1.UsageClientAuth},
	}}
	kubelet := s.c.as(s.t, bootstrapper)
	s.eventually("the kubelet may ask", func() error { return kubelet.Create(background, request) })
	return request
}

// The mark is set through one name, and taken back through the other.
func aMarkThroughThePlural(t *testing.T, c *cluster) {
	s := newSet(t, c, "respited", 2)
	s.moveTo(toCAPI)
	workers := s.workers(2)
	mark := func(o client.Object, value string) {
		s.must(s.patch(o, `{"metadata":{"annotations":{"`+names.MAPIDeleteAnnotation+`":`+value+`}}}`))
	}
	mark(&clusterv1.Machine{ObjectMeta: named(workers[0])}, `"true"`)
	s.eventually("only the twin has the mark", func() error {
		onTwin, onMachine := get[mapiv1beta1.Machine](s, workers[0]).Annotations, get[clusterv1.Machine](s, workers[0]).Annotations
		return is("marks", []string{onTwin[names.MAPIDeleteAnnotation], onMachine[names.MAPIDeleteAnnotation]}, []string{"true", ""})
	})
	mark(&mapiv1beta1.Machine{ObjectMeta: named(workers[0])}, "null")
	mark(&mapiv1beta1.Machine{ObjectMeta: named(workers[1])}, `"true"`)
	s.scale(1)
	s.must(is("survivors", s.workers(1), workers[:1]))
}
