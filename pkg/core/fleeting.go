package core

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	"github.com/capibridge/capibridge/pkg/internal/deletion"
)

const (
	// firstStatusWait is how long a new Machine's first status waits for the provider's.
	firstStatusWait = 7 * time.Second
	// quickDeletion is how long a Machine does not report that its Node has stopped, once its VM is being deleted.
	quickDeletion = 5 * time.Second
)

// isFleeting says whether a status is about to be replaced, and so is not worth the write and the work of every watcher.
// The controller has made next out of stored.
func isFleeting(stored, next *clusterv1.Machine) bool {
	if conditions.IsTrue(stored, clusterv1.PausedCondition) || conditions.IsTrue(next, clusterv1.PausedCondition) {
		return false
	}
	if !deleting(next) {
		// That is the reason which core gives while the provider has given none.
		providerIsSilent := conditions.GetReason(next, clusterv1.MachineInfrastructureReadyCondition) == clusterv1.MachineInfrastructureNotReadyReason
		return providerIsSilent && quietLeft(stored, 0) > 0
	}
	if deletion.Step(next) != deletion.Step(stored) {
		// The next write removes the Machine. If that fails, the stored status still says that all before the VM's deletion is done.
		return len(next.Finalizers) == 0 && deletion.AwaitsInfrastructure(stored)
	}
	if deletion.DrainFinished(next) != deletion.DrainFinished(stored) {
		return false // The provider waits for this. For a Node that joined late, it comes with no change of step.
	}
	if deletion.DrainStart(stored).IsZero() && !deletion.DrainStart(next).IsZero() {
		// Upstream stores the start of a drain before it tries, and again afterwards. Only a timeout needs the first.
		return ptr.Deref(next.Spec.Deletion.NodeDrainTimeoutSeconds, 0) == 0
	}
	return quietLeft(stored, 0) > 0 && conditions.IsTrue(next, clusterv1.MachineInfrastructureReadyCondition)
}

// quietLeft is how much longer a stored Machine may go without a write that isFleeting, plus a margin.
// Clocks can differ, so a time to come counts as long past.
func quietLeft(m *clusterv1.Machine, margin time.Duration) time.Duration {
	var since time.Time
	var quiet time.Duration
	switch {
	case !deleting(m) && meta.FindStatusCondition(m.Status.Conditions, clusterv1.MachineReadyCondition) == nil:
		since, quiet = m.CreationTimestamp.Time, firstStatusWait
	case deletion.AwaitsInfrastructure(m) && m.Status.Deletion != nil:
		since, quiet = m.Status.Deletion.WaitForNodeVolumeDetachStartTime.Time, quickDeletion
	}
	if age := time.Since(since); age >= 0 && age < quiet+margin {
		return quiet + margin - age
	}
	return 0
}
