package core

import (
	"context"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// healthCheckClient shows the health checks a Machine's Node before the Machine controller
// has linked it. After core has been away, a check that ran first would take every
// machine that joined meanwhile for one that never did, and have it deleted.
type healthCheckClient struct{ readers }

func (c healthCheckClient) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	err := c.Client.List(ctx, list, options...)
	machines, ok := list.(*clusterv1.MachineList)
	if err != nil || !ok {
		return err
	}
	for i := range machines.Items {
		machine := &machines.Items[i]
		if machine.Status.NodeRef.IsDefined() {
			continue
		}
		claim, err := c.claimOfMachine(ctx, machine)
		if err != nil {
			return err
		}
		if claim.confirmedID == "" {
			continue
		}
		node, err := c.cachedNode(ctx, clusterOf(machine), claim.confirmedID)
		if err != nil {
			return err
		}
		if node != nil {
			machine.Status.NodeRef.Name = node.Name
		}
	}
	return nil
}
