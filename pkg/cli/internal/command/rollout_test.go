package command

import (
	"context"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/internal/vmspec"
)

const rolledWell = "Done/AsExpected"

func editedSet(t *testing.T) *rollingCluster {
	c := newRollingCluster(t)
	c.addMigrated("web")
	c.setMemory("web", "32Gi")
	return c
}

func TestRolloutRefusesWrongUsage(t *testing.T) {
	for _, line := range []string{
		"", "bogus", "start", "start a b", "start pod/a", "status a --dry-run", "pause a --wait", "start a --timeout -1s",
		"start a --max-surge 0 --max-unavailable 0", "undo a --max-surge 00% --max-unavailable 0%", "start a --max-surge -1", "start a --max-surge 150%",
		"start a --max-unavailable 1.5", "start a --max-surge 99999999999", "start a --min-ready-seconds 1m", "start a --progress-deadline 0", "start a --progress-deadline 60",
	} {
		got := offline("", strings.Fields("rollout "+line)...)
		NewWithT(t).Expect(got.code).To(Equal(exitUsage), "%s: %s", line, got.err)
	}
}

func TestRolloutStartsOnAnEditThatTheOperatorHasNotSeen(t *testing.T) {
	c := editedSet(t)
	c.Expect(c.expectLine("rollout start web", 0)).To(And(
		ContainSubstring("rollout started: 2 machines to replace, with a surge of 1 and at most 0 unavailable"),
		ContainSubstring("machineset/web: 1 of 2 updated, 1 old left: draining web-1"), ContainSubstring("rollout complete")))
	c.Expect(c.memoryOf("web")).To(HaveEach("32Gi"))
	c.expectRun("rollout status web", 0, rolledWell, "web="+rolledWell)
	c.Expect(c.expectLine("rollout start web", 0)).To(And(ContainSubstring("nothing to replace"), MatchRegexp("labels and taints.*--all-machines")))

	c.setMemory("web", "64Gi")
	c.Expect(c.expectLine("rollout status web", 0)).To(ContainSubstring("no rollout is under way; 'oc capi rollout start web' would replace 2 machines"))
	c.expectDryAndRealRun("rollout start web", 0, rolledWell, "web="+rolledWell)
	c.Expect(c.memoryOf("web")).To(HaveEach("64Gi"))
}

func TestRolloutSeesAnEditThatLeavesTheTemplatesNameAlone(t *testing.T) {
	c := newRollingCluster(t)
	c.addMigrated("web")
	c.setProviderField("web", "userDataSecret", corev1.LocalObjectReference{Name: "infra-user-data"})
	c.Expect(c.expectLine("rollout start web --dry-run", 0)).To(MatchRegexp(`web-0 +Ready +Replace +dataSecretName: .* -> infra-user-data`))
}

func TestRolloutDryRunSaysWhatDiffersAndWhatIsSkipped(t *testing.T) {
	c := editedSet(t)
	edit(c.cluster, "web-1", func(m *clusterv1.Machine) { m.Annotations = map[string]string{names.DoNotDisturbAnnotation: "true"} })
	c.Expect(c.expectLine("rollout start web --dry-run", 0)).To(And(
		MatchRegexp(`web-0 +Ready +Replace +memorySize: 16Gi -> 32Gi`), MatchRegexp(`web-1 +Ready +Skip .*do-not-disturb`)))
	c.Expect(c.expectRun("rollout start web --dry-run", 0, rolledWell, "web="+rolledWell).Items[0].Rollout.Machines).To(ContainElement(fleet.PlannedMachine{
		Name: "web-0", State: "Ready", Action: fleet.Replace, Outdated: true, Differences: []vmspec.Difference{{Field: "memorySize", Old: "16Gi", New: "32Gi"}},
	}))
	c.Expect(c.rolloutOf("web")).To(BeNil())
	c.Expect(c.expectRun("rollout start web", 0, rolledWell, "web="+rolledWell).Items[0].Warnings).To(ConsistOf(HaveSuffix("skipped: web-1")))
	c.Expect(c.replaced).To(Equal([]string{"web-0"}))
}

