package doctor

import (
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/packaging"
)

// layer is a part of the installation. Each rests on those before it, so findings are printed in this order.
type layer int

const (
	accessLayer layer = iota
	operatorLayer
	installLayer
	operandLayer
	prismLayer
	templateLayer
	vmLayer
	nodeLayer
	setLayer
	rolloutLayer
)

// diagnosis is a kind of finding. Scripts rely on its code, which is the reason of a condition wherever there is one.
type diagnosis struct {
	layer layer
	code  string
	note  bool
	fix   string
	// commands have placeholders, which place.fill knows.
	commands []string
}

func problem(l layer, code, fix string, commands ...string) *diagnosis {
	return &diagnosis{l, code, false, fix, commands}
}

func note(l layer, code, fix string, commands ...string) *diagnosis {
	return &diagnosis{l, code, true, fix, commands}
}

// with returns the diagnosis with a fix that suits one of its causes better.
func (d *diagnosis) with(fix string, commands ...string) *diagnosis {
	return &diagnosis{d.layer, d.code, d.note, fix, commands}
}

// byCode looks diagnoses up by the reason of a condition.
func byCode(diagnoses ...*diagnosis) map[string]*diagnosis {
	all := map[string]*diagnosis{}
	for _, d := range diagnoses {
		all[d.code] = d
	}
	return all
}

const (
	inMachines = " -n " + names.MachineNamespace
	inOperator = " -n " + names.OperatorNamespace
	manual     = packaging.Repository + "/blob/main/docs/"

	editConfig    = "oc edit capibridge " + names.Config
	showConfig    = "oc get capibridge " + names.Config + " -o yaml"
	setManaged    = "oc patch capibridge " + names.Config + ` --type=merge -p '{"spec":{"managementState":"Managed"}}'`
	setRemoved    = "oc patch capibridge " + names.Config + ` --type=merge -p '{"spec":{"managementState":"Removed"}}'`
	operatorLog   = "oc logs -l " + packaging.NameLabel + "=" + names.OperatorServiceAccount + " --tail=100" + inOperator
	coreLog       = "oc logs deployment/" + names.CoreServiceAccount + inOperator
	providerLog   = "oc logs deployment/" + names.ProviderServiceAccount + inOperator
	describePods  = "oc describe pods" + inOperator
	editOwner     = "oc edit {owner}" + inMachines
	deleteMachine = "oc delete {machine}" + inMachines
	describeVM    = "oc describe {vm}" + inMachines
	showStatus    = "oc capi status {set}"
	checkPrism    = "oc exec -it" + inOperator + " deployment/" + names.ProviderServiceAccount + " -- capibridge-provider check-prism"
)

// What keeps doctor from looking.
var (
	clusterUnreachable = problem(accessLayer, "ClusterUnreachable", "Check the address of the API server and the route to it, or log in again.", "oc whoami --show-server", "oc login")
	readForbidden      = problem(accessLayer, "ReadForbidden", "Run doctor as someone who may, or have an administrator make you a cluster-reader.",
		"oc adm policy add-cluster-role-to-user cluster-reader USER")
	readFailed = problem(accessLayer, "ReadFailed", "Run doctor again. If the read still fails, act on the API server's error.", "oc get {resource} {scope}")
)

