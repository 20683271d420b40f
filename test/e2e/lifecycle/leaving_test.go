package lifecycle_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
)

const (
	componentKinds = "prometheusrules,deployments,services,configmaps,secrets,serviceaccounts,networkpolicies,roles,rolebindings,clusterroles,clusterrolebindings," +
		"mutatingwebhookconfigurations,validatingwebhookconfigurations,validatingadmissionpolicies,validatingadmissionpolicybindings"
	operatorIsDown = "the operator is not running"
)

// commandsIn returns the shell blocks of a page of the manual, from one heading up to another, or to the end.
func commandsIn(t *testing.T, page, from, until string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(e2e.Checkout(t), "docs", page))
	g := NewWithT(t)
	g.Expect(err).NotTo(HaveOccurred())
	_, text, _ := strings.Cut(string(data), from)
	if until != "" {
		g.Expect(text).To(ContainSubstring(until))
		text, _, _ = strings.Cut(text, until)
	}
	var script strings.Builder
	for _, block := range regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(text, -1) {
		script.WriteString(block[1])
	}
	g.Expect(script.String()).NotTo(BeEmpty(), "%s has no commands under %s", page, from)
	return script.String()
}

func (c cluster) bash(t *testing.T, script string) string {
	t.Helper()
	result := c.Run(t, "bash", "-euo", "pipefail", "-c", script)
	NewWithT(t).Expect(result.ExitCode).To(BeZero(), "%s%s", result.Stdout, result.Stderr)
	return result.Stdout
}

func (c cluster) expectNoComponents(t *testing.T, moreKinds string) {
	t.Helper()
	NewWithT(t).Expect(c.OC(t, "get", "--all-namespaces", ours, "-o=name", componentKinds+moreKinds)).To(BeEmpty())
}

func (c cluster) addEmptyPool(t *testing.T) (name string) {
	c.Apply(t, c.OC(t, "capi", "generate", "pool", "--replicas=0"))
	return c.Name + "-pool"
}

func (c cluster) deletePool(t *testing.T, name string) {
	template := c.OC(t, "get", "machinedeployment", name, inMachines, "-o=jsonpath={.spec.template.spec.infrastructureRef.name}")
	c.OC(t, "delete", "machinedeployment/"+name, "nutanixmachinetemplate/"+template, inMachines, "--ignore-not-found")
}

func (c cluster) removal(t *testing.T) {
	g, pool := NewWithT(t), c.addEmptyPool(t)
	c.configure(t, `{"managementState":"Removed"}`)
	c.reports(t, "Degraded=True/RemovalRefused", "Progressing=True/RemovalPending")
	g.Expect(c.Run(t, "oc", "wait", "capibridge/cluster", "--for=condition=Progressing=False", "--timeout=0").ExitCode).NotTo(BeZero())

	// Only the pool's deletion wakes the operator here. Its next look by the clock is ten minutes away.
	c.waitUntilReconciled(t, e2e.Operator, "lifecycle")
	c.deletePool(t, pool)
	c.reports(t, "Available=True/Removed", "Progressing=False", "Degraded=False")
	c.DoctorNames(t, "Removed", "")
	c.bash(t, commandsIn(t, "upgrade-and-uninstall.md", "### Removing only the components", "### If the operator"))
	c.expectNoComponents(t, "")
	c.prints(t, "", "get", inMachines, "-o=name", "cluster-api,handovers,externalcontrolplanes,nutanixpreflights")
	g.Expect(c.OC(t, "get", "machineset", inMachines, "-o=yaml")).NotTo(Or(ContainSubstring("type: Synchronized"), ContainSubstring(names.Finalizer)))
	g.Expect(c.Instances(e2e.Core)).To(BeEmpty())
	c.WaitForWorkers(t, "worker", 1)

	c.configure(t, `{"managementState":"Managed"}`)
	c.healthy(t)
	c.migrate(t)
}

func (c cluster) uninstallFromPayload(t *testing.T) {
	g, pool := NewWithT(t), c.addEmptyPool(t)
	g.Expect(c.Run(t, "oc", "capi", "uninstall")).To(And(HaveField("ExitCode", 1), HaveField("Stderr", ContainSubstring("machinedeployment.cluster.x-k8s.io/"+pool))))
	// A pool has the handover label too, and the rollback by hand must pass it over.
	c.prints(t, pool, "get", "machinedeployments", inMachines, "-l="+names.HandoverLabel+"="+pool, "-o=jsonpath={.items[*].metadata.name}")
	removed := c.bash(t, commandsIn(t, "rollback-without-operator.md", "# Rolling back", "## 1.")+`oc get machinedeployments $NS -l "$MIGRATED" -o name`)
	g.Expect(removed).To(And(ContainSubstring("/worker\n"), Not(ContainSubstring(pool))))
	c.deletePool(t, pool)
	g.Expect(c.OC(t, "capi", "uninstall", "--dry-run")).To(ContainSubstring("machineset/worker rolled back"))
	c.prints(t, "ClusterAPI", "get", "handover", "worker", inMachines, "-o=jsonpath={.spec.target}")

	g.Expect(c.OC(t, "capi", "uninstall")).To(And(ContainSubstring("are unchanged"), ContainSubstring("stays, idle")))
	c.expectNoComponents(t, ",crds")
	g.Expect(c.OC(t, "capi", "uninstall")).To(HavePrefix("capibridge is uninstalled"))
	// A status for a later generation shows that the operator copes without the CRDs.
	c.configure(t, `{"prism":{"api":"Auto"}}`)
	c.reports(t, "Available=True/Removed", "Progressing=False", "Degraded=False")

	c.configure(t, `{"managementState":"Managed"}`)
	c.healthy(t)
	c.migrate(t)
}

func (c cluster) rollbackWithoutOperator(t *testing.T) {
	const page = "rollback-without-operator.md"
	g := NewWithT(t)
	for _, line := range []string{"status", "version", "plan --all", "migrate worker", "rollback --all", "detach worker", "uninstall"} {
		g.Expect(c.Run(t, "oc-capi", strings.Fields(line)...).Stderr).To(And(ContainSubstring(operatorIsDown), ContainSubstring(page)), line)
	}

	variables := commandsIn(t, page, "# Rolling back", "## 1.")
	g.Expect(c.bash(t, variables+commandsIn(t, page, "## 1.", "| It prints"))).To(BeEmpty())
	steps := commandsIn(t, page, "# Rolling back", "## 7.")
	c.bash(t, steps)
	c.bash(t, steps)
	for _, machine := range c.WaitForWorkers(t, "worker", 1) {
		g.Expect(machine.Finalizers).To(ConsistOf(mapiv1beta1.MachineFinalizer))
		g.Expect(machine.Annotations).NotTo(HaveKey(names.MAPIExcludeDrainAnnotation))
	}

	c.bash(t, variables+commandsIn(t, page, "## 7.", ""))
	g.Expect(c.OC(t, "capi", "uninstall")).To(ContainSubstring("capibridge is uninstalled"))
	c.expectNoComponents(t, ",crds")
}

// machineAPIIsInControl replaces the one VM that every step before has kept. The invariants watch for its drain.
func (c cluster) machineAPIIsInControl(t *testing.T) {
	g, old := NewWithT(t), c.WaitForWorkers(t, "worker", 1)[0]
	c.OC(t, "delete", "machine", old.Name, inMachines)
	replacement := c.WaitForWorkers(t, "worker", 1)[0]
	g.Expect(c.Snapshot(t).VMs).To(And(HaveKey(replacement.Name), Not(HaveKey(old.Name))))
}
