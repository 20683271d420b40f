package core

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	v1beta1conditions "sigs.k8s.io/cluster-api/util/conditions/deprecated/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

type machineEdit func(*clusterv1.Machine)

func saying(kind string, status metav1.ConditionStatus, reason string) machineEdit {
	return func(m *clusterv1.Machine) {
		conditions.Set(m, metav1.Condition{Type: kind, Status: status, Reason: reason})
	}
}

func atStep(reason string) machineEdit {
	return saying(clusterv1.MachineDeletingCondition, metav1.ConditionTrue, reason)
}

func TestOnlyAStatusThatIsAboutToChangeIsLeftOut(t *testing.T) {
	ago := func(d time.Duration) metav1.Time { return metav1.NewTime(time.Now().Add(-d)) }
	made := func(d time.Duration) machineEdit { return func(m *clusterv1.Machine) { m.CreationTimestamp = ago(d) } }
	deleted := func(m *clusterv1.Machine) { markDeleted(m) }
	awaitsUndrained := func(m *clusterv1.Machine) {
		markDeleted(m)
		atStep(clusterv1.MachineDeletingWaitingForInfrastructureDeletionReason)(m)
	}
	drainedAgo := func(d time.Duration) machineEdit {
		return func(m *clusterv1.Machine) {
			awaitsUndrained(m)
			m.Status.Deletion = &clusterv1.MachineDeletionStatus{NodeDrainStartTime: ago(d), WaitForNodeVolumeDetachStartTime: ago(d)}
		}
	}
	var (
		silent  = saying(clusterv1.MachineInfrastructureReadyCondition, metav1.ConditionFalse, clusterv1.MachineInfrastructureNotReadyReason)
		failed  = saying(clusterv1.MachineInfrastructureReadyCondition, metav1.ConditionFalse, "Failed")
		running = saying(clusterv1.MachineInfrastructureReadyCondition, metav1.ConditionTrue, "Ready")
		paused  = saying(clusterv1.PausedCondition, metav1.ConditionTrue, clusterv1.PausedReason)
		drains  = func(m *clusterv1.Machine) {
			m.Status.Deletion = &clusterv1.MachineDeletionStatus{NodeDrainStartTime: ago(0)}
		}
		finishes = func(m *clusterv1.Machine) { v1beta1conditions.MarkTrue(m, clusterv1.DrainingSucceededV1Beta1Condition) }
		timeout  = func(m *clusterv1.Machine) { m.Spec.Deletion.NodeDrainTimeoutSeconds = new(int32(60)) }
		freed    = func(m *clusterv1.Machine) { m.Finalizers = nil }
	)
	for name, test := range map[string]struct {
		stored   machineEdit
		next     []machineEdit
		fleeting bool
		// recheck means that no event is sure to come, so the Machine has to be looked at again.
		recheck bool
	}{
		"a new Machine":                            {made(0), []machineEdit{silent}, true, true},
		"its provider has spoken":                  {made(0), []machineEdit{failed}, false, true},
		"its provider stays silent":                {made(time.Minute), []machineEdit{silent}, false, false},
		"its clock is ahead":                       {made(-time.Hour), []machineEdit{silent}, false, false},
		"it is paused":                             {made(0), []machineEdit{silent, paused}, false, true},
		"a drain is about to be tried":             {deleted, []machineEdit{drains}, true, false},
		"that drain has a timeout":                 {deleted, []machineEdit{drains, timeout}, false, false},
		"a drain has been tried":                   {deleted, []machineEdit{drains, atStep(clusterv1.MachineDeletingDrainingNodeReason)}, false, false},
		"a Node that joined late has been drained": {awaitsUndrained, []machineEdit{running, drains, finishes}, false, false},
		"its Node stops with its VM":               {drainedAgo(0), []machineEdit{running}, true, true},
		"its VM cannot be deleted":                 {drainedAgo(0), []machineEdit{failed}, false, true},
		"its VM is slow to go":                     {drainedAgo(time.Minute), []machineEdit{running}, false, false},
		"it is about to be removed":                {drainedAgo(time.Minute), []machineEdit{atStep(clusterv1.MachineDeletingDeletionCompletedReason), freed}, true, false},
		"its Node could not be deleted":            {drainedAgo(0), []machineEdit{running, atStep(clusterv1.MachineDeletingDeletingNodeReason)}, false, true},
	} {
		t.Run(name, func(t *testing.T) {
			g, stored := NewWithT(t), newWorker("a", 1).machine
			test.stored(stored)
			next := stored.DeepCopy()
			for _, edit := range test.next {
				edit(next)
			}
			g.Expect(isFleeting(stored, next)).To(Equal(test.fleeting))
			recheck := machineRecheck(t.Context(), fakeClient(stored), reconcile.Request{NamespacedName: client.ObjectKey{Name: "a"}})
			g.Expect(recheck > 0).To(Equal(test.recheck))
		})
	}
}
