package migration

import (
	"context"
	"strconv"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/handover"
)

// setReplicas scales a MachineDeployment, and records the count as agreed in the same write.
func setReplicas(deployment *clusterv1.MachineDeployment, replicas int32) {
	deployment.Spec.Replicas = &replicas
	setAnnotation(deployment, names.SyncedReplicasAnnotation, strconv.Itoa(int(replicas)))
}

// replicas is the count that both APIs should have.
func (w *world) replicas() (want int32, overruled bool) {
	mapi, capi := ptr.Deref(w.set.Spec.Replicas, 1), ptr.Deref(w.deployment.Spec.Replicas, 1)
	synced, err := strconv.ParseInt(w.deployment.Annotations[names.SyncedReplicasAnnotation], 10, 32)
	if err != nil {
		// The MachineDeployment was replaced by a manifest without our record, so it has changed.
		return capi, false
	}
	return handover.Replicas(mapi, capi, int32(synced))
}

// syncReplicas carries a scaling from either API to the other. It follows
// syncTwins, so core finds the marks in place when it sees a lower count.
func (w *world) syncReplicas(ctx context.Context) error {
	if w.deployment == nil {
		return nil
	}
	want, overruled := w.replicas()
	asked := ptr.Deref(w.set.Spec.Replicas, 1)
	if err := w.patch(ctx, w.set, func() { w.set.Spec.Replicas = &want }); err != nil {
		return err
	}
	if overruled {
		w.event(corev1.EventTypeWarning, "ReplicasOverruled", "Scaled to %d here and to %d on the MachineDeployment at once: Cluster API wins", asked, want)
	}
	before := ptr.Deref(w.deployment.Spec.Replicas, 1)
	if err := w.patch(ctx, w.deployment, func() { setReplicas(w.deployment, want) }); err != nil {
		return err
	}
	if before != want {
		w.event(corev1.EventTypeNormal, "Scaled", "Scaled MachineDeployment %s from %d to %d", w.deployment.Name, before, want)
	}
	return nil
}

// victims names the machines that a pending scale-down must take. Core's own
// order would go by the age of its Machines, and would put an unready machine
// before the oldest or newest.
func (w *world) victims() []string {
	if w.set == nil || w.deployment == nil {
		return nil
	}
	want, _ := w.replicas()
	if want == 0 {
		return nil // There is nothing to choose.
	}
	var candidates []handover.Candidate
	for _, p := range w.pairs {
		if !p.onClusterAPI() || p.machine == nil || p.deleting() {
			continue
		}
		candidates = append(candidates, handover.Candidate{
			Name:    p.name,
			Created: p.created(),
			Marked:  p.markedByAdmin(),
			Failed:  p.failure() != nil,
			NoVM:    p.infra != nil && p.infra.Spec.ProviderID == "" && !hasAnnotation(p.infra, infrav1.CreateIntentAnnotation),
			HasNode: p.machine.Status.NodeRef.IsDefined(),
			Ready:   conditions.IsTrue(p.machine, clusterv1.MachineNodeReadyCondition),
		})
	}
	return handover.Victims(candidates, want, mapiv1beta1.MachineSetDeletePolicy(w.set.Spec.DeletePolicy))
}

func (p *pair) markedByAdmin() bool {
	return p.twin != nil && marked(p.twin) || byAdmin(p.machine, clusterv1.DeleteMachineAnnotation)
}

func marked(twin *mapiv1beta1.Machine) bool {
	return twin.Annotations[names.MAPIDeleteAnnotation] != "" || twin.Annotations[names.MAPILegacyDeleteAnnotation] != ""
}
