package command

import (
	"crypto/rand"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/input"
)

const (
	image         = "registry.example.com/capibridge:v1"
	password      = "change-me"
	configFile    = "openshift/99_capibridge_zz_config.yaml"
	machineSetDir = "openshift/99_openshift-cluster-api_worker-machineset-"
	elementA      = "00061a2b-3c4d-d5e6-0f70-ac1f6b3d9e01"
	subnetA       = "7d1f0c52-9a34-4be1-8c07-52e6a1b0c301"
	containerA    = "3e9a64d0-52b8-4f13-9d6c-8a07c1f25b77"
	containerB    = "3e9a64d0-52b8-4f13-9d6c-8a07c1f25b78"
)

// directory is an install directory.
type directory struct {
	Gomega
	t    *testing.T
	path string
}

func newDirectory(t *testing.T, files map[string]string) directory {
	d := directory{NewWithT(t), t, t.TempDir()}
	for name, text := range files {
		write(t, filepath.Join(d.path, name), text)
	}
	return d
}

func (d directory) files() map[string]string {
	out := map[string]string{}
	d.Expect(fs.WalkDir(os.DirFS(d.path), ".", func(name string, entry fs.DirEntry, err error) error {
		if out[name] = ""; err == nil && !entry.IsDir() {
			out[name] = read(d.t, filepath.Join(d.path, name))
		}
		return err
	})).To(Succeed())
	return out
}

// install also checks what every method promises.
func (d directory) install(method string, args ...string) result {
	args = append([]string{"install", method, "--dir", d.path, "--image", image}, args...)
	before := d.files()
	dry := offline("", append(args, "--dry-run")...)
	d.Expect(d.files()).To(Equal(before), "a dry run writes nothing")

	got := offline("", args...)
	after := d.files()
	if !strings.Contains(got.err, "uploading ") {
		d.Expect(dry.code).To(Equal(got.code), "a dry run makes the same checks")
	}
	d.Expect(got.out + got.err).NotTo(ContainSubstring(password))
	if got.code != 0 {
		d.Expect(got.out).To(BeEmpty())
		d.Expect(after).To(Equal(before), "an error writes nothing")
		return got
	}
	for name, text := range after {
		if text != before[name] {
			d.Expect(text).NotTo(ContainSubstring(password))
			d.Expect(new(input.Reader).Parse(name, []byte(text))).To(HaveLen(1), "the installer reads one object from a file")
		}
	}
	d.Expect(offline("", args...).code).To(BeZero())
	d.Expect(d.files()).To(Equal(after), "a second run changes nothing")
	return got
}

func (d directory) spec(file string) bridgev1.CAPIBridgeSpec {
	var config bridgev1.CAPIBridge
	d.Expect(yaml.UnmarshalStrict([]byte(d.files()[file]), &config)).To(Succeed())
	d.Expect(config.Name).To(Equal("cluster"))
	return config.Spec
}

func exampleConfig(t *testing.T, replacements ...string) string {
	return strings.NewReplacer(replacements...).Replace(read(t, "../../../../examples/install/install-config.yaml"))
}

func ipiFiles(t *testing.T) map[string]string {
	zones := strings.Split(read(t, inputs+"zones.yaml"), "---\n")
	secret := "{apiVersion: v1, kind: Secret, metadata: {name: %s, namespace: openshift-machine-api}, stringData: {a: " + password + "}}"
	return map[string]string{
		"manifests/cluster-infrastructure-02-config.yml":                  read(t, inputs+"infrastructure.yaml"),
		"manifests/openshift-machine-api-nutanix-credentials.yaml":        fmt.Sprintf(secret, "nutanix-credentials"),
		"openshift/99_openshift-cluster-api_worker-user-data-secret.yaml": fmt.Sprintf(secret, "worker-user-data"),
		"openshift/99_openshift-cluster-api_master-machines-0.yaml":       "{apiVersion: machine.openshift.io/v1beta1, kind: Machine, metadata: {name: master-0}}",
		machineSetDir + "0.yaml":                                          zones[0],
		machineSetDir + "1.yaml":                                          zones[1],
	}
}

