// Package provider runs the Cluster API infrastructure provider for Nutanix.
package provider

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrlmetrics "sigs.k8s.io/controller-runtime/pkg/metrics"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/operand"
	"github.com/capibridge/capibridge/pkg/internal/version"
	"github.com/capibridge/capibridge/pkg/provider/internal/config"
	"github.com/capibridge/capibridge/pkg/provider/internal/controller/inuse"
	"github.com/capibridge/capibridge/pkg/provider/internal/controller/movable"
	"github.com/capibridge/capibridge/pkg/provider/internal/controller/nutanixcluster"
	"github.com/capibridge/capibridge/pkg/provider/internal/controller/nutaniximage"
	"github.com/capibridge/capibridge/pkg/provider/internal/controller/nutanixmachine"
	"github.com/capibridge/capibridge/pkg/provider/internal/controller/nutanixpreflight"
	"github.com/capibridge/capibridge/pkg/provider/internal/controller/nutanixtemplate"
	"github.com/capibridge/capibridge/pkg/provider/internal/metrics"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
)

const name = names.ProviderServiceAccount

var kinds = runtime.NewSchemeBuilder(corev1.AddToScheme, clusterv1.AddToScheme, infrav1.AddToScheme, bridgev1.AddToScheme, mapiv1beta1.AddToScheme)

// Options are the provider's settings, which come from flags.
type Options struct {
	operand                operand.Options
	prismRequestsPerSecond float64
	prismEndpointSecret    string
	defaultPrismSecret     string
	watchFilter            string
	protectInUse           bool
	labelForMove           bool
}

// AddFlags binds the options to flags.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	o.operand.AddFlags(flags)
	flags.Float64Var(&o.prismRequestsPerSecond, "prism-requests-per-second", 25, "The limit on requests by each Prism account. The smallest Prism Central allows 30.")
	flags.StringVar(&o.prismEndpointSecret, "prism-endpoint-secret", "", "The Secret whose key endpoint has the only address and port that credentials are sent to, unless their own Secret has that key.")
	flags.StringVar(&o.defaultPrismSecret, "default-prism-secret", "", "The Secret, as NAMESPACE/NAME, with the credentials, endpoint and ca.crt for every NutanixCluster that has no spec.prismCentral.")
	flags.StringVar(&o.watchFilter, "watch-filter", "", "Act only on objects whose label "+clusterv1.WatchLabel+" has this value. The default is all objects.")
	flags.BoolVar(&o.protectInUse, "protect-in-use", false, "Keep a finalizer on each NutanixCluster, credentials Secret and trust bundle while a NutanixMachine needs it.")
	flags.BoolVar(&o.labelForMove, "label-for-move", false, "Label the credentials, trust bundles and user data that machines refer to, so that clusterctl move takes them along.")
}

func (o Options) defaultSecret() (client.ObjectKey, error) {
	namespace, name, _ := strings.Cut(o.defaultPrismSecret, "/")
	switch {
	case o.defaultPrismSecret == "":
	case len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) > 0:
		return client.ObjectKey{}, fmt.Errorf("--default-prism-secret: %q is not NAMESPACE/NAME", o.defaultPrismSecret)
	case o.operand.Namespace != "" && o.operand.Namespace != namespace:
		return client.ObjectKey{}, errors.New("--default-prism-secret: the Secret must be in the namespace given by --namespace")
	}
	return client.ObjectKey{Namespace: namespace, Name: name}, nil
}

