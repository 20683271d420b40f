package command

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/internal/prismhealth"
	"github.com/capibridge/capibridge/pkg/internal/rollout"
)

var missingImage = bridgev1.Check{Name: infrav1.PreflightTemplate, Result: bridgev1.CheckFailed, Message: "no disk image typo", Fix: "correct it"}

// migratedWorker is a set whose machine worker-1 is out of date.
func migratedWorker(t *testing.T) *cluster {
	c := newCluster(t)
	c.addSet("worker")
	c.Expect(c.run("migrate", "worker").code).To(BeZero())
	c.addDeployment("worker")
	edit(c, "worker", func(h *bridgev1.Handover) {
		h.Status.TemplateName, h.Status.OutdatedMachines = "worker", []string{"worker-1"}
	})
	return c
}

func (c *cluster) expectRow(settled bool, reason, message string) {
	c.t.Helper()
	c.Expect(c.status("-o", "json").Items).To(ConsistOf(And(HaveField("Settled", settled), HaveField("Reason", reason), HaveField("Message", ContainSubstring(message)))))
}

func TestStatusAndPlanBlameTheTemplateAndNotTheMachines(t *testing.T) {
	c := migratedWorker(t)
	c.Expect(c.run("plan", "worker").code).To(BeZero())
	c.setCheck("worker", missingImage)
	c.Expect(c.run("status")).To(Equal(result{err: "warning: new machines would fail in machineset/worker\n", out: `NAME                AUTHORITY    DESIRED   CURRENT   READY   OUTDATED   SYNCHRONIZED   MESSAGE
machineset/worker   ClusterAPI   2         2         2       1          True           its template is bad, so new machines would fail: no disk image typo

Checks of machineset/worker:
  Failed: TemplateResolves: no disk image typo
    Fix: correct it

Out of date in machineset/worker: worker-1
  Keep them until the checks pass, since no replacement could be made.
`}))
	c.Expect(c.status("-o", "json")).To(And(
		HaveField("Problems", ConsistOf(HaveField("Reason", "ChecksFailed"))), HaveField("Items", ConsistOf(HaveField("Checks", ConsistOf(missingImage))))))
	c.Expect(c.run("status", "--wait", "--timeout", "1ns").code).To(Equal(exitTimedOut))
	got := c.run("plan", "worker")
	c.Expect([]any{got.code, got.err}).To(Equal([]any{exitFailed, "error: new machines would fail in machineset/worker\n"}))
	c.Expect(got.out).To(MatchRegexp(`Migrated +TemplateResolves`))

	c.setCheck("worker", prismhealth.Unanswered("not yet")[0])
	c.expectRow(false, "ChecksPending", "not yet")
	c.Expect(c.run("plan", "worker", "--timeout", "0").err).To(Equal("error: not checked yet: machineset/worker\n"))
}

func TestARefusedDetachIsNotBlamedOnTheChecks(t *testing.T) {
	c := migratedWorker(t)
	c.setCheck("worker", missingImage)
	c.setCondition("worker", bridgev1.ProgressingCondition, "False", bridgev1.BlockedReason, "a hook is in the way")
	_, err := progress(&fleet.Subject{Handover: get[bridgev1.Handover](c, "worker")}, true)
	c.Expect(err).To(MatchError(ContainSubstring("a hook is in the way")))
}

func TestStatusShowsTheChecksOfPoolsOfBothStrategies(t *testing.T) {
	c := newCluster(t)
	c.addPool("gpu")
	edit(c, "gpu", func(h *bridgev1.Handover) { h.Status.TemplateName = "earlier" })
	c.expectRow(false, "ChecksPending", "has not checked")
	edit(c, "gpu", func(h *bridgev1.Handover) { h.Status.TemplateName = "gpu" })
	c.setCheck("gpu", missingImage)
	c.expectRow(false, "ChecksFailed", "no disk image typo")

	c = newCluster(t)
	c.addDeployment("web")
	edit(c, "web", func(md *clusterv1.MachineDeployment) {
		md.Spec.Replicas, md.Spec.Rollout.Strategy.Type = new(int32(0)), clusterv1.RollingUpdateMachineDeploymentStrategyType
	})
	preflight := &infrav1.NutanixPreflight{ObjectMeta: inNamespace("web")}
	prismhealth.Ask(preflight, get[clusterv1.MachineDeployment](c, "web"), get[infrav1.NutanixMachineTemplate](c, "web"))
	preflight.Status.Checks = []infrav1.NutanixPreflightCheck{{Name: infrav1.PreflightPrismAccess, Message: "credentials rejected"}}
	c.create(preflight)
	c.expectRow(false, "ChecksFailed", "new machines would fail: credentials rejected")
	edit(c, "web", func(p *infrav1.NutanixPreflight) { p.Status.Checks[0].Passed = true })
	c.expectRow(true, "AsExpected", "")
	edit(c, "web", func(template *infrav1.NutanixMachineTemplate) { template.Generation++ })
	c.expectRow(false, "ChecksPending", "has not checked")
}