func TestInstallIPIReplacesTheMachineSets(t *testing.T) {
	files := ipiFiles(t)
	files["openshift/gpu.yaml"] = strings.Replace(read(t, inputs+"gpu.yaml"), "minReadySeconds: 30", "", 1)
	files["openshift/99_capibridge_retired.yaml"] = "kind: Old"
	files["capibridge-replaced/earlier-cluster.yaml"] = strings.ReplaceAll(read(t, inputs+"windows.yaml"), "lab-x7k2p", "lab-older")
	d := newDirectory(t, files)
	got := d.install("ipi")
	d.Expect(got.code).To(BeZero(), got.err)
	d.Expect(got.err).NotTo(ContainSubstring("warning"))

	after := d.files()
	d.Expect(after).NotTo(HaveKey(Or(HavePrefix(machineSetDir), ContainSubstring("retired"))))
	d.Expect(after).To(HaveKeyWithValue("capibridge-replaced/gpu.yaml", files["openshift/gpu.yaml"]))
	d.Expect(after).To(And(HaveKey(ContainSubstring("worker-user-data")), HaveKey(ContainSubstring("master-machines"))))
	d.Expect(after).To(HaveKeyWithValue(HaveSuffix("deployment.yaml"), ContainSubstring("image: "+image)))

	// The pools give the very objects that the MachineSets convert to.
	infra := inputs + "infrastructure.yaml"
	fromPools := objectsOf(d, offline("", "generate", "-o", "json", "-f", infra, "-f", filepath.Join(d.path, configFile)))
	fromSets := objectsOf(d, offline(files["openshift/gpu.yaml"], "convert", "-o", "json", "-f", infra, "-f", "-", "-f", inputs+"zones.yaml"))
	d.Expect(fromPools.templates).To(Equal(fromSets.templates))
	for i, md := range fromSets.deployments {
		// Only generate writes these.
		for _, key := range []string{names.PoolAnnotation, names.GeneratedOfflineAnnotation} {
			metav1.SetMetaDataAnnotation(&md.ObjectMeta, key, fromPools.deployments[i].Annotations[key])
		}
		fromSets.deployments[i] = md
	}
	d.Expect(fromPools.deployments).To(Equal(fromSets.deployments))
}

func TestInstallIPIRefusesWhatItWouldLose(t *testing.T) {
	for want, change := range map[string]map[string]string{
		"run 'openshift-install create manifests":        {"manifests/cluster-infrastructure-02-config.yml": ""},
		"spec.template.spec.lifecycleHooks: a worker":    {"openshift/storage.yaml": read(t, inputs+"storage.yaml")},
		"shares its file with other kinds":               {"openshift/win.yaml": read(t, inputs+"windows.yaml") + "---\nkind: Other"},
		"small.yaml: pool small: memorySize":             {"openshift/small.yaml": read(t, inputs+"refused/memory-without-unit.yaml")},
		"dataDisk: unknown field":                        {"manifests/typo.yaml": read(t, inputs+"refused/misspelt-field.yaml")},
		"must hold a NutanixMachineProviderConfig":       {"openshift/aws.yaml": read(t, inputs+"refused/other-platform.yaml")},
		"has the name of a file that belongs in openshi": {"manifests/99_capibridge_zz_config.yaml": "kind: Other"},
		"kind: must be MachineSet":                       {"openshift/win.yaml": strings.Replace(read(t, inputs+"windows.yaml"), "kind: MachineSet", "kind: Machineset", 1)},
		"apiVersion: must be":                            {"openshift/win.yaml": strings.Replace(read(t, inputs+"windows.yaml"), "openshift.io/v1beta1", "openshift.com/v1beta1", 1)},
		"is a directory":                                 {configFile + "/in-the-way": ""},
	} {
		d := newDirectory(t, ipiFiles(t))
		for name, text := range change {
			write(t, filepath.Join(d.path, name), text)
		}
		d.Expect(d.install("ipi").err).To(ContainSubstring(want))
	}
}

// withDisk gives the example a disk whose container and image differ by failure domain.
func withDisk(t *testing.T) string {
	return exampleConfig(t,
		"      cpus: 4\n", "      cpus: 4\n      dataDisks: [{diskSize: 9Gi, storageConfig: {storageContainer: {referenceName: fast}}, dataSourceImage: {referenceName: seed}}]\n",
		"- name: rack-a\n", "- name: rack-a\n      storageContainers: [{referenceName: fast, uuid: "+containerA+"}]\n      dataSourceImages: [{referenceName: seed, name: seed-a}]\n",
		"- name: rack-b\n", "- name: rack-b\n      storageContainers: [{referenceName: fast, uuid: "+containerB+"}]\n      dataSourceImages: [{referenceName: seed, name: seed-b}]\n")
}

func TestInstallIPIFillsInTheUUIDsThatTheInstallerLeavesEmpty(t *testing.T) {
	files := ipiFiles(t)
	files[machineSetDir+"0.yaml"] += `          dataDisks: [{diskSize: 9Gi, storageConfig: {diskMode: Standard, storageContainer: {type: uuid, uuid: ""}}, dataSource: {type: uuid, uuid: ""}}]`
	files["manifests/cluster-config.yaml"] = fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, data: {install-config: %q}}", withDisk(t))
	d := newDirectory(t, files)
	d.Expect(d.install("ipi").code).To(BeZero())
	disk := d.spec(configFile).WorkerPools[0].DataDisks[0]
	d.Expect([]string{*disk.StorageConfig.StorageContainer.UUID, *disk.DataSource.Name}).To(Equal([]string{containerA, "seed-a"}))
}

