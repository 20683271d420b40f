package doctor

import (
	"errors"
	"fmt"
	"net/url"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

var errForbidden = apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))

func failing[T runtime.Object](err error) func(*world) {
	return func(w *world) {
		w.failRead = func(o runtime.Object) error {
			if _, ok := o.(T); ok {
				return err
			}
			return nil
		}
	}
}

func degradedBy(reason, message string) func(*world) {
	return func(w *world) { w.operatorSays("Degraded", "True", reason, message) }
}

// removeOperands leaves what a cluster has before the operator has installed anything.
func (w *world) removeOperands() {
	w.unmigrate()
	for _, name := range []string{core, provider} {
		w.remove(w.components[name].deployment, w.components[name].pod)
	}
	w.remove(w.prism, w.handover, w.deployment, w.preflight)
	for _, o := range w.objects {
		if set, ok := o.(*clusterv1.MachineSet); ok {
			w.remove(set)
			break
		}
	}
	failing[*bridgev1.HandoverList](&meta.NoKindMatchError{})(w)
}

func idleFor(reason string) func(*world) {
	return func(w *world) {
		w.removeOperands()
		w.operatorSays("Available", "True", reason, "capibridge is idle")
	}
}

func operatorFaults() []fault {
	all := []fault{
		is("OperatorNotRunning", func(w *world) { w.remove(w.components[operator].deployment) }, "operator: It has no Deployment", "OperatorDown: Doctor"),
		is("OperatorNotRunning", func(w *world) { w.stop(operator) }, "operator: It is scaled to 0"),
		is("OperatorNotRunning", func(w *world) { w.remove(w.components[operator].pod) }, "operator: It has no running pod"),
		is("OperatorNotRunning", func(w *world) { w.components[operator].lease.Spec.HolderIdentity = nil }, "operator: No pod has taken", "operator: Cleanly, as in"),
		is("OperatorNotRunning", func(w *world) { w.components[operator].lease.Spec.RenewTime.Time = now.Add(-2 * time.Hour) }, "operator: It crashed, was killed"),
		is("OperatorNotRunning", func(w *world) { w.components[operator].lease.Spec.RenewTime.Time = now.Add(-time.Minute) },
			"operator: The process that held", "operator: It could not reach the API server"),
		is("CoreNotRunning", func(w *world) {
			w.stop(core)
			w.waitInHandover("WaitingForPause")
			degradedBy("HandoverStuck_OperandUnavailable", "deployment/cluster-api-core has no available pod: see oc logs -n openshift-capibridge deployment/cluster-api-core\n"+
				"the handover of machineset/worker is stuck in phase Fencing: waiting")(w)
		}, "operator: Doctor reports core", "HandoverStuck: Core or the provider"),
		is("ProviderNotRunning", func(w *world) {
			w.stop(provider)
			w.create(w.machine, "", "")
		}, "operator: Doctor reports core", "HandoverStuck: Core or the provider"),
		is("FenceMissing", func(w *world) {
			w.config.Spec.ManagementState = bridgev1.Unmanaged
			w.remove(w.fence)
		}, "operator: `FenceMissing`"),

		is("OperandUnavailable", degradedBy("OperandUnavailable", "deployment/capibridge-provider keeps restarting: see oc logs -n openshift-capibridge deployment/capibridge-provider"),
			"operator: | `OperandUnavailable` | 5 min"),
		is("RolloutStuck", func(w *world) {
			w.operatorSays("Progressing", "True", "Upgrading", "Upgrading to 0.2.0: waiting for the API server to enforce the new admission policies")
			degradedBy("RolloutStuck", "waiting for the API server to enforce the new admission policies")(w)
		}, "operator: Doctor reports this wait"),
		is("RolloutStuck", func(w *world) {
			w.removeOperands()
			w.operatorSays("Available", "False", "Installing", "waiting for deployment/cluster-api-core")
			degradedBy("RolloutStuck", "waiting for deployment/cluster-api-core")(w)
		}, "operator: | `RolloutStuck` | 10 min"),
		is("SyncFailed", degradedBy("SyncFailed", "applying clusterrole/capibridge-provider: forbidden"), "operator: | `SyncFailed` | 5 min"),
		is("ClusterNotReady", degradedBy("ClusterNotReady", "Cluster API core cannot read Nodes with secret/prod-kubeconfig yet"), "operator: | `ClusterNotReady` | 5 min"),
		is("HandoverStuck", func(w *world) {
			w.age = time.Minute
			w.waitInHandover("WaitingForMachines")
			degradedBy("HandoverStuck", "the handover of machineset/worker is stuck in phase Fencing: waiting")(w)
		}, "operator: | `HandoverStuck` | 30 min"),
		is("WorkerPoolInvalid", func(w *world) {
			w.config.Status.WorkerPools = []bridgev1.WorkerPoolStatus{{Name: "edge", State: bridgev1.WorkerPoolInvalid, Message: "memory: too small"}}
			degradedBy("WorkerPoolInvalid", "worker pool edge: memory: too small")(w)
		}, "operator: | `WorkerPoolInvalid` | 5 min"),
		is("WorkerPoolWaiting", func(w *world) {
			w.config.Status.WorkerPools = []bridgev1.WorkerPoolStatus{{Name: "edge", State: bridgev1.WorkerPoolWaiting, Message: "it has no subnet"}}
		}, "operator: is still waiting"),
		is("PluralNamesUnavailable", func(w *world) {
			w.operatorSays(bridgev1.PluralNamesCondition, "False", "ServerUnavailable", "their server has no pod")
			degradedBy("PluralNamesUnavailable", "plural names reach Cluster API, although spec.pluralNames is MachineAPI: their server has no pod")(w)
		}, "operator: | `PluralNamesUnavailable` | 5 min"),
		is("RemovalRefused", func(w *world) {
			w.operatorSays("Progressing", "True", "RemovalPending", "Nothing is removed yet")
			degradedBy("RemovalRefused", "spec.managementState is Removed, but nothing is removed while Cluster API controls machineset/worker")(w)
		}, "operator: | `RemovalRefused` | at once"),
		is("FailureDomainConflict", degradedBy("FailureDomainConflict", "failure domain a of capibridge/cluster is not used: rename or remove the CAPIBridge's"),
			"operator: | `FailureDomainConflict` | at once"),
		is("Degraded", degradedBy("SomethingNew", "a later release knows this"), "operator: does not know"),

		is("ForeignCRDs", func(w *world) {
			idleFor("ForeignCRDs")(w)
			w.operatorSays("Conflicting", "True", "ForeignCRDs", "someone else installed clusters.cluster.x-k8s.io")
		}, "operator: | Is not installed yet", "operator: | Is installed, with no", "operator: | A reason of [Conflicting]"),
		is("note InstalledTwice", func(w *world) {
			w.operatorSays("Conflicting", "True", "InstalledTwice", "OLM has installed a second copy")
		}, "operator: OLM installed a second copy"),
		is("Installing", func(w *world) {
			w.removeOperands()
			w.operatorSays("Available", "False", "Installing", "waiting for the CRDs")
			w.operatorSays("Progressing", "True", "Installing", "Installing 0.1.0: waiting for the CRDs")
		}, "operator: | `Installing` | False"),
		is("UnsupportedPlatform", idleFor("UnsupportedPlatform"), "operator: | `UnsupportedPlatform` | True"),
		is("NamespaceMissing", idleFor("NamespaceMissing"), "operator: | `NamespaceMissing` | True"),
		is("note NoMachineAPI", func(w *world) { w.operatorSays("Available", "True", "NoMachineAPI", "there is nothing to migrate") }, "operator: | `NoMachineAPI` | True"),
		is("note Removed", idleFor("Removed"), "operator: As `managementState` asks"),
		is("note Unmanaged", func(w *world) {
			w.operatorSays("Progressing", "False", "Unmanaged", "spec.managementState is Unmanaged")
		},
			"operator: As `managementState` asks", "operator: Doctor reports that state"),
		is("note OperatorProgressing", func(w *world) { w.operatorSays("Progressing", "True", "Reconfiguring", "Applying new settings") }, "operator: Doctor reports an upgrade"),
		is("NotConfigured", func(w *world) {
			w.remove(w.prism)
			w.operatorSays("PrismConfigured", "False", "NotConfigured", "set spec.prism.address")
		}, "operator: Prism Central's address is unset"),

		is("NodeMetadataInvalid", func(w *world) { w.capi.Annotations = map[string]string{names.NodeLabelsAnnotation: "{"} }, "operator: those three events"),
		is("NodeMetadataInvalid", func(w *world) {
			w.addEvent(w.capi, "NodeMetadataInvalid", "Cannot apply this Machine's metadata to node/worker-a")
		}, "operator: those three events"),
		is("CertificateNotApproved", func(w *world) {
			w.boot(w.machine)
			w.askToJoin("worker-a")
			w.addEvent(w.capi, "CertificateNotApproved", "Not approving csr/csr-1: it came over 2 hours after the VM started")
		}, "operator: those three events"),
		is("CertificateNotApproved", func(w *world) {
			w.boot(w.machine)
			w.askToJoin("worker-a")
		}, "MachineWithoutNode: first request is pending"),
		is("NodeUninitialized", func(w *world) {
			w.capi.Status.NodeRef.Name, w.node.Spec = "", corev1.NodeSpec{Taints: []corev1.Taint{{Key: "node.cloudprovider.kubernetes.io/uninitialized"}}}
		}, "operator: those three events", "MachineWithoutNode: still has the taint"),
		is("KubeletNotSeen", func(w *world) {
			w.boot(w.machine)
			w.askToJoin("another")
		}, "MachineWithoutNode: The VM runs, but"),
		is("NodeNotLinked", func(w *world) { w.capi.Status.NodeRef.Name, w.node.Spec.ProviderID = "", "nutanix://another" }, "MachineWithoutNode: A Node has the machine's name"),
		is("VMNotReady", func(w *world) { w.create(w.machine, "", "") }, "MachineWithoutNode: has no running VM"),
		is("NodeNotReady", func(w *world) {
			w.node.Status.Conditions[0] = corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, LastTransitionTime: metav1.NewTime(now)}
		}, "operator: has joined and then failed"),
		is("NodeMissing", func(w *world) { w.remove(w.node) }, "operator: has joined and then failed"),

		is("ClusterUnreachable", failing[runtime.Object](fmt.Errorf("discovery: %w", &url.Error{Op: "Get", Err: errors.New("refused")})), "operator: cannot be reached, or"),
		is("ClusterUnreachable", failing[runtime.Object](apierrors.NewUnauthorized("expired")), "operator: cannot be reached, or"),
		is("ReadForbidden", failing[*corev1.NodeList](errForbidden), "operator: You may not read"),
		is("ReadFailed", failing[*mapiv1beta1.MachineList](apierrors.NewInternalError(errors.New("etcd"))), "operator: A read fails"),
		is("NotInstalled", func(w *world) {
			w.removeOperands()
			w.remove(w.components[operator].deployment, w.config)
		}, "operator: capibridge is not installed"),
		is("ChecksPending", func(w *world) { w.preflight.Generation = 2 }, "operator: has not answered a check"),
	}
	for reason, words := range map[string]string{
		"PreviewFeatureSet": "The cluster is OpenShift 4.20", "MultiClusterEngine": "The multicluster engine has",
		"AnotherClusterAPI": "has registered its webhooks", "ForeignCRDs": "installed or replaced a CRD",
	} {
		f := is(reason, func(w *world) {
			w.operatorSays("Conflicting", "True", reason, "something else runs Cluster API")
			degradedBy(reason, "something else runs Cluster API")(w)
		}, "operator: "+words, "operator: in use beside another Cluster API")
		if reason == "ForeignCRDs" {
			f.entries = append(f.entries, "operator: | Has a migrated set or a pool")
		}
		all = append(all, f)
	}
	return all
}
