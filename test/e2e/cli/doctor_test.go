package cli_test

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
)

const inMachines = "--namespace=" + names.MachineNamespace

// doctorWatchesScaling looks as often as it can while a pool and a migrated set gain a machine each, and lose it.
func doctorWatchesScaling(t *testing.T, c *e2e.Cluster) {
	c.DoctorFinds(t)
	for _, replicas := range []int{2, 1} {
		c.OC(t, "scale", inMachines, "machinedeployment/"+prefix+"edge", "machineset/"+prefix+"app", "--replicas="+strconv.Itoa(replicas))
		c.Eventually(t, "both have scaled", func() error {
			NewWithT(t).Expect(c.Doctor(t).Problems).To(BeEmpty())
			_, poolErr := c.ReadyClusterAPIMachines(t.Context(), map[string]string{clusterv1.MachineDeploymentNameLabel: prefix + "edge"}, replicas)
			_, setErr := c.ReadyWorkers(t.Context(), prefix+"app", replicas)
			return errors.Join(poolErr, setErr)
		})
	}
}

// doctorFindsFaults makes them all at once, so that their waits overlap. It leaves the cluster broken.
func doctorFindsFaults(t *testing.T, c *e2e.Cluster) {
	g := NewWithT(t)
	workers := c.WaitForDeployment(t, prefix+"worker", 3)
	uuid := strings.TrimPrefix(workers[0].Spec.ProviderID, "nutanix://")
	c.Prism.PowerOff(uuid)
	// A new process looks at every VM, which saves waiting a minute for the next look.
	c.Kill(t, e2e.Provider)
	c.SetNodeReady(t, workers[1].Name, false)
	c.OC(t, "patch", "machineset", prefix+"app", inMachines, "--type=merge", "-p", `{"spec":{"template":{"spec":{"providerSpec":{"value":{"memory":"8Gi"}}}}}}`)
	c.Apply(t, c.OC(t, "capi", "generate", "typo", "--replicas=1", "--os-image=no-such-image"))
	c.OC(t, "patch", "machinedeployment", prefix+"edge", inMachines, "--type=merge", "-p", `{"spec":{"template":{"spec":{"bootstrap":{"dataSecretName":"no-such-secret"}}}}}`)

	found := c.DoctorFinds(t, "ConversionFailed", "InvalidSpec", "WaitingForBootstrapData", "VMPoweredOff", "NodeNotReady")
	g.Expect(found.Problems).To(ContainElement(And(HaveField("Code", "VMPoweredOff"), HaveField("Objects", ConsistOf("machine/"+workers[0].Name)))))
	t.Log("\n" + c.Run(t, "oc-capi", "doctor").Stdout)

	t.Log("Someone who may read only capibridge's own kinds still sees those, and gets a bundle that says what it lacks.")
	c.OC(t, "create", "clusterrolebinding", "helper", "--clusterrole=capibridge-reader", "--user=helper")
	c.Eventually(t, "the binding holds", func() error {
		if got := c.Run(t, "oc", "auth", "can-i", "list", "nodes", "--as=helper"); got.ExitCode != 0 {
			return errors.New(got.Stdout)
		}
		return nil
	})
	bundle := filepath.Join(t.TempDir(), "bundle.tar.gz")
	g.Expect(c.Doctor(t, "--as=helper", "--bundle", bundle).Problems).To(ContainElements(HaveField("Code", "ReadForbidden"), HaveField("Code", "VMPoweredOff")))
	g.Expect(os.Stat(bundle)).To(HaveField("Mode()", os.FileMode(0o600)))
	contents := c.Run(t, "tar", "-xzOf", bundle).Stdout
	g.Expect(contents).To(And(ContainSubstring("kind: Handover"), ContainSubstring(uuid), ContainSubstring(`cannot list resource "pods"`)))
	c.Invariants.Scan("the bundle", contents)
}
