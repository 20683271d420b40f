// Package upgrade_test upgrades a cluster from an older commit to the working tree.
package upgrade_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/sandbox"
	"github.com/capibridge/capibridge/test/sandbox/installer"
)

const (
	inMachines = "--namespace=" + names.MachineNamespace

	// set is a migrated MachineSet, and pool the MachineDeployment that the cluster was installed with.
	set  = "worker"
	pool = sandbox.DefaultName + "-worker"
)

// overlay gives the working tree an image and a version, as a user's kustomization does.
const overlay = `resources: [install]
images:
- {name: registry.example.com/capibridge, newName: sandbox.invalid/capibridge, newTag: 4.22.1}
patches:
- target: {kind: Deployment}
  patch: '[{"op": "add", "path": "/spec/template/spec/containers/0/env/-", "value": {"name": "RELEASE_VERSION", "value": "4.22.1"}}]'
`

type cluster struct{ *e2e.Cluster }

// The old release's oc capi prepares the cluster. The first upgrade is
// by oc apply -k and the others by the payload, and each starts where the last one ended.
func TestUpgrade(t *testing.T) {
	from := os.Getenv("UPGRADE_FROM")
	old := oldRelease(t, from, "4.22.0")
	c := cluster{e2e.Start(t, e2e.Options{
		Release:      old,
		Installation: sandbox.Installation{Method: installer.IPI, Workers: 1},
		Intercept:    true,
	})}
	if from == "" {
		c.checkObjectsFile(t)
	}
	c.AddMachineSet(t, e2e.MachineSet(set, 2))
	c.OC(t, "wait", "handover/"+set, inMachines, "--for=condition=Migratable", "--timeout="+c.Timeout.String())
	NewWithT(t).Expect(c.Run(t, filepath.Join(old.BinDir, "oc-capi"), "migrate", set)).To(HaveField("ExitCode", 0))
	c.editPool(t, from == "")
	reportedVersions := c.watchStatus(t)

	_ = t.Run("from the old release, while a set and a pool scale", c.upgradeWhileScaling) &&
		t.Run("to an operand that never becomes ready", c.upgradeToBrokenProvider) &&
		t.Run("that renames a policy, with the operator killed at each step", c.upgradeWithCrashes)
	NewWithT(t).Expect(reportedVersions()).To(HaveExactElements(Not(BeEmpty()), "4.22.1", "4.22.3"), "the versions that were ever reported")
}

func (c cluster) scale(t *testing.T, kind, name string, replicas int) {
	c.OC(t, "scale", kind, name, inMachines, fmt.Sprint("--replicas=", replicas))
}

func (c cluster) upgradeWhileScaling(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	g.Expect(os.CopyFS(filepath.Join(dir, "install"), os.DirFS(filepath.Join(e2e.Checkout(t), "config", "install")))).To(Succeed())
	g.Expect(os.WriteFile(filepath.Join(dir, "kustomization.yaml"), []byte(overlay), 0o600)).To(Succeed())
	defer c.keepsMachines(t)()
	defer c.staysGuarded(t)()
	requests, earlier := c.operatorRequests(t), c.Snapshot(t).VMs

	c.scale(t, "machineset", set, 3)
	c.scale(t, "machinedeployment", pool, 3)
	c.OC(t, "apply", "-k", dir)
	c.scale(t, "machineset", set, 4)
	c.WaitForOperator(t, "4.22.1")
	c.WaitForWorkers(t, set, 4)
	c.waitUntilPoolIsMerged(t)

	// With two sets, the machine of the older template would go.
	for _, m := range c.WaitForDeployment(t, pool, 3) {
		if _, ran := earlier[m.Name]; !ran {
			c.OC(t, "annotate", "machine.cluster.x-k8s.io", m.Name, inMachines, clusterv1.DeleteMachineAnnotation+"=")
		}
	}
	c.scale(t, "machinedeployment", pool, 2)
	c.WaitForDeployment(t, pool, 2)

	g.Expect(c.Prism.VMs()).To(HaveLen(4 + 2))
	checkAccessPrecedesPods(t, requests())
	c.checkNothingIsLeftBehind(t)
}

func (c cluster) upgradeToBrokenProvider(t *testing.T) {
	defer c.keepsMachines(t)()
	defer c.staysGuarded(t)()
	c.Install(t, brokenRelease(t, "4.22.2"))
	c.Eventually(t, "the new provider has crashed", func() error {
		if !slices.ContainsFunc(c.pods(t), func(pod corev1.Pod) bool {
			return strings.HasSuffix(pod.Spec.Containers[0].Image, ":4.22.2") && pod.Spec.Containers[0].Name == e2e.Provider &&
				len(pod.Status.ContainerStatuses) > 0 && pod.Status.ContainerStatuses[0].RestartCount > 0
		}) {
			return errors.New("it has not")
		}
		return nil
	})
	c.scale(t, "machineset", set, 5)
	c.WaitForWorkers(t, set, 5)
	g := NewWithT(t)
	g.Expect(c.OperatorAvailable(t.Context(), "4.22.1")).To(Succeed())
	g.Expect(c.OC(t, "get", "clusteroperator", "capibridge", `-o=jsonpath={.status.conditions[?(@.type=="Progressing")].message}`)).
		To(ContainSubstring("Upgrading to 4.22.2: waiting for the provider"))
}

func (c cluster) upgradeWithCrashes(t *testing.T) {
	g := NewWithT(t)
	defer c.keepsMachines(t)()
	c.plantOlderObjects(t)
	defer c.staysGuarded(t)()
	requests := c.operatorRequests(t)

	var interrupted sync.Map
	c.OnOperatorWrite(t, func(write sandbox.Write) bool {
		_, again := interrupted.LoadOrStore(write.Path, true)
		return !again && !strings.Contains(write.Path, "/namespaces/"+names.MachineNamespace+"/")
	})
	c.Install(t, sandbox.Release{Version: "4.22.3"})
	c.WaitForOperator(t, "4.22.3")
	var steps []string
	for path := range interrupted.Range {
		steps = append(steps, path.(string))
	}
	g.Expect(steps).To(ContainElements(HaveSuffix("/deployments/"+e2e.Core), HaveSuffix("/deployments/"+e2e.Provider),
		HaveSuffix("/capibridge-inventory"), HaveSuffix("/validatingadmissionpolicies/"+retiredName)))

	g.Expect(requests()).To(ContainElement("update clusterroles/" + e2e.Provider + " 200"))
	checkAccessPrecedesPods(t, requests())
	checkRetirement(t, requests())
	c.checkNothingIsLeftBehind(t)
	g.Expect(c.inventory(t).list()).NotTo(ContainElement(HaveSuffix(retiredName)))
	c.waitUntilSetIsGuardedBy(t, setGuard)

	c.scale(t, "machineset", set, 6)
	c.WaitForWorkers(t, set, 6)
}
