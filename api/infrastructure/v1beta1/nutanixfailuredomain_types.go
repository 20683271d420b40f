package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// NutanixFailureDomainSpec places VMs. An edit affects only later machines.
// +kubebuilder:validation:XValidation:rule="self.subnets.all(a, self.subnets.exists_one(b, a == b))",message="subnets lists the same subnet twice"
type NutanixFailureDomainSpec struct {
	// prismElementCluster is the Prism Element that runs the VMs.
	// +required
	PrismElementCluster NutanixResourceIdentifier `json:"prismElementCluster"`

	// subnets lists one subnet for each NIC. The first is the primary NIC.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	Subnets []NutanixResourceIdentifier `json:"subnets"`
}

// NutanixFailureDomain is a Prism Element and its subnets. A Machine picks one
// by name, in spec.failureDomain.
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=nutanixfailuredomains,shortName=nfd,categories=cluster-api
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1beta1"
// +kubebuilder:metadata:labels="clusterctl.cluster.x-k8s.io/move="
// +kubebuilder:printcolumn:name="Element",type=string,JSONPath=`.spec.prismElementCluster.name`
// +kubebuilder:printcolumn:name="Element UUID",type=string,JSONPath=`.spec.prismElementCluster.uuid`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type NutanixFailureDomain struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec NutanixFailureDomainSpec `json:"spec,omitzero"`
}

// NutanixFailureDomainList is a list of NutanixFailureDomains.
// +kubebuilder:object:root=true
type NutanixFailureDomainList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NutanixFailureDomain `json:"items"`
}
