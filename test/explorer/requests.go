package explorer

import (
	"errors"
	"fmt"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func mergePatch(format string, args ...any) client.Patch {
	return client.RawPatch(types.MergePatchType, fmt.Appendf(nil, format, args...))
}

// request tries again while a request reaches nobody, as when core, which serves webhooks, has just been killed.
func (s *schedule) request(send func() error) error {
	for began := time.Now(); ; time.Sleep(quiet) {
		s.writing.RLock()
		err := send()
		s.writing.RUnlock()
		unheard := err != nil && (strings.Contains(err.Error(), "failed calling webhook") || utilnet.IsConnectionRefused(err) || apierrors.IsServiceUnavailable(err))
		if !unheard || time.Since(began) > s.options.Patience {
			return err
		}
	}
}

// insist sends a write that must be accepted and that leaves the result in o, and waits until the record shows it.
func (s *schedule) insist(o client.Object, send func() error) error {
	if err := s.request(send); err != nil {
		return fmt.Errorf("writing %s: %w", idOf(o), err)
	}
	s.catchUp(func(v view) bool { return v.revisions[idOf(o)] >= revisionOf(o) })
	return nil
}

// attempt is insist for a write that may be refused, or may find its object changed or gone.
func (s *schedule) attempt(o client.Object, send func() error) (accepted bool, err error) {
	return s.outcome(s.insist(o, send))
}

func (s *schedule) outcome(err error) (accepted bool, _ error) {
	if status, ok := errors.AsType[*apierrors.StatusError](err); ok && status.ErrStatus.Code >= 400 && status.ErrStatus.Code < 500 {
		_, why, _ := strings.Cut(status.Error(), "denied request: ")
		step, _, _ := strings.Cut(s.transcript[len(s.transcript)-1], " (refused")
		s.transcript[len(s.transcript)-1] = fmt.Sprintf("%s (refused: %s %.80s)", step, status.ErrStatus.Reason, why)
		return false, nil
	}
	return err == nil, err
}

// attemptEdit changes an object, unless it has changed since it was seen, when the reasons for choosing it may no longer hold.
func (s *schedule) attemptEdit(seen client.Object, change func(client.Object)) (accepted bool, err error) {
	o := clone(seen)
	change(o)
	patch := client.MergeFromWithOptions(seen, client.MergeFromWithOptimisticLock{})
	return s.attempt(o, func() error { return s.admin.Patch(s.ctx, o, patch) })
}

// attemptDelete deletes the very object that was seen.
func (s *schedule) attemptDelete(seen client.Object, only client.Preconditions) (accepted bool, err error) {
	only.UID = new(seen.GetUID())
	if accepted, err = s.outcome(s.request(func() error { return s.admin.Delete(s.ctx, clone(seen), only) })); accepted {
		s.catchUp(func(v view) bool {
			now := v.objects[idOf(seen)]
			return now == nil || deleting(now) || now.GetUID() != seen.GetUID()
		})
	}
	return accepted, err
}

// catchUp waits until the record shows a write of the explorer's own, or else the set could seem to have settled before it.
func (s *schedule) catchUp(shows func(view) bool) {
	for began := time.Now(); !shows(s.record.view()) && time.Since(began) < s.options.Patience; {
		time.Sleep(poll / 5)
	}
}
