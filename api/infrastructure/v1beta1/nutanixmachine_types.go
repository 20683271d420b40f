package v1beta1

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

const (
	// NutanixMachineFinalizer holds a NutanixMachine until its VM is deleted.
	NutanixMachineFinalizer = "infrastructure.cluster.x-k8s.io/nutanixmachine"

	// ProviderIDPrefix comes before the VM's UUID in a provider ID.
	ProviderIDPrefix = "nutanix://"

	// RefusedClaimAnnotation says why the provider removed a NutanixMachine's
	// provider ID. No VM is created for a NutanixMachine that has it.
	RefusedClaimAnnotation = "capibridge.openshift.io/refused-claim"

	// CreateIntentAnnotation is the provider's record of a request to create a
	// VM. It is written before the request is sent, and removed when the provider
	// ID is set. While it is there, a VM may exist. Do not edit it.
	CreateIntentAnnotation = "capibridge.openshift.io/create-intent"
)

// NutanixBootType is a VM's firmware.
// +kubebuilder:validation:Enum=legacy;uefi;secureboot
type NutanixBootType string

// The kinds of firmware. CAPX has no secureboot.
const (
	NutanixBootTypeLegacy     NutanixBootType = "legacy"
	NutanixBootTypeUEFI       NutanixBootType = "uefi"
	NutanixBootTypeSecureBoot NutanixBootType = "secureboot"
)

// The kinds that bootstrapRef can name.
const (
	BootstrapRefKindSecret = "Secret"
	BootstrapRefKindImage  = "Image"
)

// NutanixMachineSpec describes a VM. Apart from providerID and
// credentialsSecret, it is read only when the VM is created.
// +kubebuilder:validation:XValidation:rule="has(self.image) != has(self.imageLookup)",message="set exactly one of image and imageLookup"
// +kubebuilder:validation:XValidation:rule="!has(self.subnet) || self.subnet.all(a, self.subnet.exists_one(b, a == b))",message="subnet lists the same subnet twice"
type NutanixMachineSpec struct {
	// providerID is nutanix:// and the VM's UUID. The provider sets it once the
	// VM exists. Set it beforehand to adopt a VM: a NutanixMachine that has one
	// never creates a VM. The ID of another machine's VM is refused,
	// and a template's value is ignored.
	// +optional
	ProviderID string `json:"providerID,omitempty"`

	// vcpusPerSocket is the number of cores in each socket.
	// +required
	// +kubebuilder:validation:Minimum=1
	VCPUsPerSocket int32 `json:"vcpusPerSocket"`

	// vcpuSockets is the number of CPU sockets.
	// +required
	// +kubebuilder:validation:Minimum=1
	VCPUSockets int32 `json:"vcpuSockets"`

	// memorySize is at least 2Gi. It is rounded down to a whole MiB.
	// +required
	MemorySize resource.Quantity `json:"memorySize"`

	// image is the disk image that the system disk is cloned from.
	// +optional
	Image *NutanixResourceIdentifier `json:"image,omitempty"`

	// imageLookup picks the newest disk image whose name fits a pattern.
	// +optional
	ImageLookup *NutanixImageLookup `json:"imageLookup,omitempty"`

	// cluster is the Prism Element that runs the VM. The Machine's failure
	// domain overrides it.
	// +optional
	Cluster NutanixResourceIdentifier `json:"cluster,omitzero"`

	// subnet lists one subnet for each NIC. The first is the primary NIC. The
	// Machine's failure domain overrides it.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MaxItems=32
	Subnets []NutanixResourceIdentifier `json:"subnet,omitempty"`

	// additionalCategories are put on the VM. Each must exist already. A key
	// may appear with several values.
	// +optional
	// +listType=atomic
	AdditionalCategories []NutanixCategoryIdentifier `json:"additionalCategories,omitempty"`

	// project is the Prism Central project that the VM belongs to.
	// +optional
	Project *NutanixResourceIdentifier `json:"project,omitempty"`

	// bootType is the firmware. When it is unset, Prism chooses.
	// +optional
	BootType NutanixBootType `json:"bootType,omitempty"`

	// systemDiskSize is at least 20Gi. It is rounded down to a whole MiB.
	// +required
	SystemDiskSize resource.Quantity `json:"systemDiskSize"`

	// dataDisks are attached after the system disk.
	// +optional
	// +listType=atomic
	DataDisks []NutanixMachineVMDisk `json:"dataDisks,omitempty"`

	// bootstrapRef replaces the Machine's bootstrap data. Kind Secret names a
	// Secret in this namespace. Kind Image names an ISO image in Prism Central,
	// which is attached as a CD-ROM.
	// +optional
	BootstrapRef *corev1.ObjectReference `json:"bootstrapRef,omitempty"`

	// gpus has one entry for each GPU to attach.
	// +optional
	// +listType=atomic
	GPUs []NutanixGPU `json:"gpus,omitempty"`

	// credentialsSecret names a Secret in this namespace that replaces the
	// NutanixCluster's credentials for this machine. CAPX has no such field.
	// +optional
	CredentialsSecret *LocalReference `json:"credentialsSecret,omitempty"`
}

