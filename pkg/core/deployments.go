package core

import (
	"context"
	"slices"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// deploymentClient shows the MachineDeployment controller its subject and its sets as they are now.
type deploymentClient struct{ sources }

func (c deploymentClient) Get(ctx context.Context, key client.ObjectKey, o client.Object, options ...client.GetOption) error {
	if deployment, ok := o.(*clusterv1.MachineDeployment); ok && c.guard.claimSubject(ctx, deployment) {
		return c.live.Get(ctx, key, o, options...)
	}
	return c.Client.Get(ctx, key, o, options...)
}

func (c deploymentClient) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	sets, ok := list.(*clusterv1.MachineSetList)
	if !ok {
		return c.Client.List(ctx, list, options...)
	}
	if err := c.live.List(ctx, sets, options...); err != nil {
		return err
	}
	if deployment := c.guard.state(ctx).subject; deployment != nil && deleting(deployment) {
		sets.Items = slices.DeleteFunc(sets.Items, func(set clusterv1.MachineSet) bool { return !takesAlong(deployment, &set) })
	}
	return nil
}
