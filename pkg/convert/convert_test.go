package convert_test

import (
	"encoding/json"
	"errors"
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	mapiv1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/yaml"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
)

const valuePath = "spec.template.spec.providerSpec.value."

func load[T any](t testing.TB, name string, document int) *T {
	t.Helper()
	data, err := os.ReadFile("../../test/inputs/" + name)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	out := new(T)
	NewWithT(t).Expect(yaml.Unmarshal([]byte(strings.Split(string(data), "\n---\n")[document]), out)).To(Succeed())
	return out
}

// with replaces top-level keys of a set's providerSpec.
func with(t testing.TB, set *mapiv1beta1.MachineSet, keys string) *mapiv1beta1.MachineSet {
	t.Helper()
	g := NewWithT(t)
	var value, changes map[string]any
	g.Expect(json.Unmarshal(set.Spec.Template.Spec.ProviderSpec.Value.Raw, &value)).To(Succeed())
	g.Expect(yaml.Unmarshal([]byte(keys), &changes)).To(Succeed())
	for k, v := range changes {
		value[k] = v
	}
	raw, err := json.Marshal(value)
	g.Expect(err).NotTo(HaveOccurred())
	set.Spec.Template.Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: raw}
	return set
}

func plain(t testing.TB) *mapiv1beta1.MachineSet {
	return load[mapiv1beta1.MachineSet](t, "windows.yaml", 0)
}

func machineOf(set *mapiv1beta1.MachineSet) *mapiv1beta1.Machine {
	template := set.Spec.Template.DeepCopy()
	template.Spec.ProviderID = ptr.To("nutanix://d6711dfd-0ee9-2cfc-86e0-e95d7515e1ce")
	return &mapiv1beta1.Machine{
		ObjectMeta: metav1.ObjectMeta{Name: set.Name + "-abcde", Namespace: set.Namespace, Labels: template.Labels, Annotations: template.Annotations},
		Spec:       template.Spec,
	}
}

func fields(err error) []string {
	faults, _ := errors.AsType[convert.FieldErrors](err)
	var out []string
	for _, fault := range faults {
		out = append(out, strings.TrimPrefix(fault.Field, valuePath))
	}
	return out
}

func config(g Gomega, spec mapiv1beta1.MachineSpec) mapiv1.NutanixMachineProviderConfig {
	var out mapiv1.NutanixMachineProviderConfig
	g.Expect(json.Unmarshal(spec.ProviderSpec.Value.Raw, &out)).To(Succeed())
	return out
}

func TestEveryProviderFieldReachesTheTemplate(t *testing.T) {
	g := NewWithT(t)
	in := with(t, load[mapiv1beta1.MachineSet](t, "gpu.yaml", 0), `credentialsSecret: {name: research}`)
	set, err := convert.MachineSet(in, convert.Options{})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(set.Warnings).To(BeEmpty())
	g.Expect(set.Deployment.Spec.Template.Spec.MinReadySeconds).To(HaveValue(BeEquivalentTo(30)))
	g.Expect(yaml.Marshal(set.Template.Spec.Template.Spec)).To(MatchYAML(`
bootType: secureboot
cluster: {type: uuid, uuid: 00061a2b-3c4d-d5e6-0f70-ac1f6b3d9e01}
image: {type: name, name: lab-x7k2p-rhcos}
subnet:
- {type: uuid, uuid: 7d1f0c52-9a34-4be1-8c07-52e6a1b0c302}
- {type: uuid, uuid: 7d1f0c52-9a34-4be1-8c07-52e6a1b0c301}
project: {type: name, name: research}
additionalCategories: [{key: Environment, value: Production}, {key: CostCentre, value: "0420"}]
gpus: [{type: name, name: Tesla T4 compute}, {type: deviceID, deviceID: 8757}]
dataDisks:
- diskSize: 500Gi
  deviceProperties: {deviceType: Disk, adapterType: SCSI, deviceIndex: 1}
  storageConfig: {diskMode: Flash, storageContainer: {type: uuid, uuid: 3e9a64d0-52b8-4f13-9d6c-8a07c1f25b77}}
- diskSize: 1Gi
  deviceProperties: {deviceType: CDRom, adapterType: SATA, literalDeviceIndex: true}
  dataSource: {type: name, name: drivers.iso}
vcpuSockets: 2
vcpusPerSocket: 8
memorySize: 128Gi
systemDiskSize: 250Gi
credentialsSecret: {name: research}`))
}

