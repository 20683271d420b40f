package rollout

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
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

// ReadySince is when a machine's Node became Ready, if it is.
func ReadySince(m *inventory.Machine) (_ time.Time, ready bool) {
	if m.Node == nil || m.Failed() {
		return time.Time{}, false
	}
	conditions := m.Node.Status.Conditions
	i := slices.IndexFunc(conditions, func(c corev1.NodeCondition) bool { return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue })
	if i < 0 {
		return time.Time{}, false
	}
	// The condition has the kubelet's time, and a new VM's clock may be behind.
	return slices.MaxFunc([]time.Time{conditions[i].LastTransitionTime.Time, m.Node.CreationTimestamp.Time}, time.Time.Compare), true
}

// OutOfService says why a machine cannot take the pods of another, or is empty.
func OutOfService(m *inventory.Machine, minReady time.Duration, now time.Time) string {
	since, ready := ReadySince(m)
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
