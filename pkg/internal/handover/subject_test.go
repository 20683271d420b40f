package handover_test

import (
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/handover"
)

func TestWhatMayMove(t *testing.T) {
	const nutanix = "NutanixMachineProviderConfig"
	for name, test := range map[string]struct {
		platform, label, role, owner string
		set, machine                 string
	}{
		"a worker":           {platform: nutanix, label: names.MAPIRoleLabel, role: "worker", set: "^$", machine: "^$"},
		"a master by role":   {platform: nutanix, label: names.MAPIRoleLabel, role: "master", set: "control-plane", machine: "control-plane"},
		"a master by type":   {platform: nutanix, label: names.MAPITypeLabel, role: "control-plane", set: "control-plane", machine: "control-plane"},
		"a master by owner":  {platform: nutanix, owner: "ControlPlaneMachineSet", set: "^$", machine: "control-plane"},
		"a set's Machine":    {platform: nutanix, owner: "MachineSet", set: "^$", machine: "name the set"},
		"another controller": {platform: nutanix, owner: "Fleet", set: "^$", machine: "controlled by Fleet"},
		"another platform":   {platform: "AWSMachineProviderConfig", set: "not for Nutanix", machine: "not for Nutanix"},
	} {
		machine := &mapiv1beta1.Machine{ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{test.label: test.role}}}
		machine.Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: []byte(`{"kind": "` + test.platform + `"}`)}
		if test.owner != "" {
			machine.OwnerReferences = []metav1.OwnerReference{{Kind: test.owner, Name: "a", Controller: ptr.To(true)}}
		}
		set := &mapiv1beta1.MachineSet{}
		set.Spec.Template.Labels, set.Spec.Template.Spec = machine.Labels, machine.Spec
		NewWithT(t).Expect(handover.SetRefusal(set)).To(MatchRegexp(test.set), name)
		NewWithT(t).Expect(handover.MachineRefusal(machine)).To(MatchRegexp(test.machine), name)
	}
}

func TestRequestOnReadsBothKinds(t *testing.T) {
	meta := metav1.ObjectMeta{Annotations: map[string]string{names.AuthoritativeAPIAnnotation: "MachineAPI"}}
	for _, object := range []metav1.Object{
		&mapiv1beta1.MachineSet{ObjectMeta: meta, Spec: mapiv1beta1.MachineSetSpec{AuthoritativeAPI: "ClusterAPI"}},
		&mapiv1beta1.Machine{ObjectMeta: meta, Spec: mapiv1beta1.MachineSpec{AuthoritativeAPI: "ClusterAPI"}},
	} {
		NewWithT(t).Expect(handover.RequestOn(object)).To(Equal(handover.Request{Field: "ClusterAPI", Annotation: "MachineAPI"}))
	}
}