func TestInstallAgentMergesPoolsAsTheInstallerDoes(t *testing.T) {
	d := newDirectory(t, map[string]string{"install-config.yaml": exampleConfig(t, "    apiVIPs:", `    preloadedOSImageName: rhcos-9
    clusterOSImage: https://mirror.example/rhcos.qcow2
    prismAPICallTimeout: 5
    defaultMachinePlatform:
      cpus: 99
      bootType: SecureBoot
      project: {type: name, name: research}
      categories: [{key: CostCentre, value: 0420}]
      gpus: [{type: Name, name: T4}]
      failureDomains: [rack-b]
    apiVips:`)})
	got := d.install("agent", "--workers", "5", "--node-label", "a=b", "--pool", "../../../../examples/pools/infra.yaml")
	d.Expect(got.code).To(BeZero(), got.err)
	d.Expect(got.err).NotTo(ContainSubstring("warning"))
	spec := d.spec(configFile)
	d.Expect(spec.Prism.Address).To(BeEmpty())
	d.Expect(spec.Prism.FailureDomains).To(HaveLen(2))
	d.Expect(spec.BootImage.URL).To(Equal("https://mirror.example/rhcos.qcow2"))
	d.Expect(spec.WorkerPools[1].Name).To(Equal("infra"))
	d.Expect(yaml.Marshal(spec.WorkerPools[0])).To(MatchYAML(`{name: worker, replicas: 5, failureDomains: [rack-a, rack-b],
vcpuSockets: 4, vcpusPerSocket: 2, memorySize: 32Gi, systemDiskSize: 200Gi, bootType: SecureBoot, image: {type: name, name: rhcos-9},
project: {type: name, name: research}, categories: [{key: CostCentre, value: "0420"}], gpus: [{type: Name, name: T4}], nodeLabels: {a: b}}`))
}

func TestInstallSplitsAPoolWhoseDisksDifferByFailureDomain(t *testing.T) {
	d := newDirectory(t, map[string]string{"install-config.yaml": withDisk(t)})
	d.Expect(d.install("agent", "--workers", "3").code).To(BeZero())
	d.Expect(yaml.Marshal(d.spec(configFile).WorkerPools[1])).To(MatchYAML(`{name: worker-1, replicas: 1, failureDomains: [rack-b],
vcpuSockets: 4, vcpusPerSocket: 2, memorySize: 32Gi, systemDiskSize: 200Gi, dataDisks: [{diskSize: 9Gi, dataSource: {type: name, name: seed-b},
storageConfig: {diskMode: Standard, storageContainer: {type: uuid, uuid: ` + containerB + `}}}]}`))
}

func TestInstallAgentReadsGeneratedManifests(t *testing.T) {
	overrides, err := yaml.YAMLToJSON([]byte(exampleConfig(t)))
	d := newDirectory(t, map[string]string{"cluster-manifests/agent-cluster-install.yaml": fmt.Sprintf(
		"{kind: AgentClusterInstall, metadata: {annotations: {agent-install.openshift.io/install-config-overrides: %q}}}", overrides)})
	d.Expect(err).NotTo(HaveOccurred())
	d.Expect(d.install("agent").code).To(BeZero())
	d.Expect(d.spec(configFile).Prism.Cluster.UUID).To(HaveValue(Equal(elementA)))
	d.Expect(newDirectory(t, nil).install("agent").err).To(ContainSubstring("install-config.yaml: not found"))
}

