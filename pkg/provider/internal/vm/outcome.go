// Package vm turns a NutanixMachineSpec into a VM and removes it again, in steps
// that never wait and that can be cut short at any point.
package vm

import (
	"errors"
	"fmt"
	"sync"
	"time"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

// How soon each kind of obstacle is looked at again. A change to a Kubernetes
// object does not wait for these.
const (
	recheckInvalid = 15 * time.Second
	recheckAccess  = 30 * time.Second
	recheckSoon    = time.Second
)

// Wait is an error that says why a machine cannot go on yet. It drives both the
// Ready condition and the next look. One with no reason is not worth reporting.
type Wait struct {
	Reason, Message string
	After           time.Duration
	// busy means that Prism answered, and asked us to come back.
	busy bool
}

func (w *Wait) Error() string { return w.Message }

// Waiting returns a Wait.
func Waiting(reason string, after time.Duration, format string, args ...any) *Wait {
	return &Wait{Reason: reason, Message: fmt.Sprintf(format, args...), After: after}
}

// Invalid returns the Wait for a field that is wrong.
func Invalid(field, format string, args ...any) *Wait {
	return Waiting(infrav1.InvalidSpecReason, recheckInvalid, "%s: %s", field, fmt.Sprintf(format, args...))
}

// Explain turns an error from Prism into a Wait, and returns a Wait as it is.
// Other errors give nil.
func Explain(err error) *Wait {
	var wait *Wait
	if errors.As(err, &wait) {
		return wait
	}
	var failure *prism.Error
	if !errors.As(err, &failure) {
		return nil
	}
	wait = &Wait{Reason: infrav1.UnreachableReason, Message: err.Error(), After: recheckSoon}
	switch {
	case errors.Is(err, prism.ErrThrottled), errors.Is(err, prism.ErrConflict):
		wait.busy = true
	case errors.Is(err, prism.ErrUnauthorized):
		wait.Reason, wait.After = infrav1.CredentialsRejectedReason, recheckAccess
	case errors.Is(err, prism.ErrForbidden):
		wait.Reason, wait.After = infrav1.PermissionDeniedReason, recheckAccess
	case errors.Is(err, prism.ErrUntrusted):
		wait.Reason, wait.After = infrav1.CertificateNotTrustedReason, recheckAccess
	}
	wait.After = max(wait.After, failure.RetryAfter)
	return wait
}

// backoff doubles from first with each attempt, up to limit.
func backoff(first, limit time.Duration, attempt int) time.Duration {
	return min(first<<min(max(attempt, 0), 20), limit)
}

// AboutAccess reports whether the wait is for Prism Central as a whole, and says nothing of a VM.
func (w *Wait) AboutAccess() bool {
	switch w.Reason {
	case infrav1.NotConfiguredReason, infrav1.CredentialsMissingReason, infrav1.CredentialsRejectedReason,
		infrav1.PermissionDeniedReason, infrav1.CertificateNotTrustedReason, infrav1.UnreachableReason:
		return true
	}
	return false
}

// How long Prism can fail to answer, or say that it is busy, before that is reported.
const (
	outageGrace = 10 * time.Second
	busyGrace   = 2 * time.Minute
)

// Outage follows a run of failures to get an answer from Prism.
type Outage struct{ since time.Time }

// Debounce hides the start of an outage, so that a passing fault does not flap a
// condition, and spaces out the tries during a long one. nil ends the outage.
func (o *Outage) Debounce(now time.Time, wait *Wait) *Wait {
	if wait == nil || wait.Reason != infrav1.UnreachableReason {
		if wait == nil || wait.Reason != "" {
			o.since = time.Time{}
		}
		return wait
	}
	if o.since.IsZero() {
		o.since = now
	}
	lasted := now.Sub(o.since)
	debounced := &Wait{Reason: wait.Reason, Message: wait.Message, After: wait.After}
	if lasted < outageGrace || wait.busy && lasted < busyGrace {
		debounced.Reason = ""
	} else {
		debounced.After = max(wait.After, min(lasted/2, recheckAccess))
	}
	return debounced
}

// Outages is an Outage for each of several objects. It is safe for concurrent use.
type Outages struct {
	mu    sync.Mutex
	byKey map[string]Outage
}

// Debounce is Outage.Debounce for one object.
func (o *Outages) Debounce(key string, now time.Time, wait *Wait) *Wait {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.byKey == nil {
		o.byKey = map[string]Outage{}
	}
	outage := o.byKey[key]
	wait = outage.Debounce(now, wait)
	o.byKey[key] = outage
	return wait
}

// Forget drops an object.
func (o *Outages) Forget(key string) {
	o.mu.Lock()
	defer o.mu.Unlock()
	delete(o.byKey, key)
}
