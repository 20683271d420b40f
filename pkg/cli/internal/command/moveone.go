package command

import (
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/cli/internal/output"
)

const operatorNotStarted = "waiting for the operator"

// moveOne checks a subject, asks the operator to move it, and follows it to the end. A dry run takes the same steps up to the request.
func (m *move) moveOne(ctx context.Context, t *task, deadline time.Time) error {
	s := t.subject
	if deadline.IsZero() {
		deadline = deadlineAfter(m.timeout)
	}
	if err := m.check(ctx, t, deadline); err != nil {
		return fmt.Errorf("%s: nothing was changed: %w", t, err)
	}
	if m.atTarget(s) {
		m.unchanged(t)
		return nil
	}
	before, err := fleet.ReadMachineStates(ctx, m.client, s)
	if err != nil {
		return fmt.Errorf("%s: nothing was changed: %w", t, err)
	}
	withdraw, err := m.request(ctx, t)
	switch {
	case err != nil:
		return fmt.Errorf("%s: making the request: %w", t, err)
	case m.dryRun.on() && m.halted.Load():
		m.notStarted(ctx, t)
		return nil
	case !m.wait:
		t.Result, t.Reason = outcomeRequested, reasonNotWaitedFor
		m.didf("%s: %s requested", t, m.command)
		return nil
	case m.dryRun.on():
		t.Result, t.Reason = outcomeDone, reasonAsExpected
		m.didf("%s %s, with %s", t, m.done, output.Plural(s.Size(), "machine"))
		return nil
	}
	if err := m.follow(ctx, t, deadline, m.finished); err != nil {
		return m.giveUp(ctx, t, err, withdraw)
	}
	t.Result, t.Reason = outcomeDone, reasonAsExpected
	m.sayf("%s %s", t, m.done)
	return m.compare(ctx, t, before)
}

// check reads the subject again, since an earlier set may have taken minutes, and holds it until its checks have passed.
func (m *move) check(ctx context.Context, t *task, deadline time.Time) error {
	var found findings
	err := m.follow(ctx, t, deadline, func(s *fleet.Subject) (waiting string, err error) {
		if found, err = m.inspect(s); m.wait {
			waiting = found.waiting
		}
		return waiting, err
	})
	if errors.Is(err, errTimedOut) {
		return coded(outcomeTimedOut, reasonChecksPending, err)
	}
	if t.Checks, _ = errors.AsType[failedChecks](err); err == nil {
		m.warn(t, found.warnings...)
	}
	return err
}

func (m *move) compare(ctx context.Context, t *task, before map[string]fleet.MachineState) error {
	after, err := fleet.ReadMachineStates(ctx, m.client, t.subject)
	if err != nil {
		return coded(outcomeFailed, reasonError, fmt.Errorf("%s is %s, but could not be compared with how it was: %w", t, m.done, err))
	}
	t.comparison = fleet.Compare(t.String(), before, after)
	if t.Changes = t.comparison.Changes; t.comparison.Replaced {
		return coded(outcomeFailed, reasonMachineReplaced, fmt.Errorf("%s is %s, but a VM or Node is not the one it was", t, m.done))
	}
	return nil
}

// follow looks at the subject until step is no longer waiting.
func (m *move) follow(ctx context.Context, t *task, deadline time.Time, step func(*fleet.Subject) (waiting string, err error)) error {
	s := t.subject
	w := waiter{app: m.app, subject: t.String(), timeout: m.timeout, deadline: deadline, outages: &outageWatch{app: m.app, client: m.client}}
	err := w.until(ctx, func() (string, error) {
		if err := s.Refresh(ctx, m.client); err != nil {
			return retryUnlessDenied(err)
		}
		if s.Phase() == bridgev1.PhaseDetaching && m.direction != detach {
			return "", errDetached
		}
		return step(s)
	})
	if errors.Is(err, errDeleted) {
		// A quick detach comes and goes between two looks. If this read fails, the object is gone all the same.
		if alone, _ := m.isDetached(ctx, s); alone && m.direction == detach {
			return nil
		} else if alone {
			return errDetached
		}
	}
	return err
}

func (m *move) finished(s *fleet.Subject) (string, error) {
	switch m.direction {
	case detach:
		return m.detachFinished(s)
	case attach:
		return m.attachFinished(s)
	}
	switch {
	case s.Object == nil:
		return "", errDeleted
	case s.Handover == nil:
		return operatorNotStarted, nil
	case s.Requested() != m.target:
		return "", errOverruled
	case s.Handover.Spec.Target != m.target:
		return operatorNotStarted, nil
	case s.Handover.Status.ObservedGeneration >= s.Handover.Generation && s.Phase() == bridgev1.Phase(m.target):
		return "", nil
	}
	return progress(s, true)
}

