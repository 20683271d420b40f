package clusterctl

import (
	"encoding/base64"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox"
	"github.com/capibridge/capibridge/test/sandbox/guest"
	"github.com/capibridge/capibridge/test/sandbox/tools"
)

const (
	providerVersion = "v0.1.0"
	// coreVersion need only be in the release series of core's own metadata.
	coreVersion = "v1.14.2"
)

var encode = base64.StdEncoding.EncodeToString

// management is a cluster with no operator, set up by clusterctl.
type management struct {
	*e2e.Cluster
	repository string
}

// newManagement lays out a local repository as docs/clusterctl.md says to, with
// core beside the provider so that nothing is downloaded.
func newManagement(t *testing.T, options e2e.Options) management {
	options.Bare = true
	g, m := NewWithT(t), management{e2e.Start(t, options), t.TempDir()}
	g.Expect(os.CopyFS(m.path("infrastructure-capibridge", providerVersion), os.DirFS(filepath.Join(e2e.Checkout(t), "config", "clusterctl")))).To(Succeed())

	objects, err := m.UpstreamCore(t.Context())
	g.Expect(err).NotTo(HaveOccurred())
	var core []byte
	for _, object := range objects {
		document, err := yaml.Marshal(object)
		g.Expect(err).NotTo(HaveOccurred())
		core = fmt.Appendf(core, "---\n%s", document)
	}
	module, err := tools.ModuleDir(t.Context(), e2e.Checkout(t), "sigs.k8s.io/cluster-api")
	g.Expect(err).NotTo(HaveOccurred())
	metadata, err := os.ReadFile(filepath.Join(module, "metadata.yaml"))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(os.MkdirAll(m.path("cluster-api", coreVersion), 0o755)).To(Succeed())
	g.Expect(os.WriteFile(m.path("cluster-api", coreVersion, "core-components.yaml"), core, 0o644)).To(Succeed())
	g.Expect(os.WriteFile(m.path("cluster-api", coreVersion, "metadata.yaml"), metadata, 0o644)).To(Succeed())

	m.OC(t, "apply", "-f", filepath.Join(e2e.Checkout(t), "test/e2e/clusterctl/testdata/cert-manager-api.yaml"))
	return m
}

func (m management) path(parts ...string) string {
	return filepath.Join(append([]string{m.repository}, parts...)...)
}

func (m management) clusterctl(t *testing.T, variables map[string]any, args ...string) string {
	t.Helper()
	config := map[string]any{
		"overridesFolder": m.path("overrides"),
		"cert-manager":    map[string]any{"externallyProvisioned": true, "url": m.path("cert-manager", "v1.0.0", "absent.yaml")},
		"providers": []map[string]string{
			{"name": "cluster-api", "type": "CoreProvider", "url": m.path("cluster-api", coreVersion, "core-components.yaml")},
			{"name": "capibridge", "type": "InfrastructureProvider", "url": m.path("infrastructure-capibridge", providerVersion, "infrastructure-components.yaml")},
		},
	}
	maps.Copy(config, variables)
	data, err := yaml.Marshal(config)
	g := NewWithT(t)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(os.WriteFile(m.path("clusterctl.yaml"), data, 0o600)).To(Succeed())
	result := m.Run(t, "clusterctl", append(args, "--config", m.path("clusterctl.yaml"))...)
	g.Expect(result.ExitCode).To(BeZero(), "clusterctl %v:\n%s%s", args, result.Stdout, result.Stderr)
	return result.Stdout
}

func (m management) init(t *testing.T, flags ...string) {
	m.clusterctl(t, map[string]any{"CAPIBRIDGE_IMAGE": "registry.example.com/capibridge:test"}, append([]string{
		"init", "--core", "cluster-api:" + coreVersion, "--bootstrap", "-", "--control-plane", "-", "--infrastructure", "capibridge:" + providerVersion,
	}, flags...)...)
	m.WaitForComponent(t, e2e.Provider)
}

// waitForMachines waits until a namespace has just n Machines, all in one of
// some phases and with an address, and returns their provider IDs by name.
func (m management) waitForMachines(t *testing.T, namespace string, n int, phases ...clusterv1.MachinePhase) (ids map[string]string) {
	t.Helper()
	m.Eventually(t, fmt.Sprintf("%s has %d Machines that are %s", namespace, n, phases), func() error {
		var list clusterv1.MachineList
		if err := m.Client.List(t.Context(), &list, client.InNamespace(namespace)); err != nil {
			return err
		}
		ids = map[string]string{}
		for _, machine := range list.Items {
			if !slices.Contains(phases, machine.Status.GetTypedPhase()) || len(machine.Status.Addresses) == 0 {
				return fmt.Errorf("%s is %s: %v", machine.Name, machine.Status.Phase, machine.Status.Conditions)
			}
			ids[machine.Name] = machine.Spec.ProviderID
		}
		if len(ids) != n {
			return fmt.Errorf("it has %d", len(ids))
		}
		return nil
	})
	return ids
}

func (m management) controlPlaneInitialized(t *testing.T, namespace string) error {
	var list clusterv1.ClusterList
	if err := m.Client.List(t.Context(), &list, client.InNamespace(namespace)); err != nil {
		return err
	}
	if conditions := list.Items[0].Status.Conditions; !meta.IsStatusConditionTrue(conditions, clusterv1.ClusterControlPlaneInitializedCondition) {
		return fmt.Errorf("%v", conditions)
	}
	return nil
}

// connect gives core the kubeconfig of a workload cluster. If that came later
// than the Cluster, core would take 30 seconds to try again.
func (m management) connect(t *testing.T, namespace, cluster string, workload management) {
	kubeconfig, err := os.ReadFile(workload.Kubeconfig())
	g := NewWithT(t)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(m.Client.Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: cluster + "-kubeconfig", Labels: map[string]string{clusterv1.ClusterNameLabel: cluster}},
		Data:       map[string][]byte{"value": kubeconfig},
	})).To(Succeed())
}

// join registers the Nodes of some machines, since no guest joins a bare cluster.
func (m management) join(t *testing.T, ids map[string]string) {
	for name, id := range ids {
		node := guest.ControlPlaneNode(name, m.vm(t, name).Addresses[0])
		node.Labels, node.Spec.ProviderID = nil, id
		NewWithT(t).Expect(client.IgnoreAlreadyExists(m.Client.Create(t.Context(), node))).To(Succeed())
	}
}

func (m management) vms(prefix string) (vms []prismsim.VM) {
	for _, vm := range m.Prism.VMs() {
		if strings.HasPrefix(vm.Name, prefix) {
			vms = append(vms, vm)
		}
	}
	return vms
}

func (m management) vm(t *testing.T, name string) prismsim.VM {
	t.Helper()
	vms := m.vms(name)
	NewWithT(t).Expect(vms).To(HaveLen(1), name)
	return vms[0]
}

func credentials() string { return encode(sandbox.CredentialsSecret("", "").Data["credentials"]) }
