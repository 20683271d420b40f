package installed

import (
	"context"
	"fmt"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// CRD is a CustomResourceDefinition that the operator installed.
type CRD struct {
	Object
	// stored is the one version that is served whether or not core's conversion webhook is.
	stored schema.GroupVersionKind
}

// CRDs leaves out CAPIBridge's, which comes with the operator.
func CRDs(ctx context.Context, c client.Client) (found []CRD, err error) {
	var crds apiextensionsv1.CustomResourceDefinitionList
	if err := c.List(ctx, &crds, ours); err != nil {
		return nil, fmt.Errorf("listing CustomResourceDefinitions: %w", err)
	}
	for _, crd := range crds.Items {
		for _, version := range crd.Spec.Versions {
			if version.Storage {
				found = append(found, CRD{
					Object: named(apiextensionsv1.SchemeGroupVersion.WithKind("CustomResourceDefinition"), "", crd.Name),
					stored: schema.GroupVersionKind{Group: crd.Spec.Group, Version: version.Name, Kind: crd.Spec.Names.Kind},
				})
			}
		}
	}
	return found, nil
}

// Objects returns what deleting the CRD would delete, in any namespace.
func (crd CRD) Objects(ctx context.Context, c client.Client) ([]Object, error) {
	return list(ctx, c, crd.stored)
}
