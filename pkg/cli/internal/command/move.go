package command

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/cli/internal/output"
	"github.com/capibridge/capibridge/pkg/convert"
)

// move is one run of migrate, rollback or detach.
type move struct {
	*app
	direction
	selected            *selection
	dryRun, wait, force bool
	timeout             time.Duration
	concurrent          int

	client  client.Client
	cluster clusterContext
}

func (m *move) run(ctx context.Context, _ []string) (err error) {
	switch {
	case m.concurrent < 1:
		return usagef("--max-concurrent must be at least 1")
	case m.timeout < 0:
		return usagef("--timeout must not be negative")
	}
	if m.client, err = m.connect(); err != nil {
		return err
	}
	if err := m.requireOperator(ctx, m.client); err != nil {
		return err
	}
	if m.dryRun && m.direction == migrate {
		m.notef("Dry run: nothing is changed.")
		timeout := checkTimeout
		if m.timeout > 0 {
			timeout = min(timeout, m.timeout)
		}
		return m.showPlans(ctx, m.client, m.selected, timeout, &output.Format{})
	}
	if m.cluster, err = readClusterContext(ctx, m.client); err != nil {
		return err
	}
	f, err := fleet.Read(ctx, m.client)
	if err != nil {
		return err
	}
	subjects, err := m.subjects(ctx, f)
	if err != nil {
		return err
	}
	// A stranded set keeps no other from being rolled back, but not everything is back while it lasts.
	var stranded []error
	if m.direction == rollback {
		for _, s := range m.selected.stranded(f) {
			stranded = append(stranded, f.NotFound(s))
			if m.dryRun {
				m.resultf("%s stays on Cluster API (dry run)", s)
			}
		}
	} else {
		m.warnOfStranded(m.selected.stranded(f))
	}
	return errors.Join(m.carryOut(ctx, subjects), errors.Join(stranded...))
}

// carryOut moves the subjects, or in a dry run says what that would do.
func (m *move) carryOut(ctx context.Context, subjects []*fleet.Subject) error {
	if m.dryRun {
		for _, s := range subjects {
			if m.atTarget(s) {
				m.resultf("%s is already on %s", s, m.target)
			} else {
				m.resultf("%s %s, with %s (dry run)", s, m.done, output.Plural(len(s.Machines), "machine"))
			}
		}
		return nil
	}
	return m.moveAll(ctx, subjects)
}

// subjects returns what to move, or every reason to move nothing.
func (m *move) subjects(ctx context.Context, f *fleet.Fleet) ([]*fleet.Subject, error) {
	selected, err := m.selected.from(f)
	errs := []error{err}
	var out []*fleet.Subject
	for _, s := range selected {
		switch {
		case s.Phase() == bridgev1.PhaseDetaching && m.direction != detach && m.selected.all:
			m.notef("%s: skipped: it is being detached", s)
		case s.Phase() == bridgev1.PhaseDetaching && m.direction != detach:
			errs = append(errs, fmt.Errorf("%s: %w", s, errDetached))
		case s.Phase() == bridgev1.PhaseDetaching:
			out = append(out, s)
		case s.Object == nil && m.direction == detach && m.isDetached(ctx, s):
			m.resultf("%s is already detached", s)
		case s.Object == nil && m.isDetached(ctx, s):
			errs = append(errs, fmt.Errorf("%s is on Cluster API alone: it has no Machine API object to move from or return to", s))
		case s.Object == nil:
			errs = append(errs, f.NotFound(s))
		case s.Refusal != "" && s.Handover == nil:
			errs = append(errs, fmt.Errorf("%s: %s", s, s.Refusal))
		case m.direction == detach && m.selected.all && s.Phase() == bridgev1.PhaseMachineAPI:
			m.notef("%s: skipped: it is not migrated", s)
		case m.direction == detach:
			out, errs = append(out, s), append(errs, m.mayDetach(s))
		default:
			out = append(out, s)
		}
	}
	if !f.Installed {
		errs = append(errs, errors.New(fleet.NotInstalled+"; "+checkOperator))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, err
	}
	if len(selected) == 0 {
		m.notef("There is no Nutanix worker MachineSet or Machine to move.")
	}
	return out, nil
}

func (m *move) isDetached(ctx context.Context, s *fleet.Subject) bool {
	var object client.Object = &clusterv1.MachineDeployment{}
	if s.Kind == bridgev1.SubjectMachine {
		object = &clusterv1.Machine{}
	}
	err := m.client.Get(ctx, client.ObjectKey{Namespace: names.MachineNamespace, Name: convert.Name(s.Name)}, object)
	return err == nil && object.GetLabels()[names.HandoverLabel] == ""
}

func (m *move) mayDetach(s *fleet.Subject) error {
	if s.Phase() != bridgev1.PhaseClusterAPI || s.Handover.Spec.Target != bridgev1.AuthorityClusterAPI {
		return fmt.Errorf("%s is not on Cluster API; run 'oc capi migrate %s' first", s, s.Argument())
	}
	switch by := m.cluster.autoscalers.Targeting(s); {
	case by != "" && m.force:
		m.notef("warning: %s: autoscaling through %s ends", s, by)
	case by != "":
		return fmt.Errorf("%s is autoscaled through %s, and OpenShift's autoscaler cannot scale a MachineDeployment; remove that first, or use --force", s, by)
	case m.cluster.autoscalers.Err != nil && !m.force:
		return fmt.Errorf("%s: cannot tell whether an autoscaler targets it, so use --force if none does: %w", s, m.cluster.autoscalers.Err)
	}
	if sign := fleet.ArgoCDSign(s.Object); sign != "" {
		m.notef("warning: %s: Argo CD seems to manage it (%s); remove it from Git, or a sync will bring it back with new machines", s, sign)
	}
	return nil
}

// moveAll starts subjects in order, and none after a failure. Those under way are seen to their end.
func (m *move) moveAll(ctx context.Context, subjects []*fleet.Subject) error {
	var (
		started  = make([]bool, len(subjects))
		errs     = make([]error, len(subjects))
		compared = make([]*fleet.Comparison, len(subjects))
	)
	group, untilFailure := errgroup.WithContext(ctx)
	group.SetLimit(m.concurrent)
	for i, s := range subjects {
		group.Go(func() error {
			if started[i] = untilFailure.Err() == nil; started[i] {
				compared[i], errs[i] = m.moveOne(ctx, s)
			}
			return errs[i]
		})
	}
	_ = group.Wait() // errs holds every error.

	if compared = slices.DeleteFunc(compared, func(c *fleet.Comparison) bool { return c == nil }); len(compared) > 0 {
		m.resultf("\n%s", describeComparisons(compared))
	}
	var left []string
	for i, s := range subjects {
		if !started[i] {
			left = append(left, s.String())
		}
	}
	if len(left) > 0 {
		errs = append(errs, fmt.Errorf("not started: %s", strings.Join(left, ", ")))
	}
	return errors.Join(errs...)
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
