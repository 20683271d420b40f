// Package nutanixmachine gives each NutanixMachine a VM, reports on it, and
// deletes it when its Machine has been drained.
package nutanixmachine

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/sharedread"
	"github.com/capibridge/capibridge/pkg/provider/internal/config"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

const (
	// ownerGrace is how long a new NutanixMachine waits for its owner before saying so.
	ownerGrace = 15 * time.Second
	// coreGrace is how long a NutanixMachine waits for core's word before saying so.
	coreGrace = 5 * time.Second
	// quickDeletion is how long only an event and the Machine say that a VM is being deleted. Core would copy a status to the Machine.
	quickDeletion = 5 * time.Second
	// quickCreation is how long only an event says that a VM is being made, and quickAddress how long
	// its status then waits for an address. So where Prism is quick, one write reports it all.
	quickCreation, quickAddress = 6 * time.Second, 3 * time.Second
	// afterConflict gives the cache time to catch up.
	afterConflict = 100 * time.Millisecond
	// awaitWorker is how soon a deletion asks again for one of the deletingWorkers.
	awaitWorker = 200 * time.Millisecond
	// These cover what no watch reports: a set's other Machines, twins, Nodes and CRDs.
	recheckSurplus = 10 * time.Second
	recheckTwin    = 5 * time.Second
	recheckUnread  = 3 * time.Second
	recheckHidden  = 15 * time.Second
	recheckBlocked = 30 * time.Second
)

// Reconciler reconciles NutanixMachines.
type Reconciler struct {
	Client client.Client
	// Live bypasses the cache.
	Live     client.Reader
	Config   *config.Reader
	Recorder events.EventRecorder
	Clock    clock.PassiveClock
	// Provisioned is told how long each new machine took to become ready.
	Provisioned func(time.Duration)
	// Kept is told of each VM that outlives its NutanixMachine.
	Kept func()
	// Namespace is the one that the provider watches, or empty for all.
	Namespace string
	// Filter limits the objects that are reconciled.
	Filter config.WatchFilter

	memories   memories
	admissions admissions
	surveys    sharedread.Of[string, *survey]
	clusters   sharedread.Of[client.ObjectKey, *clusterv1.Cluster]
	// deleting counts the workers that have a deletion in hand.
	deleting atomic.Int32
}

// scope is one reconcile of one NutanixMachine. It is the vm package's Host.
type scope struct {
	*Reconciler
	nutanixMachine *infrav1.NutanixMachine
	memory         *memory

	// These are filled in as they are found.
	machine        *clusterv1.Machine
	cluster        *clusterv1.Cluster
	nutanixCluster *infrav1.NutanixCluster
	vm             vm.Machine
	observed       *vm.Observation
}

