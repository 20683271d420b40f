package node

import (
	"encoding/json"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/capibridge/capibridge/api/names"
)

// appliedAnnotation, on a Node, holds an applied.
const appliedAnnotation = "capibridge.openshift.io/from-machine"

// applied is what a Node last got from its Machine.
type applied struct {
	// Machine tells a Machine that has dropped something from another that never had it, as after a rollback and a migration.
	Machine  types.UID         `json:"machine"`
	Metadata map[string]string `json:"metadata"`
}

// decorate gives a Node a Machine's metadata, and takes away what that Machine gave it and has no more, unless someone has changed it since.
func decorate(node *corev1.Node, machine types.UID, metadata names.NodeMetadata) *corev1.Node {
	var last applied
	if err := json.Unmarshal([]byte(node.Annotations[appliedAnnotation]), &last); err == nil && last.Machine == machine {
		old, _ := names.DecodeNodeMetadata(last.Metadata) // What cannot be read stays.
		removeUnchanged(node.Labels, old.Labels)
		removeUnchanged(node.Annotations, old.Annotations)
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return has(old.Taints, t) && !has(metadata.Taints, t) })
	}
	for key, value := range metadata.Labels {
		metav1.SetMetaDataLabel(&node.ObjectMeta, key, value)
	}
	for key, value := range metadata.Annotations {
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, key, value)
	}
	for _, taint := range metadata.Taints {
		if !slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) {
			node.Spec.Taints = append(node.Spec.Taints, taint)
		}
	}
	delete(node.Annotations, appliedAnnotation)
	if now := metadata.Encode(); len(now) > 0 {
		record, _ := json.Marshal(applied{machine, now}) // Strings cannot fail to marshal.
		metav1.SetMetaDataAnnotation(&node.ObjectMeta, appliedAnnotation, string(record))
	}
	return node
}

func removeUnchanged(from, given map[string]string) {
	maps.DeleteFunc(from, func(key, value string) bool { was, ok := given[key]; return ok && was == value })
}

func has(taints []corev1.Taint, taint corev1.Taint) bool {
	return slices.ContainsFunc(taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) && t.Value == taint.Value })
}
