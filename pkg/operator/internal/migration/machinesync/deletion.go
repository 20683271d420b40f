package machinesync

import (
	"cmp"
	"context"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/deletion"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/cause"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
)

// removeObjects carries out a deletion that leaves the VM. done says whether it was one.
func removeObjects(ctx context.Context, s *scope.Scope, m *inventory.Machine, d decide.Deletion) (done bool, err error) {
	switch d.Target {
	case decide.TwinOnly:
		return true, RemoveTwin(ctx, s, m, d.Cause)
	case decide.AllObjects:
		if err := Discard(ctx, s, m, d.Cause); err != nil || m.Twin == nil {
			return true, err
		}
		return true, RemoveTwin(ctx, s, m, d.Cause)
	case decide.ClusterAPIObjects:
		if err := GiveBack(ctx, s, m); err != nil {
			return true, err
		}
		return true, cmp.Or(Discard(ctx, s, m, d.Cause), outcome.ErrReload)
	default:
		return false, nil
	}
}

// rebuildForDeletion makes lost objects again, since only they can drain the Node and delete the VM.
func rebuildForDeletion(ctx context.Context, s *scope.Scope, m *inventory.Machine) error {
	if m.CAPI != nil && (m.Infra != nil || !m.MayHaveVM()) {
		return nil
	}
	converted, err := Blueprint(s.Snapshot, m)
	if err != nil {
		return unconvertibleError{err}
	}
	if err := Build(ctx, s, m, converted, nil); err != nil || !m.TwinDeleting() {
		return err
	}
	// If the provider keeps the VM, the Node stays, and this would go on for ever.
	return s.Patch(ctx, m.Twin, func() { marks.Annotate(m.Twin, names.RebuiltAnnotation, "true") })
}

// passOnDeletion deletes the other side of a machine.
func (p plan) passOnDeletion(ctx context.Context, s *scope.Scope, m *inventory.Machine, d decide.Deletion) error {
	if d.Target == 0 {
		return nil
	}
	if err := Resume(ctx, s, m); err != nil {
		return err
	}
	if d.Target == decide.WholeMachine {
		return s.Delete(ctx, m.CAPI, d.Cause)
	}
	if m.Twin != nil {
		if err := s.Delete(ctx, m.Twin, d.Cause); err != nil {
			return err
		}
	}
	undrained := m.CAPI.Status.NodeRef.IsDefined() && !deletion.DrainFinished(m.CAPI) && !deletion.DrainWaived(m.CAPI, s.Now)
	if m.Infra == nil && undrained && s.Standalone {
		return rebuildForDeletion(ctx, s, m)
	} else if m.Infra == nil && undrained {
		// Core can neither drain the Node nor delete the VM, and waits until the twin carries the request.
		if err := s.Patch(ctx, m.CAPI, func() { marks.Annotate(m.CAPI, names.RebuiltAnnotation, "true") }); err != nil {
			return err
		}
	}
	if p.replacing && !decide.KeepsItsPlace(s.Snapshot, m) {
		return LeaveSet(ctx, s, m)
	}
	return nil
}

// LeaveSet takes a Machine that is being deleted out of its set, which then
// replaces it at once, as the Machine API does. Otherwise a drain held by a
// disruption budget could wait for ever for room. A NutanixMachine that the set
// still owns would be deleted as an orphan, so that has to change first.
func LeaveSet(ctx context.Context, s *scope.Scope, m *inventory.Machine) error {
	if marks.Controller(m.CAPI, "MachineSet") == "" || !marks.Deleting(m.CAPI) || InfraUnclaimed(m) {
		return nil
	}
	if err := s.NeedLive(); err != nil {
		return err
	}
	// No lock is needed, because a Machine that is being deleted stays so.
	return s.PatchUnconditionally(ctx, m.CAPI, func() {
		delete(m.CAPI.Labels, clusterv1.MachineDeploymentUniqueLabel)
		marks.SetController(m.CAPI, nil)
	})
}

// InfraUnclaimed says whether a new NutanixMachine still belongs to the set that made it.
func InfraUnclaimed(m *inventory.Machine) bool {
	return m.Infra != nil && marks.Controller(m.Infra, "MachineSet") != ""
}

// RemoveTwin removes a twin and nothing else. The Machine API would drain the Node
// of a twin that lacked our mark, and delete the VM of one that had its finalizer.
func RemoveTwin(ctx context.Context, s *scope.Scope, m *inventory.Machine, why cause.Cause) error {
	err := s.Patch(ctx, m.Twin, func() {
		marks.Set(m.Twin, names.MAPIExcludeDrainAnnotation, true)
		controllerutil.RemoveFinalizer(m.Twin, mapiv1beta1.MachineFinalizer)
	})
	if err != nil {
		return err
	}
	if err := s.Remove(ctx, m.Twin, why, names.Finalizer); err != nil {
		return err
	}
	m.Twin = nil
	return nil
}

// Discard removes a machine's Cluster API objects and leaves its VM. The
// NutanixMachine goes first: without it, no accident can reach Prism.
func Discard(ctx context.Context, s *scope.Scope, m *inventory.Machine, why cause.Cause) error {
	if m.CAPI != nil {
		if err := s.TakePause(ctx, m.CAPI); err != nil {
			return err
		}
	}
	if m.Infra != nil {
		if err := s.Discard(ctx, m.Infra, why); err != nil {
			return err
		}
		m.Infra = nil
	}
	if m.CAPI != nil {
		if err := s.Discard(ctx, m.CAPI, why); err != nil {
			return err
		}
		m.CAPI = nil
	}
	return nil
}
