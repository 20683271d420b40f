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
func (f *fixture) addSet(replicas int32, machines ...string) {
	f.store.put(&clusterv1.MachineSet{ObjectMeta: named("set"), Spec: clusterv1.MachineSetSpec{Replicas: &replicas}})
	for _, name := range machines {
		f.addToSet(name)
	}
}

func (f *fixture) addToSet(name string) {
	f.add(name)
	edit(f, name, func(m *clusterv1.Machine) {
		m.CreationTimestamp = metav1.NewTime(f.clock.Now())
		m.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(&clusterv1.MachineSet{ObjectMeta: named("set")}, clusterv1.GroupVersion.WithKind("MachineSet"))}
	})
}

func (f *fixture) vmNames() (found []string) {
	for _, vm := range f.prism.VMs() {
		found = append(found, vm.Name)
	}
	return found
}

func TestASetGetsNoMoreVMsThanItAsksFor(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	f.addSet(2, "y", "z")
	f.clock.Step(time.Second)
	for _, name := range []string{"a", "b", "c"} {
		f.addToSet(name)
	}
	f.run(time.Minute)
	f.restart()
	f.run(time.Minute)
	f.Expect(f.vmNames()).To(ConsistOf("y", "z"), "the oldest")
	f.Expect(f.ready("a").Reason).To(Equal(infrav1.SurplusReason))

	f.addSet(3)
	f.run(time.Minute)
	f.Expect(f.vmNames()).To(ConsistOf("y", "z", "a"), "then by name")

	f.deleteMachine("y", clusterv1.MachineDeletingDrainingNodeReason)
	f.run(time.Minute)
	f.Expect(f.vmNames()).To(ConsistOf("y", "z", "a", "b"), "a machine that is being deleted is replaced")
}

func TestACacheThatLacksAnIntentAdmitsNoSecondMachine(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	f.addSet(1, "z")
	before := f.machine("z")
	f.awaitRequest(prismsim.CreateVM)
	// It is as old, to the second, and comes first by name.
	f.addToSet("a")
	f.store.frozen, f.store.cached[keyOf(before, "z")] = true, before
	f.run(time.Minute)
	f.Expect(f.vmNames()).To(ConsistOf("z"))
}

func TestAMachineWhoseSetIsNotKnownGetsNoVM(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	f.addToSet("a")
	f.Expect(f.await("a", infrav1.WaitingForClusterReason, time.Minute)).To(ContainSubstring("MachineSet set"))
	f.Expect(f.prism.Writes()).To(BeEmpty())
	f.addSet(1)
	f.awaitVM("a")
}
