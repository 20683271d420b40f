package lifecycle

import (
	"context"
	"errors"
	"slices"
	"strconv"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

// apply makes one object what it should be, and says what it is waiting for, if
// anything. It replaces the object where a patch would merge, so that a field
// someone added, such as a condition that disarms the fence, is drift too.
func (r *reconciler) apply(ctx context.Context, e *entry, c components.Component) (string, error) {
	cached := r.empty(e.gvk())
	if slices.Contains(metadataKinds, e.gvk()) {
		cached = metadataOf(e.gvk())
	}
	if err := r.client.Get(ctx, e.key(), cached); err == nil && e.upToDate(c, cached) {
		return notReadyReason(cached), nil
	}

	live := r.empty(e.gvk())
	err := r.reader.Get(ctx, e.key(), live)
	switch {
	case apierrors.IsNotFound(err):
		ctrl.LoggerFrom(ctx).Info("Creating", "object", e.String())
		live = c.Object.DeepCopyObject().(client.Object)
		err = r.client.Create(ctx, live)
	case err != nil:
	case e.Kind == crdKind.Kind && !isOurCRD(live, e):
		err = errors.New("someone else installed it")
	case !e.upToDate(c, live):
		live, err = r.replace(ctx, e, c.Object, live)
	}
	if err != nil {
		return "", err
	}
	wait := notReadyReason(live)
	e.UID = live.GetUID()
	// The cache holds only a CRD's metadata. Leaving its entry incomplete has the next reconcile read its status again.
	if e.Kind != crdKind.Kind || wait == "" {
		e.Digest, e.Revision = c.Digest, revision(live)
	}
	return wait, nil
}

func (r *reconciler) empty(kind schema.GroupVersionKind) client.Object {
	// Every component's kind is in the scheme.
	object, _ := r.client.Scheme().New(kind)
	return object.(client.Object)
}

func (r *reconciler) replace(ctx context.Context, e *entry, want, live client.Object) (client.Object, error) {
	updated := merge(want, live)
	if equality.Semantic.DeepEqual(updated, live) {
		return live, nil
	}
	ctrl.LoggerFrom(ctx).Info("Updating", "object", e.String())
	if roleRef(updated) == roleRef(live) {
		return updated, r.client.Update(ctx, updated)
	}
	// A binding's role cannot be changed.
	if err := r.client.Delete(ctx, live); err != nil {
		return nil, err
	}
	updated = want.DeepCopyObject().(client.Object)
	return updated, r.client.Create(ctx, updated)
}

// upToDate says whether the component and the object are both as they were when last applied.
func (e *entry) upToDate(c components.Component, live client.Object) bool {
	return e.Digest == c.Digest && e.UID == live.GetUID() && e.Revision == revision(live) &&
		includes(live.GetLabels(), c.Object.GetLabels()) && includes(live.GetAnnotations(), c.Object.GetAnnotations())
}

// revision changes whenever anything but an object's metadata or status does.
func revision(object client.Object) string {
	if generation := object.GetGeneration(); generation > 0 {
		return strconv.FormatInt(generation, 10)
	}
	return object.GetResourceVersion()
}

func includes(all, some map[string]string) bool {
	for key, value := range some {
		if got, ok := all[key]; !ok || got != value {
			return false
		}
	}
	return true
}

func notReadyReason(object client.Object) string {
	switch object := object.(type) {
	case *appsv1.Deployment:
		return rolloutPending(object)
	case *apiextensionsv1.CustomResourceDefinition:
		if !apihelpers.IsCRDConditionTrue(object, apiextensionsv1.Established) {
			return object.Name + " is not established"
		}
	}
	return ""
}

func roleRef(object client.Object) rbacv1.RoleRef {
	switch binding := object.(type) {
	case *rbacv1.RoleBinding:
		return binding.RoleRef
	case *rbacv1.ClusterRoleBinding:
		return binding.RoleRef
	}
	return rbacv1.RoleRef{}
}

// merge returns want, with what other controllers rightly keep in live.
func merge(want, live client.Object) client.Object {
	out := want.DeepCopyObject().(client.Object)
	out.GetObjectKind().SetGroupVersionKind(live.GetObjectKind().GroupVersionKind())
	objectMeta := func(o client.Object) *metav1.ObjectMeta {
		return o.(metav1.ObjectMetaAccessor).GetObjectMeta().(*metav1.ObjectMeta)
	}
	objectMeta(live).DeepCopyInto(objectMeta(out))
	out.SetLabels(labels.Merge(live.GetLabels(), want.GetLabels()))
	out.SetAnnotations(labels.Merge(live.GetAnnotations(), want.GetAnnotations()))

	switch out := out.(type) {
	case *corev1.ConfigMap:
		out.Data = live.(*corev1.ConfigMap).Data
	case *corev1.ServiceAccount:
		account := live.(*corev1.ServiceAccount)
		out.Secrets, out.ImagePullSecrets = account.Secrets, account.ImagePullSecrets
	case *appsv1.Deployment:
		// Undoing "oc rollout restart" would restart the pod again.
		const restartedAt = "kubectl.kubernetes.io/restartedAt"
		if when, ok := live.(*appsv1.Deployment).Spec.Template.Annotations[restartedAt]; ok {
			metav1.SetMetaDataAnnotation(&out.Spec.Template.ObjectMeta, restartedAt, when)
		}
	case *admissionv1.MutatingWebhookConfiguration:
		if hooks := live.(*admissionv1.MutatingWebhookConfiguration).Webhooks; len(hooks) > 0 {
			for i := range out.Webhooks {
				out.Webhooks[i].ClientConfig.CABundle = hooks[0].ClientConfig.CABundle
			}
		}
	case *admissionv1.ValidatingWebhookConfiguration:
		if hooks := live.(*admissionv1.ValidatingWebhookConfiguration).Webhooks; len(hooks) > 0 {
			for i := range out.Webhooks {
				out.Webhooks[i].ClientConfig.CABundle = hooks[0].ClientConfig.CABundle
			}
		}
	case *apiextensionsv1.CustomResourceDefinition:
		crd := live.(*apiextensionsv1.CustomResourceDefinition)
		apiextensionsv1.SetObjectDefaults_CustomResourceDefinition(out)
		out.Status = crd.Status
		if to, from := out.Spec.Conversion.Webhook, crd.Spec.Conversion; to != nil && from != nil && from.Webhook != nil {
			to.ClientConfig.CABundle = from.Webhook.ClientConfig.CABundle
		}
	}
	return out
}