// The installation.
var (
	notInstalled       = problem(operatorLayer, "NotInstalled", "Install it, as "+manual+"install.md says.", "oc apply -f install.yaml")
	operatorNotRunning = problem(operatorLayer, "OperatorNotRunning", "Install it again, the way that you did before, and it carries on. See "+manual+"install.md.", "oc apply -f install.yaml")
	coreNotRunning     = problem(operandLayer, "CoreNotRunning", "The operator installs it. See what the operator is waiting for.", showConfig)
	providerNotRunning = problem(operandLayer, "ProviderNotRunning", coreNotRunning.fix, showConfig)
	operandUnavailable = problem(operandLayer, "OperandUnavailable", "Act on what its pod's events and its last log say.", describePods, "oc logs deployment/{name} --previous"+inOperator)
	fenceMissing       = problem(installLayer, "FenceMissing", "Have the operator run, and manage its components. It puts the policy back.", setManaged)

	installing      = problem(installLayer, "Installing", "Wait. If it lasts, see what the pods and the operator's log say.", describePods, operatorLog)
	installStuck    = problem(installLayer, "RolloutStuck", "Check that the image can be pulled, and that service-ca has made each Deployment's Secret, whose name ends in -tls.", describePods)
	installFailed   = problem(installLayer, "SyncFailed", "Act on the API server's error. The operator keeps trying.", operatorLog)
	clusterNotReady = problem(operandLayer, "ClusterNotReady", "See what the Cluster's conditions and the operator's log say.", "oc describe clusters.cluster.x-k8s.io"+inMachines, operatorLog)
	degraded        = problem(installLayer, "Degraded", "Act on the operator's message.", showConfig)
	removalRefused  = problem(installLayer, "RemovalRefused", "Keep capibridge with the command below, or run 'oc capi uninstall', which first gives every machine back.", setManaged)
	domainConflict  = problem(templateLayer, "FailureDomainConflict", "Give the CAPIBridge's entry another name and point your pools at that, or remove it.", editConfig)
	pluralNames     = problem(setLayer, "PluralNamesUnavailable", "Act on that, or set spec.pluralNames to ClusterAPI.", describePods, editConfig)
	poolInvalid     = problem(templateLayer, "WorkerPoolInvalid", "Correct the field in spec.workerPools.", editConfig)
	poolWaiting     = problem(templateLayer, "WorkerPoolWaiting", "Supply what it waits for, or take it out of spec.workerPools.", editConfig)
	reconfiguring   = note(installLayer, "OperatorProgressing", "")
	unmanaged       = note(installLayer, "Unmanaged", "Set Managed once you have finished debugging.", setManaged)
	removed         = note(installLayer, "Removed", "To use it again, set Managed.", setManaged)
	noMachineAPI    = note(installLayer, "NoMachineAPI", "")
	installedTwice  = note(installLayer, "InstalledTwice", "Do not use the console's Uninstall. Follow "+manual+"troubleshooting-operator.md#removing-olms-second-copy.")

	// idleness has the reasons of Available for which the operator has installed nothing.
	idleness = byCode(unmanaged, removed, noMachineAPI,
		problem(installLayer, "UnsupportedPlatform", "capibridge works only on Nutanix. On the platform None, set spec.prism.address.", editConfig),
		problem(installLayer, "NamespaceMissing", "Create the namespace again, or restore it.", "oc create namespace "+names.MachineNamespace),
	)
	conflicts = []*diagnosis{
		problem(installLayer, "PreviewFeatureSet", "A feature set cannot be turned off. Give the machines back, and use the Default one or OpenShift 4.22 or later.", "oc capi attach --all", "oc capi rollback --all"),
		problem(installLayer, "MultiClusterEngine", "Turn the engine's components hypershift and cluster-api off, and delete the CRDs that they left. Or use another cluster as the hub.", "oc edit multiclusterengine"),
		problem(installLayer, "AnotherClusterAPI", "Remove the other Cluster API, or remove capibridge with the command below.", setRemoved),
		problem(installLayer, "ForeignCRDs", "Remove whatever installed those CRDs, or remove capibridge with the command below.", setRemoved),
	}
)

