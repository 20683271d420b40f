package command

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

func asksForMachineSet(value string) OmegaMatcher {
	return HaveEach(HaveField("Annotations", HaveKeyWithValue(names.MachineSetAnnotation, value)))
}

func TestGenerateAsksForAMachineSetAndKeepsTheAnswer(t *testing.T) {
	const spread = " --failure-domain rack-a --failure-domain Rack_B"
	c := newCluster(t)
	c.Expect(c.applyPool("web " + everySetting).deployments[0].Annotations).NotTo(HaveKey(names.MachineSetAnnotation))
	c.Expect(objectsOf(c, c.generate("web --machineset"+spread)).deployments).To(And(HaveLen(2), asksForMachineSet("true")))
	for _, value := range []string{"true", "false"} {
		c.Expect(c.applyPool("web --machineset=" + value).deployments).To(asksForMachineSet(value))
		c.Expect(objectsOf(c, c.generate("web --memory 48Gi"+spread)).deployments).To(And(HaveLen(2), asksForMachineSet(value)))
	}
	c.Expect(objectsOf(c, c.generate("new --machineset "+everySetting)).deployments).To(asksForMachineSet("true"))
}

func TestGenerateRefusesAMachineSetThatWouldNeverCome(t *testing.T) {
	c := newCluster(t)
	refuses := func(got result, want string) {
		c.Expect(got.out).To(BeEmpty())
		c.Expect(got.err).To(ContainSubstring(want))
	}
	none := "{apiVersion: config.openshift.io/v1, kind: Infrastructure, status: {infrastructureName: lab, platformStatus: {type: None}}}"
	refuses(offline(none, strings.Fields("generate web -f - --element a --subnet b --machineset")...), "platform is None")

	c.applyPool("web --subnet vlan --taint a:NoSchedule")
	edit(c, web, func(md *clusterv1.MachineDeployment) {
		md.Spec.Template.Spec.Taints[0].Propagation = clusterv1.MachineTaintPropagationOnInitialization
	})
	refuses(c.generate("web --machineset"), web+" has no Machine API form: spec.template.spec.taints[0].propagation")

	c.listError = func(list client.ObjectList) error {
		if _, ok := list.(*mapiv1beta1.MachineSetList); ok {
			return &meta.NoKindMatchError{}
		}
		return nil
	}
	refuses(c.generate("new --machineset"), "lacks the MachineAPI capability")
	c.Expect(c.generate("new").code).To(BeZero())
}

func TestGenerateTellsAPoolOnTheBridgeFromAMigratedSet(t *testing.T) {
	c := newCluster(t)
	before := c.applyPool("web --failure-domain rack-a --node-label a=b")
	edit(c, web, func(md *clusterv1.MachineDeployment) {
		md.Labels[names.HandoverLabel], md.Spec.Template.Labels[names.HandoverLabel] = web, web
		md.Spec.Template.Annotations[names.ReleasedSetAnnotation], md.Finalizers = "a-uid", []string{names.Finalizer}
	})
	c.addHandover(bridgev1.SubjectMachineSet, web)
	edit(c, web, func(h *bridgev1.Handover) { h.Spec.Standalone, h.Spec.Phase = true, bridgev1.PhaseClusterAPI })
	c.Expect(objectsOf(c, c.generate("web"))).To(Equal(before))
	c.Expect(c.generate("web --failure-domain rack-a --failure-domain Rack_B").out).NotTo(ContainSubstring(names.HandoverLabel))
	c.Expect(c.generate("other").err).To(ContainSubstring("goes in failure domain rack-a"), "a pool is still a model for others")

	fromExport := func() result {
		md := get[clusterv1.MachineDeployment](c, web)
		md.TypeMeta = before.deployments[0].TypeMeta
		export, err := yaml.Marshal(map[string]any{"apiVersion": "v1", "kind": "List", "items": []any{md, before.templates[0]}})
		c.Expect(err).NotTo(HaveOccurred())
		return offline(string(export), "generate", "web", "-o", "json", "-f", "-", "-f", inputs+"infrastructure.yaml")
	}
	c.Expect(objectsOf(c, fromExport())).To(Equal(before))
	edit(c, web, func(md *clusterv1.MachineDeployment) { md.Annotations[names.SyncedReplicasAnnotation] = "3" })
	c.Expect(fromExport().err).To(ContainSubstring("oc edit machineset " + web))
}

func TestGenerateChangesAnAttachedPool(t *testing.T) {
	const spread = " --failure-domain rack-a --failure-domain Rack_B"
	c := newCluster(t)
	before := c.applyPool("web --machineset" + spread)
	for _, md := range before.deployments {
		c.addSet(md.Name)
		edit(c, md.Name, func(md *clusterv1.MachineDeployment) {
			md.Labels[names.HandoverLabel], md.Annotations[names.SyncedReplicasAnnotation] = md.Name, "2"
		})
	}
	c.Expect(objectsOf(c, c.generate("web"))).To(Equal(before))
	c.Expect(objectsOf(c, c.generate("web --overwrite"+spread)).deployments).To(And(HaveLen(2), asksForMachineSet("true")))
	c.Expect(objectsOf(c, c.generate("web --machineset=false")).deployments).To(asksForMachineSet("false"))

	// Once rolled back it is the Machine API's, and its name does not come free for a second pool.
	for _, md := range before.deployments {
		edit(c, md.Name, func(md *clusterv1.MachineDeployment) {
			md.Annotations[clusterv1.PausedAnnotation] = names.BridgeMark
		})
	}
	got := c.generate("web --memory 48Gi")
	c.Expect(got.out).To(BeEmpty())
	c.Expect(got.err).To(ContainSubstring("oc edit machineset " + web + "-0"))
}
