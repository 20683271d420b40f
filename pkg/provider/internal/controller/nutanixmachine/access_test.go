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

func TestAnUnregisteredElementDoesNotMeanTheVMIsGone(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.add("running")
		f.add("deleted")
		f.awaitVM("running")
		f.awaitVM("deleted")
		f.add("unfinished")
		f.awaitRequest(prismsim.CreateVM)
		f.prism.UnregisterCluster(f.element.UUID)
		f.adopt("never-seen")
		f.run(5 * time.Second)
		deleted := []string{"deleted", "unfinished", "never-seen"}
		for _, name := range deleted {
			f.delete(name)
		}
		f.run(time.Hour)
		for _, name := range []string{"deleted", "never-seen"} {
			f.Expect(f.ready(name).Message).To(And(ContainSubstring("does not list Prism Element"), ContainSubstring(infrav1.NutanixMachineFinalizer)), name)
		}
		f.Expect(f.ready("running").Reason).To(Equal(infrav1.ReadyReason))

		f.prism.AddCluster(f.element)
		for _, name := range deleted {
			f.awaitGone(name)
		}
		f.Expect(f.vmNames()).To(ConsistOf("running"))
	})
}

func TestARenamedElementHoldsNoDeletion(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	f.add("a")
	f.prism.RemoveVM(f.awaitVM("a").UUID)
	f.element.Name = "renamed"
	f.prism.AddCluster(f.element)
	f.delete("a")
	f.awaitGone("a")
}

func TestAMachinesOwnCredentialsAreReportedWhenRejected(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	f.setLogin("own", prismsim.Username, prismsim.Password)
	f.add("a", func(s *spec) { s.CredentialsSecret = &infrav1.LocalReference{Name: "own"} })
	f.awaitVM("a")
	f.setLogin("own", prismsim.Username, "stale-password")
	f.run(5 * time.Minute)
	f.Expect(f.ready("a").Status).To(Equal(metav1.ConditionTrue))
	f.Expect(f.condition("a", infrav1.PrismCentralAvailableCondition)).To(And(
		HaveField("Status", metav1.ConditionFalse), HaveField("Reason", infrav1.CredentialsRejectedReason),
		HaveField("Message", HavePrefix("with the credentials in Secret own: "))))
	f.Expect(f.events).To(ContainElement(HavePrefix("Warning CredentialsRejected")))

	f.setLogin("own", prismsim.Username, prismsim.Password)
	f.run(70 * time.Second)
	f.Expect(f.condition("a", infrav1.PrismCentralAvailableCondition).Status).To(Equal(metav1.ConditionTrue))
}

func TestNoVMIsMadeBeforeAnExternallyManagedClusterIsProvisioned(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	edit(f, "demo", func(c *infrav1.NutanixCluster) {
		c.Annotations = map[string]string{clusterv1.ManagedByAnnotation: "installer"}
	})
	f.add("a")
	f.adopt("running")
	f.awaitVM("running")
	f.run(10 * time.Minute)
	f.Expect(f.ready("a").Reason).To(Equal(infrav1.WaitingForClusterReason))
	f.Expect(f.prism.Writes()).To(BeEmpty())
	edit(f, "demo", func(c *infrav1.NutanixCluster) { c.Status.Initialization.Provisioned = new(true) })
	f.awaitVM("a")
}

func TestAWatchFilterLeavesOtherMachinesAlone(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	f.reconciler.Filter = "blue"
	for _, value := range []string{"blue", "green", "unlabelled"} {
		f.add(value)
		if value != "unlabelled" {
			edit(f, value, func(m *infrav1.NutanixMachine) { m.Labels = map[string]string{clusterv1.WatchLabel: value} })
		}
	}
	f.run(10 * time.Minute)
	f.Expect(f.vmNames()).To(ConsistOf("blue"))
	f.Expect(f.machine("green").Status).To(BeZero())
}
