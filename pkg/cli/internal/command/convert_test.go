package command

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

type printed struct {
	deployments []clusterv1.MachineDeployment
	templates   []infrav1.NutanixMachineTemplate
	domains     []infrav1.NutanixFailureDomain
	machines    []clusterv1.Machine
	checks      []clusterv1.MachineHealthCheck
}

func appendDecoded[T any](g Gomega, to *[]T, item unstructured.Unstructured) {
	data, err := item.MarshalJSON()
	g.Expect(err).NotTo(HaveOccurred())
	*to = append(*to, *new(T))
	g.Expect(json.Unmarshal(data, &(*to)[len(*to)-1])).To(Succeed())
}

func objectsOf(g Gomega, got result) printed {
	g.Expect(got.code).To(BeZero(), got.err)
	var (
		list unstructured.UnstructuredList
		out  printed
	)
	g.Expect(list.UnmarshalJSON([]byte(got.out))).To(Succeed())
	g.Expect(list.GetAPIVersion() + " " + list.GetKind()).To(Equal("v1 List"))
	for _, item := range list.Items {
		g.Expect(item.Object).NotTo(HaveKey("status"))
		g.Expect(item.Object["metadata"]).NotTo(HaveKey(BeElementOf("uid", "resourceVersion", "generation", "creationTimestamp")))
		switch item.GetKind() {
		case "MachineDeployment":
			appendDecoded(g, &out.deployments, item)
		case "NutanixMachineTemplate":
			appendDecoded(g, &out.templates, item)
		case "NutanixFailureDomain":
			appendDecoded(g, &out.domains, item)
		case "MachineHealthCheck":
			appendDecoded(g, &out.checks, item)
		case "Machine":
			appendDecoded(g, &out.machines, item)
		}
	}
	return out
}

func TestConvertAnExportedList(t *testing.T) {
	g := NewWithT(t)
	got := objectsOf(g, offline("", "convert", "-f", inputs+"exported-list.yaml", "-o", "json"))
	g.Expect(got.deployments[0].Spec.Replicas).To(HaveValue(BeEquivalentTo(3)))
	g.Expect(got.deployments[0].Annotations).To(Equal(map[string]string{clusterv1.AutoscalerMinSizeAnnotation: "2", clusterv1.AutoscalerMaxSizeAnnotation: "9"}))
	vm := got.templates[0].Spec.Template.Spec
	g.Expect(vm.Cluster.UUID).To(Equal("00061a2b-3c4d-d5e6-0f70-ac1f6b3d9e01"))
	g.Expect([]any{vm.BootType, vm.Project, vm.GPUs, vm.DataDisks, vm.AdditionalCategories}).To(HaveEach(BeZero()))
}

func TestConvertAFolder(t *testing.T) {
	g := NewWithT(t)
	first := offline("", "convert", "-f", inputs, "-o", "json")
	g.Expect(strings.Split(strings.TrimSpace(first.err), "\n")).To(ConsistOf(
		MatchRegexp(`^warning: .*exported-list.yaml: .* is autoscaled, and that ends`), MatchRegexp(`^warning: .*windows.yaml: .* is for Windows`)))
	g.Expect(offline("", "convert", "-f", inputs, "-f", inputs+"gpu.yaml", "-o", "json")).To(Equal(first))
	got := objectsOf(g, first)
	g.Expect(got.deployments).To(HaveLen(6))
	for i, md := range got.deployments {
		g.Expect(md.Spec.Template.Spec.InfrastructureRef.Name).To(Equal(got.templates[i].Name))
	}

	storage := got.templates[2].Spec.Template.Spec
	g.Expect(storage.Cluster).To(Equal(infrav1.NutanixResourceIdentifier{Type: "name", Name: "element-a"}))
	g.Expect(storage.CredentialsSecret).To(BeNil())
	g.Expect(got.deployments[2].Spec.Deletion.Order).To(BeEquivalentTo("Oldest"))

	// The provider passes user data through unchanged for this label.
	windows := got.deployments[3].Spec.Template
	g.Expect(windows.Labels).To(HaveKeyWithValue("machine.openshift.io/os-id", "Windows"))
	g.Expect(windows.Spec.Bootstrap.DataSecretName).To(HaveValue(Equal("windows-user-data")))

	g.Expect(got.deployments[5].Spec.Template.Spec.FailureDomain).To(Equal(got.domains[1].Name))
	g.Expect(got.deployments[5].Spec.Replicas).To(HaveValue(BeZero()))
}

