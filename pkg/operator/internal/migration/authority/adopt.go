package authority

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/cause"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/machinesync"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/protocol"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
)

// AdoptMachines gives every machine a Cluster API Machine in the set, and then the authority.
func AdoptMachines(ctx context.Context, s *scope.Scope) error {
	s.Machines = append(s.Machines, decide.Recoverable(s.Snapshot)...)
	return scope.WaitForEach(s.Machines, func(m *inventory.Machine) (string, error) {
		switch {
		case m.OnClusterAPI():
			return mend(ctx, s, m)
		case m.Twin == nil:
			return "", machinesync.Discard(ctx, s, m, cause.OnMachineAPI)
		default:
			return takeOver(ctx, s, m)
		}
	})
}

// takeOver moves one machine from the Machine API.
func takeOver(ctx context.Context, s *scope.Scope, m *inventory.Machine) (obstacle string, _ error) {
	converted, obstacle := decide.Movable(s.Snapshot, m)
	if obstacle != "" {
		return obstacle, machinesync.LeaveToMachineAPI(ctx, s, m, cause.OnMachineAPI)
	}
	staleMachine := m.CAPI != nil && (marks.Deleting(m.CAPI) || m.CAPI.Spec.ProviderID != m.TwinID())
	if staleMachine || m.Infra != nil && marks.Deleting(m.Infra) {
		return fmt.Sprintf("Machine %s of an earlier handover is being removed", m.Name), machinesync.Discard(ctx, s, m, cause.OnMachineAPI)
	}
	if err := disown(ctx, s, m); err != nil {
		return "", err
	}
	if err := machinesync.Build(ctx, s, m, converted, s.CAPISet()); err != nil {
		return "", err
	}
	if err := protocol.SetAuthority(ctx, s, m.Twin, protocol.Migrating); err != nil {
		return "", err
	}
	if !protocol.Paused(s.Snapshot, m.Twin) {
		return fmt.Sprintf("the Machine API has not paused Machine %s yet", m.Name), nil
	}
	if err := machinesync.Take(ctx, s, m); err != nil {
		return "", err
	}
	return moveToSet(ctx, s, m)
}

// disown makes core forget what it gave a Node while the machine was in a pool. That is the twin's now, and core would remove it.
func disown(ctx context.Context, s *scope.Scope, m *inventory.Machine) error {
	if m.Node == nil {
		return nil
	}
	node := m.Node.DeepCopy() // It is the cache's own.
	return s.Patch(ctx, node, func() {
		for _, key := range []string{clusterv1.LabelsFromMachineAnnotation, clusterv1.AnnotationsFromMachineAnnotation, clusterv1.TaintsFromMachineAnnotation} {
			if node.Annotations[key] != "" {
				node.Annotations[key] = ""
			}
		}
	})
}

// mend makes again what a machine that Cluster API controls has lost.
func mend(ctx context.Context, s *scope.Scope, m *inventory.Machine) (obstacle string, _ error) {
	switch {
	case !m.Living() || m.CAPI != nil && m.Infra != nil && !decide.ReplacesInfra(m):
		return moveToSet(ctx, s, m)
	case decide.ReplacesInfra(m):
		obstacle = fmt.Sprintf("NutanixMachine %s is being deleted, and will be made again", m.Infra.Name)
		return obstacle, discardInfra(ctx, s, m)
	case m.TwinID() == "" && s.Restoring():
		// A twin that knows its VM says all that the other objects would.
		return fmt.Sprintf("the objects of Machine %s have not all been restored yet", m.Name), nil
	}
	blueprint, err := machinesync.Blueprint(s.Snapshot, m)
	if err != nil {
		return err.Error(), nil //nolint:nilerr // The other machines go on.
	}
	if err := machinesync.Build(ctx, s, m, blueprint, s.CAPISet()); err != nil {
		return "", err
	}
	return moveToSet(ctx, s, m)
}

// discardInfra pauses the Machine first where it can, which fails if that has just been deleted too.
func discardInfra(ctx context.Context, s *scope.Scope, m *inventory.Machine) error {
	if m.CAPI != nil && m.Twin != nil {
		if err := s.Pause(ctx, m.CAPI); err != nil {
			return err
		}
	}
	return s.Discard(ctx, m.Infra, cause.Rebuild)
}

// moveToSet takes in a Machine of a second set, or one that has lost its owner.
func moveToSet(ctx context.Context, s *scope.Scope, m *inventory.Machine) (obstacle string, _ error) {
	switch {
	case m.CAPI == nil || !decide.Misplaced(s.Snapshot, m.CAPI):
		return "", nil
	case machinesync.InfraUnclaimed(m):
		return fmt.Sprintf("Machine %s has not claimed its NutanixMachine yet", m.Name), nil
	case m.Deleting():
		return "", machinesync.LeaveSet(ctx, s, m)
	}
	return "", s.Patch(ctx, m.CAPI, func() {
		machinesync.JoinSet(m.CAPI, s.CAPISet())
		// Its release then proves that core has seen the move.
		if m.Twin != nil {
			marks.Set(m.CAPI, clusterv1.PausedAnnotation, true)
		}
	})
}

// Repair goes back to adopting when the Cluster API side is not one set that holds every machine.
func Repair(ctx context.Context, s *scope.Scope) error {
	damage := decide.Damage(s.Snapshot)
	if damage == "" {
		return nil
	}
	if s.Live {
		s.Event(corev1.EventTypeWarning, "Repairing", "The Cluster API objects are being repaired, because %s", damage)
	}
	return s.Enter(ctx, bridgev1.PhaseAdopting)
}

// Verify ends the adoption only if Repair would not start it again.
func Verify(_ context.Context, s *scope.Scope) error {
	damage := decide.Damage(s.Snapshot)
	switch {
	case damage == "":
		return nil
	case s.Wrote() || !s.Live:
		return outcome.ErrReload
	default:
		return outcome.WaitFor(outcome.ClusterAPI, "%s", damage)
	}
}
