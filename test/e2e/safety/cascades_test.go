package safety_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/e2e/invariants"
	"github.com/capibridge/capibridge/test/sandbox"
)

func cascadesDrainFirst(t *testing.T, c *e2e.Cluster) {
	type maker func(*testing.T, *e2e.Cluster, string, int32) group
	bare := func(t *testing.T, c *e2e.Cluster, name string, replicas int32) group {
		g, objects := standalone(t, c, name, replicas)
		g.create(objects.Template, bareSet(objects, name))
		g.eventually("its machine joins", func() error {
			_, err := c.ReadyClusterAPIMachines(t.Context(), map[string]string{clusterv1.MachineSetNameLabel: name}, 1)
			return err
		})
		return g
	}
	deleting := func(name string, make maker, kind, cascade string) story {
		return story{name, func(t *testing.T, c *e2e.Cluster) {
			g := make(t, c, name, 1)
			machine, target := g.only().Name, name
			lift := g.protect(machine)
			if kind == capiMachine {
				target = machine
			}
			g.oc("delete", kind, target, "--cascade="+cascade, "--wait=false")
			g.awaitHeldDrain(machine)
			if kind == capiMachine {
				// The garbage collector has deleted the NutanixMachine. Under a set, core can get there first.
				g.awaitSays(machine, "to finish its drain")
			}
			lift()
			g.awaitDeleted(machine)
			if kind == capiMachine {
				g.oc("delete", "machinedeployment", name, "--wait=false")
			}
			g.awaitGone(name, &clusterv1.MachineSet{}, &clusterv1.MachineDeployment{}, &mapiv1beta1.MachineSet{})
		}}
	}
	together(t, c,
		deleting("fgmachine", migrated, capiMachine, "foreground"),
		deleting("fgmigrated", migrated, "machinedeployment", "foreground"),
		deleting("fgpool", pool, "machinedeployment", "foreground"),
		deleting("fgset", bare, "machinesets.cluster.x-k8s.io", "foreground"),
		deleting("bgrolling", rolling, "machinedeployment", "background"),
	)
}

func orphaningKeepsTheMachines(t *testing.T, c *e2e.Cluster) {
	alone, set := pool(t, c, "orphanpool", 1), migrated(t, c, "orphanset", 1)
	before, setBefore := alone.footprint(), set.footprint()
	alone.oc("delete", "machinedeployment", alone.name, set.name, "--cascade=orphan", "--wait=false")
	alone.awaitGone(alone.name, &clusterv1.MachineDeployment{})
	set.awaitMigrated(1)
	set.must(is("the set's machines", set.footprint(), setBefore))

	// As with a Deployment, making it again takes the machines back.
	_, objects := standalone(t, c, alone.name, 1)
	alone.create(objects.Deployment)
	alone.oc("wait", "machinedeployment/"+alone.name, "--for=jsonpath={.status.readyReplicas}=1", "--timeout=3m")
	alone.must(is("the pool's machines", alone.footprint(), before))
	alone.oc("delete", "machinedeployment", alone.name, set.name)
}

