package nutanixmachine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

// A provider ID is a claim to a VM, and anyone can paste one. The provider accepts
// a claim by writing status.vmUUID. It takes a false one out of the spec, since
// upstream's core would find the VM's Node by it, and drain and delete that.

func (s *scope) clonedFromTemplate() bool {
	return metav1.HasAnnotation(s.nutanixMachine.ObjectMeta, clusterv1.TemplateClonedFromNameAnnotation)
}

// dropTemplateID takes from a new NutanixMachine the provider ID that its template gave it.
func (s *scope) dropTemplateID(ctx context.Context) error {
	o := s.nutanixMachine
	id := o.Spec.ProviderID
	// The finalizer is there before any ID that the provider writes.
	accepted := o.Status.VMUUID != "" || controllerutil.ContainsFinalizer(o, infrav1.NutanixMachineFinalizer)
	if accepted || !s.clonedFromTemplate() || vm.ParseProviderID(id) == "" {
		return nil
	}
	// A restore may have dropped the finalizer and the status. The Machine then has the ID too, and the template does not.
	name := o.Annotations[clusterv1.TemplateClonedFromNameAnnotation]
	if onMachine, err := s.machinesProviderID(ctx); err != nil {
		return err
	} else if onMachine == id {
		template := &infrav1.NutanixMachineTemplate{}
		err := s.Live.Get(ctx, client.ObjectKey{Namespace: o.Namespace, Name: name}, template)
		if err != nil || template.Spec.Template.Spec.ProviderID != id {
			return client.IgnoreNotFound(err)
		}
	}
	next := o.DeepCopy()
	next.Spec.ProviderID = ""
	if err := s.patch(ctx, next); err != nil {
		return err
	}
	s.Event(true, "ProviderIDIgnored", fmt.Sprintf("The providerID of NutanixMachineTemplate %s is ignored: a template adopts no VM", name))
	return nil
}

// machinesProviderID is the Machine's provider ID, unless that came from its set's template.
func (s *scope) machinesProviderID(ctx context.Context) (string, error) {
	if s.machine == nil || s.machine.Spec.ProviderID == "" {
		return "", nil
	}
	set, err := s.machineSet(ctx)
	fromTemplate := set != nil && set.Spec.Template.Spec.ProviderID == s.machine.Spec.ProviderID
	if err != nil || fromTemplate {
		return "", err
	}
	return s.machine.Spec.ProviderID, nil
}

// checkClaim refuses a provider ID that names another's VM.
func (s *scope) checkClaim(ctx context.Context) error {
	uuid := s.vm.UUID
	if uuid == "" || s.nutanixMachine.Status.VMUUID != "" {
		return nil
	}
	if s.memory.accepted != uuid {
		rightful, err := s.rightfulHolder(ctx, uuid)
		if err != nil {
			return err
		}
		if rightful != "" {
			return s.refuse(ctx, rightful)
		}
		s.memory.accepted = uuid
	}
	if s.machine == nil || s.machine.DeletionTimestamp.IsZero() {
		return nil // Seeing the VM confirms it, and until then a mistyped ID can be corrected.
	}
	// Core waits for this before it drains, which must not depend on Prism.
	return s.confirm(ctx)
}

func (s *scope) confirm(ctx context.Context) error {
	next := s.nutanixMachine.DeepCopy()
	next.Status.VMUUID = s.vm.UUID
	return s.patchStatus(ctx, next)
}

// confirmByNode takes a Node's word for the VM while Prism cannot be asked. Otherwise a health
// check would take a machine that was restored with no status for one that never joined.
func (s *scope) confirmByNode(ctx context.Context) error {
	awaitsConfirmation := s.vm.UUID != "" && s.memory.accepted == s.vm.UUID && s.nutanixMachine.Status.VMUUID == ""
	if !awaitsConfirmation {
		return nil
	}
	joined, err := s.HasNode(ctx, s.vm.UUID)
	if err != nil || !joined {
		return err
	}
	return s.confirm(ctx)
}

// HasNode implements vm.Host.
func (s *scope) HasNode(ctx context.Context, uuid string) (bool, error) {
	node, err := s.nodeOf(ctx, uuid, s.vm.Name)
	return node != nil, err
}

// MayAdopt implements vm.Host.
func (s *scope) MayAdopt(ctx context.Context, uuid string) error {
	rightful, err := s.rightfulHolder(ctx, uuid)
	if err != nil || rightful == "" {
		return err
	}
	return vm.Waiting(infrav1.VMExistsReason, recheckBlocked,
		"VM %s (%s) was made for this machine, and now belongs to %s; delete this Machine, which leaves that VM alone", s.vm.Name, uuid, rightful)
}

