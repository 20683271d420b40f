// Package healthcheck translates the Machine API's MachineHealthChecks to
// Cluster API's, because the fence keeps the Machine API from deleting a
// machine that has moved.
//
// A check is translated even while it selects no machine of Cluster API's. The plural
// machinehealthchecks reaches the translations, and pausing them all must pause every check.
package healthcheck

import (
	"cmp"
	"context"
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/handover"
	"github.com/capibridge/capibridge/pkg/internal/marks"
)

var inNamespace = client.InNamespace(names.MachineNamespace)

type reconciler struct {
	// client reads from the cache, and live from the API server.
	client client.Client
	live   client.Reader
	events events.EventRecorder
}

// Setup adds the controller to a manager whose cache holds the Machine API's namespace.
func Setup(mgr ctrl.Manager) error {
	r := &reconciler{client: mgr.GetClient(), live: mgr.GetAPIReader(), events: mgr.GetEventRecorder("capibridge")}
	everyCheck := handler.EnqueueRequestsFromMapFunc(r.everyCheck)
	return ctrl.NewControllerManagedBy(mgr).Named("healthcheck").
		For(&mapiv1beta1.MachineHealthCheck{}).
		Watches(&clusterv1.MachineHealthCheck{}, handler.EnqueueRequestsFromMapFunc(source)).
		Watches(&clusterv1.Cluster{}, everyCheck, builder.WithPredicates(predicate.LabelChangedPredicate{})).
		Watches(&mapiv1beta1.MachineSet{}, everyCheck, builder.WithPredicates(predicate.Funcs{UpdateFunc: func(event.UpdateEvent) bool { return false }})).
		Watches(&mapiv1beta1.Machine{}, everyCheck).
		Watches(&clusterv1.Machine{}, everyCheck, builder.WithPredicates(predicate.Or(predicate.LabelChangedPredicate{}, predicate.AnnotationChangedPredicate{}))).
		Watches(&corev1.Node{}, everyCheck, builder.WithPredicates(predicate.Funcs{UpdateFunc: conditionsChanged})).
		Complete(r)
}

func (r *reconciler) everyCheck(ctx context.Context, _ client.Object) []reconcile.Request {
	var checks mapiv1beta1.MachineHealthCheckList
	if err := r.client.List(ctx, &checks, inNamespace, client.UnsafeDisableDeepCopy); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Listing MachineHealthChecks")
	}
	var requests []reconcile.Request
	for i := range checks.Items {
		requests = append(requests, reconcile.Request{NamespacedName: client.ObjectKeyFromObject(&checks.Items[i])})
	}
	return requests
}

// source finds what a translation came from. The label has the same key as the
// annotation, which holds the name in full. Any other check may be in a translation's way.
func source(_ context.Context, o client.Object) []reconcile.Request {
	name := cmp.Or(o.GetAnnotations()[names.HealthCheckLabel], o.GetName())
	return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: o.GetNamespace(), Name: name}}}
}

func conditionsChanged(e event.UpdateEvent) bool {
	return !slices.EqualFunc(e.ObjectOld.(*corev1.Node).Status.Conditions, e.ObjectNew.(*corev1.Node).Status.Conditions,
		func(a, b corev1.NodeCondition) bool { return a.Type == b.Type && a.Status == b.Status })
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	err := r.sync(ctx, request.Name)
	if apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err) {
		// The cache has not shown someone's write yet, and will bring another pass.
		err = nil
	}
	return reconcile.Result{}, err
}

func (r *reconciler) sync(ctx context.Context, name string) error {
	check, translated, err := read(ctx, r.client, name)
	if err == nil && check != nil && isTranslation(translated) && !pauseSettled(check, translated) {
		// A cache that has only one of the operator's two writes would have it lift a pause.
		check, translated, err = read(ctx, r.live, name)
	}
	switch {
	case err != nil:
		return err
	case check == nil:
		return r.remove(ctx, translated)
	case translated != nil && !isTranslation(translated):
		r.events.Eventf(check, nil, corev1.EventTypeWarning, "NotTranslated", "Translate",
			"machinehealthcheck.cluster.x-k8s.io/%s is not capibridge's, and stands in for the copy of this check: edit and pause it separately, or delete it", translated.Name)
		return r.showPools(ctx, check, nil)
	case translated != nil:
		if err := r.passPauseOn(ctx, check, translated); err != nil {
			return err
		}
	}
	if handover.RemediatesExternally(check) {
		if err := r.remove(ctx, translated); err != nil {
			return err
		}
		return r.showPools(ctx, check, nil)
	}
	covered, err := r.coverageOf(ctx, check)
	if err != nil || covered == nil {
		return err
	}
	if err := r.write(ctx, check, covered, translated); err != nil {
		return err
	}
	return r.showPools(ctx, check, covered.pools)
}

// read returns a check and whatever has its translation's name. Each is nil if there is none.
func read(ctx context.Context, from client.Reader, name string) (*mapiv1beta1.MachineHealthCheck, *clusterv1.MachineHealthCheck, error) {
	check, translated := &mapiv1beta1.MachineHealthCheck{}, &clusterv1.MachineHealthCheck{}
	if err := from.Get(ctx, client.ObjectKey{Namespace: names.MachineNamespace, Name: name}, check); client.IgnoreNotFound(err) != nil {
		return nil, nil, err
	} else if err != nil || marks.Deleting(check) {
		check = nil
	}
	if err := from.Get(ctx, client.ObjectKey{Namespace: names.MachineNamespace, Name: convert.Name(name)}, translated); err != nil {
		return check, nil, client.IgnoreNotFound(err)
	}
	return check, translated, nil
}

func isTranslation(check *clusterv1.MachineHealthCheck) bool {
	return check != nil && check.Labels[names.HealthCheckLabel] != ""
}

// remove and write are conditional, so that neither loses a pause that the cache has not shown yet.
func (r *reconciler) remove(ctx context.Context, translated *clusterv1.MachineHealthCheck) error {
	if !isTranslation(translated) {
		return nil
	}
	return client.IgnoreNotFound(r.client.Delete(ctx, translated, client.Preconditions{ResourceVersion: &translated.ResourceVersion}))
}

func (r *reconciler) write(ctx context.Context, check *mapiv1beta1.MachineHealthCheck, covered *coverage, translated *clusterv1.MachineHealthCheck) error {
	if translated == nil {
		translated = &clusterv1.MachineHealthCheck{ObjectMeta: metav1.ObjectMeta{Namespace: check.Namespace, Name: convert.Name(check.Name)}}
		translate(check, covered, translated)
		return r.client.Create(ctx, translated)
	}
	before := translated.DeepCopy()
	if translate(check, covered, translated); equality.Semantic.DeepEqual(before, translated) {
		return nil
	}
	return r.client.Patch(ctx, translated, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{}))
}
