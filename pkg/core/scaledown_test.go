package core

import (
	"maps"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
)

func TestASurplusThatNobodyAskedForTakesTheNewcomers(t *testing.T) {
	for name, test := range map[string]struct {
		replicas, counted int32
		edited            bool
		left              []string
	}{
		"one too many":               {replicas: 4, left: []string{"old", "marked", "new", "booting"}},
		"two too many":               {replicas: 3, left: []string{"old", "marked", "new"}},
		"three too many":             {replicas: 2, left: []string{"old", "marked"}},
		"a scale-down is core's":     {replicas: 2, counted: 5, edited: true, left: []string{"old", "marked", "new", "booting", "empty"}},
		"a surplus and a scale-down": {replicas: 2, counted: 3, edited: true, left: []string{"old", "marked", "new"}},
		"a surplus and a scale-up":   {replicas: 4, counted: 3, edited: true, left: []string{"old", "marked", "new", "booting"}},
	} {
		t.Run(name, func(t *testing.T) {
			g, set := NewWithT(t), setOf(test.replicas)
			set.Generation, set.Status.ObservedGeneration, set.Status.Replicas = 1, 1, &test.counted
			if test.edited {
				set.Generation++
			}
			marked, booting, empty := newWorker("marked", 2), newWorker("booting", 0), newWorker("empty", 0)
			marked.machine.Annotations = map[string]string{clusterv1.DeleteMachineAnnotation: ""}
			booting.node.Spec.ProviderID = ""
			// It is a copy of the oldest, down to the reference to its NutanixMachine.
			empty.machine.Spec = newWorker("old", 1).machine.Spec
			objects := []client.Object{set}
			for _, w := range []worker{newWorker("old", 1), marked, newWorker("new", 3), booting, empty} {
				setOwner(w.machine, set, "MachineSet")
				objects = append(objects, w.objects()...)
			}
			cluster := fakeClient(objects...)
			shown, err := listFor(inReconcile(t), g, &setClient{readers: readersOf(cluster, cluster)})
			g.Expect(err).NotTo(HaveOccurred())

			var stored clusterv1.MachineList
			g.Expect(cluster.List(t.Context(), &stored)).To(Succeed())
			for _, machines := range [][]clusterv1.Machine{shown, stored.Items} {
				var living []string
				for _, m := range machines {
					if !deleting(&m) {
						living = append(living, m.Name)
					}
				}
				g.Expect(living).To(ConsistOf(test.left))
			}
		})
	}
}

func TestAScaleDownHasTheMachineAPIsOrder(t *testing.T) {
	for name, test := range map[string]struct {
		order    clusterv1.MachineSetDeletionOrder
		upstream bool
		mark     map[string]string
		want     []string
	}{
		"the newest, by the age that it was adopted with": {order: "Newest", want: []string{"a"}},
		"the oldest, though another is not ready":         {order: "Oldest", want: []string{"c"}},
		"the one that is not ready":                       {order: "Random", want: []string{"b"}},
		"the bridge's mark":                               {order: "Newest", mark: map[string]string{clusterv1.DeleteMachineAnnotation: names.BridgeMark}, want: []string{"c"}},
		"the Machine API's mark":                          {order: "Newest", mark: map[string]string{names.MAPIDeleteAnnotation: "true"}, want: []string{"c"}},
		"that mark in any other set":                      {upstream: true, mark: map[string]string{names.MAPIDeleteAnnotation: "true"}, want: []string{"c"}},
		"and otherwise core's own choice there":           {upstream: true},
	} {
		t.Run(name, func(t *testing.T) {
			g, set := NewWithT(t), setOf(2)
			set.Generation, set.Status.ObservedGeneration, set.Status.Replicas, set.Spec.Deletion.Order = 2, 1, new(int32(3)), test.order
			if !test.upstream {
				set.Labels = map[string]string{names.HandoverLabel: "set"}
			}
			objects := []client.Object{set}
			for name, created := range map[string]string{"a": "2026-03-01T00:00:00Z", "b": "2026-02-01T00:00:00Z", "c": "2026-01-01T00:00:00Z"} {
				w := newWorker(name, 1)
				setOwner(w.machine, set, "MachineSet")
				if w.machine.Annotations = map[string]string{names.CreatedAnnotation: created}; name == "c" {
					maps.Copy(w.machine.Annotations, test.mark)
				}
				if name != "b" {
					w.node.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
				}
				objects = append(objects, w.objects()...)
			}
			cluster := fakeClient(objects...)
			shown, err := listFor(inReconcile(t), g, &setClient{readers: readersOf(cluster, cluster)})
			g.Expect(err).NotTo(HaveOccurred())
			var gone []string
			for _, m := range shown {
				if deleting(&m) {
					gone = append(gone, m.Name)
				}
			}
			g.Expect(gone).To(Equal(test.want))
		})
	}
}

// The chosen one's twin has been deleted, so taking the other would cost two machines.
func TestAMarkThatComesLateDoesNotTakeAChosenMachinesPlace(t *testing.T) {
	g, set, late, victim := NewWithT(t), setOf(1), newWorker("late", 1), newWorker("victim", 2)
	set.Labels, set.Spec.Deletion.Order = map[string]string{names.HandoverLabel: "set"}, clusterv1.OldestMachineSetDeletionOrder
	late.machine.Annotations = map[string]string{clusterv1.DeleteMachineAnnotation: ""}
	victim.machine.Annotations = map[string]string{clusterv1.DeleteMachineAnnotation: names.BridgeMark, names.ChosenAnnotation: names.BridgeMark}
	setOwner(late.machine, set, "MachineSet")
	setOwner(victim.machine, set, "MachineSet")
	cluster := fakeClient(append(append(late.objects(), victim.objects()...), set)...)
	g.Expect(listFor(inReconcile(t), g, &setClient{readers: readersOf(cluster, cluster)})).Error().NotTo(HaveOccurred())
	var left clusterv1.MachineList
	g.Expect(cluster.List(t.Context(), &left)).To(Succeed())
	g.Expect(left.Items).To(ConsistOf(HaveField("Name", "late")))
}