func TestRolloutIsRefusedBeforeAnythingIsMade(t *testing.T) {
	c := editedSet(t)
	c.addSet("old")
	c.addMachine("single", "worker")
	c.Expect(c.expectRun("rollout start old", 1, "Refused/NotMigrated", "old=Refused/NotMigrated").Message).To(ContainSubstring("oc capi migrate old"))
	c.expectRun("rollout start machine/single", 1, "Refused/Unsupported", "single=Refused/Unsupported")
	c.expectRun("rollout start single", 1, "Refused/Unsupported", "single=Refused/Unsupported")
	c.expectRun("rollout status nope", 1, "Refused/NotFound", "nope=Refused/NotFound")
	c.Expect(c.expectLine("rollout start web --max-surge 0", exitUsage)).To(ContainSubstring("--max-unavailable 1"))
	for _, verb := range []string{"pause", "resume", "cancel"} {
		c.expectRun("rollout "+verb+" web", 1, "Refused/NoRollout", "web=Refused/NoRollout")
	}

	c.providerSilent = true
	c.pass()
	c.expectRun("rollout start web --timeout 1ns", exitTimedOut, "TimedOut/ChecksPending", "web=TimedOut/ChecksPending")
	c.failChecksOf("web")
	c.Expect(c.expectDryAndRealRun("rollout start web", 1, "Refused/Blocked", "web=Refused/Blocked").Items[0].Checks).To(HaveLen(1))
	c.setMemory("web", "1Mi")
	c.Expect(c.expectRun("rollout start web", 1, "Refused/ConversionFailed", "web=Refused/ConversionFailed").Message).To(ContainSubstring("memorySize"))
	c.scaleToZero(operatorName)
	c.expectRun("rollout start web", 1, "Refused/OperatorNotRunning")
	c.Expect(c.rolloutOf("web")).To(BeNil())
}

func TestRolloutThatIsNotWaitedForReturnsOnceItShows(t *testing.T) {
	c := editedSet(t)
	setRollingOut := func(status metav1.ConditionStatus) {
		edit(c.cluster, "web", func(md *clusterv1.MachineDeployment) {
			md.Status.Conditions = []metav1.Condition{{Type: clusterv1.RollingOutCondition, Status: status}}
		})
	}
	setRollingOut(metav1.ConditionFalse)
	passes := 0
	c.held, c.onStep = true, func() {
		if passes++; passes == 4 {
			setRollingOut(metav1.ConditionTrue)
		}
	}
	c.expectRun("rollout start web --wait=false", 0, rolledWell, "web=Requested/NotWaitedFor")
	c.Expect(passes).To(BeNumerically(">=", 4))
}

func TestRolloutStartedTwiceIsOneRollout(t *testing.T) {
	c := newRollingCluster(t)
	c.addMigrated("web")
	c.held = true
	c.expectRun("rollout start web --all-machines --wait=false --progress-deadline 1m --min-ready-seconds 5", 0, rolledWell, "web=Requested/NotWaitedFor")
	c.stepUntilReplaced(1)
	c.Expect(c.expectLine("rollout start web --all-machines --max-surge 50% --timeout 1ns --wait=false", 0)).To(ContainSubstring("already under way"))
	c.Expect(c.rolloutOf("web").Spec).To(Equal(bridgev1.MachineRolloutSpec{
		Machines:    []string{"web-0", "web-1"},
		RolloutPace: bridgev1.RolloutPace{MaxSurge: new(intstr.FromString("50%")), MinReadySeconds: new(int32(5)), ProgressDeadlineSeconds: new(int32(60))},
	}))
	c.pass()
	c.Expect(c.expectRun("rollout status web --wait=false", 0, rolledWell, "web=Requested/InProgress").Items[0].Message).To(HaveSuffix("held: the cluster is upgrading"))
	c.Expect(c.expectRun("rollout status web --timeout 1ns", exitTimedOut, "TimedOut/InProgress", "web=TimedOut/InProgress").Message).To(ContainSubstring("goes on"))
}

