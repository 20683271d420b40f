package snapshot

import (
	"context"
	"fmt"
	"reflect"
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

// A list of names is worth its cost in place of at least so many reads, and of one read for every so many objects listed.
const (
	fewestForAList   = 3
	listedForOneRead = 10
)

// add reads the named objects that are not among those already read. In a scale-down
// most of them have gone, and one list of every name shows that as surely as a read of each.
func add[T any, P Object[T]](ctx context.Context, g gatherer, objects *[]T, wanted ...string) error {
	known := sets.New("")
	for i := range *objects {
		known.Insert(P(&(*objects)[i]).GetName())
	}
	var missing []string
	for _, name := range wanted {
		if !known.Has(name) {
			known.Insert(name)
			missing = append(missing, name)
		}
	}
	version, namespace := placeOf(P(new(T)))
	if g.manyNames > 0 && len(missing) >= g.manyNames {
		kind, all := reflect.TypeFor[T]().Name(), &metav1.PartialObjectMetadataList{}
		all.SetGroupVersionKind(version.WithKind(kind + "List"))
		if err := g.from.List(ctx, all, client.InNamespace(namespace)); err != nil {
			return fmt.Errorf("listing the names of each %s: %w", kind, err)
		}
		existing := sets.New[string]()
		for i := range all.Items {
			existing.Insert(all.Items[i].Name)
		}
		missing = slices.DeleteFunc(missing, func(name string) bool { return !existing.Has(name) })
	}
	for _, name := range missing {
		o, err := find[T, P](ctx, g.from, client.ObjectKey{Namespace: namespace, Name: name})
		if err != nil {
			return err
		}
		if o != nil {
			*objects = append(*objects, *o)
		}
	}
	return nil
}

// placeOf returns the group and the namespace of one of the evidence's kinds.
func placeOf(o client.Object) (_ schema.GroupVersion, namespace string) {
	switch o.(type) {
	case *corev1.Node:
		return corev1.SchemeGroupVersion, ""
	case *mapiv1beta1.Machine:
		return mapiv1beta1.GroupVersion, names.MachineNamespace
	case *infrav1.NutanixMachine:
		return infrav1.GroupVersion, names.MachineNamespace
	default:
		return clusterv1.GroupVersion, names.MachineNamespace
	}
}
