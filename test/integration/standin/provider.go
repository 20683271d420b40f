package standin

import (
	"context"
	"errors"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
)

// provider follows the NutanixMachine controller, without its last checks before it
// makes or deletes a VM. So a mistake of the bridge's shows here as a wrong VM.
type provider struct{ actor }

func setupProvider(a actor) error {
	p := provider{a}
	return errors.Join(
		control(a, "provider-machine", p.syncMachine, sameName(&clusterv1.Machine{})),
		control(a, "provider-preflight", p.syncPreflight),
	)
}

// MissingImage starts the name of any image that fails its check.
const MissingImage = "missing-"

func (a provider) syncPreflight(ctx context.Context, p *infrav1.NutanixPreflight) error {
	template := &infrav1.NutanixMachineTemplate{}
	err := a.Get(ctx, key(p.Spec.TemplateName), template)
	if p.Spec.TemplateUID != "" && (template.UID != p.Spec.TemplateUID || template.Generation < p.Spec.TemplateGeneration) {
		err = a.live.Get(ctx, key(p.Spec.TemplateName), template)
	}
	if client.IgnoreNotFound(err) != nil {
		return err
	}
	check := infrav1.NutanixPreflightCheck{Name: infrav1.PreflightTemplate}
	switch image := template.Spec.Template.Spec.Image; {
	case err != nil:
		check.Message = err.Error()
	case image != nil && strings.HasPrefix(image.Name, MissingImage):
		check.Message = "spec.image: no disk image is named " + image.Name
	default:
		check.Passed = true
	}
	return a.editStatus(ctx, p, func() {
		p.Status = infrav1.NutanixPreflightStatus{ObservedGeneration: p.Generation, Checks: []infrav1.NutanixPreflightCheck{check}}
	})
}

func (a provider) syncMachine(ctx context.Context, infra *infrav1.NutanixMachine) error {
	m, err := a.machineOf(ctx, infra)
	if err != nil || m == nil && !deleting(infra) {
		return err
	}
	paused := hasPause(infra) || m != nil && hasPause(m)
	if err := a.acknowledgePause(ctx, infra, &infra.Status.Conditions, paused); paused || err != nil {
		return err
	}
	vm, exists := a.cloud.find(func(vm VM) bool { return vm.ProviderID() == infra.Spec.ProviderID || vm.intent == string(infra.UID) })
	if deleting(infra) {
		// The VM stays until core has drained its Node, and so for ever if there is no Machine.
		if exists && (m == nil || conditions.GetReason(m, clusterv1.MachineDeletingCondition) != clusterv1.MachineDeletingWaitingForInfrastructureDeletionReason) {
			return a.reportBlocked(ctx, infra, m)
		}
		return a.deleteVM(ctx, infra, vm)
	}
	if err := a.ensureFinalizer(ctx, infra, infrav1.NutanixMachineFinalizer); err != nil {
		return err
	}
	if !exists && infra.Spec.ProviderID != "" {
		return a.editStatus(ctx, infra, func() {
			setCondition(&infra.Status.Conditions, infrav1.ReadyCondition, false, infrav1.VMNotFoundReason)
		})
	}
	if !exists && deleting(m) {
		return nil
	}
	if !exists {
		if vm, err = a.createVM(ctx, infra); err != nil {
			return err
		}
	}
	if err := a.edit(ctx, infra, func() { infra.Spec.ProviderID = vm.ProviderID() }); err != nil {
		return err
	}
	return a.editStatus(ctx, infra, func() {
		infra.Status.Initialization.Provisioned, infra.Status.VMUUID = new(true), vm.UUID
		infra.Status.Addresses = []clusterv1.MachineAddress{{Type: clusterv1.MachineInternalDNS, Address: vm.Name}}
		setCondition(&infra.Status.Conditions, infrav1.ReadyCondition, true, infrav1.ReadyReason)
	})
}

// reportBlocked says nothing while the Machine is on its way out.
func (a provider) reportBlocked(ctx context.Context, infra *infrav1.NutanixMachine, m *clusterv1.Machine) error {
	if m != nil && deleting(m) {
		return nil
	}
	return a.editStatus(ctx, infra, func() {
		setCondition(&infra.Status.Conditions, infrav1.ReadyCondition, false, infrav1.DeletionBlockedReason)
	})
}

// machineOf returns the Machine that owns a NutanixMachine, or nil.
func (a provider) machineOf(ctx context.Context, infra *infrav1.NutanixMachine) (*clusterv1.Machine, error) {
	owner, m := metav1.GetControllerOfNoCopy(infra), &clusterv1.Machine{}
	if owner == nil || owner.Kind != "Machine" {
		return nil, nil
	}
	if err := a.Get(ctx, key(owner.Name), m); err != nil || m.UID != owner.UID {
		return nil, client.IgnoreNotFound(err)
	}
	return m, nil
}

// createVM trusts no cache, where the original records its intent in a conditional write.
func (a provider) createVM(ctx context.Context, infra *infrav1.NutanixMachine) (VM, error) {
	if err := a.confirm(ctx, infra); err != nil {
		return VM{}, err
	}
	return a.cloud.create(ctx, infra, infra.Spec.MemorySize.Value())
}

func (a provider) deleteVM(ctx context.Context, infra *infrav1.NutanixMachine, vm VM) error {
	if !controllerutil.ContainsFinalizer(infra, infrav1.NutanixMachineFinalizer) {
		return nil
	}
	if err := a.confirm(ctx, infra); err != nil {
		return client.IgnoreNotFound(err)
	}
	a.cloud.remove(vm)
	return a.removeFinalizer(ctx, infra, infrav1.NutanixMachineFinalizer)
}
