package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// NutanixClusterTemplateSpec holds the template.
type NutanixClusterTemplateSpec struct {
	// template is copied into the NutanixCluster of each Cluster of a ClusterClass.
	// +required
	Template NutanixClusterTemplateResource `json:"template"`
}

// NutanixClusterTemplateResource is what a new NutanixCluster starts as.
type NutanixClusterTemplateResource struct {
	// metadata is given to each NutanixCluster.
	// +optional
	ObjectMeta TemplateMetadata `json:"metadata,omitzero"`

	// spec is each NutanixCluster's, before the ClusterClass's patches.
	// +required
	Spec NutanixClusterSpec `json:"spec"`
}

// NutanixClusterTemplate describes the NutanixClusters of a ClusterClass. Only
// clusterctl installs it, since the operator's Cluster API has no ClusterClass.
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=nutanixclustertemplates,categories=cluster-api
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1beta1"
type NutanixClusterTemplate struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec NutanixClusterTemplateSpec `json:"spec,omitzero"`
}

// NutanixClusterTemplateList is a list of NutanixClusterTemplates.
// +kubebuilder:object:root=true
type NutanixClusterTemplateList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NutanixClusterTemplate `json:"items"`
}
