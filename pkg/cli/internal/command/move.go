package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/cli/internal/output"
	"github.com/capibridge/capibridge/pkg/convert"
)

// move is one run of migrate, rollback, detach or attach.
type move struct {
	changeRun
	direction
	selected               *selection
	wait, force, keepGoing bool
	timeout                time.Duration
	concurrent             int

	client  client.Client
	cluster clusterContext
	// halted is set once no further set may start.
	halted atomic.Bool
}

// task is one subject of a move. It is open until it has a result.
type task struct {
	setResult
	subject    *fleet.Subject
	err        error
	comparison *fleet.Comparison
}

func (m *move) newTask(s *fleet.Subject) *task {
	t := &task{subject: s, setResult: setResult{Kind: s.Kind, Name: s.Name}}
	if s.Kind == bridgev1.SubjectMachineSet && (m.direction == attach || s.IsPool() && m.direction != detach) {
		t.Kind, t.Name = fleet.DeploymentKind, convert.Name(s.Name)
	}
	return t
}

// String stays the same while the subject turns from a set into a pool, or back.
func (t *task) String() string { return strings.ToLower(t.Kind) + "/" + t.Name }

func (t *task) end(err error) {
	t.err = err
	t.fail(err)
}

// halt ends a task with an error, and with it the run, unless that is to keep going.
func (m *move) halt(t *task, err error) {
	if t.end(err); !m.keepGoing {
		m.halted.Store(true)
	}
}

func (m *move) warn(t *task, warnings ...string) {
	for _, warning := range warnings {
		m.notef("warning: %s: %s", t, warning)
		t.Warnings = append(t.Warnings, warning)
	}
}

func results(tasks []*task) (out []setResult) {
	for _, t := range tasks {
		out = append(out, t.setResult)
	}
	return out
}

func (m *move) run(ctx context.Context, _ []string) error {
	switch {
	case m.concurrent < 1:
		return usagef("--max-concurrent must be at least 1")
	case m.timeout < 0:
		return usagef("--timeout must not be negative")
	}
	tasks, err := m.prepare(ctx)
	if err == nil {
		err = m.carryOut(ctx, tasks)
	}
	if m.dryRun.on() && m.direction == migrate {
		m.showPlansOf(tasks)
	}
	return m.conclude(runReport{Command: m.command, Items: results(tasks)}, err)
}

// prepare returns a task for each chosen subject, and ends those that can be judged before anything moves.
func (m *move) prepare(ctx context.Context) (tasks []*task, err error) {
	if m.client, err = m.connect(); err != nil {
		return nil, err
	}
	if err := m.requireOperator(ctx, m.client); err != nil {
		return nil, err
	}
	if m.cluster, err = readClusterContext(ctx, m.client); err != nil {
		return nil, err
	}
	f, err := fleet.Read(ctx, m.client)
	if err != nil {
		return nil, err
	}
	if !f.Installed {
		return nil, refusal(reasonNotInstalled, errors.New(fleet.NotInstalled+"; "+checkOperator))
	}
	choose := m.selected.from
	if m.direction == attach {
		choose = m.selected.pools
	}
	subjects, err := choose(f)
	if err != nil {
		return nil, err
	}
	for _, s := range subjects {
		tasks = append(tasks, m.admit(ctx, f, s))
	}
	if m.selected.all && m.direction != attach {
		tasks = append(tasks, m.leftBehind(f)...)
	}
	if len(tasks) == 0 {
		m.notef("There is no %s to move.", m.takes)
	}
	return tasks, nil
}

// admit passes over what --all was not meant for, and refuses the same if it is named.
func (m *move) admit(ctx context.Context, f *fleet.Fleet, s *fleet.Subject) *task {
	t, err := m.newTask(s), m.refusal(ctx, f, s)
	switch _, reason := classify(err); {
	case err == nil:
	case m.selected.all && slices.Contains([]string{reasonDetaching, reasonNotMigrated, reasonStandalone, reasonUnsupported}, reason):
		m.skip(t, "note", err)
	default:
		m.halt(t, err)
	}
	return t
}

func (m *move) skip(t *task, level string, why error) {
	t.fail(why)
	t.Result = outcomeSkipped
	m.notef("%s: skipped: %v", level, why)
}

