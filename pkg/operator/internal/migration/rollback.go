package migration

import (
	"context"
	"fmt"
	"slices"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

// settleClusterAPI waits for what Cluster API has under way.
func (w *world) settleClusterAPI(ctx context.Context) error {
	if err := w.steerSet(ctx, toMigrating); err != nil {
		return err
	}
	return waitForPairs(w.pairs, func(p *pair) (string, error) { return p.unreturnable(), w.deleteIfSurplus(ctx, p) })
}

// unreturnable says why a machine cannot go back to the Machine API now, or is empty.
func (p *pair) unreturnable() string {
	switch {
	case !p.onClusterAPI():
		return ""
	case p.deleting():
		return fmt.Sprintf("Machine %s is being deleted", p.name)
	case p.twin == nil:
		return fmt.Sprintf("Machine %s has no twin yet", p.name)
	case p.failure() != nil:
		return fmt.Sprintf("Machine %s has failed%s", p.name, p.progress())
	case p.machine == nil || p.infra == nil && providerID(p.twin) != "":
		return ""
	case p.infra == nil || p.infra.Spec.ProviderID == "" || providerID(p.twin) == "":
		return fmt.Sprintf("Machine %s has no VM yet%s", p.name, p.progress())
	}
	_, mirrored := mirroredKeys(p.machine)
	for key := range p.machine.Annotations {
		if isHook(key) && !slices.Contains(mirrored, key) {
			return fmt.Sprintf("Machine %s has the hook %s, which the Machine API would not honour: move it to the twin's spec.lifecycleHooks", p.name, key)
		}
	}
	return ""
}

func isHook(key string) bool {
	return strings.HasPrefix(key, clusterv1.PreDrainDeleteHookAnnotationPrefix) ||
		strings.HasPrefix(key, clusterv1.PreTerminateDeleteHookAnnotationPrefix)
}

// returnMachines gives each machine back, and removes its Cluster API objects.
func (w *world) returnMachines(ctx context.Context) error {
	if !w.live {
		return errReload
	}
	if len(w.twinProblems) > 0 {
		return waitForEach(reasonMachines, w.twinProblems)
	}
	return waitForPairs(w.pairs, func(p *pair) (string, error) {
		if p.onClusterAPI() {
			if obstacle := p.unreturnable(); obstacle != "" {
				return obstacle, w.letFinish(ctx, p)
			}
			if obstacle, err := w.stopMachine(ctx, p); obstacle != "" || err != nil {
				return obstacle, err
			}
			if err := w.giveBack(ctx, p); err != nil {
				return "", err
			}
		}
		return "", w.leaveToMachineAPI(ctx, p)
	})
}

// letFinish resumes a machine that was handed over before it had a VM, which
// only the provider can now give it.
func (w *world) letFinish(ctx context.Context, p *pair) error {
	if p.machine == nil || deleting(p.machine) {
		return nil
	}
	if err := w.resumeMachine(ctx, p); err != nil {
		return err
	}
	return w.deleteIfSurplus(ctx, p)
}

// deleteIfSurplus deletes a Machine that will never have a VM, which a rollback would otherwise wait for.
func (w *world) deleteIfSurplus(ctx context.Context, p *pair) error {
	if !p.onClusterAPI() || p.machine == nil || held(p.machine) || !p.surplus() {
		return nil
	}
	return w.remove(ctx, p.machine)
}

func (w *world) stopMachine(ctx context.Context, p *pair) (obstacle string, err error) {
	if p.machine == nil {
		return "", nil
	}
	if err := w.hold(ctx, p.machine); err != nil {
		return "", err
	}
	if p.infra != nil {
		if err := w.hold(ctx, p.infra); err != nil {
			return "", err
		}
	}
	if !stopped(p.machine) || p.infra != nil && !meta.IsStatusConditionTrue(p.infra.Status.Conditions, infrav1.PausedCondition) {
		return fmt.Sprintf("Cluster API has not paused Machine %s yet", p.name), nil
	}
	return "", nil
}

// giveBack is the commit of a rollback. The twin already has the VM's UUID,
// without which the Machine API would look for the VM by name.
func (w *world) giveBack(ctx context.Context, p *pair) error {
	return w.patch(ctx, p.twin, func() {
		controllerutil.RemoveFinalizer(p.twin, names.Finalizer)
		controllerutil.AddFinalizer(p.twin, mapiv1beta1.MachineFinalizer)
		w.setTwinAuthority(p.twin, toMachineAPI)
		dropMark(p.twin, names.MAPIExcludeDrainAnnotation)
		if p.machine == nil {
			return
		}
		if byAdmin(p.machine, clusterv1.ExcludeNodeDrainingAnnotation) {
			setAnnotation(p.twin, names.MAPIExcludeDrainAnnotation, "")
		}
		if byAdmin(p.machine, clusterv1.DeleteMachineAnnotation) && !marked(p.twin) {
			setAnnotation(p.twin, names.MAPIDeleteAnnotation, "true")
		}
	})
}

// leaveToMachineAPI clears away what was built for a machine that Cluster API
// does not control, and lets the Machine API work on it.
func (w *world) leaveToMachineAPI(ctx context.Context, p *pair) error {
	if err := w.discardMachine(ctx, p); err != nil {
		return err
	}
	if p.twin == nil || !w.hasSet() && !deleting(p.twin) {
		// A Machine that has no set is the subject, and is resumed last.
		return nil
	}
	return w.steerTwin(ctx, p.twin, toMachineAPI)
}

// discardMachine removes the Cluster API objects and leaves the VM. The
// NutanixMachine goes first: without it, no accident can reach Prism.
func (w *world) discardMachine(ctx context.Context, p *pair) error {
	if p.machine != nil {
		if err := w.hold(ctx, p.machine); err != nil {
			return err
		}
	}
	if p.infra != nil {
		if err := w.discard(ctx, p.infra, infrav1.NutanixMachineFinalizer); err != nil {
			return err
		}
	}
	if p.machine != nil {
		return w.discard(ctx, p.machine, clusterv1.MachineFinalizer)
	}
	return nil
}

// dropSets leaves the paused MachineDeployment that every unmigrated set has.
func (w *world) dropSets(ctx context.Context) error {
	if w.deployment != nil {
		if err := w.hold(ctx, w.deployment); err != nil {
			return err
		}
	}
	for _, set := range w.capiSets {
		if err := w.dropSet(ctx, set); err != nil {
			return err
		}
	}
	return nil
}
