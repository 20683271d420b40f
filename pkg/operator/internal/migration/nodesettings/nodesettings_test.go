package nodesettings

import (
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
)

func TestAMachineSetFollowsOnlyWhatItsPoolChanges(t *testing.T) {
	g, pool := NewWithT(t), &clusterv1.MachineDeployment{}
	const role, hook = "node-role.kubernetes.io/infra", clusterv1.PreDrainDeleteHookAnnotationPrefix + "/backup"
	template := &pool.Spec.Template
	template.Labels, template.Annotations = map[string]string{role: "", "plain": "label"}, map[string]string{hook: "velero"}
	template.Spec.Taints = []clusterv1.MachineTaint{{Key: "infra", Effect: corev1.TaintEffectNoSchedule, Propagation: clusterv1.MachineTaintPropagationAlways}}
	set := &mapiv1beta1.MachineSet{ObjectMeta: metav1.ObjectMeta{Name: "infra"}}
	spec := &set.Spec.Template.Spec
	spec.Labels = map[string]string{"own": "label"}

	g.Expect(Conflict(set, pool)).NotTo(BeEmpty())
	Follow(set, pool)
	g.Expect(Conflict(set, pool)).To(BeEmpty())
	g.Expect(spec.Labels).To(Equal(map[string]string{"own": "label", role: ""}))
	g.Expect(spec.Taints).To(ConsistOf(corev1.Taint{Key: "infra", Effect: corev1.TaintEffectNoSchedule}))
	g.Expect(spec.LifecycleHooks.PreDrain).To(ConsistOf(mapiv1beta1.LifecycleHook{Name: "backup", Owner: "velero"}))

	rebuilt := &clusterv1.MachineDeployment{}
	Merge(&rebuilt.Spec.Template, Recorded(set))
	g.Expect(Of(rebuilt)).To(Equal(Of(pool)))

	Strip(pool)
	g.Expect(template.Labels).To(Equal(map[string]string{"plain": "label"}))
	clone := set.DeepCopy()
	clone.Name = "clone"
	Follow(clone, pool)
	g.Expect(clone.Spec).To(Equal(set.Spec))

	Follow(set, pool)
	g.Expect(spec.Labels).To(Equal(map[string]string{"own": "label"}))
	g.Expect(spec.Taints).To(BeEmpty())
	g.Expect(spec.LifecycleHooks.PreDrain).To(BeEmpty())
}
