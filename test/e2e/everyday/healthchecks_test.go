package everyday_test

import (
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
)

const copies = "machinehealthchecks.cluster.x-k8s.io"

// waitForPause waits until both checks agree, and the operator and core have seen that.
func (c *cluster) waitForPause(t *testing.T, want bool) {
	t.Helper()
	original, translated := bothChecks()
	c.until(t, "the copy's pause is settled", translated, func() bool {
		return metav1.HasAnnotation(translated.ObjectMeta, clusterv1.PausedAnnotation) == want &&
			metav1.HasAnnotation(translated.ObjectMeta, names.SyncedPauseAnnotation) == want &&
			meta.IsStatusConditionTrue(translated.Status.Conditions, clusterv1.PausedCondition) == want
	})
	g := NewWithT(t)
	g.Expect(c.Client.Get(t.Context(), client.ObjectKeyFromObject(original), original)).To(Succeed())
	g.Expect(metav1.HasAnnotation(original.ObjectMeta, clusterv1.PausedAnnotation)).To(Equal(want))
}

func (c *cluster) pauseByEachName(t *testing.T) {
	for _, by := range [][2]string{{"mhc", "machinehealthchecks"}, {"machinehealthchecks", "mhc"}} {
		c.OC(t, "annotate", by[0], "workers", inMachines, clusterv1.PausedAnnotation+"=")
		c.waitForPause(t, true)
		c.OC(t, "annotate", by[1], "workers", inMachines, clusterv1.PausedAnnotation+"-")
		c.waitForPause(t, false)
	}
	clone := strings.Replace(c.OC(t, "get", "machinehealthchecks", "workers", inMachines, "-o=json"), `"name": "workers"`, `"name": "clone"`, 1)
	NewWithT(t).Expect(c.RunWithInput(t, clone, "oc", "create", "-f", "-")).To(refused("oc get mhc workers"))
}

func (c *cluster) pauseHolds(t *testing.T) {
	g := NewWithT(t)
	for range 2 {
		c.OC(t, "annotate", copies, "workers", inMachines, clusterv1.PausedAnnotation+"=")
		c.waitForPause(t, true)
	}
	c.SetNodeReady(t, c.machine, false)

	// An edit after the timeout shows that the operator has looked again, and core too.
	machine := &clusterv1.Machine{ObjectMeta: named(c.machine)}
	c.until(t, "core has seen the Node fail", machine, func() bool {
		return !meta.IsStatusConditionTrue(machine.Status.Conditions, clusterv1.MachineNodeReadyCondition)
	})
	c.OC(t, "patch", "mhc", "workers", inMachines, "--type=merge", "-p", `{"spec":{"unhealthyConditions":[{"type":"Ready","status":"Unknown","timeout":"0s"}]}}`)
	_, translated := bothChecks()
	c.until(t, "core has seen that the timeout is over", translated, func() bool {
		paused := meta.FindStatusCondition(translated.Status.Conditions, clusterv1.PausedCondition)
		return *translated.Spec.Checks.UnhealthyNodeConditions[0].TimeoutSeconds == 0 && paused.ObservedGeneration == translated.Generation
	})
	c.waitForPause(t, true)
	g.Expect(c.Machines(t, "worker")).To(ConsistOf(And(HaveField("Name", c.machine), HaveField("DeletionTimestamp", BeNil()))))

	c.OC(t, "annotate", copies, "workers", inMachines, clusterv1.PausedAnnotation+"-")
	c.untilGone(t, &mapiv1beta1.Machine{ObjectMeta: named(c.machine)})
	c.machine = c.WaitForWorkers(t, "worker", 1)[0].Name
}

func (c *cluster) detached(t *testing.T) {
	g := NewWithT(t)
	original, translated := bothChecks()
	coversPools := func(c mapiv1beta1.Condition) bool { return c.Type == names.CoversPoolsCondition }
	g.Expect(c.Client.Get(t.Context(), client.ObjectKeyFromObject(original), original)).To(Succeed())
	g.Expect(original.Status.Conditions).NotTo(ContainElement(Satisfy(coversPools)))

	c.OC(t, "capi", "detach", "worker")
	c.until(t, "the check names the pool", original, func() bool { return slices.ContainsFunc(original.Status.Conditions, coversPools) })
	g.Expect(c.OC(t, "describe", "mhc", "workers", inMachines)).To(ContainSubstring("machinedeployment/worker (1)"))
	c.until(t, "its copy checks the pool's machine", translated, func() bool { return slices.Equal(translated.Status.Targets, []string{c.machine}) })

	c.OC(t, "delete", "mhc", "workers", inMachines)
	c.untilGone(t, translated)
}