// Run runs the provider until the context ends.
func Run(ctx context.Context, restConfig *rest.Config, o Options) error {
	if o.prismRequestsPerSecond <= 0 {
		return errors.New("the limit on Prism requests must be above 0")
	}
	defaultSecret, err := o.defaultSecret()
	if err != nil {
		return err
	}
	mgr, err := newManager(restConfig, o)
	if err != nil {
		return err
	}
	now := clock.RealClock{}
	observed := metrics.New(mgr.GetCache(), now)
	if err := ctrlmetrics.Registry.Register(observed); err != nil {
		return err
	}
	defer ctrlmetrics.Registry.Unregister(observed)

	accounts := account.NewPool(account.Options{
		Clock: now, Slots: account.StartingAt(now.Now()), UserAgent: name + "/" + version.Version, RequestsPerSecond: o.prismRequestsPerSecond,
		Proxy: http.ProxyFromEnvironment, Observe: observed.ObserveRequest,
	})
	c, recorder := mgr.GetClient(), mgr.GetEventRecorder(name)
	reader := config.NewReader(c, mgr.GetAPIReader(), accounts)
	reader.EndpointSecret, reader.DefaultSecret = o.prismEndpointSecret, defaultSecret
	filter := config.WatchFilter(o.watchFilter)
	controllers := []interface {
		Setup(context.Context, ctrl.Manager) error
	}{
		&nutanixmachine.Reconciler{
			Client: c, Live: mgr.GetAPIReader(), Namespace: o.operand.Namespace, Config: reader, Recorder: recorder, Clock: now,
			Provisioned: observed.ObserveProvisioning, Kept: observed.ObserveKeptVM, Filter: filter,
		},
		&nutanixcluster.Reconciler{Client: c, Live: mgr.GetAPIReader(), Config: reader, Recorder: recorder, Clock: now, Filter: filter},
		&nutaniximage.Reconciler{Client: c, Live: mgr.GetAPIReader(), Config: reader, Clock: now, Filter: filter},
		&nutanixpreflight.Reconciler{Client: c, Config: reader, Clock: now, Filter: filter},
		&nutanixtemplate.Reconciler{Client: c, Filter: filter},
	}
	if o.protectInUse {
		controllers = append(controllers, &inuse.Reconciler{Client: c, Filter: filter})
	}
	if o.labelForMove {
		controllers = append(controllers, &movable.Reconciler{Client: c, Filter: filter})
	}
	for _, controller := range controllers {
		if err := controller.Setup(ctx, mgr); err != nil {
			return fmt.Errorf("setting up controllers: %w", err)
		}
	}
	if err := errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("cache", cacheSynced(mgr))); err != nil {
		return err
	}
	ctrl.Log.Info("Starting the provider", "version", version.Version, "namespace", o.operand.Namespace)
	return mgr.Start(ctx)
}

func newManager(restConfig *rest.Config, o Options) (ctrl.Manager, error) {
	scheme := runtime.NewScheme()
	if err := kinds.AddToScheme(scheme); err != nil {
		return nil, err
	}
	options, err := o.operand.Manager(name)
	if err != nil {
		return nil, err
	}
	options.Scheme, options.Cache.DefaultTransform = scheme, trim
	if o.operand.Namespace != "" {
		options.Cache.DefaultNamespaces = map[string]cache.Config{o.operand.Namespace: {}}
	}
	restConfig = rest.CopyConfig(restConfig)
	restConfig.UserAgent = name + "/" + version.Version
	return ctrl.NewManager(restConfig, options)
}

// trim drops from cached objects what the provider never reads.
func trim(in any) (any, error) {
	if o, ok := in.(metav1.Object); ok {
		o.SetManagedFields(nil)
	}
	switch o := in.(type) {
	case *metav1.PartialObjectMetadata:
		// The annotation that kubectl apply leaves on a Secret holds its data.
		o.Annotations = nil
		maps.DeleteFunc(o.Labels, func(key, _ string) bool { return key != movable.Label })
	case *clusterv1.Machine:
		if o.DeletionTimestamp.IsZero() {
			o.Status = clusterv1.MachineStatus{}
		}
	case *clusterv1.MachineSet:
		o.Status = clusterv1.MachineSetStatus{}
	}
	return in, nil
}

// cacheSynced does not need the lease, so that a rolling update can go on.
func cacheSynced(mgr ctrl.Manager) healthz.Checker {
	return func(req *http.Request) error {
		ctx, cancel := context.WithTimeout(req.Context(), time.Second)
		defer cancel()
		if !mgr.GetCache().WaitForCacheSync(ctx) {
			return errors.New("the cache has not synced")
		}
		return nil
	}
}
