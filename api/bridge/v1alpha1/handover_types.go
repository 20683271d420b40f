package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Authority names the API that acts on a set's machines.
// +kubebuilder:validation:Enum=MachineAPI;ClusterAPI;Migrating
type Authority string

// The values of Authority.
const (
	AuthorityMachineAPI Authority = "MachineAPI"
	AuthorityClusterAPI Authority = "ClusterAPI"
	AuthorityMigrating  Authority = "Migrating"
)

// Phase is a Handover's position. The Machine API is fenced off in every phase
// but MachineAPI and Unfencing.
// +kubebuilder:validation:Enum=MachineAPI;Fencing;Adopting;Releasing;ClusterAPI;Pausing;Returning;Unfencing;Detaching
type Phase string

const (
	// PhaseMachineAPI means that the Machine API is in control.
	PhaseMachineAPI Phase = "MachineAPI"
	// PhaseFencing stops the Machine API and waits for its Machines to settle.
	PhaseFencing Phase = "Fencing"
	// PhaseAdopting builds the Cluster API objects, paused.
	PhaseAdopting Phase = "Adopting"
	// PhaseReleasing unpauses them, from the Machines upward.
	PhaseReleasing Phase = "Releasing"
	// PhaseClusterAPI means that Cluster API is in control.
	PhaseClusterAPI Phase = "ClusterAPI"
	// PhasePausing stops Cluster API and waits for its Machines to settle.
	PhasePausing Phase = "Pausing"
	// PhaseReturning gives each machine back to the Machine API.
	PhaseReturning Phase = "Returning"
	// PhaseUnfencing lets the Machine API create and delete again.
	PhaseUnfencing Phase = "Unfencing"
	// PhaseDetaching removes the Machine API objects and keeps the machines.
	PhaseDetaching Phase = "Detaching"
)

// Fenced says whether the Machine API is kept from acting in this phase.
func (p Phase) Fenced() bool {
	return p != "" && p != PhaseMachineAPI && p != PhaseUnfencing
}

// Authority says which API is in control in this phase.
func (p Phase) Authority() Authority {
	switch p {
	case "", PhaseMachineAPI:
		return AuthorityMachineAPI
	case PhaseClusterAPI:
		return AuthorityClusterAPI
	default:
		return AuthorityMigrating
	}
}

// The kinds of Subject.
const (
	SubjectMachineSet = "MachineSet"
	SubjectMachine    = "Machine"
)

// A Handover's conditions.
const (
	// SynchronizedCondition is true while the subject converts and both APIs
	// agree. It is copied to the Machine API MachineSet.
	SynchronizedCondition = "Synchronized"
	// MigratableCondition is true when no check stands in the way of a
	// migration, false when one has failed, and unknown while one is pending.
	MigratableCondition = "Migratable"
	// ProgressingCondition is true from a request until it is carried out. Its
	// message says what is being waited for. It is false with the reason
	// BlockedReason when a failed check keeps a request from starting.
	ProgressingCondition = "Progressing"
	// DetachableCondition says whether a detach would go ahead now. It is false
	// if one would be refused, and unknown while one would have to wait.
	DetachableCondition = "Detachable"
	// AttachableCondition says the same of giving a pool a MachineSet.
	AttachableCondition = "Attachable"
)

// ClusterAPICondition, on a Machine API MachineSet, is true while Cluster API has the set. Otherwise its reason is the phase.
const ClusterAPICondition = "ClusterAPI"

// Reasons of a Handover's conditions.
const (
	AsExpectedReason       = "AsExpected"
	ConversionFailedReason = "ConversionFailed"
	SyncFailedReason       = "SyncFailed"
	SyncingReason          = "Syncing"
	BlockedReason          = "Blocked"
	ChecksPendingReason    = "ChecksPending"
	// NeedsForceReason means that only a forced detach would go ahead.
	NeedsForceReason = "NeedsForce"
	// MachineSetMissingReason means that a migrated set's Machine API MachineSet is gone, or not restored yet.
	MachineSetMissingReason = "MachineSetMissing"
)

// CheckResult is the verdict of a Check.
// +kubebuilder:validation:Enum=Passed;Warning;Pending;Failed
type CheckResult string

const (
	// CheckPassed means that nothing is in the way.
	CheckPassed CheckResult = "Passed"
	// CheckWarning is worth reading, and does not hold a migration.
	CheckWarning CheckResult = "Warning"
	// CheckPending holds a migration, and should pass with no help.
	CheckPending CheckResult = "Pending"
	// CheckFailed holds a migration until someone fixes the cause.
	CheckFailed CheckResult = "Failed"
)

// Subject is a Machine API object in the Handover's namespace.
type Subject struct {
	// kind is MachineSet, or Machine for one that has no set.
	// +kubebuilder:validation:Enum=MachineSet;Machine
	Kind string `json:"kind"`
	// name is the object's name.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Name string `json:"name"`
}

