// Package sandbox runs a whole OpenShift-like cluster on loopback, with a
// simulated Prism Central. It needs no containers and no root. docs/sandbox.md
// says which parts are real.
package sandbox

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	goruntime "runtime"
	"slices"
	"sync"

	"github.com/go-logr/logr"
	"github.com/go-logr/logr/funcr"
	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox/approver"
	"github.com/capibridge/capibridge/test/sandbox/controlplane"
	"github.com/capibridge/capibridge/test/sandbox/delivery"
	"github.com/capibridge/capibridge/test/sandbox/guest"
	"github.com/capibridge/capibridge/test/sandbox/loopback"
	"github.com/capibridge/capibridge/test/sandbox/pki"
	"github.com/capibridge/capibridge/test/sandbox/process"
	"github.com/capibridge/capibridge/test/sandbox/runner"
	"github.com/capibridge/capibridge/test/sandbox/serviceca"
	"github.com/capibridge/capibridge/test/sandbox/tools"
)

// Scheme holds every kind that the sandbox and its tests use.
var Scheme = func() *runtime.Scheme {
	scheme := runtime.NewScheme()
	builder := runtime.NewSchemeBuilder(clientgoscheme.AddToScheme, apiextensionsv1.AddToScheme, apiregistrationv1.AddToScheme, configv1.Install,
		mapiv1beta1.Install, mcfgv1.Install, machinev1.Install, clusterv1.AddToScheme, infrav1.AddToScheme, bridgev1.AddToScheme)
	utilruntime.Must(builder.AddToScheme(scheme))
	return scheme
}()

// Sandbox is a running cluster.
type Sandbox struct {
	// Dir holds its files.
	Dir string
	// Name is the cluster's infrastructure name.
	Name string
	// Config and Client connect as an administrator. The client has no cache.
	Config *rest.Config
	Client client.WithWatch
	// Prism is the simulator, and PrismServer where it listens.
	Prism       *prismsim.Sim
	PrismServer *prismsim.Server
	// ServiceCA is the certificate, in PEM, that signs those of Services.
	ServiceCA []byte

	options  Options
	checkout string
	programs tools.Set
	log      logr.Logger
	// ctx lasts until Close.
	ctx      context.Context
	cleanups []func()
	closed   sync.Once

	ports       *loopback.Block
	plane       *controlplane.ControlPlane
	guests      *guest.Guests
	runner      *runner.Runner
	installer   *delivery.Installer
	machineAPI  *machineAPI
	autoscaler  *process.Process
	interceptor *interceptor
	// podAccounts is a set of podAccount.
	podAccounts sync.Map
	// stocking keeps parallel tests from adding one thing to Prism twice.
	stocking sync.Mutex
}

// Start returns once every worker is Ready and linked, and the operator is
// Available. ctx limits only that wait. The sandbox runs until Close.
func Start(ctx context.Context, options Options) (*Sandbox, error) {
	s, err := New(ctx, options)
	if err != nil {
		return nil, err
	}
	if err := s.Populate(ctx); err != nil {
		s.Close()
		return nil, err
	}
	return s, nil
}

// New is the first half of Start: a cluster with no capibridge and no workers yet.
func New(ctx context.Context, options Options) (*Sandbox, error) {
	if goruntime.GOOS != "linux" {
		return nil, fmt.Errorf("%w: the sandbox runs only on Linux", tools.ErrMissing)
	}
	options, err := options.withDefaults()
	if err != nil {
		return nil, err
	}
	lifetime, cancel := context.WithCancel(context.WithoutCancel(ctx))
	s := &Sandbox{Dir: options.Dir, Name: options.ClusterName(), options: options, ctx: lifetime}
	s.onClose(cancel)
	for _, step := range []func(context.Context) error{
		s.findPrograms, s.claimDir, s.openLog, s.startControlPlane, s.startPrism, s.writeEnv,
		s.configureOpenShift, s.startSimulations, s.startMachineAPI, s.startAutoscaler,
	} {
		if err := step(ctx); err != nil {
			s.Close()
			return nil, err
		}
	}
	return s, nil
}

// Close stops everything that the sandbox started. Its logs stay.
func (s *Sandbox) Close() {
	s.closed.Do(func() {
		for _, cleanup := range slices.Backward(s.cleanups) {
			cleanup()
		}
	})
}

// Err says which part has died, if one has that nothing restarts.
func (s *Sandbox) Err() error {
	return errors.Join(s.plane.Err(), s.machineAPI.err(), s.autoscalerErr())
}

// APIRequest is an entry in the API server's audit log.
type APIRequest = controlplane.Request

// APIRequests returns every write so far, and every read by a service account.
func (s *Sandbox) APIRequests() ([]APIRequest, error) { return s.plane.Audit.Requests() }

// RestartAPIServer crashes the API server, and waits until its successor is ready. It needs the option Intercept.
func (s *Sandbox) RestartAPIServer(ctx context.Context) error {
	if s.interceptor == nil {
		return errors.New("restarting the API server needs the option Intercept")
	}
	s.interceptor.unready.Store(true)
	defer s.interceptor.unready.Store(false)
	return s.plane.RestartAPIServer(ctx)
}

