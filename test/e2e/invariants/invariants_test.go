package invariants_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/e2e/invariants"
	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox"
	"github.com/capibridge/capibridge/test/sandbox/manifest"
)

// A stand-in for core's CRD, whose webhooks would have to run.
const machineCRD = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: machines.cluster.x-k8s.io}
spec:
  group: cluster.x-k8s.io
  scope: Namespaced
  names: {kind: Machine, plural: machines}
  versions:
  - {name: v1beta2, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

// TestEachBreachIsReported breaks each invariant in turn, on a cluster with no capibridge.
func TestEachBreachIsReported(t *testing.T) {
	c := e2e.Start(t, e2e.Options{Delivery: sandbox.NoOperator})
	for _, invariant := range []invariants.Invariant{
		invariants.NoVMTouched, invariants.OneAuthority, invariants.OneVMPerMachine, invariants.NothingLost,
		invariants.MeaningSurvives, invariants.NoLeaks, invariants.AskedFor, invariants.NotKnowing, invariants.HonestHealth, invariants.Permissions,
	} {
		c.Invariants.Waive(invariant, "")
	}
	var mu sync.Mutex
	var reports []string
	watcher, err := invariants.Watch(c.Sandbox, invariants.Options{Patience: time.Second, Report: func(invariant invariants.Invariant, message string) {
		mu.Lock()
		defer mu.Unlock()
		reports = append(reports, string(invariant)+": "+message)
	}})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(watcher.Close)
	expect := func(t *testing.T, invariant invariants.Invariant, texts ...string) {
		t.Helper()
		matchers := []OmegaMatcher{HavePrefix(string(invariant))}
		for _, text := range texts {
			matchers = append(matchers, ContainSubstring(text))
		}
		NewWithT(t).Eventually(func() []string {
			mu.Lock()
			defer mu.Unlock()
			return reports
		}, c.Timeout, 100*time.Millisecond).Should(ContainElement(And(matchers...)))
	}

	handoverCRD, err := os.ReadFile(filepath.Join(e2e.Checkout(t), "config/crd/capibridge.openshift.io_handovers.yaml"))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	apply(t, c, machineCRD+"---\n"+string(handoverCRD))
	workers := c.AddMachineSet(t, e2e.MachineSet("worker", 5))
	c.AddWorkload(t, "web", 5, nil)
	core := accountOf(t, c, e2e.Core)

	t.Run("a denied request", func(t *testing.T) {
		NewWithT(t).Expect(core.List(t.Context(), &corev1.SecretList{})).NotTo(Succeed())
		expect(t, invariants.Permissions, "list secrets")
	})
	t.Run("a relabelled Node", func(t *testing.T) {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: workers[0].Name}}
		NewWithT(t).Expect(core.Patch(t.Context(), node, merge(`{"metadata":{"labels":{"a":"b"}}}`))).To(Succeed())
		expect(t, invariants.NoVMTouched, workers[0].Name, `"a":"b"`)
	})
	t.Run("a Node that loses a label for a moment", func(t *testing.T) {
		g, node := NewWithT(t), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: workers[1].Name}}
		g.Expect(c.Client.Patch(t.Context(), workers[1].DeepCopy(), merge(`{"spec":{"metadata":{"labels":{"tier":"gold"}}}}`))).To(Succeed())
		c.OC(t, "wait", "node", node.Name, "--for=jsonpath={.metadata.labels.tier}=gold", "--timeout="+c.Timeout.String())
		g.Expect(c.Client.Patch(t.Context(), node, merge(`{"metadata":{"labels":{"tier":null}}}`))).To(Succeed())
		expect(t, invariants.NoVMTouched, node.Name, "lost the label tier=gold")
	})
	t.Run("two live Machines for one VM", func(t *testing.T) {
		apply(t, c, fmt.Sprintf("{apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, metadata: {namespace: %s, name: second}, spec: {providerID: %q}}",
			names.MachineNamespace, *workers[0].Spec.ProviderID))
		expect(t, invariants.OneAuthority, workers[0].Name, "second")
	})
	t.Run("a refusal that names no field", func(t *testing.T) {
		g := NewWithT(t)
		apply(t, c, "{apiVersion: capibridge.openshift.io/v1alpha1, kind: Handover, metadata: {namespace: "+names.MachineNamespace+", name: vague},"+
			" spec: {subject: {kind: MachineSet, name: vague}, clusterAPIName: vague, target: MachineAPI, phase: MachineAPI}}")
		handover := &bridgev1.Handover{ObjectMeta: metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: "vague"}}
		g.Expect(c.Client.Status().Patch(t.Context(), handover, merge(`{"status":{"conditions":[{"type":"Synchronized","status":"False",`+
			`"reason":"ConversionFailed","message":"no","lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`))).To(Succeed())
		expect(t, invariants.NothingLost, "vague")
	})
	t.Run("a password in an event, and user data in a log", func(t *testing.T) {
		g := NewWithT(t)
		g.Expect(c.Client.Create(t.Context(), &corev1.Event{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "chatty"}, Message: "logging in with " + prismsim.Password,
		})).To(Succeed())
		expect(t, invariants.NoLeaks, "password", "chatty")

		secret := c.OC(t, "get", "secret", "-n", names.MachineNamespace, names.DefaultUserDataSecret, "-o=yaml")
		g.Expect(os.WriteFile(c.LogFile(e2e.Provider), []byte(secret), 0o600)).To(Succeed())
		expect(t, invariants.NoLeaks, "user data, in base64", e2e.Provider)
	})

	// From here on, nothing puts right what the test does.
	c.Stop(t, e2e.MachineAPI)

	t.Run("a VM deleted under a live Machine, undrained", func(t *testing.T) {
		callPrism(t, c, http.MethodDelete, "/"+strings.TrimPrefix(*workers[1].Spec.ProviderID, "nutanix://"), "")
		expect(t, invariants.OneVMPerMachine, workers[1].Name, "was not being deleted")
		expect(t, invariants.MeaningSurvives, workers[1].Name, "undrained")
		expect(t, invariants.AskedFor, workers[1].Name)
	})
	t.Run("a second VM for a Machine, and more VMs than replicas", func(t *testing.T) {
		for range 2 {
			callPrism(t, c, http.MethodPost, "", fmt.Sprintf(`{"metadata":{"kind":"vm"},"spec":{"name":%q,"cluster_reference":{"kind":"cluster","uuid":%q},`+
				`"resources":{"num_sockets":1,"num_vcpus_per_socket":1,"memory_size_mib":2048}}}`, workers[0].Name, sandbox.DefaultElementUUID))
		}
		expect(t, invariants.OneVMPerMachine, "two VMs named "+workers[0].Name)
		expect(t, invariants.NotKnowing, "6 VMs", "never asked for more than 5")
	})
	t.Run("a set that is healthy without a Machine", func(t *testing.T) {
		g, name := NewWithT(t), workers[4].Name
		apply(t, c, "{apiVersion: capibridge.openshift.io/v1alpha1, kind: Handover, metadata: {namespace: "+names.MachineNamespace+", name: worker},"+
			" spec: {subject: {kind: MachineSet, name: worker}, clusterAPIName: worker, target: ClusterAPI, phase: ClusterAPI}}")
		handover := &bridgev1.Handover{ObjectMeta: metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: "worker"}}
		g.Expect(c.Client.Status().Patch(t.Context(), handover, merge(`{"status":{"conditions":[{"type":"Synchronized","status":"True",`+
			`"reason":"AsExpected","message":"","lastTransitionTime":"2026-01-01T00:00:00Z"}]}}`))).To(Succeed())
		apply(t, c, fmt.Sprintf("{apiVersion: cluster.x-k8s.io/v1beta2, kind: Machine, metadata: {namespace: %s, name: %s}}", names.MachineNamespace, name))
		c.OC(t, "delete", "machines.cluster.x-k8s.io", name, "-n", names.MachineNamespace)
		expect(t, invariants.HonestHealth, name)
	})
	t.Run("a marked machine passed over, and a VM left behind", func(t *testing.T) {
		g := NewWithT(t)
		marked, removed := &workers[2], &workers[3]
		g.Expect(c.Client.Patch(t.Context(), marked, merge(`{"metadata":{"annotations":{"`+names.MAPIDeleteAnnotation+`":"true"}}}`))).To(Succeed())
		g.Expect(c.Client.Patch(t.Context(), e2e.MachineSet("worker", 0), merge(`{"spec":{"replicas":4}}`))).To(Succeed())
		g.Expect(core.Delete(t.Context(), removed)).To(Succeed())
		expect(t, invariants.MeaningSurvives, "removed "+removed.Name, "kept "+marked.Name)

		g.Expect(c.Client.Patch(t.Context(), removed, merge(`{"metadata":{"finalizers":null}}`))).To(Succeed())
		expect(t, invariants.OneVMPerMachine, removed.Name, "outlived")
	})
}

