package convert

import (
	"slices"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
)

// NodeSettings returns the part of a Cluster API template that the Machine API keeps in a Machine's
// spec: the Node's labels, annotations and taints, and the hooks. It returns that in both APIs' forms.
func NodeSettings(in *clusterv1.MachineTemplateSpec) (part clusterv1.MachineTemplateSpec, spec mapiv1beta1.MachineSpec) {
	part.Labels = merge(pick(in.Labels, labelReachesNode))
	part.Annotations = merge(pick(in.Annotations, func(key string) bool {
		return annotationReachesNode(key) || strings.HasPrefix(key, preDrainPrefix) || strings.HasPrefix(key, preTerminatePrefix) ||
			slices.Contains([]string{names.NodeLabelsAnnotation, names.NodeAnnotationsAnnotation, names.NodeTaintsAnnotation}, key)
	}))
	for _, taint := range in.Spec.Taints {
		if taint.Propagation != clusterv1.MachineTaintPropagationOnInitialization {
			part.Spec.Taints = append(part.Spec.Taints, taint)
		}
	}
	// An annotation that cannot be read gives the Node nothing, so its fault is no loss here.
	c := &conversion{Options: Options{Form: Bridged}}
	spec.LifecycleHooks = toHooks(part.Annotations, c.readOrigin(in.Annotations, nil).Hooks)
	c.toNodeMetadata(&part, &spec, nil)
	return part, spec
}
