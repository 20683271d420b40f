// Package pools turns each of CAPIBridge's worker pools into MachineDeployments,
// once. From then on they are the admin's.
package pools

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/platform"
	"github.com/capibridge/capibridge/pkg/internal/workerpool"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

const (
	// createdAnnotation lists, on the Cluster, the pools that were created. The
	// status says so too, but a restore loses that, and would bring back deleted pools.
	createdAnnotation = "capibridge.openshift.io/created-worker-pools"
	// poolAnnotation names, on a MachineDeployment, the pool that it came from.
	poolAnnotation = "capibridge.openshift.io/worker-pool"
)

// Grants returns what the controller needs.
func Grants() components.Grants {
	rule := components.Rule
	return components.Grants{
		Cluster: []rbacv1.PolicyRule{
			rule(configv1.GroupName, "infrastructures", "list watch"),
			rule(bridgev1.GroupVersion.Group, "capibridges", "list watch"),
			rule(bridgev1.GroupVersion.Group, "capibridges/status", "patch"),
		},
		MachineNamespace: []rbacv1.PolicyRule{
			rule(clusterv1.GroupVersion.Group, "clusters", "get list watch patch"),
			rule(clusterv1.GroupVersion.Group, "machinedeployments", "get create"),
			rule(clusterv1.GroupVersion.Group, "machinehealthchecks", "create"),
			rule(infrav1.GroupVersion.Group, "nutanixclusters", "list watch"),
			rule(infrav1.GroupVersion.Group, "nutanixmachinetemplates", "create"),
		},
	}
}

type reconciler struct {
	client client.Client
	reader client.Reader
}

// Setup adds the controller to a manager whose cache holds the machines' namespace.
func Setup(mgr ctrl.Manager) error {
	always := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []ctrl.Request { return []ctrl.Request{{}} })
	return ctrl.NewControllerManagedBy(mgr).Named("pools").
		WithOptions(controller.Options{RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](100*time.Millisecond, 10*time.Second)}).
		Watches(&bridgev1.CAPIBridge{}, always).
		Watches(&configv1.Infrastructure{}, always).
		Watches(&infrav1.NutanixCluster{}, always).
		Watches(&clusterv1.Cluster{}, always, builder.WithPredicates(predicate.GenerationChangedPredicate{})).
		Complete(&reconciler{client: mgr.GetClient(), reader: mgr.GetAPIReader()})
}

func (r *reconciler) Reconcile(ctx context.Context, _ ctrl.Request) (result ctrl.Result, _ error) {
	infra, config := &configv1.Infrastructure{}, &bridgev1.CAPIBridge{}
	key := client.ObjectKey{Name: names.Config}
	if err := errors.Join(r.client.Get(ctx, key, infra), r.client.Get(ctx, key, config)); err != nil {
		return result, client.IgnoreNotFound(err)
	}
	p := platform.Resolve(infra, config)

	before := config.DeepCopy()
	config.Status.WorkerPools = nil
	var errs []error
	for _, pool := range config.Spec.WorkerPools {
		status := bridgev1.WorkerPoolStatus{Name: pool.Name, State: bridgev1.WorkerPoolCreated}
		if !slices.Contains(before.Status.WorkerPools, status) {
			var err error
			if status.State, status.Message, err = r.create(ctx, p, config, pool); err != nil {
				status.State, status.Message, errs = bridgev1.WorkerPoolWaiting, err.Error(), append(errs, err)
			}
		}
		if status.State == bridgev1.WorkerPoolInvalid {
			// A MachineDeployment that is in the way may go.
			result.RequeueAfter = time.Minute
		}
		config.Status.WorkerPools = append(config.Status.WorkerPools, status)
	}
	if !slices.Equal(before.Status.WorkerPools, config.Status.WorkerPools) {
		errs = append(errs, r.client.Status().Patch(ctx, config, client.MergeFrom(before)))
	}
	if err := errors.Join(errs...); err != nil {
		return ctrl.Result{}, err
	}
	return result, nil
}

