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

func (p *pass) cloned() bool {
	return metav1.HasAnnotation(p.object.ObjectMeta, clusterv1.TemplateClonedFromNameAnnotation)
}

// dropTemplateID takes from a new NutanixMachine the provider ID that its template gave it.
func (p *pass) dropTemplateID(ctx context.Context) error {
	o := p.object
	id := o.Spec.ProviderID
	// The finalizer is there before any ID that the provider writes.
	if !p.cloned() || vm.ParseProviderID(id) == "" || o.Status.VMUUID != "" || controllerutil.ContainsFinalizer(o, infrav1.NutanixMachineFinalizer) {
		return nil
	}
	// A restore may have dropped the finalizer and the status. The Machine then has the ID too, and the template does not.
	name := o.Annotations[clusterv1.TemplateClonedFromNameAnnotation]
	if onMachine, err := p.machinesProviderID(ctx); err != nil {
		return err
	} else if onMachine == id {
		template := &infrav1.NutanixMachineTemplate{}
		err := p.Live.Get(ctx, client.ObjectKey{Namespace: o.Namespace, Name: name}, template)
		if err != nil || template.Spec.Template.Spec.ProviderID != id {
			return client.IgnoreNotFound(err)
		}
	}
	next := o.DeepCopy()
	next.Spec.ProviderID = ""
	if err := p.patch(ctx, next); err != nil {
		return err
	}
	p.Event(true, "ProviderIDIgnored", fmt.Sprintf("The providerID of NutanixMachineTemplate %s is ignored: a template adopts no VM", name))
	return nil
}

// machinesProviderID is the Machine's provider ID, unless that came from its set's template.
func (p *pass) machinesProviderID(ctx context.Context) (string, error) {
	if p.machine == nil || p.machine.Spec.ProviderID == "" {
		return "", nil
	}
	set, err := p.machineSet(ctx)
	if err != nil || set != nil && set.Spec.Template.Spec.ProviderID == p.machine.Spec.ProviderID {
		return "", err
	}
	return p.machine.Spec.ProviderID, nil
}

// checkClaim refuses a provider ID that names another's VM.
func (p *pass) checkClaim(ctx context.Context) error {
	uuid := p.vm.UUID
	if uuid == "" || p.object.Status.VMUUID != "" {
		return nil
	}
	if p.memory.accepted != uuid {
		rightful, err := p.rightfulHolder(ctx, uuid)
		if err != nil {
			return err
		}
		if rightful != "" {
			return p.refuse(ctx, rightful)
		}
		p.memory.accepted = uuid
	}
	if p.machine == nil || p.machine.DeletionTimestamp.IsZero() {
		return nil // Seeing the VM confirms it, and until then a mistyped ID can be corrected.
	}
	// Core waits for this before it drains, which must not depend on Prism.
	next := p.object.DeepCopy()
	next.Status.VMUUID = uuid
	return p.patchStatus(ctx, next)
}

// rightfulHolder describes whatever has a better claim to a VM than this machine, or is empty.
func (p *pass) rightfulHolder(ctx context.Context, uuid string) (string, error) {
	// A migration needs no survey: the twin has the VM, and has handed it over.
	twin := &mapiv1beta1.Machine{}
	if err := p.Live.Get(ctx, client.ObjectKey{Namespace: p.object.Namespace, Name: p.vm.Name}, twin); err != nil && !absent(err) {
		return "", unread("the Machine API's Machines", err)
	}
	if p.isOwnTwin(twin.ObjectMeta) && vm.ParseProviderID(ptr.Deref(twin.Spec.ProviderID, "")) == uuid {
		return "", nil
	}

	s, err := p.survey(ctx)
	if err != nil {
		return "", err
	}
	holders := s.holders[uuid]
	if slices.ContainsFunc(holders, func(h holder) bool { return h.machineAPI && p.isOwnTwin(h.ObjectMeta) }) {
		return "", nil
	}
	if i := slices.IndexFunc(holders, p.yieldsTo); i >= 0 {
		return holders[i].String(), nil
	}
	// The control plane of a cluster that was not installed by IPI has no Machines.
	if p.machine != nil && metav1.HasLabel(p.machine.ObjectMeta, clusterv1.MachineControlPlaneLabel) && !external(p.cluster) {
		return "", nil
	}
	node, err := p.nodeOf(ctx, uuid, p.vm.Name)
	if node != nil && (metav1.HasLabel(node.ObjectMeta, controlPlaneRole) || metav1.HasLabel(node.ObjectMeta, masterRole)) {
		return "the control-plane Node " + node.Name, nil
	}
	return "", err
}

const (
	controlPlaneRole = "node-role.kubernetes.io/control-plane"
	masterRole       = "node-role.kubernetes.io/master"
)

// isOwnTwin says whether a Machine of the Machine API is this machine's, and has been handed over.
func (p *pass) isOwnTwin(twin metav1.ObjectMeta) bool {
	return p.machine != nil && twin.Namespace == p.machine.Namespace && convert.Name(twin.Name) == p.machine.Name &&
		slices.Contains(twin.Finalizers, names.Finalizer)
}

// yieldsTo says whether another holder of the VM has the better claim. Of two that
// are not confirmed, as after a restore, one that the provider has had comes first, and then the older.
func (p *pass) yieldsTo(other holder) bool {
	switch {
	case other.UID == p.object.UID:
		return false
	case other.machineAPI || other.confirmed:
		return true
	}
	mine, theirs := slices.Contains(p.object.Finalizers, infrav1.NutanixMachineFinalizer), slices.Contains(other.Finalizers, infrav1.NutanixMachineFinalizer)
	if mine != theirs {
		return theirs
	}
	return cmp.Or(other.CreationTimestamp.Compare(p.object.CreationTimestamp.Time), cmp.Compare(other.Name, p.object.Name)) < 0
}

// refuse takes the provider ID away, and records why, so that no VM is made in its place.
func (p *pass) refuse(ctx context.Context, rightful string) error {
	next := p.object.DeepCopy()
	next.Spec.ProviderID = ""
	metav1.SetMetaDataAnnotation(&next.ObjectMeta, infrav1.RefusedClaimAnnotation, fmt.Sprintf("VM %s belongs to %s", p.vm.UUID, rightful))
	if err := p.patch(ctx, next); err != nil {
		return err
	}
	return p.readRecord(ctx)
}
