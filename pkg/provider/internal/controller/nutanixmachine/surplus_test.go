package nutanixmachine

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/test/prismsim"
)

// addSet makes the MachineSet "set", and machines that it owns.
func (w *world) addSet(replicas int32, machines ...string) {
	w.store.put(&clusterv1.MachineSet{ObjectMeta: named("set"), Spec: clusterv1.MachineSetSpec{Replicas: &replicas}})
	for _, name := range machines {
		w.addToSet(name)
	}
}

func (w *world) addToSet(name string) {
	w.add(name)
	edit(w, name, func(m *clusterv1.Machine) {
		m.CreationTimestamp, m.Spec.InfrastructureRef.Name = metav1.NewTime(w.clock.Now()), name
		m.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(&clusterv1.MachineSet{ObjectMeta: named("set")}, clusterv1.GroupVersion.WithKind("MachineSet"))}
	})
}

func (w *world) vmNames() (found []string) {
	for _, vm := range w.prism.VMs() {
		found = append(found, vm.Name)
	}
	return found
}

func TestASetGetsNoMoreVMsThanItAsksFor(t *testing.T) {
	w := newWorld(t, prismsim.Both)
	w.addSet(2, "y", "z")
	w.clock.Step(time.Second)
	for _, name := range []string{"a", "b", "c"} {
		w.addToSet(name)
	}
	w.run(time.Minute)
	w.restart()
	w.run(time.Minute)
	w.Expect(w.vmNames()).To(ConsistOf("y", "z"), "the oldest")
	w.Expect(w.ready("a").Reason).To(Equal(infrav1.SurplusReason))

	w.addSet(3)
	w.run(time.Minute)
	w.Expect(w.vmNames()).To(ConsistOf("y", "z", "a"), "then by name")

	w.deleteMachine("y", clusterv1.MachineDeletingDrainingNodeReason)
	w.run(time.Minute)
	w.Expect(w.vmNames()).To(ConsistOf("y", "z", "a", "b"), "a machine that is being deleted is replaced")
}

func TestACacheThatLacksAnIntentAdmitsNoSecondMachine(t *testing.T) {
	w := newWorld(t, prismsim.Both)
	w.addSet(1, "z")
	before := w.machine("z")
	w.awaitRequest(prismsim.CreateVM)
	// It is as old, to the second, and comes first by name.
	w.addToSet("a")
	w.store.frozen, w.store.cached[keyOf(before, "z")] = true, before
	w.run(time.Minute)
	w.Expect(w.vmNames()).To(ConsistOf("z"))
}

func TestAMachineWhoseSetIsNotKnownGetsNoVM(t *testing.T) {
	w := newWorld(t, prismsim.Both)
	w.addToSet("a")
	w.Expect(w.await("a", infrav1.WaitingForClusterReason, time.Minute)).To(ContainSubstring("MachineSet set"))
	w.Expect(w.prism.Writes()).To(BeEmpty())
	w.addSet(1)
	w.awaitVM("a")
}
