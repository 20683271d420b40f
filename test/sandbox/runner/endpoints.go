package runner

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// endpoints publishes the ready pods behind each aggregated API, which the API server takes to be
// down without them. Kubernetes' own controller would need pods that have addresses.
type endpoints struct{ client client.Client }

func setupEndpoints(mgr ctrl.Manager) error {
	e := endpoints{mgr.GetClient()}
	beside := handler.EnqueueRequestsFromMapFunc(e.servedBeside)
	return ctrl.NewControllerManagedBy(mgr).Named("endpoints").
		For(&apiregistrationv1.APIService{}).Watches(&corev1.Pod{}, beside).Watches(&corev1.Service{}, beside).
		Complete(reconcile.AsReconciler(e.client, e))
}

func (e endpoints) servedBeside(ctx context.Context, object client.Object) (requests []ctrl.Request) {
	var apis apiregistrationv1.APIServiceList
	if err := e.client.List(ctx, &apis, client.UnsafeDisableDeepCopy); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Listing APIServices")
	}
	for _, api := range apis.Items {
		if api.Spec.Service != nil && api.Spec.Service.Namespace == object.GetNamespace() {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKey{Name: api.Name}})
		}
	}
	return requests
}

func (e endpoints) Reconcile(ctx context.Context, api *apiregistrationv1.APIService) (ctrl.Result, error) {
	if api.Spec.Service == nil {
		return ctrl.Result{}, nil
	}
	service, pods := &corev1.Service{}, &corev1.PodList{}
	if err := e.client.Get(ctx, client.ObjectKey{Namespace: api.Spec.Service.Namespace, Name: api.Spec.Service.Name}, service); err != nil || len(service.Spec.Selector) == 0 {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if err := e.client.List(ctx, pods, client.InNamespace(service.Namespace), client.MatchingLabels(service.Spec.Selector)); err != nil {
		return ctrl.Result{}, err
	}
	slice := &discoveryv1.EndpointSlice{ObjectMeta: metav1.ObjectMeta{Namespace: service.Namespace, Name: service.Name}}
	_, err := controllerutil.CreateOrUpdate(ctx, e.client, slice, func() error {
		slice.Labels, slice.AddressType = map[string]string{discoveryv1.LabelServiceName: service.Name}, discoveryv1.AddressTypeIPv4
		slice.Ports, slice.Endpoints = nil, nil
		for _, port := range service.Spec.Ports {
			slice.Ports = append(slice.Ports, discoveryv1.EndpointPort{Name: &port.Name, Port: &port.Port, Protocol: &port.Protocol})
		}
		for _, pod := range pods.Items {
			if serves(&pod) {
				// A slice may hold no loopback address. Nothing dials these: the API server uses the cluster IP.
				slice.Endpoints = append(slice.Endpoints, discoveryv1.Endpoint{Addresses: []string{fmt.Sprintf("192.0.2.%d", len(slice.Endpoints)+1)}})
			}
		}
		return controllerutil.SetControllerReference(service, slice, e.client.Scheme())
	})
	return ctrl.Result{}, err
}

func serves(pod *corev1.Pod) bool {
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodReady {
			return c.Status == corev1.ConditionTrue && pod.DeletionTimestamp == nil
		}
	}
	return false
}
