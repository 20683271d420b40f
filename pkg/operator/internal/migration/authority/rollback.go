package authority

import (
	"cmp"
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/cause"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/machinesync"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
)

// WithdrawDetach removes a request that would otherwise detach the subject after its next migration.
func WithdrawDetach(ctx context.Context, s *scope.Scope) error {
	for o, key := decide.DetachRequest(s.Snapshot); o != nil; o, key = decide.DetachRequest(s.Snapshot) {
		err := s.Patch(ctx, o, func() {
			// With either value, this one keeps the MachineDeployment from being pruned.
			if key == names.MachineSetAnnotation {
				marks.Annotate(o, key, "true")
			} else {
				delete(o.GetAnnotations(), key)
			}
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// SettleClusterAPI waits for what Cluster API has under way.
func SettleClusterAPI(_ context.Context, s *scope.Scope) error {
	if decide.HasUnaskedSurplus(s.Snapshot) {
		return outcome.WaitFor(outcome.Machines, "the set has more machines than were asked for, and the newest will go")
	}
	return scope.WaitForEach(s.Machines, func(m *inventory.Machine) (string, error) { return decide.Unreturnable(s.Snapshot, m), nil })
}

// ReturnMachines gives each machine back, and removes its Cluster API objects.
func ReturnMachines(ctx context.Context, s *scope.Scope) error {
	if err := cmp.Or(s.NeedLive(), outcome.WaitForEach(outcome.Machines, s.Problems)); err != nil {
		return err
	}
	return scope.WaitForEach(s.Machines, func(m *inventory.Machine) (string, error) {
		if m.OnClusterAPI() {
			if obstacle := decide.Unreturnable(s.Snapshot, m); obstacle != "" {
				return obstacle, resumeUnprovisioned(ctx, s, m)
			}
			if obstacle, err := stopMachine(ctx, s, m); obstacle != "" || err != nil {
				return obstacle, err
			}
			if err := machinesync.GiveBack(ctx, s, m); err != nil {
				return "", err
			}
		}
		return "", machinesync.LeaveToMachineAPI(ctx, s, m, cause.OnMachineAPI)
	})
}

// resumeUnprovisioned resumes a machine that was handed over before it had a VM, which only the provider can now give it.
func resumeUnprovisioned(ctx context.Context, s *scope.Scope, m *inventory.Machine) error {
	if m.CAPI == nil || marks.Deleting(m.CAPI) {
		return nil
	}
	return machinesync.Resume(ctx, s, m)
}

func stopMachine(ctx context.Context, s *scope.Scope, m *inventory.Machine) (obstacle string, _ error) {
	if m.CAPI == nil {
		return "", nil
	}
	if err := s.TakePause(ctx, m.CAPI); err != nil {
		return "", err
	}
	if m.Infra != nil {
		if err := s.TakePause(ctx, m.Infra); err != nil {
			return "", err
		}
	}
	providerStopped := m.Infra == nil || meta.IsStatusConditionTrue(m.Infra.Status.Conditions, infrav1.PausedCondition)
	if !decide.PauseAcknowledged(m.CAPI) || !providerStopped {
		return fmt.Sprintf("Cluster API has not paused Machine %s yet", m.Name), nil
	}
	return "", nil
}
