package command

import (
	"context"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
)

func (c *cluster) addClusterAPIMachine(name, deployment string, ready metav1.Condition) {
	machine := &clusterv1.Machine{ObjectMeta: inNamespace(name), Status: clusterv1.MachineStatus{Phase: "Provisioning"}}
	machine.Labels = map[string]string{clusterv1.MachineDeploymentNameLabel: deployment, clusterv1.MachineSetNameLabel: deployment}
	machine.Spec.InfrastructureRef.Name = name
	c.create(machine)
	vm := &infrav1.NutanixMachine{ObjectMeta: inNamespace(name), Status: infrav1.NutanixMachineStatus{Conditions: []metav1.Condition{ready}}}
	vm.Spec = infrav1.NutanixMachineSpec{ProviderID: "nutanix://" + name, VCPUSockets: 4}
	c.create(vm)
}

func TestStatusShowsEverySet(t *testing.T) {
	c := newCluster(t)
	c.addSet("old")
	c.addSet("worker")
	c.addMachine("master-0", "master")
	c.Expect(c.run("migrate", "worker").code).To(BeZero())
	edit(c, "worker", func(h *bridgev1.Handover) { h.Status.OutdatedMachines = []string{"worker-1"} })
	md := &clusterv1.MachineDeployment{ObjectMeta: inNamespace("new")}
	md.Spec.Template.Spec.InfrastructureRef.Name = "newer"
	c.create(md)
	template := &infrav1.NutanixMachineTemplate{ObjectMeta: inNamespace("newer")}
	template.Spec.Template.Spec.VCPUSockets = 8
	c.create(template)
	c.addClusterAPIMachine("new-0", "new", metav1.Condition{Type: "Ready", Status: "False", Reason: "InvalidSpec", Message: "no image"})
	c.create(&bridgev1.CAPIBridge{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}, Status: bridgev1.CAPIBridgeStatus{
		WorkerPools: []bridgev1.WorkerPoolStatus{{Name: "gpu", State: bridgev1.WorkerPoolWaiting, Message: "no credentials"}},
	}})

	c.Expect(c.run("status")).To(Equal(result{err: "warning: worker pool gpu is Waiting: no credentials\n", out: `NAME                    AUTHORITY    DESIRED   CURRENT   READY   OUTDATED   SYNCHRONIZED   MESSAGE
machineset/old          MachineAPI   2         2         2       0          True
machineset/worker       ClusterAPI   2         2         2       1          True
machinedeployment/new   ClusterAPI   1         1         0       1          -              new-0 is waiting for its VM (InvalidSpec): no image

Out of date in machineset/worker: worker-1

Out of date in machinedeployment/new: new-0
`}))
	c.Expect(c.run("status", "worker", "-o", "wide").out).To(HaveSuffix(`
MACHINE    PHASE     NODE       UP-TO-DATE   VM            WAITING FOR
worker-0   Running   worker-0   yes          vm-worker-0   -
worker-1   Running   worker-1   no           vm-worker-1   -
`))
	c.Expect(c.run("status", "-o", "yaml").out).To(MatchYAML(c.run("status", "-o", "json").out))
	c.Expect(itemsOf[setReport](c, c.run("status", "machine/old-1", "-o", "json"))).To(ConsistOf(HaveField("Machines", ConsistOf(HaveField("VM", "vm-old-1")))))
	edit(c, "newer", func(t *infrav1.NutanixMachineTemplate) { t.Spec.Template.Spec.VCPUSockets = 4 })
	c.Expect(itemsOf[setReport](c, c.run("status", "new", "-o", "json"))).To(ConsistOf(HaveField("Outdated", BeEmpty())))
	c.Expect(c.run("status", "typo").code).To(Equal(exitFailed))
	c.Expect(newCluster(t).run("status", "-o", "json").out).To(MatchJSON(`{"items": []}`))
}

func TestStatusSaysWhatEachMachineWaitsFor(t *testing.T) {
	g := NewWithT(t)
	w := &snapshot{nodes: nodeIndex{"sick": {Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: "Ready", Status: "False", Message: "no network"}}}}}}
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
		g.Expect(w.machineAPIReport(&machine).WaitingFor).To(ContainSubstring(want))
	}

	w.nutanixMachines = map[string]*infrav1.NutanixMachine{"": {Status: infrav1.NutanixMachineStatus{Conditions: []metav1.Condition{{Type: "Ready", Status: "False", Reason: "VMDeleting", Message: "a task runs"}}}}}
	because := func(reason string) clusterv1.MachineStatus {
		return clusterv1.MachineStatus{Conditions: []metav1.Condition{{Type: "Deleting", Reason: reason, Message: "Drain not completed:\n* a budget"}}}
	}
	for want, machine := range map[string]clusterv1.Machine{
		"cluster.x-k8s.io/paused to be removed":         {ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{clusterv1.PausedAnnotation: ""}}},
		"its deletion: Drain not completed: * a budget": {ObjectMeta: deleting, Status: because("DrainingNode")},
		"its VM to be deleted: a task runs":             {ObjectMeta: deleting, Status: because("WaitingForInfrastructureDeletion")},
	} {
		g.Expect(w.clusterAPIReport(&machine).WaitingFor).To(HaveSuffix(want))
	}
}

func TestStatusWatchPrintsOnlyChanges(t *testing.T) {
	c := newCluster(t)
	c.addSet("worker")
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	out, done := &lockedBuffer{}, make(chan result)
	go func() { done <- runWith(ctx, c.seen, "", out, "oc-capi", "status", "--watch") }()

	c.Eventually(out.String, time.Minute).Should(ContainSubstring("MachineAPI   2"))
	edit(c, "worker", func(set *mapiv1beta1.MachineSet) { set.Spec.Replicas = ptr.To[int32](5) })
	c.Eventually(out.String, time.Minute).Should(ContainSubstring("MachineAPI   5"))
	interrupt()
	got := <-done
	c.Expect(got.code).To(BeZero())
	c.Expect(strings.Count(got.out, "NAME")).To(Equal(2))
	c.Expect(got.out).NotTo(ContainSubstring("\x1b"))
}