func merge(patch string) client.Patch { return client.RawPatch(types.MergePatchType, []byte(patch)) }

func apply(t *testing.T, c *e2e.Cluster, text string) {
	t.Helper()
	// A leading brace would be taken for JSON.
	objects, err := manifest.Decode([]byte("---\n" + text))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	NewWithT(t).Expect(manifest.Apply(t.Context(), c.Client, "test", objects...)).To(Succeed())
}

// accountOf makes a pod of a component that never starts, and returns a client with its account.
func accountOf(t *testing.T, c *e2e.Cluster, component string) client.Client {
	g := NewWithT(t)
	meta := metav1.ObjectMeta{Name: component}
	pod := sandbox.Workload(component, 1, nil)
	pod.Spec.Template.Spec.Containers[0].Command = []string{"/usr/bin/" + component}
	c.AddImage(pod.Spec.Template.Spec.Containers[0].Image, "")
	for _, object := range []client.Object{
		pod,
		&rbacv1.ClusterRole{ObjectMeta: meta, Rules: []rbacv1.PolicyRule{
			{APIGroups: []string{"", mapiv1beta1.GroupName}, Resources: []string{"nodes", "machines"}, Verbs: []string{"patch", "delete"}},
		}},
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: meta, RoleRef: rbacv1.RoleRef{Kind: "ClusterRole", Name: component},
			Subjects: []rbacv1.Subject{{Kind: "ServiceAccount", Namespace: "default", Name: "default"}},
		},
	} {
		g.Expect(c.Client.Create(t.Context(), object)).To(Succeed())
	}
	g.Eventually(c.RunsAs, c.Timeout).WithArguments(component, "system:serviceaccount:default:default").Should(BeTrue())
	config, err := c.ServiceAccount(t.Context(), "default", "default")
	g.Expect(err).NotTo(HaveOccurred())
	account, err := client.New(config, client.Options{Scheme: sandbox.Scheme})
	g.Expect(err).NotTo(HaveOccurred())
	return account
}

func callPrism(t *testing.T, c *e2e.Cluster, method, path, body string) {
	t.Helper()
	g := NewWithT(t)
	request, err := http.NewRequestWithContext(t.Context(), method, c.PrismServer.URL+"/api/nutanix/v3/vms"+path, strings.NewReader(body))
	g.Expect(err).NotTo(HaveOccurred())
	request.SetBasicAuth(prismsim.Username, prismsim.Password)
	request.Header.Set("Content-Type", "application/json")
	response, err := c.PrismServer.Client().Do(request)
	g.Expect(err).NotTo(HaveOccurred())
	defer response.Body.Close()
	g.Expect(response).To(HaveHTTPStatus(http.StatusAccepted))
}
