package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
)

// RolloutPace says how fast machines are replaced.
// +kubebuilder:validation:XValidation:rule="!has(self.maxSurge) || !(string(self.maxSurge) in ['0', '0%']) || has(self.maxUnavailable) && !(string(self.maxUnavailable) in ['0', '0%'])",message="with a maxSurge of 0, maxUnavailable must be at least 1, or no machine could be replaced"
type RolloutPace struct {
	// maxSurge is how many machines the set may have beyond its replicas: a number,
	// or a percentage of the replicas, rounded up. It defaults to 1.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=8
	// +kubebuilder:validation:XValidation:rule="type(self) == string ? self.matches('^(100|[1-9]?[0-9])%$') : self >= 0",message="must be a number such as 1, with no quotes, or a percentage from 0% to 100%"
	MaxSurge *intstr.IntOrString `json:"maxSurge,omitempty"`
	// maxUnavailable is how many of the replicas may be out of service: a number,
	// or a percentage, rounded down. It defaults to 0.
	// +optional
	// +kubebuilder:validation:XIntOrString
	// +kubebuilder:validation:MaxLength=8
	// +kubebuilder:validation:XValidation:rule="type(self) == string ? self.matches('^(100|[1-9]?[0-9])%$') : self >= 0",message="must be a number such as 1, with no quotes, or a percentage from 0% to 100%"
	MaxUnavailable *intstr.IntOrString `json:"maxUnavailable,omitempty"`
	// minReadySeconds is how long a Node must have been Ready to count as in service. It defaults to the set's own.
	// +optional
	// +kubebuilder:validation:Minimum=0
	MinReadySeconds *int32 `json:"minReadySeconds,omitempty"`
	// progressDeadlineSeconds is how long a replacement may take to become Ready,
	// or an old machine to go, before the rollout is stalled. It defaults to 1800.
	// +optional
	// +kubebuilder:validation:Minimum=1
	ProgressDeadlineSeconds *int32 `json:"progressDeadlineSeconds,omitempty"`
}

// MachineRolloutSpec is one request to replace machines. What it leaves out comes from the set's policy, if there is one.
type MachineRolloutSpec struct {
	RolloutPace `json:",inline"`
	// paused keeps the rollout from taking its next step. A drain that has begun goes on.
	// +optional
	Paused bool `json:"paused,omitempty"`
	// automatic is true if nobody typed a command: a policy began the rollout, and it keeps
	// to that policy's windows and ends with it, or an edit of a RollingUpdate pool did.
	// +optional
	Automatic bool `json:"automatic,omitempty"`
	// machines names Machines to replace even if they match the template.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MaxItems=5000
	// +kubebuilder:validation:items:MaxLength=253
	Machines []string `json:"machines,omitempty"`
}

// RolloutPhase is where a rollout stands.
// +kubebuilder:validation:Enum=Progressing;Paused;Held;Stalled;Complete;Cancelled
type RolloutPhase string

const (
	// RolloutProgressing means that machines are being replaced.
	RolloutProgressing RolloutPhase = "Progressing"
	// RolloutPaused means that someone has paused it.
	RolloutPaused RolloutPhase = "Paused"
	// RolloutHeld means that it waits for something that should pass with no help, such as a cluster upgrade.
	RolloutHeld RolloutPhase = "Held"
	// RolloutStalled means that it needs help. It goes on by itself once the cause is gone.
	RolloutStalled RolloutPhase = "Stalled"
	// RolloutComplete means that nothing is left to replace. It is final.
	RolloutComplete RolloutPhase = "Complete"
	// RolloutCancelled means that it ended early, as in a rollback. It is final.
	RolloutCancelled RolloutPhase = "Cancelled"
)

// Final says whether the rollout is over, and will replace no more machines.
func (p RolloutPhase) Final() bool { return p == RolloutComplete || p == RolloutCancelled }

// RolloutCompleteCondition is true in the phase Complete, for oc wait. In any other, its reason is the phase.
const RolloutCompleteCondition = "Complete"

