// Package machinesync keeps the two sides of each machine in step: it gives a Cluster
// API Machine its twin, copies what admins write on either, and passes deletions on.
package machinesync

import (
	"context"
	"errors"
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/cause"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// plan is what has been decided for the whole set, before any machine is written.
type plan struct {
	deletions map[*inventory.Machine]decide.Deletion
	victims   map[*inventory.Machine]bool
	// twinsFirst means that the victims' twins are deleted before core chooses.
	twinsFirst bool
	// replacing means that a machine which is being deleted needs a replacement at once.
	replacing bool
}

func planFor(s *snapshot.Snapshot) plan {
	running := s.Phase() == bridgev1.PhaseClusterAPI || s.Phase() == bridgev1.PhaseReleasing
	victims := map[*inventory.Machine]bool{}
	for _, m := range decide.Victims(s) {
		victims[m] = true
	}
	return plan{decide.Deletions(s), victims, len(victims) > 0 && len(decide.ScaledAway(s)) > 0, running && !decide.TearingDown(s) && decide.Shortfall(s) > 0}
}

// SyncAll works on every machine. It runs in every fenced phase.
func SyncAll(ctx context.Context, s *scope.Scope) error {
	p, hadSubject := planFor(s.Snapshot), s.Subject().Object() != nil
	shared, err := sharedInputs(s.Snapshot)
	if err != nil {
		return err
	}
	s.InStep.Begin(shared)
	// Until the twins are as many as its MachineSet asks for, the Machine API keeps trying the fence. And
	// machine-approver refuses a certificate request that is much older than its Machine.
	urgent := func(m *inventory.Machine) bool {
		return m.Twin == nil || p.deletions[m].Target == decide.TwinOfDeletingMachine && !m.TwinDeleting()
	}
	queue := slices.Concat(
		slices.DeleteFunc(slices.Clone(s.Machines), func(m *inventory.Machine) bool { return !urgent(m) }),
		slices.DeleteFunc(slices.Clone(s.Machines), urgent))
	problems, err := scope.Each(queue, func(m *inventory.Machine) (string, error) {
		problem := problemOf(s.Snapshot, m)
		err := p.syncIfChanged(s, m, func() error { return p.sync(ctx, s, m) })
		// One machine that the API server turns down must not stop its set from scaling.
		if _, unconvertible := errors.AsType[unconvertibleError](err); unconvertible || apierrors.IsForbidden(err) || apierrors.IsInvalid(err) {
			return err.Error(), nil
		}
		return problem, err
	})
	s.Problems = problems
	s.Machines = slices.DeleteFunc(s.Machines, func(m *inventory.Machine) bool { return m.Twin == nil && m.CAPI == nil && m.Infra == nil })
	if err == nil && hadSubject && s.Subject().Object() == nil {
		return outcome.ErrReload
	}
	return err
}

// Sync works on one machine.
func Sync(ctx context.Context, s *scope.Scope, m *inventory.Machine, d decide.Deletion) error {
	return plan{deletions: map[*inventory.Machine]decide.Deletion{m: d}}.sync(ctx, s, m)
}

// problemOf says what is wrong with a machine that the bridge cannot repair now, or is empty.
func problemOf(s *snapshot.Snapshot, m *inventory.Machine) string {
	switch {
	case !m.OnClusterAPI() || !m.Living() || m.CAPI == nil:
		return ""
	case awaitsRestoredTwin(s, m):
		return fmt.Sprintf("the twin of Machine %s has not been restored yet", m.Name)
	case decide.Unconfirmed(m) && m.Failed():
		return fmt.Sprintf("the provider cannot adopt the VM of Machine %s%s", m.Name, m.Detail())
	case m.Infra != nil && marks.Deleting(m.Infra) && !decide.ReplacesInfra(m):
		return fmt.Sprintf("NutanixMachine %s was deleted while its VM was being made: delete Machine %s too", m.Infra.Name, m.Name)
	default:
		return ""
	}
}

func (p plan) sync(ctx context.Context, s *scope.Scope, m *inventory.Machine) error {
	if m.OnMachineAPI() && decide.Unsettled(m) != "" {
		return LeaveToMachineAPI(ctx, s, m, cause.OnMachineAPI)
	}
	if !m.OnClusterAPI() {
		return nil
	}
	d := p.deletions[m]
	if done, err := removeObjects(ctx, s, m, d); done || err != nil {
		return err
	}
	if d.Target == decide.WholeMachine {
		if err := rebuildForDeletion(ctx, s, m); err != nil {
			return err
		}
	}
	if m.CAPI == nil {
		// A rollback may come before the rebuilding, and the Machine API needs the status.
		if m.Twin != nil && m.Node != nil {
			return ignoreLostRace(s, syncTwinStatus(ctx, s, m))
		}
		return nil
	}
	if m.Twin == nil && d.Target == 0 && !awaitsRestoredTwin(s.Snapshot, m) {
		if err := CreateTwin(ctx, s, m); err != nil {
			return err
		}
	}
	if err := p.syncMachine(ctx, s, m); err != nil {
		return err
	}
	if m.Twin != nil {
		syncTwin := SyncTwin
		if d.Target == decide.TwinOfDeletingMachine && !m.TwinDeleting() {
			syncTwin = syncTwinSpec // It gets its status once it has followed its Machine.
		}
		if err := ignoreLostRace(s, syncTwin(ctx, s, m)); err != nil {
			return err
		}
	}
	if err := ignoreLostRace(s, p.passOnDeletion(ctx, s, m, d)); err != nil || m.Twin == nil {
		return err
	}
	return repairFinalizers(ctx, s, m)
}

// ignoreLostRace lets a steady pass go on when a write lost a race, whose winner's
// event will bring another pass. Otherwise a set with many busy machines might never scale.
func ignoreLostRace(s *scope.Scope, err error) error {
	if outcome.Stale(err) && s.Phase() == bridgev1.PhaseClusterAPI && !decide.DetachAsked(s.Snapshot) {
		return nil
	}
	return err
}
