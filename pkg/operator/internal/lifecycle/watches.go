package lifecycle

import (
	"context"
	"slices"
	"sync"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	configclient "github.com/openshift/client-go/config/clientset/versioned/typed/config/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/util/workqueue"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/utils/clock"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/source"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/platform"
	"github.com/capibridge/capibridge/pkg/internal/prismhealth"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/plurals"
)

var crdKind = apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition")

// metadataKinds are installed kinds of which the cache holds only the metadata.
var metadataKinds = []schema.GroupVersionKind{
	crdKind,
	corev1.SchemeGroupVersion.WithKind("Service"),
	corev1.SchemeGroupVersion.WithKind("ServiceAccount"),
	networkingv1.SchemeGroupVersion.WithKind("NetworkPolicy"),
	policyv1.SchemeGroupVersion.WithKind("PodDisruptionBudget"),
	rbacv1.SchemeGroupVersion.WithKind("ClusterRole"),
	rbacv1.SchemeGroupVersion.WithKind("ClusterRoleBinding"),
	rbacv1.SchemeGroupVersion.WithKind("Role"),
	rbacv1.SchemeGroupVersion.WithKind("RoleBinding"),
	admissionv1.SchemeGroupVersion.WithKind("MutatingWebhookConfiguration"),
	admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicy"),
	admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicyBinding"),
}

func metadataOf(kind schema.GroupVersionKind) *metav1.PartialObjectMetadata {
	object := &metav1.PartialObjectMetadata{}
	object.SetGroupVersionKind(kind)
	return object
}

// CacheOptions limits the manager's cache to what this controller reads.
func CacheOptions() cache.Options {
	ours := labels.SelectorFromSet(labels.Set{components.ManagedByLabel: components.ManagedBy})
	operatorNamespace := map[string]cache.Config{names.OperatorNamespace: {}}
	both := func() map[string]cache.Config {
		return map[string]cache.Config{names.OperatorNamespace: {}, names.MachineNamespace: {}}
	}
	named := func(name string) cache.ByObject {
		return cache.ByObject{Field: fields.OneTermEqualSelector("metadata.name", name)}
	}
	return cache.Options{
		DefaultNamespaces: map[string]cache.Config{names.MachineNamespace: {}},
		DefaultTransform:  stripUnusedFields,
		ByObject: map[client.Object]cache.ByObject{
			&appsv1.Deployment{}:                            {Namespaces: operatorNamespace},
			&corev1.Pod{}:                                   {Namespaces: operatorNamespace},
			&corev1.Service{}:                               {Namespaces: operatorNamespace},
			&corev1.ServiceAccount{}:                        {Namespaces: operatorNamespace},
			&networkingv1.NetworkPolicy{}:                   {Namespaces: operatorNamespace},
			&policyv1.PodDisruptionBudget{}:                 {Namespaces: operatorNamespace},
			&corev1.ConfigMap{}:                             {Namespaces: both(), Label: ours},
			&rbacv1.Role{}:                                  {Namespaces: both(), Label: ours},
			&rbacv1.RoleBinding{}:                           {Namespaces: both(), Label: ours},
			&rbacv1.ClusterRole{}:                           {Label: ours},
			&rbacv1.ClusterRoleBinding{}:                    {Label: ours},
			&admissionv1.MutatingWebhookConfiguration{}:     {Label: ours},
			&admissionv1.ValidatingAdmissionPolicy{}:        {Label: ours},
			&admissionv1.ValidatingAdmissionPolicyBinding{}: {Label: ours},
			&corev1.Namespace{}:                             named(names.MachineNamespace),
			&apiregistrationv1.APIService{}:                 named(names.PluralNamesAPIService),
			&configv1.ClusterOperator{}:                     named(names.ClusterOperator),
		},
	}
}

func stripUnusedFields(in any) (any, error) {
	// A CRD's field managers tell who installed it.
	if object, ok := in.(metav1.Object); ok && !isComponentCRD(object.GetName()) {
		object.SetManagedFields(nil)
	}
	switch object := in.(type) {
	case *metav1.PartialObjectMetadata:
		// On a CRD, this annotation repeats the whole schema.
		delete(object.Annotations, corev1.LastAppliedConfigAnnotation)
	case *clusterv1.Machine:
		*object = clusterv1.Machine{ObjectMeta: identityOf(object)}
	case *infrav1.NutanixMachine:
		kept := infrav1.NutanixMachine{ObjectMeta: identityOf(object), Spec: infrav1.NutanixMachineSpec{CredentialsSecret: object.Spec.CredentialsSecret}}
		if unavailable := prismhealth.Unavailable(object); unavailable != nil {
			kept.Status.Conditions = []metav1.Condition{*unavailable}
		}
		*object = kept
	}
	return in, nil
}

