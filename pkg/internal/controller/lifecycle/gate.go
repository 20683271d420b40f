package lifecycle

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
)

// Gate says whether a migration may start.
type Gate struct{ obstacle atomic.Pointer[obstacle] }

// Ready returns why no migration may start, or nil. It waits a little for the
// first verdict, so that a restart does not show in every set's status.
func (g *Gate) Ready(ctx context.Context) error {
	_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 30*time.Second, true, func(context.Context) (bool, error) {
		return g.obstacle.Load() != nil, nil
	})
	switch o := g.obstacle.Load(); {
	case o == nil:
		return &obstacle{"capibridge is starting", true}
	case o.message != "":
		return o
	}
	return nil
}

type obstacle struct {
	message   string
	temporary bool
}

func (o *obstacle) Error() string { return o.message }

// Temporary says that the obstacle should go with no help, so it is worth waiting.
func (o *obstacle) Temporary() bool { return o.temporary }

// obstacle has no message when there is none.
func (s *state) obstacle() *obstacle {
	switch {
	case s.clash != nil:
		return &obstacle{message: s.clash.message}
	case s.config.Spec.ManagementState == bridgev1.Removed:
		return &obstacle{message: "spec.managementState is Removed in capibridge/cluster"}
	case s.rollingOut || !s.running:
		return &obstacle{"capibridge is being installed or upgraded", true}
	}
	return &obstacle{s.starting(), true}
}
