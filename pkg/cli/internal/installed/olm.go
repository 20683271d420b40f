package installed

import (
	"context"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/internal/packaging"
)

var (
	olmV0 = schema.GroupVersion{Group: "operators.coreos.com", Version: "v1alpha1"}
	olmV1 = schema.GroupVersion{Group: "olm.operatorframework.io", Version: "v1"}
)

// readOLM puts the Subscription first, since it would install a deleted ClusterServiceVersion again.
func readOLM(ctx context.Context, c client.Client) (found []Object, err error) {
	for _, source := range []struct {
		kind      schema.GroupVersionKind
		namespace string
		// field holds the package's name, or that and a version.
		field []string
	}{
		{olmV0.WithKind("Subscription"), names.OperatorNamespace, []string{"spec", "name"}},
		// OLM copies other operators' ClusterServiceVersions into every namespace.
		{olmV0.WithKind("ClusterServiceVersion"), names.OperatorNamespace, []string{"metadata", "name"}},
		{olmV1.WithKind("ClusterExtension"), "", []string{"spec", "source", "catalog", "packageName"}},
	} {
		objects := &unstructured.UnstructuredList{}
		objects.SetGroupVersionKind(source.kind.GroupVersion().WithKind(source.kind.Kind + "List"))
		if err := c.List(ctx, objects, client.InNamespace(source.namespace)); err != nil && !fleet.Absent(err) {
			return nil, fmt.Errorf("listing %s: %w", source.kind.GroupKind(), err)
		}
		for _, object := range objects.Items {
			name, _, _ := unstructured.NestedString(object.Object, source.field...)
			if name, _, _ = strings.Cut(name, ".v"); name == packaging.OLMPackage {
				found = append(found, named(source.kind, object.GetNamespace(), object.GetName()))
			}
		}
	}
	return found, nil
}
