// Package core runs Cluster API core's own controllers and webhooks, unmodified,
// under a manager of ours.
//
// Upstream's command cannot serve one namespace safely. Its guard against a stale
// cache comes with the gate ReconcilerRateLimiting, and under --namespace that
// guard fails every reconcile after a write. With the gate off, a MachineSet makes
// Machines twice. So the gate is off here, and each controller reads through a client
// of ours that keeps a stale, failed or pasted input from costing a machine. Those
// clients depend on which calls upstream makes: docs/architecture.md lists them.
package core

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/spf13/pflag"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kubescheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	addonsv1beta1 "sigs.k8s.io/cluster-api/api/addons/v1beta1" //nolint:staticcheck // It is still served.
	addonsv1 "sigs.k8s.io/cluster-api/api/addons/v1beta2"
	clusterv1beta1 "sigs.k8s.io/cluster-api/api/core/v1beta1" //nolint:staticcheck // It is still served.
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/core/setup"
	"sigs.k8s.io/cluster-api/feature"
	"sigs.k8s.io/cluster-api/util/apiwarnings"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/operand"
	"github.com/capibridge/capibridge/pkg/internal/version"
)

const (
	name       = names.CoreServiceAccount
	syncPeriod = 10 * time.Minute
	// Creating a machine takes core some twenty requests, so a low limit would pace a large scale-up.
	requestsPerSecond = 300
)

var kinds = runtime.NewSchemeBuilder(kubescheme.AddToScheme, apiextensionsv1.AddToScheme,
	clusterv1.AddToScheme, clusterv1beta1.AddToScheme, addonsv1.AddToScheme, addonsv1beta1.AddToScheme)

// Options are core's settings, which come from flags.
type Options struct {
	operand                     operand.Options
	webhookAddr, webhookCertDir string
}

// AddFlags binds the options to flags.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	o.operand.AddFlags(flags)
	flags.StringVar(&o.webhookAddr, "webhook-addr", ":9443", "The address of the webhooks.")
	flags.StringVar(&o.webhookCertDir, "webhook-cert-dir", "", "The directory of tls.crt and tls.key for the webhooks.")
}

// Run runs core until the context ends.
func Run(ctx context.Context, config *rest.Config, o Options) error {
	err := feature.MutableGates.SetFromMap(map[string]bool{
		string(feature.MachinePool):             false,
		string(feature.MachineTaintPropagation): true,
		string(feature.ReconcilerRateLimiting):  false,
	})
	if err != nil {
		return err
	}
	g := &guard{idOf: controller.ReconcileIDFromContext}
	mgr, err := newManager(config, g, o)
	if err != nil {
		return err
	}
	workloads, err := addControllers(ctx, mgr, g, o.operand.Namespace)
	if err != nil {
		return fmt.Errorf("setting up controllers: %w", err)
	}
	if err := addWebhooks(mgr, workloads); err != nil {
		return fmt.Errorf("setting up webhooks: %w", err)
	}
	serving := mgr.GetWebhookServer().StartedChecker()
	if err := errors.Join(mgr.AddHealthzCheck("webhook", serving), mgr.AddReadyzCheck("webhook", serving)); err != nil {
		return err
	}
	ctrl.Log.Info("Starting Cluster API core", "version", version.Version, "namespace", o.operand.Namespace)
	return mgr.Start(ctx)
}

func newManager(config *rest.Config, g *guard, o Options) (ctrl.Manager, error) {
	options, err := o.operand.Manager(names.CoreLease)
	if err != nil {
		return nil, err
	}
	options.Scheme = runtime.NewScheme()
	if err := kinds.AddToScheme(options.Scheme); err != nil {
		return nil, err
	}
	addr, err := net.ResolveTCPAddr("tcp", o.webhookAddr)
	if err != nil {
		return nil, fmt.Errorf("--webhook-addr: %w", err)
	}
	host, _, _ := net.SplitHostPort(addr.String())
	options.WebhookServer = webhook.NewServer(webhook.Options{Host: host, Port: addr.Port, CertDir: o.webhookCertDir, TLSOpts: options.Metrics.TLSOpts})
	options.Cache = cacheOptions(options.Scheme, o.operand.Namespace)
	options.Client = setup.ManagerClientOptions()
	options.Controller.CacheSyncTimeout = 5 * time.Minute

	config = rest.CopyConfig(config)
	config.QPS, config.Burst = requestsPerSecond, 2*requestsPerSecond
	config.Wrap(g.transport)
	config.UserAgent = name + "/" + version.Version
	config.WarningHandler = apiwarnings.DefaultHandler(ctrl.Log.WithName("API server warning"))
	return ctrl.NewManager(config, options)
}
