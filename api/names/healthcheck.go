package names

const (
	// SyncedPauseAnnotation, on a translated MachineHealthCheck, says that it and its
	// original were both paused when they last agreed. The one that differs from that was changed.
	SyncedPauseAnnotation = "capibridge.openshift.io/synced-pause"
	// CoversPoolsCondition is on a Machine API MachineHealthCheck while its translation also remediates
	// machines that have no Machine API object, and so are in none of its counts. The message names them.
	CoversPoolsCondition = "CoversPools"
)