// A template with a new name would make every existing machine look out of date after an upgrade.
func TestTemplateNamesNeverChange(t *testing.T) {
	g := NewWithT(t)
	for file, want := range map[string]string{"storage.yaml": "lab-x7k2p-storage-40afa234", "zones.yaml": "lab-x7k2p-worker-0-2bae3e0e", "gpu.yaml": "lab-x7k2p-gpu-b76a06e8"} {
		for _, form := range []convert.Form{convert.Standalone, convert.Bridged} {
			set, err := convert.MachineSet(load[mapiv1beta1.MachineSet](t, file, 0), convert.Options{Form: form})
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(set.Template.Name).To(Equal(want))
		}
	}
}

func TestEqualSettingsGiveEqualTemplates(t *testing.T) {
	want, err := convert.MachineSet(plain(t), convert.Options{})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	for _, spelling := range []string{
		`memorySize: 16384Mi`, `memorySize: 17179869184`, `memorySize: "17179869999"`, `{memorySize: null, MEMORYSIZE: 16Gi}`,
		`credentialsSecret: null`, `{kind: null, apiVersion: null}`, `{bootType: "", project: {type: ""}, gpus: [], failureDomain: {name: ""}}`,
		`image: {type: name, name: windows-2022, uuid: ignored}`, `{retired: null, alsoRetired: {}}`, `metadata: {creationTimestamp: null, name: x}`,
	} {
		t.Run(spelling, func(t *testing.T) {
			g := NewWithT(t)
			got, err := convert.MachineSet(with(t, plain(t), spelling), convert.Options{})
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(got.Template).To(Equal(want.Template))
		})
	}
}

var badSettings = map[string][]string{
	`memorySize: 1Gi`:          {"memorySize"},
	`memorySize: 16GB`:         {"memorySize"},
	`memorySize: "1e99999999"`: {"memorySize"},
	`systemDiskSize: 7Ei`:      {"systemDiskSize"},
	`{vcpuSockets: 0, vcpusPerSocket: two, systemDiskSize: null, bootType: uefi}`: {"vcpuSockets", "vcpusPerSocket", "systemDiskSize", "bootType"},
	`vcpuSockets: 4294967297`:                              {"vcpuSockets"},
	`{cluster: null, image: {type: name, uuid: x}}`:        {"cluster", "image.name"},
	`{cluster: element-a, project: {type: UUID, uuid: x}}`: {"cluster", "project.type"},
	`subnets: []`: {"subnets"},
	`subnets: [{type: name, name: a}, {type: name, name: a}]`:                                                {"subnets[1]"},
	`subnets: [{type: uuid, uuid: a}, {type: uuid, uuid: b}]`:                                                {"subnets[0].uuid", "subnets[1].uuid"},
	`categories: [{key: a}, {value: b}]`:                                                                     {"categories[0].value", "categories[1].key"},
	`gpus: [{type: Name}, {type: DeviceID}, {name: x}]`:                                                      {"gpus[0].name", "gpus[1].deviceID", "gpus[2].type"},
	`userDataSecret: {name: ""}`:                                                                             {"userDataSecret.name"},
	`dataDisks: [{diskSize: 1G, size: 1}]`:                                                                   {"dataDisks[0].diskSize", "dataDisks[0].size"},
	`dataDisks: [{diskSize: 1Gi, deviceProperties: {deviceType: CDRom, adapterType: SCSI}}]`:                 {"dataDisks[0].deviceProperties.adapterType"},
	`dataDisks: [{diskSize: 1Gi, deviceProperties: {deviceType: Disk, adapterType: SCSI, deviceIndex: -1}}]`: {"dataDisks[0].deviceProperties.deviceIndex"},
	`dataDisks: [{diskSize: 1Gi, storageConfig: {storageContainer: {type: name}}}]`:                          {"dataDisks[0].storageConfig.diskMode", "dataDisks[0].storageConfig.storageContainer.type"},
}

