package operator

import (
	"context"
	"errors"
	"sync"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle"
	"github.com/capibridge/capibridge/pkg/operator/internal/machines/cluster"
	"github.com/capibridge/capibridge/pkg/operator/internal/machines/pools"
	"github.com/capibridge/capibridge/pkg/operator/internal/machines/rolling"
	"github.com/capibridge/capibridge/pkg/operator/internal/machines/templates"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/healthcheck"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/metrics"
	"github.com/capibridge/capibridge/pkg/operator/internal/nodes/approver"
	"github.com/capibridge/capibridge/pkg/operator/internal/nodes/node"
)

// machines runs the controllers that act on machines. They have a manager of
// their own, because their kinds do not exist until the lifecycle controller
// has installed them, and because an uninstall must stop them.
type machines struct {
	config *rest.Config
	scheme *runtime.Scheme
	gate   *lifecycle.Gate
	failed chan error

	mu sync.Mutex
	// stop is set while the controllers run.
	stop       func()
	machineAPI bool
	// ended keeps a last reconcile from starting them as the lease is released.
	ended bool
}

func newMachines(config *rest.Config, scheme *runtime.Scheme, gate *lifecycle.Gate) *machines {
	return &machines{config: config, scheme: scheme, gate: gate, failed: make(chan error, 1)}
}

// Start ties the controllers to the operator's leadership.
func (m *machines) Start(ctx context.Context) (err error) {
	select {
	case <-ctx.Done():
	case err = <-m.failed:
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.ended = true
	m.halt()
	return err
}

func (m *machines) Stop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.halt()
}

func (m *machines) halt() {
	if m.stop != nil {
		m.stop()
		m.stop = nil
	}
}

func (m *machines) Run(machineAPI bool) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ended || m.stop != nil && m.machineAPI == machineAPI {
		return nil
	}
	m.halt()
	mgr, err := newMachineManager(m.config, m.scheme, migration.Options{
		Ready: m.gate.Ready, Clock: clock.RealClock{}, RestoreGrace: migration.DefaultRestoreGrace, MachineAPI: machineAPI,
	})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := mgr.Start(ctx); err != nil {
			select {
			case m.failed <- err:
			default:
			}
		}
	})
	m.machineAPI, m.stop = machineAPI, func() {
		cancel()
		running.Wait()
	}
	return nil
}

// RunMachineControllers runs only the controllers that act on machines, until ctx
// ends. It installs nothing, elects no leader, and takes Cluster API core and the
// provider to be ready. It gives a restore only a moment. It is for the integration tests, and is no promised API.
func RunMachineControllers(ctx context.Context, config *rest.Config, scheme *runtime.Scheme) error {
	mgr, err := newMachineManager(config, scheme, migration.Options{
		Ready: func(context.Context) error { return nil }, Clock: clock.RealClock{}, RestoreGrace: 2 * time.Second, MachineAPI: true,
	})
	if err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// newMachineManager sets the controllers up.
func newMachineManager(restConfig *rest.Config, scheme *runtime.Scheme, bridge migration.Options) (ctrl.Manager, error) {
	mgr, err := ctrl.NewManager(restConfig, ctrl.Options{
		Scheme:  scheme,
		Cache:   cache.Options{DefaultNamespaces: map[string]cache.Config{names.MachineNamespace: {}}, DefaultTransform: trim},
		Client:  client.Options{Cache: &client.CacheOptions{DisableFor: []client.Object{&corev1.Secret{}, &corev1.ConfigMap{}}}},
		Metrics: metricsserver.Options{BindAddress: "0"},
		// The priority queue would keep what changed during a restart waiting for as long as any other set is busy.
		Controller: config.Controller{SkipNameValidation: ptr.To(true), UsePriorityQueue: ptr.To(false)},
	})
	if err != nil {
		return nil, err
	}
	errs := []error{cluster.Setup(mgr), pools.Setup(mgr), approver.Setup(mgr), node.Setup(mgr), metrics.Setup(mgr), migration.Setup(mgr, bridge)}
	errs = append(errs, rolling.Setup(mgr, bridge.Clock), templates.Setup(mgr, bridge.Clock, bridge.RestoreGrace))
	if bridge.MachineAPI {
		errs = append(errs, healthcheck.Setup(mgr))
	}
	return mgr, errors.Join(errs...)
}

// trim drops the bulk of what the cache would hold for a large cluster.
func trim(in any) (any, error) {
	if object, ok := in.(metav1.Object); ok {
		object.SetManagedFields(nil)
	}
	switch object := in.(type) {
	case *corev1.Node:
		object.Status.Images, object.Status.VolumesAttached, object.Status.VolumesInUse = nil, nil, nil
	case *clusterv1.Machine:
		// Only a deletion's progress is read from there.
		if object.DeletionTimestamp.IsZero() {
			object.Status.Deprecated = nil
		}
	case *certificatesv1.CertificateSigningRequest:
		if len(object.Status.Conditions) > 0 {
			object.Spec.Request, object.Status.Certificate = nil, nil
		}
	case *metav1.PartialObjectMetadata:
		// An annotation of a Secret can repeat its data.
		object.Annotations = nil
	}
	return in, nil
}
