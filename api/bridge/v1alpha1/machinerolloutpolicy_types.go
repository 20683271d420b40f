package v1alpha1

import metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

// Weekday is a day's name in English.
// +kubebuilder:validation:Enum=Monday;Tuesday;Wednesday;Thursday;Friday;Saturday;Sunday
type Weekday string

// MaintenanceWindow is a time of the week in which a drain may begin.
type MaintenanceWindow struct {
	// days are those on which the window opens. It defaults to every day.
	// +optional
	// +listType=set
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=7
	Days []Weekday `json:"days,omitempty"`
	// start is when the window opens, such as "22:00". In YAML it needs its quotes.
	// +kubebuilder:validation:Pattern=`^([01][0-9]|2[0-3]):[0-5][0-9]$`
	Start string `json:"start"`
	// end is when it closes. If that is not later than start, it is on the next day.
	// +kubebuilder:validation:Pattern=`^([01][0-9]|2[0-3]):[0-5][0-9]$`
	End string `json:"end"`
}

// MachineRolloutPolicySpec says when and how fast a set is rolled.
// +kubebuilder:validation:XValidation:rule="has(self.windows) == has(self.timeZone)",message="windows and timeZone go together: set both, or neither"
type MachineRolloutPolicySpec struct {
	RolloutPace `json:",inline"`
	// windows are the only times at which the policy makes or drains a machine. With none, any time will do.
	// +optional
	// +listType=atomic
	// +kubebuilder:validation:MinItems=1
	// +kubebuilder:validation:MaxItems=32
	Windows []MaintenanceWindow `json:"windows,omitempty"`
	// timeZone is that of the windows, by its IANA name, such as Europe/Berlin or UTC.
	// +optional
	// +kubebuilder:validation:MaxLength=64
	// +kubebuilder:validation:XValidation:rule="self.matches('^[A-Z][A-Za-z0-9_+/-]*$') && self != 'Local' && timestamp('2000-01-01T00:00:00Z').getHours(self) >= 0",message="must be an IANA time zone, such as Europe/Berlin or UTC"
	TimeZone string `json:"timeZone,omitempty"`
}

// PolicyActiveCondition is true while a policy has a set or pool to roll.
const PolicyActiveCondition = "Active"

// Reasons why a policy is not active, beside NotMigratedReason.
const (
	NoSuchSetReason = "NoSuchSet"
	// RollingUpdateReason means that Cluster API rolls the pool after each edit, by the pool's own budgets.
	RollingUpdateReason = "RollingUpdate"
)

// MachineRolloutPolicyStatus says whether a policy applies.
type MachineRolloutPolicyStatus struct {
	// conditions has Active.
	// +optional
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
}

// MachineRolloutPolicy has the set or pool of its name rolled whenever a machine differs from the template.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name="Active",type=string,JSONPath=`.status.conditions[?(@.type=="Active")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Active")].reason`
// +kubebuilder:printcolumn:name="Time zone",type=string,JSONPath=`.spec.timeZone`
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type MachineRolloutPolicy struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// spec says when and how fast.
	// +optional
	Spec MachineRolloutPolicySpec `json:"spec"`
	// status says whether the policy applies.
	// +optional
	Status MachineRolloutPolicyStatus `json:"status,omitempty,omitzero"`
}

// MachineRolloutPolicyList is a list of MachineRolloutPolicies.
// +kubebuilder:object:root=true
type MachineRolloutPolicyList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []MachineRolloutPolicy `json:"items"`
}

func init() {
	objectTypes = append(objectTypes, &MachineRolloutPolicy{}, &MachineRolloutPolicyList{})
}
