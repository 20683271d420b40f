package everyday_test

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capibridge/capibridge/test/e2e"
)

// outcome matches what a command does now, where that is not what it did before the install.
type outcome = OmegaMatcher

// refused is a failure that names the cause, or the command to use.
func refused(advice string) outcome {
	return And(HaveField("ExitCode", 1), HaveField("Stderr", ContainSubstring(advice)))
}

// reachesClusterAPI is a success on its objects. Only a read, or a write that is passed on, may have it.
func reachesClusterAPI(stdout string) outcome {
	return And(HaveField("ExitCode", 0), HaveField("Stdout", ContainSubstring(stdout)))
}

var (
	notFound     = refused("NotFound")
	listsNothing = And(HaveField("ExitCode", 0), HaveField("Stdout", BeEmpty()))
)

// command is a line for oc, in which MACHINE stands for a worker. A write is a dry run on the
// API server, so that it meets admission. An outcome that is nil means the same as before the install.
type command struct {
	line string
	// byMachineAPI is after a migration too, with pluralNames: MachineAPI.
	installed, migrated, byMachineAPI outcome
}

const (
	pause       = " cluster.x-k8s.io/paused="
	mark        = " machine.openshift.io/delete-machine=true"
	editSet     = ` --type=merge -p {"spec":{"template":{"spec":{"providerSpec":{"value":{"memorySize":"32Gi"}}}}}}`
	editCheck   = ` --type=merge -p {"spec":{"maxUnhealthy":"40%"}}`
	editMachine = ` --type=merge -p {"spec":{"metadata":{"labels":{"example.com/tier":"web"}}}}`
)

var commands = []command{
	// Singulars, short names and full names.
	{line: "get machineset -o name"},
	{line: "get machine -o name"},
	{line: "get machinehealthcheck -o name"},
	{line: "get mhc,mhcs -o name"},
	{line: "get machines.machine.openshift.io -l machine.openshift.io/cluster-api-machine-role=master -o name"},
	{line: "get machine MACHINE -o jsonpath={.status.phase},{.status.nodeRef.name},{.spec.providerID}"},
	{line: "get machineset worker -o jsonpath={.spec.replicas},{.spec.template.spec.providerSpec.value.memorySize}"},
	{line: "scale machineset worker --replicas=2"},
	{line: "patch machineset worker" + editSet},
	{line: "patch machine MACHINE" + editMachine},
	{line: "annotate machine MACHINE" + mark},
	{line: "annotate machine MACHINE machine.openshift.io/exclude-node-draining= --overwrite"},
	{line: "annotate machine MACHINE machine.openshift.io/exclude-node-draining=", migrated: refused("--overwrite"), byMachineAPI: refused("--overwrite")},
	{line: "delete machine MACHINE"},
	{line: "delete machineset spare"},
	{line: "delete machineset worker", migrated: refused("controlled by Cluster API"), byMachineAPI: refused("controlled by Cluster API")},
	{line: "annotate mhc workers" + pause},
	{line: "patch mhc workers" + editCheck},
	{line: "delete mhc workers"},

	// Plurals.
	{line: "get machinesets -o name", installed: listsNothing, migrated: reachesClusterAPI("machineset.cluster.x-k8s.io/worker")},
	{line: "get machines -o name", installed: listsNothing, migrated: reachesClusterAPI("machine.cluster.x-k8s.io/worker-")},
	{line: "get machines master-0 -o name", installed: notFound, migrated: notFound},
	{line: "get machinehealthchecks -o name", installed: reachesClusterAPI("cluster.x-k8s.io/workers"), migrated: reachesClusterAPI("cluster.x-k8s.io/workers")},
	{line: "scale machinesets worker --replicas=2", installed: refused("no objects passed to scale"), migrated: refused("oc scale machineset")},
	{line: `patch machinesets worker --type=merge -p {"spec":{"template":{"metadata":{"labels":{"a":"b"}}}}}`, installed: notFound, migrated: refused("oc edit machineset")},
	{line: "patch machinesets worker" + editSet, installed: notFound, migrated: refused("oc patch machineset -n")},
	{line: "patch machines MACHINE" + editMachine, installed: notFound, migrated: refused("oc patch machine -n")},
	{line: "annotate machinesets worker machine.openshift.io/cluster-api-autoscaler-node-group-max-size=3", installed: notFound, migrated: refused("oc annotate machineset -n")},
	{line: "annotate machines MACHINE machine.openshift.io/exclude-node-draining= --overwrite", installed: notFound, migrated: refused("oc annotate machine -n")},
	{line: "annotate machines MACHINE" + mark, installed: notFound, migrated: reachesClusterAPI("annotated")},
	{line: "delete machinesets worker", installed: notFound, migrated: refused("MachineDeployment"), byMachineAPI: refused("controlled by Cluster API")},
	{line: "delete machines MACHINE", installed: notFound, migrated: reachesClusterAPI("deleted")},
	{line: "annotate machinehealthchecks --all" + pause, installed: reachesClusterAPI("workers annotated"), migrated: reachesClusterAPI("workers annotated")},
	{line: "patch machinehealthchecks workers" + editCheck, installed: refused("oc edit mhc workers"), migrated: refused("oc edit mhc workers")},
	{
		line:      `patch machinehealthchecks workers --type=merge -p {"spec":{"selector":{"matchLabels":{"example.com/tier":"web"}}}}`,
		installed: refused("oc edit mhc workers"), migrated: refused("oc edit mhc workers"),
	},
	{
		line:      "annotate machinehealthchecks workers machine.openshift.io/remediation-strategy=external-baremetal",
		installed: refused("oc edit mhc workers"), migrated: refused("oc edit mhc workers"),
	},
	{line: "delete machinehealthchecks --all", installed: refused("oc delete mhc workers"), migrated: refused("oc delete mhc workers")},
}

func (c *cluster) run(t *testing.T, row command) e2e.Result {
	t.Helper()
	args := append(strings.Fields(strings.ReplaceAll(row.line, "MACHINE", c.machine)), inMachines)
	if args[0] != "get" {
		args = append(args, "--dry-run=server")
	}
	return c.Run(t, "oc", args...)
}

func (c *cluster) record(t *testing.T) {
	for _, row := range commands {
		c.before[row.line] = c.run(t, row)
		NewWithT(t).Expect(c.before[row.line]).To(And(HaveField("ExitCode", 0), HaveField("Stdout", Not(BeEmpty()))), "oc %s", row.line)
	}
}

func (c *cluster) compare(t *testing.T, expected func(command) outcome) {
	// oc would go on resolving names as it last did.
	c.OC(t, "api-resources")
	for _, row := range commands {
		t.Run(row.line, func(t *testing.T) {
			want := expected(row)
			if want == nil {
				want = Equal(c.before[row.line])
			}
			NewWithT(t).Expect(c.run(t, row)).To(want)
		})
	}
}
