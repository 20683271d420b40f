// Package cluster keeps the Cluster API Cluster that stands for this OpenShift
// cluster, and all that core and the provider need beside it.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/utils/clock"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/bootimage"
	"github.com/capibridge/capibridge/pkg/internal/platform"
	"github.com/capibridge/capibridge/pkg/internal/workerpool"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

// resync covers what is not watched: the token's age and account, and the boot image's address.
const resync = time.Minute

// Grants returns what the controller needs.
func Grants() components.Grants {
	rule := components.Rule
	const keep = "list watch create update"
	return components.Grants{
		Cluster: []rbacv1.PolicyRule{
			rule("", "configmaps", "get", bootimage.ConfigMap.Name),
			rule(configv1.GroupName, "infrastructures", "list watch"),
			rule(bridgev1.GroupVersion.Group, "capibridges", "list watch"),
		},
		OperatorNamespace: []rbacv1.PolicyRule{
			rule("", "serviceaccounts", "get", components.WorkloadServiceAccount),
			rule("", "serviceaccounts/token", "create", components.WorkloadServiceAccount),
		},
		MachineNamespace: []rbacv1.PolicyRule{
			rule("", "secrets", "get "+keep),
			rule(bridgev1.GroupVersion.Group, "externalcontrolplanes", keep),
			rule(clusterv1.GroupVersion.Group, "clusters", keep),
			rule(clusterv1.GroupVersion.Group, "machinedeployments machines", "list"),
			rule(clusterv1.GroupVersion.Group, "machinesets", "list watch"),
			rule(infrav1.GroupVersion.Group, "nutanixclusters", keep),
			rule(infrav1.GroupVersion.Group, "nutanixfailuredomains", keep+" delete"),
		},
	}
}

type reconciler struct {
	client client.Client
	// reader reaches what is outside the cache's namespace.
	reader    client.Reader
	apiServer *rest.Config
	clock     clock.PassiveClock
}

// Setup adds the controller to a manager whose cache holds the machines' namespace.
func Setup(mgr ctrl.Manager) error {
	r := &reconciler{client: mgr.GetClient(), reader: mgr.GetAPIReader(), apiServer: mgr.GetConfig(), clock: clock.RealClock{}}
	always := handler.EnqueueRequestsFromMapFunc(func(context.Context, client.Object) []ctrl.Request { return []ctrl.Request{{}} })
	edited := builder.WithPredicates(predicate.Or[client.Object](predicate.GenerationChangedPredicate{}, predicate.LabelChangedPredicate{}))
	isOurs := predicate.NewPredicateFuncs(func(o client.Object) bool {
		return strings.HasSuffix(o.GetName(), kubeconfigSuffix) || o.GetName() == names.PrismEndpointSecret
	})
	return ctrl.NewControllerManagedBy(mgr).Named("cluster").
		WithOptions(controller.Options{RateLimiter: workqueue.NewTypedItemExponentialFailureRateLimiter[ctrl.Request](100*time.Millisecond, 10*time.Second)}).
		Watches(&configv1.Infrastructure{}, always).
		Watches(&bridgev1.CAPIBridge{}, always, edited).
		Watches(&bridgev1.ExternalControlPlane{}, always, edited).
		Watches(&clusterv1.Cluster{}, always, edited).
		Watches(&clusterv1.MachineSet{}, always, builder.WithPredicates(predicate.Funcs{UpdateFunc: placementChanged})).
		Watches(&infrav1.NutanixCluster{}, always, edited).
		Watches(&infrav1.NutanixFailureDomain{}, always, edited).
		WatchesMetadata(&corev1.Secret{}, always, builder.WithPredicates(isOurs)).
		Complete(r)
}

func placementChanged(e event.UpdateEvent) bool {
	return platform.MigratedDomain(e.ObjectOld.(*clusterv1.MachineSet)) != platform.MigratedDomain(e.ObjectNew.(*clusterv1.MachineSet))
}

func (r *reconciler) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	infra, config := &configv1.Infrastructure{}, &bridgev1.CAPIBridge{}
	key := client.ObjectKey{Name: names.Config}
	if err := errors.Join(r.client.Get(ctx, key, infra), r.client.Get(ctx, key, config)); err != nil {
		return ctrl.Result{}, err
	}
	p := platform.Resolve(infra, config)
	if free, err := r.predecessorIsGone(ctx, p.Name()); err != nil {
		return ctrl.Result{}, err
	} else if !free {
		return ctrl.Result{RequeueAfter: resync}, nil
	}
	// Core backs off while what a Cluster refers to is missing, so the Cluster comes last.
	err := errors.Join(
		r.ensureKubeconfig(ctx, p.Name()),
		r.ensure(ctx, &bridgev1.ExternalControlPlane{}, p.Name(), p.Name(), func() {}),
		r.ensurePrismEndpoint(ctx, p),
		r.ensureNutanixCluster(ctx, p, config),
		r.ensureFailureDomains(ctx, p),
		r.ensureCluster(ctx, p),
	)
	if err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: resync}, nil
}

