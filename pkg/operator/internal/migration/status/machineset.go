package status

import (
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/machinesync"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/protocol"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// SetSynchronized puts the Synchronized condition on a MachineSet.
func SetSynchronized(set *mapiv1beta1.MachineSet, synced metav1.Condition, now time.Time) {
	c := mapiv1beta1.Condition{
		Type: bridgev1.SynchronizedCondition, Status: corev1.ConditionStatus(synced.Status), Reason: synced.Reason, Message: clip(synced.Message),
	}
	if synced.Status == metav1.ConditionFalse {
		c.Severity = mapiv1beta1.ConditionSeverityWarning
	}
	machinesync.SetCondition(&set.Status.Conditions, now, c)
}

func fillSetStatus(s *snapshot.Snapshot, synced metav1.Condition) {
	SetSynchronized(s.MAPISet, synced, s.Now)
	moved := mapiv1beta1.Condition{Type: bridgev1.ClusterAPICondition, Status: corev1.ConditionTrue, Reason: string(s.Phase()), Message: scope.PhaseMessages[s.Phase()]}
	if s.Phase() != bridgev1.PhaseClusterAPI {
		moved.Status, moved.Severity = corev1.ConditionFalse, mapiv1beta1.ConditionSeverityInfo
	}
	machinesync.SetCondition(&s.MAPISet.Status.Conditions, s.Now, moved)
	if !protocol.Applies(s) {
		return
	}
	out := &s.MAPISet.Status
	if synced.Status == metav1.ConditionTrue {
		if out.AuthoritativeAPI == protocol.MachineAPI {
			out.SynchronizedGeneration = max(out.SynchronizedGeneration, s.MAPISet.Generation)
		} else if out.AuthoritativeAPI == protocol.ClusterAPI && s.Deployment != nil {
			out.SynchronizedGeneration = max(out.SynchronizedGeneration, s.Deployment.Generation)
		}
	}
	if out.AuthoritativeAPI != protocol.MachineAPI {
		countMachines(s, out)
	}
}

// countMachines does the counting that the Machine API stops once it is paused.
func countMachines(s *snapshot.Snapshot, out *mapiv1beta1.MachineSetStatus) {
	out.ObservedGeneration = s.MAPISet.Generation
	out.Replicas, out.FullyLabeledReplicas, out.ReadyReplicas, out.AvailableReplicas = 0, 0, 0, 0
	templateLabels := labels.SelectorFromValidatedSet(s.MAPISet.Spec.Template.Labels)
	for _, m := range s.Living() {
		if m.Twin == nil {
			continue
		}
		out.Replicas++
		if templateLabels.Matches(labels.Set(m.Twin.Labels)) {
			out.FullyLabeledReplicas++
		}
		// Until core has looked at the Node, the twin's last word stands.
		ready := ptr.Deref(m.Twin.Status.Phase, "") == mapiv1beta1.PhaseRunning
		available := ready
		if m.CAPI != nil && m.CAPI.Status.NodeRef.IsDefined() && !decide.Unconfirmed(m) {
			ready = conditions.IsTrue(m.CAPI, clusterv1.MachineNodeReadyCondition)
			available = ready && (s.MAPISet.Spec.MinReadySeconds == 0 || conditions.IsTrue(m.CAPI, clusterv1.MachineAvailableCondition))
		}
		if ready {
			out.ReadyReplicas++
		}
		if available {
			out.AvailableReplicas++
		}
	}
}
