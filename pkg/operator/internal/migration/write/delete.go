package write

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/cause"
)

// Delete deletes an object if it is still as it was read, and says why in the log and in an event.
func (w *Writer) Delete(ctx context.Context, o client.Object, why cause.Cause) error {
	if marks.Deleting(o) {
		return nil
	}
	err := w.retryIfOnlyStatusChanged(ctx, o, func() error {
		// The log comes first, as the reply may be lost.
		ctrl.LoggerFrom(ctx).Info("Deleting", "object", Describe(o), "because", why.Because)
		return w.Client.Delete(ctx, o, client.Preconditions{UID: new(o.GetUID()), ResourceVersion: new(o.GetResourceVersion())})
	})
	if err == nil {
		w.record(o, why)
	}
	return w.failure("deleting", o, client.IgnoreNotFound(err))
}

func (w *Writer) record(o client.Object, why cause.Cause) {
	eventType := corev1.EventTypeNormal
	if why.Accident {
		eventType = corev1.EventTypeWarning
	}
	w.Events.Eventf(w.Regarding, o, eventType, why.Reason, "Delete", "Deleted %s, because %s", Describe(o), why.Because)
}

// Remove deletes an object and then takes finalizers off it. In the other order,
// its controller would put them back, paused or not.
func (w *Writer) Remove(ctx context.Context, o client.Object, why cause.Cause, finalizers ...string) error {
	begunByOthers := marks.Deleting(o)
	if !begunByOthers {
		if err := w.Delete(ctx, o, why); err != nil {
			return err
		}
		uid := o.GetUID()
		if err := w.API.Get(ctx, client.ObjectKeyFromObject(o), o); err != nil || o.GetUID() != uid {
			return w.failure("reading", o, client.IgnoreNotFound(err))
		}
	}
	left := slices.DeleteFunc(slices.Clone(o.GetFinalizers()), func(f string) bool { return slices.Contains(finalizers, f) })
	if len(left) == len(o.GetFinalizers()) {
		return nil
	}
	if err := w.Patch(ctx, o, func() { o.SetFinalizers(left) }); err != nil {
		return err
	}
	if begunByOthers {
		ctrl.LoggerFrom(ctx).Info("Removed finalizers", "object", Describe(o), "because", why.Because)
		// The deletion of a twin that was passed on has had its event.
		if why != cause.MachineDeleted {
			w.record(o, why)
		}
	}
	return nil
}

// Discard removes a Cluster API object without its controller acting on that, so no VM goes with it.
func (w *Writer) Discard(ctx context.Context, o client.Object, why cause.Cause) error {
	if err := w.TakePause(ctx, o); err != nil {
		return err
	}
	return w.Remove(ctx, o, why, names.Finalizer,
		clusterv1.MachineDeploymentFinalizer, clusterv1.MachineSetFinalizer, clusterv1.MachineFinalizer, infrav1.NutanixMachineFinalizer)
}
