package rollout

import (
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
)

// State is a rollout's phase, and why. The zero value is none.
type State struct {
	Phase           bridgev1.RolloutPhase
	Reason, Message string
}

// Set writes the state in a rollout's status.
func (s State) Set(r *bridgev1.MachineRollout, now time.Time) {
	status := &r.Status
	status.ObservedGeneration, status.Phase, status.Reason, status.Message = r.Generation, s.Phase, s.Reason, s.Message
	complete := metav1.Condition{
		Type: bridgev1.RolloutCompleteCondition, Status: metav1.ConditionFalse, Reason: string(s.Phase),
		ObservedGeneration: r.Generation, LastTransitionTime: metav1.NewTime(now),
	}
	if s.Phase == bridgev1.RolloutComplete {
		complete.Status = metav1.ConditionTrue
	}
	meta.SetStatusCondition(&status.Conditions, complete)
}
