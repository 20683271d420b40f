package lifecycle

import (
	"context"
	"sync/atomic"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
)

// Gate says whether a migration may start.
type Gate struct{ obstacle atomic.Pointer[obstacle] }

// Ready returns why no migration may start, or nil.
func (g *Gate) Ready(context.Context) error {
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
