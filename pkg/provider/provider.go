// Package provider runs the Cluster API infrastructure provider for Nutanix.
package provider

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/controller/nutanixcluster"
	"github.com/capibridge/capibridge/pkg/internal/controller/nutanixmachine"
	"github.com/capibridge/capibridge/pkg/internal/controller/nutanixpreflight"
	"github.com/capibridge/capibridge/pkg/internal/controller/nutanixtemplate"
	"github.com/capibridge/capibridge/pkg/internal/prism/account"
	"github.com/capibridge/capibridge/pkg/internal/providerconfig"
	"github.com/capibridge/capibridge/pkg/internal/providermetrics"
	"github.com/capibridge/capibridge/pkg/internal/version"
)

const name = names.ProviderServiceAccount

// Options are the provider's settings.
type Options struct {
	// Namespace is the one to watch. Empty means all.
	Namespace string

	LeaderElect          bool
	LeaderElectNamespace string

	// HealthAddr serves /healthz and /readyz, and MetricsAddr serves /metrics
	// over HTTPS to authorized callers. Empty or "0" turns either off.
	HealthAddr, MetricsAddr string
	// MetricsCertDir holds tls.crt and tls.key. Without it the certificate is self-signed.
	MetricsCertDir  string
	TLSMinVersion   string
	TLSCipherSuites []string

	// PrismRequestsPerSecond limits each Prism account.
	PrismRequestsPerSecond float64
}

// Run runs the provider until the context ends.
func Run(ctx context.Context, config *rest.Config, o Options) error {
	if o.PrismRequestsPerSecond <= 0 {
		return errors.New("the limit on Prism requests must be above 0")
	}
	mgr, err := newManager(config, o)
	if err != nil {
		return err
	}
	now := clock.RealClock{}
	observed := providermetrics.New(mgr.GetCache(), now)
	if err := metrics.Registry.Register(observed); err != nil {
		return err
	}
	defer metrics.Registry.Unregister(observed)

	accounts := account.NewPool(account.Options{
		Clock: now, Slots: account.StartingAt(now.Now()), UserAgent: name + "/" + version.Version, RequestsPerSecond: o.PrismRequestsPerSecond,
		Proxy: http.ProxyFromEnvironment, Observe: observed.ObserveRequest,
	})
	c, recorder := mgr.GetClient(), mgr.GetEventRecorder(name)
	reader := providerconfig.NewReader(c, mgr.GetAPIReader(), accounts)
	for _, controller := range []interface {
		Setup(context.Context, ctrl.Manager) error
	}{
		&nutanixmachine.Reconciler{Client: c, Live: mgr.GetAPIReader(), Config: reader, Recorder: recorder, Clock: now, Provisioned: observed.ObserveProvisioning},
		&nutanixcluster.Reconciler{Client: c, Config: reader, Recorder: recorder, Clock: now},
		&nutanixpreflight.Reconciler{Client: c, Config: reader, Clock: now},
		&nutanixtemplate.Reconciler{Client: c},
	} {
		if err := controller.Setup(ctx, mgr); err != nil {
			return fmt.Errorf("setting up controllers: %w", err)
		}
	}
	if err := errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("cache", cacheSynced(mgr))); err != nil {
		return err
	}
	ctrl.Log.Info("Starting the provider", "version", version.Version, "namespace", o.Namespace)
	return mgr.Start(ctx)
}

func newManager(config *rest.Config, o Options) (ctrl.Manager, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), clusterv1.AddToScheme(scheme), infrav1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	server, err := metricsServer(o)
	if err != nil {
		return nil, err
	}
	options := ctrl.Options{
		Scheme:                 scheme,
		Cache:                  cache.Options{DefaultTransform: trim},
		Metrics:                server,
		HealthProbeBindAddress: o.HealthAddr,

		// OpenShift's timings ride out a restart of the API server. The short
		// retry lets a successor take a released lease at once.
		LeaderElection:                o.LeaderElect,
		LeaderElectionNamespace:       o.LeaderElectNamespace,
		LeaderElectionID:              name,
		LeaderElectionReleaseOnCancel: true,
		LeaseDuration:                 ptr.To(137 * time.Second),
		RenewDeadline:                 ptr.To(107 * time.Second),
		RetryPeriod:                   ptr.To(5 * time.Second),
	}
	if o.Namespace != "" {
		options.Cache.DefaultNamespaces = map[string]cache.Config{o.Namespace: {}}
	}
	config = rest.CopyConfig(config)
	config.UserAgent = name + "/" + version.Version
	return ctrl.NewManager(config, options)
}

// trim drops from cached objects what the provider never reads.
func trim(in any) (any, error) {
	if o, ok := in.(metav1.Object); ok {
		o.SetManagedFields(nil)
	}
	switch o := in.(type) {
	case *metav1.PartialObjectMetadata:
		// The annotation that kubectl apply leaves on a Secret holds its data.
		o.Annotations, o.Labels = nil, nil
	case *clusterv1.Machine:
		var kept clusterv1.MachineStatus
		for _, c := range o.Status.Conditions {
			if c.Type == clusterv1.MachineDeletingCondition {
				kept.Conditions = []metav1.Condition{c}
			}
		}
		o.Status = kept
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