func TestEachBadSettingIsNamedOnce(t *testing.T) {
	for settings, want := range badSettings {
		t.Run(settings, func(t *testing.T) {
			_, err := convert.MachineSet(with(t, plain(t), settings), convert.Options{Form: convert.Bridged})
			NewWithT(t).Expect(fields(err)).To(ConsistOf(want))
		})
	}
}

func TestARunningMachineIsAdoptedWhateverItsSettings(t *testing.T) {
	for settings := range badSettings {
		t.Run(settings, func(t *testing.T) {
			g, bridged := NewWithT(t), convert.Options{Form: convert.Bridged}
			machine := machineOf(with(t, plain(t), settings))
			pair, err := convert.Machine(machine, bridged)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(pair.Warnings).NotTo(BeEmpty())
			g.Expect(pair.NutanixMachine.Spec.ProviderID).To(Equal(*machine.Spec.ProviderID))

			// What took the bad setting's place is valid.
			back, err := convert.ToMachine(pair, bridged)
			g.Expect(err).NotTo(HaveOccurred())
			g.Expect(convert.Machine(back, convert.Options{})).Error().NotTo(HaveOccurred())

			machine.Spec.ProviderID = nil
			g.Expect(convert.Machine(machine, bridged)).Error().To(HaveOccurred())
		})
	}
}

func TestSettingsThatActDifferentlyGiveWarnings(t *testing.T) {
	for settings, want := range map[string]string{
		`categories: [{key: a, value: b}, {key: a, value: c}]`:                                  "categories[1]: a has several values",
		`project: {name: research}`:                                                             "project: has no type",
		`image: {type: name, name: <infra>-rhcos}`:                                              "looks like a placeholder",
		`dataDisks: [{diskSize: 1Gi, deviceProperties: {deviceType: Disk, adapterType: SCSI}}]`: "SCSI index 0 is taken",
		`{image: {type: name, name: $NAME-rhcos}}`:                                              "image.name: \"$NAME-rhcos\" looks like a placeholder",
		`{categories: [{key: <key>, value: a}]}`:                                                "categories[0].key: \"<key>\" looks like a placeholder",
		`{categories: [{key: a, value: "${NAME}"}]}`:                                            "categories[0].value: \"${NAME}\" looks like a placeholder",
		`{gpus: [{type: Name, name: <gpu>}]}`:                                                   "gpus[0].name: \"<gpu>\" looks like a placeholder",
		`{failureDomain: {name: <domain>}}`:                                                     "failureDomain.name: \"<domain>\" looks like a placeholder",
		`{categories: [{key: kubernetes-io-cluster-other, value: owned}]}`:                      "destroying that cluster deletes them",
		`{gpus: [{type: Name, name: "Tesla\u00a0T4"}]}`:                                         "hidden character",
		`{image: {type: name, name: "rhcos "}}`:                                                 "hidden character",
		`{categories: [{key: a, value: "b\n"}]}`:                                                "hidden character",
		`{bootType: SecureBoot, dataDisks: [{diskSize: 1Gi, deviceProperties: {deviceType: CDRom, adapterType: IDE}}]}`: "no IDE bus",
	} {
		g := NewWithT(t)
		set, err := convert.MachineSet(with(t, plain(t), settings), convert.Options{})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(set.Warnings).To(ConsistOf(ContainSubstring(want)))
	}
}

