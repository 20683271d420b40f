package inventory

import (
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/handover"
	"github.com/capibridge/capibridge/pkg/internal/marks"
)

// membership says which objects name a subject as theirs. One such object is
// enough to put a machine in the inventory, and its others then follow by name.
type membership interface {
	hasSet(*clusterv1.MachineSet) bool
	hasTwin(*mapiv1beta1.Machine) bool
	// hasObject is for a Cluster API Machine or a NutanixMachine, given the names of the subject's sets.
	hasObject(o metav1.Object, sets map[string]bool) bool
	hasNode(*corev1.Node) bool
}

func membershipOf(subject bridgev1.Subject, e *Evidence) membership {
	id := identity{subject.Name, convert.Name(subject.Name), handover.Name(subject), e}
	if subject.Kind == bridgev1.SubjectMachine {
		return machineMembership(id)
	}
	return setMembership(id)
}

type identity struct {
	name, capiName, handoverName string
	*Evidence
}

type setMembership identity

// labelled passes over a copy of the MachineDeployment, whose objects have our label and another name.
func (s setMembership) labelled(given map[string]string) bool {
	deployment := given[clusterv1.MachineDeploymentNameLabel]
	if given[names.HandoverLabel] == s.handoverName {
		return deployment == "" || deployment == s.capiName
	}
	return s.NoTwins && deployment == s.capiName || s.bareSet() && deployment == "" && given[clusterv1.MachineSetNameLabel] == s.capiName
}

// bareSet says whether the subject is a Cluster API MachineSet that has no MachineDeployment.
func (s setMembership) bareSet() bool { return s.NoTwins && s.Deployment == nil }

func (s setMembership) hasSet(set *clusterv1.MachineSet) bool {
	if owner := metav1.GetControllerOfNoCopy(set); owner != nil {
		return owner.Name == s.capiName && (s.Deployment != nil || s.labelled(set.Labels))
	}
	return s.labelled(set.Labels) || s.labelled(set.Spec.Template.Labels) || s.bareSet() && set.Name == s.capiName
}

func (s setMembership) hasTwin(twin *mapiv1beta1.Machine) bool {
	if metav1.GetControllerOfNoCopy(twin) != nil {
		return marks.Controller(twin, bridgev1.SubjectMachineSet) == s.name
	}
	if MovedAlone(twin) {
		return false
	}
	// It has lost its owner. One that the Machine API controls, and that has no VM yet, is left for it to adopt.
	bridged := marks.HasFinalizer(twin, names.Finalizer)
	if s.MAPISet != nil && Selects(s.MAPISet, twin) {
		return bridged || twin.Spec.ProviderID != nil
	}
	return bridged && twin.Labels[names.MAPIMachineSetLabel] == s.name
}

func (s setMembership) hasObject(o metav1.Object, sets map[string]bool) bool {
	return sets[marks.Controller(o, "MachineSet")] || s.labelled(o.GetLabels())
}

func (s setMembership) hasNode(node *corev1.Node) bool { return SetOfNode(node) == s.capiName }

type machineMembership identity

func (machineMembership) hasSet(*clusterv1.MachineSet) bool { return false }
func (machineMembership) hasNode(*corev1.Node) bool         { return false }

func (s machineMembership) hasTwin(twin *mapiv1beta1.Machine) bool {
	return twin.Name == s.name && metav1.GetControllerOfNoCopy(twin) == nil
}

func (s machineMembership) hasObject(o metav1.Object, _ map[string]bool) bool {
	return o.GetName() == s.capiName && (s.NoTwins || o.GetLabels()[names.HandoverLabel] == s.handoverName)
}

// MovedAlone says whether a twin was migrated by itself. Otherwise one with no owner has lost its set.
func MovedAlone(twin *mapiv1beta1.Machine) bool {
	return marks.HasFinalizer(twin, names.Finalizer) &&
		twin.Labels[names.HandoverLabel] == handover.Name(bridgev1.Subject{Kind: bridgev1.SubjectMachine, Name: twin.Name})
}

// Selects says whether the Machine API would count a Machine as one of a set's.
func Selects(set *mapiv1beta1.MachineSet, machine *mapiv1beta1.Machine) bool {
	selector, err := metav1.LabelSelectorAsSelector(&set.Spec.Selector)
	return err == nil && selector.Matches(labels.Set(machine.Labels))
}

// SetOfNode names the Cluster API MachineSet that core last recorded on a Node, or is empty.
func SetOfNode(node *corev1.Node) string {
	if node.Annotations[clusterv1.ClusterNamespaceAnnotation] != names.MachineNamespace || node.Annotations[clusterv1.OwnerKindAnnotation] != "MachineSet" {
		return ""
	}
	return node.Annotations[clusterv1.OwnerNameAnnotation]
}
