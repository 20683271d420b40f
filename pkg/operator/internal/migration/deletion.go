package migration

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

// syncDeletion deletes the other side of a pair when one is deleted.
func (w *world) syncDeletion(ctx context.Context, p *pair) error {
	if !p.deleting() {
		return nil
	}
	if !deleting(p.machine) {
		if err := w.resumeMachine(ctx, p); err != nil {
			return err
		}
		if err := w.remove(ctx, p.machine); err != nil {
			return err
		}
		w.event(corev1.EventTypeNormal, "MachineDeleted", "Cluster API is deleting Machine %s", p.name)
		return nil
	}
	if held(p.machine) && p.twin != nil && !deleting(p.twin) {
		// Its deletion was stored up behind our pause. It is thrown away, not released.
		if err := w.giveBack(ctx, p); err != nil {
			return err
		}
		return errReload
	}
	if err := w.resumeMachine(ctx, p); err != nil {
		return err
	}
	if p.twin != nil {
		if err := w.remove(ctx, p.twin); err != nil {
			return err
		}
	}
	if !w.short || w.tearingDown() || w.handover.Spec.Phase != bridgev1.PhaseClusterAPI && w.handover.Spec.Phase != bridgev1.PhaseReleasing {
		return nil
	}
	return w.leaveSet(ctx, p)
}

// lacksMachines says whether a machine that is being deleted needs a replacement.
func (w *world) lacksMachines() bool {
	if w.set == nil || w.deployment == nil {
		return false
	}
	missing, _ := w.replicas()
	for _, p := range w.pairs {
		if p.machine != nil && !p.deleting() {
			missing--
		}
	}
	return missing > 0
}

// leaveSet takes a Machine that is being deleted out of its set, which then
// replaces it at once, as the Machine API does. Otherwise a drain held by a
// disruption budget could wait for ever for room. A NutanixMachine that the set
// still owns would be deleted as an orphan, so that has to change first.
func (w *world) leaveSet(ctx context.Context, p *pair) error {
	if owningSet(p.machine) == "" || !deleting(p.machine) || p.infra != nil && owningSet(p.infra) != "" {
		return nil
	}
	if !w.live {
		return errReload
	}
	// A deletion cannot be taken back.
	return w.merge(ctx, p.machine, func() {
		delete(p.machine.Labels, clusterv1.MachineDeploymentUniqueLabel)
		setController(p.machine, nil)
	})
}

// outliveMachine handles a twin whose Cluster API Machine is gone. Core deletes
// the Node last, so one that remains means that the Machine was lost, not
// deleted, and the twin stays for its VM to be adopted again.
func (w *world) outliveMachine(ctx context.Context, p *pair) error {
	if !w.live {
		return errReload
	}
	if !deleting(p.twin) {
		if hasNode, err := w.hasNode(ctx, p.twin); hasNode || err != nil {
			return err
		}
	}
	return w.dropTwin(ctx, p)
}

// dropTwin removes a twin and nothing else.
func (w *world) dropTwin(ctx context.Context, p *pair) error {
	if err := w.removeAndRelease(ctx, p.twin, names.Finalizer); err != nil {
		return err
	}
	p.twin = nil
	return nil
}
