// Package nutanixcluster reports whether a cluster's Prism Central can be used,
// and offers its failure domains to Cluster API.
package nutanixcluster

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/config"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

// probeLife lets the probe share a request with the machines.
const probeLife = 10 * time.Second

// Reconciler reconciles NutanixClusters, one at a time.
type Reconciler struct {
	Client   client.Client
	Config   *config.Reader
	Recorder events.EventRecorder
	Clock    clock.PassiveClock

	outages vm.Outages
}

// Setup adds the controller to a manager.
func (r *Reconciler) Setup(_ context.Context, mgr ctrl.Manager) error {
	b := ctrl.NewControllerManagedBy(mgr).
		For(&infrav1.NutanixCluster{}, builder.WithPredicates(predicate.Or(predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}))).
		Watches(&clusterv1.Cluster{}, handler.EnqueueRequestsFromMapFunc(r.inSameNamespace), builder.WithPredicates(config.ClusterChanged())).
		Watches(&infrav1.NutanixFailureDomain{}, handler.EnqueueRequestsFromMapFunc(r.inSameNamespace))
	return r.Config.Watch(b, r.inSameNamespace).Complete(r)
}

func (r *Reconciler) inSameNamespace(ctx context.Context, o client.Object) []ctrl.Request {
	var all infrav1.NutanixClusterList
	if err := r.Client.List(ctx, &all, client.InNamespace(o.GetNamespace())); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot list NutanixClusters")
	}
	var requests []ctrl.Request
	for i := range all.Items {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&all.Items[i])})
	}
	return requests
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	before := &infrav1.NutanixCluster{}
	if err := r.Client.Get(ctx, req.NamespacedName, before); err != nil {
		r.outages.Forget(req.String())
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if annotations.IsExternallyManaged(before) || !before.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, nil
	}
	pausedBy, err := r.pausedBy(ctx, before)
	if err != nil {
		return ctrl.Result{}, err
	}

	next, result := before.DeepCopy(), ctrl.Result{}
	r.setCondition(next, config.PausedCondition(pausedBy, next.Generation))
	if pausedBy == "" {
		next.Status.Initialization.Provisioned = ptr.To(true)
		if next.Status.FailureDomains, err = r.failureDomains(ctx, next); err != nil {
			return result, err
		}
		if result.RequeueAfter, err = r.probe(ctx, next); err != nil {
			return result, err
		}
	}
	if equality.Semantic.DeepEqual(before.Status, next.Status) {
		return result, nil
	}
	if err := r.Client.Status().Patch(ctx, next, client.MergeFrom(before)); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	r.announce(before, next)
	return result, nil
}

func (r *Reconciler) pausedBy(ctx context.Context, object *infrav1.NutanixCluster) (string, error) {
	if annotations.HasPaused(object) {
		return infrav1.NutanixClusterKind, nil
	}
	var clusters clusterv1.ClusterList
	if err := r.Client.List(ctx, &clusters, client.InNamespace(object.Namespace)); err != nil {
		return "", err
	}
	for i, c := range clusters.Items {
		if ref := c.Spec.InfrastructureRef; ref.Kind == infrav1.NutanixClusterKind && ref.Name == object.Name && config.IsPaused(&clusters.Items[i]) {
			return "Cluster", nil
		}
	}
	return "", nil
}

// failureDomains leaves out a domain that does not exist, so that no machine is sent there.
func (r *Reconciler) failureDomains(ctx context.Context, object *infrav1.NutanixCluster) ([]clusterv1.FailureDomain, error) {
	var out []clusterv1.FailureDomain
	for _, inline := range object.Spec.FailureDomains {
		out = append(out, clusterv1.FailureDomain{Name: inline.Name, ControlPlane: ptr.To(inline.ControlPlane)})
	}
	for _, ref := range object.Spec.ControlPlaneFailureDomains {
		err := r.Client.Get(ctx, client.ObjectKey{Namespace: object.Namespace, Name: ref.Name}, &infrav1.NutanixFailureDomain{})
		if err == nil {
			out = append(out, clusterv1.FailureDomain{Name: ref.Name, ControlPlane: ptr.To(true)})
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return out, nil
}
