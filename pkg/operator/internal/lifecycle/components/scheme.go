package components

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

var scheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(admissionv1.AddToScheme, apiextensionsv1.AddToScheme,
		appsv1.AddToScheme, corev1.AddToScheme, networkingv1.AddToScheme, policyv1.AddToScheme, rbacv1.AddToScheme)
	utilruntime.Must(builder.AddToScheme(s))
	return s
}()

// SetKind fills in the apiVersion and kind of a built-in object that lacks them.
func SetKind(object runtime.Object) {
	if !object.GetObjectKind().GroupVersionKind().Empty() {
		return
	}
	kinds, _, err := scheme.ObjectKinds(object)
	utilruntime.Must(err)
	object.GetObjectKind().SetGroupVersionKind(kinds[0])
}
