package v1beta1

// Condition types.
const (
	// ReadyCondition is true on a NutanixMachine whose VM is on and has an
	// address. On a NutanixCluster it is true whatever Prism Central does, because
	// Cluster API's health checks stop while it is not.
	ReadyCondition = "Ready"
	// PausedCondition is true once the provider has stopped acting on an object.
	PausedCondition = "Paused"
	// PrismCentralAvailableCondition is true on a NutanixCluster or a
	// NutanixMachine while Prism Central answers and accepts its credentials.
	PrismCentralAvailableCondition = "PrismCentralAvailable"
	// VMsClaimedCondition is true on a NutanixCluster while a Machine or a Node
	// accounts for every VM that has the cluster's category. It is Unknown, with
	// CheckFailedReason, while the provider cannot tell.
	VMsClaimedCondition = "VMsClaimed"
	// SpecValidCondition is true on a NutanixMachineTemplate whose sizes and disk
	// addresses can be used. Otherwise its reason is InvalidSpecReason.
	SpecValidCondition = "SpecValid"
)

// Reasons for a true condition.
const (
	ReadyReason     = "Ready"
	AvailableReason = "Available"
	ClaimedReason   = "Claimed"
	ValidReason     = "Valid"
)

// UnclaimedVMsReason is why VMsClaimed is false. The provider never deletes such a VM.
const UnclaimedVMsReason = "UnclaimedVMs"

// Reasons why Prism Central cannot be used. They appear on both a
// NutanixCluster and a NutanixMachine.
const (
	// NotConfiguredReason: the address is unset, malformed or an installer's placeholder.
	NotConfiguredReason = "NotConfigured"
	// CredentialsMissingReason: the Secret is absent, malformed or holds placeholders.
	CredentialsMissingReason = "CredentialsMissing"
	// CredentialsRejectedReason: Prism Central refused the password or API key.
	CredentialsRejectedReason = "CredentialsRejected"
	// PermissionDeniedReason: the account lacks a permission.
	PermissionDeniedReason = "PermissionDenied"
	// CertificateNotTrustedReason: Prism Central's certificate failed verification,
	// or the trust bundle cannot be read.
	CertificateNotTrustedReason = "CertificateNotTrusted"
	// UnreachableReason: Prism Central gave no answer, or a server error.
	UnreachableReason = "Unreachable"
)

// Reasons why a NutanixMachine is not Ready. None is final: each clears once its cause is gone.
const (
	// WaitingForClusterReason: the owning Machine, its Cluster or the NutanixCluster is not there
	// yet, or waits for another controller.
	WaitingForClusterReason = "WaitingForCluster"
	// WaitingForBootstrapDataReason: the user-data Secret is not there yet.
	WaitingForBootstrapDataReason = "WaitingForBootstrapData"
	// WaitingForImageReason: Prism Central is downloading the image.
	WaitingForImageReason = "WaitingForImage"
	// WaitingForGPUReason: too few GPUs of the model are free.
	WaitingForGPUReason = "WaitingForGPU"
	// InvalidSpecReason: a field is wrong, or names something that Prism Central does not have.
	InvalidSpecReason = "InvalidSpec"
	// SurplusReason: the Machine's set has all the machines that it asks for without this one, which gets no VM.
	SurplusReason = "Surplus"
	// CheckFailedReason: the provider cannot read what it must check before it adopts or deletes a VM.
	CheckFailedReason = "CheckFailed"
	// VMExistsReason: a VM may have been made for this machine before a restore. It
	// cannot safely be adopted, and no other is created.
	VMExistsReason = "VMExists"
	// VMCreatingReason: Prism Central is creating the VM.
	VMCreatingReason = "VMCreating"
	// VMCreateFailedReason: Prism Central failed to create or start the VM. The provider will try again.
	VMCreateFailedReason = "VMCreateFailed"
	// WaitingForAddressReason: the VM is on, and has no IP address.
	WaitingForAddressReason = "WaitingForAddress"
	// VMPoweredOffReason: the VM is not on. The provider does not power it on.
	VMPoweredOffReason = "VMPoweredOff"
	// VMErrorReason: Prism Central reports the VM in state ERROR.
	VMErrorReason = "VMError"
	// VMNotFoundReason: Prism Central has said for some time that the VM does not
	// exist. The provider does not recreate it.
	VMNotFoundReason = "VMNotFound"
	// DeletionBlockedReason: the NutanixMachine is being deleted, but deleting its VM
	// is not known to be safe. The message says why, and how to finish.
	DeletionBlockedReason = "DeletionBlocked"
	// VMDeletingReason: Prism Central is deleting the VM.
	VMDeletingReason = "VMDeleting"
	// VMDeleteFailedReason: Prism Central failed to delete the VM. The provider will try again.
	VMDeleteFailedReason = "VMDeleteFailed"
)
