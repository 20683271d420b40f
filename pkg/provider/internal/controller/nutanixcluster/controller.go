// Package nutanixcluster reports whether a cluster's Prism Central can be used,
// and which of its VMs are unclaimed, and offers its failure domains to Cluster API.
package nutanixcluster

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/config"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

const (
	// workers keeps one Prism Central that hangs from holding up the clusters of another.
	workers = 4
	// probeLife lets the probe share a request with the machines.
	probeLife = 10 * time.Second
	// afterConflict gives the cache time to catch up.
	afterConflict = 100 * time.Millisecond
)

// Reconciler reconciles NutanixClusters.
type Reconciler struct {
	Client client.Client
	// Live bypasses the cache.
	Live     client.Reader
	Config   *config.Reader
	Recorder events.EventRecorder
	Clock    clock.PassiveClock
	// Filter limits the objects that are reconciled.
	Filter config.WatchFilter

	outages  vm.Outages
	mu       sync.Mutex
	searches map[client.ObjectKey]*search
}

// Setup adds the controller to a manager.
func (r *Reconciler) Setup(_ context.Context, mgr ctrl.Manager) error {
	b := ctrl.NewControllerManagedBy(mgr).
		For(&infrav1.NutanixCluster{}, builder.WithPredicates(config.OrWatchLabelChanged(predicate.GenerationChangedPredicate{}, predicate.AnnotationChangedPredicate{}))).
		Watches(&clusterv1.Cluster{}, handler.EnqueueRequestsFromMapFunc(r.inSameNamespace), builder.WithPredicates(config.ClusterChanged())).
		Watches(&infrav1.NutanixFailureDomain{}, handler.EnqueueRequestsFromMapFunc(r.inSameNamespace)).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers})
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
	object := &infrav1.NutanixCluster{}
	if err := r.Client.Get(ctx, req.NamespacedName, object); err != nil {
		r.forget(req.NamespacedName)
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if annotations.IsExternallyManaged(object) || !r.Filter.Selects(object) {
		return ctrl.Result{}, nil
	}
	after, err := r.reconcile(ctx, object)
	if apierrors.IsConflict(err) {
		return ctrl.Result{RequeueAfter: afterConflict}, nil
	} else if err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	return ctrl.Result{RequeueAfter: after}, nil
}

// reconcile returns when to look again, or 0 for never.
func (r *Reconciler) reconcile(ctx context.Context, object *infrav1.NutanixCluster) (time.Duration, error) {
	cluster, err := r.clusterOf(ctx, object)
	if err != nil {
		return 0, err
	}
	// Cluster API's health checks judge no machine unless this object is Ready,
	// so that is written before Prism Central is asked anything.
	before, paused := object.DeepCopy(), pausedBy(object, cluster)
	r.setCondition(object, config.PausedCondition(paused, object.Generation))
	if paused == "" {
		object.Status.Initialization.Provisioned = ptr.To(true)
		r.setCondition(object, metav1.Condition{Type: infrav1.ReadyCondition, Status: metav1.ConditionTrue, Reason: infrav1.ReadyReason})
		if object.Status.FailureDomains, err = r.failureDomains(ctx, object); err != nil {
			return 0, err
		}
	}
	if err := r.patchStatus(ctx, before, object); err != nil || paused != "" {
		return 0, err
	}

	before = object.DeepCopy()
	after, err := r.probe(ctx, object, cluster)
	if err != nil {
		return 0, err
	}
	return after, r.patchStatus(ctx, before, object)
}

// patchStatus fails on a stale object, since it replaces every condition.
func (r *Reconciler) patchStatus(ctx context.Context, before, after *infrav1.NutanixCluster) error {
	if equality.Semantic.DeepEqual(before.Status, after.Status) {
		return nil
	}
	if err := r.Client.Status().Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})); err != nil {
		return err
	}
	r.announce(before, after)
	return nil
}

// clusterOf returns the Cluster that refers to a NutanixCluster, or nil.
func (r *Reconciler) clusterOf(ctx context.Context, object *infrav1.NutanixCluster) (*clusterv1.Cluster, error) {
	var clusters clusterv1.ClusterList
	if err := r.Client.List(ctx, &clusters, client.InNamespace(object.Namespace)); err != nil {
		return nil, err
	}
	for i, c := range clusters.Items {
		if ref := c.Spec.InfrastructureRef; ref.Kind == infrav1.NutanixClusterKind && ref.Name == object.Name {
			return &clusters.Items[i], nil
		}
	}
	return nil, nil
}

// pausedBy names what pauses a NutanixCluster, if anything does.
func pausedBy(object *infrav1.NutanixCluster, cluster *clusterv1.Cluster) string {
	switch {
	case annotations.HasPaused(object):
		return infrav1.NutanixClusterKind
	case cluster != nil && config.IsPaused(cluster):
		return "Cluster"
	}
	return ""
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
