package fleet

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
)

// MachineReport is the status of one machine.
type MachineReport struct {
	Name  string `json:"name"`
	Phase string `json:"phase,omitempty"`
	VM    string `json:"vmUUID,omitempty"`
	Node  string `json:"node,omitempty"`
	// Ready is true if the Node is, and the machine is not being deleted.
	Ready bool `json:"ready"`
	// WaitingFor is empty when the machine needs nothing.
	WaitingFor string `json:"waitingFor,omitempty"`
}

// newMachineReport fills in what the Node says. The callers know better reasons to be waiting.
func (snap *Snapshot) newMachineReport(object *metav1.ObjectMeta, phase, providerID, nodeName string) MachineReport {
	r := MachineReport{Name: object.Name, Phase: phase, VM: strings.TrimPrefix(providerID, infrav1.ProviderIDPrefix)}
	node := snap.nodes.find(nodeName, providerID)
	switch {
	case node == nil && nodeName != "":
		r.WaitingFor = fmt.Sprintf("Node %s, which no longer exists", nodeName)
	case node == nil:
		r.WaitingFor = "its Node to join; if this lasts, check 'oc get csr' and the VM's console"
	default:
		r.Node, r.WaitingFor = node.Name, "its Node to be Ready"
		for _, c := range node.Status.Conditions {
			if c.Type == corev1.NodeReady {
				r.Ready, r.WaitingFor = c.Status == corev1.ConditionTrue, because(r.WaitingFor, c.Message)
			}
		}
		if r.Ready {
			r.WaitingFor = ""
		}
	}
	if object.DeletionTimestamp != nil {
		r.Phase, r.Ready = mapiv1beta1.PhaseDeleting, false
	}
	return r
}

func because(what, why string) string {
	return strings.TrimSuffix(what+": "+strings.Join(strings.Fields(why), " "), ": ")
}

func (snap *Snapshot) machineAPIReport(m *mapiv1beta1.Machine) MachineReport {
	r := snap.newMachineReport(&m.ObjectMeta, ptr.Deref(m.Status.Phase, ""), ptr.Deref(m.Spec.ProviderID, ""), ptr.Deref(m.Status.NodeRef, corev1.ObjectReference{}).Name)
	var drained mapiv1beta1.Condition
	if at := slices.IndexFunc(m.Status.Conditions, func(c mapiv1beta1.Condition) bool { return c.Type == mapiv1beta1.MachineDrained }); at >= 0 {
		drained = m.Status.Conditions[at]
	}
	switch hooks, deleting := m.Spec.LifecycleHooks, m.DeletionTimestamp != nil; {
	case deleting && len(hooks.PreDrain) > 0:
		r.WaitingFor = fmt.Sprintf("pre-drain hook %s of %s", hooks.PreDrain[0].Name, hooks.PreDrain[0].Owner)
	case deleting && drained.Status != corev1.ConditionTrue:
		r.WaitingFor = because("its Node to drain", drained.Message)
	case deleting && len(hooks.PreTerminate) > 0:
		r.WaitingFor = fmt.Sprintf("pre-terminate hook %s of %s", hooks.PreTerminate[0].Name, hooks.PreTerminate[0].Owner)
	case deleting:
		r.WaitingFor = "its VM to be deleted"
	case r.Phase == mapiv1beta1.PhaseFailed:
		r.WaitingFor = because("someone to delete it, as it has failed", ptr.Deref(m.Status.ErrorMessage, ""))
	case r.VM == "":
		r.WaitingFor = "its VM to be created"
	}
	return r
}

func (snap *Snapshot) clusterAPIReport(m *clusterv1.Machine) MachineReport {
	r := snap.newMachineReport(&m.ObjectMeta, m.Status.Phase, m.Spec.ProviderID, m.Status.NodeRef.Name)
	var vm metav1.Condition
	if found := snap.nutanixMachines[m.Spec.InfrastructureRef.Name]; found != nil {
		vm = ptr.Deref(meta.FindStatusCondition(found.Status.Conditions, infrav1.ReadyCondition), vm)
		r.VM = cmp.Or(r.VM, found.Status.VMUUID)
	}
	deleting := ptr.Deref(meta.FindStatusCondition(m.Status.Conditions, clusterv1.MachineDeletingCondition), metav1.Condition{})
	_, paused := m.Annotations[clusterv1.PausedAnnotation]
	switch {
	case paused:
		r.WaitingFor = "the annotation " + clusterv1.PausedAnnotation + " to be removed"
	case m.DeletionTimestamp != nil && deleting.Reason == clusterv1.MachineDeletingWaitingForInfrastructureDeletionReason:
		r.WaitingFor = because("its VM to be deleted", vm.Message)
	case m.DeletionTimestamp != nil:
		r.WaitingFor = because("its deletion", deleting.Message)
	case vm.Status != "" && vm.Status != metav1.ConditionTrue:
		r.WaitingFor = because(fmt.Sprintf("its VM (%s)", vm.Reason), vm.Message)
	case r.VM == "":
		r.WaitingFor = "its VM to be created"
	}
	return r
}
