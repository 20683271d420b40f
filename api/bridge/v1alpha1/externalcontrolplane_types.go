package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// ExternalControlPlaneKind is the kind that a Cluster's controlPlaneRef names.
const ExternalControlPlaneKind = "ExternalControlPlane"

// ExternalControlPlaneInitialization is part of Cluster API's control plane contract.
type ExternalControlPlaneInitialization struct {
	// controlPlaneInitialized is always true: the control plane is the one that serves this object.
	// +optional
	// +kubebuilder:default=true
	// +kubebuilder:validation:XValidation:rule="self",message="controlPlaneInitialized is always true"
	ControlPlaneInitialized bool `json:"controlPlaneInitialized,omitempty"`
}

// ExternalControlPlaneStatus is constant. It comes from the schema's defaults,
// so it is right from the moment of creation, and after a restore.
type ExternalControlPlaneStatus struct {
	// externalManagedControlPlane is always true. Without it, Cluster API
	// deletes a worker without draining it.
	// +optional
	// +kubebuilder:default=true
	// +kubebuilder:validation:XValidation:rule="self",message="externalManagedControlPlane is always true"
	ExternalManagedControlPlane bool `json:"externalManagedControlPlane,omitempty"`
	// initialization tells Cluster API that it can reach the cluster's Nodes.
	// +optional
	// +kubebuilder:default={}
	Initialization ExternalControlPlaneInitialization `json:"initialization,omitempty,omitzero"`
}

// ExternalControlPlane tells Cluster API that the cluster has a control plane,
// which something else manages. The operator keeps one; it has no settings.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1alpha1"
// +kubebuilder:printcolumn:name="Initialized",type=boolean,JSONPath=`.status.initialization.controlPlaneInitialized`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ExternalControlPlane struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// status is constant.
	// +optional
	// +kubebuilder:default={}
	Status ExternalControlPlaneStatus `json:"status,omitempty,omitzero"`
}

// ExternalControlPlaneList is a list of ExternalControlPlanes.
// +kubebuilder:object:root=true
type ExternalControlPlaneList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ExternalControlPlane `json:"items"`
}

func init() {
	objectTypes = append(objectTypes, &ExternalControlPlane{}, &ExternalControlPlaneList{})
}