func TestStatusShowsARollout(t *testing.T) {
	c := migratedWorker(t)
	c.create(rollout.New("worker", get[clusterv1.MachineDeployment](c, "worker")))
	c.expectRow(false, "RollingOut", "its rollout is not seen by the operator yet")
	enter := func(phase bridgev1.RolloutPhase, reason string) {
		edit(c, "worker", func(r *bridgev1.MachineRollout) {
			r.Status = bridgev1.MachineRolloutStatus{Phase: phase, Reason: reason, Message: "why\x1b", Replicas: 2, Updated: 1, Remaining: 1}
		})
	}
	enter(bridgev1.RolloutProgressing, bridgev1.DrainingReason)
	c.expectRow(false, "RollingOut", "its rollout is Progressing, 1 of 2 updated: why")
	c.Expect(c.status("-o", "json").Problems).To(BeEmpty())
	c.Expect(c.run("status").out).To(HaveSuffix("worker: worker-1\n"))
	enter(bridgev1.RolloutHeld, bridgev1.OutsideWindowReason)
	c.expectRow(true, "RollingOut", "Held")

	enter(bridgev1.RolloutStalled, bridgev1.ChecksFailedReason)
	c.expectRow(false, "RolloutStalled", "Stalled, 1 of 2 updated")
	c.Expect(c.status("-o", "json").Problems).To(ConsistOf(HaveField("Reason", "RolloutStalled")))
	c.setCheck("worker", missingImage)
	c.Expect(c.run("status").out).To(And(ContainSubstring("Rollout of machineset/worker: Stalled, 1 of 2 updated: why"), Not(ContainSubstring("\x1b"))))
	c.setCheck("worker", bridgev1.Check{Result: bridgev1.CheckPassed})

	enter(bridgev1.RolloutCancelled, bridgev1.RestoredReason)
	c.expectRow(true, "AsExpected", "")
	c.Expect(c.run("status").out).To(And(ContainSubstring("'oc capi rollout start worker'"), Not(ContainSubstring("Cancelled"))))
	c.Expect(c.run("status", "worker").out).To(ContainSubstring("Rollout of machineset/worker: Cancelled"))
	edit(c, "worker", func(r *bridgev1.MachineRollout) { r.Status.Skipped = []string{"worker-1"} })
	c.Expect(c.run("status").out).To(ContainSubstring("marked not to be disturbed"))
}

func TestStatusShowsAPolicyThatDoesNothing(t *testing.T) {
	c := newCluster(t)
	c.addSet("worker")
	edit(c, "worker", func(h *bridgev1.Handover) { h.Status.OutdatedMachines = []string{"worker-1"} })
	for name, reason := range map[string]string{"worker": bridgev1.NotMigratedReason, "wroker": bridgev1.NoSuchSetReason} {
		c.create(&bridgev1.MachineRolloutPolicy{ObjectMeta: inNamespace(name), Status: bridgev1.MachineRolloutPolicyStatus{
			Conditions: []metav1.Condition{{Type: bridgev1.PolicyActiveCondition, Status: "False", Reason: reason, Message: "it is " + reason}},
		}})
	}
	c.expectRow(true, "PolicyInactive", "it is NotMigrated")
	got := c.run("status")
	c.Expect(got.err).To(Equal("warning: MachineRolloutPolicy wroker does nothing: it is NoSuchSet\n"))
	c.Expect(got.out).To(ContainSubstring("After 'oc capi migrate worker', 'oc capi rollout start worker' replaces them."))
}

func TestStatusDoesWithoutTheRolloutKinds(t *testing.T) {
	c := migratedWorker(t)
	edit(c, "worker", func(h *bridgev1.Handover) { h.Status.Checks = nil })
	fail := func(err error) {
		c.listError = func(list client.ObjectList) error {
			switch list.(type) {
			case *bridgev1.MachineRolloutList, *bridgev1.MachineRolloutPolicyList:
				return err
			}
			return nil
		}
	}
	fail(&meta.NoKindMatchError{})
	got := c.run("status", "--wait")
	c.Expect([]any{got.code, got.err}).To(Equal([]any{0, ""}))
	c.Expect(got.out).To(HaveSuffix("worker: worker-1\n"), "an earlier operator rolls nothing")
	c.Expect(c.run("plan", "worker").code).To(BeZero())

	fail(errForbidden)
	c.Expect(c.status("-o", "json")).To(And(HaveField("Items", HaveLen(1)), HaveField("Problems", ConsistOf(HaveField("Reason", "RolloutsUnknown")))))
	fail(errors.New("no route"))
	c.Expect(c.run("status").code).To(Equal(exitFailed))
}

func TestStatusSaysWhichSetsAreBehindOnTheirBootImage(t *testing.T) {
	c := newImageCluster(t)
	c.addImagePool("gpu", clusterv1.OnDeleteMachineDeploymentStrategyType)
	c.Expect(c.status("-o", "json")).To(And(HaveField("Problems", BeEmpty()), HaveField("Items", ConsistOf(HaveField("BootImage.State", fleet.BootImageBehind)))))
	c.Expect(c.run("status", "-o", "wide").out).To(And(MatchRegexp(`(?s)BOOT-IMAGE.* Behind +\w`), ContainSubstring("Behind the release's boot image: gpu.")))
}