func identityOf(o metav1.Object) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: o.GetNamespace(), Name: o.GetName(), UID: o.GetUID(), ResourceVersion: o.GetResourceVersion()}
}

// Setup adds the controller to a manager whose cache has CacheOptions.
func Setup(mgr ctrl.Manager, options Options) error {
	openshift, err := configclient.NewForConfigAndClient(mgr.GetConfig(), mgr.GetHTTPClient())
	if err != nil {
		return err
	}
	r := &reconciler{
		Options: options, client: mgr.GetClient(), reader: mgr.GetAPIReader(), clock: clock.RealClock{},
		clusterOperators: openshift.ClusterOperators(), problems: firstSeen{},
		plurals: &plurals.Registrar{Client: mgr.GetClient(), Live: mgr.GetAPIReader(), Clock: clock.RealClock{}},
	}
	c, err := controller.New("lifecycle", mgr, controller.Options{
		Reconciler:  r,
		RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](50*time.Millisecond, 15*time.Second),
	})
	if err != nil {
		return err
	}
	always := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []ctrl.Request {
		return []ctrl.Request{{NamespacedName: singleton}}
	})
	watch := func(objects ...client.Object) error {
		for _, object := range objects {
			relevant := predicate.Funcs{UpdateFunc: affectsStatus, CreateFunc: r.creationMatters, DeleteFunc: r.deletionMatters}
			if err := c.Watch(source.Kind(mgr.GetCache(), object, always, predicate.Predicate(relevant))); err != nil {
				return err
			}
		}
		return nil
	}
	r.watchOwnKinds = sync.OnceValue(func() error {
		// A refused removal goes on when the last object of machineKinds is deleted.
		return watch(&bridgev1.Handover{}, &infrav1.NutanixCluster{}, &clusterv1.Cluster{},
			&clusterv1.MachineDeployment{}, &clusterv1.MachineSet{}, &clusterv1.Machine{}, &infrav1.NutanixMachine{})
	})

	objects := []client.Object{
		&bridgev1.CAPIBridge{}, &configv1.ClusterOperator{}, &configv1.Infrastructure{}, &configv1.Proxy{}, &configv1.APIServer{},
		&configv1.FeatureGate{}, &configv1.ClusterVersion{},
		&appsv1.Deployment{}, &corev1.Pod{}, &corev1.ConfigMap{}, &admissionv1.ValidatingWebhookConfiguration{},
		metadataOf(corev1.SchemeGroupVersion.WithKind("Namespace")), &apiregistrationv1.APIService{},
	}
	for _, kind := range metadataKinds {
		objects = append(objects, metadataOf(kind))
	}
	return watch(objects...)
}

// creationMatters is false for a new machine, which changes nothing that is reported.
func (r *reconciler) creationMatters(e event.CreateEvent) bool {
	return affectsStatusAtAll(e.Object)
}

// deletionMatters is true of any machine while a removal is asked for, since it may be the last.
func (r *reconciler) deletionMatters(e event.DeleteEvent) bool {
	return r.removalAsked.Load() || affectsStatusAtAll(e.Object)
}

func affectsStatusAtAll(object client.Object) bool {
	switch object := object.(type) {
	case *infrav1.NutanixMachine:
		return prismhealth.Unavailable(object) != nil
	case *clusterv1.MachineDeployment, *clusterv1.Machine:
		return false
	}
	return true
}

// affectsStatus drops the updates that come with every machine and change nothing that is reported.
func affectsStatus(e event.UpdateEvent) bool {
	switch after := e.ObjectNew.(type) {
	case *clusterv1.Cluster:
		return clusterNotReadyMessage(e.ObjectOld.(*clusterv1.Cluster)) != clusterNotReadyMessage(after)
	case *configv1.ClusterVersion:
		return e.ObjectOld.(*configv1.ClusterVersion).Status.Desired.Version != after.Status.Desired.Version
	case *bridgev1.Handover:
		before := e.ObjectOld.(*bridgev1.Handover)
		return before.Generation != after.Generation || !slices.Equal(before.Status.Conditions, after.Status.Conditions)
	case *clusterv1.MachineSet:
		return platform.MigratedDomain(e.ObjectOld.(*clusterv1.MachineSet)) != platform.MigratedDomain(after)
	case *infrav1.NutanixMachine:
		before := e.ObjectOld.(*infrav1.NutanixMachine)
		return !slices.Equal(prismhealth.OwnCredentials([]infrav1.NutanixMachine{*before}), prismhealth.OwnCredentials([]infrav1.NutanixMachine{*after}))
	case *clusterv1.MachineDeployment, *clusterv1.Machine:
		return false
	}
	return true
}