func TestBadSetFieldsAreNamed(t *testing.T) {
	in := plain(t)
	in.Name, in.Spec.Replicas, in.Spec.DeletePolicy = "Worker", ptr.To[int32](-1), "oldest"
	in.Spec.Selector.MatchLabels["other"] = "x"
	in.Spec.Template.Spec.Labels = map[string]string{"a": "b c"}
	in.Spec.Template.Spec.Taints = []corev1.Taint{{Key: "a", Effect: "Never"}}
	_, err := convert.MachineSet(in, convert.Options{})
	NewWithT(t).Expect(fields(err)).To(ConsistOf("metadata.name", "spec.replicas", "spec.deletePolicy", "spec.selector",
		"spec.template.spec.metadata.labels[a]", "spec.template.spec.taints[0].effect"))
}

func TestStandaloneFormCarriesNodeMetadata(t *testing.T) {
	g := NewWithT(t)
	in := load[mapiv1beta1.MachineSet](t, "storage.yaml", 0)
	refused := corev1.Taint{Key: "node.kubernetes.io/unschedulable", Effect: corev1.TaintEffectNoSchedule}
	in.Spec.Template.Spec.Taints = append(in.Spec.Template.Spec.Taints, refused)
	in.Spec.Template.Labels["node-role.kubernetes.io/machine-only"] = ""
	set, err := convert.MachineSet(in, convert.Options{})
	g.Expect(err).NotTo(HaveOccurred())

	template := set.Deployment.Spec.Template
	g.Expect(template.Labels).To(HaveKey("node-role.kubernetes.io/infra"))
	g.Expect(template.Labels).NotTo(HaveKey("node-role.kubernetes.io/machine-only"))
	g.Expect(set.Warnings).To(ConsistOf(ContainSubstring("machine-only")))
	g.Expect(template.Spec.Taints).To(ConsistOf(clusterv1.MachineTaint{Key: "node.ocs.openshift.io/storage", Value: "true", Effect: "NoSchedule", Propagation: "Always"}))
	g.Expect(names.DecodeNodeMetadata(template.Annotations)).To(Equal(names.NodeMetadata{
		Labels: map[string]string{"cluster.ocs.openshift.io/openshift-storage": ""}, Taints: []corev1.Taint{refused},
	}))
	g.Expect(template.Annotations).To(HaveKeyWithValue(HavePrefix(clusterv1.PreDrainDeleteHookAnnotationPrefix+"/"), "storage-operator"))
	g.Expect(template.Spec.Bootstrap.DataSecretName).To(HaveValue(Equal("worker-user-data")))

	back, err := convert.ToMachineSet(set, convert.Options{})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(back.Spec.Template.Spec.LifecycleHooks).To(Equal(in.Spec.Template.Spec.LifecycleHooks))
}

func TestBridgedFormCarriesNothingThatReachesNodesOrArgoCD(t *testing.T) {
	g, bridged := NewWithT(t), convert.Options{Form: convert.Bridged}
	in := load[mapiv1beta1.MachineSet](t, "storage.yaml", 0)
	in.Labels["app.kubernetes.io/instance"] = "machines"
	in.Annotations = map[string]string{"argocd.argoproj.io/tracking-id": "x"}
	in.Spec.Template.Labels["node-role.kubernetes.io/infra"] = ""
	in.Spec.Template.Annotations = map[string]string{"node.cluster.x-k8s.io/a": "b", clusterv1.PausedAnnotation: ""}

	set, err := convert.MachineSet(in, bridged)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(set.Deployment.Labels).To(HaveLen(1))
	g.Expect(set.Deployment.Annotations).To(BeEmpty())
	g.Expect(set.Deployment.Spec.Template.Spec.Taints).To(BeEmpty())
	g.Expect(set.Deployment.Spec.Template.ObjectMeta).To(Equal(clusterv1.ObjectMeta{Labels: map[string]string{
		clusterv1.ClusterNameLabel: "lab-x7k2p", clusterv1.MachineDeploymentNameLabel: in.Name,
		names.MAPIClusterLabel: "lab-x7k2p", names.MAPIMachineSetLabel: in.Name,
	}}))

	pair, err := convert.Machine(machineOf(in), bridged)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(pair.Machine.Spec.Taints).To(BeEmpty())
	g.Expect(pair.Machine.Labels).NotTo(HaveKey(HavePrefix("node-role")))
	g.Expect(pair.Machine.Annotations).NotTo(HaveKey(BeElementOf("node.cluster.x-k8s.io/a", clusterv1.PausedAnnotation, names.NodeLabelsAnnotation)))
}

