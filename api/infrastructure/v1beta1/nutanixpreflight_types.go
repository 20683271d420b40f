package v1beta1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// The names of a NutanixPreflight's checks.
const (
	// PreflightPrismAccess: Prism Central answers and accepts the credentials.
	PreflightPrismAccess = "PrismAccess"
	// PreflightVMs: each provider ID names a VM that exists.
	PreflightVMs = "VMsExist"
	// PreflightTemplate: everything that the template names resolves.
	PreflightTemplate = "TemplateResolves"
	// PreflightUserData: the user-data Secret exists, and is not empty.
	PreflightUserData = "UserDataExists"
)

// NutanixPreflightSpec lists what to check.
type NutanixPreflightSpec struct {
	// clusterName is the Cluster whose Prism Central is asked.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	ClusterName string `json:"clusterName"`

	// templateName is a NutanixMachineTemplate to resolve. Its credentials are
	// used for every check. When it is unset, no template is checked.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	TemplateName string `json:"templateName,omitempty"`

	// templateUID is the template's UID. When it is set, no other template of that name is checked.
	// +optional
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:MaxLength=128
	TemplateUID types.UID `json:"templateUID,omitempty"`

	// templateGeneration is the earliest generation of the template that may be checked.
	// +optional
	TemplateGeneration int64 `json:"templateGeneration,omitempty"`

	// dataSecretName is a Secret that must hold user data, unless the template has a bootstrapRef.
	// +optional
	// +kubebuilder:validation:MaxLength=253
	DataSecretName string `json:"dataSecretName,omitempty"`

	// version is the Kubernetes version for the template's imageLookup.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	Version string `json:"version,omitempty"`

	// failureDomain overrides the template's cluster and subnets.
	// +optional
	// +kubebuilder:validation:MaxLength=256
	FailureDomain string `json:"failureDomain,omitempty"`

	// providerIDs are VMs that must exist.
	// +optional
	// +listType=atomic
	ProviderIDs []string `json:"providerIDs,omitempty"`
}

// NutanixPreflightCheck is the result of one check.
type NutanixPreflightCheck struct {
	// name is PrismAccess, VMsExist, TemplateResolves or UserDataExists.
	// +required
	Name string `json:"name"`

	// passed is false if the check failed or could not be made.
	// +required
	Passed bool `json:"passed"`

	// message says what was found.
	// +optional
	Message string `json:"message,omitempty"`

	// fix says what to do about a failure.
	// +optional
	Fix string `json:"fix,omitempty"`
}

// NutanixPreflightStatus holds the latest results.
type NutanixPreflightStatus struct {
	// observedGeneration is the generation that was checked.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`

	// checks has one entry for each check.
	// +optional
	// +listType=map
	// +listMapKey=name
	Checks []NutanixPreflightCheck `json:"checks,omitempty"`
}

// NutanixPreflight asks the provider whether it could take over some VMs and
// create more like them. The checks repeat, and only read from Prism Central.
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=nutanixpreflights
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Access",type=boolean,JSONPath=`.status.checks[?(@.name=="PrismAccess")].passed`
// +kubebuilder:printcolumn:name="VMs",type=boolean,JSONPath=`.status.checks[?(@.name=="VMsExist")].passed`
// +kubebuilder:printcolumn:name="Template",type=boolean,JSONPath=`.status.checks[?(@.name=="TemplateResolves")].passed`
// +kubebuilder:printcolumn:name="User data",type=boolean,JSONPath=`.status.checks[?(@.name=="UserDataExists")].passed`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type NutanixPreflight struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// +required
	Spec NutanixPreflightSpec `json:"spec"`
	// +optional
	Status NutanixPreflightStatus `json:"status,omitzero"`
}

// NutanixPreflightList is a list of NutanixPreflights.
// +kubebuilder:object:root=true
type NutanixPreflightList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NutanixPreflight `json:"items"`
}