// HandoverSpec is the state of a handover. Only the operator writes it. It is
// spec, not status, so that the fence survives a backup and restore.
type HandoverSpec struct {
	// subject is what moves between the APIs.
	// +kubebuilder:validation:XValidation:rule="self == oldSelf",message="subject is immutable"
	Subject Subject `json:"subject"`
	// clusterAPIName names the subject's MachineDeployment and Cluster API
	// MachineSet, or its Cluster API Machine.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=63
	ClusterAPIName string `json:"clusterAPIName"`
	// target is the API that was last asked for.
	// +kubebuilder:validation:XValidation:rule="self != 'Migrating'",message="target is MachineAPI or ClusterAPI"
	Target Authority `json:"target"`
	// requestedByField is true while the request stands in the subject's
	// spec.authoritativeAPI, so that changing that field back asks for a rollback.
	// +optional
	RequestedByField bool `json:"requestedByField,omitempty"`
	// phase is how far the handover has come.
	Phase Phase `json:"phase"`
	// template is the MachineSet's last template that converted, as JSON. New machines follow it.
	// +optional
	Template string `json:"template,omitempty"`
	// previousProviderSpec is the providerSpec that the set's machines were made from
	// before that template's, as JSON. oc capi rollout undo goes back to it.
	// +optional
	PreviousProviderSpec string `json:"previousProviderSpec,omitempty"`
	// restored is true from when this object comes from a backup, or is worked out from
	// restored objects, until the subject is whole. The others are given time to arrive.
	// +optional
	Restored bool `json:"restored,omitempty"`
	// standalone is true of a pool: a MachineDeployment with no MachineSet in front of it.
	// +optional
	Standalone bool `json:"standalone,omitempty"`
}

// Check is one finding about whether the subject can move.
type Check struct {
	// name says what was checked, such as Conversion, Machines, Secrets or TemplateResolves.
	Name string `json:"name"`
	// result is the verdict.
	Result CheckResult `json:"result"`
	// message says what was found.
	// +optional
	Message string `json:"message,omitempty"`
	// fix says what to do about it.
	// +optional
	Fix string `json:"fix,omitempty"`
}

// HandoverStatus is what the operator last observed.
type HandoverStatus struct {
	// observedGeneration is the generation of the Handover that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// subjectGeneration is the generation of the subject that this status describes.
	// +optional
	SubjectGeneration int64 `json:"subjectGeneration,omitempty"`
	// authority is the API in control.
	// +optional
	Authority Authority `json:"authority,omitempty"`
	// templateName is the NutanixMachineTemplate that the subject converts to.
	// +optional
	TemplateName string `json:"templateName,omitempty"`
	// machines counts the subject's Machines that are not being deleted.
	// +optional
	Machines int32 `json:"machines"`
	// outdatedMachines names the Machines whose VM differs from the template.
	// +optional
	// +listType=atomic
	OutdatedMachines []string `json:"outdatedMachines,omitempty"`
	// checks are the findings behind the Migratable condition. In the phase ClusterAPI
	// they say whether a new machine could be made. A name can repeat.
	// +optional
	// +listType=atomic
	Checks []Check `json:"checks,omitempty"`
	// conditions are Synchronized, Migratable, Progressing, and Detachable or Attachable.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// Handover records which API controls a Machine API MachineSet, or a Machine
// that has no set, and is the parameter of the admission policy that fences the
// Machine API off. The operator keeps one for each, and for each pool; admins only read them.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=`.spec.subject.kind`
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.spec.phase`
// +kubebuilder:printcolumn:name="Target",type=string,JSONPath=`.spec.target`
// +kubebuilder:printcolumn:name="Standalone",type=boolean,JSONPath=`.spec.standalone`
// +kubebuilder:printcolumn:name="Machines",type=integer,JSONPath=`.status.machines`
// +kubebuilder:printcolumn:name="Synchronized",type=string,JSONPath=`.status.conditions[?(@.type=="Synchronized")].status`
// +kubebuilder:printcolumn:name="Migratable",type=string,JSONPath=`.status.conditions[?(@.type=="Migratable")].status`
// +kubebuilder:printcolumn:name="Waiting",type=string,priority=1,JSONPath=`.status.conditions[?(@.type=="Progressing")].message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Handover struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the state of the handover.
	Spec HandoverSpec `json:"spec"`
	// status is what the operator last observed.
	// +optional
	Status HandoverStatus `json:"status,omitempty,omitzero"`
}

// HandoverList is a list of Handovers.
// +kubebuilder:object:root=true
type HandoverList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Handover `json:"items"`
}

func init() {
	objectTypes = append(objectTypes, &Handover{}, &HandoverList{})
}
