// Package everyday_test runs an administrator's usual commands with the real oc, and compares
// what they do before capibridge is installed with what they do at each stage after that.
package everyday_test

import (
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/sandbox"
)

const (
	inMachines = "--namespace=" + names.MachineNamespace
	inOperator = "--namespace=" + names.OperatorNamespace

	healthCheck = `
apiVersion: machine.openshift.io/v1beta1
kind: MachineHealthCheck
metadata: {name: workers}
spec:
  selector: {matchLabels: {machine.openshift.io/cluster-api-machine-role: worker}}
  unhealthyConditions: [{type: Ready, status: Unknown, timeout: 1s}]
`
)

// cluster has the sets worker, with one machine, and spare, with none, a master, and the health check workers.
type cluster struct {
	*e2e.Cluster
	// machine is the worker's name.
	machine string
	// before holds what each command did before the install.
	before map[string]e2e.Result
}

// The steps share a cluster, and each starts where the last one ended. No other suite's
// will do: this one begins with no capibridge, and ends by deleting its namespace.
func TestEverydayCommands(t *testing.T) {
	c := &cluster{before: map[string]e2e.Result{}, Cluster: e2e.Start(t, e2e.Options{
		Delivery:    sandbox.NoOperator,
		MachineSets: []*mapiv1beta1.MachineSet{e2e.MachineSet("worker", 1), e2e.MachineSet("spare", 0)},
	})}
	c.AddMachine(t, e2e.Machine("master-0", "master"))
	c.Apply(t, healthCheck, inMachines)
	c.machine = c.Machines(t, "worker")[0].Name

	for _, step := range []struct {
		name string
		run  func(*testing.T)
	}{
		{"before the install", c.record},
		{"after the install", c.installed},
		{"a reader and a machine administrator have their roles", c.roles},
		{"after a migration", c.migrated},
		{"with pluralNames MachineAPI", c.pluralNames},
		{"a mark on Cluster API's Machine decides a scale-down", c.markHolds},
		{"a pause on Cluster API's check stops remediation", c.pauseHolds},
		{"a detached set keeps its health check, which says so", c.detached},
		{"one replica is enough, and with none the API is withdrawn", c.replicasLost},
		{"the default takes the API away first", c.backToDefault},
		{"it outlasts the operator, and lets its namespace be deleted", c.namespaceDeleted},
	} {
		// A row of the table that fails changes nothing, so the later steps can still run.
		finished := false
		t.Run(step.name, func(t *testing.T) {
			step.run(t)
			finished = true
		})
		if !finished {
			return
		}
	}
}

func (c *cluster) installed(t *testing.T) {
	c.Install(t, sandbox.Release{})
	c.WaitForOperator(t, "")
	c.waitForPause(t, false)
	for _, set := range []string{"worker", "spare"} {
		c.prints(t, "True", "get", "handover", set, inMachines, `-o=jsonpath={.status.conditions[?(@.type=="Migratable")].status}`)
	}
	c.compare(t, func(row command) outcome { return row.installed })
	c.pauseByEachName(t)
}

func (c *cluster) migrated(t *testing.T) {
	c.compare(t, func(row command) outcome { return row.migrated })
	clone := strings.ReplaceAll(c.OC(t, "get", "machinesets", "worker", inMachines, "-o=yaml"), "\n  name: worker\n", "\n  name: clone\n")
	NewWithT(t).Expect(c.RunWithInput(t, clone, "oc", "create", "-f", "-")).To(refused("oc capi generate"))
}

func (c *cluster) pluralNames(t *testing.T) {
	c.turnPluralNamesOn(t)
	c.compare(t, func(row command) outcome { return row.byMachineAPI })
	c.prints(t, "machineset.cluster.x-k8s.io/worker", "get", "machinesets.cluster.x-k8s.io", "worker", inMachines, "-o=name")
	c.prints(t, mapiv1beta1.GroupVersion.String(), "get", "machines", c.machine, inMachines, "-o=jsonpath={.apiVersion}")
}

func (c *cluster) markHolds(t *testing.T) {
	// Unmarked, the old machine would be the one to stay.
	c.OC(t, "patch", "machineset", "worker", inMachines, "--type=merge", "-p", `{"spec":{"deletePolicy":"Newest","replicas":2}}`)
	c.WaitForWorkers(t, "worker", 2)
	c.OC(t, "annotate", "machines.cluster.x-k8s.io", c.machine, inMachines, names.MAPIDeleteAnnotation+"=true")
	c.OC(t, "scale", "machineset", "worker", inMachines, "--replicas=1")
	survivor := c.WaitForWorkers(t, "worker", 1)[0].Name
	NewWithT(t).Expect(survivor).NotTo(Equal(c.machine))
	c.machine = survivor
}

// prints waits until oc succeeds and prints exactly the text.
func (c *cluster) prints(t *testing.T, want string, args ...string) {
	t.Helper()
	c.Eventually(t, fmt.Sprintf("oc %s prints %q", strings.Join(args, " "), want), func() error {
		if result := c.Run(t, "oc", args...); result.ExitCode != 0 || strings.TrimSpace(result.Stdout) != want {
			return fmt.Errorf("it prints %q %s", result.Stdout, result.Stderr)
		}
		return nil
	})
}

// until waits until an object, which it reads again each time, passes a check.
func (c *cluster) until(t *testing.T, what string, object client.Object, check func() bool) {
	t.Helper()
	c.Eventually(t, what, func() error {
		if err := c.Client.Get(t.Context(), client.ObjectKeyFromObject(object), object); err != nil || check() {
			return err
		}
		return fmt.Errorf("it is %+v", object)
	})
}

func (c *cluster) untilGone(t *testing.T, object client.Object) {
	t.Helper()
	c.Eventually(t, fmt.Sprintf("the %T %s is gone", object, object.GetName()), func() error {
		if err := c.Client.Get(t.Context(), client.ObjectKeyFromObject(object), object); err != nil {
			return client.IgnoreNotFound(err)
		}
		return fmt.Errorf("it is %+v", object)
	})
}

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: name}
}

func bothChecks() (*mapiv1beta1.MachineHealthCheck, *clusterv1.MachineHealthCheck) {
	return &mapiv1beta1.MachineHealthCheck{ObjectMeta: named("workers")}, &clusterv1.MachineHealthCheck{ObjectMeta: named("workers")}
}
