package lifecycle

import (
	"context"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
)

// Gate says whether a migration may start.
type Gate struct{ verdict atomic.Pointer[notReadyError] }

// Ready returns why no migration may start, or nil. It waits a little for the
// first verdict, so that a restart does not show in every set's status.
func (g *Gate) Ready(ctx context.Context) error {
	_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, 30*time.Second, true, func(context.Context) (bool, error) {
		return g.verdict.Load() != nil, nil
	})
	switch o := g.verdict.Load(); {
	case o == nil:
		return &notReadyError{"capibridge is starting", true}
	case o.message != "":
		return o
	}
	return nil
}

// notReadyError says why no migration may start.
type notReadyError struct {
	message   string
	temporary bool
}

func (o *notReadyError) Error() string { return o.message }

// Temporary says that the cause should go with no help, so it is worth waiting.
func (o *notReadyError) Temporary() bool { return o.temporary }

// gateVerdict has no message when migrations may start.
func (s *scope) gateVerdict() *notReadyError {
	switch {
	case s.conflict != nil:
		return &notReadyError{message: s.conflict.message}
	case s.config.Spec.ManagementState == bridgev1.Removed:
		return &notReadyError{message: "spec.managementState is Removed in capibridge/cluster"}
	case s.rollingOut || !s.controllersRunning:
		return &notReadyError{"capibridge is being installed or upgraded", true}
	}
	return &notReadyError{s.notReadyMessage(), true}
}
