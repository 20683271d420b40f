package machinesync

import (
	"maps"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/handover"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/inventory/inventorytest"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

func TestWhatIsMirrored(t *testing.T) {
	g, e := NewWithT(t), inventorytest.Migrated("worker", 1)
	twin, m := &e.Twins[0], &e.Machines[0]
	const role, own = "node-role.kubernetes.io/infra", clusterv1.PreDrainDeleteHookAnnotationPrefix + "/own"
	m.Annotations[own], twin.Labels[role], twin.Labels["team"] = "", "", "a"
	twin.Spec.LifecycleHooks = mapiv1beta1.LifecycleHooks{
		PreDrain: []mapiv1beta1.LifecycleHook{{Name: "Backup", Owner: "x"}}, PreTerminate: []mapiv1beta1.LifecycleHook{{Name: "Wipe", Owner: "x"}},
	}
	hooks := func() []string {
		mirror(twin, m, &e.Sets[0])
		return slices.DeleteFunc(slices.Collect(maps.Keys(m.Annotations)), func(key string) bool { return !decide.IsHook(key) })
	}
	g.Expect(hooks()).To(HaveLen(3))
	g.Expect(m.Labels).To(And(HaveKeyWithValue("team", "a"), HaveKey(handover.MirroredLabel(role)), Not(HaveKey(role))))

	// As on the Machine API, a pre-drain hook does not hold a machine that is excluded from draining.
	twin.Annotations[names.MAPIExcludeDrainAnnotation] = "true"
	delete(twin.Labels, "team")
	g.Expect(hooks()).To(ConsistOf(own, HavePrefix(clusterv1.PreTerminateDeleteHookAnnotationPrefix)))
	g.Expect(m.Annotations).To(HaveKey(clusterv1.ExcludeNodeDrainingAnnotation))
	g.Expect(m.Labels).NotTo(HaveKey("team"))
}

func TestARemadeTwinChangesNothingOnItsNode(t *testing.T) {
	g, e := NewWithT(t), inventorytest.Migrated("worker", 1)
	m := &inventory.Machine{CAPI: &e.Machines[0], Node: &e.Nodes[0]}
	old, added := corev1.Taint{Key: "old", Effect: corev1.TaintEffectNoSchedule}, corev1.Taint{Key: "new", Effect: corev1.TaintEffectNoExecute}
	m.Node.Labels, m.Node.Spec.Taints = map[string]string{"pool": "a", "tier": "1"}, []corev1.Taint{old}
	twin := &mapiv1beta1.Machine{}
	twin.Spec.Labels, twin.Spec.Taints = map[string]string{"pool": "a", "tier": "2", "later": ""}, []corev1.Taint{old, added}

	keepWhatTheNodeHas(twin, m)
	g.Expect(twin.Spec.Labels).To(Equal(map[string]string{"pool": "a"}))
	g.Expect(twin.Spec.Taints).To(ConsistOf(old))
}

func TestARestoredTwinIsLinkedToItsNodeAgain(t *testing.T) {
	g, e := NewWithT(t), inventorytest.Migrated("worker", 1)
	inventorytest.Restore(e)
	m := &inventory.Machine{Name: "worker-0", Twin: &e.Twins[0], Node: &e.Nodes[0]}
	// A new Node is left to nodelink, so that its machine is not Running before it has its labels and taints.
	g.Expect(twinStatus(m, inventorytest.Born)).To(HaveField("NodeRef", BeNil()))

	m.Node.Annotations["machine.openshift.io/machine"] = names.MachineNamespace + "/worker-0"
	g.Expect(twinStatus(m, inventorytest.Born)).To(And(
		HaveField("NodeRef.UID", m.Node.UID), HaveField("Phase", HaveValue(Equal(mapiv1beta1.PhaseRunning))),
		HaveField("ProviderStatus.Raw", ContainSubstring(`"vmUUID":"worker-0"`))))
}

func TestATwinLeavesToItsPoolWhatThatGivesTheNode(t *testing.T) {
	e := inventorytest.Migrated("worker", 1)
	m := &inventory.Machine{Twin: &e.Twins[0], CAPI: &e.Machines[0]}
	m.Twin.Spec.Labels = map[string]string{"tier": "one", "own": "label"}
	e.Deployment.Spec.Template.Annotations = names.NodeMetadata{Labels: map[string]string{"tier": "two"}}.Encode()
	fillTwin(&snapshot.Snapshot{MAPISet: e.MAPISet, Deployment: e.Deployment}, m.Twin, m)
	NewWithT(t).Expect(m.Twin.Spec.Labels).To(Equal(map[string]string{"own": "label"}))
}
