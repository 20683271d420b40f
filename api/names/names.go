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

// The Secrets that the Machine API falls back on, in MachineNamespace.
const (
	DefaultCredentialsSecret = "nutanix-credentials"
	DefaultUserDataSecret    = "worker-user-data"
)

// Requests that an admin makes on a Machine API MachineSet, or on a Machine that has no set.
const (
	// AuthoritativeAPIAnnotation asks for a migration ("ClusterAPI") or a
	// rollback ("MachineAPI"). Removing it asks for nothing.
	AuthoritativeAPIAnnotation = "capibridge.openshift.io/authoritative-api"
)

// Marks that the bridge leaves.
const (
	// HandoverLabel is on each Cluster API object that stands behind a Machine
	// API front. Its value is the name of the Handover.
	HandoverLabel = "capibridge.openshift.io/handover"
	// Finalizer is on each Machine API Machine that Cluster API controls, and
	// on the objects that the bridge must clean up after.
	Finalizer = "capibridge.openshift.io/bridge"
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
)
