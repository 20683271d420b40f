package command

import (
	"encoding/json"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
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

func TestPlanPrintsRulesForArgoCD(t *testing.T) {
	for _, sign := range []metav1.ObjectMeta{
		{Annotations: map[string]string{"argocd.argoproj.io/tracking-id": "x"}},
		{Labels: map[string]string{"app.kubernetes.io/instance": "x"}},
		{ManagedFields: []metav1.ManagedFieldsEntry{{Manager: "argocd-controller"}}},
	} {
		sign.Name = "worker"
		check, rules := fleet.CheckArgoCD(&fleet.Subject{
			Subject: bridgev1.Subject{Kind: bridgev1.SubjectMachineSet, Name: sign.Name}, Object: &mapiv1beta1.MachineSet{ObjectMeta: sign},
		})
		NewWithT(t).Expect(check.Result).To(Equal(bridgev1.CheckWarning))
		NewWithT(t).Expect(rules).To(MatchYAML(`spec:
  ignoreDifferences:
  - {group: machine.openshift.io, kind: MachineSet, namespace: openshift-machine-api, name: worker,
     jsonPointers: [/spec/replicas, /spec/authoritativeAPI, /metadata/annotations/capibridge.openshift.io~1authoritative-api]}
  syncPolicy: {syncOptions: [RespectIgnoreDifferences=true]}`))
	}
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
		if lists++; lists == 10 {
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
