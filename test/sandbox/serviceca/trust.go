package serviceca

import (
	"context"
	"errors"

	configv1 "github.com/openshift/api/config/v1"
	corev1 "k8s.io/api/core/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"
)

const (
	// TrustLabel asks for the cluster's trusted CAs in a ConfigMap, under TrustKey.
	TrustLabel = "config.openshift.io/inject-trusted-cabundle"
	// TrustKey holds a bundle of trusted CAs.
	TrustKey = "ca-bundle.crt"
	// ConfigNamespace holds the ConfigMap that the Proxy names as trustedCA.
	ConfigNamespace = "openshift-config"
)

type trust struct {
	client client.Client
	system string
}

// SetupTrust adds the trusted-CA injector to a manager. It injects system, which
// stands for the public roots, followed by the Proxy's trustedCA.
func SetupTrust(mgr ctrl.Manager, system []byte) error {
	all := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []ctrl.Request { return []ctrl.Request{{}} })
	return ctrl.NewControllerManagedBy(mgr).Named("trusted-ca").
		Watches(&corev1.ConfigMap{}, all).Watches(&configv1.Proxy{}, all).
		Complete(&trust{client: mgr.GetClient(), system: string(system)})
}

func (t *trust) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	var (
		proxy   configv1.Proxy
		user    corev1.ConfigMap
		targets corev1.ConfigMapList
	)
	if err := errors.Join(
		client.IgnoreNotFound(t.client.Get(ctx, client.ObjectKey{Name: "cluster"}, &proxy)),
		client.IgnoreNotFound(t.client.Get(ctx, client.ObjectKey{Namespace: ConfigNamespace, Name: proxy.Spec.TrustedCA.Name}, &user)),
		t.client.List(ctx, &targets, client.MatchingLabels{TrustLabel: "true"}),
	); err != nil {
		return ctrl.Result{}, err
	}
	var errs []error
	for i := range targets.Items {
		if target := &targets.Items[i]; setKey(target, TrustKey, t.system+user.Data[TrustKey]) {
			errs = append(errs, client.IgnoreNotFound(t.client.Update(ctx, target, client.FieldOwner("cluster-network-operator"))))
		}
	}
	return ctrl.Result{}, errors.Join(errs...)
}
