package standin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"

	mapiv1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/capibridge/capibridge/api/names"
)

// machineAPI follows machine-api-operator's machineset, machine, drain and nodelink controllers.
type machineAPI struct{ actor }

func setupMachineAPI(a actor) error {
	m := machineAPI{a}
	return errors.Join(
		control(a, "mapi-machineset", m.syncSet, member(&mapiv1beta1.Machine{}, names.MAPIMachineSetLabel)),
		control(a, "mapi-machine", m.syncMachine),
		control(a, "mapi-nodelink", m.linkNode, sameName(&corev1.Node{})),
	)
}

// paused follows the authoritativeAPI protocol. Where the CRDs lack that field, spec is empty.
func (a machineAPI) paused(ctx context.Context, o client.Object, spec mapiv1beta1.MachineAuthority,
	status *mapiv1beta1.MachineAuthority, conditions *[]mapiv1beta1.Condition,
) (bool, error) {
	if spec == "" {
		return false, nil
	}
	if *status == "" {
		return true, a.editStatus(ctx, o, func() { *status = spec })
	}
	paused := *status != mapiv1beta1.MachineAuthorityMachineAPI
	return paused, a.editStatus(ctx, o, func() { setMAPICondition(conditions, "Paused", paused) })
}

func setMAPICondition(conditions *[]mapiv1beta1.Condition, kind mapiv1beta1.ConditionType, holds bool) {
	c := mapiv1beta1.Condition{Type: kind, Status: corev1.ConditionStatus(conditionStatus(holds)), LastTransitionTime: metav1.Now()}
	if i := slices.IndexFunc(*conditions, func(old mapiv1beta1.Condition) bool { return old.Type == kind }); i < 0 {
		*conditions = append(*conditions, c)
	} else if (*conditions)[i].Status != c.Status {
		(*conditions)[i] = c
	}
}

func (a machineAPI) syncSet(ctx context.Context, set *mapiv1beta1.MachineSet) error {
	if deleting(set) {
		return nil
	}
	if paused, err := a.paused(ctx, set, set.Spec.AuthoritativeAPI, &set.Status.AuthoritativeAPI, &set.Status.Conditions); paused || err != nil {
		return err
	}
	machines, err := a.members(ctx, a.Client, set)
	if err != nil {
		return err
	}
	// The original counts even when the fence refuses its scaling.
	var scaleErr error
	if len(machines) != int(*set.Spec.Replicas) {
		scaleErr = a.scale(ctx, set)
	}
	return errors.Join(scaleErr, a.editStatus(ctx, set, func() {
		set.Status.ObservedGeneration, set.Status.Replicas, set.Status.ReadyReplicas = set.Generation, int32(len(machines)), 0
		for _, m := range machines {
			if m.Status.NodeRef != nil {
				set.Status.ReadyReplicas++
			}
		}
		set.Status.FullyLabeledReplicas, set.Status.AvailableReplicas = set.Status.Replicas, set.Status.ReadyReplicas
	}))
}

// members goes by the selector, so a Machine that stops matching is replaced. So is one whose adoption is refused.
func (a machineAPI) members(ctx context.Context, from client.Reader, set *mapiv1beta1.MachineSet) (members []*mapiv1beta1.Machine, err error) {
	var list mapiv1beta1.MachineList
	if err := from.List(ctx, &list, inNamespace, client.MatchingLabels(set.Spec.Selector.MatchLabels)); err != nil {
		return nil, err
	}
	for _, m := range list.Items {
		if deleting(&m) {
			continue
		}
		// The original also replaces a Machine whose adoption meets a conflict. That race is none of capibridge's making.
		if ours, err := a.claim(ctx, set, &m); err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		} else if ours && err == nil {
			members = append(members, &m)
		}
	}
	return members, nil
}

// scale counts afresh, where the original waits for its cache. It takes marked Machines first, and knows no delete policy.
func (a machineAPI) scale(ctx context.Context, set *mapiv1beta1.MachineSet) error {
	machines, err := a.members(ctx, a.live, set)
	if err := errors.Join(err, a.confirm(ctx, set)); err != nil {
		return err
	}
	surplus := len(machines) - int(*set.Spec.Replicas)
	for range -surplus {
		template := set.Spec.Template.DeepCopy()
		err = errors.Join(err, a.Create(ctx, &mapiv1beta1.Machine{
			ObjectMeta: metav1.ObjectMeta{
				Namespace: set.Namespace, GenerateName: set.Name + "-", Labels: template.Labels, Annotations: template.Annotations,
				OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(set, mapiv1beta1.GroupVersion.WithKind("MachineSet"))},
			},
			Spec: template.Spec,
		}))
	}
	slices.SortStableFunc(machines, func(x, y *mapiv1beta1.Machine) int {
		return cmp.Compare(y.Annotations[names.MAPIDeleteAnnotation], x.Annotations[names.MAPIDeleteAnnotation])
	})
	for _, m := range machines[:max(surplus, 0)] {
		err = errors.Join(err, a.Delete(ctx, m))
	}
	return err
}

