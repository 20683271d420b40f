// Package cause lists why the bridge deletes an object. It deletes nothing without one.
package cause

// Cause becomes the event and the log line of a deletion.
type Cause struct {
	// Reason is the event's.
	Reason string
	// Because completes "Deleted the object, because".
	Because string
	// Accident makes the event a warning.
	Accident bool
}

// Only these cost a VM or a MachineSet.
var (
	TwinDeleted       = Cause{"MachineDeleted", "its Machine API twin was deleted", false}
	MachineDeleted    = Cause{"MachineDeleted", "its Cluster API Machine was deleted", false}
	ScaledDown        = Cause{"MachineDeleted", "the set was scaled down", false}
	DeploymentDeleted = Cause{"DeploymentDeleted", "its MachineDeployment was deleted, and the machines are gone", false}
	SetDeleted        = Cause{"MachineSetDeleted", "its MachineSet was deleted, and had no machines", false}
	Surplus           = Cause{"SurplusDeleted", "the set has more machines than were asked for, and this one has least to lose", true}
	Rollout           = Cause{"Replacing", "a rollout is replacing it", false}
	Surge             = Cause{"SurgeRemoved", "a rollout had added a machine to the set, and this one has least to lose", false}
)

// These remove objects, and leave every VM.
var (
	VMGone             = Cause{"VMGone", "its VM and its Node are gone", true}
	Copy               = Cause{"CopyRemoved", "it is a copy, and its VM is another machine's; to add a machine, scale the set", true}
	UnneededTwin       = Cause{"TwinRemoved", "it has no VM, and the set has enough machines; to add one, scale the set", false}
	OwnerGone          = Cause{"TwinRemoved", "its MachineSet or its CRD was deleted; the VM is kept", true}
	DeletedWhilePaused = Cause{"Rebuilding", "it was deleted while capibridge had paused it; the VM is kept", true}
	Rebuild            = Cause{"Rebuilding", "it was deleted by itself, and will be made again; the VM is kept", true}
	Cascade            = Cause{"Rebuilding", "a deletion that nobody aimed at the machines was taking it; the VMs are kept", true}
	SecondSet          = Cause{"SetMerged", "a set or a pool has one Cluster API MachineSet, which now has its Machines", false}
	OnMachineAPI       = Cause{"CleanedUp", "the Machine API is in control", false}
	Detached           = Cause{"Detached", "the machines are on Cluster API alone", false}
	LeftToCore         = Cause{"LeftToClusterAPI", "Cluster API runs it by itself", false}
	Unused             = Cause{"CleanedUp", "nothing uses it any more", false}
)