func TestDeleteMarksKeepTheirMeaning(t *testing.T) {
	g := NewWithT(t)
	for _, c := range []struct {
		key, value string
		marked     bool
	}{{names.MAPIDeleteAnnotation, "yes", true}, {names.MAPILegacyDeleteAnnotation, "yes", true}, {names.MAPIDeleteAnnotation, "", false}} {
		machine := machineOf(plain(t))
		machine.Annotations = map[string]string{c.key: c.value, names.MAPIExcludeDrainAnnotation: ""}
		pair, err := convert.Machine(machine, convert.Options{Form: convert.Bridged})
		g.Expect(err).NotTo(HaveOccurred())
		_, marked := pair.Machine.Annotations[clusterv1.DeleteMachineAnnotation]
		g.Expect(marked).To(Equal(c.marked))
		g.Expect(pair.Machine.Annotations).To(HaveKey(clusterv1.ExcludeNodeDrainingAnnotation))

		pair.Machine.Annotations[clusterv1.DeleteMachineAnnotation] = ""
		back, err := convert.ToMachine(pair, convert.Options{})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(back.Annotations).To(Equal(map[string]string{names.MAPIDeleteAnnotation: "true", names.MAPIExcludeDrainAnnotation: ""}))
	}
}

func TestFailureDomains(t *testing.T) {
	g := NewWithT(t)
	infra := load[configv1.Infrastructure](t, "infrastructure.yaml", 0)
	options := convert.Options{Infrastructure: infra}
	domains, err := convert.FailureDomains(infra)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(domains[1].Name).To(Equal("rack-b-e6738dc1"))
	g.Expect(domains[1].Spec.Subnets).To(ConsistOf(infrav1.NutanixResourceIdentifier{Type: "name", Name: "vlan-220"}))

	in := load[mapiv1beta1.MachineSet](t, "zones.yaml", 1)
	set, err := convert.MachineSet(in, options)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(set.Deployment.Spec.Replicas).To(HaveValue(BeZero()))
	g.Expect(set.Deployment.Spec.Template.Spec.FailureDomain).To(Equal(domains[1].Name))
	g.Expect(set.Template.Spec.Template.Spec.Cluster).To(BeZero())
	g.Expect(set.Template.Spec.Template.Spec.Subnets).To(BeEmpty())

	back, err := convert.ToMachineSet(set, options)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(config(g, back.Spec.Template.Spec).FailureDomain.Name).To(Equal("Rack_B"))
	g.Expect(config(g, back.Spec.Template.Spec).Cluster.UUID).To(HaveValue(HaveSuffix("9e02")))

	// Once the domain is removed, the set is refused and its running Machines still go both ways.
	nutanix := infra.Spec.PlatformSpec.Nutanix
	nutanix.FailureDomains = nutanix.FailureDomains[:1]
	options.Form = convert.Bridged
	_, err = convert.MachineSet(in, options)
	g.Expect(fields(err)).To(ConsistOf("failureDomain.name"))
	pair, err := convert.Machine(machineOf(in), options)
	g.Expect(err).NotTo(HaveOccurred())
	twin, err := convert.ToMachine(pair, options)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(config(g, twin.Spec).Subnets).NotTo(BeEmpty())

	nutanix.FailureDomains = append(nutanix.FailureDomains, configv1.NutanixFailureDomain{Name: "empty"})
	domains, err = convert.FailureDomains(infra)
	g.Expect(domains).To(HaveLen(1))
	g.Expect(err).To(MatchError(ContainSubstring("failureDomains[1].cluster: is required")))
}

