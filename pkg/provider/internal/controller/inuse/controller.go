// Package inuse keeps a finalizer on each NutanixCluster, credentials Secret and trust
// bundle for as long as a NutanixMachine needs it. Deleting a cluster's whole manifest
// would otherwise take away the way to Prism Central before the VMs have been deleted.
package inuse

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/config"
)

const configMapKind = "ConfigMap"

// Reconciler reconciles a namespace at a time, since clusters can share a Secret.
type Reconciler struct {
	Client client.Client
	// Filter limits the machines for which a finalizer is added. Any machine keeps one in place.
	Filter config.WatchFilter
}

// Setup adds the controller to a manager.
func (r *Reconciler) Setup(_ context.Context, mgr ctrl.Manager) error {
	namespace := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, o client.Object) []ctrl.Request {
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: o.GetNamespace()}}}
	})
	return ctrl.NewControllerManagedBy(mgr).Named("inuse").
		Watches(&infrav1.NutanixMachine{}, namespace, builder.WithPredicates(predicate.Or(predicate.GenerationChangedPredicate{}, predicate.LabelChangedPredicate{}))).
		Watches(&clusterv1.Cluster{}, namespace, builder.WithPredicates(config.ClusterChanged())).
		Watches(&infrav1.NutanixCluster{}, namespace).
		WatchesMetadata(&corev1.Secret{}, namespace).
		WatchesMetadata(&corev1.ConfigMap{}, namespace).
		Complete(r)
}

type dependency struct{ kind, name string }

// needs are what a namespace's machines depend on.
type needs struct {
	// used says of each dependency whether a finalizer may be added now. clusterctl move
	// pauses a Cluster and removes the finalizers, which must not come back.
	used map[dependency]bool
	// incomplete means that a machine may have a VM, and that what it needs is not known.
	incomplete bool
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	var nutanixClusters infrav1.NutanixClusterList
	if err := r.Client.List(ctx, &nutanixClusters, client.InNamespace(req.Namespace)); err != nil {
		return ctrl.Result{}, err
	}
	n, err := r.needs(ctx, req.Namespace, nutanixClusters.Items)
	if err != nil {
		return ctrl.Result{}, err
	}
	var errs []error
	for i := range nutanixClusters.Items {
		if c := &nutanixClusters.Items[i]; !annotations.IsExternallyManaged(c) || controllerutil.ContainsFinalizer(c, infrav1.InUseFinalizer) {
			errs = append(errs, r.sync(ctx, infrav1.NutanixClusterKind, c, n))
		}
	}
	for _, kind := range []string{infrav1.SecretKind, configMapKind} {
		list := &metav1.PartialObjectMetadataList{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: kind + "List"}}
		errs = append(errs, r.Client.List(ctx, list, client.InNamespace(req.Namespace)))
		for i := range list.Items {
			list.Items[i].SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind(kind))
			errs = append(errs, r.sync(ctx, kind, &list.Items[i], n))
		}
	}
	return ctrl.Result{}, errors.Join(errs...)
}

func (r *Reconciler) needs(ctx context.Context, namespace string, nutanixClusters []infrav1.NutanixCluster) (needs, error) {
	var (
		machines infrav1.NutanixMachineList
		clusters clusterv1.ClusterList
	)
	for _, list := range []client.ObjectList{&machines, &clusters} {
		if err := r.Client.List(ctx, list, client.InNamespace(namespace), client.UnsafeDisableDeepCopy); err != nil {
			return needs{}, err
		}
	}
	n := needs{used: map[dependency]bool{}}
	for i := range machines.Items {
		machine := &machines.Items[i]
		cluster := find(clusters.Items, machine.Labels[clusterv1.ClusterNameLabel])
		var nutanixCluster *infrav1.NutanixCluster
		if cluster != nil {
			nutanixCluster = find(nutanixClusters, cluster.Spec.InfrastructureRef.Name)
		}
		if nutanixCluster == nil {
			n.incomplete = n.incomplete || controllerutil.ContainsFinalizer(machine, infrav1.NutanixMachineFinalizer)
			continue
		}
		for _, d := range dependencies(machine, nutanixCluster) {
			n.used[d] = n.used[d] || (r.Filter.Selects(machine) && !config.IsPaused(cluster))
		}
	}
	return n, nil
}

func find[T any, P interface {
	*T
	client.Object
}](items []T, name string) P {
	for i := range items {
		if item := P(&items[i]); item.GetName() == name {
			return item
		}
	}
	return nil
}

// dependencies are what the provider reads to delete a machine's VM.
func dependencies(machine *infrav1.NutanixMachine, cluster *infrav1.NutanixCluster) []dependency {
	all := []dependency{{infrav1.NutanixClusterKind, cluster.Name}}
	central := cluster.Spec.PrismCentral
	if central == nil {
		return all
	}
	if own := machine.Spec.CredentialsSecret; own != nil {
		all = append(all, dependency{infrav1.SecretKind, own.Name})
	} else if central.CredentialRef != nil {
		all = append(all, dependency{infrav1.SecretKind, central.CredentialRef.Name})
	}
	if bundle := central.AdditionalTrustBundle; bundle != nil && bundle.Kind == infrav1.NutanixTrustBundleKindConfigMap {
		all = append(all, dependency{configMapKind, bundle.Name})
	}
	return all
}

func (r *Reconciler) sync(ctx context.Context, kind string, object client.Object, n needs) error {
	before, changed := object.DeepCopyObject().(client.Object), false
	switch mayAdd, used := n.used[dependency{kind, object.GetName()}]; {
	case mayAdd && object.GetDeletionTimestamp().IsZero():
		changed = controllerutil.AddFinalizer(object, infrav1.InUseFinalizer)
	case !used && !n.incomplete:
		changed = controllerutil.RemoveFinalizer(object, infrav1.InUseFinalizer)
	}
	if !changed {
		return nil
	}
	if err := r.Client.Patch(ctx, object, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("setting the finalizers of %s %s: %w", kind, object.GetName(), err)
	}
	return nil
}
