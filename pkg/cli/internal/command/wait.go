package command

import (
	"context"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
)

// waiter waits for the cluster, and prints each new thing that it waits for.
type waiter struct {
	*app
	// subject starts each line of progress.
	subject string
	// deadline is when timeout ends, or zero for never.
	timeout  time.Duration
	deadline time.Time
	// pace is how many intervals lie between two looks, if more than one.
	pace time.Duration
	// outages is nil for a wait that needs no component.
	outages *outageWatch
}

func deadlineAfter(timeout time.Duration) time.Time {
	if timeout == 0 {
		return time.Time{}
	}
	return time.Now().Add(timeout)
}

// until calls look until it fails or is no longer waiting. It outlasts a crash of a
// component, which ends by itself, but not an operator that someone has stopped.
func (w waiter) until(ctx context.Context, look func() (waiting string, err error)) error {
	for last := ""; ; {
		waiting, err := look()
		switch {
		case ctx.Err() != nil:
			return errInterrupted
		case waiting == "" || err != nil:
			return err
		}
		late := !w.deadline.IsZero() && time.Now().After(w.deadline)
		switch outage := w.outages.outage(ctx); {
		case outage == nil:
		case outage.IsOperator() && outage.Kind == fleet.Stopped:
			return coded(outcomeFailed, outage.Reason(), outage)
		case late:
			return coded(outcomeTimedOut, outage.Reason(), outage)
		default:
			waiting = outage.Error()
		}
		if waiting != last {
			w.notef("%s: %s", w.subject, waiting)
			last = waiting
		}
		if late {
			return fmt.Errorf("%w after %s (%s)", errTimedOut, w.timeout, waiting)
		}
		if !sleep(ctx, max(1, w.pace)*w.interval) {
			return errInterrupted
		}
	}
}

// retryUnlessDenied makes a failed request something to wait for, as an API server may be restarting.
func retryUnlessDenied(err error) (waiting string, _ error) {
	if apierrors.IsForbidden(err) || apierrors.IsUnauthorized(err) {
		return "", err
	}
	return "the API server: " + err.Error(), nil
}
