// Package names holds the namespaces, labels, annotations and finalizers that
// capibridge shares with its users and with the Machine API.
package names

// Where things live.
const (
	// OperatorNamespace holds the operator, Cluster API core and the provider.
	OperatorNamespace = "openshift-capibridge"
	// MachineNamespace holds the Machine API's objects and their Cluster API twins.
	MachineNamespace = "openshift-machine-api"
	// ClusterOperator is the name of the ClusterOperator that capibridge reports.
	ClusterOperator = "capibridge"
	// Config is the name of the one CAPIBridge object.
	Config = "cluster"
)

// Service accounts, in OperatorNamespace. Each Deployment has the same name as its account.
const (
	OperatorServiceAccount = "capibridge-operator"
	CoreServiceAccount     = "cluster-api-core"
	ProviderServiceAccount = "capibridge-provider"
)

// CoreLease is the Lease of Cluster API core's leader, in OperatorNamespace. The name is upstream's.
const CoreLease = "controller-leader-election-capi"

// The Secrets that the Machine API falls back on, in MachineNamespace.
const (
	DefaultCredentialsSecret = "nutanix-credentials"
	DefaultUserDataSecret    = "worker-user-data"
)

// Where credentials may be sent.
const (
	// PrismEndpointSecret, in MachineNamespace, is where the operator records the configured Prism Central.
	PrismEndpointSecret = "capibridge-prism-endpoint"
	// PrismEndpointKey holds an address and port, in that Secret or beside credentials that are for another.
	PrismEndpointKey = "endpoint"
)

// Requests that an admin makes on a Machine API MachineSet, or on a Machine that has no set.
const (
	// AuthoritativeAPIAnnotation asks for a migration ("ClusterAPI") or a
	// rollback ("MachineAPI"). Removing it asks for nothing.
	AuthoritativeAPIAnnotation = "capibridge.openshift.io/authoritative-api"
	// DetachAnnotation, set to "true" on a migrated object, asks to keep its
	// machines on Cluster API and delete its Machine API objects. A rollback removes it.
	DetachAnnotation = "capibridge.openshift.io/detach"
	// DetachForce, as that annotation's value, asks the same even of an autoscaled set.
	DetachForce = "force"
)

// Marks that the bridge leaves.
const (
	// HandoverLabel is on each Cluster API object that is a pool's or stands for one of the Machine
	// API's, and on a twin that has no set. Its value is the name of the Handover.
	HandoverLabel = "capibridge.openshift.io/handover"
	// Finalizer is on each Machine API Machine that Cluster API controls, and
	// on the objects that the bridge must clean up after.
	Finalizer = "capibridge.openshift.io/bridge"
	// BridgeMark is the value that the bridge gives to annotations of other
	// APIs, such as cluster.x-k8s.io/paused, to tell its own from an admin's.
	BridgeMark = "capibridge"
	// TwinAnnotation, on a Cluster API Machine, names its Machine API twin
	// where the two names differ.
	TwinAnnotation = "capibridge.openshift.io/twin"
	// MirroredAnnotation, on a Cluster API Machine, lists the labels and hooks
	// that were copied from its twin.
	MirroredAnnotation = "capibridge.openshift.io/mirrored"
	// ChosenAnnotation, on a Cluster API Machine, says that a scale-down takes
	// it before any other, because its twin is deleted first.
	ChosenAnnotation = "capibridge.openshift.io/chosen"
	// SyncedReplicasAnnotation, on a MachineDeployment, is the replica count
	// that both APIs last agreed on.
	SyncedReplicasAnnotation = "capibridge.openshift.io/synced-replicas"
	// PendingReplicasAnnotation, on a MachineDeployment, says that the agreed count is
	// still on its way to the MachineSet. The MachineSet has it too from the write that scales it, until both lose it.
	PendingReplicasAnnotation = "capibridge.openshift.io/pending-replicas"
	// RebuiltAnnotation, on a twin that is being deleted, says that its lost
	// Cluster API objects have been made again once, to drain the Node and delete the VM.
	// On a Cluster API Machine that has lost its NutanixMachine, it says that they will be, so core may let it go.
	RebuiltAnnotation = "capibridge.openshift.io/rebuilt-for-deletion"
	// SyncedTemplateAnnotation, on a MachineDeployment, identifies the template
	// that both APIs last agreed on.
	SyncedTemplateAnnotation = "capibridge.openshift.io/synced-template"
	// ReleasedSetAnnotation, in a MachineDeployment's template, is the UID of
	// the one Cluster API MachineSet that may create its Machines.
	ReleasedSetAnnotation = "capibridge.openshift.io/released-set"
	// CreatedAnnotation, on a Cluster API Machine that was built for an existing machine, is when that machine was made.
	CreatedAnnotation = "capibridge.openshift.io/created"
	// PoolSettingsAnnotation, on the MachineSet of an attached pool, records the Node labels,
	// annotations, taints and hooks that its template has from the MachineDeployment's.
	PoolSettingsAnnotation = "capibridge.openshift.io/pool-settings"
	// HealthCheckLabel is on each Cluster API MachineHealthCheck that was
	// translated from the Machine API's.
	HealthCheckLabel = "capibridge.openshift.io/health-check"
	// HealthyElsewhereAnnotation, on such a check, lists the provider IDs of the Machine
	// API's machines that share its maxUnhealthy, and were healthy when that was worked out.
	HealthyElsewhereAnnotation = "capibridge.openshift.io/healthy-elsewhere"
)

// The Machine API's own names.
const (
	MAPIClusterLabel      = "machine.openshift.io/cluster-api-cluster"
	MAPIMachineSetLabel   = "machine.openshift.io/cluster-api-machineset"
	MAPIRoleLabel         = "machine.openshift.io/cluster-api-machine-role"
	MAPITypeLabel         = "machine.openshift.io/cluster-api-machine-type"
	MAPIOSLabel           = "machine.openshift.io/os-id"
	MAPIRegionLabel       = "machine.openshift.io/region"
	MAPIZoneLabel         = "machine.openshift.io/zone"
	MAPIInstanceTypeLabel = "machine.openshift.io/instance-type"

	MAPIInstanceStateAnnotation = "machine.openshift.io/instance-state"
	MAPIPowerStateAnnotation    = "machine.openshift.io/instance-power-state"
	MAPIDeleteAnnotation        = "machine.openshift.io/delete-machine"
	MAPILegacyDeleteAnnotation  = "machine.openshift.io/cluster-api-delete-machine"
	MAPIExcludeDrainAnnotation  = "machine.openshift.io/exclude-node-draining"

	// The cluster autoscaler scales a set that has both of these. A MachineAutoscaler writes them.
	MAPIAutoscalerMinAnnotation = "machine.openshift.io/cluster-api-autoscaler-node-group-min-size"
	MAPIAutoscalerMaxAnnotation = "machine.openshift.io/cluster-api-autoscaler-node-group-max-size"
)
