package v1beta1

const (
	// CreatedVMAnnotation has the UUID of a NutanixMachine's VM if the provider made that
	// VM, and did not adopt it. Such a VM is known by its description after a failover.
	CreatedVMAnnotation = "capibridge.openshift.io/created-vm"

	// DownloadAnnotationPrefix starts the key of a NutanixCluster's record of an image
	// that Prism Central is downloading. Do not edit it.
	DownloadAnnotationPrefix = "capibridge.openshift.io/download-"
)