// The reasons for a rollout's phase.
const (
	// Of Progressing.
	WaitingForReplacementReason = "WaitingForReplacement"
	DrainingReason              = "Draining"
	ScalingReason               = "Scaling"
	// Of Paused.
	PausedReason = "Paused"
	// Of Held, as are ChecksPendingReason and SyncingReason.
	ClusterUpgradingReason = "ClusterUpgrading"
	NodesUpdatingReason    = "MachineConfigPoolUpdating"
	OutsideWindowReason    = "OutsideWindow"
	// Of Stalled, as are ConversionFailedReason and SyncFailedReason.
	ChecksFailedReason        = "ChecksFailed"
	ReplacementNotReadyReason = "ReplacementNotReady"
	NoProgressReason          = "NoProgress"
	// Of Cancelled, as is NotMigratedReason.
	RestoredReason      = "Restored"
	PolicyRemovedReason = "PolicyRemoved"
	// NotMigratedReason means that the Machine API has the set, or is getting it back.
	NotMigratedReason = "NotMigrated"
)

// MachineRolloutStatus is how far a rollout has come.
type MachineRolloutStatus struct {
	// observedGeneration is the generation that this status describes.
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// phase is Progressing, Paused, Held, Stalled, Complete or Cancelled. The last two are final.
	// +optional
	Phase RolloutPhase `json:"phase,omitempty"`
	// reason is one word for why it is in that phase.
	// +optional
	Reason string `json:"reason,omitempty"`
	// message says what it waits for, or what is wrong.
	// +optional
	Message string `json:"message,omitempty"`
	// templateName is the NutanixMachineTemplate that the replacements are made from.
	// +optional
	TemplateName string `json:"templateName,omitempty"`
	// templateChanged is true once the rollout has met a machine that differs from the template.
	// +optional
	TemplateChanged bool `json:"templateChanged,omitempty"`
	// replicas is how many machines the set asks for.
	// +optional
	Replicas int32 `json:"replicas"`
	// updated counts the machines that need no replacing, and are in service.
	// +optional
	Updated int32 `json:"updated"`
	// remaining counts the machines that are still to be replaced, with those that are being drained.
	// +optional
	Remaining int32 `json:"remaining"`
	// draining counts those of them that are being drained or deleted.
	// +optional
	Draining int32 `json:"draining"`
	// skipped names the Machines that are left as they are, because they are marked not to be disturbed.
	// +optional
	// +listType=atomic
	Skipped []string `json:"skipped,omitempty"`
	// lastProgressTime is when the rollout last began, went on, or took a step. The deadline runs from then.
	// +optional
	LastProgressTime metav1.Time `json:"lastProgressTime,omitempty,omitzero"`
	// conditions has Complete.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// MachineRollout replaces the machines that differ from the template of the set or pool of its
// name. oc capi rollout start makes one, and so does a MachineRolloutPolicy. It counts only
// while that set's MachineDeployment owns it, so one that is restored from a backup replaces nothing.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Phase",type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name="Desired",type=integer,JSONPath=`.status.replicas`
// +kubebuilder:printcolumn:name="Updated",type=integer,JSONPath=`.status.updated`
// +kubebuilder:printcolumn:name="Remaining",type=integer,JSONPath=`.status.remaining`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.reason`
// +kubebuilder:printcolumn:name="Message",type=string,priority=1,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type MachineRollout struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec is the request.
	// +optional
	Spec MachineRolloutSpec `json:"spec"`
	// status is how far it has come.
	// +optional
	Status MachineRolloutStatus `json:"status,omitempty,omitzero"`
}

// MachineRolloutList is a list of MachineRollouts.
// +kubebuilder:object:root=true
type MachineRolloutList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []MachineRollout `json:"items"`
}

func init() {
	objectTypes = append(objectTypes, &MachineRollout{}, &MachineRolloutList{})
}
