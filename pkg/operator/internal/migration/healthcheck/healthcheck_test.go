package healthcheck

import (
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/handover"
	"github.com/capibridge/capibridge/pkg/internal/inventory/inventorytest"
)

// One check selects a migrated machine and two of the Machine API, by a label that core would put on the Node.
func TestATranslationSharesItsLimitAndFindsItsMachines(t *testing.T) {
	g, scheme := NewWithT(t), runtime.NewScheme()
	g.Expect(errors.Join(corev1.AddToScheme(scheme), clusterv1.AddToScheme(scheme), mapiv1beta1.Install(scheme))).To(Succeed())
	const role = "node-role.kubernetes.io/infra"
	e := inventorytest.Migrated("worker", 3)
	moved := &e.Machines[0]
	moved.Spec.ClusterName, moved.Labels[handover.MirroredLabel(role)] = "demo", ""
	e.Nodes[2].Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown}}
	check := &mapiv1beta1.MachineHealthCheck{ObjectMeta: metav1.ObjectMeta{Name: "infra"}, Spec: mapiv1beta1.MachineHealthCheckSpec{
		Selector: metav1.LabelSelector{MatchLabels: map[string]string{role: ""}}, MaxUnhealthy: new(intstr.FromString("70%")),
		UnhealthyConditions: []mapiv1beta1.UnhealthyCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, Timeout: metav1.Duration{Duration: 1500 * time.Millisecond}}},
	}}
	objects := []client.Object{check, moved, ourCluster(), &mapiv1beta1.MachineSet{ObjectMeta: named("worker")}}
	for i := range e.Twins {
		e.Twins[i].Labels[role] = ""
		objects = append(objects, &e.Twins[i])
	}
	for _, o := range objects {
		o.SetNamespace(names.MachineNamespace)
	}
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...).WithLists(&corev1.NodeList{Items: e.Nodes}).Build()
	r, key := &reconciler{client: c, live: c}, client.ObjectKeyFromObject(check)

	g.Expect(r.Reconcile(t.Context(), reconcile.Request{NamespacedName: key})).To(BeZero())
	translated := &clusterv1.MachineHealthCheck{}
	g.Expect(c.Get(t.Context(), key, translated)).To(Succeed())
	g.Expect(translated.Spec.Selector.MatchLabels).To(Equal(map[string]string{handover.MirroredLabel(role): "", clusterv1.ClusterNameLabel: "demo"}))
	g.Expect(translated.Spec.Remediation.TriggerIf.UnhealthyLessThanOrEqualTo.IntValue()).To(Equal(1))
	g.Expect(translated.Annotations).To(HaveKeyWithValue(names.HealthyElsewhereAnnotation, "nutanix://worker-1"))
	g.Expect(*translated.Spec.Checks.UnhealthyNodeConditions[0].TimeoutSeconds).To(BeEquivalentTo(2))

	g.Expect(c.Delete(t.Context(), check)).To(Succeed())
	g.Expect(r.Reconcile(t.Context(), reconcile.Request{NamespacedName: key})).To(BeZero())
	g.Expect(c.Get(t.Context(), key, translated)).To(Satisfy(apierrors.IsNotFound))
}
