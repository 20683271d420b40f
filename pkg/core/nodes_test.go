package core

import (
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	v1beta1conditions "sigs.k8s.io/cluster-api/util/conditions/deprecated/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
)

func TestCoreLeavesTheNodeOfAVMThatGoesOnRunning(t *testing.T) {
	share := func(s *deletionFixture) worker {
		other := newWorker("b", 1)
		other.machine.Spec.ProviderID, other.infra.Spec.ProviderID, other.infra.Status.VMUUID = "nutanix://a", "nutanix://a", "a"
		s.others = []client.Object{other.machine, other.infra}
		return other
	}
	for name, test := range map[string]struct {
		change func(*deletionFixture)
		kept   bool
	}{
		"an ordinary deletion":           {func(*deletionFixture) {}, false},
		"another Machine has the VM":     {func(s *deletionFixture) { share(s) }, true},
		"that one is being deleted too":  {func(s *deletionFixture) { markDeleted(share(s).machine) }, false},
		"that one only has a pasted ID":  {func(s *deletionFixture) { share(s).infra.Status.VMUUID = "" }, false},
		"the NutanixMachine was removed": {func(s *deletionFixture) { s.infra.Name = "other" }, true},
		"it went after the drain": {func(s *deletionFixture) {
			s.infra.Name = "other"
			v1beta1conditions.MarkTrue(s.machine, clusterv1.DrainingSucceededV1Beta1Condition)
		}, false},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			machine, infra, err := deletionFixture{}.read(t, func(s *deletionFixture) { s.machine.Status.NodeRef.Name = "a"; test.change(s) })
			g.Expect(client.IgnoreNotFound(err)).To(Succeed())
			if test.kept {
				g.Expect([]string{machine.Status.NodeRef.Name, machine.Spec.ProviderID, claimOfNutanixMachine(infra).specID}).To(HaveEach(BeEmpty()))
			} else {
				g.Expect(machine.Status.NodeRef.Name).To(Equal("a"))
			}
		})
	}
}

func TestADrainThatTheCacheLacksStillCostsTheNode(t *testing.T) {
	g, cached := NewWithT(t), newWorker("a", 1).machine
	cached.Status.NodeRef.Name = "a"
	now := cached.DeepCopy()
	v1beta1conditions.MarkTrue(now, clusterv1.DrainingSucceededV1Beta1Condition)
	g.Expect(readersOf(fakeClient(cached), fakeClient(now)).reasonToKeepNode(inReconcile(t), cached)).To(BeEmpty())
}

func TestAMigratedMachineWithNoNutanixMachineWaitsForTheOperator(t *testing.T) {
	g, machine := NewWithT(t), newWorker("a", 1).machine
	machine.Status.NodeRef.Name, machine.Labels = "a", map[string]string{names.HandoverLabel: "worker"}
	_, err := readersOf(fakeClient(machine), fakeClient(machine)).reasonToKeepNode(inReconcile(t), machine)
	g.Expect(err).To(MatchError(ContainSubstring("the operator has yet to")))

	machine.Annotations = map[string]string{names.RebuiltAnnotation: "true"}
	g.Expect(readersOf(fakeClient(machine), fakeClient(machine)).reasonToKeepNode(inReconcile(t), machine)).NotTo(BeEmpty())
}
