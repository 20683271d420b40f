package lifecycle_test

import (
	"regexp"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/sandbox"
	"github.com/capibridge/capibridge/test/sandbox/guest"
)

// cloudControllerWithoutCredentials is how the Agent-based installer leaves a cluster.
func (c cluster) cloudControllerWithoutCredentials(t *testing.T) {
	g, secret := NewWithT(t), sandbox.CredentialsSecret(guest.CloudControllerNamespace, guest.CloudControllerSecret)
	withoutNode := func() string {
		return regexp.MustCompile(`(?m)^capibridge_machine_without_node_seconds.*`).FindString(c.Metrics(t, e2e.Operator))
	}
	g.Expect(c.Client.Delete(t.Context(), secret)).To(Succeed())
	c.OC(t, "scale", "machineset", "spare", inMachines, "--replicas=1")
	g.Eventually(withoutNode, c.Timeout, "500ms").Should(ContainSubstring(`reason="NodeUninitialized"`))
	c.DoctorNames(t, "NodeUninitialized", "")

	g.Expect(c.Client.Create(t.Context(), secret)).To(Succeed())
	c.WaitForWorkers(t, "spare", 1)
	g.Eventually(withoutNode, c.Timeout, "500ms").Should(BeEmpty())
	c.OC(t, "scale", "machineset", "spare", inMachines, "--replicas=0")
	c.WaitForWorkers(t, "spare", 0)
}