// Prism Central, as the provider finds it.
var (
	setCredentials = "oc set data {secret}" + inMachines + " --from-file=credentials=credentials.json"
	prismFaults    = []*diagnosis{
		problem(prismLayer, infrav1.NotConfiguredReason, "Set what that names. The address comes from infrastructure/cluster, or from spec.prism.address.", editConfig),
		problem(prismLayer, infrav1.CredentialsMissingReason, "Write credentials.json as "+manual+"prism.md#credentials says, and put it in the Secret.",
			"oc create secret generic {name}"+inMachines+" --from-file=credentials=credentials.json --dry-run=client -o yaml | oc apply --server-side --force-conflicts -f -"),
		problem(prismLayer, infrav1.CredentialsRejectedReason, "Put a working password or API key in the Secret. If you unlock the account instead, restart the provider.", setCredentials),
		problem(prismLayer, infrav1.PermissionDeniedReason, "Grant that permission in Prism Central. check-prism looks for others that are missing.", checkPrism),
		problem(prismLayer, infrav1.CertificateNotTrustedReason, "Add Prism Central's authority to the ConfigMap that the Proxy's spec.trustedCA names, or use an address that the certificate has.",
			"oc edit configmap user-ca-bundle -n openshift-config"),
		problem(prismLayer, infrav1.UnreachableReason, "Check DNS, the proxy and port 9440 from the control-plane nodes, and Prism's own health.", providerLog),
	}
	prismCheckFailed = problem(prismLayer, "PrismCheckFailed", "Act on the provider's message.", showStatus)
	checksPending    = problem(prismLayer, "ChecksPending", "The provider should answer within a minute. Read its log.", providerLog)
	vmHidden         = problem(prismLayer, "VMHidden", "In Prism Central, check the account's role, and the VM's project and categories.", describeVM)
	unclaimedVMs     = problem(setLayer, infrav1.UnclaimedVMsReason, "Find each in Prism Central by its UUID. Adopt it, take the category off it, or delete it: see "+manual+"runbooks/CAPIBridgeUnclaimedVMs.md.",
		"oc describe nutanixclusters"+inMachines)
)

// VMs, by the reasons of a NutanixMachine's Ready.
var (
	invalidSpec = problem(templateLayer, infrav1.InvalidSpecReason,
		"Create what is missing in Prism Central. Or correct the template, and then delete each Machine that has no VM, since an edit reaches only later machines.", editOwner)
	noUserData = problem(templateLayer, infrav1.WaitingForBootstrapDataReason, "Create the Secret, with the key value or userData.",
		"oc create secret generic {name}"+inMachines+" --from-file=userData=worker.ign")
	waitingForCluster = problem(vmLayer, infrav1.WaitingForClusterReason, "Restore what is missing. The operator makes the Cluster, and takes back a restored machine.", describeVM, operatorLog)
	checkFailed       = problem(vmLayer, infrav1.CheckFailedReason, "Check the API server, and that the provider's roles are as they were installed.", providerLog)
	waitingForImage   = problem(templateLayer, infrav1.WaitingForImageReason, "Check that Prism Central can reach the image's URL. On a disconnected cluster, set spec.bootImage.url.", editConfig)
	surplus           = problem(vmLayer, infrav1.SurplusReason, "Delete this Machine, which has no VM, or scale its set up.", deleteMachine)
	vmCreating        = problem(vmLayer, infrav1.VMCreatingReason, "Find the task in Prism Central. Its ID is in the machine's events.", describeVM)
	waitingForAddress = problem(vmLayer, infrav1.WaitingForAddressReason, "Check DHCP or IPAM on the subnet, and the VM's console.", describeVM)
	vmDeleting        = problem(vmLayer, infrav1.VMDeletingReason, "Check Prism's task, and that the VM's Element is connected.", describeVM)
	deletionBlocked   = problem(vmLayer, infrav1.DeletionBlockedReason, "Do as that says. If you remove the finalizer to keep the VM, nothing will delete it afterwards.", describeVM)
	vmNotReady        = problem(vmLayer, "VMNotReady", "See what the Machine's conditions and events say.", "oc describe {machine}"+inMachines)

	vmFaults = byCode(invalidSpec, noUserData, waitingForCluster, checkFailed, waitingForImage, surplus, vmCreating, waitingForAddress, vmDeleting, deletionBlocked,
		problem(vmLayer, infrav1.VMExistsReason, "If the VM is this machine's, set spec.providerID to nutanix:// and its UUID. Otherwise rename the VM, or delete the Machine.", "oc edit {vm}"+inMachines),
		problem(vmLayer, infrav1.WaitingForGPUReason, "Free some GPUs of that model, or scale down.", "oc scale {owner}"+inMachines+" --replicas=COUNT"),
		problem(vmLayer, infrav1.VMCreateFailedReason, "Act on Prism's message. The provider tries again within 5 minutes.", describeVM),
		problem(vmLayer, infrav1.VMPoweredOffReason, "Power it on in Prism Central. Or delete the Machine, which deletes the VM, to have it replaced.", deleteMachine),
		problem(vmLayer, infrav1.VMErrorReason, "Act on Prism's message. Or delete the Machine, which deletes the VM, to have it replaced.", deleteMachine),
		problem(vmLayer, infrav1.VMNotFoundReason, "If the VM exists, let the account see it. Otherwise delete the Machine to have it replaced.", deleteMachine),
		problem(vmLayer, infrav1.VMDeleteFailedReason, "Act on Prism's message. The provider keeps trying.", describeVM),
	)
)

