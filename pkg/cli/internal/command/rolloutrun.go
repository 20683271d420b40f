package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/convert"
)

// The reason codes that only rollouts have. A stalled one has its own.
const (
	reasonNothingToReplace = "NothingToReplace"
	reasonNothingToUndo    = "NothingToUndo"
	reasonNoRollout        = "NoRollout"
	reasonRolloutPaused    = bridgev1.PausedReason
	reasonCancelled        = "Cancelled"
)

// requestTimeout bounds the wait for the operator and the checks that comes before a request.
const requestTimeout = 2 * time.Minute

// rolloutRun is one run of a rollout command.
type rolloutRun struct {
	changeRun
	verb string
	// steps are taken in order, each for every member of a pool before the next.
	steps           []rolloutStep
	needsNoOperator bool

	pace              paceFlags
	allMachines, wait bool
	timeout           time.Duration

	client client.Client
	// name is the set or pool as the command line has it.
	name string
}

// rolloutStep ends a task by giving it a result, or by failing.
type rolloutStep func(context.Context, *rolloutTask) error

// rolloutTask is a set, or one MachineDeployment of a pool.
type rolloutTask struct {
	task
	// restored is true once undo has put the previous template back.
	restored bool
	// begun is true once the command has made a rollout, or seen one under way.
	begun bool
	// restartAt is the spec.rollout.after that a RollingUpdate pool is to get, or zero.
	restartAt time.Time
}

func newRolloutTask(s *fleet.Subject) *rolloutTask {
	t := &rolloutTask{task: task{subject: s, setResult: setResult{Kind: s.Kind, Name: s.Name, Rollout: &fleet.RolloutReport{}}}}
	if s.IsPool() {
		t.Kind, t.Name = fleet.DeploymentKind, convert.Name(s.Name)
	}
	return t
}

// rollOut is rollout start, with no flags, for a command that has just changed one set's or pool's template.
func (r *changeRun) rollOut(ctx context.Context, c client.Client, name string, wait bool, timeout time.Duration) (setResult, error) {
	run := &rolloutRun{changeRun: *r, verb: "start", wait: wait, timeout: timeout, client: c, name: name}
	run.steps = []rolloutStep{run.start}
	s := &fleet.Subject{Subject: bridgev1.Subject{Kind: bridgev1.SubjectMachineSet, Name: name}}
	readErr := s.Refresh(ctx, c)
	t := newRolloutTask(s)
	if readErr != nil {
		t.end(fmt.Errorf("%s: no rollout was started: %w", t, readErr))
		return t.setResult, t.err
	}
	err := run.carryOut(ctx, []*rolloutTask{t})
	return t.setResult, err
}

func (r *rolloutRun) run(ctx context.Context, args []string) error {
	named, err := parseSubjects(args)
	switch {
	case err != nil:
		return usageError{err}
	case r.timeout < 0:
		return usagef("--timeout must not be negative")
	case allowsNone(r.pace.MaxSurge) && allowsNone(r.pace.MaxUnavailable):
		return errNoBudget
	}
	r.name = named[0].Name
	tasks, err := r.prepare(ctx, named[0])
	if err == nil {
		err = r.carryOut(ctx, tasks)
	}
	report := runReport{Command: "rollout " + r.verb}
	for _, t := range tasks {
		report.Items = append(report.Items, t.setResult)
	}
	return r.conclude(report, err)
}

