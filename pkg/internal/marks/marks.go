// Package marks reads and writes the bridge's marks on other APIs' objects. The
// bridge gives an annotation such as cluster.x-k8s.io/paused a value of its own,
// so that it can tell its own from an admin's, and never lifts an admin's.
package marks

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
)

// Has says whether an annotation is set, by anyone.
func Has(o metav1.Object, key string) bool {
	_, ok := o.GetAnnotations()[key]
	return ok
}

// ByBridge says whether the bridge has set an annotation.
func ByBridge(o metav1.Object, key string) bool { return o.GetAnnotations()[key] == names.BridgeMark }

// ByAdmin says whether anyone else has.
func ByAdmin(o metav1.Object, key string) bool { return Has(o, key) && !ByBridge(o, key) }

// Set sets or clears an annotation on the bridge's behalf, and leaves an admin's alone.
func Set(o metav1.Object, key string, on bool) {
	switch {
	case on && !Has(o, key):
		Annotate(o, key, names.BridgeMark)
	case !on && ByBridge(o, key):
		delete(o.GetAnnotations(), key)
	}
}

// PausedByBridge says whether a Cluster API object is under the pause that only the bridge may lift.
func PausedByBridge(o metav1.Object) bool { return ByBridge(o, clusterv1.PausedAnnotation) }

// Annotate sets an annotation.
func Annotate(o metav1.Object, key, value string) {
	o.SetAnnotations(labels.Merge(o.GetAnnotations(), labels.Set{key: value}))
}

// Label sets a label.
func Label(o metav1.Object, key, value string) {
	o.SetLabels(labels.Merge(o.GetLabels(), labels.Set{key: value}))
}

// HasFinalizer says whether an object has a finalizer.
func HasFinalizer(o metav1.Object, finalizer string) bool {
	return slices.Contains(o.GetFinalizers(), finalizer)
}

// Deleting says whether an object is being deleted.
func Deleting(o metav1.Object) bool { return !o.GetDeletionTimestamp().IsZero() }

// Controller names an object's controller if that is of the given kind, or is empty.
func Controller(o metav1.Object, kind string) string {
	if owner := metav1.GetControllerOfNoCopy(o); owner != nil && owner.Kind == kind {
		return owner.Name
	}
	return ""
}

// SetController makes owner the object's only controller, or leaves it none if owner is nil.
func SetController(o metav1.Object, owner *metav1.OwnerReference) {
	if current := metav1.GetControllerOfNoCopy(o); current != nil && owner != nil && current.UID == owner.UID {
		return
	}
	refs := slices.DeleteFunc(o.GetOwnerReferences(), func(r metav1.OwnerReference) bool { return r.Controller != nil && *r.Controller })
	if owner != nil {
		refs = append(refs, *owner)
	}
	o.SetOwnerReferences(refs)
}
