package safety_test

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/e2e/invariants"
)

func (g group) clusterctl(args ...string) string {
	g.t.Helper()
	result := g.c.Run(g.t, "clusterctl", args...)
	g.must(is(fmt.Sprintf("the exit code of clusterctl %v: %+v", args, result), result.ExitCode, 0))
	return result.Stdout
}

// clusterctlDescribesAndBacksUp has a set of each kind, and loses the one that only a backup can bring back.
func clusterctlDescribesAndBacksUp(t *testing.T, c *e2e.Cluster) {
	unmigrated(t, c, "previewed", 0).eventually("its preview exists", func() error {
		return group{t, c, ""}.get("previewed", &clusterv1.MachineDeployment{})
	})
	set, alone := migrated(t, c, "saved", 1), pool(t, c, "lost", 1)
	available := regexp.MustCompile(`(?m)^Cluster .* True +Available`)
	set.eventually("the Cluster is Available", func() error {
		text := set.clusterctl("describe", "cluster", c.Name, "-n", names.MachineNamespace, "--color=false")
		return is(text, available.MatchString(text), true)
	})

	cluster := &clusterv1.Cluster{}
	set.must(set.get(c.Name, cluster))
	set.must(has("what keeps the machines from moving to another cluster", fmt.Sprint(cluster.Annotations), "clusterctl.cluster.x-k8s.io/block-move"))

	backup, vm := t.TempDir(), alone.only()
	before, writes := []any{set.footprint(), alone.footprint()}, len(c.Prism.Writes())
	set.clusterctl("move", "-n", names.MachineNamespace, "--to-directory", backup)
	for _, pattern := range []string{
		"Cluster_*", "NutanixCluster_*", "Handover_*_saved.*", "MachineDeployment_*_saved.*", "MachineSet_*_saved*",
		"NutanixMachineTemplate_*_saved*", "Machine_*_saved-*", "NutanixMachine_*_saved-*",
	} {
		files, err := filepath.Glob(filepath.Join(backup, pattern))
		set.must(err)
		set.must(is("files like "+pattern, len(files), 1))
	}

	c.Invariants.Waive(invariants.OneVMPerMachine, vm.Name+" ("+vm.UUID+") has outlived its Machine")
	set.oc("patch", "clusters.cluster.x-k8s.io", c.Name, "--type=merge", "-p", `{"spec":{"paused":true}}`)
	set.oc("wait", "machinedeployment/lost", capiMachine+"/"+vm.Name, "nutanixmachine/"+vm.Name, "--for=condition=Paused", "--timeout=1m")
	alone.lose()
	set.clusterctl("move", "--from-directory", backup)

	c.WaitForDeployment(t, alone.name, 1)
	set.must(is("the machines", []any{set.footprint(), alone.footprint()}, before))
	set.must(is("writes to Prism", len(c.Prism.Writes()), writes))
	alone.oc("delete", "machinedeployment", alone.name, "--wait=false")
	alone.awaitDeleted(vm.Name)
}

// lose takes a paused pool's objects away with no controller acting on it, and then puts the guards back.
func (g group) lose() {
	machine := g.only().Name
	removeGuards(g.t, g.c)
	g.c.Stop(g.t, e2e.Operator)
	kinds := "nutanixmachines," + capiMachine + ",machinesets.cluster.x-k8s.io,machinedeployments,nutanixmachinetemplates,handovers"
	for object := range strings.FieldsSeq(g.oc("get", kinds, "-o", "name")) {
		if _, name, _ := strings.Cut(object, "/"); name == g.name || g.owns(name) {
			g.oc("patch", object, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
			g.oc("delete", object, "--ignore-not-found", "--wait=false")
			// Core puts its finalizer back even on what is paused.
			g.c.Run(g.t, "oc", "patch", object, "-n", names.MachineNamespace, "--type=merge", "-p", `{"metadata":{"finalizers":null}}`)
		}
	}
	g.awaitGone(machine, &clusterv1.Machine{}, &infrav1.NutanixMachine{})
	g.awaitGone(g.name, &clusterv1.MachineDeployment{})

	g.c.OC(g.t, "patch", "capibridge", "cluster", "--type=merge", "-p", `{"spec":{"managementState":"Managed"}}`)
	g.c.Resume(g.t, e2e.Operator)
	g.eventually("the guards are back", func() error {
		return is("exit code", g.c.Run(g.t, "oc", "delete", "crd", capiMachine, "--dry-run=server").ExitCode, 1)
	})
}
