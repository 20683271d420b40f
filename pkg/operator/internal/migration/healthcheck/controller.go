// Package healthcheck translates the Machine API's MachineHealthChecks to
// Cluster API's, because the fence keeps the Machine API from deleting a
// machine that has moved.
package healthcheck

import (
	"context"
	"fmt"
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/handover"
)

var inNamespace = client.InNamespace(names.MachineNamespace)

type reconciler struct{ client client.Client }

// Setup adds the controller to a manager whose cache holds the Machine API's namespace.
func Setup(mgr ctrl.Manager) error {
	r := &reconciler{client: mgr.GetClient()}
	everyCheck := handler.EnqueueRequestsFromMapFunc(r.everyCheck)
	return ctrl.NewControllerManagedBy(mgr).Named("healthcheck").
		For(&mapiv1beta1.MachineHealthCheck{}).
		Watches(&clusterv1.MachineHealthCheck{}, handler.EnqueueRequestsFromMapFunc(source)).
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
// annotation, which holds the name in full.
func source(_ context.Context, o client.Object) []reconcile.Request {
	if name := o.GetAnnotations()[names.HealthCheckLabel]; name != "" {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: o.GetNamespace(), Name: name}}}
	}
	return nil
}

func conditionsChanged(e event.UpdateEvent) bool {
	return !slices.EqualFunc(e.ObjectOld.(*corev1.Node).Status.Conditions, e.ObjectNew.(*corev1.Node).Status.Conditions,
		func(a, b corev1.NodeCondition) bool { return a.Type == b.Type && a.Status == b.Status })
}

func (r *reconciler) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	check := &mapiv1beta1.MachineHealthCheck{}
	err := r.client.Get(ctx, request.NamespacedName, check)
	if client.IgnoreNotFound(err) != nil {
		return reconcile.Result{}, err
	}
	var covered *coverage
	if err == nil && check.DeletionTimestamp.IsZero() && !handover.RemediatesExternally(check) {
		if covered, err = r.coverageOf(ctx, check); err != nil {
			return reconcile.Result{}, err
		}
	}

	translated := &clusterv1.MachineHealthCheck{ObjectMeta: metav1.ObjectMeta{Namespace: request.Namespace, Name: convert.Name(request.Name)}}
	if covered == nil || covered.cluster == "" {
		if err := r.client.Get(ctx, client.ObjectKeyFromObject(translated), translated); err != nil || translated.Labels[names.HealthCheckLabel] == "" {
			return reconcile.Result{}, client.IgnoreNotFound(err)
		}
		return reconcile.Result{}, client.IgnoreNotFound(r.client.Delete(ctx, translated))
	}
	_, err = controllerutil.CreateOrPatch(ctx, r.client, translated, func() error {
		if translated.UID != "" && translated.Labels[names.HealthCheckLabel] == "" {
			return reconcile.TerminalError(fmt.Errorf("an admin's Cluster API MachineHealthCheck named %s stands in for the translation", translated.Name))
		}
		translate(check, covered, translated)
		return nil
	})
	if apierrors.IsAlreadyExists(err) {
		// The cache has not shown the last pass's work yet, and will bring another.
		err = nil
	}
	return reconcile.Result{}, err
}
