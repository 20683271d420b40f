package bridge_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
)

func dangerousWrites(t *testing.T, c *e2e.Cluster) {
	s := newSet(t, c, "guarded", 1)
	machine := s.workers(1)[0]
	try := func(advice, command string) {
		t.Helper()
		s.refused(advice, append(strings.Fields(command), "-n", names.MachineNamespace)...)
	}
	s.synchronized(corev1.ConditionTrue, "")
	try("oc capi migrate", "annotate machinedeployment guarded cluster.x-k8s.io/paused-")
	try("oc scale machineset guarded", "scale machinedeployment guarded --replicas=4")

	s.migrate()
	s.untouchedBy(func() {
		try("oc delete machinedeployment guarded", "delete machineset guarded")
		try("oc capi detach guarded", "delete machinesets.machine.openshift.io guarded")
		try("--cascade=orphan", "delete machinedeployment guarded --cascade=orphan")
		try("oc edit machineset guarded", `patch machinedeployment guarded --type=merge -p {"spec":{"rollout":{"strategy":{"type":"RollingUpdate"}}}}`)
		try("oc scale machinedeployment", "scale machinesets.cluster.x-k8s.io guarded --replicas=4")
		try("oc scale machinedeployment", `patch machinesets.cluster.x-k8s.io guarded --type=merge -p {"spec":{"replicas":0}}`)
		try("its MachineDeployment", "delete machinesets.cluster.x-k8s.io guarded")
		try("delete its Machine", "delete nutanixmachine "+machine)
		try("oc capi rollback", "label machine "+machine+" "+names.MAPIMachineSetLabel+"-")
		try("oc capi rollback", "delete handover guarded")
		try("oc capi rollback", `patch handover guarded --type=merge -p {"spec":{"phase":"MachineAPI"}}`)
		for _, kind := range []string{"clusters.cluster.x-k8s.io", "nutanixcluster", "externalcontrolplane"} {
			try("undrained", "delete "+kind+" "+c.Name+" --dry-run=server")
		}
	})
}

// The Cluster API twin of a set may be deleted before the Machine API one, or after.
func deletingAnUnmigratedSet(t *testing.T, c *e2e.Cluster) {
	s := newSet(t, c, "either", 1)
	s.workers(1)
	s.synchronized(corev1.ConditionTrue, "")
	mirror := s.deployment()
	s.untouchedBy(func() {
		s.must(c.Client.Delete(background, mirror))
		s.eventually("the mirror is made again", func() error {
			again := &clusterv1.MachineDeployment{}
			if err := c.Client.Get(background, key(s.name), again); err != nil {
				return err
			}
			return is("a new object", again.UID != mirror.UID, true)
		})
	})
	s.must(c.Client.Delete(background, s.deployment()))
	s.oc("delete", "machineset", s.name)
	s.waitUntilGone()
}

func secondMachineSet(t *testing.T, c *e2e.Cluster) {
	s := newSet(t, c, "second", 1)
	old := s.workers(1)[0]
	s.migrate()

	// An admin who thinks in Cluster API points the MachineDeployment at a template of their own.
	own := &infrav1.NutanixMachineTemplate{ObjectMeta: named("admins-own"), Spec: s.templates()[0].Spec}
	own.Spec.Template.Spec.MemorySize = resource.MustParse("40Gi")
	s.must(c.Client.Create(background, own))
	update(s, s.name, func(d *clusterv1.MachineDeployment) {
		d.Spec.Template.Spec.InfrastructureRef.Name = own.Name
		d.Spec.Replicas = new(int32(2))
	})
	young := without(s.workers(2), old)[0]
	s.waitFor(toCAPI)
	s.must(is("memory", []int64{s.memoryOf(old), s.memoryOf(young)}, []int64{16384, 40960}))
	if raw := string(s.front().Spec.Template.Spec.ProviderSpec.Value.Raw); !strings.Contains(raw, "40Gi") {
		t.Errorf("the MachineSet did not follow: %s", raw)
	}
	s.must(is("template", s.deployment().Spec.Template.Spec.InfrastructureRef.Name, own.Name))

	// A version is a field that only Cluster API has, and it too starts a second set.
	update(s, s.name, func(d *clusterv1.MachineDeployment) { d.Spec.Template.Spec.Version = "v1.34.0" })
	s.oc("annotate", "machine", young, names.MAPIDeleteAnnotation+"=true")
	s.scale("machineset", 1)
	s.must(is("survivors", s.workers(1), []string{old}))
	s.waitFor(toCAPI)
	s.eventually("the old Node has no taint", func() error { return is("taints", len(s.node(old).Spec.Taints), 0) })
}

