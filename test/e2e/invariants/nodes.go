package invariants

import (
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	capilabels "sigs.k8s.io/cluster-api/util/labels"

	"github.com/capibridge/capibridge/api/names"
)

// nodeSettings has labels and taints, each as one text.
type nodeSettings []string

func settingsOf(labels map[string]string, taints []corev1.Taint) (all nodeSettings) {
	for _, key := range slices.Sorted(maps.Keys(labels)) {
		all = append(all, "the label "+key+"="+labels[key])
	}
	for _, taint := range taints {
		all = append(all, "the taint "+taint.ToString())
	}
	return all
}

// onTemplate records what a MachineDeployment gives all its Nodes, as a pool's does even behind a MachineSet.
func (h history) onTemplate(deployment *clusterv1.MachineDeployment) {
	template := deployment.Spec.Template
	extra, _ := names.DecodeNodeMetadata(template.Annotations) // What cannot be read reaches no Node.
	for _, taint := range template.Spec.Taints {
		if taint.Propagation == clusterv1.MachineTaintPropagationAlways {
			extra.Taints = append(extra.Taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}
	}
	given := append(settingsOf(capilabels.GetManagedLabels(template.Labels), nil), settingsOf(extra.Labels, extra.Taints)...)
	if _, ever := h.given[deployment.Name]; ever || len(given) > 0 {
		h.given[deployment.Name] = given
	}
}

// onNode suspects the loss, however brief, of a label or a taint that the Node's Machine or pool asks for.
func (w *Watcher) onNode(before, after *corev1.Node) {
	w.mu.Lock()
	defer w.mu.Unlock()
	kept := settingsOf(after.Labels, after.Spec.Taints)
	for _, setting := range settingsOf(before.Labels, before.Spec.Taints) {
		if slices.Contains(kept, setting) {
			continue
		}
		w.suspect(NoVMTouched, func() error {
			twins := w.history.twins(after.Name)
			// Deleting the machine afterwards undoes nothing. A twin that a detach has removed asks for nothing.
			deleted := slices.ContainsFunc(twins, func(m *machine) bool { return m.condemned })
			if slices.ContainsFunc(twins, func(m *machine) bool {
				return (deleted || !m.gone) && slices.Contains(m.settings, setting) || slices.Contains(w.history.given[m.set], setting)
			}) {
				return fmt.Errorf("the Node %s lost %s, which its machine is to have", after.Name, setting)
			}
			return nil
		})
	}
}
