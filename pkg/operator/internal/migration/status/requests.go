package status

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// reversal says what would come of a detach, or of a pool's attach, so that a dry run makes the operator's own checks.
// It also names the condition that does not apply.
func reversal(s *snapshot.Snapshot) (c metav1.Condition, other string) {
	c.Type, other = bridgev1.DetachableCondition, bridgev1.AttachableCondition
	if s.Standalone {
		c.Type, other = other, c.Type
	}
	var found decide.DetachObstacles
	switch {
	case s.Phase() == bridgev1.PhaseMachineAPI:
		found.Refusals = []string{"it has not been migrated"}
	case s.Phase() != bridgev1.PhaseClusterAPI || s.ID.Kind == bridgev1.SubjectMachineSet && s.Deployment == nil:
		found.Pending = []string{"its Cluster API objects are not at rest"}
	case s.Standalone:
		if _, err := decide.FrontSet(s); err != nil {
			found.Refusals = []string{err.Error()}
		}
	default:
		found = decide.ObstaclesToDetach(s)
	}
	switch {
	case len(found.Refusals) > 0:
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, bridgev1.BlockedReason, outcome.Summarize(found.Refusals)
	case len(found.Losses) > 0:
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, bridgev1.NeedsForceReason, outcome.Summarize(found.Losses)
	case len(found.Pending) > 0:
		// Naming the machines would cost a write for each one that joins.
		c.Status, c.Reason, c.Message = metav1.ConditionUnknown, bridgev1.ChecksPendingReason, "machines or their objects are still coming or going"
	default:
		c.Status, c.Reason = metav1.ConditionTrue, bridgev1.AsExpectedReason
	}
	return c, other
}
