package inventory

import (
	"cmp"
	"strings"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/marks"
)

// Machine is one machine, with the objects that stand for it. Any of them can be nil.
type Machine struct {
	// Name is its name on the Machine API.
	Name string
	// Twin is its Machine API Machine, whichever API controls it.
	Twin  *mapiv1beta1.Machine
	CAPI  *clusterv1.Machine
	Infra *infrav1.NutanixMachine
	Node  *corev1.Node
	// CopyOf names the machine whose VM these objects claim. A copy is no machine, and has no Node.
	CopyOf string
}

// OnClusterAPI says whether Cluster API has authority over the machine. Our
// finalizer on the twin says so. So does a Machine that the bridge has not paused,
// since core acts on it whatever has become of the twin.
func (m *Machine) OnClusterAPI() bool {
	switch {
	case m.CAPI != nil && !marks.PausedByBridge(m.CAPI):
		return true
	case m.Twin != nil:
		return marks.HasFinalizer(m.Twin, names.Finalizer)
	case m.CAPI == nil && m.Infra != nil && !marks.PausedByBridge(m.Infra):
		return true
	default:
		// Paused objects may have been built for a twin that the Machine API then deleted, with its Node.
		return m.Node != nil
	}
}

// OnMachineAPI says whether the Machine API has authority over the machine.
func (m *Machine) OnMachineAPI() bool { return m.Twin != nil && !m.OnClusterAPI() }

// Deleting says whether the machine is being deleted, through either API.
func (m *Machine) Deleting() bool {
	return m.TwinDeleting() || m.CAPI != nil && marks.Deleting(m.CAPI) && m.OnClusterAPI()
}

// TwinDeleting says whether it has a twin that is being deleted.
func (m *Machine) TwinDeleting() bool { return m.Twin != nil && marks.Deleting(m.Twin) }

// Living says whether the machine counts towards its set's replicas.
func (m *Machine) Living() bool {
	return m.CopyOf == "" && !m.Deleting() && (m.Twin != nil || m.OnClusterAPI())
}

// ConfirmedID is the provider ID that the provider has accepted for the machine, or is empty.
func (m *Machine) ConfirmedID() string {
	if m.Infra == nil || m.Infra.Status.VMUUID == "" {
		return ""
	}
	return infrav1.ProviderIDPrefix + m.Infra.Status.VMUUID
}

// TwinID is the provider ID on the twin, or is empty.
func (m *Machine) TwinID() string {
	if m.Twin == nil {
		return ""
	}
	return ptr.Deref(m.Twin.Spec.ProviderID, "")
}

// ProviderID is the ID of the machine's VM by the best evidence, or is empty.
func (m *Machine) ProviderID() string {
	var onInfra, onMachine, onNode string
	if m.Infra != nil {
		onInfra = m.Infra.Spec.ProviderID
	}
	if m.CAPI != nil {
		onMachine = m.CAPI.Spec.ProviderID
	}
	if m.Node != nil {
		onNode = m.Node.Spec.ProviderID
	}
	return cmp.Or(m.ConfirmedID(), onInfra, m.TwinID(), onMachine, onNode)
}

// VMKey is the same for every spelling of one provider ID.
func VMKey(providerID string) string { return strings.ToLower(providerID) }

// MayHaveVM says whether the machine has a VM, or Prism may have been asked for one.
func (m *Machine) MayHaveVM() bool {
	return m.ProviderID() != "" || m.Infra != nil && marks.Has(m.Infra, infrav1.CreateIntentAnnotation)
}

// Created is when the machine was first made, by either API. A restore can reset it.
func (m *Machine) Created() time.Time {
	if m.CAPI != nil && marks.Has(m.CAPI, names.CreatedAnnotation) {
		if recorded, err := time.Parse(time.RFC3339, m.CAPI.Annotations[names.CreatedAnnotation]); err == nil {
			return recorded
		}
	}
	switch {
	case m.Twin != nil && (m.CAPI == nil || m.Twin.CreationTimestamp.Before(&m.CAPI.CreationTimestamp)):
		return m.Twin.CreationTimestamp.Time
	case m.CAPI != nil:
		return m.CAPI.CreationTimestamp.Time
	case m.Infra != nil:
		return m.Infra.CreationTimestamp.Time
	default:
		return m.Node.CreationTimestamp.Time
	}
}

// TwinMarkedForDeletion says whether an admin has asked on the twin for this machine to go first.
func (m *Machine) TwinMarkedForDeletion() bool {
	return m.Twin != nil && HasMAPIDeleteMark(m.Twin)
}

// MarkedForDeletion says whether an admin has asked that on either object, in either API's words.
func (m *Machine) MarkedForDeletion() bool {
	return m.TwinMarkedForDeletion() || m.CAPI != nil && (HasMAPIDeleteMark(m.CAPI) || marks.ByAdmin(m.CAPI, clusterv1.DeleteMachineAnnotation))
}

// HasMAPIDeleteMark says whether an object has the annotation by which the Machine API takes a machine first.
func HasMAPIDeleteMark(o metav1.Object) bool {
	return cmp.Or(o.GetAnnotations()[names.MAPIDeleteAnnotation], o.GetAnnotations()[names.MAPILegacyDeleteAnnotation]) != ""
}

// Readiness is the provider's last word on the machine. It is empty if there is none.
func (m *Machine) Readiness() metav1.Condition {
	if m.Infra == nil {
		return metav1.Condition{}
	}
	return ptr.Deref(meta.FindStatusCondition(m.Infra.Status.Conditions, infrav1.ReadyCondition), metav1.Condition{})
}

// Failed says whether the provider has met something that it cannot get past without help.
func (m *Machine) Failed() bool {
	c := m.Readiness()
	cannotBeMade := c.Reason == infrav1.InvalidSpecReason && m.Infra.Spec.ProviderID == ""
	return c.Status == metav1.ConditionFalse && (c.Reason == infrav1.VMNotFoundReason || cannotBeMade)
}

// Detail is the provider's message after a colon, to end a sentence with. It is empty if there is none.
func (m *Machine) Detail() string {
	if message := m.Readiness().Message; message != "" {
		return ": " + message
	}
	return ""
}
