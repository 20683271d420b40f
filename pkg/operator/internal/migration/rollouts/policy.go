package rollouts

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/internal/rollout"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/cause"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
)

// beginForPolicy makes a rollout, in place of the last one, if any machine needs it.
func beginForPolicy(ctx context.Context, s *scope.Scope) error {
	if s.Handover.Spec.Restored || s.Rollout != nil && marks.Deleting(s.Rollout) || len(decide.StandingOf(s.Snapshot).Old) == 0 {
		return nil
	}
	if s.Rollout != nil {
		return cmp.Or(s.Delete(ctx, s.Rollout, cause.Unused), outcome.ErrReload)
	}
	r := rollout.New(s.ID.Name, s.Deployment)
	r.Spec.Automatic = true
	return s.Create(ctx, r)
}

// ReportPolicy says on a policy whether it has anything to roll. The subject need have no Handover.
func ReportPolicy(ctx context.Context, s *scope.Scope) error {
	policy := s.RolloutPolicy
	if policy == nil {
		return nil
	}
	c := metav1.Condition{Type: bridgev1.PolicyActiveCondition, Status: metav1.ConditionFalse, ObservedGeneration: policy.Generation, LastTransitionTime: metav1.NewTime(s.Now)}
	switch {
	case s.Handover != nil && s.Handover.Spec.Target == bridgev1.AuthorityClusterAPI && s.Phase().Fenced():
		c.Status, c.Reason, c.Message = metav1.ConditionTrue, bridgev1.AsExpectedReason, "machines that differ from the template are replaced"
	case s.MAPISet != nil:
		c.Reason, c.Message = bridgev1.NotMigratedReason, "the set is on the Machine API, which cannot roll it: run oc capi migrate "+s.ID.Name
	case s.NameTaken:
		c.Reason, c.Message = bridgev1.RollingUpdateReason, "Cluster API rolls this pool after each edit, at any time, by its own budgets: give it the strategy OnDelete to use this policy"
	default:
		c.Reason, c.Message = bridgev1.NoSuchSetReason, "no MachineSet or pool has this policy's name"
	}
	return s.PatchStatus(ctx, policy, func() { meta.SetStatusCondition(&policy.Status.Conditions, c) })
}
