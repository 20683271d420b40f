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
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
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
