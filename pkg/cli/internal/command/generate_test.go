package command

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/installer"
)

func TestGenerateFromFlags(t *testing.T) {
	g := NewWithT(t)
	got := objectsOf(g, offline("", strings.Fields(`generate infra -o json -f `+inputs+`infrastructure.yaml --replicas 2
		--element element-b --subnet 7d1f0c52-9a34-4be1-8c07-52e6a1b0c301 --subnet vlan --os-image mine --project research --category a=b --gpu T4 --gpu 8757
		--vcpu-sockets 2 --vcpus-per-socket 8 --memory 32Gi --system-disk 200Gi --data-disk 1Ti --boot-type UEFI --user-data-secret infra-data
		--node-label node-role.kubernetes.io/infra= --node-label team=a --node-annotation note=b=c --taint dedicated=infra:NoSchedule`)...))
	g.Expect(yaml.Marshal(got.templates[0].Spec.Template.Spec)).To(MatchYAML(`{
cluster: {type: name, name: element-b}, subnet: [{type: uuid, uuid: 7d1f0c52-9a34-4be1-8c07-52e6a1b0c301}, {type: name, name: vlan}],
image: {type: name, name: mine}, project: {type: name, name: research}, additionalCategories: [{key: a, value: b}],
gpus: [{type: name, name: T4}, {type: deviceID, deviceID: 8757}], dataDisks: [{diskSize: 1Ti}],
vcpuSockets: 2, vcpusPerSocket: 8, memorySize: 32Gi, systemDiskSize: 200Gi, bootType: uefi}`))
	md := got.deployments[0]
	g.Expect(md.Name).To(Equal("lab-x7k2p-infra"))
	g.Expect(md.Spec.Replicas).To(HaveValue(BeEquivalentTo(2)))
	g.Expect(md.Spec.Template.Labels).To(HaveKey("node-role.kubernetes.io/infra"))
	g.Expect(md.Spec.Template.Annotations).To(Equal(map[string]string{names.NodeLabelsAnnotation: `{"team":"a"}`, names.NodeAnnotationsAnnotation: `{"note":"b=c"}`}))
	g.Expect(md.Spec.Template.Spec.Taints).To(ConsistOf(HaveField("Value", "infra")))
	g.Expect(md.Spec.Template.Spec.Bootstrap.DataSecretName).To(HaveValue(Equal("infra-data")))
}

func TestGenerateLaysFlagsOverAPoolDefinition(t *testing.T) {
	g, infra := NewWithT(t), inputs+"infrastructure.yaml"
	pool := "{name: web, replicas: 9, failureDomains: [rack-a, Rack_B], memorySize: 8Gi}"
	got := objectsOf(g, offline(pool, "generate", "-f", "-", "-f", infra, "--replicas", "3", "-o", "json"))
	g.Expect(got.deployments).To(HaveExactElements(HaveField("Spec.Replicas", HaveValue(BeEquivalentTo(2))), HaveField("Name", "lab-x7k2p-web-1")))
	g.Expect(got.templates[0].Spec.Template.Spec.MemorySize.String()).To(Equal("8Gi"))

	g.Expect(offline("{name: web, memory: 8Gi}", "generate", "-f", "-", "-f", infra)).To(Equal(result{err: "error: stdin:1: memory: unknown field\n", code: exitFailed}))
	g.Expect(offline(pool, "generate", "-f", "-", "-f", infra, "--memory", "1Gi").err).To(Equal("error: stdin: pool web: memorySize: 1Gi is below the 2Gi minimum\n"))
}

func TestGenerateTakesDefaultsFromTheCluster(t *testing.T) {
	c := newCluster(t)
	c.Expect(c.run("generate", "web").err).To(ContainSubstring("subnets: needs at least one subnet"))

	// With no Machine API, the workers that generate made before are the model.
	first := objectsOf(c, c.run("generate", "first", "--subnet", "vlan", "--os-image", "mine", "-o", "json"))
	c.create(&first.deployments[0])
	c.create(&first.templates[0])
	c.Expect(objectsOf(c, c.run("generate", "web", "-o", "json")).templates[0].Spec).To(Equal(first.templates[0].Spec))
	c.Expect(c.run("generate", "first").err).To(ContainSubstring("lab-x7k2p-first exists"))

	c.addSet("lab-x7k2p-worker")
	vm := objectsOf(c, c.run("generate", "web", "-o", "json")).templates[0].Spec.Template.Spec
	c.Expect(vm.Subnets).To(HaveLen(2))
	c.Expect(vm.GPUs).To(BeEmpty())
	c.Expect(c.run("generate", "worker").err).To(ContainSubstring("is a Machine API MachineSet"))

	c.Expect(c.store.Delete(t.Context(), get[mapiv1beta1.MachineSet](c, "lab-x7k2p-worker"))).To(Succeed())
	zoned := &mapiv1beta1.MachineSet{}
	c.Expect(yaml.Unmarshal([]byte(read(t, inputs+"zones.yaml")), zoned)).To(Succeed())
	c.create(zoned)
	c.Expect(objectsOf(c, c.run("generate", "web", "-o", "json")).deployments[0].Spec.Template.Spec.FailureDomain).To(Equal("rack-a"))

	config := &bridgev1.CAPIBridge{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}}
	config.Spec.Prism.Subnets = []mapiv1.NutanixResourceIdentifier{installer.Identifier("configured")}
	c.create(config)
	c.Expect(objectsOf(c, c.run("generate", "web", "-o", "json")).templates[0].Spec.Template.Spec.Subnets).To(ConsistOf(HaveField("Name", "configured")))
}
