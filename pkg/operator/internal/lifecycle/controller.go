// Package lifecycle installs, upgrades, repairs and removes the operator's
// components, and reports on them in the ClusterOperator and the CAPIBridge.
package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	configclient "github.com/openshift/client-go/config/clientset/versioned/typed/config/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/clock"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/platform"
	"github.com/capibridge/capibridge/pkg/operator/internal/alerting"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/plurals"
)

// Machines is the controllers that act on machines. They need the components.
type Machines interface {
	// Run starts them unless they are running already. Without the Machine API, the bridge is left out.
	Run(machineAPI bool) error
	// Stop returns once they have stopped.
	Stop()
}

// Options configure the controller.
type Options struct {
	// Image holds the operands' binaries.
	Image string
	// Version is this release.
	Version string
	// Grace is how long a problem must last to be reported as Degraded.
	Grace time.Duration
	// OLM says that OLM installed this copy.
	OLM bool
	// OperatorCondition names the object, if any, by which OLM holds back upgrades.
	OperatorCondition string
	// Configure gives the operator's own process the settings that its operands get.
	Configure func(components.Settings)
	Machines  Machines
	Gate      *Gate
}

type reconciler struct {
	Options
	// client reads from the cache, and reader from the API server.
	client client.Client
	reader client.Reader
	// clusterOperators has no cache either.
	clusterOperators configclient.ClusterOperatorInterface
	clock            clock.PassiveClock
	plurals          *plurals.Registrar
	// watchOwnKinds starts the watches that need our CRDs.
	watchOwnKinds func() error

	// removalAsked is for the watches. It is set before a reconcile looks for what is in the way.
	removalAsked atomic.Bool

	problems firstSeen
	// lastOperatorCondition is the Upgradeable condition that OLM was last given.
	lastOperatorCondition metav1.Condition
	// clusterOperatorVersion is the resourceVersion last read from the API server, or written.
	clusterOperatorVersion string
	// alertCheckedAt is when the PrometheusRule, which has no watch, was last read.
	alertCheckedAt time.Time
	// roomMade has, by name, the resourceVersion at which a CRD was last seen to be ready for another owner.
	roomMade map[string]string
}

var singleton = types.NamespacedName{Name: names.Config}

func (r *reconciler) Reconcile(ctx context.Context, _ ctrl.Request) (ctrl.Result, error) {
	config, err := r.ensureConfig(ctx)
	if err != nil {
		return ctrl.Result{}, err
	}
	r.removalAsked.Store(config.Spec.ManagementState == bridgev1.Removed)
	inv, err := r.loadInventory(ctx)
	if err != nil {
		return ctrl.Result{}, err
	}
	s := &scope{config: config, release: r.Version}
	syncErr := errors.Join(r.sync(ctx, s, inv), r.saveInventory(ctx, inv))
	s.installed, s.failure = inv.Version, syncErr
	if err := r.observe(ctx, s); err != nil {
		return ctrl.Result{}, errors.Join(syncErr, err)
	}
	r.Gate.verdict.Store(s.gateVerdict())

	recheck, err := r.report(ctx, s)
	if err = errors.Join(syncErr, err); err != nil {
		return ctrl.Result{}, err
	}
	switch {
	case s.pollSoon:
		recheck = 250 * time.Millisecond
	case s.conflict != nil || s.engineInstalled:
		// Neither the engine nor other people's objects are watched.
		recheck = min(recheck, 15*time.Second)
	}
	return ctrl.Result{RequeueAfter: s.pluralNames.sooner(recheck)}, nil
}

// sync brings the components to what the configuration asks for, and notes in s how far it got.
func (r *reconciler) sync(ctx context.Context, s *scope, inv *inventory) error {
	settings, err := r.settings(ctx, s.config)
	if err != nil {
		return err
	}
	r.Configure(settings)
	if err := r.inspectCluster(ctx, s, inv); err != nil {
		return err
	}
	if err := r.withdrawUnwantedPluralNames(ctx, s); err != nil {
		return err
	}
	settings.PluralNames = s.wantsPluralNames()
	if s.idle != nil {
		r.Machines.Stop()
		return nil
	}
	left, err := r.leave(ctx, s, inv)
	if left || s.conflict != nil && inv.Version == "" {
		return err
	}
	// After an error, a removal may be half done.
	if err == nil && !s.unmanaged() {
		err = errors.Join(r.install(ctx, s, inv, settings), r.installAlert(ctx))
	}
	err = errors.Join(err, r.syncPluralNames(ctx, s))
	// Once installed, machines are looked after even while an operand is down or an upgrade waits.
	if inv.Version != "" && !s.awaitingCRDs {
		err = errors.Join(err, r.watchOwnKinds(), r.Machines.Run(s.machineAPI))
		s.controllersRunning = true
	}
	return err
}

