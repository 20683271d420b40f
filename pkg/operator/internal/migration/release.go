package migration

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

// repair goes back to adopting when the Cluster API side is not one set that
// holds every machine: after a restore, an edit of the MachineDeployment, or
// the late arrival of a Machine of the Machine API.
func (w *world) repair(ctx context.Context) error {
	if w.intact() {
		return nil
	}
	return w.enter(ctx, bridgev1.PhaseAdopting)
}

func (w *world) intact() bool {
	releasing := w.handover.Spec.Phase == bridgev1.PhaseReleasing
	if w.hasSet() {
		set := w.capiSet()
		if w.deployment == nil || set == nil || len(w.capiSets) > 1 || deleting(set) || !metav1.IsControlledBy(set, w.deployment) ||
			w.deployment.Spec.Template.Annotations[names.ReleasedSetAnnotation] != string(set.UID) || !releasing && held(set) {
			return false
		}
	}
	return !slices.ContainsFunc(w.pairs, func(p *pair) bool {
		switch {
		case p.onMachineAPI():
			_, obstacle := w.convertMachine(p.twin)
			return obstacle == ""
		case !p.onClusterAPI():
			return true
		case p.deleting():
			return false
		default:
			if p.machine == nil || p.infraDeletedInWaiting() {
				return true
			}
			return w.misplaced(p.machine) || held(p.machine) && (!releasing || p.infra == nil && p.twin != nil && providerID(p.twin) != "")
		}
	})
}

// releaseMachines unpauses the Machines, and waits until each has its VM and
// its Node. That also proves that core's cache holds them, so their set will
// not make replacements.
func (w *world) releaseMachines(ctx context.Context) error {
	return waitForPairs(w.pairs, func(p *pair) (string, error) {
		if !p.onClusterAPI() || p.machine == nil || p.deleting() {
			return "", nil
		}
		if held(p.machine) && !stopped(p.machine) {
			return fmt.Sprintf("Cluster API has not seen Machine %s yet", p.name), nil
		}
		if err := w.resumeMachine(ctx, p); err != nil {
			return "", err
		}
		switch {
		case byAdmin(p.machine, clusterv1.PausedAnnotation):
			return "", nil
		case !running(p.machine):
			return fmt.Sprintf("Cluster API has not resumed Machine %s yet", p.name), nil
		case p.machine.Spec.ProviderID != "" && !ptr.Deref(p.machine.Status.Initialization.InfrastructureProvisioned, false):
			return fmt.Sprintf("the provider has not adopted the VM of Machine %s yet%s", p.name, p.progress()), nil
		case !p.machine.Status.NodeRef.IsDefined():
			if hasNode, err := w.hasNode(ctx, p.twin); hasNode || err != nil {
				return fmt.Sprintf("Cluster API has not found the Node of Machine %s yet", p.name), err
			}
		}
		return "", w.patch(ctx, p.machine, func() { dropMark(p.machine, clusterv1.MachineSkipRemediationAnnotation) })
	})
}

func (w *world) resumeMachine(ctx context.Context, p *pair) error {
	if p.infra != nil {
		if err := w.resume(ctx, p.infra); err != nil {
			return err
		}
	}
	return w.resume(ctx, p.machine)
}

// releaseSet unpauses the set with the template and the count that are asked
// for now, and waits until core has counted its Machines.
func (w *world) releaseSet(ctx context.Context) error {
	set := w.capiSet()
	if set == nil {
		return nil
	}
	if held(set) {
		if err := w.writeTemplates(ctx); err != nil {
			return err
		}
		if err := w.syncReplicas(ctx); err != nil {
			return err
		}
		err := w.patch(ctx, set, func() {
			set.Spec.Replicas = w.deployment.Spec.Replicas
			dropMark(set, clusterv1.PausedAnnotation)
		})
		if err != nil {
			return err
		}
	}
	if byAdmin(set, clusterv1.PausedAnnotation) || running(set) && set.Status.Replicas != nil && set.Status.ObservedGeneration == set.Generation {
		return nil
	}
	return waitFor(reasonClusterAPI, "Cluster API has not resumed MachineSet %s yet", set.Name)
}

func (w *world) releaseDeployment(ctx context.Context) error {
	if !w.hasSet() {
		return nil
	}
	if err := w.resume(ctx, w.deployment); err != nil {
		return err
	}
	if !running(w.deployment) && !byAdmin(w.deployment, clusterv1.PausedAnnotation) {
		return waitFor(reasonClusterAPI, "Cluster API has not resumed MachineDeployment %s yet", w.deployment.Name)
	}
	return w.steerSet(ctx, toClusterAPI)
}
