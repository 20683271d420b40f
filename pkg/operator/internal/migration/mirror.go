package migration

import (
	"context"

	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

// mirror keeps a paused MachineDeployment that shows what an unmigrated set would become.
func (w *world) mirror(ctx context.Context) error {
	if w.showsMigration() {
		// Objects of a migrated set have been restored beside this record.
		if err := w.patch(ctx, w.handover, func() {
			w.handover.Spec.Target, w.handover.Spec.Phase = bridgev1.AuthorityClusterAPI, bridgev1.PhaseFencing
		}); err != nil {
			return err
		}
		return errReload
	}
	if w.followsProtocol() && w.handover.Spec.Target == bridgev1.AuthorityMachineAPI {
		// It may have been created asking for Cluster API, which the Machine API obeys at once.
		if err := w.steerMachineAPI(ctx); err != nil {
			return err
		}
	}
	if !w.hasSet() || w.nameTaken {
		return nil
	}
	if w.desired == nil {
		return nil
	}
	if err := w.ensureDeployment(ctx); err != nil {
		return err
	}
	if err := w.ensureTemplate(ctx, w.desired.Template); err != nil {
		return err
	}
	err := w.patch(ctx, w.deployment, func() {
		w.applyTemplate(w.deployment, w.desired, w.desired.Template.Name)
		setReplicas(w.deployment, ptr.Deref(w.set.Spec.Replicas, 1))
	})
	if err != nil {
		return err
	}
	return w.recordTemplate(ctx)
}

// ensureDeployment creates the MachineDeployment, paused, if it is missing.
func (w *world) ensureDeployment(ctx context.Context) error {
	if !w.hasSet() || w.deployment != nil {
		return nil
	}
	desired, err := w.inForce()
	if err != nil {
		return err
	}
	if err := w.ensureTemplate(ctx, desired.Template); err != nil {
		return err
	}
	w.deployment = desired.Deployment.DeepCopy()
	w.deployment.Finalizers = []string{names.Finalizer, clusterv1.MachineDeploymentFinalizer}
	setAnnotation(w.deployment, clusterv1.PausedAnnotation, names.BridgeMark)
	w.applyTemplate(w.deployment, desired, desired.Template.Name)
	setReplicas(w.deployment, ptr.Deref(w.set.Spec.Replicas, 1))
	if err := w.create(ctx, w.deployment); err != nil {
		w.deployment = nil
		return err
	}
	return nil
}

func (w *world) discardDeployment(ctx context.Context) error {
	return w.discard(ctx, w.deployment, names.Finalizer, clusterv1.MachineDeploymentFinalizer)
}
