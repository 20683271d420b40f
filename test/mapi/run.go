package main

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"strconv"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	apifeatures "github.com/openshift/api/features"
	machinev1beta1 "github.com/openshift/api/machine/v1beta1"
	"github.com/openshift/machine-api-operator/pkg/controller/machine"
	"github.com/openshift/machine-api-operator/pkg/controller/machinehealthcheck"
	"github.com/openshift/machine-api-operator/pkg/controller/machineset"
	"github.com/openshift/machine-api-operator/pkg/controller/nodelink"
	"github.com/openshift/machine-api-operator/pkg/webhooks"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/component-base/featuregate"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/webhook"

	"github.com/capibridge/capibridge/test/mapi/actuator"
)

// resyncPeriod is that of MAPI's own binaries.
const resyncPeriod = 10 * time.Minute

type runOptions struct {
	namespace, gates        string
	webhookAddr, healthAddr string
	certDir                 string
	externalProvider        bool
	concurrency             int
}

func runCommand(flags *flag.FlagSet) func() error {
	var o runOptions
	klog.InitFlags(flags)
	flags.StringVar(&o.namespace, "namespace", "openshift-machine-api", "the namespace to watch")
	flags.StringVar(&o.gates, "feature-gates", "", "such as MachineAPIMigration=true")
	flags.StringVar(&o.webhookAddr, "webhook-addr", "127.0.0.1:8443", "where to serve the webhooks")
	flags.StringVar(&o.certDir, "webhook-cert-dir", "", "the directory that holds tls.crt and tls.key")
	flags.StringVar(&o.healthAddr, "health-addr", "", "where to serve /healthz and /readyz")
	flags.BoolVar(&o.externalProvider, "external-provider", false, "leave Machines, draining and capacity annotations to a provider's own binary")
	flags.IntVar(&o.concurrency, "concurrency", 20, "Machines to reconcile at once; the real provider does one")
	return func() error { return run(o) }
}

func run(o runOptions) error {
	ctrl.SetLogger(klog.NewKlogr())
	gate, err := newGate(o.gates)
	if err != nil {
		return fmt.Errorf("--feature-gates: %w", err)
	}
	opts, err := managerOptions(o)
	if err != nil {
		return err
	}
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	// MAPI's webhooks decode with client-go's global scheme.
	if err := errors.Join(machinev1beta1.Install(scheme.Scheme), configv1.Install(scheme.Scheme)); err != nil {
		return err
	}
	mgr, err := ctrl.NewManager(config, opts)
	if err != nil {
		return err
	}
	err = errors.Join(
		addWebhooks(mgr, gate),
		machineset.Add(mgr, opts, gate),
		nodelink.Add(mgr, opts),
		machinehealthcheck.Add(mgr, opts),
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("webhooks", mgr.GetWebhookServer().StartedChecker()),
	)
	if !o.externalProvider {
		err = errors.Join(err,
			machine.AddWithActuatorOpts(mgr, actuator.New(mgr.GetClient()), controller.Options{MaxConcurrentReconciles: o.concurrency}, gate),
			actuator.AddCapacityController(mgr),
		)
	}
	if err != nil {
		return err
	}
	return mgr.Start(ctrl.SetupSignalHandler())
}

func newGate(settings string) (featuregate.MutableFeatureGate, error) {
	gate := featuregate.NewFeatureGate()
	known := map[featuregate.Feature]featuregate.FeatureSpec{}
	for _, name := range []configv1.FeatureGateName{
		apifeatures.FeatureGateMachineAPIMigration, apifeatures.FeatureGateVSphereHostVMGroupZonal, apifeatures.FeatureGateVSphereMultiDisk,
	} {
		known[featuregate.Feature(name)] = featuregate.FeatureSpec{PreRelease: featuregate.Alpha}
	}
	if err := gate.Add(known); err != nil {
		return nil, err
	}
	return gate, gate.Set(settings)
}

func managerOptions(o runOptions) (ctrl.Options, error) {
	host, portText, splitErr := net.SplitHostPort(o.webhookAddr)
	port, portErr := strconv.Atoi(portText)
	if splitErr != nil || portErr != nil {
		return ctrl.Options{}, fmt.Errorf("--webhook-addr: %q is not HOST:PORT", o.webhookAddr)
	}
	return ctrl.Options{
		Metrics:                metricsserver.Options{BindAddress: "0"},
		HealthProbeBindAddress: o.healthAddr,
		WebhookServer:          webhook.NewServer(webhook.Options{Host: host, Port: port, CertDir: o.certDir}),
		Cache:                  cache.Options{SyncPeriod: new(resyncPeriod), DefaultNamespaces: map[string]cache.Config{o.namespace: {}}},
	}, nil
}

func addWebhooks(mgr ctrl.Manager, gate featuregate.MutableFeatureGate) error {
	c := mgr.GetClient()
	for path, build := range map[string]func() (*webhook.Admission, error){
		webhooks.DefaultMachineMutatingHookPath:      webhooks.NewMachineDefaulter,
		webhooks.DefaultMachineSetMutatingHookPath:   webhooks.NewMachineSetDefaulter,
		webhooks.DefaultMachineValidatingHookPath:    func() (*webhook.Admission, error) { return webhooks.NewMachineValidator(c, gate) },
		webhooks.DefaultMachineSetValidatingHookPath: func() (*webhook.Admission, error) { return webhooks.NewMachineSetValidator(c, gate) },
	} {
		hook, err := build()
		if err != nil {
			return fmt.Errorf("webhook %s: %w", path, err)
		}
		mgr.GetWebhookServer().Register(path, hook)
	}
	return nil
}
