package rollouts

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/internal/rollout"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
)

// Cancel ends for good a rollout that cannot go on, or the set's next migration would take it up again.
func Cancel(ctx context.Context, s *scope.Scope) error {
	why := decide.Cancellation(s.Snapshot)
	if why.Phase == "" {
		return nil
	}
	if err := s.NeedLive(); err != nil {
		return err
	}
	return writeStatus(ctx, s, s.Rollout.Status, why)
}

// ReportWait tells a rollout why a pass did not get as far as its next step.
func ReportWait(ctx context.Context, s *scope.Scope, result error) error {
	if s.RolloutReported || result == nil || !decide.Rolling(s.Snapshot) {
		return nil
	}
	held := rollout.State{Phase: bridgev1.RolloutHeld, Reason: bridgev1.SyncingReason, Message: result.Error()}
	return writeStatus(ctx, s, s.Rollout.Status, held)
}

// Recheck is when to look again at what no event reports: Nodes, the clock and the holds. It is 0 for never.
func Recheck(s *scope.Scope) time.Duration {
	switch {
	case s.Handover != nil && decide.Rolling(s.Snapshot) && s.Rollout.Status.Phase == bridgev1.RolloutProgressing:
		return outcome.Retry
	case s.Handover != nil && decide.Rolling(s.Snapshot):
		return 5 * time.Second
	case s.RolloutPolicy != nil:
		return 30 * time.Second
	default:
		return 0
	}
}

// writeStatus takes the counts from status, and the rest from state.
func writeStatus(ctx context.Context, s *scope.Scope, status bridgev1.MachineRolloutStatus, state rollout.State) error {
	r, was := s.Rollout, s.Rollout.Status.Phase
	err := s.PatchStatus(ctx, r, func() {
		r.Status = status
		state.Set(r, s.Now)
	})
	if s.RolloutReported = true; err != nil || state.Phase == was {
		return err
	}
	eventType := corev1.EventTypeNormal
	if state.Phase == bridgev1.RolloutStalled {
		eventType = corev1.EventTypeWarning
	}
	s.Event(eventType, "Rollout"+string(state.Phase), "The rollout is %s: %.900s", state.Phase, state.Message)
	return nil
}
