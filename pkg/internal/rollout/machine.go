package rollout

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/internal/vmspec"
)

// Outdated says whether a machine's VM differs from a template. One that has lost an object is not known to.
func Outdated(m *inventory.Machine, template vmspec.Settings) bool {
	return m.CAPI != nil && m.Infra != nil && vmspec.Outdated(vmspec.Settings{Machine: m.CAPI.Spec, VM: m.Infra.Spec}, template)
}

// Protected says whether no rollout may replace a machine: it is marked not to be disturbed, or an admin has paused it.
func Protected(m *inventory.Machine) bool {
	marked := func(o metav1.Object) bool {
		return marks.Has(o, names.DoNotDisturbAnnotation) && o.GetAnnotations()[names.DoNotDisturbAnnotation] != "false"
	}
	return m.Twin != nil && marked(m.Twin) || m.Node != nil && marked(m.Node) ||
		m.CAPI != nil && (marked(m.CAPI) || marks.ByAdmin(m.CAPI, clusterv1.PausedAnnotation))
}

// Ready says whether a machine has a Ready Node, and since when that has been so, or not so.
func Ready(m *inventory.Machine) (ready bool, since time.Time) {
	if m.Node == nil {
		return false, m.Created()
	}
	since = m.Node.CreationTimestamp.Time
	for _, c := range m.Node.Status.Conditions {
		if c.Type == corev1.NodeReady {
			// The condition has the kubelet's time, and a new VM's clock may be behind.
			ready, since = c.Status == corev1.ConditionTrue, slices.MaxFunc([]time.Time{c.LastTransitionTime.Time, since}, time.Time.Compare)
		}
	}
	return ready, since
}

// OutOfService says why a machine cannot take the pods of another, or is empty.
func OutOfService(m *inventory.Machine, minReady time.Duration, now time.Time) string {
	ready, since := Ready(m)
	switch {
	case m.Failed():
		return fmt.Sprintf("Machine %s has failed%s", m.Name, m.Detail())
	case m.Node == nil && m.Readiness().Status != metav1.ConditionTrue:
		return fmt.Sprintf("Machine %s has no running VM yet%s", m.Name, m.Detail())
	case m.Node == nil || m.CAPI == nil || !m.CAPI.Status.NodeRef.IsDefined():
		return fmt.Sprintf("Machine %s has not joined as a Node", m.Name)
	case !ready:
		return fmt.Sprintf("Node %s is not Ready", m.Node.Name)
	case m.Node.Spec.Unschedulable:
		return fmt.Sprintf("Node %s is cordoned", m.Node.Name)
	// Those times are cut to whole seconds.
	case minReady > 0 && now.Sub(since) < minReady+time.Second:
		return fmt.Sprintf("Node %s has not been Ready for %s yet", m.Node.Name, minReady)
	default:
		return ""
	}
}

// Departure says how far the deletion of a machine has come, and what holds it up.
func Departure(m *inventory.Machine) string {
	var c *metav1.Condition
	if m.CAPI != nil {
		c = meta.FindStatusCondition(m.CAPI.Status.Conditions, clusterv1.MachineDeletingCondition)
	}
	held := []string{
		clusterv1.MachineDeletingWaitingForPreDrainHookReason, clusterv1.MachineDeletingDrainingNodeReason,
		clusterv1.MachineDeletingWaitingForVolumeDetachReason, clusterv1.MachineDeletingWaitingForPreTerminateHookReason,
	}
	switch {
	case c != nil && slices.Contains(held, c.Reason):
		return fmt.Sprintf("Machine %s is being deleted: %s", m.Name, strings.Join(strings.Fields(c.Message), " "))
	case m.Readiness().Status == metav1.ConditionFalse:
		return fmt.Sprintf("Machine %s is being deleted%s", m.Name, m.Detail())
	default:
		return fmt.Sprintf("Machine %s is being deleted", m.Name)
	}
}
