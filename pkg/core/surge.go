package core

import (
	"context"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/core/reconcilers/machinedeployment/mdutil"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/pkg/internal/handover"
	"github.com/capibridge/capibridge/pkg/internal/rollout"
)

// addSurge shows a MachineDeployment with the machines that the operator's rollout has added to its one set.
// So no stored count changes, and Git and the autoscaler have nothing to undo. The operator waits for the set's
// own count before each step, so a stale cache only delays it.
func (c deploymentClient) addSurge(ctx context.Context, deployment *clusterv1.MachineDeployment) error {
	if !handover.KeepsOneSet(deployment) {
		return nil
	}
	set := &clusterv1.MachineSet{}
	if err := c.Client.Get(ctx, client.ObjectKeyFromObject(deployment), set); err != nil {
		return client.IgnoreNotFound(err)
	}
	replicas := ptr.Deref(deployment.Spec.Replicas, 0)
	surge := rollout.Surge(set, replicas)
	if surge == 0 {
		return nil
	}
	deployment.Spec.Replicas = new(replicas + surge)
	// Only this strategy can say that the surge need not be available. With one set that is current, both scale it alike.
	if current, _ := mdutil.MachineTemplateUpToDate(&set.Spec.Template, &deployment.Spec.Template); current && deployment.Spec.Rollout.After.IsZero() {
		deployment.Spec.Rollout.Strategy = clusterv1.MachineDeploymentRolloutStrategy{
			Type: clusterv1.RollingUpdateMachineDeploymentStrategyType,
			RollingUpdate: clusterv1.MachineDeploymentRolloutStrategyRollingUpdate{
				MaxSurge: new(intstr.FromString("100%")), MaxUnavailable: new(intstr.FromInt32(surge)),
			},
		}
	}
	return nil
}
