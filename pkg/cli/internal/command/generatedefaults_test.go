package command

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/yaml"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

func TestANewPoolInheritsTheWorkersProjectCategoriesAndBootType(t *testing.T) {
	c := newCluster(t)
	policy := func(line string) ([]byte, error) {
		vm := objectsOf(c, c.generate(line)).templates[0].Spec.Template.Spec
		return yaml.Marshal([]any{vm.Project, vm.BootType, vm.AdditionalCategories})
	}
	c.applyPool("first " + everySetting)
	c.Expect(policy("first --overwrite")).To(MatchYAML(`[null, "", null]`), "a pool is not its own model")

	c.addSet("lab-x7k2p-worker")
	c.Expect(c.generate("web").err).To(ContainSubstring("inherits from lab-x7k2p-worker: project, boot type, categories"))
	c.Expect(policy("web")).To(MatchYAML(`[{type: name, name: research}, secureboot, [{key: Environment, value: Production}, {key: CostCentre, value: "0420"}]]`))
	c.Expect(policy("web --project other --boot-type UEFI --category Environment=Test")).
		To(MatchYAML(`[{type: name, name: other}, uefi, [{key: CostCentre, value: "0420"}, {key: Environment, value: Test}]]`))
	c.Expect(policy("-f " + write(t, t.TempDir()+"/pool.yaml", "{name: web, project: {}, categories: [], bootType: Legacy}"))).To(MatchYAML(`[null, legacy, null]`))
}

func TestGenerateCopiesAnySet(t *testing.T) {
	for _, file := range []string{"gpu", "storage"} {
		c, text := newCluster(t), read(t, inputs+file+".yaml")
		// A copy is what the set would convert to under the new name.
		want := objectsOf(c, offline(strings.ReplaceAll(text, "lab-x7k2p-"+file, web), "convert", "-f", "-", "-o", "json"))
		isCopy := func(got result) {
			copied := objectsOf(c, got)
			c.Expect(copied.templates).To(Equal(want.templates))
			c.Expect(copied.deployments[0].Spec).To(Equal(want.deployments[0].Spec))
			c.Expect(copied.deployments[0].Annotations).NotTo(HaveKey(BeElementOf(clusterv1.AutoscalerMinSizeAnnotation, names.MachineSetAnnotation)))
		}

		foreign := strings.ReplaceAll(text, names.MAPIClusterLabel+": lab-x7k2p", names.MAPIClusterLabel+": other")
		isCopy(offline(foreign, "generate", "web", "--from", file, "-o", "json", "-f", "-", "-f", inputs+"infrastructure.yaml"))

		set := &mapiv1beta1.MachineSet{}
		c.Expect(yaml.Unmarshal([]byte(text), set)).To(Succeed())
		c.create(set)
		isCopy(c.generate("web --from " + set.Name))

		c.applyPool("pool --machineset --from " + file)
		edit(c, "lab-x7k2p-pool", func(md *clusterv1.MachineDeployment) {
			md.Spec.Paused, md.Annotations[clusterv1.AutoscalerMinSizeAnnotation] = ptr.To(true), "1"
		})
		isCopy(c.generate("web --from pool"))
	}
}

func TestGenerateLaysFlagsOverACopy(t *testing.T) {
	c := newCluster(t)
	c.addSet("gpu")
	got := c.applyPool("web --from gpu --replicas 3 --memory 64Gi --failure-domain Rack_B --failure-domain rack-a")
	c.Expect(spreadOf(got)).To(Equal(map[string][]any{"web-0": {"rack-b-e6738dc1", 2}, "web-1": {"rack-a", 1}}))
	vm := got.templates[1].Spec.Template.Spec
	c.Expect([]any{vm.MemorySize.String(), len(vm.GPUs), vm.Cluster}).To(Equal([]any{"64Gi", 2, infrav1.NutanixResourceIdentifier{}}))

	for line, want := range map[string]string{"web --from gpu": "exists, and --from makes a new pool", "new --from nothing": "no MachineSet or MachineDeployment named nothing"} {
		refused := c.generate(line)
		c.Expect(refused.out).To(BeEmpty())
		c.Expect(refused.err).To(ContainSubstring(want))
	}
}

// A renamed MachineDeployment is a new one, and a prune would delete the old one's machines.
func TestOverwritingAPoolRenamesNothing(t *testing.T) {
	const rackB, both = "rack-b-e6738dc1", " --failure-domain rack-a --failure-domain Rack_B"
	render := func(last, line string) result {
		return offline(last, strings.Fields("generate web --overwrite -o json -f - -f "+inputs+"infrastructure.yaml "+line)...)
	}
	create := func(line string) result {
		return offline("", strings.Fields("generate web -o json -f "+inputs+"infrastructure.yaml "+line)...)
	}
	c, first := newCluster(t), create(both)
	for _, line := range []string{both, "--failure-domain Rack_B"} {
		blind := render("", line)
		c.Expect(blind.out).To(BeEmpty())
		c.Expect(blind.err).To(ContainSubstring("add the last output with -f"))
	}
	c.replaceWith(objectsOf(c, first))
	for line, want := range map[string]map[string][]any{
		"--failure-domain Rack_B":                         {"web-1": {rackB, 3}},
		"--failure-domain Rack_B --failure-domain rack-a": {"web-0": {"rack-a", 1}, "web-1": {rackB, 2}},
	} {
		for _, got := range []result{render(first.out, line), c.generate("web --overwrite " + line)} {
			c.Expect(spreadOf(objectsOf(c, got))).To(Equal(want))
			c.Expect(strings.Contains(got.err, web+"-0 is left out")).To(Equal(len(want) == 1))
		}
	}
	single := create("--failure-domain Rack_B")
	c.Expect(spreadOf(objectsOf(c, render(single.out, both)))).To(Equal(map[string][]any{"web": {rackB, 1}, "web-1": {"rack-a", 2}}))
}