// Machines and their Nodes.
var (
	machineFailed = problem(vmLayer, "MachineFailed", "Delete the Machine. If it has a set, that replaces it.", deleteMachine)
	objectMissing = problem(vmLayer, "ObjectMissing", "The operator rebuilds what it can. Otherwise restore the object, as "+manual+"backup.md says.", showStatus, operatorLog)
	copied        = problem(vmLayer, "Copy", "The operator removes a copy, and leaves the VM. See why it has not.", operatorLog)

	kubeletNotSeen = problem(nodeLayer, "KubeletNotSeen", "Open the VM's console. Check that its subnet reaches the internal API on ports 22623 and 6443, "+
		"that its image is RHCOS, and that the user data is this cluster's. If Ignition has failed, delete the Machine to have it replaced.", deleteMachine)
	certificateNotApproved = problem(nodeLayer, "CertificateNotApproved", "Put right what keeps it from being approved. Approve it yourself only if you are sure that it comes from this machine.",
		"oc describe csr/{name}", "oc adm certificate approve {name}")
	nodeUninitialized = problem(nodeLayer, "NodeUninitialized", "Create the cloud controller's Secret, which the Agent-based and Assisted installers leave out. If it exists, read that controller's log.",
		"oc create secret generic "+names.DefaultCredentialsSecret+" -n openshift-cloud-controller-manager --from-file=credentials=credentials.json")
	nodeNotLinked       = problem(nodeLayer, "NodeNotLinked", "Compare the two spec.providerID fields. If they differ, the Node is another VM's.", "oc get node/{node} {machine}"+inMachines+" -o custom-columns=KIND:.kind,ID:.spec.providerID")
	nodeNotReady        = problem(nodeLayer, "NodeNotReady", "See the Node's conditions and the VM's console. Or delete the Machine, which deletes the VM, to have it replaced.", "oc describe node/{node}")
	nodeMissing         = problem(nodeLayer, "NodeMissing", "Restart the VM, so that its kubelet registers again. Or delete the Machine, which deletes the VM, to have it replaced.", deleteMachine)
	nodeMetadataInvalid = problem(nodeLayer, "NodeMetadataInvalid", "Correct that annotation in the template, which passes it on to the Machines.", editOwner)
	draining            = problem(nodeLayer, "Draining", "Make room for the pods, or relax their disruption budget. The last command skips the drain, and stops them whatever their budgets say.",
		"oc get poddisruptionbudgets --all-namespaces")
	waitingForHook = problem(nodeLayer, "WaitingForHook", "See to the controller that owns the hook. If that is gone for good, remove the hook.", "oc edit {machine}"+inMachines)
	deleting       = problem(nodeLayer, "Deleting", "See the Machine's Deleting condition and its DeletionHeld events.", "oc describe {machine}"+inMachines)
)

