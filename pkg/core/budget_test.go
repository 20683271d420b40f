package core

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
)

func TestAStormOnTheMachineAPILowersTheSharedLimit(t *testing.T) {
	healthy, stopped := newWorker("healthy", 1).node, newWorker("stopped", 1).node
	stopped.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
	for elsewhere, want := range map[string]int{
		"":                                    2,
		"nutanix://healthy":                   2,
		"nutanix://healthy,nutanix://stopped": 1,
		"nutanix://gone,nutanix://stopped,nutanix://gone-too": 0,
	} {
		g, check := NewWithT(t), &clusterv1.MachineHealthCheck{ObjectMeta: named("zone")}
		check.Annotations = map[string]string{names.HealthyElsewhereAnnotation: elsewhere}
		check.Spec.Checks.UnhealthyNodeConditions = []clusterv1.UnhealthyNodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
		check.Spec.Remediation.TriggerIf.UnhealthyLessThanOrEqualTo = new(intstr.FromInt32(2))
		stored := fakeClient(check, healthy, stopped)

		got := &clusterv1.MachineHealthCheck{}
		g.Expect(healthCheckClient{readersOf(stored, stored)}.Get(inReconcile(t), client.ObjectKeyFromObject(check), got)).To(Succeed())
		g.Expect(got.Spec.Remediation.TriggerIf.UnhealthyLessThanOrEqualTo.IntValue()).To(Equal(want), elsewhere)
	}
}
