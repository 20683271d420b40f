// Package deletion reads the evidence about a Cluster API Machine's deletion
// that core, the provider and the bridge must all judge alike.
package deletion

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	v1beta1conditions "sigs.k8s.io/cluster-api/util/conditions/deprecated/v1beta1"
)

// Step is the reason of a Machine's Deleting condition, which names the step that core has reached.
func Step(machine *clusterv1.Machine) string {
	if c := meta.FindStatusCondition(machine.Status.Conditions, clusterv1.MachineDeletingCondition); c != nil {
		return c.Reason
	}
	return ""
}

// AwaitsInfrastructure says whether core has done all that it will do before the VM goes.
// That does not prove a drain, which core skips for several reasons.
func AwaitsInfrastructure(machine *clusterv1.Machine) bool {
	return Step(machine) == clusterv1.MachineDeletingWaitingForInfrastructureDeletionReason
}

// DrainExpected says whether core found a Node that it would ordinarily drain.
func DrainExpected(machine *clusterv1.Machine) bool {
	return v1beta1conditions.Has(machine, clusterv1.PreDrainDeleteHookSucceededV1Beta1Condition)
}

// DrainFinished says whether core has drained the Node that status.nodeRef names.
func DrainFinished(machine *clusterv1.Machine) bool {
	return v1beta1conditions.IsTrue(machine, clusterv1.DrainingSucceededV1Beta1Condition)
}

// DrainWaived says whether an admin has excluded the Machine from draining, or its drain has run out of time.
func DrainWaived(machine *clusterv1.Machine, now time.Time) bool {
	if metav1.HasAnnotation(machine.ObjectMeta, clusterv1.ExcludeNodeDrainingAnnotation) {
		return true
	}
	timeout := time.Duration(ptr.Deref(machine.Spec.Deletion.NodeDrainTimeoutSeconds, 0)) * time.Second
	started := DrainStart(machine)
	return timeout > 0 && !started.IsZero() && now.Sub(started) >= timeout
}

// DrainStart is when core began the drain, or the zero time.
func DrainStart(machine *clusterv1.Machine) time.Time {
	return ptr.Deref(machine.Status.Deletion, clusterv1.MachineDeletionStatus{}).NodeDrainStartTime.Time
}
