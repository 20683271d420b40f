package v1alpha1

// PluralNames is the API that a plural with no group reaches, where both APIs have that plural.
// +kubebuilder:validation:Enum=ClusterAPI;MachineAPI
type PluralNames string

// The values of PluralNames.
const (
	PluralNamesClusterAPI PluralNames = "ClusterAPI"
	PluralNamesMachineAPI PluralNames = "MachineAPI"
)

// PluralNamesCondition is on a CAPIBridge whose spec.pluralNames is MachineAPI. It is
// true while plurals do reach the Machine API, and otherwise says why they do not.
const PluralNamesCondition = "PluralNamesReachMachineAPI"