// prepare returns a task for each set or MachineDeployment that a name stands for, and ends those that can have no rollout.
func (r *rolloutRun) prepare(ctx context.Context, id bridgev1.Subject) (tasks []*rolloutTask, err error) {
	if r.client, err = r.connect(); err != nil {
		return nil, err
	}
	checkComponents := r.requireOperator
	if r.needsNoOperator {
		checkComponents = r.warnOfOutages
	}
	if err := checkComponents(ctx, r.client); err != nil {
		return nil, err
	}
	f, err := fleet.Read(ctx, r.client)
	if err != nil {
		return nil, err
	}
	if !f.Installed {
		return nil, refusal(reasonNotInstalled, errors.New(fleet.NotInstalled+"; "+checkOperator))
	}
	infra, err := fleet.ReadInfrastructure(ctx, r.client)
	if err != nil {
		return nil, err
	}
	for _, s := range f.RolloutMembers(id) {
		t := newRolloutTask(s)
		unknown := s.Object == nil && s.Deployment == nil
		switch err := rolloutRefusal(s); {
		case s.Kind == bridgev1.SubjectMachine || unknown && f.Find(bridgev1.Subject{Kind: bridgev1.SubjectMachine, Name: s.Name}).Object != nil:
			t.end(refusal(reasonUnsupported, fmt.Errorf("machine/%s is one Machine, with no template to roll to: name a set or a pool. To replace one machine of a set, delete it", s.Name)))
		case s.Stranded():
			t.end(refusal(reasonSetMissing, f.NotFound(s)))
		case unknown:
			t.end(refusal(reasonNotFound, fmt.Errorf("no set or pool named %q in %s; 'oc capi status' lists them", s.Name, names.MachineNamespace)))
		case err != nil:
			t.end(fmt.Errorf("%s: %w", t, err))
		case infra != nil && s.IsPool() && s.Deployment.Spec.ClusterName != infra.Status.InfrastructureName:
			t.end(refusal(reasonUnsupported, fmt.Errorf("%s: %s", t, s.AttachRefusal(infra.Status.InfrastructureName))))
		}
		tasks = append(tasks, t)
	}
	if len(tasks) > 1 && !r.wait && r.replaces() {
		r.notef("note: with --wait=false, the %d MachineDeployments of %s roll at the same time, each within the budgets", len(tasks), r.name)
	}
	return tasks, nil
}

// rolloutRefusal says why a set or a pool can have no rollout now.
func rolloutRefusal(s *fleet.Subject) error {
	switch {
	case s.Object != nil && s.Refusal != "" && s.Handover == nil:
		return refusal(reasonUnsupported, errors.New(s.Refusal))
	case s.Object != nil && !s.Standalone() && (s.Phase() == bridgev1.PhaseMachineAPI || s.Requested() != bridgev1.AuthorityClusterAPI):
		return refusal(reasonNotMigrated, fmt.Errorf("it is on the Machine API, which has no rollouts; run 'oc capi migrate %s' first", s.Argument()))
	case s.Deployment == nil:
		return coded(outcomeFailed, reasonDeleted, errors.New("its MachineDeployment is gone"))
	case s.Deployment.DeletionTimestamp != nil:
		return coded(outcomeFailed, reasonDeleted, errors.New("it is being deleted"))
	}
	return nil
}

// carryOut goes on to no further member once one has failed or is left paused, so that a pool rolls in one failure domain at a time.
func (r *rolloutRun) carryOut(ctx context.Context, tasks []*rolloutTask) error {
	halted := func() bool {
		return (r.wait || r.replaces()) && slices.ContainsFunc(tasks, func(t *rolloutTask) bool {
			return t.err != nil && !t.idle() || r.wait && t.Reason == reasonRolloutPaused
		})
	}
	for _, step := range r.steps {
		for _, t := range tasks {
			if t.Result != "" || halted() {
				continue
			}
			if err := step(ctx, t); err != nil {
				t.Checks, _ = errors.AsType[failedChecks](err)
				t.end(fmt.Errorf("%s: %w", t, r.withState(t, err)))
			}
		}
	}

	var (
		errs []error
		left []string
	)
	allIdle := !slices.ContainsFunc(tasks, func(t *rolloutTask) bool { return !t.idle() })
	for _, t := range tasks {
		switch {
		case t.idle() && !allIdle:
			t.Result = outcomeSkipped
			r.notef("note: skipped: %v", t.err)
		case t.Result == "":
			t.Result, t.Reason = outcomeNotStarted, reasonEarlierFailure
			left = append(left, t.String())
		default:
			errs = append(errs, t.err)
		}
	}
	if len(left) > 0 && r.replaces() {
		errs = append(errs, fmt.Errorf("not rolled: %s; 'oc capi rollout start %s' goes on with them", strings.Join(left, ", "), r.name))
	} else if len(left) > 0 {
		errs = append(errs, fmt.Errorf("not reached: %s", strings.Join(left, ", ")))
	}
	return errors.Join(errs...)
}

