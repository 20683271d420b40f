package cli_test

import (
	"errors"
	"strconv"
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
	c.SetNodeReady(t, workers[1].Name, false)
	c.OC(t, "patch", "machineset", prefix+"app", inMachines, "--type=merge", "-p", `{"spec":{"template":{"spec":{"providerSpec":{"value":{"memory":"8Gi"}}}}}}`)
	c.Apply(t, c.OC(t, "capi", "generate", "typo", "--replicas=1", "--os-image=no-such-image"))
	c.OC(t, "patch", "machinedeployment", prefix+"edge", inMachines, "--type=merge", "-p", `{"spec":{"template":{"spec":{"bootstrap":{"dataSecretName":"no-such-secret"}}}}}`)

	found := c.DoctorFinds(t, "ConversionFailed", "InvalidSpec", "WaitingForBootstrapData", "NodeNotReady")
	g.Expect(found.Problems).To(ContainElement(And(HaveField("Code", "NodeNotReady"), HaveField("Objects", ConsistOf("machine/"+workers[1].Name)))))
}
