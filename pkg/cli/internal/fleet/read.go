package fleet

import (
	"context"
	"fmt"

	configv1 "github.com/openshift/api/config/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

// Absent says whether err means that an object, or its whole kind, does not exist.
func Absent(err error) bool {
	return meta.IsNoMatchError(err) || apierrors.IsNotFound(err)
}

// list reads the objects of a kind in the machines' namespace. A kind that is not installed has none.
func list(ctx context.Context, c client.Client, what string, into client.ObjectList) error {
	if err := c.List(ctx, into, client.InNamespace(names.MachineNamespace)); err != nil && !Absent(err) {
		return fmt.Errorf("listing %s: %w", what, err)
	}
	return nil
}

// ReadInfrastructure returns nil on a cluster that has none.
func ReadInfrastructure(ctx context.Context, c client.Client) (*configv1.Infrastructure, error) {
	infra := &configv1.Infrastructure{}
	if err := c.Get(ctx, client.ObjectKey{Name: "cluster"}, infra); Absent(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the Infrastructure: %w", err)
	}
	return infra, nil
}

// ReadConfig returns nil on a cluster that has no CAPIBridge.
func ReadConfig(ctx context.Context, c client.Client) (*bridgev1.CAPIBridge, error) {
	config := &bridgev1.CAPIBridge{}
	if err := c.Get(ctx, client.ObjectKey{Name: names.Config}, config); Absent(err) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the CAPIBridge: %w", err)
	}
	return config, nil
}
