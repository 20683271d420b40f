package v1alpha1

import (
	machinev1 "github.com/openshift/api/machine/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// WorkerPool declares workers before the cluster's infrastructure name, or
// Prism's settings, are known. Its VM settings have the names and forms of the
// Machine API's providerSpec, and the installer's defaults.
type WorkerPool struct {
	// name is the pool's name, from which its MachineDeployments' names are made.
	// +kubebuilder:validation:MaxLength=40
	// +kubebuilder:validation:Pattern=`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`
	Name string `json:"name"`
	// replicas is the number of workers, over all failure domains. It defaults to 3.
	// +optional
	// +kubebuilder:validation:Minimum=0
	Replicas *int32 `json:"replicas,omitempty"`
	// machineSet, if true, puts a Machine API MachineSet in front of each MachineDeployment, for
	// oc scale machineset and the autoscaler. It needs platform Nutanix and the MachineAPI capability.
	// +optional
	MachineSet *bool `json:"machineSet,omitempty"`
	// failureDomains spreads the workers, with one MachineDeployment for each.
	// +optional
	// +kubebuilder:validation:MaxItems=32
	// +kubebuilder:validation:items:MaxLength=64
	// +listType=set
	FailureDomains []string `json:"failureDomains,omitempty"`
	// cluster is the Prism Element. It defaults to the failure domain's, then to spec.prism.cluster.
	// +optional
	Cluster *machinev1.NutanixResourceIdentifier `json:"cluster,omitempty"`
	// subnets default to the failure domain's, then to spec.prism.subnets.
	// +optional
	// +kubebuilder:validation:MaxItems=32
	// +listType=atomic
	Subnets []machinev1.NutanixResourceIdentifier `json:"subnets,omitempty"`
	// image is an image that Prism has already. It defaults to the cluster's
	// RHCOS image, which is created when it is missing.
	// +optional
	Image *machinev1.NutanixResourceIdentifier `json:"image,omitempty"`
	// vcpuSockets defaults to 4.
	// +optional
	// +kubebuilder:validation:Minimum=1
	VCPUSockets int32 `json:"vcpuSockets,omitempty"`
	// vcpusPerSocket defaults to 1.
	// +optional
	// +kubebuilder:validation:Minimum=1
	VCPUsPerSocket int32 `json:"vcpusPerSocket,omitempty"`
	// memorySize defaults to 16Gi.
	// +optional
	MemorySize *resource.Quantity `json:"memorySize,omitempty"`
	// systemDiskSize defaults to 120Gi.
	// +optional
	SystemDiskSize *resource.Quantity `json:"systemDiskSize,omitempty"`
	// bootType is Legacy, UEFI or SecureBoot.
	// +optional
	// +kubebuilder:validation:Enum=Legacy;UEFI;SecureBoot
	BootType machinev1.NutanixBootType `json:"bootType,omitempty"`
	// project is the Prism project of the VMs.
	// +optional
	Project *machinev1.NutanixResourceIdentifier `json:"project,omitempty"`
	// categories are added to the VMs. They must exist.
	// +optional
	// +listType=atomic
	Categories []machinev1.NutanixCategory `json:"categories,omitempty"`
	// gpus are attached to each VM.
	// +optional
	// +listType=atomic
	GPUs []machinev1.NutanixGPU `json:"gpus,omitempty"`
	// dataDisks are attached to each VM.
	// +optional
	// +listType=atomic
	DataDisks []machinev1.NutanixVMDisk `json:"dataDisks,omitempty"`
	// userDataSecret names the Secret with the workers' Ignition. It defaults to worker-user-data.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	UserDataSecret string `json:"userDataSecret,omitempty"`
	// nodeLabels are put on each Node.
	// +optional
	NodeLabels map[string]string `json:"nodeLabels,omitempty"`
	// nodeAnnotations are put on each Node.
	// +optional
	NodeAnnotations map[string]string `json:"nodeAnnotations,omitempty"`
	// taints are put on each Node.
	// +optional
	// +kubebuilder:validation:MaxItems=64
	// +listType=atomic
	Taints []corev1.Taint `json:"taints,omitempty"`
	// strategy says what becomes of the machines when the pool's VM settings change.
	// +optional
	Strategy *PoolStrategy `json:"strategy,omitempty"`
	// healthCheck, even if empty, gives each MachineDeployment a MachineHealthCheck, which replaces unhealthy machines.
	// +optional
	HealthCheck *PoolHealthCheck `json:"healthCheck,omitempty"`
}

// PoolStrategy is the rollout strategy of a pool's MachineDeployments.
// +kubebuilder:validation:XValidation:rule="!has(self.maxSurge) && !has(self.maxUnavailable) || has(self.type) && self.type == 'RollingUpdate'",message="maxSurge and maxUnavailable need the type RollingUpdate"
type PoolStrategy struct {
	// type is OnDelete, the default, under which a change reaches only later machines until
	// a rollout is asked for, or RollingUpdate, under which each change replaces the machines.
	// +optional
	// +kubebuilder:validation:Enum=OnDelete;RollingUpdate
	Type string `json:"type,omitempty"`
	// maxSurge is how many machines a MachineDeployment may have beyond its replicas: a number, or a percentage. It defaults to 1.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=8
	// +kubebuilder:validation:XValidation:rule="type(self) == string ? self.matches('^(100|[1-9]?[0-9])%$') : self >= 0",message="must be a number such as 1, with no quotes, or a percentage from 0% to 100%"
	MaxSurge *intstr.IntOrString `json:"maxSurge,omitempty"`
	// maxUnavailable is how many of those replicas may be out of service: a number, or a percentage. It defaults to 0.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=8
	// +kubebuilder:validation:XValidation:rule="type(self) == string ? self.matches('^(100|[1-9]?[0-9])%$') : self >= 0",message="must be a number such as 1, with no quotes, or a percentage from 0% to 100%"
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
}

// PoolHealthCheck says when a pool's machines are replaced for being unhealthy.
type PoolHealthCheck struct {
	// enabled, if false, asks for no health check.
	// +optional
	Enabled *bool `json:"enabled,omitempty"`
	// unhealthyAfterSeconds is how long a Node may be not Ready. It defaults to 300.
	// +optional
	// +kubebuilder:validation:Minimum=1
	UnhealthyAfterSeconds *int32 `json:"unhealthyAfterSeconds,omitempty"`
	// maxUnhealthy stops all replacement in a MachineDeployment while more of its machines than
	// this are unhealthy: a number, or a percentage, rounded down. It defaults to 1.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=8
	// +kubebuilder:validation:XValidation:rule="type(self) == string ? self.matches('^(100|[1-9]?[0-9])%$') : self >= 0",message="must be a number such as 1, with no quotes, or a percentage from 0% to 100%"
	MaxUnhealthy *intstr.IntOrString `json:"maxUnhealthy,omitempty"`
}

// WorkerPoolState is how far a worker pool has come.
// +kubebuilder:validation:Enum=Waiting;Invalid;Created
type WorkerPoolState string

const (
	// WorkerPoolWaiting means that something that the pool needs does not exist yet.
	WorkerPoolWaiting WorkerPoolState = "Waiting"
	// WorkerPoolInvalid means that the pool, or a default that it takes, must be corrected.
	WorkerPoolInvalid WorkerPoolState = "Invalid"
	// WorkerPoolCreated means that the pool's MachineDeployments were created.
	WorkerPoolCreated WorkerPoolState = "Created"
)

// WorkerPoolStatus says how far a worker pool has come.
type WorkerPoolStatus struct {
	// name is the pool's name.
	Name string `json:"name"`
	// state is Waiting, Invalid or Created.
	State WorkerPoolState `json:"state"`
	// message says what the pool is waiting for, or what is wrong with it.
	// +optional
	Message string `json:"message,omitempty"`
}