func TestInstallChecksTheInstallConfig(t *testing.T) {
	for _, c := range []struct {
		old, replacement, want string
		code                   int
	}{
		{"memoryMiB: 32768", "memoryMiB: 32Gi", "compute[0].platform.nutanix.memoryMiB: must be a whole number", 1},
		{"memoryMiB: 32768", "memoryMiB: 32", "memorySize: 32Mi is below", 1},
		{"cpus: 4", "cpus: -4", "must not be negative", 1},
		{"[rack-a, rack-b]", "[rack-c]", `"rack-c" is not among`, 1},
		{"name: rack-b", "name: rack-a", "failureDomains[1].name: must be unique", 1},
		{"address: prism.lab.example", "address: https://me:" + password + "@prism", "endpoint.address: must be a host name", 1},
		{"prism.lab.example, port: 9440", "prism.lab.example", "endpoint.port: must be from 1", 1},
		{"- uuid: " + elementA, "- uuid: <element>", "prismElements[0].uuid: \"<element>\" is a placeholder", 1},
		{"\nplatform:\n  nutanix:", "\nplatform:\n  aws:", "platform: must be nutanix or none", 1},
		{"cpus: 4", "dataDisks: [{diskSize: 9Gi, dataSourceImage: {referenceName: x}}]", `referenceName: "x" is not defined`, 1},
		{"cpus: 4", "cpu: 4", "nutanix.cpu: unknown field; did you mean cpus?", 0},
		{"- uuid: " + elementA, "- uuid: 0005b0f1-8f43-a0f2-02b7-3cecefxyz315", "is not a UUID", 0},
		{"replicas: 0", "replicas: 2", "waits for 2 workers to boot its ISO", 0},
		{"    apiVIPs:", "    clusterOSImage: https://me:" + password + "@mirror/a\n    apiVIPs:", "clusterOSImage: is left out", 0},
	} {
		t.Run(c.want, func(t *testing.T) {
			d := newDirectory(t, map[string]string{"install-config.yaml": exampleConfig(t, c.old, c.replacement)})
			got := d.install("agent")
			d.Expect(got.err).To(And(ContainSubstring("install-config.yaml: "), ContainSubstring(c.want)))
			d.Expect(got.code).To(Equal(c.code))
		})
	}
}

func TestInstallAgentWarnsWhenTheISOFillsUp(t *testing.T) {
	var noise strings.Builder
	for noise.Len() < 300<<10 {
		noise.WriteString(rand.Text())
	}
	d := newDirectory(t, map[string]string{"install-config.yaml": exampleConfig(t), "openshift/mine.yaml": "a: " + noise.String()})
	d.Expect(d.install("agent").err).To(ContainSubstring("of the agent ISO"))

	pool := write(t, filepath.Join(t.TempDir(), "pool.yaml"), "{name: big, nodeAnnotations: {a: "+strings.Repeat(noise.String(), 4)+"}}")
	d.Expect(d.install("agent", "--pool", pool).err).To(And(ContainSubstring("at most 1 MiB"), ContainSubstring("the agent ISO has room for")))
}

func TestInstallAssistedLeavesPlaceholdersOut(t *testing.T) {
	d := newDirectory(t, map[string]string{"install-config.yaml": `
compute: [{name: worker, replicas: 2, hyperthreading: Enabled}]
platform:
  nutanix:
    prismCentral: {endpoint: {address: prism.central.placeholder.address, port: 9440}, username: username_placeholder, password: password_placeholder}
    prismElements: [{name: prism_endpoint_name_placeholder, uuid: xxxxxxxx-xxxx-xxxx-xxxx-xxxxxxxxxxxx, endpoint: {address: prism.element.placeholder.address, port: 9440}}]
    subnetUUIDs: [yyyyyyyy-yyyy-yyyy-yyyy-yyyyyyyyyyyy]`})
	got := d.install("assisted")
	d.Expect(got.code).To(BeZero(), got.err)
	d.Expect(got.err).To(And(ContainSubstring("set spec.prism.address"), ContainSubstring("set spec.prism.cluster and spec.prism.subnets")))
	d.Expect(yaml.Marshal(d.spec(configFile))).To(MatchYAML(`workerPools: [{name: worker, replicas: 2}]`))
}

func TestInstallUPITakesPrismFromFlags(t *testing.T) {
	d := newDirectory(t, map[string]string{"install-config.yaml": "{compute: [{name: worker, replicas: 0}], platform: {none: {}}}"})
	d.Expect(d.install("upi").err).To(ContainSubstring("give --prism-central"))
	d.Expect(d.install("upi", "--prism-central", "me:"+password+"@prism").code).To(Equal(exitFailed))
	d.Expect(d.install("upi", "--prism-central", "prism.example").err).To(ContainSubstring("give --element and --subnet"))

	got := d.install("upi", "--prism-central", "https://prism.example:9441/console", "--element", "a", "--subnet", subnetA, "--workers", "2", "--boot-image-url", "http://mirror.example/a")
	d.Expect(got.err).To(ContainSubstring("oc apply -f " + filepath.Join(d.path, "capibridge/operator")))
	d.Expect(yaml.Marshal(d.spec("capibridge/config.yaml"))).To(MatchYAML(`{workerPools: [{name: worker, replicas: 2}], bootImage: {url: "http://mirror.example/a"},
prism: {address: prism.example, port: 9441, cluster: {type: name, name: a}, subnets: [{type: uuid, uuid: ` + subnetA + `}]}}`))
}
