package safety_test

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/sandbox"
)

// fail makes a component's requests fail, if they have the method and their path matches the pattern.
func (g group) fail(failure *sandbox.Failure, method, pattern string) (stop func()) {
	path := regexp.MustCompile(pattern)
	failure.Matches = func(r *http.Request) bool { return r.Method == method && path.MatchString(r.URL.Path) }
	stop, err := g.c.FailRequests(failure)
	g.must(err)
	g.t.Cleanup(stop)
	return stop
}

func (g group) awaitHits(failure *sandbox.Failure, n int) {
	g.t.Helper()
	g.eventually("the requests fail", func() error { return is(fmt.Sprint("at least ", n), min(failure.Hits(), n), n) })
}

func failedRequests(t *testing.T, c *e2e.Cluster) {
	const machines = "/cluster.x-k8s.io/v1beta2/namespaces/openshift-machine-api/machines"
	g := migrated(t, c, "dup", 1)
	creations := func() (n int) {
		for _, write := range c.Writes(t) {
			if write.Resource == "machines" && write.Code == http.StatusCreated && c.RunsAs(e2e.Core, write.User) && g.owns(write.Name) {
				n++
			}
		}
		return n
	}
	for i, failure := range []struct {
		*sandbox.Failure
		method, path string
		hits         int
	}{
		{&sandbox.Failure{Component: e2e.Core, Status: http.StatusGatewayTimeout}, http.MethodGet, machines + "$", 4},
		{&sandbox.Failure{Component: e2e.Core, Status: http.StatusGatewayTimeout, Applied: true}, http.MethodPatch, machines + "/dup-[^/]*$", 2},
	} {
		before, stop := g.vms(), g.fail(failure.Failure, failure.method, failure.path)
		g.oc("scale", "machineset", g.name, fmt.Sprint("--replicas=", i+2))
		g.awaitHits(failure.Failure, failure.hits)
		stop()
		c.WaitForDeployment(t, g.name, i+2)
		g.must(is("Machines that core made, and VMs", []int{creations(), len(g.vms())}, []int{i + 1, i + 2}))
		for name, uuid := range before {
			g.must(is("an original", g.vms()[name], uuid))
		}
	}

	t.Log("The provider deletes nothing while it cannot see who else has the VM.")
	machine := g.machines()[0].Name
	stop := g.fail(&sandbox.Failure{Component: e2e.Provider, Status: http.StatusForbidden}, http.MethodGet, "/machine.openshift.io/")
	g.oc("delete", "machinedeployment", g.name, "--wait=false")
	g.awaitSays(machine, infrav1.CheckFailedReason)
	c.DoctorNames(t, infrav1.CheckFailedReason, "machine/"+machine)
	g.must(is("VMs", len(g.vms()), 3))
	stop()
	g.awaitGone(g.name, &clusterv1.MachineDeployment{})
	g.must(is("VMs", len(g.vms()), 0))
}

func nodeJoinsWhileCoreIsAway(t *testing.T, c *e2e.Cluster) {
	g := pool(t, c, "boot", 1)
	machine := g.only().Name
	lift := g.protect(machine)
	c.Stop(t, e2e.Core)
	c.DoctorNames(t, "CoreNotRunning", "deployment/"+e2e.Core)
	// That leaves the Machine as it is when its Node joins after core has gone.
	g.oc("patch", capiMachine, machine, "--subresource=status", "--type=merge", "-p", `{"status":{"nodeRef":null,"nodeInfo":null}}`)
	g.oc("delete", capiMachine+"/"+machine, "machinedeployment/"+g.name, "--wait=false")
	c.Resume(t, e2e.Core)
	g.awaitHeldDrain(machine)
	lift()
	g.awaitDeleted(machine)
}

func ordinaryDeletions(t *testing.T, c *e2e.Cluster) {
	g, objects := standalone(t, c, "plain", 4)
	objects.Deployment.Spec.Template.Spec.Deletion.NodeDrainTimeoutSeconds = new(int32(2))
	check := &clusterv1.MachineHealthCheck{ObjectMeta: named(g.name), Spec: clusterv1.MachineHealthCheckSpec{ClusterName: c.Name}}
	check.Spec.Selector.MatchLabels = map[string]string{"checked": "true"}
	check.Spec.Checks.UnhealthyNodeConditions = []clusterv1.UnhealthyNodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, TimeoutSeconds: new(int32(0))}}
	g.create(objects.Template, objects.Deployment, check)
	g.awaitMigrated(4)
	var all []string
	for _, m := range c.WaitForDeployment(t, g.name, 4) {
		all = append(all, m.Name)
	}
	remediated, unreachable, missing, timedOut := all[0], all[1], all[2], all[3]
	g.protect(timedOut)
	c.AddWorkload(t, unreachable, 1, map[string]string{corev1.LabelHostname: unreachable})
	g.oc("label", capiMachine, remediated, "checked=true")

	c.Stop(t, e2e.Operator)
	c.OC(t, "delete", "node", missing)
	c.SetNodeReady(t, unreachable, false)
	c.SetNodeReady(t, remediated, false)
	g.oc(slices.Concat([]string{"delete", "--wait=false", capiMachine}, all[1:])...)
	for _, name := range all {
		g.awaitDeleted(name)
	}
	g.oc("delete", "machinedeployment/"+g.name, "machinehealthchecks.cluster.x-k8s.io/"+g.name)
	c.Resume(t, e2e.Operator)
}