// replaces says whether the command can begin a rollout.
func (r *rolloutRun) replaces() bool { return r.verb == "start" || r.verb == "undo" }

// idle says whether the command found nothing to act on. That is no fault in one member of a pool.
func (t *rolloutTask) idle() bool {
	return t.err != nil && (t.Reason == reasonNoRollout || t.Reason == reasonNothingToUndo)
}

// withState adds to an error how the command has left things.
func (r *rolloutRun) withState(t *rolloutTask, err error) error {
	_, outage := errors.AsType[*fleet.Outage](err)
	switch {
	case t.begun && outage:
		return fmt.Errorf("the rollout stands, but %w", err)
	case t.begun && (errors.Is(err, errTimedOut) || errors.Is(err, errInterrupted)):
		return fmt.Errorf("%w; the rollout goes on: follow it with 'oc capi rollout status %s', or hold it with 'oc capi rollout pause %[2]s'", err, t.Name)
	case t.begun || r.verb == "status":
		return err
	case t.restored:
		return fmt.Errorf("the previous template is back, but its rollout has not begun ('oc capi rollout start %s' begins it): %w", r.name, err)
	}
	return fmt.Errorf("nothing was changed: %w", err)
}

// rolloutLook is one look at a task, which says what it still waits for.
type rolloutLook func(*fleet.RolloutView) (waiting string, err error)

// watch takes looks until one no longer waits. A write that lost to another's is made again, on what that left.
func (r *rolloutRun) watch(ctx context.Context, t *rolloutTask, timeout time.Duration, look rolloutLook) error {
	w := waiter{app: r.app, subject: t.String(), timeout: timeout, deadline: deadlineAfter(timeout), pace: 2, outages: &outageWatch{app: r.app, client: r.client}}
	return w.until(ctx, func() (string, error) {
		v, err := fleet.ReadRollout(ctx, r.client, t.subject)
		if err != nil {
			return retryUnlessDenied(err)
		}
		t.Rollout.Observe(v)
		if err := rolloutRefusal(v.Subject); err != nil && t.begun {
			return "", coded(outcomeFailed, reasonCancelled, fmt.Errorf("the rollout has ended: %w", err))
		} else if err != nil {
			return "", err
		}
		waiting, err := look(v)
		if apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) {
			return "it has just changed; looking again", nil
		}
		return waiting, err
	})
}

// decide is watch for the looks that lead up to a request, which nobody should have to wait long for.
func (r *rolloutRun) decide(ctx context.Context, t *rolloutTask, look rolloutLook) error {
	err := r.watch(ctx, t, min(cmp.Or(r.timeout, requestTimeout), requestTimeout), look)
	if errors.Is(err, errTimedOut) {
		return coded(outcomeTimedOut, reasonChecksPending, err)
	}
	return err
}

// patch writes a change that was decided on the object as it was read, and on no later version.
func (r *rolloutRun) patch(ctx context.Context, before, after client.Object) error {
	return r.dryRun.write(r.client, func(w client.Writer) error {
		return w.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
	})
}

// remove deletes a rollout, and never a later one of its name.
func (r *rolloutRun) remove(ctx context.Context, rollout *bridgev1.MachineRollout) error {
	return r.dryRun.write(r.client, func(w client.Writer) error {
		return client.IgnoreNotFound(w.Delete(ctx, rollout, client.Preconditions{UID: &rollout.UID}))
	})
}

func (r *rolloutRun) warnf(t *rolloutTask, format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(t.Warnings, warning) {
		r.notef("warning: %s: %s", t, warning)
		t.Warnings = append(t.Warnings, warning)
	}
}

// finishf gives a task its result, and says it.
func (r *rolloutRun) finishf(t *rolloutTask, result outcome, reason, format string, args ...any) {
	t.Result, t.Reason, t.Message = result, reason, fmt.Sprintf(format, args...)
	if result == outcomeUnchanged {
		r.sayf("%s: %s", t, t.Message)
	} else {
		r.didf("%s: %s", t, t.Message)
	}
}
