package migration

import (
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/deletion"
)

// loadCauses reads what can delete Cluster API's objects without anyone asking for
// the machines to go. It comes after those objects, so a deletion is never seen without its cause.
func (w *world) loadCauses(ctx context.Context) (err error) {
	if w.cluster, err = find[clusterv1.Cluster](ctx, w.reader, w.infrastructure.Status.InfrastructureName); err != nil {
		return err
	}
	// No deletion is passed on from the cache.
	if w.live && slices.ContainsFunc(w.unexplained(), deleting) {
		w.terminatingCRD, err = deletion.TerminatingCRD(ctx, w.api)
	}
	return err
}

// unexplained returns the subject's Cluster API objects, less those of a machine whose twin is being deleted.
func (w *world) unexplained() (objects []client.Object) {
	if w.deployment != nil {
		objects = append(objects, w.deployment)
	}
	for _, set := range w.capiSets {
		objects = append(objects, set)
	}
	for _, p := range w.pairs {
		if p.twin != nil && deleting(p.twin) {
			continue
		}
		if p.machine != nil {
			objects = append(objects, p.machine)
		}
		if p.infra != nil {
			objects = append(objects, p.infra)
		}
	}
	return objects
}

// cascade names a deletion that is taking the subject's Cluster API objects, and
// that is no request for its machines to go. It is empty if there is none.
func (w *world) cascade() string {
	ofLostCluster := func(o client.Object) bool {
		return deleting(o) || slices.ContainsFunc(o.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.Kind == "Cluster" })
	}
	leftBehind := func(set *clusterv1.MachineSet) bool {
		return !deleting(set) && (hasFinalizer(w.deployment, metav1.FinalizerOrphanDependents) || !metav1.IsControlledBy(set, w.deployment))
	}
	switch {
	case w.cluster != nil && deleting(w.cluster):
		return fmt.Sprintf("Cluster %s is being deleted", w.cluster.Name)
	case w.cluster == nil && slices.ContainsFunc(w.unexplained(), ofLostCluster):
		return "the Cluster has been deleted"
	case w.terminatingCRD != "":
		return fmt.Sprintf("the CRD %s is being deleted", w.terminatingCRD)
	case w.deployment == nil || !deleting(w.deployment):
		return ""
	case w.handover.Spec.Phase != bridgev1.PhaseClusterAPI:
		return fmt.Sprintf("MachineDeployment %s was deleted while it was not in control", w.deployment.Name)
	case slices.ContainsFunc(w.capiSets, leftBehind):
		return fmt.Sprintf("MachineDeployment %s was deleted without its machines", w.deployment.Name)
	}
	return ""
}

// escapeCascade gives the machines to their twins, and throws the Cluster API objects
// away. The phase stays, and builds them again once the cause has passed.
func (w *world) escapeCascade(ctx context.Context, cause string) error {
	if len(w.unexplained()) > 0 && !w.live {
		return errReload
	}
	if w.deployment != nil {
		if err := w.hold(ctx, w.deployment); err != nil {
			return err
		}
	}
	for _, set := range w.capiSets {
		if err := w.hold(ctx, set); err != nil {
			return err
		}
	}
	if err := waitForPairs(w.pairs, func(p *pair) (string, error) { return w.rescue(ctx, p) }); err != nil {
		return err
	}
	if err := w.dropSets(ctx); err != nil {
		return err
	}
	if w.deployment != nil {
		if err := w.discardDeployment(ctx); err != nil {
			return err
		}
		if w.handover.Spec.Phase.Fenced() {
			w.event(corev1.EventTypeWarning, "MachinesKept", "The machines are kept, although %s", cause)
		}
	}
	return waitFor(reasonDeleting, "%s; the machines are kept, and their Cluster API objects will be made again", cause)
}

// rescue takes one machine out of a cascade's way.
func (w *world) rescue(ctx context.Context, p *pair) (obstacle string, err error) {
	switch {
	case !p.onClusterAPI():
		return "", w.leaveToMachineAPI(ctx, p)
	case p.twin != nil && deleting(p.twin):
		// This one was asked for, and goes on without its set.
		if err := w.syncTwin(ctx, p, false); err != nil || p.machine == nil {
			return "", err
		}
		return "", w.leaveSet(ctx, p)
	case p.machine == nil:
		return "", nil
	}
	mayHaveVM := p.infra != nil && (p.infra.Spec.ProviderID != "" || hasAnnotation(p.infra, infrav1.CreateIntentAnnotation))
	if p.twin == nil && !mayHaveVM {
		return "", w.discardMachine(ctx, p)
	}
	if p.twin == nil {
		if err := w.createTwin(ctx, p); err != nil {
			return "", err
		}
	}
	if p.twin != nil {
		if err := w.syncTwinSpec(ctx, p); err != nil {
			return "", err
		}
		if err := w.syncTwinStatus(ctx, p); err != nil {
			return "", err
		}
	}
	if p.twin == nil || mayHaveVM && providerID(p.twin) == "" {
		return fmt.Sprintf("Machine %s has no VM yet%s", p.name, p.progress()), w.resumeMachine(ctx, p)
	}
	// Core may be in no state to acknowledge the pause, but the provider reads it before any deletion.
	if _, err := w.stopMachine(ctx, p); err != nil {
		return "", err
	}
	if err := w.giveBack(ctx, p); err != nil {
		return "", err
	}
	return "", w.leaveToMachineAPI(ctx, p)
}
