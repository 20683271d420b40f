package doctor

import (
	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/handover"
)

func (w *world) waitInHandover(reason string) {
	w.handover.Spec.Phase = "Fencing"
	w.handoverSays("Progressing", "True", reason, "waiting")
}

func waitsFor(reason string) func(*world) { return func(w *world) { w.waitInHandover(reason) } }

func outOfSync(reason, message string) func(*world) {
	return func(w *world) { w.handoverSays("Synchronized", "False", reason, message) }
}

func detachable(status metav1.ConditionStatus, reason string) func(*world) {
	return func(w *world) { w.handoverSays("Detachable", status, reason, "") }
}

func rolls(phase bridgev1.RolloutPhase, reason string) func(*world) {
	return func(w *world) {
		w.addMachine("worker-surge")
		w.handover.Status.OutdatedMachines = []string{"worker-a"}
		w.roll(phase, reason, "the operator's own words")
	}
}

func setFaults() []fault {
	const deletion = "migration: Doctor reports a deletion"
	return []fault{
		is("Blocked", func(w *world) {
			w.unmigrate()
			w.handoverSays("Migratable", "False", "Blocked", "there is no such image")
			w.handoverSays("Progressing", "False", "Blocked", "there is no such image")
		}, "migration: A check has failed"),
		is("HandoverStuck", waitsFor("ChecksPending"), "migration: | `ChecksPending`"),
		is("HandoverStuck", waitsFor("WaitingForFence"), "migration: | `WaitingForFence`"),
		is("HandoverStuck", waitsFor("WaitingForPause"), "migration: | `WaitingForPause`"),
		is("HandoverStuck", waitsFor("WaitingForMachines"), "migration: | `WaitingForMachines`", "HandoverStuck: being created"),
		is("HandoverStuck", waitsFor("WaitingForClusterAPI"), "migration: | `WaitingForClusterAPI`"),
		is("HandoverStuck", waitsFor("WaitingForRestore"), "migration: | `WaitingForRestore`"),
		is("HandoverStuck", waitsFor("Deleting"), "migration: The set is being removed"),
		is("MachineFailed", func(w *world) {
			w.unmigrate()
			w.waitInHandover("WaitingForMachines")
			w.twin.Status.Phase = new(mapiv1beta1.PhaseFailed)
		}, "HandoverStuck: has failed"),
		is("SetSyncFailed", func(w *world) {
			w.waitInHandover("SyncFailed")
			outOfSync("SyncFailed", "waiting")(w)
		}, "migration: It is retried"),
		is("ConversionFailed", outOfSync("ConversionFailed", "providerSpec.value.memory: unknown field"), "migration: has no Cluster API form. On a", "SetOutOfSync: Correct the field"),
		is("Syncing", outOfSync("Syncing", "core has not seen the template yet"), "migration: An edit or a repair", "SetOutOfSync: A write is failing"),
		is("SetSyncFailed", outOfSync("SyncFailed", "the write was denied"), "migration: cannot be kept in step", "SetOutOfSync: A write is failing"),
		is("MachineSetMissing", func(w *world) {
			w.remove(w.set)
			outOfSync("MachineSetMissing", "the MachineSet is gone")(w)
		}, "migration: was removed by force"),

		is("", detachable("True", "AsExpected"), "migration: It would go ahead"),
		is("", detachable("Unknown", "ChecksPending"), "migration: It would wait"),
		is("", detachable("False", "NeedsForce"), "migration: A detach would end"),
		is("", detachable("False", "Blocked"), "migration: It would be refused"),

		is("Draining", func(w *world) { w.scaleDown("DrainingNode", "cannot evict pod web-1: disruption budget web") }, deletion, "HandoverStuck: being deleted"),
		is("WaitingForHook", func(w *world) { w.scaleDown("WaitingForPreDrainHook", "waiting for the hook backup") }, deletion, "HandoverStuck: being deleted"),
		is("Deleting", func(w *world) { w.scaleDown("WaitingForVolumeDetach", "a volume is attached") }, deletion),

		is("TemplateMissing", func(w *world) {
			w.remove(w.template)
			w.failCheck("TemplateResolves", "NutanixMachineTemplate worker-1 does not exist")
			outOfSync("Syncing", "create NutanixMachineTemplate worker-1")(w)
			w.set.Spec.Replicas, w.deployment.Spec.Replicas = new(int32(3)), new(int32(3))
		}, "migration: The NutanixMachineTemplate does not exist"),
		is("ClusterMissing", func(w *world) { w.deployment.Spec.ClusterName = "staging" }, "migration: The `clusterName`"),
		is("WrongNamespace", func(w *world) {
			put(w, "default", "web", &clusterv1.MachineDeployment{Spec: w.deployment.Spec})
		}, "migration: in another namespace"),
		is("ObjectMissing", func(w *world) { w.remove(w.vm) }, "migration: has lost one of its objects"),
		is("Copy", func(w *world) {
			copied := w.addMachine("worker-copy")
			w.remove(copied.twin, copied.node)
			copied.vm.Spec.ProviderID = w.vm.Spec.ProviderID
		}, "migration: has not removed it"),
		is("Scaling", func(w *world) { w.set.Spec.Replicas, w.deployment.Spec.Replicas = new(int32(3)), new(int32(3)) }, "migration: has not had its replicas"),
		is("NameClash", func(w *world) {
			put(w, names.MachineNamespace, "lone", &mapiv1beta1.Machine{Spec: w.twin.Spec, Status: w.twin.Status})
			name := handover.Name(bridgev1.Subject{Kind: "Machine", Name: "lone"})
			put(w, names.MachineNamespace, name, w.set.DeepCopy()).Spec.Replicas = new(int32(0))
			other := put(w, names.MachineNamespace, name, w.handover.DeepCopy())
			other.Spec = bridgev1.HandoverSpec{Subject: bridgev1.Subject{Kind: "MachineSet", Name: name}, Phase: "MachineAPI", Target: "MachineAPI"}
		}, "migration: Handovers of the same name"),

		is("note NotMigratable", func(w *world) {
			w.unmigrate()
			w.failCheck("TemplateResolves", "there is no such image")
			w.handoverSays("Migratable", "False", "Blocked", "there is no such image")
		}, "migration: A set is not migrated"),
		is("note Paused", func(w *world) { w.deployment.Annotations = map[string]string{clusterv1.PausedAnnotation: ""} }, "migration: Someone has paused"),
		is("note Paused", func(w *world) { w.capi.Annotations = map[string]string{clusterv1.PausedAnnotation: ""} }, "migration: Someone has paused"),
		is("note Outdated", func(w *world) { w.handover.Status.OutdatedMachines = []string{"worker-a"} }, "migration: an earlier template"),
		is("note RollingOut", rolls("Held", "OutsideWindow"), "migration: under way or held"),
		is("note RolloutPaused", rolls("Paused", "Paused"), "migration: A rollout is paused"),
		is("RolloutStalled", rolls("Stalled", "ReplacementNotReady"), "migration: [has stalled]", "RolloutStalled: `ReplacementNotReady`"),
		is("RolloutStalled", rolls("Stalled", "ChecksFailed"), "RolloutStalled: `ChecksFailed`"),
		is("RolloutStalled", rolls("Stalled", "NoProgress"), "RolloutStalled: `NoProgress`"),
		is("RolloutStalled", rolls("Stalled", "SyncFailed"), "RolloutStalled: `SyncFailed`"),
		is("note PolicyInactive", func(w *world) {
			w.say(&put(w, names.MachineNamespace, "typo", &bridgev1.MachineRolloutPolicy{}).Status.Conditions, "Active", "False", "NoSuchSet", "there is no such set")
		}, "migration: A rollout policy"),
		is("note OldBootImage", func(w *world) {
			w.version.Status.History = append(w.version.Status.History, configv1.UpdateHistory{Version: "4.14.0"})
		}, "migration: older than the release's"),
		is("note BootImageUnknown", failing[*configv1.ClusterVersion](errForbidden), "migration: boot image cannot be read"),
		is("note NotAutoscaled", func(w *world) {
			w.set.Spec.AuthoritativeAPI, w.handover.Spec.RequestedByField = "ClusterAPI", true
			w.set.Annotations = map[string]string{"machine.openshift.io/cluster-api-autoscaler-node-group-max-size": "5"}
		}, "migration: The autoscaler would"),
		is("note NotTranslated", events("NotTranslated"), "migration: A health check"),

		is("", events("Fencing", "Scaled", "MachineDeleted", "DeploymentDeleted", "TemplateSynced", "Detached", "CleanedUp", "DrainSkipped", "ReconcileError"),
			"migration: A phase's name", "migration: passed to the other API", "migration: `CleanedUp`", "migration: `DrainSkipped`", "migration: `ReconcileError`"),
		is("note ReplicasOverruled", events("ReplicasOverruled"), "migration: scaled at once"),
		is("note EditUndone", events("EditUndone"), "migration: cannot express"),
		is("note Repaired", events("Repairing", "Repaired", "Rebuilding", "TwinRemoved", "SetMerged", "MachinesKept"), "migration: is being put right"),
		is("note CopyRemoved", events("CopyRemoved"), "migration: claimed the original's VM"),
		is("note SurplusDeleted", events("SurplusDeleted"), "migration: more machines than anyone"),
		is("note VMGone", events("VMGone"), "migration: neither a VM nor a Node"),
	}
}
