package nutanixmachine

import (
	"context"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/deletion"
	"github.com/capibridge/capibridge/pkg/provider/internal/config"
)

// A worker may queue for Prism, so deletions get only some of them. Otherwise each step of a new machine would wait for a whole scale-down.
const workers, deletingWorkers = 24, 16

// Setup adds the controller to a manager.
func (r *Reconciler) Setup(_ context.Context, mgr ctrl.Manager) error {
	updated := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool { return needsReconcile(e.ObjectOld, e.ObjectNew) }}
	changed := builder.WithPredicates(config.OrWatchLabelChanged(updated))
	specChanged := builder.WithPredicates(predicate.GenerationChangedPredicate{})
	nutanixMachineOf := util.MachineToInfrastructureMapFunc(infrav1.GroupVersion.WithKind(infrav1.NutanixMachineKind))
	b := ctrl.NewControllerManagedBy(mgr).
		For(&infrav1.NutanixMachine{}, changed).
		Watches(&clusterv1.Machine{}, handler.EnqueueRequestsFromMapFunc(nutanixMachineOf), changed).
		Watches(&clusterv1.Cluster{}, handler.EnqueueRequestsFromMapFunc(r.all), builder.WithPredicates(config.ClusterChanged())).
		Watches(&clusterv1.MachineSet{}, handler.EnqueueRequestsFromMapFunc(r.surplus), specChanged).
		Watches(&infrav1.NutanixCluster{}, handler.EnqueueRequestsFromMapFunc(r.notReady), changed).
		Watches(&infrav1.NutanixFailureDomain{}, handler.EnqueueRequestsFromMapFunc(r.notReady), specChanged).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers})
	return r.Config.Watch(b, r.notReady).Complete(r)
}

// needsReconcile leaves out changes of status, apart from a Machine's progress in deleting and a NutanixCluster's in provisioning.
func needsReconcile(before, after client.Object) bool {
	if is, ok := after.(*clusterv1.Machine); ok {
		if was := before.(*clusterv1.Machine); deletion.Step(is) != deletion.Step(was) || deletion.DrainFinished(is) != deletion.DrainFinished(was) {
			return true
		}
	}
	if is, ok := after.(*infrav1.NutanixCluster); ok {
		if was := before.(*infrav1.NutanixCluster); isProvisioned(is.Status.Initialization) != isProvisioned(was.Status.Initialization) {
			return true
		}
	}
	return before.GetGeneration() != after.GetGeneration() || before.GetUID() != after.GetUID() ||
		!maps.Equal(before.GetAnnotations(), after.GetAnnotations()) ||
		!slices.Equal(before.GetFinalizers(), after.GetFinalizers()) ||
		!equality.Semantic.DeepEqual(before.GetOwnerReferences(), after.GetOwnerReferences())
}

func (r *Reconciler) all(ctx context.Context, o client.Object) []ctrl.Request {
	return r.inSameNamespace(ctx, o, func(*infrav1.NutanixMachine) bool { return true })
}

// notReady returns the machines that a change of configuration could help.
func (r *Reconciler) notReady(ctx context.Context, o client.Object) []ctrl.Request {
	return r.inSameNamespace(ctx, o, func(m *infrav1.NutanixMachine) bool {
		return !meta.IsStatusConditionTrue(m.Status.Conditions, infrav1.ReadyCondition) ||
			!meta.IsStatusConditionTrue(m.Status.Conditions, infrav1.PrismCentralAvailableCondition)
	})
}

// surplus returns the machines that a change of their set could help. One with no status may be about to be found surplus.
func (r *Reconciler) surplus(ctx context.Context, o client.Object) []ctrl.Request {
	return r.inSameNamespace(ctx, o, func(m *infrav1.NutanixMachine) bool {
		ready := meta.FindStatusCondition(m.Status.Conditions, infrav1.ReadyCondition)
		return ready == nil || ready.Reason == infrav1.SurplusReason || ready.Reason == infrav1.WaitingForClusterReason
	})
}

func (r *Reconciler) inSameNamespace(ctx context.Context, o client.Object, keep func(*infrav1.NutanixMachine) bool) []ctrl.Request {
	var all infrav1.NutanixMachineList
	if err := r.Client.List(ctx, &all, client.InNamespace(o.GetNamespace()), client.UnsafeDisableDeepCopy); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot list NutanixMachines")
	}
	var requests []ctrl.Request
	for i := range all.Items {
		if keep(&all.Items[i]) {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&all.Items[i])})
		}
	}
	return requests
}
