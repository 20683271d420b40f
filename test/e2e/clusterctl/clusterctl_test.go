// Package clusterctl tests the provider with no operator, through Cluster API's own tool.
package clusterctl

import (
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/template"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox"
)

const (
	installed, installerNamespace = "ipi-x7k2p", "openshift-cluster-api-guests"
	generated, generatedNamespace = "demo", "default"
)

// Two clusters start from a temporary management cluster, one as the installer
// would describe it and one from the template. Their objects then move to the
// cluster that their Nodes joined.
func TestTemporaryManagementClusterThenMove(t *testing.T) {
	temporary := newManagement(t, e2e.Options{PrismProfile: prismsim.Fast})
	permanent := newManagement(t, e2e.Options{SharePrismWith: temporary.Sandbox})
	prism := temporary.Prism
	machines := map[string]map[string]string{}
	var manifest string
	step := func(name string, run func(*testing.T, *WithT)) {
		if !t.Run(name, func(t *testing.T) { run(t, NewWithT(t)) }) {
			t.FailNow()
		}
	}

	step("clusterctl installs the provider", func(t *testing.T, g *WithT) {
		temporary.OC(t, "apply", "-f", filepath.Join(e2e.Checkout(t), "test/e2e/clusterctl/testdata/standins.yaml"))
		temporary.init(t)
		permanent.init(t, "--target-namespace", "capi-system")
		g.Expect(temporary.OC(t, "get", "providers", "-n", "capibridge-system")).To(ContainSubstring("infrastructure-capibridge"))
	})

	step("the installer's objects make its VMs", func(t *testing.T, g *WithT) {
		prism.AddCategory("kubernetes-io-cluster-"+installed, "owned")
		prism.AddImage(prismsim.Image{Name: installed + "-rhcos"})
		iso := prism.AddImage(prismsim.Image{Name: installed + "-bootstrap-ign.iso", Type: prismsim.ISOImage})
		var objects strings.Builder
		g.Expect(template.Must(template.ParseFiles("testdata/installer.yaml.tmpl")).Execute(&objects, map[string]any{
			"Name": installed, "Namespace": installerNamespace, "Prism": temporary.PrismServer, "Credentials": credentials(),
			"Element": sandbox.DefaultElementUUID, "Subnet": sandbox.DefaultSubnetUUID, "Ignition": sandbox.IgnitionUserData("master"),
			"Machines": []string{"bootstrap", "master-0", "master-1", "master-2"},
		})).To(Succeed())
		temporary.OC(t, "create", "namespace", installerNamespace)
		temporary.connect(t, installerNamespace, installed, permanent)
		temporary.Apply(t, objects.String())

		// The installer waits for no more than this: no Node has joined yet.
		for name, id := range temporary.waitForMachines(t, installerNamespace, 4, clusterv1.MachinePhaseProvisioned) {
			vm := temporary.vm(t, name)
			g.Expect(id).To(Equal("nutanix://" + vm.UUID))
			g.Expect(vm.PowerState).To(Equal(prismsim.PowerOn))
			g.Expect(vm.Settings.BootType).To(Equal("UEFI"))
			g.Expect(vm.Settings.Categories).To(HaveKeyWithValue("kubernetes-io-cluster-"+installed, []string{"owned"}))
			if name == installed+"-bootstrap" {
				g.Expect(vm.Settings.Disks).To(ContainElement(And(HaveField("Type", "CDROM"), HaveField("ImageUUID", iso.UUID))))
				g.Expect(vm.UserData).To(BeEmpty(), "a second config drive would hide the ISO's")
			} else {
				g.Expect(string(vm.UserData)).To(And(ContainSubstring("/config/master"), ContainSubstring("/etc/hostname")))
			}
		}
	})

	step("the cluster template makes its VMs", func(t *testing.T, g *WithT) {
		variables := map[string]any{
			"NUTANIX_ENDPOINT": temporary.PrismServer.Host, "NUTANIX_CREDENTIALS_B64": credentials(),
			"NUTANIX_PRISM_ELEMENT_NAME": sandbox.DefaultElementName, "NUTANIX_SUBNET_NAME": sandbox.DefaultSubnetName,
			"NUTANIX_IMAGE_NAME": installed + "-rhcos", "NUTANIX_BOOTSTRAP_ISO_NAME": installed + "-bootstrap-ign.iso",
			"MASTER_IGNITION_B64": encode(sandbox.IgnitionUserData("master")), "WORKER_IGNITION_B64": encode(sandbox.IgnitionUserData("worker")),
			"CONTROL_PLANE_ENDPOINT_HOST": "api.example.com",
		}
		generate := func() string {
			return temporary.clusterctl(t, variables, "generate", "cluster", generated, "--target-namespace", generatedNamespace, "--worker-machine-count", "1")
		}
		// Every other variable has a default.
		temporary.Apply(t, generate(), "--dry-run=server")

		variables["NUTANIX_PORT"], variables["NUTANIX_TRUST_BUNDLE_B64"] = temporary.PrismServer.Port, encode(temporary.PrismServer.CAPEM)
		temporary.connect(t, generatedNamespace, generated, permanent)
		manifest = generate()
		temporary.Apply(t, manifest)
		temporary.waitForMachines(t, generatedNamespace, 5, clusterv1.MachinePhaseProvisioned)
		g.Expect(temporary.vms(generated)).To(HaveEach(HaveField("Settings.Categories", HaveKey("kubernetes-io-cluster-"+generated))))
		g.Expect(string(temporary.vm(t, generated+"-worker").UserData)).To(ContainSubstring("/config/worker"))
	})

	step("the bootstrap VMs are removed", func(t *testing.T, g *WithT) {
		want := slices.DeleteFunc(prism.VMs(), func(vm prismsim.VM) bool { return strings.HasSuffix(vm.Name, "-bootstrap") })
		temporary.OC(t, "delete", "machine", "-n", generatedNamespace, generated+"-bootstrap", "--wait=false")
		temporary.OC(t, "delete", "machine", "-n", installerNamespace, installed+"-bootstrap", "--wait=false")
		machines[installerNamespace] = temporary.waitForMachines(t, installerNamespace, 3, clusterv1.MachinePhaseProvisioned)
		machines[generatedNamespace] = temporary.waitForMachines(t, generatedNamespace, 4, clusterv1.MachinePhaseProvisioned)
		g.Expect(prism.VMs()).To(Equal(want))
	})

	step("clusterctl move touches no VM", func(t *testing.T, g *WithT) {
		for namespace, ids := range machines {
			permanent.join(t, ids)
			// Core watches Nodes only once it has found a control-plane one.
			temporary.OC(t, "annotate", "machines", "--all", "-n", namespace, "example.com/joined=true")
		}
		vms, writes := prism.VMs(), len(prism.Writes())
		for namespace, ids := range machines {
			temporary.waitForMachines(t, namespace, len(ids), clusterv1.MachinePhaseRunning)
			temporary.Eventually(t, "the control plane is initialized", func() error { return temporary.controlPlaneInitialized(t, namespace) })
			temporary.clusterctl(t, nil, "move", "--namespace", namespace, "--to-kubeconfig", permanent.Kubeconfig())
		}
		for namespace, ids := range machines {
			g.Expect(permanent.waitForMachines(t, namespace, len(ids), clusterv1.MachinePhaseRunning)).To(Equal(ids))
		}
		// The installer labels none of its Secrets for a move.
		permanent.OC(t, "get", "secrets", "-n", installerNamespace, "nutanix-credentials", installed+"-master-0")
		g.Expect(temporary.OC(t, "get", "clusters,machines,nutanixclusters,nutanixmachines", "-A", "-o", "name")).To(BeEmpty())
		g.Expect(prism.Writes()[writes:]).To(BeEmpty())
		g.Expect(prism.VMs()).To(Equal(vms))
	})

	step("a ClusterClass makes a cluster on the default Prism Central", func(t *testing.T, g *WithT) {
		temporary.clusterClass(t, g, permanent, installed+"-rhcos")
	})

	step("the second cluster carries on", func(t *testing.T, g *WithT) {
		temporary.Stop(t, e2e.Provider)
		kept := permanent.vms(installed)
		permanent.OC(t, "scale", "machinedeployment", generated+"-worker", "-n", generatedNamespace, "--replicas=2")
		permanent.join(t, permanent.waitForMachines(t, generatedNamespace, 5, clusterv1.MachinePhaseProvisioned, clusterv1.MachinePhaseRunning))
		grown := permanent.waitForMachines(t, generatedNamespace, 5, clusterv1.MachinePhaseRunning)
		g.Expect(slices.Collect(maps.Values(grown))).To(ContainElements(slices.Collect(maps.Values(machines[generatedNamespace]))))
		g.Expect(permanent.vms(generated)).To(HaveLen(5))

		// These Nodes are in the provider's own cluster, so their VMs would wait for a drain.
		permanent.OC(t, "annotate", "machines", "--all", "-n", generatedNamespace, clusterv1.ExcludeNodeDrainingAnnotation+"=")
		// The Secrets and the NutanixCluster come first in the manifest, and must outlast the VMs.
		file := filepath.Join(t.TempDir(), "cluster.yaml")
		g.Expect(os.WriteFile(file, []byte(manifest), 0o600)).To(Succeed())
		permanent.OC(t, "delete", "-f", file, "--ignore-not-found", "--timeout=90s")
		g.Expect(prism.VMs()).To(Equal(kept))
	})
}
