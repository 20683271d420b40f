package v1beta1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

// InUseFinalizer holds a NutanixCluster, a credentials Secret or a trust bundle while a
// NutanixMachine needs it. The provider sets it only when run with --protect-in-use.
const InUseFinalizer = "infrastructure.cluster.x-k8s.io/nutanix-in-use"

// NutanixClusterSpec says how to reach Prism Central, and where VMs can go.
// +kubebuilder:validation:XValidation:rule="!has(self.failureDomains) || !has(self.controlPlaneFailureDomains)",message="set only one of failureDomains and controlPlaneFailureDomains"
type NutanixClusterSpec struct {
	// controlPlaneEndpoint is the address of the cluster's API server.
	// +optional
	ControlPlaneEndpoint APIEndpoint `json:"controlPlaneEndpoint,omitzero"`

	// prismCentral is the Prism Central that manages the VMs. Without it the
	// provider uses its own default, if it has one.
	// +optional
	PrismCentral *NutanixPrismEndpoint `json:"prismCentral,omitempty"`

	// failureDomains defines failure domains in place. Prefer NutanixFailureDomain objects.
	// +optional
	// +listType=map
	// +listMapKey=name
	FailureDomains []NutanixFailureDomainConfig `json:"failureDomains,omitempty"`

	// controlPlaneFailureDomains names the NutanixFailureDomains that
	// control-plane machines are spread over. Workers can use any.
	// +optional
	// +listType=map
	// +listMapKey=name
	ControlPlaneFailureDomains []corev1.LocalObjectReference `json:"controlPlaneFailureDomains,omitempty"`

	// createIfMissing lists what the provider may create in Prism Central when a
	// new VM needs it. CAPX has no such field.
	// +optional
	CreateIfMissing NutanixPrerequisites `json:"createIfMissing,omitzero"`
}

// APIEndpoint is the address of a Kubernetes API server.
type APIEndpoint struct {
	// host is a DNS name or an IP address.
	// +optional
	// +kubebuilder:validation:MaxLength=512
	Host string `json:"host,omitempty"`

	// port is a TCP port.
	// +optional
	Port int32 `json:"port,omitempty"`
}

// PrismAPI is a version of Prism Central's API.
// +kubebuilder:validation:Enum=Auto;v3;v4
type PrismAPI string

// The choices of API.
const (
	PrismAPIAuto PrismAPI = "Auto"
	PrismAPIV3   PrismAPI = "v3"
	PrismAPIV4   PrismAPI = "v4"
)

// NutanixPrismEndpoint is a Prism Central and an account on it.
type NutanixPrismEndpoint struct {
	// address is a DNS name or an IP address, with no scheme or port.
	// +required
	// +kubebuilder:validation:MaxLength=256
	Address string `json:"address"`

	// port is the HTTPS port.
	// +required
	// +kubebuilder:default=9440
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`

	// insecure turns off the checking of Prism Central's certificate.
	// +optional
	Insecure bool `json:"insecure,omitempty"`

	// additionalTrustBundle holds certificate authorities to trust beside the system's.
	// +optional
	AdditionalTrustBundle *NutanixTrustBundleReference `json:"additionalTrustBundle,omitempty"`

	// credentialRef names the Secret whose key "credentials" holds a password or an API key.
	// +optional
	CredentialRef *NutanixCredentialReference `json:"credentialRef,omitempty"`

	// api is the API to speak. Auto, the default, uses v4 where Prism Central
	// serves it and v3 elsewhere. CAPX has no such field.
	// +optional
	API PrismAPI `json:"api,omitempty"`
}

// NutanixTrustBundleKind says where a trust bundle is kept.
// +kubebuilder:validation:Enum=String;ConfigMap
type NutanixTrustBundleKind string

// The places for a trust bundle.
const (
	NutanixTrustBundleKindString    NutanixTrustBundleKind = "String"
	NutanixTrustBundleKindConfigMap NutanixTrustBundleKind = "ConfigMap"
)

// NutanixTrustBundleReference is a bundle of PEM certificates.
type NutanixTrustBundleReference struct {
	// kind is String for data, or ConfigMap for name and namespace.
	// +required
	Kind NutanixTrustBundleKind `json:"kind"`

	// data is the bundle itself.
	// +optional
	Data string `json:"data,omitempty"`

	// name is a ConfigMap with the key ca-bundle.crt or ca.crt.
	// +optional
	Name string `json:"name,omitempty"`

	// namespace is the ConfigMap's. The default is the NutanixCluster's.
	// +optional
	Namespace string `json:"namespace,omitempty"`
}

// SecretKind is the only kind that credentialRef can name.
const SecretKind = "Secret"

// NutanixCredentialReference names a Secret.
type NutanixCredentialReference struct {
	// kind is Secret.
	// +required
	// +kubebuilder:validation:Enum=Secret
	Kind string `json:"kind"`

	// name is the Secret's name.
	// +required
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`

	// namespace must be unset or the NutanixCluster's own.
	// +optional
	Namespace string `json:"namespace,omitempty"`
}

