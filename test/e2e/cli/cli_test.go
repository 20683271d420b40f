// Package cli_test applies what oc capi prints, and the examples, to a real API server with Cluster API's webhooks.
package cli_test

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox"
)

const prefix = sandbox.DefaultName + "-"

func TestCommandLine(t *testing.T) {
	g, root := NewWithT(t), e2e.Checkout(t)
	inputs, examples := filepath.Join(root, "test/inputs"), filepath.Join(root, "examples")
	var samples e2e.Options
	g.Expect(samples.ReadFiles(inputs)).To(Succeed())
	c := e2e.Start(t, e2e.Options{Infrastructure: samples.Infrastructure})
	for _, set := range samples.MachineSets {
		config, err := sandbox.ProviderSpec(&set.Spec.Template.Spec)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(c.Sandbox.Stock(t.Context(), config, set.Spec.Template.Labels)).To(Succeed())
	}

	// Everything is applied first, so that the machines come up together.
	c.Apply(t, c.OC(t, "capi", "convert", "-f", inputs), "--validate=strict")
	c.OC(t, "apply", "--validate=strict", "-f", filepath.Join(examples, "manifests"))
	c.Apply(t, c.OC(t, "capi", "generate", "-f", filepath.Join(examples, "pools/infra.yaml"), "-o", "json"), "--validate=strict")

	t.Run("converted sets give Ready Nodes", func(t *testing.T) {
		g := NewWithT(t)
		c.WaitForDeployment(t, prefix+"worker", 3)
		c.WaitForDeployment(t, prefix+"worker-1", 0)
		expectNodes(t, c, "storage", 2, "node.ocs.openshift.io/storage", "node-role.kubernetes.io/infra", "cluster.ocs.openshift.io/openshift-storage")
		g.Expect(vmOf(t, c, "worker-0", 2).ClusterName).To(Equal("element-a"))
		g.Expect(vmOf(t, c, "win", 1).UserData).To(Equal(sandbox.WindowsUserData()))
		g.Expect(vmOf(t, c, "gpu", 1).Settings).To(And(HaveField("BootType", "SECURE_BOOT"), HaveField("GPUs", HaveLen(2))))
	})

	t.Run("a failure domain wins over the inline Element", func(t *testing.T) {
		c.OC(t, "scale", "machinedeployment", prefix+"worker-1", "-n", "openshift-machine-api", "--replicas=1")
		NewWithT(t).Expect(vmOf(t, c, "worker-1", 1).ClusterName).NotTo(Equal("element-a"))
	})

	t.Run("every example works", func(t *testing.T) {
		g := NewWithT(t)
		g.Expect(fs.Glob(os.DirFS(examples), "*/*")).To(ConsistOf(
			"manifests/capibridge.yaml", "manifests/cluster-api-machineset.yaml", "manifests/machinedeployment.yaml",
			"manifests/migrated-machineset.yaml", "pools/infra.yaml", "install/install-config.yaml",
		), "a new example needs a check here")
		g.Expect(fs.Glob(os.DirFS(examples), "*.*")).To(BeEmpty())

		c.WaitForDeployment(t, prefix+"edge", 1)
		expectNodes(t, c, "web", 1, "example.com/tier", "node-role.kubernetes.io/web", "example.com/tier")
		expectNodes(t, c, "infra", 2, "node-role.kubernetes.io/infra", "node-role.kubernetes.io/infra", "example.com/tier")
		c.WaitForDeployment(t, prefix+"app", 1)
		c.WaitForWorkers(t, prefix+"app", 1)
		c.OC(t, "scale", "machineset.cluster.x-k8s.io", prefix+"batch", "-n", "openshift-machine-api", "--replicas=2")
		c.Eventually(t, "the bare MachineSet has two workers", func() error {
			_, err := c.ReadyClusterAPIMachines(t.Context(), map[string]string{clusterv1.MachineSetNameLabel: prefix + "batch"}, 2)
			return err
		})

		dir := t.TempDir()
		c.OC(t, "capi", "install", "agent", "--dir", dir, "--image", "registry.example.com/capibridge:v1", "--workers", "3",
			"--install-config", filepath.Join(examples, "install/install-config.yaml"))
		c.OC(t, "apply", "--dry-run=server", "--validate=strict", "-f", filepath.Join(dir, "openshift/99_capibridge_zz_config.yaml"))
	})

	t.Run("status lists every kind of set", func(t *testing.T) {
		status := c.OC(t, "capi", "status")
		t.Log("\n" + status + c.OC(t, "capi", "status", prefix+"app", "-o", "wide"))
		for _, row := range []string{`machineset/\S+-app +ClusterAPI +1 +1 +1 +0`, `machineset/\S+-batch +ClusterAPI +2 +2 +2 +0`, `machinedeployment/\S+-worker +ClusterAPI +3 +3 +3 +0`} {
			NewWithT(t).Expect(status).To(MatchRegexp(row))
		}
	})

	t.Run("generating a pool again changes only what is given", func(t *testing.T) {
		g, key := NewWithT(t), client.ObjectKey{Namespace: names.MachineNamespace, Name: prefix + "infra"}
		c.OC(t, "scale", "machinedeployment", key.Name, "-n", key.Namespace, "--replicas=4")
		c.OC(t, "patch", "machinedeployment", key.Name, "-n", key.Namespace, "--type=merge",
			"-p", `{"spec": {"template": {"spec": {"deletion": {"nodeDrainTimeoutSeconds": 600}}}}}`)
		machines := c.WaitForDeployment(t, key.Name, 4)
		before := &clusterv1.MachineDeployment{}
		g.Expect(c.Client.Get(t.Context(), key, before)).To(Succeed())

		for i, flags := range [][]string{nil, nil, {"--server-side"}, {"--server-side", "--force-conflicts", "--field-manager=git"}} {
			memory := fmt.Sprintf("%dGi", 40+i)
			c.Apply(t, c.OC(t, "capi", "generate", "infra", "--memory", memory), append(flags, "--validate=strict")...)
			after := &clusterv1.MachineDeployment{}
			g.Expect(c.Client.Get(t.Context(), key, after)).To(Succeed())
			ref := after.Spec.Template.Spec.InfrastructureRef
			g.Expect(c.OC(t, "get", "nutanixmachinetemplate", ref.Name, "-n", key.Namespace,
				"-o", "jsonpath={.spec.template.spec['memorySize','vcpuSockets']}")).To(Equal(memory + " 8"))
			before.Spec.Template.Spec.InfrastructureRef = ref
			g.Expect(after.Spec).To(Equal(before.Spec), "%v", flags)
		}
		c.Eventually(t, "Cluster API has seen the change", func() error {
			md := &clusterv1.MachineDeployment{}
			if err := c.Client.Get(t.Context(), key, md); err != nil || md.Status.ObservedGeneration == md.Generation {
				return err
			}
			return fmt.Errorf("it is at generation %d of %d", md.Status.ObservedGeneration, md.Generation)
		})
		now := c.WaitForDeployment(t, key.Name, 4)
		for _, machine := range machines {
			g.Expect(now).To(ContainElement(HaveField("Spec.ProviderID", machine.Spec.ProviderID)))
		}
		expectNodes(t, c, "infra", 4, "node-role.kubernetes.io/infra", "node-role.kubernetes.io/infra", "example.com/tier")

		g.Expect(c.Run(t, "oc-capi", "generate", "app").Stderr).To(ContainSubstring("oc capi detach " + prefix + "app"))
		g.Expect(c.OC(t, "capi", "generate", "edge", "--memory", "20Gi")).To(ContainSubstring("replicas: 1\n"), "a pool that the operator created")
	})

	t.Run("offline output only creates a pool", func(t *testing.T) {
		g := NewWithT(t)
		offline := func(args ...string) string {
			return c.OC(t, append([]string{"capi", "generate", "-f", filepath.Join(inputs, "infrastructure.yaml"), "--failure-domain", "rack-a"}, args...)...)
		}
		for _, flags := range [][]string{nil, {"--server-side", "--force-conflicts"}} {
			args := append([]string{"apply", "--dry-run=server", "-f", "-"}, flags...)
			g.Expect(c.RunWithInput(t, offline("infra"), "oc", args...).Stderr).To(ContainSubstring("generated offline"))
		}
		first := offline("spare", "--replicas", "0")
		c.Apply(t, first)
		c.Apply(t, first)
		g.Expect(c.RunWithInput(t, offline("spare"), "oc", "apply", "-f", "-").Stderr).To(ContainSubstring("generated offline"))
		c.Apply(t, c.OC(t, "capi", "generate", "spare", "--memory", "20Gi"))
		last := filepath.Join(t.TempDir(), "spare.yaml")
		g.Expect(os.WriteFile(last, []byte(first), 0o600)).To(Succeed())
		c.Apply(t, offline("spare", "--replicas", "0", "--overwrite", "-f", last))
	})

	t.Run("a script takes a pool to the Machine API and back", func(t *testing.T) { scriptAPool(t, c, prefix+"storage") })

	t.Run("oc completes the names of sets", func(t *testing.T) {
		g, dir := NewWithT(t), t.TempDir()
		script := `ln -s "$(command -v oc-capi)" "$1/oc_complete-capi" && PATH="$1:$PATH" oc __complete capi rollback ""`
		g.Expect(c.Run(t, "sh", "-c", script, "sh", dir).Stdout).To(HavePrefix(prefix + "app\tClusterAPI\n"))
	})

	t.Run("doctor finds nothing wrong with scaling", func(t *testing.T) { doctorWatchesScaling(t, c) })
	t.Run("doctor names each fault once", func(t *testing.T) { doctorFindsFaults(t, c) })
}

func vmOf(t *testing.T, c *e2e.Cluster, pool string, machines int) prismsim.VM {
	t.Helper()
	vm, ok := c.Prism.VM(strings.TrimPrefix(c.WaitForDeployment(t, prefix+pool, machines)[0].Spec.ProviderID, "nutanix://"))
	NewWithT(t).Expect(ok).To(BeTrue())
	return vm
}

func expectNodes(t *testing.T, c *e2e.Cluster, pool string, n int, taint string, labels ...string) {
	t.Helper()
	for _, machine := range c.WaitForDeployment(t, prefix+pool, n) {
		c.Eventually(t, machine.Name+"'s Node has its labels and its taint", func() error {
			node := &corev1.Node{}
			if err := c.Client.Get(t.Context(), client.ObjectKey{Name: machine.Status.NodeRef.Name}, node); err != nil {
				return err
			}
			for _, label := range labels {
				if _, ok := node.Labels[label]; !ok {
					return fmt.Errorf("no label %s", label)
				}
			}
			for _, have := range node.Spec.Taints {
				if have.Key == taint {
					return nil
				}
			}
			return fmt.Errorf("no taint %s", taint)
		})
	}
}