func (a machineAPI) syncMachine(ctx context.Context, m *mapiv1beta1.Machine) error {
	if paused, err := a.paused(ctx, m, m.Spec.AuthoritativeAPI, &m.Status.AuthoritativeAPI, &m.Status.Conditions); paused || err != nil {
		return err
	}
	if deleting(m) {
		return a.deleteMachine(ctx, m)
	}
	// On a twin the fence refuses this, and so keeps the Machine API from all the rest.
	if err := a.ensureFinalizer(ctx, m, mapiv1beta1.MachineFinalizer); err != nil {
		return err
	}
	vm, exists, err := a.vmOf(m)
	switch {
	case err != nil, ptr.Deref(m.Status.Phase, "") == mapiv1beta1.PhaseFailed:
		return err
	case exists:
		return a.reportVM(ctx, m, vm)
	case m.Spec.ProviderID != nil:
		return a.setPhase(ctx, m, mapiv1beta1.PhaseFailed)
	case m.Status.Phase == nil:
		return a.setPhase(ctx, m, mapiv1beta1.PhaseProvisioning)
	}
	var config mapiv1.NutanixMachineProviderConfig
	if err := json.Unmarshal(m.Spec.ProviderSpec.Value.Raw, &config); err != nil {
		return err
	}
	if vm, err = a.cloud.create(ctx, m, config.MemorySize.Value()); err != nil {
		return err
	}
	return a.reportVM(ctx, m, vm)
}

// vmOf looks as the Nutanix actuator does: by the UUID in the status, or else by name.
func (a machineAPI) vmOf(m *mapiv1beta1.Machine) (vm VM, exists bool, err error) {
	var status mapiv1.NutanixMachineProviderStatus
	if m.Status.ProviderStatus != nil {
		err = json.Unmarshal(m.Status.ProviderStatus.Raw, &status)
	}
	vm, exists = a.cloud.find(func(vm VM) bool {
		if status.VmUUID != nil {
			return vm.UUID == *status.VmUUID
		}
		return vm.Name == m.Name
	})
	return vm, exists, err
}

func (a machineAPI) reportVM(ctx context.Context, m *mapiv1beta1.Machine, vm VM) error {
	status, err := json.Marshal(mapiv1.NutanixMachineProviderStatus{VmUUID: &vm.UUID})
	if err != nil {
		return err
	}
	if err := a.edit(ctx, m, func() { m.Spec.ProviderID = new(vm.ProviderID()) }); err != nil {
		return err
	}
	return a.editStatus(ctx, m, func() {
		m.Status.ProviderStatus = cmp.Or(m.Status.ProviderStatus, &runtime.RawExtension{Raw: status})
		m.Status.Phase = new(mapiv1beta1.PhaseProvisioned)
		if m.Status.NodeRef != nil {
			m.Status.Phase = new(mapiv1beta1.PhaseRunning)
		}
	})
}

func (a machineAPI) setPhase(ctx context.Context, m *mapiv1beta1.Machine, phase string) error {
	return a.editStatus(ctx, m, func() { m.Status.Phase = &phase })
}

func (a machineAPI) deleteMachine(ctx context.Context, m *mapiv1beta1.Machine) error {
	node, err := a.nodeOf(ctx, m.Name, ptr.Deref(m.Spec.ProviderID, ""))
	if err := errors.Join(err, a.setPhase(ctx, m, mapiv1beta1.PhaseDeleting)); err != nil {
		return err
	}
	// The drain controller does not look at the finalizer.
	if node != nil && !metav1.HasAnnotation(m.ObjectMeta, names.MAPIExcludeDrainAnnotation) {
		if len(m.Spec.LifecycleHooks.PreDrain) > 0 {
			return nil
		}
		if err := a.drain(ctx, node); err != nil {
			return err
		}
	}
	if !controllerutil.ContainsFinalizer(m, mapiv1beta1.MachineFinalizer) || len(m.Spec.LifecycleHooks.PreTerminate) > 0 {
		return nil
	}
	vm, _, err := a.vmOf(m)
	if err != nil {
		return err
	}
	a.cloud.remove(vm)
	if node != nil {
		if err := client.IgnoreNotFound(a.Delete(ctx, node)); err != nil {
			return err
		}
	}
	return a.removeFinalizer(ctx, m, mapiv1beta1.MachineFinalizer)
}

// linkNode heeds neither the fence nor a pause.
func (a machineAPI) linkNode(ctx context.Context, m *mapiv1beta1.Machine) error {
	node, err := a.nodeOf(ctx, m.Name, ptr.Deref(m.Spec.ProviderID, ""))
	if node == nil {
		return err
	}
	if err := a.editStatus(ctx, m, func() { m.Status.NodeRef = &corev1.ObjectReference{Kind: "Node", Name: node.Name, UID: node.UID} }); err != nil {
		return err
	}
	return a.annotateNode(ctx, node, map[string]string{"machine.openshift.io/machine": m.Namespace + "/" + m.Name})
}
