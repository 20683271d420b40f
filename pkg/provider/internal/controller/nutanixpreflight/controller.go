// Package nutanixpreflight answers NutanixPreflights, so that a migration can be
// checked against Prism Central by those who have no route to it.
package nutanixpreflight

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/clock"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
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
	workers       = 4
	recheckFailed = 10 * time.Second
)

// Reconciler reconciles NutanixPreflights.
type Reconciler struct {
	Client client.Client
	Config *config.Reader
	Clock  clock.PassiveClock
	// Filter limits the objects that are reconciled.
	Filter config.WatchFilter

	outages vm.Outages
}

// Setup adds the controller to a manager.
func (r *Reconciler) Setup(_ context.Context, mgr ctrl.Manager) error {
	specChanged := builder.WithPredicates(config.OrWatchLabelChanged(predicate.GenerationChangedPredicate{}))
	b := ctrl.NewControllerManagedBy(mgr).
		For(&infrav1.NutanixPreflight{}, specChanged).
		WithOptions(controller.Options{MaxConcurrentReconciles: workers})
	for _, kind := range []client.Object{&clusterv1.Cluster{}, &infrav1.NutanixCluster{}, &infrav1.NutanixFailureDomain{}, &infrav1.NutanixMachineTemplate{}} {
		b = b.Watches(kind, handler.EnqueueRequestsFromMapFunc(r.inSameNamespace), specChanged)
	}
	return r.Config.Watch(b, r.inSameNamespace).Complete(r)
}

func (r *Reconciler) inSameNamespace(ctx context.Context, o client.Object) []ctrl.Request {
	var all infrav1.NutanixPreflightList
	if err := r.Client.List(ctx, &all, client.InNamespace(o.GetNamespace()), client.UnsafeDisableDeepCopy); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot list NutanixPreflights")
	}
	_, isTemplate := o.(*infrav1.NutanixMachineTemplate)
	var requests []ctrl.Request
	for i := range all.Items {
		if !isTemplate || all.Items[i].Spec.TemplateName == o.GetName() {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&all.Items[i])})
		}
	}
	return requests
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	before := &infrav1.NutanixPreflight{}
	if err := r.Client.Get(ctx, req.NamespacedName, before); err != nil {
		r.outages.Forget(req.String())
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if !r.Filter.Selects(before) {
		return ctrl.Result{}, nil
	}
	checks, err := r.check(ctx, before)
	wait := vm.Explain(err)
	if wait == nil && err != nil {
		return ctrl.Result{}, err
	}

	now := r.Clock.Now()
	after := r.Config.UntilIdlePoll()
	if wait = r.outages.Debounce(req.String(), now, wait); wait != nil {
		if wait.Reason == "" {
			return ctrl.Result{RequeueAfter: wait.After}, nil
		}
		checks = noAccess(wait)
	}
	for _, c := range checks {
		if !c.Passed {
			after = recheckFailed
		}
	}

	next := before.DeepCopy()
	next.Status = infrav1.NutanixPreflightStatus{ObservedGeneration: before.Generation, Checks: checks}
	if !equality.Semantic.DeepEqual(before.Status, next.Status) {
		if err := r.Client.Status().Patch(ctx, next, client.MergeFrom(before)); err != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
	}
	return ctrl.Result{RequeueAfter: after}, nil
}
