package standin

import (
	"context"
	"errors"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
)

// garbageCollector deletes the objects whose owners are all gone. It knows only background propagation.
type garbageCollector struct{ actor }

func setupGarbageCollector(a actor) error {
	b := ctrl.NewControllerManagedBy(a.mgr).Named("garbage-collector")
	for _, kind := range []client.Object{
		&mapiv1beta1.MachineSet{}, &mapiv1beta1.Machine{},
		&clusterv1.MachineDeployment{}, &clusterv1.MachineSet{}, &clusterv1.Machine{}, &infrav1.NutanixMachine{}, &bridgev1.Handover{},
	} {
		b = b.Watches(kind,
			handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []ctrl.Request { return []ctrl.Request{{}} }),
			builder.WithPredicates(predicate.Funcs{UpdateFunc: ownersChanged}))
	}
	return b.Complete(reconcile.Func(garbageCollector{a}.sweep))
}

func ownersChanged(e event.UpdateEvent) bool {
	return !equality.Semantic.DeepEqual(e.ObjectOld.GetOwnerReferences(), e.ObjectNew.GetOwnerReferences())
}

func (a garbageCollector) sweep(ctx context.Context, _ ctrl.Request) (_ ctrl.Result, failed error) {
	for _, list := range []client.ObjectList{
		&mapiv1beta1.MachineList{}, &clusterv1.MachineSetList{}, &clusterv1.MachineList{}, &infrav1.NutanixMachineList{},
		&infrav1.NutanixMachineTemplateList{}, &infrav1.NutanixPreflightList{},
	} {
		err := a.List(ctx, list, client.UnsafeDisableDeepCopy)
		if err == nil {
			err = meta.EachListItem(list, func(o runtime.Object) error {
				failed = errors.Join(failed, a.collect(ctx, o.(client.Object)))
				return nil
			})
		}
		failed = errors.Join(failed, err)
	}
	return ctrl.Result{}, failed
}

func (a garbageCollector) collect(ctx context.Context, o client.Object) error {
	if len(o.GetOwnerReferences()) == 0 || deleting(o) {
		return nil
	}
	for _, ref := range o.GetOwnerReferences() {
		if exists, err := a.exists(ctx, ref); exists || err != nil {
			return err
		}
	}
	return client.IgnoreNotFound(a.Delete(ctx, o.DeepCopyObject().(client.Object), client.Preconditions{ResourceVersion: new(o.GetResourceVersion())}))
}

// exists takes only the API server's word that an owner is gone.
func (a garbageCollector) exists(ctx context.Context, ref metav1.OwnerReference) (bool, error) {
	empty, err := a.Scheme().New(schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind))
	if err != nil {
		return false, err
	}
	owner := empty.(client.Object)
	for _, from := range []client.Reader{a.Client, a.live} {
		err := from.Get(ctx, key(ref.Name), owner)
		if client.IgnoreNotFound(err) != nil || err == nil && owner.GetUID() == ref.UID {
			return err == nil, err
		}
	}
	return false, nil
}
