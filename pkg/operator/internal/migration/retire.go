package migration

import (
	"context"
	"slices"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

// tearingDown says whether an admin has deleted a migrated set's MachineDeployment.
func (w *world) tearingDown() bool {
	return w.deployment != nil && deleting(w.deployment) && w.handover.Spec.Phase == bridgev1.PhaseClusterAPI
}

// followDeletion takes the Machine API MachineSet away with its MachineDeployment, once the machines are gone.
func (w *world) followDeletion(ctx context.Context) error {
	if !w.tearingDown() {
		return nil
	}
	if slices.ContainsFunc(w.pairs, (*pair).onClusterAPI) || len(w.capiSets) > 0 {
		// It may have been deleted in the middle of a template edit.
		if err := w.resume(ctx, w.deployment); err != nil {
			return err
		}
		return waitFor(reasonDeleting, "MachineDeployment %s is being deleted, with its machines", w.deployment.Name)
	}
	if w.set != nil && !deleting(w.set) {
		if err := w.remove(ctx, w.set); err != nil {
			return err
		}
		return errReload
	}
	return nil
}

// retire cleans up after a subject that is gone. The fence stands until the end.
func (w *world) retire(ctx context.Context) error {
	if !w.live {
		return errReload
	}
	if err := w.syncTwins(ctx); err != nil {
		return err
	}
	if err := w.followDeletion(ctx); err != nil {
		return err
	}
	if !w.tearingDown() && w.showsMigration() {
		return w.outliveFront(ctx)
	}
	if w.set != nil && deleting(w.set) && w.handover.Spec.Phase.Fenced() {
		return waitFor(reasonDeleting, "MachineSet %s is being deleted", w.set.Name)
	}
	for _, p := range w.pairs {
		if err := w.leaveToMachineAPI(ctx, p); err != nil {
			return err
		}
	}
	if w.deployment != nil {
		if err := w.discardDeployment(ctx); err != nil {
			return err
		}
		w.deployment = nil
	}
	if err := w.prune(ctx); err != nil {
		return err
	}
	if err := w.remove(ctx, w.handover); err != nil {
		return err
	}
	return errReload
}

// outliveFront keeps the machines of a subject that was removed by force, or is not restored yet.
func (w *world) outliveFront(ctx context.Context) error {
	if !w.hasSet() {
		if p := w.pairs[0]; p.deleting() {
			return waitFor(reasonDeleting, "Machine %s is being deleted", p.name)
		}
		return w.enter(ctx, bridgev1.PhaseDetaching)
	}
	return waitFor(reasonNoFront, "MachineSet %s is gone, and its machines run on: create it again in %s, or delete MachineDeployment %s",
		w.subject.Name, names.MachineNamespace, w.capiName())
}