// ensure creates an object, or updates it if mutate or the labels change it.
func (r *reconciler) ensure(ctx context.Context, object client.Object, cluster, name string, mutate func()) error {
	object.SetNamespace(names.MachineNamespace)
	object.SetName(name)
	_, err := controllerutil.CreateOrUpdate(ctx, r.client, object, func() error {
		labels := object.GetLabels()
		if labels == nil {
			labels = map[string]string{}
		}
		labels[components.ManagedByLabel], labels[clusterv1.ClusterNameLabel] = components.ManagedBy, cluster
		object.SetLabels(labels)
		mutate()
		return nil
	})
	if err != nil {
		return fmt.Errorf("%T %s: %w", object, name, err)
	}
	return nil
}

func (r *reconciler) ensureCluster(ctx context.Context, p platform.Platform) error {
	cluster := &clusterv1.Cluster{}
	return r.ensure(ctx, cluster, p.Name(), p.Name(), func() {
		// The operator would rebuild what clusterctl had moved away, and two clusters would then manage the same VMs.
		metav1.SetMetaDataAnnotation(&cluster.ObjectMeta, "clusterctl.cluster.x-k8s.io/block-move", "this cluster manages its own machines")
		cluster.Spec.ControlPlaneEndpoint = r.endpoint(p)
		cluster.Spec.ControlPlaneRef = clusterv1.ContractVersionedObjectReference{
			APIGroup: bridgev1.GroupVersion.Group, Kind: bridgev1.ExternalControlPlaneKind, Name: p.Name(),
		}
		cluster.Spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{
			APIGroup: infrav1.GroupVersion.Group, Kind: infrav1.NutanixClusterKind, Name: p.Name(),
		}
	})
}

func (r *reconciler) ensureNutanixCluster(ctx context.Context, p platform.Platform, config *bridgev1.CAPIBridge) error {
	image, err := r.bootImage(ctx, config)
	if err != nil {
		// Only a machine whose image is missing needs the address, so nothing else waits for it.
		ctrl.LoggerFrom(ctx).Error(err, "Cannot tell where the boot image is: set spec.bootImage.url in capibridge/cluster")
	}
	nutanix := &infrav1.NutanixCluster{}
	return r.ensure(ctx, nutanix, p.Name(), p.Name(), func() {
		endpoint := r.endpoint(p)
		nutanix.Spec.ControlPlaneEndpoint = infrav1.APIEndpoint{Host: endpoint.Host, Port: endpoint.Port}
		nutanix.Spec.CreateIfMissing.OwnershipCategory = true
		if image.URL != "" {
			nutanix.Spec.CreateIfMissing.Images = []infrav1.NutanixImageSource{{Name: workerpool.ImageName(p.Name()), URL: image.URL, SHA256: image.SHA256}}
		}
		// Settings that vanish, as when OLM deletes the CAPIBridge, must not cut machines off from Prism.
		if p.Unconfigured != "" {
			return
		}
		nutanix.Spec.PrismCentral = &infrav1.NutanixPrismEndpoint{
			Address:               p.PrismCentral().Address,
			Port:                  p.PrismCentral().Port,
			API:                   infrav1.PrismAPI(config.Spec.Prism.API),
			CredentialRef:         &infrav1.NutanixCredentialReference{Kind: infrav1.SecretKind, Name: names.DefaultCredentialsSecret},
			AdditionalTrustBundle: &infrav1.NutanixTrustBundleReference{Kind: infrav1.NutanixTrustBundleKindConfigMap, Name: components.TrustedCA},
		}
	})
}

func (r *reconciler) ensureFailureDomains(ctx context.Context, p platform.Platform) error {
	sets := &clusterv1.MachineSetList{}
	if err := r.client.List(ctx, sets, client.InNamespace(names.MachineNamespace)); err != nil {
		return err
	}
	// The lifecycle controller reports the overrides that this undoes.
	p, _ = p.KeepMigratedSetsInPlace(sets.Items)
	domains, invalid := convert.FailureDomains(p.Infrastructure)
	var errs []error
	for _, want := range domains {
		domain := &infrav1.NutanixFailureDomain{}
		errs = append(errs, r.ensure(ctx, domain, p.Name(), want.Name, func() { domain.Spec = want.Spec }))
	}
	// An entry that does not convert, or settings that have vanished, are not a removal.
	if invalid != nil || !p.Supported {
		return errors.Join(append(errs, invalid)...)
	}
	existing := &infrav1.NutanixFailureDomainList{}
	if err := r.client.List(ctx, existing, client.MatchingLabels{components.ManagedByLabel: components.ManagedBy}); err != nil {
		return err
	}
	for _, domain := range existing.Items {
		if !slices.ContainsFunc(domains, func(d *infrav1.NutanixFailureDomain) bool { return d.Name == domain.Name }) {
			errs = append(errs, client.IgnoreNotFound(r.client.Delete(ctx, &domain)))
		}
	}
	return errors.Join(errs...)
}

// endpoint is the address at which Nodes reach the API server.
func (r *reconciler) endpoint(p platform.Platform) clusterv1.APIEndpoint {
	status := p.Infrastructure.Status
	for _, address := range []string{status.APIServerInternalURL, status.APIServerURL, r.apiServer.Host} {
		if u, err := url.Parse(address); err == nil && u.Hostname() != "" {
			port, err := strconv.ParseUint(u.Port(), 10, 16)
			if err != nil {
				port = 443
			}
			return clusterv1.APIEndpoint{Host: u.Hostname(), Port: int32(port)}
		}
	}
	return clusterv1.APIEndpoint{}
}
