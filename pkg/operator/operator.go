// Package operator wires the operator's controllers together.
package operator

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/components"
	"github.com/capibridge/capibridge/pkg/internal/controller/lifecycle"
	"github.com/capibridge/capibridge/pkg/internal/version"
)

// Options configure the operator.
type Options struct {
	// Image holds the operands' binaries.
	Image string
	// Version is the release to report. The default is this build's.
	Version string
	// PodName and PodNamespace say where this process runs, if in a pod.
	PodName, PodNamespace string
	// OLM says that OLM installed this copy, which then gives way to any other.
	OLM bool
	// OperatorCondition names OLM's OperatorCondition, if there is one.
	OperatorCondition string
	// DegradedAfter is how long a problem must last to be reported.
	DegradedAfter time.Duration

	HealthAddr, MetricsAddr, MetricsCertDir string
	// SetVerbosity is called with the level that CAPIBridge asks for.
	SetVerbosity func(int)
}

// Run runs the operator until ctx ends, and releases its lease.
func Run(ctx context.Context, config *rest.Config, o Options) error {
	if o.Image == "" {
		return errors.New("no image for the operands: set RELATED_IMAGE_CAPIBRIDGE")
	}
	// The admission policies know the operator by its service account.
	if o.PodNamespace != "" && o.PodNamespace != names.OperatorNamespace {
		return fmt.Errorf("the operator runs only in the namespace %s, not in %s: install it there", names.OperatorNamespace, o.PodNamespace)
	}
	if o.Version == "" {
		o.Version = version.Version
	}
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, configv1.Install,
		mapiv1beta1.Install, clusterv1.AddToScheme, infrav1.AddToScheme, bridgev1.AddToScheme)
	if err := kinds.AddToScheme(scheme); err != nil {
		return err
	}
	kube, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	lock, err := newLock(kube, o)
	if err != nil {
		return err
	}

	profile := &tlsProfile{}
	mgr, err := ctrl.NewManager(config, ctrl.Options{
		Scheme: scheme,
		Cache:  lifecycle.CacheOptions(),
		Metrics: metricsserver.Options{
			BindAddress:    o.MetricsAddr,
			CertDir:        o.MetricsCertDir,
			SecureServing:  true,
			FilterProvider: filters.WithAuthenticationAndAuthorization,
			TLSOpts:        profile.options(),
		},
		HealthProbeBindAddress:              o.HealthAddr,
		LeaderElection:                      true,
		LeaderElectionID:                    leaseName,
		LeaderElectionResourceLockInterface: lock,
		LeaderElectionReleaseOnCancel:       true,
		LeaseDuration:                       ptr.To(leaseDuration),
		RenewDeadline:                       ptr.To(renewDeadline),
		RetryPeriod:                         ptr.To(retryPeriod),
		GracefulShutdownTimeout:             ptr.To(20 * time.Second),
	})
	if err != nil {
		return err
	}

	gate := &lifecycle.Gate{}
	machines := newMachines(config, scheme, gate)
	err = errors.Join(
		mgr.Add(machines),
		mgr.Add(manager.RunnableFunc(lock.giveWay)),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddHealthzCheck("leader-election", lock.healthy),
		// A new pod must be ready before it leads, or a rolling update would never end.
		mgr.AddReadyzCheck("api-server", func(r *http.Request) error { return lock.reachable(r.Context()) }),
		lifecycle.Setup(mgr, lifecycle.Options{
			Image: o.Image, Version: o.Version, Grace: o.DegradedAfter, OLM: o.OLM, OperatorCondition: o.OperatorCondition,
			Machines: machines, Gate: gate,
			Configure: func(s components.Settings) {
				profile.set(s.TLS)
				o.SetVerbosity(s.Verbosity)
			},
		}),
	)
	if err != nil {
		return fmt.Errorf("setting up: %w", err)
	}
	ctrl.Log.Info("Starting", "release", o.Version, "build", version.Version)
	return mgr.Start(ctx)
}
