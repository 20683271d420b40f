package fleet

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	mapiv1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/prismhealth"
)

// The reasons for which a machine waits, beside the provider's own.
const (
	reasonCreatingVM    = "CreatingVM"
	reasonNodeNotJoined = "NodeNotJoined"
	reasonNodeNotReady  = "NodeNotReady"
	reasonNodeMissing   = "NodeMissing"
	reasonHook          = "WaitingForHook"
	reasonDraining      = "Draining"
	reasonMachineFailed = "MachineFailed"
	reasonObjectMissing = "ObjectMissing"
	reasonCopy          = "Copy"
)

// MachineReport is the status of one machine.
type MachineReport struct {
	Name          string `json:"name"`
	Phase         string `json:"phase,omitempty"`
	VM            string `json:"vmUUID,omitempty"`
	Node          string `json:"node,omitempty"`
	FailureDomain string `json:"failureDomain,omitempty"`
	// Ready is true if the Node is, and the machine is not being deleted.
	Ready  bool   `json:"ready"`
	Reason string `json:"reason"`
	// WaitingFor is empty when the machine needs nothing.
	WaitingFor string `json:"waitingFor,omitempty"`
	// SkipDrain is, during a drain, the command that deletes the machine without one.
	SkipDrain string `json:"skipDrainCommand,omitempty"`
}

func (r *MachineReport) waitFor(reason, what string) { r.Reason, r.WaitingFor = reason, what }

// reportOn describes a machine by the objects of the API that has its set.
func reportOn(m *inventory.Machine, authority bridgev1.Authority) MachineReport {
	r := MachineReport{Name: m.Name, VM: strings.TrimPrefix(m.ProviderID(), infrav1.ProviderIDPrefix), FailureDomain: failureDomain(m)}
	r.describeNode(m)
	switch {
	case m.CopyOf != "":
		r.waitFor(reasonCopy, "its removal: it claims the VM of "+m.CopyOf)
	case m.CAPI != nil && (m.Twin == nil || authority == bridgev1.AuthorityClusterAPI):
		r.describeClusterAPI(m)
	case m.Twin == nil:
		r.Ready = false
		r.waitFor(reasonObjectMissing, "its Machine, which is missing")
	default:
		r.describeMachineAPI(m.Twin)
		if authority == bridgev1.AuthorityClusterAPI && !m.Deleting() {
			r.waitFor(reasonObjectMissing, "its Cluster API Machine, which is missing")
		}
	}
	if m.Deleting() {
		r.Phase, r.Ready = mapiv1beta1.PhaseDeleting, false
	}
	if r.Reason == reasonDraining {
		r.SkipDrain = skipDrainCommand(m)
	}
	return r
}

func failureDomain(m *inventory.Machine) string {
	var config mapiv1.NutanixMachineProviderConfig
	switch {
	case m.Twin != nil && m.Twin.Spec.ProviderSpec.Value != nil && json.Unmarshal(m.Twin.Spec.ProviderSpec.Value.Raw, &config) == nil && config.FailureDomain != nil:
		return config.FailureDomain.Name
	case m.CAPI != nil:
		return m.CAPI.Spec.FailureDomain
	}
	return ""
}

// skipDrainCommand needs --overwrite, since the bridge has put a value of its own on every twin.
func skipDrainCommand(m *inventory.Machine) string {
	const format = "oc annotate machine.%s/%s -n " + names.MachineNamespace + " --overwrite %s="
	if m.Twin != nil {
		return fmt.Sprintf(format, mapiv1beta1.GroupName, m.Twin.Name, names.MAPIExcludeDrainAnnotation)
	}
	return fmt.Sprintf(format, clusterv1.GroupVersion.Group, m.CAPI.Name, clusterv1.ExcludeNodeDrainingAnnotation)
}

// describeNode comes first, as the Machines may know better reasons to be waiting.
func (r *MachineReport) describeNode(m *inventory.Machine) {
	switch {
	case m.Node == nil && m.NodeRef() != "":
		r.waitFor(reasonNodeMissing, fmt.Sprintf("Node %s, which no longer exists", m.NodeRef()))
	case m.Node == nil:
		r.waitFor(reasonNodeNotJoined, "its Node to join; if this lasts, check 'oc get csr' and the VM's console")
	default:
		r.Node = m.Node.Name
		r.waitFor(reasonNodeNotReady, "its Node to be Ready")
		for _, c := range m.Node.Status.Conditions {
			if c.Type == corev1.NodeReady {
				r.Ready, r.WaitingFor = c.Status == corev1.ConditionTrue, because(r.WaitingFor, c.Message)
			}
		}
		if r.Ready {
			r.waitFor(bridgev1.AsExpectedReason, "")
		}
	}
}

