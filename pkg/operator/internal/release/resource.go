package release

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// resource is an object of a kind whose Go types are not worth a dependency.
type resource[Spec any] struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              Spec `json:"spec"`
}

func newResource[Spec any](apiVersion, kind, namespace, name string, spec Spec) *resource[Spec] {
	return &resource[Spec]{
		TypeMeta:   metav1.TypeMeta{APIVersion: apiVersion, Kind: kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       spec,
	}
}

// DeepCopyObject shares the spec, which nothing changes.
func (r *resource[Spec]) DeepCopyObject() runtime.Object {
	return &resource[Spec]{TypeMeta: r.TypeMeta, ObjectMeta: *r.DeepCopy(), Spec: r.Spec}
}