// leave removes the components, if that is asked for or another Cluster API needs it.
// It returns false if they stay, and machines are still to be looked after.
func (r *reconciler) leave(ctx context.Context, s *scope, inv *inventory) (left bool, err error) {
	asked := s.config.Spec.ManagementState == bridgev1.Removed
	if s.conflict != nil && !s.unmanaged() {
		err = r.considerGivingWay(ctx, s, inv)
	}
	if !asked && !s.givingWay {
		return false, err
	}
	if failure := r.remove(ctx, s, inv); failure != nil {
		return true, errors.Join(err, failure)
	}
	if s.removalRefusal != "" {
		if s.givingWay = false; !asked {
			s.keptFor, s.removalRefusal = s.removalRefusal, ""
		}
		return false, err
	}
	if s.givingWay && s.removed {
		return true, r.makeRoom(ctx, s)
	}
	return true, err
}

func (r *reconciler) installAlert(ctx context.Context) error {
	if r.clock.Since(r.alertCheckedAt) < time.Minute {
		return nil
	}
	err := alerting.InstallOperatorDown(ctx, r.client)
	if err == nil {
		r.alertCheckedAt = r.clock.Now()
	}
	return err
}

// inspectCluster finds out what kind of cluster this is, and what else is on it.
func (r *reconciler) inspectCluster(ctx context.Context, s *scope, inv *inventory) error {
	infra := &configv1.Infrastructure{}
	if err := r.client.Get(ctx, singleton, infra); err != nil {
		return fmt.Errorf("reading infrastructure/cluster: %w", err)
	}
	s.platform = platform.Resolve(infra, s.config)
	// OLM can delete the CAPIBridge, and with it a UPI cluster's settings, so what is installed stays.
	if !s.platform.Supported && len(inv.Objects) == 0 {
		s.idle = &cause{"UnsupportedPlatform", fmt.Sprintf("capibridge is idle: the platform is %s, not Nutanix", s.platform.Type)}
		if s.platform.Type == configv1.NonePlatformType {
			s.idle.message += ". If this cluster runs on Nutanix, set spec.prism.address in capibridge/cluster"
		}
		return nil
	}
	namespace := metadataOf(corev1.SchemeGroupVersion.WithKind("Namespace"))
	err := r.client.Get(ctx, client.ObjectKey{Name: names.MachineNamespace}, namespace)
	if apierrors.IsNotFound(err) {
		s.idle = &cause{"NamespaceMissing", "capibridge is idle until it has somewhere to keep machines: run oc create namespace " + names.MachineNamespace}
		return nil
	} else if err != nil {
		return err
	}
	if s.machineAPI, err = r.hasCRD(ctx, "machinesets.machine.openshift.io"); err != nil {
		return err
	}
	return r.findConflicts(ctx, s, inv, namespace.Labels)
}

func (r *reconciler) ensureConfig(ctx context.Context) (*bridgev1.CAPIBridge, error) {
	config := &bridgev1.CAPIBridge{}
	if err := r.client.Get(ctx, singleton, config); !apierrors.IsNotFound(err) {
		return config, err
	}
	if err := r.reader.Get(ctx, singleton, config); !apierrors.IsNotFound(err) {
		return config, err
	}
	config.Name = names.Config
	return config, r.client.Create(ctx, config)
}

func (r *reconciler) settings(ctx context.Context, config *bridgev1.CAPIBridge) (components.Settings, error) {
	proxy, apiServer, trust := &configv1.Proxy{}, &configv1.APIServer{}, &corev1.ConfigMap{}
	err := errors.Join(
		client.IgnoreNotFound(r.client.Get(ctx, singleton, proxy)),
		client.IgnoreNotFound(r.client.Get(ctx, singleton, apiServer)),
		client.IgnoreNotFound(r.client.Get(ctx, client.ObjectKey{Namespace: names.OperatorNamespace, Name: components.TrustedCA}, trust)),
	)
	return components.Settings{
		Image:     r.Image,
		Version:   r.Version,
		Verbosity: config.Spec.LogLevel.Verbosity(),
		Proxy:     components.ProxyEnv(proxy.Status),
		TLS:       components.TLSProfile(apiServer.Spec.TLSSecurityProfile),
		TrustedCA: trust.Data[components.TrustedCAKey],
	}, err
}
