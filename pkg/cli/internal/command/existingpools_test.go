package command

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

const (
	web = "lab-x7k2p-web"
	// everySetting gives each flag a value that is not its default.
	everySetting = `--replicas 5 --element element-b --subnet vlan --subnet storage --os-image mine --project research
		--category a=b --category c=d --gpu T4 --vcpu-sockets 2 --vcpus-per-socket 8 --memory 32Gi --system-disk 200Gi
		--data-disk 1Ti --boot-type UEFI --user-data-secret web-data --node-label node-role.kubernetes.io/web= --node-label team=a
		--node-annotation note=b --taint dedicated=web:NoSchedule --taint node.kubernetes.io/own=x:NoSchedule`
)

func (c *cluster) generate(line string) result {
	return c.run(append([]string{"generate", "-o", "json"}, strings.Fields(line)...)...)
}

// replaceWith creates the printed objects, or replaces them whole, which loses more than any apply would.
func (c *cluster) replaceWith(objects printed) printed {
	for i := range objects.deployments {
		for _, o := range []client.Object{objects.deployments[i].DeepCopy(), objects.templates[i].DeepCopy()} {
			c.Expect(client.IgnoreNotFound(c.store.Delete(c.t.Context(), o))).To(Succeed())
			c.create(o)
		}
	}
	return objects
}

func (c *cluster) applyPool(line string) printed {
	return c.replaceWith(objectsOf(c, c.generate(line)))
}

// spreadOf maps each MachineDeployment's name, less the cluster's, to its failure domain and replicas.
func spreadOf(objects printed) map[string][]any {
	out := map[string][]any{}
	for _, md := range objects.deployments {
		out[strings.TrimPrefix(md.Name, "lab-x7k2p-")] = []any{md.Spec.Template.Spec.FailureDomain, int(*md.Spec.Replicas)}
	}
	return out
}

func TestGenerateAgainChangesOnlyWhatIsGiven(t *testing.T) {
	c := newCluster(t)
	first := c.applyPool("web " + everySetting)
	edit(c, web, func(md *clusterv1.MachineDeployment) {
		md.Labels["cost-centre"], md.Finalizers = "7", []string{clusterv1.MachineDeploymentFinalizer, "example.com/audit"}
		md.Annotations = map[string]string{clusterv1.AutoscalerMaxSizeAnnotation: "9"}
		md.Spec.Replicas, md.Spec.Paused, md.Spec.Deletion.Order = ptr.To[int32](7), ptr.To(true), "Oldest"
		md.Spec.Template.Annotations[clusterv1.PreDrainDeleteHookAnnotationPrefix+"/backup"] = "ann"
		md.Spec.Template.Spec.Deletion.NodeDrainTimeoutSeconds = ptr.To[int32](600)
		md.Spec.Template.Spec.Taints[0].Propagation = clusterv1.MachineTaintPropagationOnInitialization
	})
	edit(c, first.templates[0].Name, func(template *infrav1.NutanixMachineTemplate) {
		template.Spec.Template.ObjectMeta.Labels = map[string]string{"tier": "gold"}
		template.Spec.Template.Spec.CredentialsSecret = &infrav1.LocalReference{Name: "own"}
		template.Spec.Template.Spec.DataDisks[0].StorageConfig = &infrav1.NutanixMachineVMStorageConfig{DiskMode: "Flash"}
	})
	md, template := get[clusterv1.MachineDeployment](c, web), get[infrav1.NutanixMachineTemplate](c, first.templates[0].Name)

	for _, line := range []string{"web", web, "web --memory 32768Mi", "web " + strings.Replace(everySetting, "--replicas 5", "", 1)} {
		same := objectsOf(c, c.generate(line))
		c.Expect(same.deployments[0].Spec).To(Equal(md.Spec), line)
		c.Expect(same.templates[0].Spec).To(Equal(template.Spec), line)
	}

	got := objectsOf(c, c.generate("web --memory 48Gi"))
	c.Expect(got.templates[0].Name).NotTo(Equal(template.Name))
	c.Expect(got.templates[0].Spec.Template.Spec.MemorySize.String()).To(Equal("48Gi"))
	md.Spec.Template.Spec.InfrastructureRef.Name = got.templates[0].Name
	template.Spec.Template.Spec.MemorySize = got.templates[0].Spec.Template.Spec.MemorySize
	c.Expect(got.deployments[0].Spec).To(Equal(md.Spec))
	c.Expect(got.templates[0].Spec).To(Equal(template.Spec))
	c.Expect(got.deployments[0].ObjectMeta).To(Equal(metav1.ObjectMeta{
		Name: web, Namespace: md.Namespace, Labels: md.Labels, Annotations: md.Annotations, Finalizers: md.Finalizers,
	}))
}

func TestGenerateCanChangeEverySettingOfAPool(t *testing.T) {
	c := newCluster(t)
	want := objectsOf(c, c.generate("web "+everySetting))
	c.applyPool("web --subnet first")
	c.Expect(objectsOf(c, c.generate("web "+everySetting))).To(Equal(want))
}