// The provider's messages offer this as the way to keep a VM.
func keptVMKeepsItsNode(t *testing.T, c *e2e.Cluster) {
	g := rolling(t, c, "released", 1)
	before, vm := g.footprint(), g.only()
	c.Invariants.Waive(invariants.OneVMPerMachine, vm.Name+" ("+vm.UUID+") has outlived its Machine")
	g.oc("delete", "nutanixmachine", vm.Name, "--wait=false")
	g.awaitSays(vm.Name, infrav1.DeletionBlockedReason)
	c.DoctorNames(t, infrav1.DeletionBlockedReason, "machine/"+vm.Name)
	g.oc("patch", "nutanixmachine", vm.Name, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
	g.oc("delete", "machinedeployment", g.name)
	g.must(is("the machine", g.footprint(), before))
}

// holdInFencing starts a migration that cannot prove its fence, until finish is called.
func holdInFencing(g group) (finish func()) {
	stop, err := g.c.FailRequests(&sandbox.Failure{Component: e2e.Operator, Status: http.StatusServiceUnavailable, Matches: func(r *http.Request) bool {
		if r.Method != http.MethodPost || !r.URL.Query().Has("dryRun") {
			return false
		}
		body, err := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		return err == nil && bytes.Contains(body, []byte(strconv.Quote(g.name)))
	}})
	g.must(err)
	g.t.Cleanup(stop)
	g.oc("annotate", "machineset", g.name, names.AuthoritativeAPIAnnotation+"=ClusterAPI")
	g.eventually("the handover waits", func() error {
		h := &bridgev1.Handover{}
		if err := g.get(g.name, h); err != nil {
			return err
		}
		return has("the conditions", fmt.Sprint(h.Status.Conditions), "probing the fence")
	})
	return stop
}

func mirrorDeletedInHandover(t *testing.T, c *e2e.Cluster) {
	g := unmigrated(t, c, "mirror", 1)
	finish := holdInFencing(g)
	before := g.footprint()
	g.oc("delete", "machinedeployment", g.name, "--wait=false")
	finish()
	g.awaitMigrated(1)
	g.must(is("the machines", g.footprint(), before))
	g.oc("delete", "machinedeployment", g.name)
}

func clusterDeleted(t *testing.T, c *e2e.Cluster) {
	set, alone, empty, moving := migrated(t, c, "kept", 1), pool(t, c, "keptpool", 1), migrated(t, c, "zero", 0), unmigrated(t, c, "moving", 1)
	finish := holdInFencing(moving)
	before, poolBefore, movingBefore := set.footprint(), alone.footprint(), moving.footprint()
	c.Invariants.Waive(invariants.OneVMPerMachine, alone.only().Name+" ("+alone.only().UUID+") has outlived its Machine")

	old := &clusterv1.Cluster{}
	set.must(set.get(c.Name, old))
	set.oc("delete", "clusters.cluster.x-k8s.io", "--all", "--wait=false")
	finish()
	set.eventually("the operator makes the Cluster again", func() error {
		cluster := &clusterv1.Cluster{}
		if err := set.get(c.Name, cluster); err != nil {
			return err
		}
		return is("a new one", cluster.UID != old.UID, true)
	})
	set.awaitMigrated(1)
	empty.awaitMigrated(0)
	moving.awaitMigrated(1)
	set.must(is("the migrated set's machines", set.footprint(), before))
	set.must(is("the moving set's machines", moving.footprint(), movingBefore))
	set.must(is("the pool's machines", alone.footprint(), poolBefore))
	set.must(has("the events", set.oc("get", "events", "--field-selector=reason=VMKept,type=Warning"), alone.only().UUID))
	set.must(is("the metric is zero", strings.Contains(c.Metrics(t, e2e.Provider), "\ncapibridge_vms_kept_total 0\n"), false))
	set.must(has("the metrics", c.Metrics(t, e2e.Provider), "\ncapibridge_vms_kept_total "))
}

func crdsDeleted(t *testing.T, c *e2e.Cluster) {
	set, alone := migrated(t, c, "crd", 1), pool(t, c, "crdpool", 1)
	before, poolBefore, machine := set.footprint(), alone.footprint(), alone.only().Name
	c.Invariants.Waive(invariants.OneVMPerMachine, machine+" ("+alone.only().UUID+") has outlived its Machine")
	c.Stop(t, e2e.Operator)

	c.OC(t, "delete", "crd", capiMachine, "--wait=false")
	set.eventually("core says why it waits", func() error {
		return has("the events", set.oc("get", "events", "--field-selector=reason=DeletionHeld,involvedObject.name="+machine), "remove the finalizers")
	})
	set.must(is("the machines", []any{set.footprint(), alone.footprint()}, []any{before, poolBefore}))

	c.OC(t, "delete", "crd", "-l", "app.kubernetes.io/managed-by=capibridge-operator", "--wait=false")
	set.awaitGone(machine, &infrav1.NutanixMachine{})
	set.awaitGone(set.only().Name, &infrav1.NutanixMachine{})
	set.must(is("the machines", []any{set.footprint(), alone.footprint()}, []any{before, poolBefore}))
}