func (r *reconciler) create(ctx context.Context, p platform.Platform, config *bridgev1.CAPIBridge, pool bridgev1.WorkerPool) (bridgev1.WorkerPoolState, string, error) {
	cluster := &clusterv1.Cluster{}
	key := client.ObjectKey{Namespace: names.MachineNamespace, Name: p.Name()}
	if err := r.reader.Get(ctx, key, cluster); err != nil {
		return bridgev1.WorkerPoolWaiting, "the Cluster API Cluster does not exist yet", client.IgnoreNotFound(err)
	}
	created := strings.Fields(cluster.Annotations[createdAnnotation])
	if slices.Contains(created, pool.Name) {
		return bridgev1.WorkerPoolCreated, "", nil
	}

	nutanix := &infrav1.NutanixCluster{}
	if err := r.client.Get(ctx, key, nutanix); client.IgnoreNotFound(err) != nil {
		return "", "", err
	}
	sets, invalid := workerpool.Sets(pool, config.Spec.Prism, p.Infrastructure)
	var faults string
	if invalid != nil {
		faults = "correct the pool, or its defaults in spec.prism, in capibridge/cluster: " + strings.ReplaceAll(invalid.Error(), "\n", "; ")
	}
	// An admin who is still filling in Prism's settings hears of all that is missing, and is not told that anything is broken.
	if waiting := waitingFor(p, config, nutanix); waiting != "" {
		return bridgev1.WorkerPoolWaiting, strings.TrimSuffix(waiting+". Also "+faults, ". Also "), nil
	}
	if faults != "" {
		return bridgev1.WorkerPoolInvalid, faults, nil
	}
	if refusal, err := r.createSets(ctx, pool, sets); refusal != "" || err != nil {
		return bridgev1.WorkerPoolInvalid, refusal, err
	}

	before := cluster.DeepCopy()
	metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, createdAnnotation, strings.Join(append(created, pool.Name), " "))
	return bridgev1.WorkerPoolCreated, "", r.client.Patch(ctx, cluster, client.MergeFrom(before))
}

func waitingFor(p platform.Platform, config *bridgev1.CAPIBridge, nutanix *infrav1.NutanixCluster) string {
	prism := meta.FindStatusCondition(nutanix.Status.Conditions, infrav1.PrismCentralAvailableCondition)
	switch {
	case config.Spec.ManagementState == bridgev1.Removed:
		return "spec.managementState is Removed"
	case p.Unconfigured != "":
		return p.Unconfigured
	case prism == nil:
		return "the provider has not checked Prism's settings yet"
	case prism.Reason == infrav1.NotConfiguredReason || prism.Reason == infrav1.CredentialsMissingReason:
		return prism.Message
	}
	return ""
}

// createSets creates all of a pool's objects, or none and says why not.
func (r *reconciler) createSets(ctx context.Context, pool bridgev1.WorkerPool, sets []*convert.Set) (string, error) {
	var objects []client.Object
	for _, set := range sets {
		existing := &clusterv1.MachineDeployment{}
		switch err := r.reader.Get(ctx, client.ObjectKeyFromObject(set.Deployment), existing); {
		case apierrors.IsNotFound(err):
			metav1.SetMetaDataAnnotation(&set.Deployment.ObjectMeta, poolAnnotation, pool.Name)
			// The MachineDeployment comes last, as it says that the rest is there.
			if check := workerpool.HealthCheck(set.Deployment, pool.HealthCheck, nil); check != nil {
				objects = append(objects, check)
			}
			objects = append(objects, set.Template, set.Deployment)
		case err != nil:
			return "", err
		case existing.Annotations[poolAnnotation] != pool.Name:
			return fmt.Sprintf("machinedeployment/%s exists already: give the pool another name", existing.Name), nil
		}
	}
	for _, options := range [][]client.CreateOption{{client.DryRunAll}, nil} {
		for _, object := range objects {
			err := client.IgnoreAlreadyExists(r.client.Create(ctx, object.DeepCopyObject().(client.Object), options...))
			if apierrors.IsInvalid(err) {
				return err.Error(), nil
			} else if err != nil {
				return "", err
			}
		}
	}
	return "", nil
}