func TestConvertRefusesEachRefusedInput(t *testing.T) {
	g := NewWithT(t)
	files, err := filepath.Glob(inputs + "refused/*.yaml")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(files).To(HaveLen(4))
	together := offline("", "convert", "-f", inputs, "-R")
	g.Expect(together.out).To(BeEmpty())
	for _, file := range files {
		got := offline("", "convert", "-f", file)
		g.Expect(got.code).To(Equal(exitFailed))
		g.Expect(got.out).To(BeEmpty())
		g.Expect(strings.TrimPrefix(got.err, "error: "+file)).To(And(HavePrefix(": "), ContainSubstring(strings.Fields(read(t, file))[1])))
		g.Expect(together.err).To(ContainSubstring(got.err))
	}
}

func TestConvertReportsEveryFaultOfADocumentOnce(t *testing.T) {
	g := NewWithT(t)
	text := strings.NewReplacer("replicas: 1", "Replicas: 1", "minReadySeconds: 30", "minReadySeconds: soon", "128Gi", "128GB", "vcpuSockets: 2", `vcpuSockets: "2"`).Replace(read(t, inputs+"gpu.yaml"))
	got := offline(text+"---\na: [", "convert", "-f", "-")
	g.Expect(got.code).To(Equal(exitFailed))
	g.Expect(strings.Split(strings.TrimSpace(got.err), "\n")).To(ConsistOf(
		HavePrefix("error: stdin: not valid YAML"),
		"error: stdin: MachineSet lab-x7k2p-gpu: spec.Replicas: unknown field; did you mean replicas? (--allow-unknown-fields makes this a warning)",
		ContainSubstring(`spec.minReadySeconds: must be a whole number`),
		ContainSubstring(`value.memorySize: must be a size such as 16Gi`),
		ContainSubstring(`value.vcpuSockets: must be a whole number, with no quotes`),
	))
}

func TestConvertGivesOneResultHoweverValuesAreTyped(t *testing.T) {
	g := NewWithT(t)
	for file, retype := range map[string]*strings.Replacer{
		"gpu.yaml":           strings.NewReplacer(`"0420"`, `0420`, "vcpuSockets: 2", "vcpusockets: 2.0", "replicas: 1", "replicas: 01", "Seconds: 30", "Seconds: +3_0"),
		"storage.yaml":       strings.NewReplacer(`"true"`, `true`, `infra: ""`, `infra:`),
		"exported-list.yaml": strings.NewReplacer(`"2026-03-02T09:14:55Z"`, `2026-03-02 09:14:55+00:00`, `"9"`, `9`, "readyReplicas", "newerField"),
	} {
		g.Expect(offline(retype.Replace(read(t, inputs+file)), "convert", "-f", "-")).To(Equal(offline(read(t, inputs+file), "convert", "-f", "-")))
	}
}

func TestConvertSkipsOtherKindsWithANote(t *testing.T) {
	g := NewWithT(t)
	others := "apiVersion: v1\nkind: Secret\nmetadata: {name: s}\nstringData: {a: hunter2}\n---\napiVersion: cluster.x-k8s.io/v1beta2\nkind: MachineSet\n"
	got := offline(others, "convert", "-f", "-", "-f", inputs+"gpu.yaml")
	g.Expect(got.out).To(Equal(offline("", "convert", "-f", inputs+"gpu.yaml").out))
	g.Expect(got.err).To(And(HavePrefix("note: stdin: Secret s: skipped"), Not(ContainSubstring("hunter2"))))
	g.Expect(offline(others, "convert", "-f", "-").code).To(Equal(exitFailed))
}