func TestWhatOnlyClusterAPIHasIsRefusedOnTheWayBack(t *testing.T) {
	g := NewWithT(t)
	set, err := convert.MachineSet(plain(t), convert.Options{})
	g.Expect(err).NotTo(HaveOccurred())
	vm := &set.Template.Spec.Template.Spec
	scsi := func(index int32) infrav1.NutanixMachineVMDisk {
		return infrav1.NutanixMachineVMDisk{DiskSize: vm.MemorySize, DeviceProperties: &infrav1.NutanixMachineVMDiskDeviceProperties{AdapterType: "SCSI", DeviceIndex: index}}
	}
	vm.DataDisks = []infrav1.NutanixMachineVMDisk{scsi(0), scsi(1), scsi(0)}
	set.Deployment.Spec.Template.Spec.Deletion.NodeDrainTimeoutSeconds = ptr.To[int32](60)

	_, err = convert.ToMachineSet(set, convert.Options{})
	g.Expect(fields(err)).To(ConsistOf("spec.template.spec.deletion.nodeDrainTimeoutSeconds"))

	back, err := convert.ToMachineSet(set, convert.Options{Form: convert.Bridged})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(config(g, back.Spec.Template.Spec).DataDisks).To(HaveExactElements(
		HaveField("DeviceProperties.DeviceIndex", int32(2)), HaveField("DeviceProperties.DeviceIndex", int32(1)), HaveField("DeviceProperties.DeviceIndex", int32(3))))

	vm.Image, vm.ImageLookup = nil, &infrav1.NutanixImageLookup{BaseOS: "rhel"}
	_, err = convert.ToMachineSet(set, convert.Options{Form: convert.Bridged})
	g.Expect(fields(err)).To(ConsistOf("spec.template.spec.image"))
}

func TestLongNamesStayDistinctAndValid(t *testing.T) {
	g := NewWithT(t)
	g.Expect(convert.Name(strings.Repeat("a", 63))).To(Equal(strings.Repeat("a", 63)))
	long := strings.Repeat("a", 53) + "." + strings.Repeat("b", 30)
	g.Expect(convert.Name(long)).NotTo(Equal(convert.Name(long + "c")))
	g.Expect(validation.IsDNS1123Subdomain(convert.Name(long))).To(BeEmpty())
	g.Expect(validation.IsValidLabelValue(convert.Name(long))).To(BeEmpty())
}

func TestIsNutanix(t *testing.T) {
	g := NewWithT(t)
	g.Expect(convert.IsNutanix(plain(t).Spec.Template.Spec.ProviderSpec)).To(BeTrue())
	g.Expect(convert.IsNutanix(mapiv1beta1.ProviderSpec{Value: &runtime.RawExtension{Object: &mapiv1.NutanixMachineProviderConfig{}}})).To(BeTrue())
	g.Expect(convert.IsNutanix(load[mapiv1beta1.MachineSet](t, "refused/other-platform.yaml", 0).Spec.Template.Spec.ProviderSpec)).To(BeFalse())
	g.Expect(convert.IsNutanix(mapiv1beta1.ProviderSpec{})).To(BeFalse())
}

func TestCoreNeverGivesUpDeletingANode(t *testing.T) {
	g := NewWithT(t)
	for _, form := range []convert.Form{convert.Standalone, convert.Bridged} {
		set, err := convert.MachineSet(plain(t), convert.Options{Form: form})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(set.Deployment.Spec.Template.Spec.Deletion.NodeDeletionTimeoutSeconds).To(HaveValue(BeZero()))
		pair, err := convert.Machine(machineOf(plain(t)), convert.Options{Form: form})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(pair.Machine.Spec.Deletion.NodeDeletionTimeoutSeconds).To(HaveValue(BeZero()))
	}
}
