package integration_test

import (
	"errors"
	"testing"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

func aTemplateIsNotEditedInPlace(t *testing.T, c *cluster) {
	s, template := set{t, c, "inplace"}, poolManifests(t, "inplace", 0).Template
	template.Name, template.Spec.Template.Spec.DataDisks = s.name, []infrav1.NutanixMachineVMDisk{{
		DiskSize: template.Spec.Template.Spec.MemorySize, DeviceProperties: &infrav1.NutanixMachineVMDiskDeviceProperties{AdapterType: "SCSI"},
	}}
	s.must(c.client.Create(background, template))
	patching := func(vm string) func() error {
		patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"template":{"spec":`+vm+`}}}`))
		return func() error { return c.client.Patch(background, template.DeepCopy(), patch, client.DryRunAll) }
	}
	for _, vm := range []string{
		`{"memorySize":"32Gi"}`, `{"vcpuSockets":64}`, `{"image":{"type":"name","name":"other"}}`, `{"credentialsSecret":{"name":"own"}}`, `{"dataDisks":null}`,
		`{"dataDisks":[{"diskSize":"16Gi","deviceProperties":{"adapterType":"SCSI","deviceIndex":2}}]}`,
	} {
		s.refused("create one with a new name", patching(vm))
	}
	// These only spell it otherwise.
	s.must(patching(`{"memorySize":17179869184,"gpus":[],"dataDisks":[{"diskSize":"16384Mi","deviceProperties":{"adapterType":"SCSI","deviceIndex":0}}]}`)())
	s.must(c.client.Delete(background, template))
}

// The bridge deletes a set's template as soon as it is edited.
func aDetachedSetKeepsItsPreviousTemplate(t *testing.T, c *cluster) {
	s := newSet(t, c, "undoable", 1)
	s.moveTo(toCAPI)
	inForce := func() string { return s.deployment().Spec.Template.Spec.InfrastructureRef.Name }
	templateGone := func(name string) error { return s.gone(&infrav1.NutanixMachineTemplate{ObjectMeta: named(name)}) }
	first := inForce()
	s.setMemory("24Gi")
	s.eventually("the first template is pruned", func() error { return templateGone(first) })
	second := inForce()

	s.edit(func(ms *mapiv1beta1.MachineSet) {
		metav1.SetMetaDataAnnotation(&ms.ObjectMeta, names.DetachAnnotation, "true")
	})
	s.isPool()
	s.resize("32Gi")
	s.eventually("the template that never made a machine goes", func() error { return templateGone(second) })
	s.must(is("the previous template", s.deployment().Annotations[names.PreviousTemplateAnnotation], `{"name":"`+first+`","dataSecretName":"worker-user-data"}`))
	s.must(is("its memory", get[infrav1.NutanixMachineTemplate](s, first).Spec.Template.Spec.MemorySize.String(), "16Gi"))

	own := get[infrav1.NutanixMachineTemplate](s, inForce())
	s.cleanUp()
	s.eventually("the previous template follows its pool", func() error { return templateGone(first) })
	s.must(c.client.Delete(background, own))
}

// A plural reaches Cluster API's objects, where these would be accepted and have no effect.
func removalsThroughAPlural(t *testing.T, c *cluster) {
	s := newSet(t, c, "plural", 1)
	s.moveTo(toCAPI)
	machine := &clusterv1.Machine{ObjectMeta: named(s.workers(1)[0])}
	sending := func(command, patch string) func() error {
		return func() error {
			return c.client.Patch(background, machine, client.RawPatch(types.MergePatchType, []byte(patch)), client.DryRunAll, client.FieldOwner("kubectl-"+command))
		}
	}
	s.refused("use oc annotate machine", sending("annotate", `{}`))
	s.refused("use oc label machine", sending("label", `{}`))
	s.refused("use oc label machine", sending("label", `{"metadata":{"labels":{"`+names.MAPIRoleLabel+`":"infra"}}}`))
	s.refused("use oc label machine", sending("label", `{"metadata":{"labels":{"`+names.MAPIRoleLabel+`":null}}}`))
	s.must(errors.Join(sending("label", `{"metadata":{"labels":{"a":"b"}}}`)(), sending("annotate", `{"metadata":{"annotations":{"a":"b"}}}`)()))
}