func TestRolloutGoesOnAfterCtrlCAndAWaitEndsWithIt(t *testing.T) {
	c := editedSet(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	c.held, c.onStep = true, func() {
		if c.rolloutOf("web") != nil {
			interrupt()
		}
	}
	got := runWith(ctx, c.seen, "", &lockedBuffer{}, "oc-capi", "rollout", "start", "web")
	c.Expect(got.code).To(Equal(exitInterrupted))
	c.Expect(got.err).To(ContainSubstring("the rollout goes on"))

	c.looks, c.onStep = 0, func() { c.remove(c.rolloutOf("web")); c.onStep = nil }
	c.expectRun("rollout status web", 1, "Failed/Cancelled", "web=Failed/Cancelled")
}

func TestRolloutPausesResumesAndCancels(t *testing.T) {
	c := editedSet(t)
	c.held = true
	c.expectLine("rollout start web --wait=false", 0)
	c.expectDryAndRealRun("rollout pause web", 0, rolledWell, "web="+rolledWell)
	c.expectRun("rollout pause web", 0, rolledWell, "web=Unchanged/AlreadyDone")
	c.expectRun("rollout start web", 0, rolledWell, "web=Requested/Paused")
	c.held = false
	c.expectRun("rollout resume web --wait", 0, rolledWell, "web="+rolledWell)
	c.Expect(c.memoryOf("web")).To(HaveEach("32Gi"))

	c.held = true
	c.setMemory("web", "64Gi")
	c.expectLine("rollout start web --wait=false", 0)
	policy := &bridgev1.MachineRolloutPolicy{ObjectMeta: inNamespace("web")}
	c.create(policy)
	c.expectRun("rollout cancel web", 1, "Refused/Blocked", "web=Refused/Blocked")
	c.remove(policy)
	c.scaleToZero(operatorName)
	c.expectDryAndRealRun("rollout cancel web", 0, rolledWell, "web="+rolledWell)
	c.Expect(c.rolloutOf("web")).To(BeNil())
}

func TestRolloutTakesOverAPolicysAndKeepsItsBudget(t *testing.T) {
	c := editedSet(t)
	c.held = true
	c.expectLine("rollout start web --wait=false", 0)
	edit(c.cluster, "web", func(r *bridgev1.MachineRollout) { r.Spec.Automatic = true })
	policy := &bridgev1.MachineRolloutPolicy{ObjectMeta: inNamespace("web")}
	policy.Spec.MaxUnavailable = new(intstr.FromInt32(2))
	c.create(policy)
	c.expectLine("rollout start web --wait=false --max-surge 0", 0)
	c.Expect(c.rolloutOf("web").Spec).To(Equal(bridgev1.MachineRolloutSpec{
		RolloutPace: bridgev1.RolloutPace{MaxSurge: new(intstr.FromInt32(0)), MaxUnavailable: new(intstr.FromInt32(2))},
	}))
}

func TestUndoOfAStallWaitsPastTheStaleStatus(t *testing.T) {
	c := editedSet(t)
	c.neverJoins = "32Gi"
	const stall = "Failed/ReplacementNotReady"
	c.Expect(c.expectRun("rollout start web --all-machines", 1, stall, "web="+stall).Message).To(And(
		ContainSubstring("has not joined"), ContainSubstring("oc capi rollout undo web")))
	c.expectRun("rollout status web --wait=false", 1, stall, "web="+stall)
	edit(c.cluster, "web", func(set *mapiv1beta1.MachineSet) { set.Labels["app.kubernetes.io/instance"] = "workers" })

	undone := c.expectDryAndRealRun("rollout undo web", 0, rolledWell, "web="+rolledWell).Items[0]
	c.Expect(undone.Rollout.TemplateChanges).To(Equal([]vmspec.Difference{{Field: "memorySize", Old: "32Gi", New: "16Gi"}}))
	c.Expect(undone.Warnings).To(ConsistOf(HavePrefix("Argo CD")))
	c.Expect(string(get[mapiv1beta1.MachineSet](c.cluster, "web").Spec.Template.Spec.ProviderSpec.Value.Raw)).To(ContainSubstring(`"memorySize":"16Gi"`))
	c.Expect(c.replaced).To(BeEmpty())
}

func TestUndoRollsBackAtThePaceOfTheRolloutAndLeavesItPaused(t *testing.T) {
	c := editedSet(t)
	c.expectLine("rollout start web --max-surge 0 --max-unavailable 1", 0)
	c.Expect(c.expectLine("rollout undo web --dry-run", 0)).To(MatchRegexp(`web-1 +Ready +Replace +memorySize: 32Gi -> 16Gi`))
	c.Expect(c.expectLine("rollout undo web", 0)).To(ContainSubstring("a surge of 0 and at most 1 unavailable"))
	c.Expect(c.memoryOf("web")).To(HaveEach("16Gi"))

	c.setMemory("web", "64Gi")
	c.expectLine("rollout start web --wait=false", 0)
	c.stepUntilReplaced(5)
	c.expectLine("rollout pause web", 0)
	c.expectRun("rollout undo web", 0, rolledWell, "web=Requested/Paused")
	c.held = false
	c.expectLine("rollout resume web --wait", 0)
	c.Expect(c.memoryOf("web")).To(HaveEach("16Gi"))
	c.Expect(c.replaced).To(HaveLen(6))
}

func TestUndoWithNoRollout(t *testing.T) {
	c := newRollingCluster(t)
	c.addMigrated("web")
	c.expectRun("rollout undo web", 1, "Refused/NothingToUndo", "web=Refused/NothingToUndo")
	c.setMemory("web", "32Gi")
	c.expectRun("rollout undo web", 0, rolledWell, "web="+rolledWell)
	// The template before an edit that does not convert is the one in force, and not the one before that.
	c.setMemory("web", "1Mi")
	c.expectLine("rollout undo web", 0)
	c.Expect(string(get[mapiv1beta1.MachineSet](c.cluster, "web").Spec.Template.Spec.ProviderSpec.Value.Raw)).To(ContainSubstring(`"memorySize":"16Gi"`))
	c.Expect(c.replaced).To(BeEmpty())
}

func TestUndoOfARestartNeverGoesBackToAnOldTemplate(t *testing.T) {
	c := editedSet(t)
	c.expectLine("rollout start web", 0)
	c.held, c.replaced = true, nil
	c.expectLine("rollout start web --all-machines --wait=false", 0)
	c.expectRun("rollout undo web", 0, rolledWell, "web="+rolledWell)
	c.expectLine("rollout status web", 0)
	c.Expect(c.replaced).To(BeEmpty())
	c.expectRun("rollout undo web", 1, "Refused/NothingToUndo", "web=Refused/NothingToUndo")

	c.held = false
	c.expectLine("rollout start web --all-machines", 0)
	c.expectRun("rollout undo web", 1, "Refused/NothingToUndo", "web=Refused/NothingToUndo")
	c.Expect(c.memoryOf("web")).To(HaveEach("32Gi"))
}

func TestRolloutTakesAPoolsFailureDomainsOneAfterAnother(t *testing.T) {
	c := newRollingCluster(t)
	for _, member := range []string{"db-0", "db-1"} {
		c.addRollingPool(member, clusterv1.OnDeleteMachineDeploymentStrategyType)
		c.setPoolMemory(member, "32Gi")
	}
	c.failChecksOf("db-1")
	c.expectRun("rollout start db", 1, "Refused/Blocked", "db-0=NotStarted/EarlierFailure", "db-1=Refused/Blocked")
	c.failChecksOf("")

	c.neverJoins = "32Gi"
	c.expectRun("rollout start db", 1, "Failed/ReplacementNotReady", "db-0=Failed/ReplacementNotReady", "db-1=NotStarted/EarlierFailure")
	c.expectRun("rollout pause db", 0, rolledWell, "db-0="+rolledWell, "db-1=Skipped/NoRollout")
	c.neverJoins = ""
	c.expectLine("rollout resume db", 0)
	c.expectLine("rollout start db", 0)
	c.Expect(c.replaced).To(Equal([]string{"db-0-0", "db-0-1", "db-1-0", "db-1-1"}))
	c.expectRun("rollout undo db", 0, rolledWell, "db-0="+rolledWell, "db-1="+rolledWell)
	c.Expect(append(c.memoryOf("db-0"), c.memoryOf("db-1")...)).To(HaveEach("16Gi"))
}

func TestRolloutOfARollingUpdatePoolWritesItsMachineDeployment(t *testing.T) {
	c := newRollingCluster(t)
	c.addRollingPool("db", clusterv1.RollingUpdateMachineDeploymentStrategyType)
	pool := func() clusterv1.MachineDeploymentSpec { return get[clusterv1.MachineDeployment](c.cluster, "db").Spec }
	c.expectRun("rollout start db", 0, rolledWell, "db=Unchanged/NothingToReplace")
	c.failChecksOf("db")
	c.expectRun("rollout start db --all-machines", 1, "Refused/Blocked", "db=Refused/Blocked")
	c.failChecksOf("")

	edit(c.cluster, "db", func(md *clusterv1.MachineDeployment) {
		metav1.SetMetaDataAnnotation(&md.ObjectMeta, corev1.LastAppliedConfigAnnotation, `{"spec":{"rollout":{"strategy":{"rollingUpdate":{"maxSurge":1}}}}}`)
	})
	restarted := c.expectDryAndRealRun("rollout start db --all-machines --max-surge 2 --progress-deadline 1h", 0, rolledWell, "db="+rolledWell)
	c.Expect(restarted.Items[0].Warnings).To(ConsistOf(ContainSubstring("last applied")))
	c.Expect(c.replaced).To(HaveLen(2))
	c.Expect(pool().Rollout.Strategy.RollingUpdate.MaxSurge).To(HaveValue(Equal(intstr.FromInt32(2))))
	c.Expect(c.rolloutOf("db").Spec.ProgressDeadlineSeconds).To(HaveValue(BeEquivalentTo(3600)))

	c.expectLine("rollout pause db", 0)
	c.Expect(pool().Paused).To(HaveValue(BeTrue()))
	c.setPoolMemory("db", "32Gi")
	c.neverJoins = "32Gi"
	c.expectRun("rollout resume db --wait", 1, "Failed/ReplacementNotReady", "db=Failed/ReplacementNotReady")
	c.expectRun("rollout cancel db", 1, "Refused/Unsupported", "db=Refused/Unsupported")
	c.expectLine("rollout undo db", 0)
	c.Expect(pool().Template.Spec.InfrastructureRef.Name).To(Equal("db-16gi"))
	c.Expect(c.replaced).To(HaveLen(2))
}

func TestRolloutRestartsARollingUpdatePoolThatWasEditedUnderOnDelete(t *testing.T) {
	c := newRollingCluster(t)
	c.addRollingPool("db", clusterv1.RollingUpdateMachineDeploymentStrategyType)
	// The one MachineSet of such a pool has the new template already, so core sees nothing to do.
	edit(c.cluster, "db-0", func(vm *infrav1.NutanixMachine) { vm.Spec.MemorySize = resource.MustParse("8Gi") })
	c.Expect(c.expectLine("rollout status db", 0)).To(ContainSubstring("would replace 1 machine"))
	c.Expect(c.expectLine("rollout start db", 0)).To(ContainSubstring("2 machines to replace"))
	c.Expect(c.memoryOf("db")).To(HaveEach("16Gi"))
}

func TestRolloutKnowsAPoolByTheNameThatGenerateWasGiven(t *testing.T) {
	c, full := newRollingCluster(t), clusterName+"-app"
	c.addRollingPool(full, clusterv1.OnDeleteMachineDeploymentStrategyType)
	c.setPoolMemory(full, "32Gi")
	c.expectRun("rollout start app --dry-run", 0, rolledWell, full+"="+rolledWell)

	// A set that has the very name is the one that is meant.
	c.addMigrated("app")
	c.Expect(c.expectLine("rollout start app", 0)).To(ContainSubstring("machineset/app: nothing to replace"))
	c.Expect(c.replaced).To(BeEmpty())
}
