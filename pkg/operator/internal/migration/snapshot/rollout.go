package snapshot

import (
	"context"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/marks"
)

// readRollout spares the API server while the cache shows nothing to roll. A rollout that it lacks only starts later.
func (r *Reader) readRollout(ctx context.Context, s *Snapshot) (err error) {
	read := func(live bool) error {
		if s.Rollout, err = Find[bridgev1.MachineRollout](ctx, r.From(live), s.ID.Name); err == nil {
			s.RolloutPolicy, err = Find[bridgev1.MachineRolloutPolicy](ctx, r.From(live), s.ID.Name)
		}
		return err
	}
	if s.ID.Kind != bridgev1.SubjectMachineSet || read(false) != nil {
		return err
	}
	set := s.CAPISet()
	if s.Live && (s.RolloutPolicy != nil || s.Rollout != nil && !s.Rollout.Status.Phase.Final() || set != nil && marks.Has(set, names.SurgeAnnotation)) {
		return read(true)
	}
	return nil
}