// Reconcile implements reconcile.Reconciler.
func (r *Reconciler) Reconcile(ctx context.Context, req ctrl.Request) (ctrl.Result, error) {
	cached := &infrav1.NutanixMachine{}
	if err := r.Client.Get(ctx, req.NamespacedName, cached); err != nil {
		if apierrors.IsNotFound(err) {
			r.memories.forget(req.NamespacedName)
			r.admissions.forget(req.NamespacedName)
		}
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if !r.Filter.Selects(cached) {
		return ctrl.Result{}, nil
	}
	if !cached.DeletionTimestamp.IsZero() {
		defer r.deleting.Add(-1)
		if r.deleting.Add(1) > deletingWorkers {
			return ctrl.Result{RequeueAfter: awaitWorker}, nil
		}
	}
	s := &scope{Reconciler: r}
	s.memory, s.nutanixMachine = r.memories.recall(cached)
	result, err := s.run(ctx)
	if apierrors.IsConflict(err) {
		return ctrl.Result{RequeueAfter: afterConflict}, nil
	}
	return result, client.IgnoreNotFound(err)
}

func (s *scope) run(ctx context.Context) (ctrl.Result, error) {
	deleting := !s.nutanixMachine.DeletionTimestamp.IsZero()
	if deleting && !controllerutil.ContainsFinalizer(s.nutanixMachine, infrav1.NutanixMachineFinalizer) {
		return ctrl.Result{}, nil
	}
	if err := s.findOwners(ctx); err != nil {
		return ctrl.Result{}, err
	}
	if why := s.pausedBy(); why != "" {
		return ctrl.Result{}, s.reportPaused(ctx, why)
	}
	if young := ownerGrace - s.Clock.Since(s.nutanixMachine.CreationTimestamp.Time); s.machine == nil && !deleting && young > 0 {
		return ctrl.Result{RequeueAfter: young}, nil
	}

	steps := []func(context.Context) error{s.requireMachine, s.dropTemplateID, s.readRecord, s.checkClaim, s.keepRecord, s.connect, s.create, s.observe}
	if deleting {
		steps = []func(context.Context) error{s.readRecord, s.checkClaim, s.settleVM, s.release}
	}
	var err error
	for _, step := range steps {
		if err = step(ctx); err != nil {
			break
		}
	}
	if deleting && err == nil {
		return ctrl.Result{}, nil
	}
	wait := vm.Explain(err)
	if wait == nil && err != nil {
		return ctrl.Result{}, err
	}

	now := s.Clock.Now()
	wait = s.memory.outage.Debounce(now, wait)
	after := s.Config.UntilIdlePoll()
	if wait != nil {
		after = wait.After
		ctrl.LoggerFrom(ctx).V(3).Info("Waiting", "reason", wait.Reason, "message", wait.Message, "for", after)
	}
	if wait != nil && wait.AboutAccess() {
		if err := s.confirmByNode(ctx); err != nil {
			return ctrl.Result{}, err
		}
	}
	if left := s.silenceLeft(wait); left > 0 {
		return ctrl.Result{RequeueAfter: min(after, left)}, nil
	}
	if err := s.report(ctx, wait); err != nil {
		return ctrl.Result{}, err
	}
	return ctrl.Result{RequeueAfter: after}, nil
}

// silenceLeft is how much longer a wait is not worth a status, each of which core and the bridge would copy.
func (s *scope) silenceLeft(wait *vm.Wait) time.Duration {
	o := s.nutanixMachine
	deleting := !o.DeletionTimestamp.IsZero()
	switch {
	case wait == nil:
	case deleting && wait.Reason == "":
		return wait.After // The write would carry only the new generation.
	case deleting && wait.Reason == infrav1.VMDeletingReason && meta.IsStatusConditionTrue(o.Status.Conditions, infrav1.ReadyCondition):
		return quickDeletion - s.Clock.Since(o.DeletionTimestamp.Time)
	case wait.Reason == infrav1.VMCreatingReason && len(o.Status.Conditions) == 0:
		return quickCreation - s.Clock.Since(o.CreationTimestamp.Time)
	case wait.Reason == infrav1.WaitingForAddressReason && s.memory.created && o.Status.VMUUID == "":
		return quickAddress - s.Clock.Since(s.memory.vm.AddresslessSince())
	}
	return 0
}

// findOwners finds the Machine and the Cluster, where they exist.
func (s *scope) findOwners(ctx context.Context) (err error) {
	if s.machine, err = ownerOf(ctx, s.Client, s.nutanixMachine); err != nil {
		return err
	}
	name := s.clusterName()
	if name == "" {
		return nil
	}
	s.cluster, err = s.Config.Cluster(ctx, client.ObjectKey{Namespace: s.nutanixMachine.Namespace, Name: name})
	if wait := (*vm.Wait)(nil); errors.As(err, &wait) {
		return nil
	}
	return err
}

func (s *scope) clusterName() string {
	if s.machine != nil {
		return s.machine.Spec.ClusterName
	}
	return s.nutanixMachine.Labels[clusterv1.ClusterNameLabel]
}

// ownerOf returns the Machine that owns a NutanixMachine and refers to it, or nil. A copy keeps the owner of its original.
func ownerOf(ctx context.Context, from client.Reader, object metav1.Object) (*clusterv1.Machine, error) {
	for _, ref := range object.GetOwnerReferences() {
		if ref.Kind != "Machine" || !strings.HasPrefix(ref.APIVersion, clusterv1.GroupVersion.Group+"/") {
			continue
		}
		machine := &clusterv1.Machine{}
		if err := from.Get(ctx, client.ObjectKey{Namespace: object.GetNamespace(), Name: ref.Name}, machine); err != nil {
			return nil, client.IgnoreNotFound(err)
		}
		if machine.UID != ref.UID || machine.Spec.InfrastructureRef.Name != object.GetName() {
			return nil, nil
		}
		return machine, nil
	}
	return nil, nil
}

// pausedBy names what pauses the NutanixMachine, if anything does.
func (s *scope) pausedBy() string {
	switch {
	case annotations.HasPaused(s.nutanixMachine):
		return "NutanixMachine"
	case s.machine != nil && annotations.HasPaused(s.machine):
		return "Machine"
	case s.cluster != nil && config.IsPaused(s.cluster):
		return "Cluster"
	}
	return ""
}

func (s *scope) requireMachine(context.Context) error {
	if s.machine == nil {
		return vm.Waiting(infrav1.WaitingForClusterReason, account.IdleSlot, "no Machine owns this NutanixMachine")
	}
	return nil
}

func (s *scope) connect(ctx context.Context) (err error) {
	if s.cluster == nil {
		return vm.Waiting(infrav1.WaitingForClusterReason, account.IdleSlot, "the Machine's Cluster does not exist")
	}
	if s.nutanixCluster, err = s.Config.NutanixCluster(ctx, s.cluster); err != nil {
		return err
	}
	if s.vm.Account, err = s.Config.Account(ctx, s.nutanixCluster, s.nutanixMachine.Spec.CredentialsSecret); err != nil {
		return err
	}
	s.vm.Cluster, s.vm.Endpoint = s.cluster.Name, s.nutanixCluster.Spec.ControlPlaneEndpoint.Host
	s.vm.Element, s.vm.Seen, err = s.element(ctx)
	return err
}

// element returns the Element that the VM was last seen on, or else the one that it was meant for, if that is known.
func (s *scope) element(ctx context.Context) (_ infrav1.NutanixResourceIdentifier, seen bool, _ error) {
	switch status := s.nutanixMachine.Status; {
	case status.ZoneUUID != "":
		return infrav1.NutanixResourceIdentifier{Type: infrav1.NutanixIdentifierUUID, UUID: status.ZoneUUID}, true, nil
	case status.Zone != "":
		return infrav1.NutanixResourceIdentifier{Type: infrav1.NutanixIdentifierName, Name: status.Zone}, true, nil
	case s.machine == nil || s.machine.Spec.FailureDomain == "":
		return s.nutanixMachine.Spec.Cluster, false, nil
	}
	placement, err := s.Config.Placement(ctx, s.nutanixCluster, s.machine.Spec.FailureDomain)
	if vm.Explain(err) != nil {
		err = nil // Only a new VM needs its failure domain.
	}
	return placement.PrismElementCluster, false, err
}

func (s *scope) create(ctx context.Context) error {
	if s.vm.UUID != "" {
		return nil
	}
	if !s.machine.DeletionTimestamp.IsZero() {
		return vm.Waiting("", account.IdleSlot, "the Machine is being deleted")
	}
	defer func() { s.memory.accepted = s.vm.UUID }()
	if s.vm.Intent == nil {
		// A machine that has a VM must find it, even if it could not get one now.
		if err := s.vm.Recover(ctx); err != nil || s.vm.UUID != "" {
			return err
		}
		if err := s.requireInfrastructure(); err != nil {
			return err
		}
		if err := s.admit(ctx); err != nil {
			return err
		}
	}
	s.memory.created = true
	return s.vm.Create(ctx)
}

// requireInfrastructure waits for whatever else manages the NutanixCluster. The provider's own are provisioned at once.
func (s *scope) requireInfrastructure() error {
	if annotations.IsExternallyManaged(s.nutanixCluster) && !isProvisioned(s.nutanixCluster.Status.Initialization) {
		return vm.Waiting(infrav1.WaitingForClusterReason, account.IdleSlot,
			"NutanixCluster %s is managed by something else, which has not set status.initialization.provisioned", s.nutanixCluster.Name)
	}
	return nil
}

func isProvisioned(status infrav1.InitializationStatus) bool {
	return ptr.Deref(status.Provisioned, false)
}

func (s *scope) observe(ctx context.Context) (err error) {
	s.vm.Account.ExpectVMs(prism.VMRef{UUID: s.vm.UUID}, func() []prism.VMRef { return s.peers(ctx) })
	s.observed, err = s.vm.Observe(ctx)
	return err
}

// peers lists the VMs that the same account is about to be asked for.
func (s *scope) peers(ctx context.Context) []prism.VMRef {
	var all infrav1.NutanixMachineList
	if err := s.Client.List(ctx, &all, client.InNamespace(s.nutanixMachine.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil // Each machine will ask for itself.
	}
	var refs []prism.VMRef
	for i := range all.Items {
		peer := &all.Items[i]
		uuid := vm.ParseProviderID(peer.Spec.ProviderID)
		sameCluster := peer.Labels[clusterv1.ClusterNameLabel] == s.nutanixMachine.Labels[clusterv1.ClusterNameLabel]
		sameCredentials := ptr.Equal(peer.Spec.CredentialsSecret, s.nutanixMachine.Spec.CredentialsSecret)
		if uuid != "" && sameCluster && sameCredentials {
			refs = append(refs, prism.VMRef{UUID: uuid, Name: vmName(peer)})
		}
	}
	return refs
}

// vmName is the owning Machine's name.
func vmName(object *infrav1.NutanixMachine) string {
	for _, ref := range object.OwnerReferences {
		if ref.Kind == "Machine" {
			return ref.Name
		}
	}
	return object.Name
}
