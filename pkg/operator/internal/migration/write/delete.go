package write

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/internal/summary"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/cause"
)

// Delete deletes an object if it is still as it was read, and says why in the log and in an event.
func (w *Writer) Delete(ctx context.Context, o client.Object, why cause.Cause) error {
	if marks.Deleting(o) {
		return nil
	}
	err := w.sendDelete(ctx, o, why)
	if err == nil {
		w.record(why, o)
	}
	return w.failure("deleting", o, client.IgnoreNotFound(err))
}

// DeleteEach is Delete for many objects at once, with one event. Those that it deletes have a deletion timestamp afterwards.
func (w *Writer) DeleteEach(ctx context.Context, objects []client.Object, why cause.Cause) error {
	const atOnce = 32
	var group errgroup.Group
	group.SetLimit(atOnce)
	for _, o := range objects {
		group.Go(func() error {
			err := w.sendDelete(ctx, o, why)
			if err == nil {
				o.SetDeletionTimestamp(new(metav1.Now()))
			}
			return w.failure("deleting", o, client.IgnoreNotFound(err))
		})
	}
	err := group.Wait()
	if deleted := slices.DeleteFunc(slices.Clone(objects), func(o client.Object) bool { return !marks.Deleting(o) }); len(deleted) > 0 {
		w.record(why, deleted...)
	}
	return err
}

func (w *Writer) sendDelete(ctx context.Context, o client.Object, why cause.Cause) error {
	return w.retryIfOnlyStatusChanged(ctx, o, func() error {
		// The log comes first, as the reply may be lost.
		ctrl.LoggerFrom(ctx).Info("Deleting", "object", Describe(o), "because", why.Because)
		return w.Client.Delete(ctx, o, client.Preconditions{UID: new(o.GetUID()), ResourceVersion: new(o.GetResourceVersion())})
	})
}

func (w *Writer) record(why cause.Cause, objects ...client.Object) {
	eventType := corev1.EventTypeNormal
	if why.Accident {
		eventType = corev1.EventTypeWarning
	}
	var described []string
	for _, o := range objects {
		described = append(described, Describe(o))
	}
	w.Events.Eventf(w.Regarding, objects[0], eventType, why.Reason, "Delete", "Deleted %.900s, because %s", summary.Join(described, ", "), why.Because)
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
			w.record(why, o)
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