// NutanixImageLookup finds an image by a pattern.
type NutanixImageLookup struct {
	// format is a Go template that gives a regular expression for the image's
	// name. It can use .BaseOS, and .K8sVersion, which is the Machine's version
	// without its leading v.
	// +optional
	// +kubebuilder:default="capx-{{.BaseOS}}-{{.K8sVersion}}-*"
	Format string `json:"format,omitempty"`

	// baseOS is the value of .BaseOS.
	// +required
	// +kubebuilder:validation:MinLength=1
	BaseOS string `json:"baseOS"`
}

// NutanixMachineStatus is what the provider last saw of the VM.
type NutanixMachineStatus struct {
	// conditions are Ready, PrismCentralAvailable and Paused. While Prism Central
	// cannot be asked, Ready keeps what was last seen of the VM.
	// +optional
	// +listType=map
	// +listMapKey=type
	// +kubebuilder:validation:MaxItems=32
	Conditions []metav1.Condition `json:"conditions,omitempty"`

	// initialization tells Cluster API that the VM exists.
	// +optional
	Initialization InitializationStatus `json:"initialization,omitzero"`

	// addresses are the VM's IP addresses, sorted and without link-local ones,
	// and then its name as InternalDNS and Hostname.
	// +optional
	// +listType=atomic
	Addresses []clusterv1.MachineAddress `json:"addresses,omitempty"`

	// vmUUID is the VM's UUID.
	// +optional
	VMUUID string `json:"vmUUID,omitempty"`

	// region is the name of Prism Central.
	// +optional
	Region string `json:"region,omitempty"`

	// zone is the name of the Prism Element that runs the VM.
	// +optional
	Zone string `json:"zone,omitempty"`

	// zoneUUID is the UUID of that Prism Element.
	// +optional
	ZoneUUID string `json:"zoneUUID,omitempty"`

	// failureDomain is the Machine's failure domain, once the VM has been seen on
	// that domain's Prism Element. It is unset if the VM moves to another.
	// +optional
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	FailureDomain string `json:"failureDomain,omitempty"`

	// instanceType is the hypervisor, such as AHV.
	// +optional
	InstanceType string `json:"instanceType,omitempty"`

	// powerState is the VM's power state, such as ON or OFF.
	// +optional
	PowerState string `json:"powerState,omitempty"`

	// instanceState is Prism's state of the VM: PENDING, COMPLETE or ERROR.
	// +optional
	InstanceState string `json:"instanceState,omitempty"`
}

// NutanixMachine is the VM behind a Cluster API Machine.
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=nutanixmachines,shortName=nma,categories=cluster-api
// +kubebuilder:subresource:status
// +kubebuilder:metadata:labels="cluster.x-k8s.io/v1beta2=v1beta1"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Power",type=string,JSONPath=`.status.powerState`
// +kubebuilder:printcolumn:name="Address",type=string,JSONPath=`.status.addresses[?(@.type=="InternalIP")].address`
// +kubebuilder:printcolumn:name="Zone",type=string,JSONPath=`.status.zone`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
// +kubebuilder:printcolumn:name="FailureDomain",type=string,priority=1,JSONPath=`.status.failureDomain`
// +kubebuilder:printcolumn:name="Paused",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Paused")].status`
// +kubebuilder:printcolumn:name="ProviderID",type=string,priority=1,JSONPath=`.spec.providerID`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Ready")].message`
type NutanixMachine struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +optional
	Spec NutanixMachineSpec `json:"spec,omitzero"`
	// +optional
	Status NutanixMachineStatus `json:"status,omitzero"`
}

// NutanixMachineList is a list of NutanixMachines.
// +kubebuilder:object:root=true
type NutanixMachineList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NutanixMachine `json:"items"`
}
