package authority

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/internal/handover"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
)

// Open creates a subject's Handover. One that was lost, as in a partial restore, is worked out from what is left.
func Open(ctx context.Context, s *scope.Scope) error {
	spec, wanted := decide.NewHandover(s.Snapshot)
	if !wanted {
		return nil
	}
	return cmp.Or(s.Create(ctx, &bridgev1.Handover{ObjectMeta: metav1.ObjectMeta{Name: s.HandoverName()}, Spec: spec}), outcome.ErrReload)
}

// NoticeRestore records that the Handover has come from a backup, or raises the fence when a migrated subject's objects have.
func NoticeRestore(ctx context.Context, s *scope.Scope) error {
	spec := &s.Handover.Spec
	newPool := s.Standalone && spec.Phase == bridgev1.PhaseFencing && !decide.LooksRestored(s.Snapshot)
	switch {
	case s.Standalone && !spec.Standalone:
		return cmp.Or(s.Patch(ctx, s.Handover, func() { spec.Standalone = true }), outcome.ErrReload)
	case spec.Phase == bridgev1.PhaseMachineAPI && decide.ShowsMigration(s.Snapshot):
		return cmp.Or(s.Patch(ctx, s.Handover, func() {
			spec.Target, spec.Phase, spec.Restored = bridgev1.AuthorityClusterAPI, bridgev1.PhaseFencing, true
		}), outcome.ErrReload)
	case spec.Phase.Fenced() && s.Handover.Generation == 1 && !newPool:
		// The operator fences a Handover by changing it.
		return s.Patch(ctx, s.Handover, func() { spec.Restored = true })
	case spec.Restored && decide.RestoreIsOver(s.Snapshot):
		return s.Patch(ctx, s.Handover, func() { spec.Restored = false })
	default:
		return nil
	}
}

// RecordRequest stores what the admin asks for, and turns the handover round if need be.
func RecordRequest(ctx context.Context, s *scope.Scope) error {
	spec, o := &s.Handover.Spec, s.Subject().Object()
	if o == nil {
		return nil
	}
	err := s.Patch(ctx, s.Handover, func() {
		spec.RequestedByField = spec.RequestedByField || spec.Restored && decide.CameBackAsking(s.Snapshot)
		spec.Target, spec.RequestedByField = handover.Target(*spec, handover.RequestOn(o))
	})
	if err != nil {
		return err
	}
	if phase := handover.Redirect(spec.Phase, spec.Target); phase != spec.Phase && (phase != bridgev1.PhasePausing || !decide.AwaitsRestoredMachines(s.Snapshot)) {
		return s.Enter(ctx, phase)
	}
	return nil
}