// rightfulHolder describes whatever has a better claim to a VM than this machine, or is empty.
func (s *scope) rightfulHolder(ctx context.Context, uuid string) (string, error) {
	// A migration needs no survey: the twin has the VM, and has handed it over.
	twin := &mapiv1beta1.Machine{}
	if err := s.Live.Get(ctx, client.ObjectKey{Namespace: s.nutanixMachine.Namespace, Name: s.vm.Name}, twin); err != nil && !isAbsent(err) {
		return "", readFailed("the Machine API's Machines", err)
	}
	if s.isOwnTwin(twin.ObjectMeta) && vm.ParseProviderID(ptr.Deref(twin.Spec.ProviderID, "")) == uuid {
		return s.confirmedRival(ctx, uuid)
	}

	claims, err := s.survey(ctx, s.nutanixMachine.Namespace)
	if err != nil {
		return "", err
	}
	holders := claims.holders[uuid]
	if slices.ContainsFunc(holders, func(h holder) bool { return h.machineAPI && s.isOwnTwin(h.ObjectMeta) }) {
		return s.confirmedRival(ctx, uuid)
	}
	if i := slices.IndexFunc(holders, s.awaitsHandover); i >= 0 {
		return "", vm.Waiting(infrav1.WaitingForClusterReason, recheckTwin, "%s has the VM, and has not been handed over; check that the operator is running", holders[i])
	}
	if i := slices.IndexFunc(holders, s.yieldsTo); i >= 0 {
		return holders[i].String(), nil
	}
	// The control plane of a cluster that was not installed by IPI has no Machines.
	if s.machine != nil && metav1.HasLabel(s.machine.ObjectMeta, clusterv1.MachineControlPlaneLabel) && !hasExternalControlPlane(s.cluster) {
		return "", nil
	}
	node, err := s.nodeOf(ctx, uuid, s.vm.Name)
	if node != nil && (metav1.HasLabel(node.ObjectMeta, controlPlaneRole) || metav1.HasLabel(node.ObjectMeta, masterRole)) {
		return "the control-plane Node " + node.Name, nil
	}
	return "", err
}

// confirmedRival describes another NutanixMachine whose claim to a VM has been accepted,
// or is empty. It outranks a twin, which can be copied, finalizer and all.
func (s *scope) confirmedRival(ctx context.Context, uuid string) (string, error) {
	var all infrav1.NutanixMachineList
	if err := s.Client.List(ctx, &all, client.UnsafeDisableDeepCopy); err != nil {
		return "", readFailed("NutanixMachines", err)
	}
	for i := range all.Items {
		other := &all.Items[i]
		if rival := (holder{ObjectMeta: other.ObjectMeta}); other.Status.VMUUID == uuid && other.UID != s.nutanixMachine.UID && !s.isCopy(rival) {
			return rival.String(), nil
		}
	}
	return "", nil
}

const (
	controlPlaneRole = "node-role.kubernetes.io/control-plane"
	masterRole       = "node-role.kubernetes.io/master"
)

// isOwnTwin says whether a Machine of the Machine API is this machine's, and has been handed over.
func (s *scope) isOwnTwin(twin metav1.ObjectMeta) bool {
	return s.isNamedAsTwin(twin) && slices.Contains(twin.Finalizers, names.Finalizer)
}

func (s *scope) isNamedAsTwin(twin metav1.ObjectMeta) bool {
	return s.machine != nil && twin.Namespace == s.machine.Namespace && convert.Name(twin.Name) == s.machine.Name
}

// awaitsHandover says whether a holder is this machine's twin, back from a backup without
// the bridge's finalizer. The claim is then neither accepted nor refused, since the bridge will settle it.
func (s *scope) awaitsHandover(other holder) bool {
	if !other.machineAPI || !s.isNamedAsTwin(other.ObjectMeta) {
		return false
	}
	living := s.machine.DeletionTimestamp.IsZero() && s.nutanixMachine.DeletionTimestamp.IsZero()
	return living && metav1.HasLabel(s.machine.ObjectMeta, names.HandoverLabel)
}

// yieldsTo says whether another holder of the VM has the better claim. Of two that
// are not confirmed, as after a restore, one that the provider has had comes first, and then the older.
func (s *scope) yieldsTo(other holder) bool {
	switch {
	case other.UID == s.nutanixMachine.UID, s.isCopy(other):
		return false
	case other.machineAPI || other.confirmed:
		return true
	}
	mine, theirs := slices.Contains(s.nutanixMachine.Finalizers, infrav1.NutanixMachineFinalizer), slices.Contains(other.Finalizers, infrav1.NutanixMachineFinalizer)
	if mine != theirs {
		return theirs
	}
	return cmp.Or(other.CreationTimestamp.Compare(s.nutanixMachine.CreationTimestamp.Time), cmp.Compare(other.Name, s.nutanixMachine.Name)) < 0
}

// refuse takes the provider ID away, and records why, so that no VM is made in its place.
func (s *scope) refuse(ctx context.Context, rightful string) error {
	next := s.nutanixMachine.DeepCopy()
	next.Spec.ProviderID = ""
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, infrav1.RefusedClaimAnnotation, fmt.Sprintf("VM %s belongs to %s", s.vm.UUID, rightful))
	if err := s.patch(ctx, next); err != nil {
		return err
	}
	return s.readRecord(ctx)
}