func (m *move) detachFinished(s *fleet.Subject) (string, error) {
	switch {
	case s.Handover == nil || s.IsPool() && s.Phase() == bridgev1.PhaseClusterAPI && s.MachineSetRequest() != "true":
		return "", nil
	case s.Phase() == bridgev1.PhaseDetaching:
	case s.MachineSetRequest() == "true":
		return "", errOverruled
	case s.Object != nil && !s.Standalone() && (s.Requested() != m.target || s.Object.GetAnnotations()[names.DetachAnnotation] == ""):
		return "", errOverruled
	}
	c := s.Condition(bridgev1.DetachableCondition)
	return progress(s, c.Status != metav1.ConditionTrue && (!m.force || c.Reason != bridgev1.NeedsForceReason))
}

func (m *move) attachFinished(s *fleet.Subject) (string, error) {
	switch synchronized := s.Condition(bridgev1.SynchronizedCondition); {
	case attached(s):
		return "", nil
	case s.Deployment == nil:
		return "", errDeleted
	case s.MachineSetRequest() != "true" && s.Object == nil:
		return "", errOverruled
	case s.Handover == nil:
		return operatorNotStarted, nil
	case !s.Standalone() && synchronized.Status == metav1.ConditionFalse && synchronized.Message != "":
		return synchronized.Message, nil
	}
	return progress(s, s.Condition(bridgev1.AttachableCondition).Status != metav1.ConditionTrue)
}

// progress says what the operator is doing about a request. A refusal counts only if it can be of this
// request: one that the operator's own checks contradict is left from an earlier request, and will go.
func progress(s *fleet.Subject, mayBeRefused bool) (string, error) {
	switch progressing := s.Condition(bridgev1.ProgressingCondition); {
	case s.Handover.Status.ObservedGeneration < s.Handover.Generation:
		// The conditions still speak of the phase before.
		return string(s.Phase()), nil
	case progressing.Reason == bridgev1.BlockedReason && mayBeRefused:
		// The checks go on after a migration, and then refuse nothing.
		if failed := checksWith(s.Handover.Status.Checks, bridgev1.CheckFailed); len(failed) > 0 && s.Phase() == bridgev1.PhaseMachineAPI {
			return "", failedChecks(failed)
		}
		return "", fmt.Errorf("%w: %s", errBlocked, progressing.Message)
	case progressing.Message != "" && (progressing.Status == metav1.ConditionTrue || progressing.Reason == bridgev1.BlockedReason):
		return fmt.Sprintf("%s: %s", s.Phase(), progressing.Message), nil
	case s.Phase().Authority() == bridgev1.AuthorityMigrating:
		return string(s.Phase()), nil
	}
	return operatorNotStarted, nil
}

// started says whether the operator has begun on the request, so that it must not be taken back.
func (m *move) started(s *fleet.Subject) bool {
	switch m.direction {
	case migrate:
		return s.Object == nil || s.Phase() != bridgev1.PhaseMachineAPI
	case detach:
		return s.Object == nil || s.Phase() == bridgev1.PhaseDetaching
	case attach:
		return !s.IsPool()
	}
	return true
}

// giveUp takes back a request that has not started, which would otherwise
// fire at some later time that nobody chose. One that has started goes on.
func (m *move) giveUp(ctx context.Context, t *task, cause error, withdraw func(context.Context) error) error {
	s := t.subject
	t.Checks, _ = errors.AsType[failedChecks](cause)
	_, outage := errors.AsType[*fleet.Outage](cause)
	hopeless := outage || errors.Is(cause, errBlocked) || errors.Is(cause, errTimedOut) || m.direction == detach && errors.Is(cause, errOverruled)
	switch {
	case hopeless && !m.started(s) && withdraw != nil:
		if err := withdraw(ctx); err != nil {
			return coded(outcomeFailed, reasonError, fmt.Errorf("%s: the request still stands (%s): %w", t, err.Error(), cause))
		}
		if errors.Is(cause, errTimedOut) {
			cause = coded(outcomeTimedOut, reasonWithdrawn, cause)
		}
		return fmt.Errorf("%s: the request was withdrawn: %w", t, cause)
	case outage:
		return fmt.Errorf("%s: the request stands, but %w", t, cause)
	case errors.Is(cause, errTimedOut) || errors.Is(cause, errInterrupted):
		cancel := map[direction]string{migrate: fmt.Sprintf(", or cancel with 'oc capi rollback %s'", s.Argument())}[m.direction]
		return fmt.Errorf("%s: %w; the operator carries on: watch with 'oc capi status %s'%s", t, cause, s.Argument(), cancel)
	}
	return fmt.Errorf("%s: %w", t, cause)
}
