// Package members reads a pool's machines, for the controllers that work with no Handover.
package members

import (
	"context"
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

// Grants returns what Of needs of a cache.
func Grants() components.Grants {
	return components.Grants{
		Cluster: []rbacv1.PolicyRule{components.Rule("", "nodes", "list watch")},
		MachineNamespace: []rbacv1.PolicyRule{
			components.Rule(clusterv1.GroupVersion.Group, "machines", "list watch"),
			components.Rule(infrav1.GroupVersion.Group, "nutanixmachines", "list watch"),
		},
	}
}

// EnqueuePool maps an object to the MachineDeployment that its label names.
var EnqueuePool = handler.EnqueueRequestsFromMapFunc(func(_ context.Context, o client.Object) []ctrl.Request {
	if name := o.GetLabels()[clusterv1.MachineDeploymentNameLabel]; name != "" {
		return []ctrl.Request{{NamespacedName: client.ObjectKey{Namespace: o.GetNamespace(), Name: name}}}
	}
	return nil
})

// Of returns a pool's machines, oldest first. Their objects are the cache's own, and must not be changed.
func Of(ctx context.Context, cache client.Reader, deployment *clusterv1.MachineDeployment) ([]*inventory.Machine, error) {
	var (
		machines clusterv1.MachineList
		infras   infrav1.NutanixMachineList
		nodes    corev1.NodeList
	)
	own := []client.ListOption{
		client.InNamespace(deployment.Namespace), client.MatchingLabels{clusterv1.MachineDeploymentNameLabel: deployment.Name}, client.UnsafeDisableDeepCopy,
	}
	if err := errors.Join(cache.List(ctx, &machines, own...), cache.List(ctx, &infras, own...), cache.List(ctx, &nodes, client.UnsafeDisableDeepCopy)); err != nil {
		return nil, fmt.Errorf("listing the machines of MachineDeployment %s: %w", deployment.Name, err)
	}
	evidence := &inventory.Evidence{Deployment: deployment, NoTwins: true, Machines: machines.Items, Infras: infras.Items, Nodes: nodes.Items}
	return inventory.Of(bridgev1.Subject{Kind: bridgev1.SubjectMachineSet, Name: deployment.Name}, evidence).Machines, nil
}
