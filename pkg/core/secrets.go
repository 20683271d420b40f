package core

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/cluster-api/core/setup"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

// cacheOptions are upstream's, which cache only a Cluster's Secrets, less those Secrets' annotations.
func cacheOptions(scheme *runtime.Scheme, namespace string) cache.Options {
	options := setup.ManagerCacheOptions(scheme, name, namespace, syncPeriod)
	for kind, byObject := range options.ByObject {
		if _, ok := kind.(*corev1.Secret); ok {
			byObject.Transform = withoutAnnotations(byObject.Transform)
			options.ByObject[kind] = byObject
		}
	}
	return options
}

// secretMetadataOptions are for watching every Secret, which ClusterResourceSets need.
func secretMetadataOptions(namespace string) cache.Options {
	// An empty name stands for all namespaces.
	return cache.Options{
		DefaultNamespaces: map[string]cache.Config{namespace: {}},
		DefaultTransform:  withoutAnnotations(cache.TransformStripManagedFields()),
	}
}

func addSecretMetadataCache(mgr ctrl.Manager, namespace string) (cache.Cache, error) {
	options := secretMetadataOptions(namespace)
	options.Scheme, options.Mapper, options.HTTPClient = mgr.GetScheme(), mgr.GetRESTMapper(), mgr.GetHTTPClient()
	secrets, err := cache.New(mgr.GetConfig(), options)
	if err != nil {
		return nil, err
	}
	return secrets, mgr.Add(secrets)
}

// withoutAnnotations drops them all, since tools such as kubectl apply copy a Secret's data into one.
func withoutAnnotations(next toolscache.TransformFunc) toolscache.TransformFunc {
	return func(in any) (any, error) {
		if o, ok := in.(metav1.Object); ok {
			o.SetAnnotations(nil)
		}
		return next(in)
	}
}