// Sets and pools.
var (
	conversionFailed  = problem(templateLayer, "ConversionFailed", "Correct that field.", editOwner)
	templateMissing   = problem(templateLayer, "TemplateMissing", "Create the template again, or name another.", editOwner)
	clusterMissing    = problem(templateLayer, "ClusterMissing", "Create it again with the clusterName that this prints.", "oc get clusters."+clusterv1.GroupVersion.Group+inMachines)
	machineSetMissing = problem(templateLayer, "MachineSetMissing", "Create the MachineSet again from your manifest or backup. The machines run on meanwhile.", "oc apply -f FILE")
	wrongNamespace    = problem(templateLayer, "WrongNamespace", "Delete it there, and apply it with the right namespace.", "oc get machinedeployments --all-namespaces")
	nameClash         = problem(setLayer, "NameClash", "Make it again under another name, if it is to be migrated.", "oc capi status")
	requestBlocked    = problem(setLayer, "Blocked", "Put that right, and the request goes ahead by itself.", "oc capi plan {set}")
	handoverStuck     = problem(setLayer, "HandoverStuck", "Act on that message. 'oc capi rollback' calls a migration off, and 'oc capi migrate' a rollback.", showStatus)
	setSyncFailed     = problem(setLayer, "SetSyncFailed", "Act on that message. The operator keeps trying.", showStatus, operatorLog)
	syncing           = problem(setLayer, "Syncing", "See what the operator and core are waiting for.", operatorLog, coreLog)
	scaling           = problem(setLayer, "Scaling", "See what the set's conditions and events say. An admission policy or a quota may refuse its Machines.", "oc describe {owner}"+inMachines)

	paused           = note(setLayer, "Paused", "")
	outdated         = note(setLayer, "Outdated", "To replace them, start a rollout.", "oc capi rollout start {set} --dry-run")
	oldBootImage     = note(templateLayer, "OldBootImage", "This shows what an update would do. It replaces no machine unless you ask.", "oc capi update-image {set} --dry-run")
	bootImageUnknown = note(templateLayer, "BootImageUnknown", "")
	notMigratable    = note(setLayer, "NotMigratable", "It works as it is. The plan has the fix.", "oc capi plan {set}")
	notAutoscaled    = note(setLayer, "NotAutoscaled", "", editOwner)

	rolloutStalled = problem(rolloutLayer, "RolloutStalled", "It goes on by itself once the cause is gone. Or go back to the previous template.", "oc capi rollout status {name}", "oc capi rollout undo {name}")
	rolloutPaused  = note(rolloutLayer, "RolloutPaused", "It goes on once you resume it.", "oc capi rollout resume {name}")
	rollingOut     = note(rolloutLayer, "RollingOut", "")
	policyInactive = note(rolloutLayer, "PolicyInactive", "A policy has the name of a migrated set, or of a pool with the strategy OnDelete.", "oc describe machinerolloutpolicy/{name}"+inMachines)

	vmKept = problem(setLayer, "VMKept", "No Machine has it now. Adopt it, or drain its Node and delete it in Prism Central: see "+manual+"runbooks/CAPIBridgeVMKept.md.",
		"oc get events"+inMachines+" --field-selector reason=VMKept")
)

// handoverFixes are for a handover that is stuck, by the reason of its Progressing condition.
var handoverFixes = map[string]*diagnosis{
	"ChecksPending":        handoverStuck.with("See whether capibridge is ready, and what the provider's log says.", showConfig, providerLog),
	"WaitingForFence":      handoverStuck.with("Check that the admission policy and its binding exist.", "oc get validatingadmissionpolicy,validatingadmissionpolicybinding "+fencePolicy),
	"WaitingForPause":      handoverStuck.with("Check that the Machine API's controllers and core are running.", "oc get pods"+inMachines, coreLog),
	"WaitingForMachines":   handoverStuck.with("Mend the Machine that is named, or delete it.", showStatus),
	"WaitingForClusterAPI": handoverStuck.with("Check core's log, or remove what the message names.", coreLog),
	"WaitingForRestore":    handoverStuck.with("Finish the restore, as "+manual+"backup.md says.", showStatus),
	"Deleting":             handoverStuck.with("Clear what holds its machines' drains: a disruption budget or a hook.", showStatus),
}