// leftBehind returns what --all cannot move, since Cluster API has its machines and it has no Machine API object.
func (m *move) leftBehind(f *fleet.Fleet) (tasks []*task) {
	for _, s := range f.WithoutObject() {
		switch t := m.newTask(s); {
		case s.Stranded() && m.direction == rollback:
			// It keeps no other from being rolled back, but not everything is back while it lasts.
			t.end(refusal(reasonSetMissing, f.NotFound(s)))
			tasks = append(tasks, t)
		case s.Stranded():
			m.skip(t, "warning", refusal(reasonSetMissing, f.NotFound(s)))
			tasks = append(tasks, t)
		case s.IsPool() && m.direction == rollback:
			m.skip(t, "note", refusal(reasonStandalone, f.NotFound(s)))
			tasks = append(tasks, t)
		}
	}
	return tasks
}

// carryOut starts the open tasks in order, and none once the run is halted. Those under way are seen to their end.
func (m *move) carryOut(ctx context.Context, tasks []*task) error {
	var group errgroup.Group
	group.SetLimit(m.concurrent)
	checksDeadline := m.checksDeadline()
	for _, t := range tasks {
		group.Go(func() error {
			// A dry run goes on checking, so that it names every obstacle at once.
			switch stopped := ctx.Err() != nil || m.halted.Load() && !m.dryRun.on(); {
			case t.Result != "":
			case stopped && m.atTarget(t.subject):
				m.unchanged(t)
			case stopped:
				m.notStarted(ctx, t)
			default:
				if err := m.moveOne(ctx, t, checksDeadline); err != nil {
					m.halt(t, err)
				}
			}
			return nil
		})
	}
	_ = group.Wait() // The tasks hold every error.

	var (
		errs     []error
		left     []string
		compared []*fleet.Comparison
	)
	for _, t := range tasks {
		if errs = append(errs, t.err); t.Result == outcomeNotStarted {
			left = append(left, t.String())
		}
		if t.comparison != nil {
			compared = append(compared, t.comparison)
		}
	}
	if len(compared) > 0 {
		m.sayf("\n%s", describeComparisons(compared))
	}
	if len(left) > 0 && ctx.Err() != nil {
		errs = append(errs, fmt.Errorf("%w; not started: %s", errInterrupted, strings.Join(left, ", ")))
	} else if len(left) > 0 {
		errs = append(errs, fmt.Errorf("not started: %s", strings.Join(left, ", ")))
	}
	return errors.Join(errs...)
}

// checksDeadline is when a dry run stops waiting for checks, which the operator makes for all sets at once.
func (m *move) checksDeadline() time.Time {
	if !m.dryRun.on() {
		return time.Time{}
	}
	if m.timeout == 0 || m.timeout > checkTimeout {
		m.timeout = checkTimeout
	}
	return deadlineAfter(m.timeout)
}

func (m *move) unchanged(t *task) {
	t.Result, t.Reason = outcomeUnchanged, reasonAlreadyDone
	m.sayf("%s is already %s", t, m.state)
}

func (m *move) notStarted(ctx context.Context, t *task) {
	if t.Result, t.Reason = outcomeNotStarted, reasonEarlierFailure; ctx.Err() != nil {
		t.Reason = reasonInterrupted
	}
}

func (m *move) showPlansOf(tasks []*task) {
	var plans []plan
	for _, t := range tasks {
		if t.subject.Object != nil {
			plans = append(plans, planFor(t.subject, true, m.cluster))
		}
	}
	if len(plans) > 0 {
		m.sayf("\n%s", describePlans(plans, false))
	}
}

func describeComparisons(all []*fleet.Comparison) string {
	rows := [][]string{{"NAME", "VMS BEFORE", "VMS AFTER", "NODES BEFORE", "NODES AFTER", "CHANGES"}}
	var changes []string
	for _, c := range all {
		summary := "none"
		if len(c.Changes) > 0 {
			summary = fmt.Sprint(len(c.Changes))
		}
		rows = append(rows, []string{c.Subject, fmt.Sprint(c.VMsBefore), fmt.Sprint(c.VMsAfter), fmt.Sprint(c.NodesBefore), fmt.Sprint(c.NodesAfter), summary})
		changes = append(changes, c.Changes...)
	}
	if len(changes) == 0 {
		return output.Table(rows) + "\n\nThe VM UUIDs, and the Nodes' UIDs, labels, taints and schedulability, are unchanged."
	}
	return output.Table(rows) + "\n\nChanged meanwhile:\n" + output.Indent(strings.Join(changes, "\n"), "  ")
}
