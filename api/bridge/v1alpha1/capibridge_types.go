package v1alpha1

import (
	machinev1 "github.com/openshift/api/machine/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// ManagementState says what the operator does with its components.
// +kubebuilder:validation:Enum=Managed;Unmanaged;Removed
type ManagementState string

const (
	// Managed installs, upgrades and repairs the components.
	Managed ManagementState = "Managed"
	// Unmanaged leaves the components as they are. Migrated sets keep working.
	Unmanaged ManagementState = "Unmanaged"
	// Removed uninstalls the components, once Cluster API controls no machine.
	Removed ManagementState = "Removed"
)

// LogLevel is how much the operator and its components log.
// +kubebuilder:validation:Enum=Normal;Debug;Trace;TraceAll
type LogLevel string

// The values of LogLevel.
const (
	LogLevelNormal   LogLevel = "Normal"
	LogLevelDebug    LogLevel = "Debug"
	LogLevelTrace    LogLevel = "Trace"
	LogLevelTraceAll LogLevel = "TraceAll"
)

// Verbosity is the level as the value of a --v flag. It stops short of 8, where
// Kubernetes clients log the bodies of replies, and so of Secrets.
func (l LogLevel) Verbosity() int {
	switch l {
	case LogLevelDebug:
		return 4
	case LogLevelTrace:
		return 6
	case LogLevelTraceAll:
		return 7
	default:
		return 2
	}
}

// PrismAPI is a generation of Prism Central's API.
// +kubebuilder:validation:Enum=Auto;v3;v4
type PrismAPI string

// The values of PrismAPI.
const (
	PrismAPIAuto PrismAPI = "Auto"
	PrismAPIV3   PrismAPI = "v3"
	PrismAPIV4   PrismAPI = "v4"
)

// A CAPIBridge's conditions, beside ProgressingCondition. The ClusterOperator has the same four.
const (
	// AvailableCondition is true while the components are installed and serving.
	AvailableCondition = "Available"
	// DegradedCondition is true when a problem has outlasted its grace period.
	DegradedCondition = "Degraded"
	// UpgradeableCondition is false while a set is being handed over.
	UpgradeableCondition = "Upgradeable"
	// PrismConfiguredCondition is false, and says what to set, while Prism's
	// address or credentials are missing or are an installer's placeholders.
	// It is only on the CAPIBridge.
	PrismConfiguredCondition = "PrismConfigured"
	// ConflictingCondition is true beside someone else's Cluster API CRDs or
	// core, or a second copy of the operator. It is only on the CAPIBridge.
	ConflictingCondition = "Conflicting"
)

// FailureDomain is a Prism Element with its subnets.
type FailureDomain struct {
	// name is what worker pools call this failure domain.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=64
	Name string `json:"name"`
	// cluster is the Prism Element.
	Cluster machinev1.NutanixResourceIdentifier `json:"cluster"`
	// subnets are the VMs' networks. The first is the primary one.
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	Subnets []machinev1.NutanixResourceIdentifier `json:"subnets"`
}

// Prism says how to reach Prism Central, and where worker pools go. What is
// unset comes from the cluster's Infrastructure object.
type Prism struct {
	// api chooses Prism's API. Auto uses v4 where it is served, and v3 elsewhere.
	// +optional
	// +kubebuilder:default=Auto
	API PrismAPI `json:"api,omitempty"`
	// address is Prism Central's host name or IP address. Setting it on a
	// cluster whose platform is None turns capibridge on there.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	// +kubebuilder:validation:XValidation:rule="self.matches('^[A-Za-z0-9]([A-Za-z0-9._-]*[A-Za-z0-9])?$') || isIP(self)",message="address is a host name or an IP address, with no scheme, port or path"
	Address string `json:"address,omitempty"`
	// port is Prism Central's port. Where address is set, it defaults to 9440.
	// +optional
	// +kubebuilder:validation:Minimum=1
	// +kubebuilder:validation:Maximum=65535
	Port int32 `json:"port,omitempty"`
	// cluster is the Prism Element of worker pools that name neither an Element nor a failure domain.
	// +optional
	Cluster *machinev1.NutanixResourceIdentifier `json:"cluster,omitempty"`
	// subnets are the networks of worker pools that name neither subnets nor a failure domain.
	// +optional
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	Subnets []machinev1.NutanixResourceIdentifier `json:"subnets,omitempty"`
	// failureDomains add to Infrastructure's, and replace those of the same name.
	// While a migrated set uses one, the Infrastructure's entry holds.
	// +optional
	// +kubebuilder:validation:MaxItems=32
	// +listType=map
	// +listMapKey=name
	FailureDomains []FailureDomain `json:"failureDomains,omitempty"`
}

// BootImage is the RHCOS image of worker pools that name none.
type BootImage struct {
	// url is where Prism downloads the image from when it is missing. It
	// defaults to the one in the cluster's coreos-bootimages ConfigMap; set it
	// on a disconnected cluster.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:XValidation:rule="isURL(self) && url(self).getScheme() in ['http', 'https']",message="url is an http or https URL"
	URL string `json:"url,omitempty"`
}

// CAPIBridgeSpec configures the operator. Every field has a default.
type CAPIBridgeSpec struct {
	// managementState is Managed, Unmanaged or Removed. Removed is not carried
	// out while Cluster API controls a set or a machine.
	// +optional
	// +kubebuilder:default=Managed
	ManagementState ManagementState `json:"managementState,omitempty"`
	// logLevel applies to the operator, Cluster API core and the provider.
	// +optional
	// +kubebuilder:default=Normal
	LogLevel LogLevel `json:"logLevel,omitempty"`
	// pluralNames is the API that oc reaches by the bare names machines, machinesets and
	// machinehealthchecks: ClusterAPI or MachineAPI. MachineAPI runs a small aggregated
	// API server, and no namespace can finish being deleted while both its pods are down.
	// +optional
	// +kubebuilder:default=ClusterAPI
	PluralNames PluralNames `json:"pluralNames,omitempty"`
	// prism says how to reach Prism Central.
	// +optional
	// +kubebuilder:default={}
	Prism Prism `json:"prism,omitempty,omitzero"`
	// bootImage is the RHCOS image of worker pools that name none.
	// +optional
	BootImage BootImage `json:"bootImage,omitempty,omitzero"`
	// workerPools each become MachineDeployments once, as soon as Prism's
	// settings and credentials exist. The MachineDeployments are then yours:
	// editing or removing a pool here no longer affects them.
	// +optional
	// +kubebuilder:validation:MaxItems=32
	// +listType=map
	// +listMapKey=name
	WorkerPools []WorkerPool `json:"workerPools,omitempty"`
}

// SetCounts counts Machine API MachineSets by the API that controls them.
type SetCounts struct {
	// machineAPI counts the sets that the Machine API controls.
	MachineAPI int32 `json:"machineAPI"`
	// migrating counts the sets that are being handed over, in either direction.
	Migrating int32 `json:"migrating"`
	// clusterAPI counts the sets that Cluster API controls.
	ClusterAPI int32 `json:"clusterAPI"`
}

// CAPIBridgeStatus is what the operator last observed.
type CAPIBridgeStatus struct {
	// observedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// version is the release that every component runs. During an upgrade it is still the old one.
	// +optional
	Version string `json:"version,omitempty"`
	// sets counts Machine API MachineSets by the API that controls them.
	// +optional
	Sets SetCounts `json:"sets"`
	// workerPools says how far each of spec.workerPools has come.
	// +optional
	// +listType=map
	// +listMapKey=name
	WorkerPools []WorkerPoolStatus `json:"workerPools,omitempty"`
	// conditions are Available, Progressing, Degraded and Upgradeable, as on
	// the ClusterOperator, and PrismConfigured, Conflicting and PluralNamesReachMachineAPI.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// CAPIBridge is the operator's configuration and status. There is one, named
// cluster, which the operator creates if it is missing. It owns nothing, so
// deleting it only resets the configuration.
//
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,path=capibridges
// +kubebuilder:subresource:status
// +kubebuilder:validation:XValidation:rule="self.metadata.name == 'cluster'",message="there is one CAPIBridge, named cluster"
// +kubebuilder:printcolumn:name="Version",type=string,JSONPath=`.status.version`
// +kubebuilder:printcolumn:name="Available",type=string,JSONPath=`.status.conditions[?(@.type=="Available")].status`
// +kubebuilder:printcolumn:name="Degraded",type=string,JSONPath=`.status.conditions[?(@.type=="Degraded")].status`
// +kubebuilder:printcolumn:name="MachineAPI",type=integer,JSONPath=`.status.sets.machineAPI`
// +kubebuilder:printcolumn:name="Migrating",type=integer,JSONPath=`.status.sets.migrating`
// +kubebuilder:printcolumn:name="ClusterAPI",type=integer,JSONPath=`.status.sets.clusterAPI`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type CAPIBridge struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec configures the operator.
	// +optional
	// +kubebuilder:default={}
	Spec CAPIBridgeSpec `json:"spec,omitempty"`
	// status is what the operator last observed.
	// +optional
	Status CAPIBridgeStatus `json:"status,omitempty,omitzero"`
}

// CAPIBridgeList is a list of CAPIBridges.
// +kubebuilder:object:root=true
type CAPIBridgeList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []CAPIBridge `json:"items"`
}

func init() {
	objectTypes = append(objectTypes, &CAPIBridge{}, &CAPIBridgeList{})
}
