package v1beta1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NutanixMachineTemplateSpec holds the template.
type NutanixMachineTemplateSpec struct {
	// template is copied into each new NutanixMachine.
	// +required
	Template NutanixMachineTemplateResource `json:"template"`
}

// NutanixMachineTemplateResource is what a new NutanixMachine starts as.
type NutanixMachineTemplateResource struct {
	// metadata is given to each NutanixMachine.
	// +optional
	ObjectMeta TemplateMetadata `json:"metadata,omitzero"`

	// spec describes each VM. Its providerID is ignored.
	// +required
	Spec NutanixMachineSpec `json:"spec"`
}

// TemplateMetadata is the metadata that a template can carry.
type TemplateMetadata struct {
	// labels are given to each object.
	// +optional
	Labels map[string]string `json:"labels,omitempty"`

	// annotations are given to each object.
	// +optional
	Annotations map[string]string `json:"annotations,omitempty"`
}

// NutanixMachineTemplateStatus lets an autoscaler scale a set up from zero.
type NutanixMachineTemplateStatus struct {
	// conditions has SpecValid, which covers what can be checked without Prism Central.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=32
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// capacity is the cpu, memory and nvidia.com/gpu of a Node made from this template.
	// It is unset while SpecValid is false.
	// +optional
	Capacity corev1.ResourceList `json:"capacity,omitempty"`
}

// NutanixMachineTemplate describes the VMs of a MachineDeployment or MachineSet.
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=nutanixmachinetemplates,shortName=nmtmpl,categories=cluster-api
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1beta1"
// +kubebuilder:printcolumn:name="CPU",type=string,JSONPath=`.status.capacity.cpu`
// +kubebuilder:printcolumn:name="Memory",type=string,JSONPath=`.spec.template.spec.memorySize`
// +kubebuilder:printcolumn:name="Disk",type=string,JSONPath=`.spec.template.spec.systemDiskSize`
// +kubebuilder:printcolumn:name="Image",type=string,JSONPath=`.spec.template.spec.image.name`
// +kubebuilder:printcolumn:name="Valid",type=string,JSONPath=`.status.conditions[?(@.type=="SpecValid")].status`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type NutanixMachineTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec NutanixMachineTemplateSpec `json:"spec,omitzero"`
	// +optional
	Status NutanixMachineTemplateStatus `json:"status,omitzero"`
}

// NutanixMachineTemplateList is a list of NutanixMachineTemplates.
// +kubebuilder:object:root=true
type NutanixMachineTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NutanixMachineTemplate `json:"items"`
}