func TestGenerateAddsToAPoolsLabelsTaintsAndCategories(t *testing.T) {
	c := newCluster(t)
	c.applyPool("web " + everySetting)
	got := objectsOf(c, c.generate(`web --node-label zone=1 --node-label node-role.kubernetes.io/edge= --category a=z --category e=f
		--taint dedicated=edge:NoSchedule --taint slow:PreferNoSchedule`))
	machine := got.deployments[0].Spec.Template
	c.Expect(machine.Labels).To(And(HaveKey("node-role.kubernetes.io/web"), HaveKey("node-role.kubernetes.io/edge")))
	c.Expect(machine.Annotations).To(Equal(map[string]string{
		names.NodeLabelsAnnotation: `{"team":"a","zone":"1"}`, names.NodeAnnotationsAnnotation: `{"note":"b"}`,
		names.NodeTaintsAnnotation: `[{"key":"node.kubernetes.io/own","value":"x","effect":"NoSchedule"}]`,
	}))
	c.Expect(machine.Spec.Taints).To(HaveExactElements(HaveField("Value", "edge"), HaveField("Key", "slow")))
	c.Expect(yaml.Marshal(got.templates[0].Spec.Template.Spec.AdditionalCategories)).To(MatchYAML(`[{key: c, value: d}, {key: a, value: z}, {key: e, value: f}]`))

	// Removing takes an empty list in a definition, or --overwrite.
	emptied := objectsOf(c, c.generate("-f "+write(t, t.TempDir()+"/pool.yaml", "{name: web, taints: [], gpus: []}")))
	c.Expect(emptied.deployments[0].Spec.Template.Spec.Taints).To(BeEmpty())
	c.Expect(emptied.templates[0].Spec.Template.Spec).To(And(HaveField("GPUs", BeEmpty()), HaveField("DataDisks", HaveLen(1))))
	reset := c.generate("web --overwrite")
	c.Expect(reset.err).To(ContainSubstring("sets its replicas to 3"))
	c.Expect(objectsOf(c, reset).deployments[0].Spec.Template.Spec.Taints).To(BeEmpty())
}

func TestGenerateKeepsAPoolsSpread(t *testing.T) {
	const rackB = "rack-b-e6738dc1"
	for _, annotated := range []bool{true, false} {
		c := newCluster(t)
		c.applyPool("web --replicas 2 --failure-domain rack-a --failure-domain Rack_B")
		edit(c, web+"-1", func(md *clusterv1.MachineDeployment) { md.Spec.Replicas = ptr.To[int32](5) })
		for _, name := range []string{web + "-0", web + "-1"} {
			if !annotated {
				edit(c, name, func(md *clusterv1.MachineDeployment) { md.Annotations = nil })
			}
		}
		for line, want := range map[string][]int{
			"web --memory 48Gi": {1, 5},
			"web --failure-domain Rack_B --failure-domain rack-a": {1, 5},
			"web --replicas 6":  {1, 5},
			"web --replicas 8":  {3, 5},
			"web --replicas 11": {6, 5},
			"web --replicas 4":  {1, 3},
			"web --replicas 1":  {1, 0},
		} {
			c.Expect(spreadOf(objectsOf(c, c.generate(line)))).To(Equal(map[string][]any{"web-0": {"rack-a", want[0]}, "web-1": {rackB, want[1]}}), line)
		}
		c.Expect(c.generate("web --replicas 4").err).To(ContainSubstring("web-1 is scaled down from 5 to 3"))
		c.Expect(spreadOf(objectsOf(c, c.generate("web-1 --memory 48Gi")))).To(Equal(map[string][]any{"web-1": {rackB, 5}}))
		refused := c.generate("web --failure-domain rack-a")
		c.Expect(refused.out).To(BeEmpty())
		c.Expect(refused.err).To(ContainSubstring("oc delete machinedeployment " + web + "-1"))
	}

	// A pool that gains a failure domain keeps its name, and leaves another pool's alone.
	c := newCluster(t)
	c.applyPool("web-1 --replicas 1 --failure-domain rack-a")
	c.Expect(c.generate("web --failure-domain rack-a --failure-domain Rack_B").err).To(ContainSubstring("is not part of this pool"))
	c.applyPool("web --replicas 4 --failure-domain Rack_B --taint a:NoSchedule")
	grown := c.applyPool("web --failure-domain rack-a --failure-domain Rack_B")
	c.Expect(spreadOf(grown)).To(Equal(map[string][]any{"web": {rackB, 4}, "web-2": {"rack-a", 0}}))
	c.Expect(grown.deployments[1].Spec.Template.Spec.Taints).To(HaveLen(1))
	c.Expect(grown.deployments[1].Spec.Selector.MatchLabels).To(HaveKeyWithValue(clusterv1.MachineDeploymentNameLabel, web+"-2"))
	c.Expect(spreadOf(objectsOf(c, c.generate("web --replicas 6")))).To(Equal(map[string][]any{"web": {rackB, 4}, "web-2": {"rack-a", 2}}))
}

