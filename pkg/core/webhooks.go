package core

import (
	"context"
	"errors"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/cluster-api/core/webhooks/admission"
	"sigs.k8s.io/cluster-api/core/webhooks/conversion"
	ctrl "sigs.k8s.io/controller-runtime"
)

// addWebhooks serves defaulting, validation and conversion for the kinds that are installed.
func addWebhooks(mgr ctrl.Manager, workloads admission.ClusterCacheReader) (err error) {
	// A reference in v1beta1 has a version, which the stored form lacks.
	conversion.SetAPIVersionGetter(func(_ context.Context, kind schema.GroupKind) (string, error) {
		mapping, err := mgr.GetRESTMapper().RESTMapping(kind)
		if err != nil {
			return "", err
		}
		return mapping.GroupVersionKind.GroupVersion().String(), nil
	})
	for _, hook := range []interface{ SetupWebhookWithManager(ctrl.Manager) error }{
		&admission.Cluster{Client: mgr.GetClient(), ClusterCacheReader: workloads},
		&admission.ClusterResourceSet{}, &admission.ClusterResourceSetBinding{},
		&admission.MachineDeployment{}, &admission.MachineSet{}, &admission.Machine{},
		&admission.MachineDrainRule{}, &admission.MachineHealthCheck{}, &admission.MachinePool{},
	} {
		err = errors.Join(err, hook.SetupWebhookWithManager(mgr))
	}
	return err
}