// NutanixFailureDomainConfig is a failure domain defined in place.
type NutanixFailureDomainConfig struct {
	// name is what a Machine's spec.failureDomain refers to.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=64
	Name string `json:"name"`

	// cluster is the Prism Element that runs the VMs.
	// +required
	Cluster NutanixResourceIdentifier `json:"cluster"`

	// subnets lists one subnet for each NIC.
	// +required
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	Subnets []NutanixResourceIdentifier `json:"subnets"`

	// controlPlane says whether control-plane machines may go here.
	// +optional
	ControlPlane bool `json:"controlPlane"`
}

// NutanixPrerequisites are things that VMs need and that not every installer
// creates. The provider creates one only on the way to creating a VM, and never
// deletes it.
type NutanixPrerequisites struct {
	// ownershipCategory allows creating kubernetes-io-cluster-CLUSTER with the
	// value owned, by which the OpenShift installer finds what to destroy.
	// +optional
	OwnershipCategory bool `json:"ownershipCategory,omitempty"`

	// images are created when a machine names one that does not exist. They get
	// the ownership category.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=16
	Images []NutanixImageSource `json:"images,omitempty"`
}

// NutanixImageSource is a disk image that Prism Central can download.
type NutanixImageSource struct {
	// name is the image's name in Prism Central.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Name string `json:"name"`

	// url is where Prism Central downloads it from.
	// +required
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^https?://`
	URL string `json:"url"`

	// sha256 is the digest that Prism Central checks the downloaded file against.
	// It defaults to the URL's parameter sha256, if there is one.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[0-9a-f]{64}$`
	SHA256 string `json:"sha256,omitempty"`
}

// NutanixClusterStatus says whether Prism Central can be used, and whether it has VMs that nothing accounts for.
type NutanixClusterStatus struct {
	// conditions are Ready, PrismCentralAvailable, VMsClaimed and Paused. Ready does
	// not depend on Prism Central, so that health checks go on in an outage.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=32
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// initialization tells Cluster API that machines may start. It does not wait
	// for Prism Central, so that Nodes are still watched and drained in an outage.
	// +optional
	Initialization InitializationStatus `json:"initialization,omitzero"`

	// failureDomains are offered to Cluster API for spreading machines.
	// +optional
	// +listType=map
	// +listMapKey=name
	// +kubebuilder:validation:MaxItems=100
	FailureDomains []clusterv1.FailureDomain `json:"failureDomains,omitempty"`

	// prismAPI is the API in use: v3 or v4.
	// +optional
	PrismAPI PrismAPI `json:"prismAPI,omitempty"`

	// unclaimedVMs are the first 20, by name, of the VMs that have the cluster's
	// category and that no Machine or Node accounts for. The provider never deletes
	// them. While VMsClaimed is Unknown, this is what was last known.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=20
	UnclaimedVMs []UnclaimedVM `json:"unclaimedVMs,omitempty"`

	// unclaimedVMCount is how many such VMs there are in all.
	// +optional
	UnclaimedVMCount int32 `json:"unclaimedVMCount,omitempty"`
}

// UnclaimedVM is a VM that no Machine or Node accounts for.
type UnclaimedVM struct {
	// name is the VM's name in Prism Central.
	// +required
	Name string `json:"name"`

	// uuid is the VM's UUID.
	// +required
	UUID string `json:"uuid"`
}

// NutanixCluster connects a Cluster API Cluster to Prism Central.
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=nutanixclusters,shortName=ncl,categories=cluster-api
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1beta1"
// +kubebuilder:printcolumn:name="Prism Central",type=string,JSONPath=`.spec.prismCentral.address`
// +kubebuilder:printcolumn:name="API",type=string,JSONPath=`.status.prismAPI`
// +kubebuilder:printcolumn:name="Available",type=string,JSONPath=`.status.conditions[?(@.type=="PrismCentralAvailable")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="PrismCentralAvailable")].reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type NutanixCluster struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec NutanixClusterSpec `json:"spec,omitempty"`
	// +optional
	Status NutanixClusterStatus `json:"status,omitzero"`
}

// NutanixClusterList is a list of NutanixClusters.
// +kubebuilder:object:root=true
type NutanixClusterList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NutanixCluster `json:"items"`
}
