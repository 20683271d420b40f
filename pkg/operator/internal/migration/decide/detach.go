package decide

import (
	"fmt"
	"maps"
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// The cluster autoscaler scales a set that has both of these. A MachineAutoscaler writes them.
const (
	autoscalerMin = "machine.openshift.io/cluster-api-autoscaler-node-group-min-size"
	autoscalerMax = "machine.openshift.io/cluster-api-autoscaler-node-group-max-size"
)

// DetachAsked says whether the subject has a request to detach it.
func DetachAsked(s *snapshot.Snapshot) bool {
	o := s.Subject().Object()
	return o != nil && slices.Contains([]string{"true", names.DetachForce}, o.GetAnnotations()[names.DetachAnnotation])
}

// DetachObstacles says why a detach is refused, and what it has to wait for.
func DetachObstacles(s *snapshot.Snapshot) (refusals, pending []string) {
	set := s.MAPISet
	autoscaled := set != nil && (marks.Has(set, autoscalerMin) || marks.Has(set, autoscalerMax))
	if autoscaled && set.Annotations[names.DetachAnnotation] != names.DetachForce {
		refusals = append(refusals, "the set is autoscaled, and OpenShift's autoscaler cannot scale a MachineDeployment: remove its MachineAutoscaler, or use oc capi detach --force")
	}
	for _, m := range s.Machines {
		switch {
		case !m.Living() || !m.OnClusterAPI() || m.Twin == nil || m.Twin.Status.NodeRef == nil:
			pending = append(pending, fmt.Sprintf("Machine %s is still joining or leaving", m.Name))
		case set != nil && !carries(m.Twin.Spec, set.Spec.Template.Spec):
			refusals = append(refusals, fmt.Sprintf(
				"Machine %s lacks Node labels, annotations, taints or hooks of the template, which Cluster API would push to it: add them to it, or replace it", m.Name))
		}
	}
	return refusals, pending
}

// carries says whether a Machine already has all that a template would push to it.
func carries(machine, template mapiv1beta1.MachineSpec) bool {
	within := func(some, all map[string]string) bool { return maps.Equal(labels.Merge(all, some), all) }
	return within(template.Labels, machine.Labels) && within(template.Annotations, machine.Annotations) &&
		within(convert.HookAnnotations(template.LifecycleHooks), convert.HookAnnotations(machine.LifecycleHooks)) &&
		!slices.ContainsFunc(template.Taints, func(want corev1.Taint) bool { return !HasTaint(machine.Taints, want) })
}

// HasTaint says whether a list has a taint, with its value.
func HasTaint(taints []corev1.Taint, want corev1.Taint) bool {
	return slices.ContainsFunc(taints, func(have corev1.Taint) bool { return have.MatchTaint(&want) && have.Value == want.Value })
}
