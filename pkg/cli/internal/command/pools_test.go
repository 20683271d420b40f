package command

import (
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

func (c *cluster) machineSetRequest(name string) string {
	return get[clusterv1.MachineDeployment](c, name).Annotations[names.MachineSetAnnotation]
}

func TestAttachAndDetachAreEachOthersReverse(t *testing.T) {
	c := newCluster(t)
	c.addPool("gpu")
	c.Expect(c.run("attach", "gpu", "--dry-run").out).To(Equal("machinedeployment/gpu attached, with 2 machines (dry run)\n"))
	got := c.run("attach", "machinedeployment.cluster.x-k8s.io/gpu")
	c.Expect(got.code).To(BeZero(), got.err)
	c.Expect(got.out).To(And(HavePrefix("machinedeployment/gpu attached\n"), MatchRegexp(`machinedeployment/gpu +2 +2 +2 +2 +none`)))
	c.Expect(get[bridgev1.Handover](c, "gpu").Spec.Standalone).To(BeFalse())
	c.expectDryAndRealRun("attach gpu", exitDone, done, "gpu=Unchanged/AlreadyDone")

	c.expectDryAndRealRun("detach gpu", exitDone, done, "gpu="+done)
	c.Expect(c.machineSetRequest("gpu")).To(BeEmpty(), "or the pool is attached again")
	c.expectDryAndRealRun("detach gpu", exitDone, done, "gpu=Unchanged/AlreadyDone")
	c.expectDryAndRealRun("attach -l set=gpu", exitDone, done, "gpu="+done)
	c.expectDryAndRealRun("rollback gpu", exitDone, done, "gpu="+done)
}

func TestAttachTakesEveryFailureDomainOfAPool(t *testing.T) {
	c := newCluster(t)
	c.addPool("other")
	for _, name := range []string{"web-a", "web-b"} {
		c.addPool(name)
		edit(c, name, func(md *clusterv1.MachineDeployment) { md.Annotations = map[string]string{names.PoolAnnotation: "web"} })
	}
	c.expectDryAndRealRun("attach web web-b", exitDone, done, "web-a="+done, "web-b="+done)
}

func TestAttachRefusesWhatTheOperatorWouldNotDo(t *testing.T) {
	c := newCluster(t)
	c.addSet("old")
	c.addMachine("single", "worker")
	c.addPool("good")
	c.addPool("odd")
	c.setCondition("odd", bridgev1.AttachableCondition, "False", bridgev1.BlockedReason, "spec.gpus has no Machine API form")
	c.addDeployment("elsewhere")
	edit(c, "elsewhere", func(md *clusterv1.MachineDeployment) { md.Spec.ClusterName = "another" })
	c.addDeployment("rolling")
	edit(c, "rolling", func(md *clusterv1.MachineDeployment) { md.Spec.Rollout.Strategy.Type = "RollingUpdate" })

	report := c.expectDryAndRealRun("attach odd old machine/single rolling elsewhere typo good", exitFailed, "Refused/Blocked",
		"odd=Refused/Blocked", "old=Refused/NotMigrated", "single=Refused/Unsupported", "rolling=Refused/Unsupported", "elsewhere=Refused/Unsupported",
		"typo=Refused/NotFound", "good=NotStarted/EarlierFailure")
	c.Expect(report.Message).To(And(ContainSubstring("spec.gpus has no Machine API form"), ContainSubstring("{type: OnDelete}")))
	c.Expect(c.writes).To(BeZero())
	c.expectDryAndRealRun("attach --all --keep-going", exitPartial, "Partial/Blocked",
		"elsewhere=Skipped/Unsupported", "good="+done, "odd=Refused/Blocked", "rolling=Skipped/Unsupported")
}

func TestAnAttachThatDoesNotStartLeavesTheRequestAsItWas(t *testing.T) {
	c := newCluster(t)
	c.addPool("gpu")
	c.holdIn["gpu"] = bridgev1.PhaseClusterAPI
	c.expectRun("attach gpu --timeout 1ns", exitTimedOut, "TimedOut/Withdrawn", "gpu=TimedOut/Withdrawn")
	c.Expect(get[clusterv1.MachineDeployment](c, "gpu").Annotations).To(BeEmpty())

	c.holdIn["gpu"], c.refuse["gpu"] = "", true
	for _, before := range []string{"false", "true"} {
		c.askForMachineSet("gpu", before)
		c.expectRun("attach gpu", exitFailed, "Refused/Blocked", "gpu=Refused/Blocked")
		c.Expect(c.machineSetRequest("gpu")).To(Equal(before))
	}
	c.expectRun("detach gpu", exitDone, done, "gpu="+done)
	c.Expect(c.machineSetRequest("gpu")).To(BeEmpty(), "a detach calls off an attach that is held")
}

func TestADetachThatDoesNotStartKeepsTheRequestForAMachineSet(t *testing.T) {
	c := newCluster(t)
	c.addPool("gpu")
	c.expectRun("attach gpu", exitDone, done, "gpu="+done)
	c.holdDetach = true
	c.expectRun("detach gpu --timeout 1ns", exitTimedOut, "TimedOut/Withdrawn", "gpu=TimedOut/Withdrawn")
	c.Expect(c.machineSetRequest("gpu")).To(Equal("true"))
	c.Expect(get[mapiv1beta1.MachineSet](c, "gpu").Annotations).NotTo(HaveKey(names.DetachAnnotation))

	c.patchError = func(o client.Object) error {
		if _, isSet := o.(*mapiv1beta1.MachineSet); isSet {
			return errForbidden
		}
		return nil
	}
	c.expectDryAndRealRun("detach gpu", exitFailed, "Refused/Denied", "gpu=Refused/Denied")
	c.Expect(c.machineSetRequest("gpu")).To(Equal("true"))
}

func TestDetachGoesByTheOperatorsChecksInADryRunToo(t *testing.T) {
	c := newCluster(t)
	for _, name := range []string{"joining", "lacking", "remediated", "windows"} {
		c.addSet(name)
	}
	edit(c, "windows", func(set *mapiv1beta1.MachineSet) { set.Spec.Template.Labels[names.MAPIOSLabel] = "Windows" })
	c.Expect(c.run("migrate", "--all").err).To(ContainSubstring("warning: machineset/windows: Windows: "))
	c.setCondition("joining", bridgev1.DetachableCondition, "Unknown", "WaitingForMachines", "joining-2 is still joining")
	c.setCondition("lacking", bridgev1.DetachableCondition, "False", bridgev1.BlockedReason, "lacking-0 lacks Node labels")
	c.setCondition("remediated", bridgev1.DetachableCondition, "False", bridgev1.NeedsForceReason, "its remediationTemplate would end")
	c.writes = 0

	report := c.expectDryAndRealRun("detach --all --keep-going --timeout 1ns", exitFailed, "Refused/Blocked",
		"joining=TimedOut/ChecksPending", "lacking=Refused/Blocked", "remediated=Refused/NeedsForce", "windows=Refused/NeedsForce")
	c.Expect(report.Message).To(MatchRegexp(`(?s)joining-2 is still joining.*lacks Node labels.*remediationTemplate.*runs Windows`))
	c.Expect(c.writes).To(BeZero())
	report = c.expectDryAndRealRun("detach lacking remediated windows --keep-going --force", exitPartial, "Partial/Blocked",
		"lacking=Refused/Blocked", "remediated="+done, "windows="+done)
	c.Expect(report.Items[1].Warnings).To(ConsistOf("detaching although its remediationTemplate would end"))
}

func TestDetachNamesWhoWouldBringTheSetBack(t *testing.T) {
	c := newCluster(t)
	c.addSet("apps")
	edit(c, "apps", func(set *mapiv1beta1.MachineSet) { set.Labels["hive.openshift.io/machine-pool"] = "apps" })
	c.Expect(c.run("migrate", "apps").err).To(HavePrefix("warning: machineset/apps: GitOps: Hive (MachinePool apps) seems to manage it"))
	c.Expect(c.run("detach", "apps").err).To(MatchRegexp(`^warning: machineset/apps: Hive \(MachinePool apps\) .* attaches the pool\n`))
}

func TestASingleMachineIsDetachedForGood(t *testing.T) {
	c := newCluster(t)
	c.addMachine("single", "worker")
	c.addHandover(bridgev1.SubjectMachine, "single")
	c.expectRun("migrate machine/single", exitDone, done, "single="+done)
	c.expectDryAndRealRun("detach machine/single", exitDone, done, "single="+done)
	c.expectDryAndRealRun("detach machine/single", exitDone, done, "single=Unchanged/AlreadyDone")
	c.expectDryAndRealRun("rollback machine/single", exitFailed, "Refused/Standalone", "single=Refused/Standalone")
}

func TestAPoolIsNotTakenForASetThatLostItsMachineSet(t *testing.T) {
	c := newCluster(t)
	c.addPool("gpu")
	c.addSet("worker")
	c.Expect(c.run("plan", "--all")).To(WithTransform(func(r result) []any { return []any{r.code, r.err} }, HaveExactElements(0, "")))
	c.Expect(c.run("plan", "gpu").err).To(HaveSuffix("'oc capi attach gpu' gives it one\n"))
	c.expectDryAndRealRun("migrate --all", exitDone, done, "worker="+done)
	c.expectDryAndRealRun("rollback gpu", exitFailed, "Refused/Standalone", "gpu=Refused/Standalone")
	c.expectDryAndRealRun("rollback --all", exitDone, done, "worker="+done, "gpu=Skipped/Standalone")
	c.Expect(c.run("status").out).To(MatchRegexp(`\nmachinedeployment/gpu +ClusterAPI +2 +2 +2 +0 +True\n$`))
}

func TestAMachineSetOfAPoolsNameCountsOnlyOnceItIsAttached(t *testing.T) {
	c := newCluster(t)
	c.addPool("gpu")
	set := c.sampleSet("gpu")
	set.Generation, set.Spec.Replicas = 1, new(int32(7))
	c.create(set)
	c.setCondition("gpu", bridgev1.ProgressingCondition, "False", bridgev1.BlockedReason, "its template differs")
	c.Expect(c.run("status").out).To(MatchRegexp(`MESSAGE\nmachinedeployment/gpu +ClusterAPI +2 +2 +2 +0 +True +its template differs\n$`))
	c.expectDryAndRealRun("rollback gpu", exitFailed, "Refused/Standalone", "gpu=Refused/Standalone")
	c.expectRun("attach gpu", exitDone, done, "gpu="+done)
}