// ServiceAccount returns a connection as that account.
func (s *Sandbox) ServiceAccount(ctx context.Context, namespace, name string) (*rest.Config, error) {
	return s.plane.ServiceAccount(ctx, namespace, name)
}

// SetKubeletHung hangs or revives a worker's kubelet. Its VM keeps running.
func (s *Sandbox) SetKubeletHung(node string, hung bool) error {
	if !s.guests.SetHung(s.ctx, node, hung) {
		return fmt.Errorf("no VM's guest is named %s", node)
	}
	return nil
}

func (s *Sandbox) onClose(cleanup func()) { s.cleanups = append(s.cleanups, cleanup) }

// background runs a function until Close, which waits for it.
func (s *Sandbox) background(run func(context.Context)) {
	ctx, cancel := context.WithCancel(s.ctx)
	var running sync.WaitGroup
	running.Go(func() { run(ctx) })
	s.onClose(func() {
		cancel()
		running.Wait()
	})
}

func (s *Sandbox) findPrograms(ctx context.Context) (err error) {
	if s.checkout, err = tools.Checkout(); err != nil {
		return err
	}
	if s.programs, err = tools.Find(ctx); err != nil {
		return err
	}
	return s.programs.Require(tools.ControllerManager, tools.Scheduler, tools.OC)
}

func (s *Sandbox) openLog(context.Context) error {
	file, err := os.Create(s.LogFile("sandbox"))
	if err != nil {
		return err
	}
	s.onClose(func() { file.Close() })
	s.log = funcr.New(func(prefix, args string) { fmt.Fprintln(file, prefix, args) }, funcr.Options{LogTimestamp: true})
	// Only the first call in a process counts. Without one, controller-runtime complains on stderr.
	ctrl.SetLogger(logr.Discard())
	return nil
}

func (s *Sandbox) startControlPlane(ctx context.Context) (err error) {
	if s.ports, err = loopback.Claim(); err != nil {
		return err
	}
	s.onClose(s.ports.Release)
	if s.plane, err = controlplane.Start(ctx, s.programs, s.ports, s.stateFile("control-plane"), s.logDir()); err != nil {
		return err
	}
	s.onClose(s.plane.Stop)
	s.Config = s.plane.Config
	if s.Client, err = client.NewWithWatch(s.Config, client.Options{Scheme: Scheme}); err != nil {
		return err
	}
	for i := range 3 {
		if err := s.Client.Create(ctx, guest.ControlPlaneNode(fmt.Sprintf("control-plane-%d", i), fmt.Sprintf("198.51.100.%d", 10+i))); err != nil {
			return err
		}
	}
	if s.options.Intercept {
		return s.startInterceptor()
	}
	return nil
}

// startSimulations runs the stand-ins for kubelets and for OpenShift's own operators.
func (s *Sandbox) startSimulations(ctx context.Context) error {
	mgr, err := ctrl.NewManager(s.Config, ctrl.Options{
		Scheme: Scheme, Logger: s.log, Metrics: metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	})
	if err != nil {
		return err
	}
	ca, err := pki.NewCA("service-ca")
	if err != nil {
		return err
	}
	s.ServiceCA = ca.Cert
	if err := serviceca.Setup(mgr, ca); err != nil {
		return err
	}
	if s.runner, err = runner.Setup(mgr, runner.Options{
		Dir: s.stateFile("pods"), Logs: s.logDir(), BinDir: s.BinDir(), Ports: s.ports, Connect: s.connectPod, InClusterOnly: Core,
	}); err != nil {
		return err
	}
	for binary, args := range s.options.Args {
		s.runner.SetArgs(binary, args)
	}
	if s.guests, err = guest.Setup(ctx, mgr, s.options.Platform == configv1.NutanixPlatformType, runner.IsProcess); err != nil {
		return err
	}
	if err := s.setupOpenShiftOperators(ctx, mgr); err != nil {
		return err
	}

	s.onClose(s.runner.Close)
	s.background(func(ctx context.Context) {
		if err := mgr.Start(ctx); err != nil {
			s.log.Error(err, "The simulations stopped")
		}
	})
	if !s.options.Bare && s.options.SharePrismWith == nil {
		s.background(s.bootGuests)
	}
	return nil
}

func (s *Sandbox) setupOpenShiftOperators(ctx context.Context, mgr ctrl.Manager) (err error) {
	if s.options.Bare {
		return nil
	}
	// The cluster's own CA stands for the public roots: it makes the bundle non-empty, and Prism's is not among them.
	if err := serviceca.SetupTrust(mgr, s.Config.CAData); err != nil {
		return err
	}
	cluster := delivery.Cluster{FeatureSet: s.options.featureSetName()}
	for _, capability := range s.capabilities() {
		cluster.Capabilities = append(cluster.Capabilities, string(capability))
	}
	if s.installer, err = delivery.Setup(mgr, s.Client, cluster, s.runner.AddImage); err != nil || s.options.NoMachineAPI {
		return err
	}
	return approver.Setup(ctx, mgr)
}

// BinDir is where this checkout's binaries are.
func (s *Sandbox) BinDir() string { return filepath.Join(s.checkout, "bin") }
