package safety_test

import (
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/e2e/invariants"
)

func pastedProviderIDs(t *testing.T, c *e2e.Cluster) {
	master, worker := group{t, c, "cp"}, pool(t, c, "victim", 1)
	c.AddMachine(t, e2e.Machine("cp-master", "master"))
	for _, victim := range []group{master, worker} {
		before, vm := victim.footprint(), victim.only()
		id := infrav1.ProviderIDPrefix + vm.UUID
		// The watcher takes a Machine's spec at its word.
		c.Invariants.Waive(invariants.OneAuthority, "mine"+victim.name)

		g, objects := standalone(t, c, "pasted"+victim.name, 1)
		machine, infra := loneMachine(objects, "mine"+victim.name)
		machine.Spec.ProviderID, infra.Spec.ProviderID = id, id
		objects.Template.Spec.Template.Spec.ProviderID, objects.Deployment.Spec.Template.Spec.ProviderID = id, id
		g.create(infra, machine, objects.Template, objects.Deployment)

		g.awaitSays(infra.Name, "belongs to")
		own := c.WaitForDeployment(t, g.name, 1)[0]
		g.must(is("the pool's VM", own.Spec.ProviderID, infrav1.ProviderIDPrefix+g.only().UUID))
		g.oc("delete", capiMachine+"/"+machine.Name, "machinedeployment/"+g.name)
		g.awaitDeleted(own.Name)
		g.must(is("the victim", victim.footprint(), before))
	}

	t.Log("A copy of a Machine still refers to the original's NutanixMachine.")
	before, original := worker.footprint(), worker.machines()[0]
	twin := &clusterv1.Machine{ObjectMeta: named("minevictim2"), Spec: original.Spec}
	worker.create(twin)
	worker.eventually("core has looked", func() error {
		worker.must(worker.get(twin.Name, twin))
		return is("a phase", twin.Status.Phase != "", true)
	})
	worker.oc("delete", capiMachine, twin.Name)
	worker.must(is("the original", worker.footprint(), before))
	worker.oc("delete", "machinedeployment", worker.name)
}

func copiedLabel(t *testing.T, c *e2e.Cluster) {
	g, objects := standalone(t, c, "night", 1)
	set := bareSet(objects, "day")
	g.create(objects.Template, set)
	g.eventually("the set counts its machine", func() error {
		g.must(g.get(g.name, set))
		return is("ready replicas", set.Status.ReadyReplicas, new(int32(1)))
	})
	g.must(is("Machines and VMs", []int{len(g.machines()), len(g.vms())}, []int{1, 1}))
	machine := g.only().Name
	g.oc("delete", "machinesets.cluster.x-k8s.io", g.name)
	g.awaitDeleted(machine)
}

// Upstream's core would take the larger set for the current one, and scale the original to nothing.
func copiedMachineSet(t *testing.T, c *e2e.Cluster) {
	g := rolling(t, c, "copied", 1)
	before, original := g.footprint(), &clusterv1.MachineSet{}
	g.must(g.get(metav1.GetControllerOf(&g.machines()[0]).Name, original))
	duplicate := &clusterv1.MachineSet{ObjectMeta: named("second"), Spec: original.Spec}
	duplicate.Labels, duplicate.OwnerReferences, duplicate.Spec.Replicas = original.Labels, original.OwnerReferences, new(int32(2))
	g.create(duplicate)
	g.eventually("core has seen the copy", func() error {
		return has("the events", g.oc("get", "events", "--field-selector=reason=CopyIgnored"), original.Name)
	})
	g.oc("delete", "machinesets.cluster.x-k8s.io", duplicate.Name)
	g.must(is("the machines", g.footprint(), before))
	g.oc("delete", "machinedeployment", g.name)
}

// Under the policy Oldest, both core and the bridge would choose the original.
func unaskedSurplus(t *testing.T, c *e2e.Cluster) {
	g := migrated(t, c, "surplus", 1)
	before, original := g.footprint(), g.machines()[0]
	_, objects := standalone(t, c, g.name, 1)
	intruder := func(name string) (*clusterv1.Machine, *infrav1.NutanixMachine) {
		machine, infra := loneMachine(objects, name)
		machine.Labels, infra.Labels = maps.Clone(original.Labels), maps.Clone(original.Labels)
		machine.OwnerReferences = original.OwnerReferences
		return machine, infra
	}

	t.Log("A Machine with no VM.")
	machine, infra := intruder("surplus-copy")
	g.create(infra, machine)
	g.awaitDeleted(machine.Name)

	t.Log("A running Machine that is given the set's labels.")
	machine, infra = loneMachine(objects, "surplus-runs")
	g.create(infra, machine)
	g.oc("wait", capiMachine+"/"+machine.Name, "--for=condition=Ready", "--timeout=3m")
	label := []string{"label", "--overwrite", capiMachine, machine.Name}
	for key, value := range original.Labels {
		label = append(label, key+"="+value)
	}
	g.oc(label...)
	g.awaitDeleted(machine.Name)
	g.must(is("the machines", g.footprint(), before))
	// The bridge pauses the set to take that Machine in.
	g.awaitMigrated(1)

	t.Log("While core does not scale the set down, the provider makes no VM, and a rollback deletes the Machine.")
	g.oc("annotate", "machinesets.cluster.x-k8s.io", g.name, clusterv1.PausedAnnotation+"=true")
	g.oc("wait", "machinesets.cluster.x-k8s.io/"+g.name, "--for=condition=Paused", "--timeout=3m")
	machine, infra = intruder("surplus-waits")
	g.create(infra, machine)
	g.awaitSays(infra.Name, infrav1.SurplusReason)
	c.DoctorNames(t, infrav1.SurplusReason, "machine/"+infra.Name)
	c.OC(t, "capi", "rollback", g.name)
	c.WaitForWorkers(t, g.name, 1)
	g.must(is("the machines", g.footprint(), before))
	g.oc("delete", "machineset", g.name)
}

func credentialsStayHome(t *testing.T, c *e2e.Cluster) {
	var requests atomic.Int64
	elsewhere := httptest.NewTLSServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { requests.Add(1) }))
	defer elsewhere.Close()
	address := elsewhere.Listener.Addr().(*net.TCPAddr)

	g := group{t, c, "other"}
	cluster := &infrav1.NutanixCluster{ObjectMeta: named(g.name), Spec: infrav1.NutanixClusterSpec{PrismCentral: &infrav1.NutanixPrismEndpoint{
		Address: address.IP.String(), Port: int32(address.Port), Insecure: true,
		CredentialRef: &infrav1.NutanixCredentialReference{Kind: infrav1.SecretKind, Name: names.DefaultCredentialsSecret},
	}}}
	g.create(cluster)
	g.eventually("the provider says why not", func() error {
		g.must(g.get(g.name, cluster))
		return has("the conditions", fmt.Sprint(cluster.Status.Conditions), "the credentials in Secret")
	})
	g.must(is("requests", requests.Load(), 0))
	g.oc("delete", "nutanixcluster", g.name)
}
