// Package nutanixpreflight answers NutanixPreflights, so that a migration or a template
// can be checked against Prism Central by those who have no route to it.
package nutanixpreflight

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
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
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

const (
	workers = 4
	// Every preflight is checked at the same edges of these slots, so that all share each look-up.
	// One is reused for 30 s, so a removal shows within that, a passingSlot, and a failingSlot to confirm it.
	passingSlot = account.IdleSlot / 4
	failingSlot = account.IdleSlot / 8
	// accessLife is how long a login vouches for the credentials.
	accessLife = 30 * time.Second
	// unchanging is the life of a result that is about one version of an object.
	unchanging = time.Duration(math.MaxInt64)
	// afterConflict gives the cache time to catch up.
	afterConflict = 200 * time.Millisecond
)

// Reconciler reconciles NutanixPreflights.
type Reconciler struct {
	Client client.Client
	Config *config.Reader
	Clock  clock.PassiveClock
	// Filter limits the objects that are reconciled.
	Filter config.WatchFilter

	outages  vm.Outages
	doubts   doubts
	logins   memo[*account.Account]
	userData memo[secretVersion]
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
		r.doubts.forget(req.NamespacedName)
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
	if wait = r.outages.Debounce(req.String(), now, wait); wait != nil {
		if wait.Reason == "" {
			return ctrl.Result{RequeueAfter: wait.After}, nil
		}
		checks = noAccess(wait)
	}
	if failing(checks) && before.Status.ObservedGeneration == before.Generation && !failing(before.Status.Checks) {
		if left := r.doubts.hold(req.NamespacedName, now); left > 0 {
			return ctrl.Result{RequeueAfter: left}, nil
		}
	}

	next := before.DeepCopy()
	next.Status = infrav1.NutanixPreflightStatus{ObservedGeneration: before.Generation, Checks: checks}
	if !equality.Semantic.DeepEqual(before.Status, next.Status) {
		// Without the lock, the answer could land on a new preflight of the same name and generation.
		err := r.Client.Status().Patch(ctx, next, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
		if apierrors.IsConflict(err) {
			return ctrl.Result{RequeueAfter: afterConflict}, nil
		} else if err != nil {
			return ctrl.Result{}, client.IgnoreNotFound(err)
		}
	}
	r.doubts.forget(req.NamespacedName)
	slot := passingSlot
	if failing(checks) {
		slot = failingSlot
	}
	return ctrl.Result{RequeueAfter: cmp.Or(r.Config.UntilIdlePoll()%slot, slot)}, nil
}

func failing(checks []infrav1.NutanixPreflightCheck) bool {
	return slices.ContainsFunc(checks, func(c infrav1.NutanixPreflightCheck) bool { return !c.Passed })
}