func completionIsRecordedLast(t *testing.T, c *e2e.Cluster) {
	s := newSet(t, c, "last", 1)
	s.workers(1)
	s.synchronized(corev1.ConditionTrue, "")
	c.Apply(t, `
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: keep-paused}
spec:
  matchConstraints:
    resourceRules:
    - {apiGroups: [cluster.x-k8s.io], apiVersions: ["*"], operations: [UPDATE], resources: [machinedeployments], resourceNames: [last]}
  validations:
  - expression: "'cluster.x-k8s.io/paused' in object.metadata.annotations && !('probe' in object.metadata.annotations)"
    message: it stays paused
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: keep-paused}
spec: {policyName: keep-paused, validationActions: [Deny]}
`)
	s.eventually("the obstacle is in place", func() error {
		d := s.deployment()
		d.Annotations["probe"] = ""
		err := c.Client.Update(background, d, client.DryRunAll)
		return is("denied", err != nil && strings.Contains(err.Error(), "it stays paused"), true)
	})
	s.untouchedBy(func() {
		s.ask(toCAPI)
		s.eventually("the handover reports the failure", func() error {
			h := s.handover()
			return is("phase, and the reason", []any{h.Spec.Phase, strings.Contains(fmt.Sprint(h.Status.Conditions), "it stays paused")}, []any{bridgev1.PhaseReleasing, true})
		})
		if authority := s.front().Status.AuthoritativeAPI; authority == mapiv1beta1.MachineAuthorityClusterAPI {
			t.Error("the MachineSet shows the migration as complete")
		}
		c.OC(t, "delete", "validatingadmissionpolicybinding,validatingadmissionpolicy", "keep-paused")
		s.waitFor(toCAPI)
	})
}

func bothSidesScaledAtOnce(t *testing.T, c *e2e.Cluster) {
	s := newSet(t, c, "both", 1)
	s.workers(1)
	s.migrate()
	stopped := time.Now().Add(-time.Second)
	c.Stop(t, e2e.Operator)
	s.scale("machineset", 3)
	s.scale("machinedeployment", 2)
	// The new Node asks to join so long before its twin exists that machine-approver will not have it.
	s.eventually("the new Node has waited", func() error {
		var requests certificatesv1.CertificateSigningRequestList
		s.must(c.Client.List(background, &requests))
		return is("waiting", slices.ContainsFunc(requests.Items, func(r certificatesv1.CertificateSigningRequest) bool {
			return len(r.Status.Conditions) == 0 && r.CreationTimestamp.After(stopped) && time.Since(r.CreationTimestamp.Time) > 11*time.Second
		}), true)
	})
	c.Resume(t, e2e.Operator)
	s.workers(2)
	s.must(is("replicas", *s.front().Spec.Replicas, 2))
	s.eventually("an event says so", func() error {
		var events corev1.EventList
		s.must(c.Client.List(background, &events, client.InNamespace(names.MachineNamespace), client.MatchingFields{"reason": "ReplicasOverruled"}))
		return is("found", slices.ContainsFunc(events.Items, func(e corev1.Event) bool { return e.InvolvedObject.Name == s.name }), true)
	})
}

// A restore brings a MachineSet back before its Machines, and without the Handover.
func restore(t *testing.T, c *e2e.Cluster) {
	s := newSet(t, c, "restored", 2)
	workers := s.workers(2)
	s.migrate()
	// Only the operator's account gets past the guards.
	config := *c.Config
	config.Impersonate.UserName = "system:serviceaccount:" + names.OperatorNamespace + ":" + names.OperatorServiceAccount
	privileged, err := client.New(&config, client.Options{Scheme: c.Client.Scheme(), Mapper: c.Client.RESTMapper()})
	s.must(err)
	patch := func(o client.Object, text string) {
		t.Helper()
		s.must(client.IgnoreNotFound(privileged.Patch(background, o, client.RawPatch("application/merge-patch+json", []byte(text)))))
	}

	s.untouchedBy(func() {
		c.Stop(t, e2e.Operator)
		backup := s.capiSets()[0]
		lost := []client.Object{s.deployment(), &backup}
		for _, name := range workers {
			lost = append(lost, get[clusterv1.Machine](s, name), get[infrav1.NutanixMachine](s, name))
		}
		deployment := s.deployment()
		for _, o := range lost {
			patch(o.DeepCopyObject().(client.Object), `{"metadata":{"annotations":{"cluster.x-k8s.io/paused":"capibridge"}}}`)
		}
		s.eventually("everything is paused", func() error {
			paused := []conditions.Getter{s.deployment(), &s.capiSets()[0]}
			for _, name := range workers {
				paused = append(paused, get[clusterv1.Machine](s, name))
				if !meta.IsStatusConditionTrue(get[infrav1.NutanixMachine](s, name).Status.Conditions, infrav1.PausedCondition) {
					return fmt.Errorf("NutanixMachine %s is running", name)
				}
			}
			return is("running", slices.ContainsFunc(paused, func(o conditions.Getter) bool { return !conditions.IsTrue(o, clusterv1.PausedCondition) }), false)
		})
		for _, o := range slices.Backward(append(lost, s.handover())) {
			o = o.DeepCopyObject().(client.Object)
			s.must(privileged.Delete(background, o))
			patch(o, `{"metadata":{"finalizers":null}}`)
		}

		deployment.UID, deployment.ResourceVersion = "", ""
		s.must(c.Client.Create(background, deployment))
		backup.UID, backup.ResourceVersion = "", ""
		backup.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(deployment, clusterv1.GroupVersion.WithKind("MachineDeployment"))}
		s.must(c.Client.Create(background, &backup))
		s.eventually("core tries to replace the machines, and may not", func() error {
			return is("refused", strings.Contains(c.Logs(t, e2e.Core), "may create no Machine"), true)
		})
		s.must(is("Cluster API's Machines", len(s.machines()), 0))

		c.Resume(t, e2e.Operator)
		s.waitFor(toCAPI)
		s.must(is("workers", s.workers(2), workers))
		s.must(is("Cluster API's Machines", len(s.machines()), 2))
	})
	s.grow()
}
