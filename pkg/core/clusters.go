package core

import (
	"context"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/pkg/internal/marks"
)

// clusterClient leaves out of a Cluster's status the MachineDeployments that the bridge has
// paused. One that only previews a set of the Machine API never gets a status,
// and would keep the Cluster's Available condition Unknown for ever.
type clusterClient struct{ client.Client }

func (c clusterClient) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	err := c.Client.List(ctx, list, options...)
	deployments, ok := list.(*clusterv1.MachineDeploymentList)
	if err != nil || !ok {
		return err
	}
	var shown []clusterv1.MachineDeployment
	for _, d := range deployments.Items {
		if marks.PausedByBridge(&d) {
			cluster := &clusterv1.Cluster{}
			if err := c.Get(ctx, client.ObjectKey{Namespace: d.Namespace, Name: d.Spec.ClusterName}, cluster); err != nil {
				return err
			}
			// A deletion must see all that it has to wait for.
			if cluster.DeletionTimestamp.IsZero() {
				continue
			}
		}
		shown = append(shown, d)
	}
	deployments.Items = shown
	return nil
}
