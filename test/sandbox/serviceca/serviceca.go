// Package serviceca simulates the two OpenShift operators that hand out trust:
// service-ca, and the network operator's injection of the cluster's trusted CAs.
package serviceca

import (
	"bytes"
	"context"
	"errors"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/capibridge/capibridge/test/sandbox/pki"
)

// service-ca's annotations.
const (
	// SecretAnnotation on a Service names the Secret to put its certificate in.
	SecretAnnotation = "service.beta.openshift.io/serving-cert-secret-name"
	// InjectAnnotation asks for the CA in a webhook configuration, a CRD, an APIService or a ConfigMap.
	InjectAnnotation = "service.beta.openshift.io/inject-cabundle"
	// OriginAnnotation on a Secret names the Service that it was issued for.
	OriginAnnotation = "service.beta.openshift.io/originating-service-name"
)

const fieldOwner = client.FieldOwner("service-ca-operator")

// Setup adds service-ca to a manager.
func Setup(mgr ctrl.Manager, ca *pki.CA) error {
	c := mgr.GetClient()
	// set says whether it changed the bundle.
	set := func(bundle *[]byte) bool {
		changed := !bytes.Equal(*bundle, ca.Cert)
		*bundle = ca.Cert
		return changed
	}
	return errors.Join(
		ctrl.NewControllerManagedBy(mgr).Named("serving-cert").For(&corev1.Service{}).Owns(&corev1.Secret{}).
			Complete(reconcile.AsReconciler(c, &issuer{client: c, ca: ca})),
		inject(mgr, &admissionv1.ValidatingWebhookConfiguration{}, func(o *admissionv1.ValidatingWebhookConfiguration) (changed bool) {
			for i := range o.Webhooks {
				changed = set(&o.Webhooks[i].ClientConfig.CABundle) || changed
			}
			return changed
		}),
		inject(mgr, &admissionv1.MutatingWebhookConfiguration{}, func(o *admissionv1.MutatingWebhookConfiguration) (changed bool) {
			for i := range o.Webhooks {
				changed = set(&o.Webhooks[i].ClientConfig.CABundle) || changed
			}
			return changed
		}),
		inject(mgr, &apiextensionsv1.CustomResourceDefinition{}, func(o *apiextensionsv1.CustomResourceDefinition) bool {
			conversion := o.Spec.Conversion
			return conversion != nil && conversion.Webhook != nil && set(&conversion.Webhook.ClientConfig.CABundle)
		}),
		inject(mgr, &apiregistrationv1.APIService{}, func(o *apiregistrationv1.APIService) bool { return set(&o.Spec.CABundle) }),
		inject(mgr, &corev1.ConfigMap{}, func(o *corev1.ConfigMap) bool { return setKey(o, "service-ca.crt", string(ca.Cert)) }),
	)
}

type issuer struct {
	client client.Client
	ca     *pki.CA
}

// Reconcile issues a certificate if the Secret is missing. As on OpenShift, deleting the Secret rotates it.
func (i *issuer) Reconcile(ctx context.Context, service *corev1.Service) (ctrl.Result, error) {
	key := client.ObjectKey{Namespace: service.Namespace, Name: service.Annotations[SecretAnnotation]}
	if key.Name == "" || service.DeletionTimestamp != nil {
		return ctrl.Result{}, nil
	}
	if err := i.client.Get(ctx, key, &corev1.Secret{}); !apierrors.IsNotFound(err) {
		return ctrl.Result{}, err
	}
	host := service.Name + "." + service.Namespace + ".svc"
	pair, err := i.ca.Server(host, host+".cluster.local")
	if err != nil {
		return ctrl.Result{}, err
	}
	secret := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: key.Namespace, Name: key.Name, Annotations: map[string]string{OriginAnnotation: service.Name}},
		Type:       corev1.SecretTypeTLS,
		Data:       map[string][]byte{corev1.TLSCertKey: pair.Cert, corev1.TLSPrivateKeyKey: pair.Key},
	}
	if err := controllerutil.SetControllerReference(service, secret, i.client.Scheme()); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{}, client.IgnoreAlreadyExists(i.client.Create(ctx, secret, fieldOwner))
}

// injector applies edit, which says whether it changed anything.
type injector[T client.Object] struct {
	client client.Client
	edit   func(T) bool
}

func inject[T client.Object](mgr ctrl.Manager, kind T, edit func(T) bool) error {
	asked := predicate.NewPredicateFuncs(func(o client.Object) bool { return o.GetAnnotations()[InjectAnnotation] == "true" })
	return ctrl.NewControllerManagedBy(mgr).For(kind, builder.WithPredicates(asked)).
		Complete(reconcile.AsReconciler(mgr.GetClient(), &injector[T]{client: mgr.GetClient(), edit: edit}))
}

func (i *injector[T]) Reconcile(ctx context.Context, object T) (ctrl.Result, error) {
	before := object.DeepCopyObject().(client.Object)
	if !i.edit(object) {
		return ctrl.Result{}, nil
	}
	return ctrl.Result{}, client.IgnoreNotFound(i.client.Patch(ctx, object, client.StrategicMergeFrom(before), fieldOwner))
}

func setKey(configMap *corev1.ConfigMap, key, value string) (changed bool) {
	if configMap.Data[key] == value {
		return false
	}
	if configMap.Data == nil {
		configMap.Data = map[string]string{}
	}
	configMap.Data[key] = value
	return true
}
