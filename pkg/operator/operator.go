// Package operator wires the operator's controllers together. It exists for
// cmd/capibridge-operator, and is not part of the promised Go API.
package operator

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	"github.com/spf13/pflag"
	coordinationv1 "k8s.io/api/coordination/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/operand"
	"github.com/capibridge/capibridge/pkg/internal/version"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
	"github.com/capibridge/capibridge/pkg/operator/internal/olm"
)

const leaseName = names.OperatorServiceAccount

// Options configure the operator. AddFlags binds the settings that are not fields.
type Options struct {
	// Image holds the operands' binaries.
	Image string
	// Version is the release to report. The default is this build's.
	Version string
	// PodNamespace says where this process runs, if in a pod.
	PodNamespace string
	// OperatorCondition names OLM's OperatorCondition, if there is one.
	OperatorCondition string
	// SetVerbosity, unless it is nil, is called with the log level that CAPIBridge asks for.
	SetVerbosity func(int)

	manager       operand.Options
	olm           bool
	degradedAfter time.Duration
}

// AddFlags binds the options to flags, and sets their defaults.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.manager.HealthAddr, "health-addr", ":9440", "Address for /healthz and /readyz.")
	flags.StringVar(&o.manager.MetricsAddr, "metrics-addr", ":8443", "Address for metrics, over TLS. 0 turns them off.")
	flags.StringVar(&o.manager.MetricsCertDir, "metrics-cert-dir", "", "Folder with tls.crt and tls.key. The default is a self-signed certificate.")
	flags.BoolVar(&o.olm, "olm", false, "This copy was installed by OLM, and stands by while another is installed.")
	flags.DurationVar(&o.degradedAfter, "degraded-after", 5*time.Minute,
		"How long a problem must last to be reported as Degraded. A rollout gets twice as long, and a handover six times.")
}

func (o *Options) validate() error {
	switch {
	case o.Image == "":
		return errors.New("no image for the operands: set RELATED_IMAGE_CAPIBRIDGE")
	case o.PodNamespace != "" && o.PodNamespace != names.OperatorNamespace:
		// The admission policies know the operator by its service account.
		return fmt.Errorf("the operator runs only in the namespace %s, not in %s: install it there", names.OperatorNamespace, o.PodNamespace)
	case o.degradedAfter <= 0:
		return fmt.Errorf("--degraded-after must be more than 0, not %s", o.degradedAfter)
	}
	return nil
}

// configure returns the function that gives this process the cluster's TLS profile and log level.
func (o *Options) configure(profile *tlsProfile) func(components.Settings) {
	return func(s components.Settings) {
		profile.set(s.TLS)
		if o.SetVerbosity != nil {
			o.SetVerbosity(s.Verbosity)
		}
	}
}

// Run runs the operator until ctx ends, and releases its lease. The process must exit when it returns.
func Run(ctx context.Context, config *rest.Config, o Options) error {
	if err := o.validate(); err != nil {
		return err
	}
	o.Version = cmp.Or(o.Version, version.Version)
	ctrl.Log.Info("Starting", "release", o.Version, "build", version.Version)

	profile := &tlsProfile{}
	if o.olm {
		c, err := client.New(config, client.Options{})
		if err != nil {
			return err
		}
		if olm.Bind(ctx, c); ctx.Err() != nil {
			return nil //nolint:nilerr // It was asked to stop.
		}
		newManager := func() (ctrl.Manager, error) { return newOperatorManager(config, o.manager, profile) }
		if err := standBy(ctx, config, newManager); err != nil || ctx.Err() != nil {
			return err
		}
	}

	o.manager.LeaderElect, o.manager.LeaderElectNamespace = true, names.OperatorNamespace
	mgr, err := newOperatorManager(config, o.manager, profile)
	if err != nil {
		return err
	}
	gate := &lifecycle.Gate{}
	machines := newMachines(config, mgr.GetScheme(), gate)
	err = errors.Join(mgr.Add(machines), lifecycle.Setup(mgr, lifecycle.Options{
		Image: o.Image, Version: o.Version, Grace: o.degradedAfter, OLM: o.olm, OperatorCondition: o.OperatorCondition,
		Machines: machines, Gate: gate, Configure: o.configure(profile),
	}))
	if o.olm {
		err = errors.Join(err, mgr.Add(exitForOtherCopy{mgr.GetAPIReader()}))
	}
	if err != nil {
		return fmt.Errorf("setting up: %w", err)
	}
	return mgr.Start(ctx)
}

// newOperatorManager returns a manager with its probes and metrics, and no controller.
func newOperatorManager(config *rest.Config, settings operand.Options, profile *tlsProfile) (ctrl.Manager, error) {
	options, err := settings.Manager(leaseName)
	if err != nil {
		return nil, err
	}
	options.Scheme = runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, apiregistrationv1.AddToScheme, configv1.Install,
		mapiv1beta1.Install, mcfgv1.Install, clusterv1.AddToScheme, infrav1.AddToScheme, bridgev1.AddToScheme)
	if err := kinds.AddToScheme(options.Scheme); err != nil {
		return nil, err
	}
	options.Cache = lifecycle.CacheOptions()
	options.Metrics.TLSOpts = append(options.Metrics.TLSOpts, profile.options()...)
	options.GracefulShutdownTimeout = ptr.To(20 * time.Second)
	mgr, err := ctrl.NewManager(config, options)
	if err != nil {
		return nil, err
	}

	// A new pod must be ready before it leads, or a rolling update would never end.
	canReadLease := func(r *http.Request) error {
		key := client.ObjectKey{Namespace: names.OperatorNamespace, Name: leaseName}
		return client.IgnoreNotFound(mgr.GetAPIReader().Get(r.Context(), key, &coordinationv1.Lease{}))
	}
	return mgr, errors.Join(mgr.AddHealthzCheck("ping", healthz.Ping), mgr.AddReadyzCheck("api-server", canReadLease))
}
