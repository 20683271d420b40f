package fleet

import (
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
)

func TestStatusSaysWhatEachMachineWaitsFor(t *testing.T) {
	g := NewWithT(t)
	nodes := map[string]*corev1.Node{"sick": {Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: "Ready", Status: "False", Message: "no network"}}}}}
	deleting := metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{}}
	hooks := []mapiv1beta1.LifecycleHook{{Name: "Rebalance", Owner: "ceph"}}
	drained := func(status corev1.ConditionStatus) mapiv1beta1.MachineStatus {
		return mapiv1beta1.MachineStatus{Conditions: []mapiv1beta1.Condition{{Type: mapiv1beta1.MachineDrained, Status: status, Message: "a budget"}}}
	}
	hasVM := mapiv1beta1.MachineSpec{ProviderID: ptr.To("nutanix://a")}
	for want, machine := range map[string]mapiv1beta1.Machine{
		"its VM to be created":               {},
		"its Node to join":                   {Spec: hasVM},
		"its Node to be Ready: no network":   {Spec: hasVM, Status: mapiv1beta1.MachineStatus{NodeRef: &corev1.ObjectReference{Name: "sick"}}},
		"Node gone, which no longer exists":  {Spec: hasVM, Status: mapiv1beta1.MachineStatus{NodeRef: &corev1.ObjectReference{Name: "gone"}}},
		"as it has failed: no room":          {Status: mapiv1beta1.MachineStatus{Phase: ptr.To("Failed"), ErrorMessage: ptr.To("no room")}},
		"pre-drain hook Rebalance of ceph":   {ObjectMeta: deleting, Spec: mapiv1beta1.MachineSpec{LifecycleHooks: mapiv1beta1.LifecycleHooks{PreDrain: hooks}}},
		"its Node to drain: a budget":        {ObjectMeta: deleting, Status: drained("False")},
		"pre-terminate hook Rebalance of ce": {ObjectMeta: deleting, Status: drained("True"), Spec: mapiv1beta1.MachineSpec{LifecycleHooks: mapiv1beta1.LifecycleHooks{PreTerminate: hooks}}},
		"its VM to be deleted":               {ObjectMeta: deleting, Status: drained("True")},
	} {
		m := &inventory.Machine{Twin: &machine}
		m.Node = nodes[m.NodeRef()]
		g.Expect(reportOn(m, "MachineAPI").WaitingFor).To(ContainSubstring(want))
	}

	vm := &infrav1.NutanixMachine{Status: infrav1.NutanixMachineStatus{Conditions: []metav1.Condition{{Type: "Ready", Status: "False", Reason: "VMDeleting", Message: "a task runs"}}}}
	because := func(reason string) clusterv1.MachineStatus {
		return clusterv1.MachineStatus{Conditions: []metav1.Condition{{Type: "Deleting", Reason: reason, Message: "Drain not completed:\n* a budget"}}}
	}
	for want, machine := range map[string]clusterv1.Machine{
		"cluster.x-k8s.io/paused to be removed":         {ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{clusterv1.PausedAnnotation: ""}}},
		"its deletion: Drain not completed: * a budget": {ObjectMeta: deleting, Status: because("DrainingNode")},
		"its VM to be deleted: a task runs":             {ObjectMeta: deleting, Status: because("WaitingForInfrastructureDeletion")},
	} {
		g.Expect(reportOn(&inventory.Machine{CAPI: &machine, Infra: vm}, "ClusterAPI").WaitingFor).To(HaveSuffix(want))
	}
}

func TestStatusNamesWhatAMachineHasLost(t *testing.T) {
	for want, machine := range map[string]inventory.Machine{
		"its Machine, which is missing":             {Node: &corev1.Node{}},
		"its Cluster API Machine, which is missing": {Twin: &mapiv1beta1.Machine{}},
		"its removal: it claims the VM of original": {CAPI: &clusterv1.Machine{}, CopyOf: "original"},
	} {
		NewWithT(t).Expect(reportOn(&machine, "ClusterAPI").WaitingFor).To(Equal(want))
	}
}
