// Package nodesettings works on what a template gives each Node, which is labels, annotations and
// taints, and on its hooks. It is pure.
//
// A pool has these in its MachineDeployment, and they stay there when it is attached: Git may own them, and
// core would take them off the Nodes. So the MachineSet's template repeats them, for the autoscaler and
// for a rollback, and the twins go without them, or nodelink would put back one that the pool has dropped.
package nodesettings

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/marks"
)

// Of returns a MachineDeployment's, in the Machine API's form. A migrated set's has none, and nor has nil.
func Of(deployment *clusterv1.MachineDeployment) (spec mapiv1beta1.MachineSpec) {
	if deployment != nil {
		_, spec = convert.NodeSettings(&deployment.Spec.Template)
	}
	return spec
}

// Carries says whether a spec has all of some settings.
func Carries(spec, settings mapiv1beta1.MachineSpec) bool {
	within := func(some, all map[string]string) bool { return maps.Equal(labels.Merge(all, some), all) }
	return within(settings.Labels, spec.Labels) && within(settings.Annotations, spec.Annotations) &&
		within(convert.HookAnnotations(settings.LifecycleHooks), convert.HookAnnotations(spec.LifecycleHooks)) &&
		!slices.ContainsFunc(settings.Taints, func(want corev1.Taint) bool { return !HasTaint(spec.Taints, want) })
}

// HasTaint says whether a list has a taint, with its value.
func HasTaint(taints []corev1.Taint, want corev1.Taint) bool {
	return slices.ContainsFunc(taints, func(have corev1.Taint) bool { return have.MatchTaint(&want) && have.Value == want.Value })
}

// Remove takes settings out of a spec by their keys, whatever the values.
func Remove(spec *mapiv1beta1.MachineSpec, settings mapiv1beta1.MachineSpec) {
	removeKeys(spec.Labels, settings.Labels)
	removeKeys(spec.Annotations, settings.Annotations)
	spec.Taints = without(spec.Taints, settings.Taints, func(a, b corev1.Taint) bool { return a.MatchTaint(&b) })
	hooks, sameHook := &spec.LifecycleHooks, func(a, b mapiv1beta1.LifecycleHook) bool { return a.Name == b.Name }
	hooks.PreDrain = without(hooks.PreDrain, settings.LifecycleHooks.PreDrain, sameHook)
	hooks.PreTerminate = without(hooks.PreTerminate, settings.LifecycleHooks.PreTerminate, sameHook)
}

// Add gives a spec settings, in place of any with their keys.
func Add(spec *mapiv1beta1.MachineSpec, settings mapiv1beta1.MachineSpec) {
	if Carries(*spec, settings) {
		return
	}
	Remove(spec, settings)
	spec.Labels, spec.Annotations = labels.Merge(spec.Labels, settings.Labels), labels.Merge(spec.Annotations, settings.Annotations)
	spec.Taints = append(spec.Taints, settings.Taints...)
	hooks := &spec.LifecycleHooks
	hooks.PreDrain = append(hooks.PreDrain, settings.LifecycleHooks.PreDrain...)
	hooks.PreTerminate = append(hooks.PreTerminate, settings.LifecycleHooks.PreTerminate...)
}

// Strip takes them all out of a MachineDeployment's template, but for labels that it selects by.
func Strip(deployment *clusterv1.MachineDeployment) {
	template := &deployment.Spec.Template
	part, _ := convert.NodeSettings(template)
	removeKeys(part.Labels, deployment.Spec.Selector.MatchLabels)
	Subtract(template, part)
}

// Subtract takes another template's labels, annotations and taints out of one, by their keys.
func Subtract(template *clusterv1.MachineTemplateSpec, other clusterv1.MachineTemplateSpec) {
	removeKeys(template.Labels, other.Labels)
	removeKeys(template.Annotations, other.Annotations)
	template.Spec.Taints = without(template.Spec.Taints, other.Spec.Taints, func(a, b clusterv1.MachineTaint) bool { return a.Key == b.Key && a.Effect == b.Effect })
}

// Merge gives a template another's labels, annotations and taints.
func Merge(template *clusterv1.MachineTemplateSpec, other clusterv1.MachineTemplateSpec) {
	Subtract(template, other)
	template.Labels, template.Annotations = labels.Merge(template.Labels, other.Labels), labels.Merge(template.Annotations, other.Annotations)
	template.Spec.Taints = append(template.Spec.Taints, other.Spec.Taints...)
}

func removeKeys(from, keys map[string]string) {
	for key := range keys {
		delete(from, key)
	}
}

func without[T any](all, some []T, same func(a, b T) bool) []T {
	return slices.DeleteFunc(all, func(a T) bool { return slices.ContainsFunc(some, func(b T) bool { return same(a, b) }) })
}

// record is what a MachineSet's template has from its MachineDeployment. A clone of the set has another name.
type record struct {
	Set      string                        `json:"set"`
	Template clusterv1.MachineTemplateSpec `json:"template"`
}

// Recorded returns the settings that a MachineSet last took from its MachineDeployment.
func Recorded(set *mapiv1beta1.MachineSet) (none clusterv1.MachineTemplateSpec) {
	var r record
	if err := json.Unmarshal([]byte(set.Annotations[names.PoolSettingsAnnotation]), &r); err != nil || r.Set != set.Name {
		return none
	}
	return r.Template
}

// Follow makes in a MachineSet's template the changes that its MachineDeployment's has had since the last time.
func Follow(set *mapiv1beta1.MachineSet, deployment *clusterv1.MachineDeployment) {
	before := Recorded(set)
	now, added := convert.NodeSettings(&deployment.Spec.Template)
	if equality.Semantic.DeepEqual(before, now) {
		return
	}
	_, dropped := convert.NodeSettings(&before)
	Remove(&dropped, added)
	Remove(&set.Spec.Template.Spec, dropped)
	Add(&set.Spec.Template.Spec, added)
	data, _ := json.Marshal(record{set.Name, now}) // An API struct cannot fail to marshal.
	marks.Annotate(set, names.PoolSettingsAnnotation, string(data))
}

// Conflict says how an edit of a MachineSet's template is without effect, or is empty.
func Conflict(set *mapiv1beta1.MachineSet, deployment *clusterv1.MachineDeployment) string {
	if Carries(set.Spec.Template.Spec, Of(deployment)) {
		return ""
	}
	return fmt.Sprintf("spec.template of MachineDeployment %s gives every machine a Node label, annotation, taint or hook that the MachineSet's template "+
		"lacks, or has with another value: change it in the MachineDeployment, which reaches existing Nodes too, or put it back", deployment.Name)
}
