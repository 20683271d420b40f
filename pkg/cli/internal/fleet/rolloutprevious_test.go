package fleet_test

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
)

func TestRevertedByNamesWhatDeclaresAChangedField(t *testing.T) {
	applied := func(template string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Annotations: map[string]string{
			corev1.LastAppliedConfigAnnotation: `{"spec": {"template": {"spec": {"infrastructureRef": {"name": "` + template + `"}}}}}`,
		}}
	}
	owned := func(operation metav1.ManagedFieldsOperationType, spec string) metav1.ObjectMeta {
		entry := metav1.ManagedFieldsEntry{Manager: "ci", Operation: operation, FieldsV1: &metav1.FieldsV1{}}
		NewWithT(t).Expect(entry.FieldsV1.UnmarshalJSON([]byte(`{"f:spec": ` + spec + `}`))).To(Succeed())
		return metav1.ObjectMeta{ManagedFields: []metav1.ManagedFieldsEntry{entry}}
	}
	const template = `{"f:template": {"f:spec": {"f:infrastructureRef": {"f:name": {}}}}}`
	for name, test := range map[string]struct {
		meta metav1.ObjectMeta
		want string
	}{
		"nothing":                         {},
		"a manifest with the new value":   {applied("new"), "the manifest that was last applied"},
		"a manifest with the old value":   {applied("old"), ""},
		"a server-side apply":             {owned(metav1.ManagedFieldsOperationApply, template), "the manifest that ci applies"},
		"a server-side apply of replicas": {owned(metav1.ManagedFieldsOperationApply, `{"f:replicas": {}}`), ""},
		"an edit":                         {owned(metav1.ManagedFieldsOperationUpdate, template), ""},
		"Flux":                            {metav1.ObjectMeta{Labels: map[string]string{"kustomize.toolkit.fluxcd.io/name": "pools"}}, "Flux (Kustomization pools)"},
	} {
		before := &clusterv1.MachineDeployment{ObjectMeta: test.meta}
		before.Spec.Template.Spec.InfrastructureRef.Name = "new"
		after := before.DeepCopy()
		NewWithT(t).Expect(fleet.RevertedBy(before, after)).To(BeEmpty(), name)
		after.Spec.Template.Spec.InfrastructureRef.Name = "old"
		NewWithT(t).Expect(fleet.RevertedBy(before, after)).To(Equal(test.want), name)
	}
}