func TestGenerateChangesADetachedSetUnderItsOwnName(t *testing.T) {
	c := newCluster(t)
	set := strings.ReplaceAll(read(t, inputs+"storage.yaml"), "lab-x7k2p-storage", "ceph")
	before := c.replaceWith(objectsOf(c, offline(set, "convert", "-f", "-", "-o", "json")))
	c.Expect(objectsOf(c, c.generate("ceph"))).To(Equal(before))
}

func TestGenerateWarnsOfARollout(t *testing.T) {
	c := newCluster(t)
	c.applyPool("web --subnet vlan")
	c.Expect(c.generate("web --memory 48Gi").err).NotTo(ContainSubstring("warning"))
	edit(c, web, func(md *clusterv1.MachineDeployment) { md.Spec.Rollout.Strategy.Type = "RollingUpdate" })
	c.Expect(c.generate("web --replicas 4 --node-label a=b").err).NotTo(ContainSubstring("warning"))
	c.Expect(c.generate("web --memory 48Gi").err).To(ContainSubstring("replaces its machines"))
}

func TestGenerateRefusesANameThatIsNotAPools(t *testing.T) {
	bridged := func(annotations map[string]string) func(*cluster) {
		return func(c *cluster) {
			c.applyPool("web --subnet vlan")
			c.addSet(web)
			edit(c, web, func(md *clusterv1.MachineDeployment) {
				md.Labels[names.HandoverLabel], md.Annotations = web, annotations
			})
		}
	}
	for want, setUp := range map[string]func(*cluster){
		"oc capi detach " + web:  bridged(nil),
		"oc capi migrate " + web: bridged(map[string]string{clusterv1.PausedAnnotation: names.BridgeMark}),
		"oc edit machineset " + web: func(c *cluster) {
			c.applyPool("web --subnet vlan")
			edit(c, web, func(md *clusterv1.MachineDeployment) { md.Labels[names.HandoverLabel] = web })
			c.addHandover(bridgev1.SubjectMachineSet, web)
		},
		"oc edit capibridge cluster": func(c *cluster) {
			config := &bridgev1.CAPIBridge{ObjectMeta: metav1.ObjectMeta{Name: names.Config}}
			config.Spec.WorkerPools = []bridgev1.WorkerPool{{Name: "web"}}
			c.create(config)
		},
		"is being deleted": func(c *cluster) {
			c.applyPool("web --subnet vlan")
			edit(c, web, func(md *clusterv1.MachineDeployment) { md.Finalizers = []string{clusterv1.MachineDeploymentFinalizer} })
			c.Expect(c.store.Delete(t.Context(), get[clusterv1.MachineDeployment](c, web))).To(Succeed())
		},
	} {
		c := newCluster(t)
		setUp(c)
		for _, line := range []string{"web --subnet vlan", "web --subnet vlan --overwrite"} {
			got := c.generate(line)
			c.Expect(got).To(Equal(result{err: got.err, code: exitFailed}), want)
			c.Expect(got.err).To(ContainSubstring(want))
		}
	}
}

func TestGenerateFailsIfThePoolCannotBeRead(t *testing.T) {
	c := newCluster(t)
	pool := c.applyPool("web --subnet vlan")
	for _, failure := range []error{
		errors.New("timeout"), apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no")), apierrors.NewNotFound(schema.GroupResource{}, ""),
	} {
		c.listError = func(list client.ObjectList) error {
			if _, ok := list.(*clusterv1.MachineDeploymentList); ok {
				return failure
			}
			return nil
		}
		c.Expect(c.generate("web --subnet vlan")).To(Equal(result{err: "error: listing MachineDeployments: " + failure.Error() + "\n", code: exitFailed}))
	}
	c.listError = nil
	c.Expect(c.store.Delete(t.Context(), &pool.templates[0])).To(Succeed())
	got := c.generate("web --subnet vlan")
	c.Expect(got.out).To(BeEmpty())
	c.Expect(got.err).To(ContainSubstring("its settings are unknown"))
}

func TestGenerateOfflineChangesAPoolFromItsExport(t *testing.T) {
	g := NewWithT(t)
	run := func(stdin, line string) result {
		return offline(stdin, strings.Fields("generate web -o json -f - -f "+inputs+"infrastructure.yaml "+line)...)
	}
	first := run("", everySetting)
	g.Expect(first.err).To(ContainSubstring("only for creating MachineDeployment " + web))
	g.Expect(objectsOf(g, first).deployments[0].Annotations).To(HaveKey(names.GeneratedOfflineAnnotation))
	g.Expect(objectsOf(g, run("", everySetting+" --overwrite")).deployments[0].Annotations).NotTo(HaveKey(names.GeneratedOfflineAnnotation))

	again := objectsOf(g, run(first.out, "--memory 48Gi"))
	g.Expect(again.deployments[0].Annotations).NotTo(HaveKey(names.GeneratedOfflineAnnotation))
	want, err := json.Marshal(objectsOf(g, run("", everySetting+" --memory 48Gi")).deployments[0].Spec)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(json.Marshal(again.deployments[0].Spec)).To(MatchJSON(want))
}
