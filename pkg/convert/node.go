package convert

import (
	"maps"
	"slices"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
)

const maxMachineTaints = 64

// addNodeMetadata puts what nodelink would apply to the Node into a standalone machine.
func (c *conversion) addNodeMetadata(spec *mapiv1beta1.MachineSpec, out *clusterv1.MachineTemplateSpec, path *field.Path) {
	meta := path.Child("metadata")
	c.checkLabels(spec.Labels, meta.Child("labels"))
	c.checkKeys(spec.Annotations, meta.Child("annotations"))
	for _, key := range slices.Sorted(maps.Keys(spec.Annotations)) {
		c.warnOfPlaceholder(spec.Annotations[key], meta.Child("annotations").Key(key))
	}
	if spec.Name != "" || spec.GenerateName != "" || spec.Namespace != "" || len(spec.OwnerReferences) > 0 {
		c.warn(meta, "only labels and annotations are kept; the Machine API ignores the rest too")
	}

	rest := names.NodeMetadata{
		Labels:      pick(spec.Labels, func(key string) bool { return !labelReachesNode(key) }),
		Annotations: pick(spec.Annotations, func(key string) bool { return !annotationReachesNode(key) }),
	}
	for i, taint := range spec.Taints {
		c.checkTaint(taint, path.Child("taints").Index(i))
		switch {
		case slices.ContainsFunc(spec.Taints[:i], func(t corev1.Taint) bool { return t.MatchTaint(&taint) }):
			c.warn(path.Child("taints").Index(i), "repeats a key and effect; as in the Machine API, the first counts")
		case coreRefusesTaint(taint.Key) || len(out.Spec.Taints) == maxMachineTaints:
			rest.Taints = append(rest.Taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		default:
			// Always, because nodelink puts back a taint that someone removes.
			out.Spec.Taints = append(out.Spec.Taints, clusterv1.MachineTaint{
				Key: taint.Key, Value: taint.Value, Effect: taint.Effect, Propagation: clusterv1.MachineTaintPropagationAlways,
			})
		}
	}
	maps.Copy(out.Labels, pick(spec.Labels, labelReachesNode))
	maps.Copy(out.Annotations, pick(spec.Annotations, annotationReachesNode))
	maps.Copy(out.Annotations, rest.Encode())
}

func (c *conversion) checkTaint(taint corev1.Taint, path *field.Path) {
	if len(validation.IsQualifiedName(taint.Key)) > 0 {
		c.fail(path.Child("key"), "%s", invalid(taint.Key, "a key such as example.com/name"))
	}
	if len(validation.IsValidLabelValue(taint.Value)) > 0 {
		c.fail(path.Child("value"), "%s", invalid(taint.Value, "a taint value: at most 63 letters, digits, '-', '_' and '.'"))
	}
	switch taint.Effect {
	case corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute:
	default:
		c.fail(path.Child("effect"), "%s", invalid(string(taint.Effect), "NoSchedule, PreferNoSchedule or NoExecute"))
	}
}

// coreRefusesTaint says whether core's webhooks keep a key out of a worker's spec.taints.
func coreRefusesTaint(key string) bool {
	switch key {
	case corev1.TaintNodeOutOfService:
		return false
	case clusterv1.NodeUninitializedTaint.Key, clusterv1.NodeOutdatedRevisionTaint.Key,
		"node-role.kubernetes.io/master", "node-role.kubernetes.io/control-plane":
		return true
	}
	return strings.HasPrefix(key, "node.kubernetes.io/") || strings.HasPrefix(key, "node.cloudprovider.kubernetes.io/")
}

// toNodeMetadata is addNodeMetadata reversed.
func (c *conversion) toNodeMetadata(in *clusterv1.MachineTemplateSpec, out *mapiv1beta1.MachineSpec, path *field.Path) {
	rest, err := names.DecodeNodeMetadata(in.Annotations)
	if err != nil {
		c.fail(path.Child("metadata", "annotations"), "%v", err)
	}
	out.Labels = merge(rest.Labels, pick(in.Labels, labelReachesNode))
	out.Annotations = merge(rest.Annotations, pick(in.Annotations, annotationReachesNode))
	for i, taint := range in.Spec.Taints {
		if taint.Propagation == clusterv1.MachineTaintPropagationOnInitialization {
			// On a twin, nodelink would put it back for ever.
			c.noEquivalent(true, path.Child("spec", "taints").Index(i).Child("propagation"))
			continue
		}
		out.Taints = append(out.Taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
	}
	out.Taints = append(out.Taints, rest.Taints...)
}
