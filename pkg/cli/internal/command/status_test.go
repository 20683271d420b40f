package command

import (
	"context"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/convert"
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
	edit(c, "worker-0", func(m *clusterv1.Machine) { m.Spec.FailureDomain = "rack-b" })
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
  'oc capi rollout start worker' replaces them; with --dry-run it shows what differs.

Out of date in machinedeployment/new: new-0
  'oc capi rollout start new' replaces them; with --dry-run it shows what differs.
`}))
	c.Expect(c.run("status", "worker", "-o", "wide").out).To(HaveSuffix(`
MACHINE    PHASE     NODE       UP-TO-DATE   FAILURE DOMAIN   VM            WAITING FOR
worker-0   Running   worker-0   yes          rack-b           vm-worker-0   -
worker-1   Running   worker-1   no           -                vm-worker-1   -
`))
	c.Expect(c.run("status", "-o", "yaml").out).To(MatchYAML(c.run("status", "-o", "json").out))
	c.Expect(itemsOf[fleet.SetReport](c, c.run("status", "machine/old-1", "-o", "json"))).To(ConsistOf(HaveField("Machines", ConsistOf(HaveField("VM", "vm-old-1")))))
	edit(c, "newer", func(t *infrav1.NutanixMachineTemplate) { t.Spec.Template.Spec.VCPUSockets = 4 })
	c.Expect(itemsOf[fleet.SetReport](c, c.run("status", "new", "-o", "json"))).To(ConsistOf(HaveField("Outdated", BeEmpty())))
	c.Expect(c.run("status", "typo").code).To(Equal(exitFailed))
	c.Expect(newCluster(t).run("status", "-o", "json").out).To(MatchJSON(`{"items": []}`))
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

func TestStatusReportsWhatTheProviderHasFound(t *testing.T) {
	c := newCluster(t)
	c.addSet("worker")
	c.Expect(c.run("migrate", "worker").code).To(BeZero())
	c.create(&infrav1.NutanixCluster{ObjectMeta: inNamespace("lab"), Status: infrav1.NutanixClusterStatus{Conditions: []metav1.Condition{
		{Type: infrav1.ReadyCondition, Status: "True"},
		{Type: infrav1.PrismCentralAvailableCondition, Status: "False", Reason: infrav1.UnreachableReason, Message: "no route"},
		{Type: infrav1.VMsClaimedCondition, Status: "False", Reason: infrav1.UnclaimedVMsReason, Message: "unclaimed VMs: worker-9"},
	}}})
	c.create(&bridgev1.CAPIBridge{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}, Status: bridgev1.CAPIBridgeStatus{Conditions: []metav1.Condition{
		{Type: bridgev1.DegradedCondition, Status: "True", Reason: "SyncFailed_Unreachable", Message: "Prism Central cannot be used: no route\nforbidden"},
	}}})
	edit(c, "worker-0", func(vm *infrav1.NutanixMachine) {
		vm.Status.Conditions = []metav1.Condition{{Type: infrav1.ReadyCondition, Status: "False", Reason: infrav1.VMNotFoundReason}}
	})
	edit(c, "worker-1", func(vm *infrav1.NutanixMachine) {
		vm.Spec.CredentialsSecret = &infrav1.LocalReference{Name: "own"}
		vm.Status.Conditions = []metav1.Condition{{Type: infrav1.PrismCentralAvailableCondition, Status: "False", Reason: infrav1.CredentialsRejectedReason, Message: "401"}}
	})

	got := c.run("status", "worker")
	c.Expect(got.err).To(Equal(`warning: Prism Central cannot be used: no route
warning: unclaimed VMs: worker-9
warning: Prism Central cannot be used with secret/own, for worker-1: 401
warning: capibridge has Degraded=True: forbidden
`))
	c.Expect(got.out).To(HaveSuffix(`
worker-0   Failed    worker-0   yes          someone to delete it, as its VM is gone
worker-1   Running   worker-1   yes          Prism Central (CredentialsRejected): 401
`))
	c.Expect(c.status("-o", "json")).To(And(HaveField("Problems", HaveLen(4)), HaveField("Items", ConsistOf(HaveField("Ready", int32(1))))))

	c.remove(get[infrav1.NutanixMachine](c, "worker-1"))
	c.Expect(c.run("status", "worker").out).To(HaveSuffix("NutanixMachine worker-1, which is missing\n"))
}

func TestASetWhoseMachineSetIsGoneIsStillSeen(t *testing.T) {
	for name, handoverToo := range map[string]bool{"with its Handover": false, "with only Cluster API's objects": true} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t)
			c.addSet("gone")
			c.addSet("other")
			c.Expect(c.run("migrate", "--all").code).To(BeZero())
			bridged := inNamespace("gone")
			bridged.Labels = map[string]string{names.HandoverLabel: "gone"}
			c.create(&clusterv1.MachineSet{ObjectMeta: bridged})
			c.create(&clusterv1.MachineDeployment{ObjectMeta: bridged, Spec: clusterv1.MachineDeploymentSpec{Replicas: new(int32(2))}})
			c.remove(get[mapiv1beta1.MachineSet](c, "gone"))
			c.remove(get[mapiv1beta1.Machine](c, "gone-0"))
			if handoverToo {
				c.remove(get[bridgev1.Handover](c, "gone"))
			}

			const message = "its Machine API MachineSet is gone, and Cluster API still has its machines"
			c.Expect(c.run("status").out).To(MatchRegexp(`machineset/gone +ClusterAPI +2 +2 +2 +0 +False +` + message))
			c.Expect(c.status("gone", "-o", "json").Items).To(ConsistOf(HaveField("Machines", HaveLen(2))))
			for line, code := range map[string]int{"rollback gone": 1, "rollback --all --dry-run": exitPartial, "plan gone": 1, "plan --all": 0, "migrate --all": 0} {
				got := c.run(strings.Fields(line)...)
				c.Expect(got.err).To(ContainSubstring(message), line)
				c.Expect(got.code).To(Equal(code), line)
			}
			c.Expect(c.run("rollback", "--all").code).To(Equal(exitPartial))
			c.Expect(c.phase("other")).To(Equal(bridgev1.PhaseMachineAPI))
		})
	}
}

func TestAMachineThatLostItsOwnerOrLabelsStaysInItsSet(t *testing.T) {
	c := newCluster(t)
	c.addSet("worker")
	c.Expect(c.run("migrate", "worker").code).To(BeZero())
	edit(c, "worker-0", func(twin *mapiv1beta1.Machine) {
		twin.OwnerReferences, twin.Finalizers, twin.Labels[names.MAPIMachineSetLabel] = nil, []string{names.Finalizer}, "worker"
	})
	edit(c, "worker-1", func(twin *mapiv1beta1.Machine) { twin.Finalizers = []string{names.Finalizer} })
	edit(c, "worker-1", func(machine *clusterv1.Machine) { machine.Labels = nil })
	c.Expect(c.run("status").out).To(MatchRegexp(`MESSAGE\nmachineset/worker +ClusterAPI +2 +2 +2 +0 +True\n$`))
	c.Expect(c.run("rollback", "--all").out).To(MatchRegexp(`machineset/worker +2 +2 +2 +2 +none`))
}

func TestASetWithAnothersShortenedNameIsNotWaitedFor(t *testing.T) {
	c, long := newCluster(t), strings.Repeat("x", 70)
	c.create(c.sampleSet(long))
	c.create(c.sampleSet(convert.Name(long)))
	c.create(&bridgev1.Handover{ObjectMeta: inNamespace(convert.Name(long)), Spec: bridgev1.HandoverSpec{Subject: bridgev1.Subject{Kind: "MachineSet", Name: long}}})
	c.Expect(c.status("-o", "json")).To(And(HaveField("Items", HaveLen(1)), HaveField("Problems", ConsistOf(HaveField("Reason", "NameClash")))))
	c.Expect(c.run("migrate", convert.Name(long)).err).To(ContainSubstring("it cannot move"))
}