func because(what, why string) string {
	return strings.TrimSuffix(what+": "+strings.Join(strings.Fields(why), " "), ": ")
}

func (r *MachineReport) describeMachineAPI(m *mapiv1beta1.Machine) {
	r.Phase = ptr.Deref(m.Status.Phase, "")
	var drained mapiv1beta1.Condition
	if at := slices.IndexFunc(m.Status.Conditions, func(c mapiv1beta1.Condition) bool { return c.Type == mapiv1beta1.MachineDrained }); at >= 0 {
		drained = m.Status.Conditions[at]
	}
	switch hooks, deleting := m.Spec.LifecycleHooks, m.DeletionTimestamp != nil; {
	case deleting && len(hooks.PreDrain) > 0:
		r.waitFor(reasonHook, fmt.Sprintf("pre-drain hook %s of %s", hooks.PreDrain[0].Name, hooks.PreDrain[0].Owner))
	case deleting && drained.Status != corev1.ConditionTrue:
		r.waitFor(reasonDraining, because("its Node to drain", drained.Message))
	case deleting && len(hooks.PreTerminate) > 0:
		r.waitFor(reasonHook, fmt.Sprintf("pre-terminate hook %s of %s", hooks.PreTerminate[0].Name, hooks.PreTerminate[0].Owner))
	case deleting:
		r.waitFor(reasonDeleting, "its VM to be deleted")
	case r.Phase == mapiv1beta1.PhaseFailed:
		r.Ready = false
		r.waitFor(reasonMachineFailed, because("someone to delete it, as it has failed", ptr.Deref(m.Status.ErrorMessage, "")))
	case r.VM == "":
		r.waitFor(reasonCreatingVM, "its VM to be created")
	}
}

// deletionReasons maps the steps of core's deletion that someone else can hold up.
var deletionReasons = map[string]string{
	clusterv1.MachineDeletingWaitingForPreDrainHookReason:     reasonHook,
	clusterv1.MachineDeletingDrainingNodeReason:               reasonDraining,
	clusterv1.MachineDeletingWaitingForPreTerminateHookReason: reasonHook,
}

func (r *MachineReport) describeClusterAPI(machine *inventory.Machine) {
	m, vm := machine.CAPI, machine.Readiness()
	r.Phase = m.Status.Phase
	var unavailable *metav1.Condition
	if machine.Infra != nil {
		unavailable = prismhealth.Unavailable(machine.Infra)
	}
	deleting := ptr.Deref(meta.FindStatusCondition(m.Status.Conditions, clusterv1.MachineDeletingCondition), metav1.Condition{})
	_, paused := m.Annotations[clusterv1.PausedAnnotation]
	switch {
	case paused:
		r.waitFor(reasonPaused, "the annotation "+clusterv1.PausedAnnotation+" to be removed")
	case m.DeletionTimestamp != nil && deleting.Reason == clusterv1.MachineDeletingWaitingForInfrastructureDeletionReason:
		r.waitFor(reasonDeleting, because("its VM to be deleted", vm.Message))
	case m.DeletionTimestamp != nil:
		r.waitFor(cmp.Or(deletionReasons[deleting.Reason], reasonDeleting), because("its deletion", deleting.Message))
	case machine.TwinDeleting():
		r.waitFor(reasonDeleting, "its deletion")
	case vm.Reason == infrav1.VMNotFoundReason:
		// Core's phase stays Running, and the Node can look Ready for a while.
		r.Phase, r.Ready = mapiv1beta1.PhaseFailed, false
		r.waitFor(vm.Reason, because("someone to delete it, as its VM is gone", vm.Message))
	case machine.Infra == nil && r.VM != "":
		r.waitFor(reasonObjectMissing, fmt.Sprintf("NutanixMachine %s, which is missing", m.Spec.InfrastructureRef.Name))
	case unavailable != nil:
		r.waitFor(unavailable.Reason, because(fmt.Sprintf("Prism Central (%s)", unavailable.Reason), unavailable.Message))
	case vm.Status != "" && vm.Status != metav1.ConditionTrue:
		r.waitFor(vm.Reason, because(fmt.Sprintf("its VM (%s)", vm.Reason), vm.Message))
	case r.VM == "":
		r.waitFor(reasonCreatingVM, "its VM to be created")
	}
}
