package names

import (
	"encoding/json"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
)

// Annotations on a Cluster API Machine, or in its template, for what core will
// not pass to a Node. The operator adds them to the Node, and removes those that leave the annotation.
const (
	// NodeLabelsAnnotation holds a JSON object of labels.
	NodeLabelsAnnotation = "capibridge.openshift.io/node-labels"
	// NodeAnnotationsAnnotation holds a JSON object of annotations.
	NodeAnnotationsAnnotation = "capibridge.openshift.io/node-annotations"
	// NodeTaintsAnnotation holds a JSON array of the taints that spec.taints may not hold.
	NodeTaintsAnnotation = "capibridge.openshift.io/node-taints"
)

// NodeMetadata is the content of the three Node annotations.
// +kubebuilder:object:generate=false
type NodeMetadata struct {
	Labels      map[string]string
	Annotations map[string]string
	Taints      []corev1.Taint
}

// Encode returns the annotations that carry n. It leaves out the empty ones.
func (n NodeMetadata) Encode() map[string]string {
	out := map[string]string{}
	encode(out, NodeLabelsAnnotation, n.Labels, len(n.Labels))
	encode(out, NodeAnnotationsAnnotation, n.Annotations, len(n.Annotations))
	encode(out, NodeTaintsAnnotation, n.Taints, len(n.Taints))
	return out
}

// DecodeNodeMetadata reads a Machine's annotations. An error names the annotation.
func DecodeNodeMetadata(annotations map[string]string) (NodeMetadata, error) {
	var n NodeMetadata
	err := errors.Join(
		decode(annotations, NodeLabelsAnnotation, &n.Labels),
		decode(annotations, NodeAnnotationsAnnotation, &n.Annotations),
		decode(annotations, NodeTaintsAnnotation, &n.Taints),
	)
	return n, err
}

func encode[T map[string]string | []corev1.Taint](into map[string]string, key string, value T, size int) {
	if size > 0 {
		data, _ := json.Marshal(value) // Neither type can fail to marshal.
		into[key] = string(data)
	}
}

func decode[T map[string]string | []corev1.Taint](from map[string]string, key string, into *T) error {
	if from[key] == "" {
		return nil
	}
	if err := json.Unmarshal([]byte(from[key]), into); err != nil {
		return fmt.Errorf("annotation %s: %w", key, err)
	}
	return nil
}
