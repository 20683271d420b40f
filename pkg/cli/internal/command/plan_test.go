package command

import (
	"encoding/json"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/cli/internal/output"
	"github.com/capibridge/capibridge/pkg/internal/handover"
)

func itemsOf[T any](g Gomega, got result) []T {
	var list output.List[T]
	g.Expect(json.Unmarshal([]byte(got.out), &list)).To(Succeed(), got.err)
	return list.Items
}

func TestPlanSaysWhatIsInTheWay(t *testing.T) {
	c := newCluster(t)
	c.addSet("good")
	c.addSet("bad")
	c.addAutoscaler("good")
	c.setCheck("bad", bridgev1.Check{Name: "Subnet", Result: bridgev1.CheckFailed, Message: "no subnet vlan-9", Fix: "create it"})
	edit(c, "bad", func(h *bridgev1.Handover) { h.Status.TemplateName = "bad-1234" })

	got := c.run("plan", "--all")
	c.Expect(got.code).To(Equal(exitFailed))
	c.Expect(got.err).To(Equal("error: cannot move yet: machineset/bad\n"))
	c.Expect(got.out).To(HavePrefix(`NAME              AUTHORITY    MACHINES   VERDICT   IN THE WAY   WARNINGS
machineset/bad    MachineAPI   2          Blocked   Subnet       -
machineset/good   MachineAPI   2          Ready     -            Autoscaler

machineset/bad
  Cluster API objects: MachineDeployment bad, MachineSet bad, NutanixMachineTemplate bad-1234, 2 Machines and 2 NutanixMachines for the existing VMs
  Passed: Autoscaler, GitOps
  Failed: Subnet: no subnet vlan-9
    Fix: create it
`))

	got = c.run("plan", "good", "-o", "json")
	c.Expect(got.code).To(BeZero())
	c.Expect(itemsOf[plan](c, got)).To(ConsistOf(And(
		HaveField("Verdict", verdictReady), HaveField("Creates", ContainElement(plannedObject{"NutanixMachine", "good-1"})),
		HaveField("Checks", ContainElement(HaveField("Message", ContainSubstring("MachineAutoscaler auto (2 to 9)")))),
	)))
	c.Expect(c.writes).To(BeZero())
}

func TestPlanSaysWhichAPIPluralsReach(t *testing.T) {
	c := newCluster(t)
	c.addSet("worker")
	config := &bridgev1.CAPIBridge{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}}
	c.create(config)
	expect := func(reach, text string) {
		c.Expect(c.store.Update(t.Context(), config)).To(Succeed())
		c.Expect(c.run("plan", "worker").out).To(ContainSubstring(text))
		c.Expect(c.run("plan", "worker", "-o", "yaml").out).To(HaveSuffix("pluralNames: " + reach + "\n"))
	}
	expect("ClusterAPI", "or set spec.pluralNames to MachineAPI")
	config.Spec.PluralNames = bridgev1.PluralNamesMachineAPI
	config.Status.Conditions = []metav1.Condition{{Type: bridgev1.PluralNamesCondition, Status: "False", Message: "its server has no ready pod"}}
	expect("ClusterAPI", "asks for MachineAPI, but its server has no ready pod")
	config.Status.Conditions[0].Status = "True"
	expect("MachineAPI", "reach the Machine API")
}

func TestPlanDoesNotTrustChecksOfAnEarlierVersion(t *testing.T) {
	c := newCluster(t)
	c.addSet("worker")
	edit(c, "worker", func(h *bridgev1.Handover) { h.Status.SubjectGeneration = -1 })
	got := c.run("plan", "worker", "--timeout", "0", "-o", "json")
	c.Expect(got.code).To(Equal(exitFailed))
	c.Expect(itemsOf[plan](c, got)).To(ConsistOf(HaveField("Verdict", verdictPending)))
	c.Expect(c.run("migrate", "worker", "--timeout", "1ms").err).To(ContainSubstring("nothing was changed: timed out"))

	lists := 0
	c.listError = func(client.ObjectList) error {
		if lists++; lists == 12 {
			edit(c, "worker", func(h *bridgev1.Handover) { h.Status.SubjectGeneration = 0 })
		}
		return nil
	}
	got = c.run("plan", "worker")
	c.Expect(got.code).To(BeZero())
	c.Expect(got.err).To(Equal("Waiting for checks...\n"))
}

func TestPlanExplainsAControlPlaneMachineAndAMissingOperator(t *testing.T) {
	c := newCluster(t)
	c.addSet("worker")
	c.addMachine("master-0", "master")
	c.listError = func(list client.ObjectList) error {
		if _, ok := list.(*bridgev1.HandoverList); ok {
			return &meta.NoKindMatchError{}
		}
		return nil
	}
	got := c.run("plan", "worker", "machine/master-0")
	c.Expect(got.code).To(Equal(exitFailed))
	c.Expect(got.out).To(And(ContainSubstring("Failed: Operator: "+fleet.NotInstalled), ContainSubstring(handover.ControlPlaneRefusal)))
	c.Expect(c.run("migrate", "worker").err).To(ContainSubstring(fleet.NotInstalled))
	c.Expect(c.run("status").err).To(ContainSubstring(fleet.NotInstalled))
	c.Expect(c.writes).To(BeZero())
}