func TestConvertRefusesWhatIsAmbiguous(t *testing.T) {
	gpu, zones, infra := read(t, inputs+"gpu.yaml"), read(t, inputs+"zones.yaml"), read(t, inputs+"infrastructure.yaml")
	for want, text := range map[string]string{
		"a different MachineSet of this name is in stdin:1": gpu + "---\n" + strings.Replace(gpu, "128Gi", "64Gi", 1),
		"apiVersion: must be machine.openshift.io/v1beta1":  strings.Replace(gpu, "openshift.io/v1beta1", "openshift.io/v1", 1),
		`"rack-c" is not among the Infrastructure's`:        strings.Replace(zones, "rack-a", "rack-c", 1) + "---\n" + infra,
		`with no quotes or leading zero, not "010"`:         strings.Replace(gpu, "replicas: 1", "replicas: 010", 1),
		"convert one cluster at a time":                     infra + "---\n" + strings.Replace(infra, "lab-x7k2p", "other", 1),
		"is needed to name the Cluster":                     strings.ReplaceAll(gpu, "cluster-api-cluster", "other"),
	} {
		got := offline(text, "convert", "-f", "-")
		NewWithT(t).Expect(got).To(Equal(result{err: got.err, code: exitFailed}))
		NewWithT(t).Expect(got.err).To(ContainSubstring(want))
	}
}

func TestConvertPausesAMachineThatHasAVM(t *testing.T) {
	c := newCluster(t)
	machine := func(name, role string) string {
		data, err := json.Marshal(map[string]any{
			"apiVersion": "machine.openshift.io/v1beta1", "kind": "Machine",
			"metadata": map[string]any{"name": name, "labels": map[string]string{"machine.openshift.io/cluster-api-machine-role": role}},
			"spec":     map[string]any{"providerID": "nutanix://a", "providerSpec": c.sampleSet("").Spec.Template.Spec.ProviderSpec},
		})
		c.Expect(err).NotTo(HaveOccurred())
		return string(data)
	}
	got := offline(machine("a", "worker")+machine("b", "master"), "convert", "-f", "-", "-o", "json", "--cluster-name", "lab")
	c.Expect(objectsOf(c, got).machines).To(ConsistOf(And(HaveField("Annotations", HaveKey(clusterv1.PausedAnnotation)), HaveField("Spec.ClusterName", "lab"))))
	c.Expect(got.err).To(And(ContainSubstring("oc capi migrate"), ContainSubstring("Machine b: skipped: control-plane")))
}

// The provider names the VMs' ownership category after this label.
func TestConvertLeavesNoLabelOfAnotherCluster(t *testing.T) {
	g, gpu := NewWithT(t), read(t, inputs+"gpu.yaml")
	withToken := strings.ReplaceAll(gpu, names.MAPIClusterLabel+": lab-x7k2p", names.MAPIClusterLabel+": CLUSTERID")
	for _, cluster := range []string{"--cluster-name=lab-x7k2p", "--filename=" + inputs + "infrastructure.yaml"} {
		got := offline(withToken, "convert", "-f", "-", cluster)
		g.Expect(got.err).To(ContainSubstring("was labelled for cluster CLUSTERID"))
		g.Expect(got.out).To(And(ContainSubstring(names.MAPIClusterLabel+": lab-x7k2p"), Equal(offline(gpu, "convert", "-f", "-", cluster).out)))
	}
}

func TestConvertCanBeToldToAllowUnknownFields(t *testing.T) {
	g, gpu := NewWithT(t), read(t, inputs+"gpu.yaml")
	for field, text := range map[string]string{"value.guestOS": gpu + "          guestOS: {family: windows}\n", "owner": gpu + "owner: me\n"} {
		refused := offline(text, "convert", "-f", "-")
		g.Expect(refused.out).To(BeEmpty())
		g.Expect(refused.err).To(ContainSubstring(field + ": unknown field (--allow-unknown-fields"))

		allowed := offline(text, "convert", "-f", "-", "--allow-unknown-fields")
		g.Expect(allowed.err).To(And(HavePrefix("warning: "), ContainSubstring(field+": unknown field")))
		g.Expect(allowed.out).To(Equal(offline(gpu, "convert", "-f", "-").out))
	}
	misspelt := offline(strings.Replace(gpu, "memorySize", "memory", 1), "convert", "-f", "-", "--allow-unknown-fields")
	g.Expect(misspelt.err).To(ContainSubstring("memorySize: is required"))
}

func TestConvertWarnsOfAPastedFailureDomain(t *testing.T) {
	pasted := strings.NewReplacer("9e02", "9e01", "{type: Name, name: vlan-220}", "{type: UUID, uuid: "+subnetA+"}").Replace(read(t, inputs+"infrastructure.yaml"))
	NewWithT(t).Expect(offline(pasted, "convert", "-f", "-").err).To(ContainSubstring(`"rack-a" and "Rack_B" have the same Prism Element and subnets`))
}
