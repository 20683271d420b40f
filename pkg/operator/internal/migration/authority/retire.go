package authority

import (
	"cmp"
	"context"
	"slices"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/cause"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/machinesync"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/setsync"
)

// TearDown takes the MachineSet away with its MachineDeployment, once the machines are gone.
func TearDown(ctx context.Context, s *scope.Scope) error {
	if slices.ContainsFunc(s.Machines, (*inventory.Machine).OnClusterAPI) || len(s.Sets) > 0 {
		// It may have been deleted in the middle of a template edit.
		return cmp.Or(s.Resume(ctx, s.Deployment),
			outcome.WaitFor(outcome.Deleting, "MachineDeployment %s is being deleted, with its machines", s.Deployment.Name))
	}
	if s.MAPISet != nil {
		return cmp.Or(s.Delete(ctx, s.MAPISet, cause.DeploymentDeleted), outcome.ErrReload)
	}
	if s.MAPISetDeleting {
		return outcome.WaitFor(outcome.Deleting, "MachineSet %s is being deleted", s.ID.Name)
	}
	// A fenced Handover with nothing left would wait for a restore.
	spec := &s.Handover.Spec
	return cmp.Or(s.Patch(ctx, s.Handover, func() { spec.Target, spec.Phase = bridgev1.AuthorityMachineAPI, bridgev1.PhaseMachineAPI }), outcome.ErrReload)
}

// FollowSetDeletion deletes an empty set's MachineDeployment. It fails if that has just been scaled.
func FollowSetDeletion(ctx context.Context, s *scope.Scope) error {
	return cmp.Or(s.Delete(ctx, s.Deployment, cause.SetDeleted), outcome.ErrReload)
}

// Retire cleans up after a subject that is gone, and has no machine on Cluster API.
func Retire(ctx context.Context, s *scope.Scope) error {
	if err := s.NeedLive(); err != nil {
		return err
	}
	for _, m := range s.Machines {
		if m.OnClusterAPI() {
			return outcome.WaitFor(outcome.Deleting, "Machine %s is being deleted", m.Name)
		}
		if err := machinesync.LeaveToMachineAPI(ctx, s, m, cause.Unused); err != nil {
			return err
		}
	}
	if s.Deployment != nil {
		if err := s.Discard(ctx, s.Deployment, cause.Unused); err != nil {
			return err
		}
		s.Deployment = nil
	}
	if err := setsync.Prune(ctx, s); err != nil {
		return err
	}
	return cmp.Or(s.Delete(ctx, s.Handover, cause.Unused), outcome.ErrReload)
}

// AwaitMAPISet waits for a MachineSet that was removed by force, or is not restored yet.
func AwaitMAPISet(_ context.Context, s *scope.Scope) error {
	return outcome.WaitFor(bridgev1.MachineSetMissingReason, "%s", decide.MissingSetMessage(s.Snapshot))
}

// OutliveTwin leaves a single Machine on Cluster API alone, when its twin was removed by force or never restored.
func OutliveTwin(ctx context.Context, s *scope.Scope) error {
	if s.Restoring() {
		return outcome.WaitFor(outcome.Restore, "the twin of Machine %s has not been restored yet", s.ID.Name)
	}
	return s.Enter(ctx, bridgev1.PhaseDetaching)
}
