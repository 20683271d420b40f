package command

import (
	"context"
	"errors"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

func TestMigrateAndRollBack(t *testing.T) {
	c := newCluster(t)
	c.addSet("worker")
	got := c.run("migrate", "worker")
	c.Expect(got.code).To(BeZero(), got.err)
	c.Expect(got.out).To(Equal(`machineset/worker migrated

NAME                VMS BEFORE   VMS AFTER   NODES BEFORE   NODES AFTER   CHANGES
machineset/worker   2            2           2              2             none

The VM UUIDs, and the Nodes' UIDs, labels, taints and schedulability, are unchanged.
`))
	c.Expect(got.err).To(ContainSubstring("machineset/worker: Adopting\n"))
	c.Expect(c.phase("worker")).To(Equal(bridgev1.PhaseClusterAPI))

	c.Expect(c.run("migrate", "machineset.machine.openshift.io/worker")).To(Equal(result{out: "machineset/worker is already on ClusterAPI\n"}))
	c.Expect(c.run("rollback", "worker", "--dry-run").out).To(ContainSubstring("2 machines (dry run)"))
	c.Expect(c.writes).To(Equal(1))

	c.Expect(c.run("rollback", "worker").out).To(HavePrefix("machineset/worker rolled back\n"))
	c.Expect(c.phase("worker")).To(Equal(bridgev1.PhaseMachineAPI))
}

func TestMigrateAsksByAnnotationEvenWhereTheClusterHasTheField(t *testing.T) {
	c := newCluster(t)
	c.addSet("worker")
	edit(c, "worker", func(set *mapiv1beta1.MachineSet) {
		set.Spec.AuthoritativeAPI, set.Status.AuthoritativeAPI = "MachineAPI", "MachineAPI"
		set.Annotations = map[string]string{names.AuthoritativeAPIAnnotation: "MachineAPI", "note": "kept"}
	})
	for _, to := range []direction{migrate, rollback} {
		c.Expect(c.run(to.command, "worker").code).To(BeZero())
		set := get[mapiv1beta1.MachineSet](c, "worker")
		c.Expect(set.Spec.AuthoritativeAPI).To(BeEquivalentTo("MachineAPI"))
		c.Expect(set.Annotations).To(Equal(map[string]string{names.AuthoritativeAPIAnnotation: string(to.target), "note": "kept"}))
	}
}

func TestAnAutoscaledSetThatAsksByFieldIsWarnedOf(t *testing.T) {
	c := newCluster(t)
	c.addSet("worker")
	c.Expect(c.run("migrate", "worker").code).To(BeZero())
	edit(c, "worker", func(set *mapiv1beta1.MachineSet) {
		set.Spec.AuthoritativeAPI, set.Annotations["machine.openshift.io/cluster-api-autoscaler-node-group-max-size"] = "ClusterAPI", "4"
	})
	c.Expect(c.run("plan", "worker").out).To(MatchRegexp(`the autoscaler passes over such a set\n +Fix: in one edit, set that field to MachineAPI`))
	c.Expect(c.status("-o", "json").Items).To(ConsistOf(And(HaveField("Reason", "NotAutoscaled"), HaveField("Settled", true))))
}

func TestMigrateAllKeepsToTheLimit(t *testing.T) {
	c := newCluster(t)
	for _, name := range []string{"a", "b", "c", "d"} {
		c.addSet(name)
	}
	c.addMachine("single", "worker")
	c.addHandover(bridgev1.SubjectMachine, "single")
	c.addMachine("master-0", "master")

	c.Expect(c.run("migrate", "-l", "set in (c,d)").code).To(BeZero())
	c.Expect(c.mostMoving).To(Equal(1))
	c.Expect(c.phase("a")).To(Equal(bridgev1.PhaseMachineAPI))

	// Set a cannot finish until the others have passed it.
	c.holdIn["a"] = bridgev1.PhaseFencing
	c.Expect(c.run("migrate", "a", "--wait=false").code).To(BeZero())
	c.onPhase = func(name string, phase bridgev1.Phase) {
		if name == "single" && phase == bridgev1.PhaseClusterAPI {
			delete(c.holdIn, "a")
		}
	}
	got := c.run("migrate", "--all", "--max-concurrent", "2")
	c.Expect(got.code).To(BeZero(), got.err)
	c.Expect(c.mostMoving).To(Equal(2))
	c.Expect(got.out).To(And(ContainSubstring("machine/single migrated"), Not(ContainSubstring("master"))))
}

func TestMigrateStopsAtTheFirstFailure(t *testing.T) {
	c := newCluster(t)
	for _, name := range []string{"a", "b", "c"} {
		c.addSet(name)
	}
	c.setCheck("b", bridgev1.Check{Name: "Image", Result: bridgev1.CheckFailed, Message: "no image rhcos", Fix: "upload it"})
	c.Expect(c.run("migrate", "--all", "--dry-run").out).To(ContainSubstring("machineset/c   MachineAPI   2          Ready"))
	c.Expect(c.writes).To(BeZero())

	got := c.run("migrate", "--all")
	c.Expect(got.code).To(Equal(exitPartial))
	c.Expect(got.err).To(HaveSuffix("error: machineset/b: nothing was changed: refused\n  Failed: Image: no image rhcos\n    Fix: upload it\nerror: not started: machineset/c\n"))
	c.Expect(got.out).To(ContainSubstring("machineset/a   2"))
	c.Expect([]bridgev1.Phase{c.phase("a"), c.phase("b"), c.phase("c")}).To(HaveExactElements(bridgev1.PhaseClusterAPI, bridgev1.PhaseMachineAPI, bridgev1.PhaseMachineAPI))
	c.Expect(c.writes).To(Equal(1))
}

func TestMigrateRefusesWhatCannotMoveBeforeItMovesAnything(t *testing.T) {
	c := newCluster(t)
	c.addSet("worker")
	c.addMachine("master-0", "master")
	got := c.run("migrate", "worker", "machine/master-0", "machine/worker-1", "master-0", "typo")
	c.Expect(got.code).To(Equal(exitFailed))
	c.Expect(got.err).To(MatchRegexp(`machine/master-0: control-plane Machines stay.*\n.*belongs to MachineSet worker.*\n.*write machine/master-0\n.*named "typo"`))
	c.Expect(c.run("migrate", "-l", "a=b").code).To(Equal(exitFailed))
	c.Expect(c.writes).To(BeZero())
}

func TestARequestThatDoesNotStartIsWithdrawn(t *testing.T) {
	c := newCluster(t)
	c.addSet("refused")
	c.addSet("slow")
	c.refuse["refused"], c.holdIn["slow"] = true, bridgev1.PhaseMachineAPI
	for name, timeout := range map[string]string{"refused": "0", "slow": "1ms"} {
		got := c.run("migrate", name, "--timeout", timeout)
		c.Expect(got.code).To(Equal(map[string]int{"refused": exitFailed, "slow": exitTimedOut}[name]))
		c.Expect(got.err).To(MatchRegexp(`the request was withdrawn: (refused\n  Failed: VM: a VM is gone|timed out)`))
		c.Expect(get[mapiv1beta1.MachineSet](c, name).Annotations).To(HaveKeyWithValue(names.AuthoritativeAPIAnnotation, "MachineAPI"))
	}
}

func TestAMigrationOutlivesATimeoutAndCanBeCancelled(t *testing.T) {
	c := newCluster(t)
	c.addSet("worker")
	c.holdIn["worker"] = bridgev1.PhaseFencing
	c.Expect(c.run("migrate", "worker", "--wait=false").out).To(Equal("machineset/worker: migrate requested\n"))
	got := c.run("migrate", "worker", "--timeout", "1ms")
	c.Expect(got.code).To(Equal(exitTimedOut))
	c.Expect(got.err).To(And(ContainSubstring("timed out after 1ms (Fencing: worker-1 has no provider ID)"), ContainSubstring("oc capi rollback worker")))
	c.Expect(c.phase("worker")).To(Equal(bridgev1.PhaseFencing))
	c.Expect(c.run("rollback", "worker").code).To(BeZero())
	c.Expect(c.phase("worker")).To(Equal(bridgev1.PhaseMachineAPI))
}

func TestAnInterruptedMigrationGoesOn(t *testing.T) {
	c := newCluster(t)
	c.addSet("a")
	c.addSet("b")
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	c.onPhase = func(string, bridgev1.Phase) { interrupt() }
	got := runWith(ctx, c.seen, "", &lockedBuffer{}, "oc-capi", "migrate", "--all")
	c.Expect(got.code).To(Equal(exitInterrupted))
	c.Expect(got.err).To(And(ContainSubstring("interrupted; the operator carries on"), ContainSubstring("not started: machineset/b")))
	c.Expect(c.writes).To(Equal(1))
	c.Expect(c.run("migrate", "--all").code).To(BeZero())
}

func TestMigrateOutlastsAnAPIServerRestart(t *testing.T) {
	c := newCluster(t)
	c.addSet("worker")
	failures := 0
	c.onPhase = func(_ string, phase bridgev1.Phase) {
		if phase == bridgev1.PhaseAdopting {
			failures = 3
		}
	}
	c.listError = func(client.ObjectList) error {
		if failures--; failures >= 0 {
			return errors.New("connection refused")
		}
		return nil
	}
	got := c.run("migrate", "worker")
	c.Expect(got.code).To(BeZero(), got.err)
	c.Expect(got.err).To(ContainSubstring("connection refused"))
}

func TestMigrateNoticesARevertedRequest(t *testing.T) {
	c := newCluster(t)
	c.addSet("worker")
	c.onPhase = func(string, bridgev1.Phase) {
		edit(c, "worker", func(set *mapiv1beta1.MachineSet) { set.Annotations[names.AuthoritativeAPIAnnotation] = "MachineAPI" })
	}
	c.Expect(c.run("migrate", "worker").err).To(ContainSubstring("someone else changed the request"))
}

func TestTheComparisonShowsWhatChanged(t *testing.T) {
	c := newCluster(t)
	c.addSet("a")
	c.addSet("b")
	c.onPhase = func(name string, phase bridgev1.Phase) {
		switch {
		case phase != bridgev1.PhaseReleasing:
		case name == "a":
			edit(c, "a-0", func(node *corev1.Node) { node.Labels, node.Spec.Unschedulable = map[string]string{"x": "y"}, true })
		default:
			edit(c, "b-0", func(machine *clusterv1.Machine) { machine.Spec.ProviderID = "nutanix://other" })
			c.Expect(c.store.Delete(t.Context(), get[corev1.Node](c, "b-1"))).To(Succeed())
		}
	}
	got := c.run("migrate", "a")
	c.Expect(got.code).To(BeZero())
	c.Expect(got.out).To(HaveSuffix("  a-0: Node a-0 gained a cordon\n  a-0: Node a-0 gained label x=y\n"))
	got = c.run("migrate", "b")
	c.Expect(got.code).To(Equal(exitFailed))
	c.Expect(got.out).To(HaveSuffix("  b-0: had VM vm-b-0, and has VM other\n  b-1: Node b-1 was deleted or recreated\n"))
}

func (c *cluster) addAutoscaler(set string) {
	autoscaler := &unstructured.Unstructured{}
	c.Expect(yaml.Unmarshal([]byte(`{apiVersion: autoscaling.openshift.io/v1beta1, kind: MachineAutoscaler, metadata: {name: auto, namespace: openshift-machine-api},
spec: {minReplicas: 2, maxReplicas: 9, scaleTargetRef: {kind: MachineSet, name: `+set+`}}}`), autoscaler)).To(Succeed())
	c.create(autoscaler)
}

func TestDetach(t *testing.T) {
	c := newCluster(t)
	for _, name := range []string{"annotated", "plain", "scaled", "unmigrated"} {
		c.addSet(name)
	}
	c.addAutoscaler("scaled")
	edit(c, "annotated", func(set *mapiv1beta1.MachineSet) {
		set.Annotations = map[string]string{"machine.openshift.io/cluster-api-autoscaler-node-group-max-size": "4"}
	})
	c.Expect(c.run("migrate", "annotated", "plain", "scaled").code).To(BeZero())
	c.writes = 0

	c.Expect(c.run("detach", "unmigrated").err).To(ContainSubstring("run 'oc capi migrate unmigrated' first"))
	got := c.run("detach", "--all")
	c.Expect(got.code).To(Equal(exitFailed))
	c.Expect(got.err).To(And(ContainSubstring("machineset/scaled: refused without --force:\n  it is autoscaled through MachineAutoscaler auto (2 to 9)"), ContainSubstring("machineset/annotated: refused without --force")))
	c.listError = func(list client.ObjectList) error {
		if _, ok := list.(*unstructured.UnstructuredList); ok {
			return errors.New("forbidden")
		}
		return nil
	}
	c.Expect(c.run("detach", "plain").err).To(ContainSubstring("cannot tell whether an autoscaler targets it"))
	c.Expect(c.writes).To(BeZero())

	c.listError = nil
	c.Expect(c.run("detach", "plain").out).To(And(HavePrefix("machineset/plain detached\n"), ContainSubstring("unchanged")))
	c.Expect(c.run("detach", "plain")).To(Equal(result{out: "machineset/plain is already detached\n"}))
	c.Expect(c.run("rollback", "plain").err).To(ContainSubstring("is on Cluster API alone"))
	c.Expect(c.run("detach", "scaled", "--force").out).To(HavePrefix("machineset/scaled detached\n"))
}

func TestRollbackChangesAFieldThatWouldOverruleTheAnnotation(t *testing.T) {
	c := newCluster(t)
	c.addSet("worker")
	c.Expect(c.run("migrate", "worker").code).To(BeZero())
	edit(c, "worker", func(set *mapiv1beta1.MachineSet) {
		set.Spec.AuthoritativeAPI, set.Spec.Template.Spec.AuthoritativeAPI = "ClusterAPI", "ClusterAPI"
	})
	got := c.run("rollback", "worker")
	c.Expect(got.code).To(BeZero(), got.err)
	c.Expect(c.phase("worker")).To(Equal(bridgev1.PhaseMachineAPI))
	spec := get[mapiv1beta1.MachineSet](c, "worker").Spec
	c.Expect([]mapiv1beta1.MachineAuthority{spec.AuthoritativeAPI, spec.Template.Spec.AuthoritativeAPI}).To(HaveEach(mapiv1beta1.MachineAuthorityMachineAPI))
	c.Expect(c.writes).To(Equal(2), "one write asks for the rollback")
}

func TestAMachineOfAnotherControllerIsLeftAloneAsTheOperatorLeavesIt(t *testing.T) {
	c := newCluster(t)
	c.addMachine("theirs", "worker", metav1.OwnerReference{APIVersion: "example.com/v1", Kind: "Pool", Name: "p", UID: "p", Controller: new(true)})
	c.Expect(c.run("migrate", "--all", "--timeout", "1ms").code).To(BeZero())
	c.Expect(c.run("migrate", "machine/theirs").err).To(ContainSubstring("it is controlled by Pool p"))
	c.Expect(c.writes).To(BeZero())
}

// afterWrites runs change once, when the command next looks after its nth write.
func (c *cluster) afterWrites(n int, change func()) {
	c.listError = func(client.ObjectList) error {
		if c.writes == n {
			c.listError = nil
			change()
		}
		return nil
	}
}

func TestARollbackThatLosesToADetachSaysSo(t *testing.T) {
	for name, detach := range map[string]func(*cluster){
		"under way": func(c *cluster) {
			edit(c, "worker", func(h *bridgev1.Handover) { h.Spec.Phase = bridgev1.PhaseDetaching })
		},
		"done": func(c *cluster) {
			edit(c, "worker", func(set *mapiv1beta1.MachineSet) { set.Annotations[names.DetachAnnotation] = "true" })
		},
	} {
		c := newCluster(t)
		c.addSet("worker")
		c.Expect(c.run("migrate", "worker").code).To(BeZero())
		c.afterWrites(2, func() { detach(c) })
		c.Expect(c.run("rollback", "worker").err).To(HaveSuffix("error: machineset/worker: "+errDetached.Error()+"\n"), name)
	}
}

func TestADetachThatLosesToARollbackIsWithdrawn(t *testing.T) {
	c := newCluster(t)
	c.addSet("worker")
	c.Expect(c.run("migrate", "worker").code).To(BeZero())
	c.afterWrites(2, func() {
		edit(c, "worker", func(set *mapiv1beta1.MachineSet) { set.Annotations[names.AuthoritativeAPIAnnotation] = "MachineAPI" })
	})
	c.holdDetach = true
	c.Expect(c.run("detach", "worker").err).To(ContainSubstring("the request was withdrawn: someone else changed the request"))
	c.Expect(get[mapiv1beta1.MachineSet](c, "worker").Annotations).NotTo(HaveKey(names.DetachAnnotation))
}

func TestARollbackTakesBackADetachThatWasRefused(t *testing.T) {
	c := newCluster(t)
	c.addSet("worker")
	c.holdDetach = true
	for _, line := range []string{"migrate worker", "detach worker --wait=false", "rollback worker"} {
		c.Expect(c.run(strings.Fields(line)...).code).To(BeZero(), line)
	}
	c.Expect(get[mapiv1beta1.MachineSet](c, "worker").Annotations).NotTo(HaveKey(names.DetachAnnotation))
}

func TestAForcedDetachTellsTheOperatorSo(t *testing.T) {
	c := newCluster(t)
	c.addSet("worker")
	c.holdDetach = true
	for _, line := range []string{"migrate worker", "detach worker --force --wait=false"} {
		c.Expect(c.run(strings.Fields(line)...).code).To(BeZero(), line)
	}
	c.Expect(get[mapiv1beta1.MachineSet](c, "worker").Annotations).To(HaveKeyWithValue(names.DetachAnnotation, names.DetachForce))
}
