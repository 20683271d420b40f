package names

// Annotations on the MachineDeployments that oc capi generate prints.
const (
	// PoolAnnotation is the full name of the pool that a MachineDeployment belongs
	// to. A pool has one MachineDeployment for each of its failure domains.
	PoolAnnotation = "capibridge.openshift.io/pool"
	// GeneratedOfflineAnnotation marks a MachineDeployment that was printed without
	// knowing whether one of its name exists. Its value is a hash of the spec.
	GeneratedOfflineAnnotation = "capibridge.openshift.io/generated-offline"
)

// MachineSetAnnotation, on a MachineDeployment, says whether a Machine API MachineSet stands in
// front of it: "true" attaches a pool, and "false" detaches a migrated set. Removing it asks for nothing.
const MachineSetAnnotation = "capibridge.openshift.io/machine-set"

// PreviousTemplateAnnotation, on a pool's MachineDeployment, says in JSON what its working machines
// were last made from before the present template. oc capi rollout undo goes back to that.
const PreviousTemplateAnnotation = "capibridge.openshift.io/previous-template"

// The operator's and core's records about a pool.
const (
	// WorkingTemplateAnnotation, on its MachineDeployment, is the last template that has had a working machine.
	WorkingTemplateAnnotation = "capibridge.openshift.io/working-template"
	// ClearanceAnnotation, on the MachineDeployment of a RollingUpdate pool, tells core whether a rollout may go on.
	ClearanceAnnotation = "capibridge.openshift.io/rollout-clearance"
	// KeptMachinesAnnotation, on the MachineSets of such a pool, names the Machines that a rollout is leaving as they are.
	KeptMachinesAnnotation = "capibridge.openshift.io/kept-machines"
)
