package names

// DoNotDisturbAnnotation, on a Machine of either API or on its Node, keeps rollouts from replacing it, unless its value is "false".
const DoNotDisturbAnnotation = "capibridge.openshift.io/do-not-disturb"

// Marks that a rollout leaves.
const (
	// SurgeAnnotation, on a Cluster API MachineSet, is how many machines a rollout has added to its
	// MachineDeployment's replicas. It is 0 until the last of those is on its way out.
	SurgeAnnotation = "capibridge.openshift.io/surge"
	// ReplaceAnnotation, on a Cluster API Machine, says that a rollout will replace it even if it matches the template.
	ReplaceAnnotation = "capibridge.openshift.io/replace"
)
