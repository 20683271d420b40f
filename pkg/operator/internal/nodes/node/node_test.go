package node

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	clocktesting "k8s.io/utils/clock/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/capibridge/capibridge/api/names"
)

const (
	vmUUID     = "0a1b2c3d-0000-4000-8000-00000000000a"
	providerID = "nutanix://" + vmUUID
)

func pair() (*clusterv1.Machine, *corev1.Node) {
	machine := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: "worker-a"}}
	machine.Spec.ProviderID = providerID
	machine.Status.Addresses = clusterv1.MachineAddresses{
		{Type: clusterv1.MachineInternalDNS, Address: "worker-a"}, {Type: clusterv1.MachineInternalIP, Address: "192.0.2.7"},
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "worker-a"}}
	node.Status.NodeInfo.SystemUUID = "0A1B2C3D-0000-4000-8000-00000000000A"
	return machine, node
}

// reconcile runs twice, and checks that the second run writes nothing.
func reconcile(t *testing.T, machine *clusterv1.Machine, node *corev1.Node) *events.FakeRecorder {
	g, scheme := NewWithT(t), runtime.NewScheme()
	g.Expect(corev1.AddToScheme(scheme)).To(Succeed())
	g.Expect(clusterv1.AddToScheme(scheme)).To(Succeed())
	recorder := events.NewFakeRecorder(10)
	r := &reconciler{events: recorder, clock: clocktesting.NewFakePassiveClock(now),
		client: fake.NewClientBuilder().WithScheme(scheme).WithObjects(machine, node).WithIndex(machine, nameIndex, nodeNames).Build()}
	var versions []string
	for range 2 {
		g.Expect(r.Reconcile(t.Context(), ctrl.Request{NamespacedName: client.ObjectKeyFromObject(node)})).Error().NotTo(HaveOccurred())
		g.Expect(r.client.Get(t.Context(), client.ObjectKeyFromObject(node), node)).To(Succeed())
		versions = append(versions, node.ResourceVersion)
	}
	g.Expect(versions[1]).To(Equal(versions[0]))
	return recorder
}

func TestProviderID(t *testing.T) {
	address := func(ip string) func(*clusterv1.Machine, *corev1.Node) {
		return func(_ *clusterv1.Machine, n *corev1.Node) {
			n.Status.NodeInfo.SystemUUID, n.Status.Addresses = "other", []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: ip}}
		}
	}
	for name, test := range map[string]struct {
		edit func(*clusterv1.Machine, *corev1.Node)
		want string
	}{
		"by name and system UUID":     {func(*clusterv1.Machine, *corev1.Node) {}, providerID},
		"by name and address":         {address("192.0.2.7"), providerID},
		"a stranger of the same name": {address("192.0.2.8"), ""},
		"another name":                {func(_ *clusterv1.Machine, n *corev1.Node) { n.Name = "worker-b" }, ""},
		"one that is set already":     {func(_ *clusterv1.Machine, n *corev1.Node) { n.Spec.ProviderID = "other://x" }, "other://x"},
		"a cloud controller's Node":   {func(_ *clusterv1.Machine, n *corev1.Node) { n.Spec.Taints = []corev1.Taint{{Key: uninitializedTaint}} }, ""},
		"a paused Machine": {func(m *clusterv1.Machine, _ *corev1.Node) {
			m.Annotations = map[string]string{clusterv1.PausedAnnotation: ""}
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			machine, node := pair()
			test.edit(machine, node)
			reconcile(t, machine, node)
			NewWithT(t).Expect(node.Spec.ProviderID).To(Equal(test.want))
		})
	}
}

func TestANodeLosesOnlyWhatItsMachineHasDropped(t *testing.T) {
	g := NewWithT(t)
	machine, node := pair()
	theirs := corev1.Taint{Key: "dedicated", Value: "theirs", Effect: corev1.TaintEffectNoSchedule}
	added := corev1.Taint{Key: "node.kubernetes.io/custom", Effect: corev1.TaintEffectNoExecute}
	node.Labels, node.Spec.Taints = map[string]string{"kept": "yes", "tier": "old"}, []corev1.Taint{theirs}
	machine.Annotations = names.NodeMetadata{
		Labels:      map[string]string{"tier": "gold"},
		Annotations: map[string]string{"owner": "payments"},
		Taints:      []corev1.Taint{{Key: "dedicated", Value: "ours", Effect: corev1.TaintEffectNoSchedule}, added},
	}.Encode()

	reconcile(t, machine, node)
	g.Expect(node.Labels).To(Equal(map[string]string{"kept": "yes", "tier": "gold"}))
	g.Expect(node.Annotations).To(HaveKeyWithValue("owner", "payments"))
	g.Expect(node.Spec.Taints).To(Equal([]corev1.Taint{theirs, added}))

	machine.Annotations = nil
	another, itsNode := machine.DeepCopy(), node.DeepCopy()
	another.UID = "another"
	reconcile(t, another, itsNode)
	g.Expect(itsNode.Labels).To(Equal(node.Labels))
	g.Expect(itsNode.Spec.Taints).To(Equal(node.Spec.Taints))

	reconcile(t, machine, node)
	g.Expect(node.Labels).To(Equal(map[string]string{"kept": "yes"}))
	g.Expect(node.Annotations).To(BeEmpty())
	g.Expect(node.Spec.Taints).To(Equal([]corev1.Taint{theirs}))
}

func TestBadMetadataIsReportedAndTheNodeIsStillLinked(t *testing.T) {
	g := NewWithT(t)
	machine, node := pair()
	machine.Annotations = map[string]string{names.NodeLabelsAnnotation: "tier=gold"}
	g.Expect(reconcile(t, machine, node).Events).To(Receive(ContainSubstring(names.NodeLabelsAnnotation)))
	g.Expect(node.Spec.ProviderID).To(Equal(providerID))
}
