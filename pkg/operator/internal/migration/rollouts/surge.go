package rollouts

import (
	"context"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
)

// setSurge has core keep so many machines beyond the set's replicas.
func setSurge(ctx context.Context, s *scope.Scope, surge int) error {
	set, was := s.CAPISet(), decide.Surge(s.Snapshot)
	if surge == was {
		if surge > 0 || !decide.Scaled(s.Snapshot) {
			return nil
		}
		// Until now it has kept the marks where they are.
		return s.Patch(ctx, set, func() { delete(set.Annotations, names.SurgeAnnotation) })
	}
	if !decide.MarkedFor(s.Snapshot, surge) {
		return nil // The machines' sync moves the marks, and its writes bring another pass.
	}
	if err := s.Patch(ctx, set, func() { marks.Annotate(set, names.SurgeAnnotation, strconv.Itoa(surge)) }); err != nil {
		return err
	}
	s.Event(corev1.EventTypeNormal, "Surged", "The rollout's surge went from %d to %d", was, surge)
	return nil
}
