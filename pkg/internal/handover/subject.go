package handover

import (
	"fmt"
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
)

// Why a MachineSet or Machine can never move.
const (
	ControlPlaneRefusal  = "control-plane Machines stay on the Machine API, where etcd's and the control plane's operators manage them"
	otherPlatformRefusal = "its providerSpec is not for Nutanix"
)

// Name is the name of a subject's Handover, and the value of the handover label on its Cluster API objects.
func Name(subject bridgev1.Subject) string {
	if subject.Kind == bridgev1.SubjectMachine {
		return convert.Name("machine." + subject.Name)
	}
	return convert.Name(subject.Name)
}

// RequestOn reads what an admin has written on a Machine API MachineSet or Machine.
func RequestOn(object metav1.Object) Request {
	request := Request{Annotation: bridgev1.Authority(object.GetAnnotations()[names.AuthoritativeAPIAnnotation])}
	switch object := object.(type) {
	case *mapiv1beta1.MachineSet:
		request.Field = bridgev1.Authority(object.Spec.AuthoritativeAPI)
	case *mapiv1beta1.Machine:
		request.Field = bridgev1.Authority(object.Spec.AuthoritativeAPI)
	}
	return request
}

// OneSetMessage is part of every refusal of another Cluster API MachineSet, for a MachineDeployment that KeepsOneSet.
const OneSetMessage = "keeps one MachineSet for life"

// KeepsOneSet says whether a MachineDeployment has the Machine API's meaning, which the bridge keeps for it. Any other has upstream's.
func KeepsOneSet(deployment *clusterv1.MachineDeployment) bool {
	return deployment.Spec.Rollout.Strategy.Type == clusterv1.OnDeleteMachineDeploymentStrategyType &&
		deployment.Spec.Template.Spec.InfrastructureRef.Kind == "NutanixMachineTemplate"
}

// SetRefusal says why a MachineSet may not move, or returns "".
func SetRefusal(set *mapiv1beta1.MachineSet) string {
	switch template := set.Spec.Template; {
	case hasControlPlaneRole(template.Labels):
		return ControlPlaneRefusal
	case !convert.IsNutanix(template.Spec.ProviderSpec):
		return otherPlatformRefusal
	}
	return ""
}

// MachineRefusal says why a Machine may not move by itself, or returns "".
func MachineRefusal(machine *mapiv1beta1.Machine) string {
	switch owner := metav1.GetControllerOf(machine); {
	case IsControlPlane(machine):
		return ControlPlaneRefusal
	case owner != nil && owner.Kind == bridgev1.SubjectMachineSet:
		return fmt.Sprintf("it belongs to MachineSet %s, and a set moves with all its Machines; name the set instead", owner.Name)
	case owner != nil:
		return fmt.Sprintf("it is controlled by %s %s, which knows only the Machine API", owner.Kind, owner.Name)
	case !convert.IsNutanix(machine.Spec.ProviderSpec):
		return otherPlatformRefusal
	}
	return ""
}

// IsControlPlane says whether a Machine is one of the control plane's, by its role or its owner.
func IsControlPlane(machine *mapiv1beta1.Machine) bool {
	owner := metav1.GetControllerOf(machine)
	return hasControlPlaneRole(machine.Labels) || (owner != nil && owner.Kind == "ControlPlaneMachineSet")
}

func hasControlPlaneRole(labels map[string]string) bool {
	roles := []string{"master", "control-plane"}
	return slices.Contains(roles, labels[names.MAPIRoleLabel]) || slices.Contains(roles, labels[names.MAPITypeLabel])
}
