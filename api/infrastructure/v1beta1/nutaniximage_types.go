package v1beta1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// NutanixImageURLKey is the key of a NutanixImage's urlSecret.
const NutanixImageURLKey = "url"

// NutanixImagePhase is how far a NutanixImage has got.
// +kubebuilder:validation:Enum=Pending;Ready;Failed
type NutanixImagePhase string

// The phases. The last two are final.
const (
	NutanixImagePending NutanixImagePhase = "Pending"
	NutanixImageReady   NutanixImagePhase = "Ready"
	NutanixImageFailed  NutanixImagePhase = "Failed"
)

// Reasons why a NutanixImage has failed, beside InvalidSpecReason.
const (
	// DownloadFailedReason: Prism Central could not fetch the file, or the file has another checksum.
	DownloadFailedReason = "DownloadFailed"
	// ImageNameTakenReason: Prism Central has an image of the name that is broken or is someone else's, or has several.
	ImageNameTakenReason = "ImageNameTaken"
)

// NutanixImageSpec says which image Prism Central is to have.
// +kubebuilder:validation:XValidation:rule="has(self.url) != has(self.urlSecret)",message="give one of url and urlSecret"
type NutanixImageSpec struct {
	// clusterName is the Cluster whose Prism Central gets the image, and whose ownership category the image gets.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	ClusterName string `json:"clusterName"`

	// name is the image's name in Prism Central. An image of this name that the provider
	// made earlier is taken for the one asked for, so give each content a name of its own.
	// +required
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=256
	Name string `json:"name"`

	// url is where Prism Central downloads the image from. It has no user, password or query.
	// +optional
	// +kubebuilder:validation:MaxLength=2048
	// +kubebuilder:validation:Pattern=`^https?://[^/?#@]+(/[^?#]*)?$`
	URL string `json:"url,omitempty"`

	// urlSecret names a Secret whose key url has that address, which may then hold credentials.
	// The Secret must have this NutanixImage as an owner, so that no other Secret can be sent out.
	// +optional
	URLSecret *LocalReference `json:"urlSecret,omitempty"`

	// sha256 is the digest that Prism Central checks the downloaded file against.
	// +required
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:Pattern=`^[0-9a-f]{64}$`
	SHA256 string `json:"sha256"`

	// project is that of the VMs that will use the image. It matters where images belong to projects.
	// +optional
	Project *NutanixResourceIdentifier `json:"project,omitempty"`

	// credentialsSecret replaces the NutanixCluster's credentials.
	// +optional
	CredentialsSecret *LocalReference `json:"credentialsSecret,omitempty"`

	// ttlSecondsAfterFinished has the provider delete this object so long after it is Ready or Failed.
	// +optional
	// +kubebuilder:validation:Minimum=0
	TTLSecondsAfterFinished *int32 `json:"ttlSecondsAfterFinished,omitempty"`
}

// NutanixImageStatus says what became of the request.
type NutanixImageStatus struct {
	// phase is Pending, then Ready once Prism Central has the whole image, or Failed.
	// +optional
	Phase NutanixImagePhase `json:"phase,omitempty"`

	// reason is a code for what the request waits for, or why it failed.
	// +optional
	Reason string `json:"reason,omitempty"`

	// message says the same in words. It never has the URL.
	// +optional
	Message string `json:"message,omitempty"`

	// uuid is the image's UUID in Prism Central.
	// +optional
	UUID string `json:"uuid,omitempty"`

	// finishedAt is when the phase became Ready or Failed.
	// +optional
	FinishedAt *metav1.Time `json:"finishedAt,omitempty"`
}

// NutanixImage is one request that Prism Central download a disk image, unless it has it. Like a Job, it
// does nothing more once it is Ready or Failed. Deleting it stops no download, and deletes no image.
// +kubebuilder:object:root=true
// +kubebuilder:resource:path=nutaniximages
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Image",type=string,JSONPath=`.spec.name`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.reason`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type NutanixImage struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec cannot be changed.
	// +required
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="spec cannot be changed; create another NutanixImage"
	Spec NutanixImageSpec `json:"spec"`
	// status says what became of the request.
	// +optional
	Status NutanixImageStatus `json:"status,omitzero"`
}

// NutanixImageList is a list of NutanixImages.
// +kubebuilder:object:root=true
type NutanixImageList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []NutanixImage `json:"items"`
}
