package core

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/core/reconcilers/machinedeployment/mdutil"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/rollingupdate"
)

// paceRollout edits upstream's copy of a RollingUpdate pool, so that it replaces only the machines that it may.
func (c deploymentClient) paceRollout(ctx context.Context, deployment *clusterv1.MachineDeployment) error {
	delete(deployment.Annotations, names.KeptMachinesAnnotation)
	cluster := &clusterv1.Cluster{}
	err := c.Client.Get(ctx, client.ObjectKey{Namespace: deployment.Namespace, Name: deployment.Spec.ClusterName}, cluster)
	if err != nil || !rollingupdate.Applies(deployment, cluster) {
		return client.IgnoreNotFound(err) // Upstream says that the Cluster is missing.
	}
	var all clusterv1.MachineSetList
	if err := c.live.List(ctx, &all, client.InNamespace(deployment.Namespace)); err != nil {
		return err
	}
	if err := c.dropCopies(deployment, &all); err != nil {
		return err
	}
	sets := rollingupdate.SetsOf(deployment, all.Items, time.Now())
	if rollingupdate.Replicas(sets.Old...) == 0 {
		return nil
	}
	machines, err := c.machinesOfPool(ctx, deployment)
	if err != nil {
		return err
	}
	showPace(deployment, sets, rollingupdate.KeptOf(deployment, sets, machines))
	return nil
}

func showPace(deployment *clusterv1.MachineDeployment, sets rollingupdate.Sets, kept rollingupdate.Kept) {
	switch clearance, due := rollingupdate.ClearanceOf(deployment), rollingupdate.Due(sets, kept); {
	case ptr.Deref(deployment.Spec.Paused, false), !due && finished(deployment, sets):
		standStill(deployment, sets, true)
	case due && clearance != rollingupdate.Cleared:
		standStill(deployment, sets, clearance == rollingupdate.Held)
	default:
		if sets.Current == nil || ptr.Deref(sets.Current.Status.AvailableReplicas, 0) == 0 {
			// Nothing shows yet that the template makes a working machine. With no surge, upstream still takes one.
			deployment.Spec.Rollout.Strategy.RollingUpdate.MaxUnavailable = new(intstr.FromInt32(0))
		}
		leaveOut(deployment, kept)
	}
}

// finished says whether a pool whose old sets have only kept machines is otherwise as it should be.
// It is then shown whole, so that its status counts them.
func finished(deployment *clusterv1.MachineDeployment, sets rollingupdate.Sets) bool {
	for _, set := range sets.Old {
		if rollingupdate.Replicas(set) == 0 {
			return false // Upstream deletes it only while not paused.
		}
	}
	return sets.Current != nil && rollingupdate.Replicas(sets.Current)+rollingupdate.Replicas(sets.Old...) == ptr.Deref(deployment.Spec.Replicas, 0)
}

// standStill shows a pool as paused, under which upstream makes no set and only scales. It would still fill the
// surge, from any template, and empty the old sets once the new is full. So the surge in use is shown as replicas.
func standStill(deployment *clusterv1.MachineDeployment, sets rollingupdate.Sets, mayGrow bool) {
	active := mdutil.FilterActiveMachineSets(append([]*clusterv1.MachineSet{sets.Current}, sets.Old...))
	replicas, total := ptr.Deref(deployment.Spec.Replicas, 0), rollingupdate.Replicas(active...)
	var surge int32
	if len(active) > 1 && replicas > 0 {
		surge = min(max(total-replicas, 0), mdutil.MaxSurge(*deployment))
	}
	unavailable := mdutil.MaxUnavailable(*deployment) + surge
	if replicas += surge; !mayGrow {
		replicas = min(replicas, total)
	}
	deployment.Spec.Paused, deployment.Spec.Replicas = new(true), &replicas
	deployment.Spec.Rollout.Strategy.RollingUpdate = clusterv1.MachineDeploymentRolloutStrategyRollingUpdate{
		MaxSurge: new(intstr.FromInt32(0)), MaxUnavailable: new(intstr.FromInt32(unavailable)),
	}
}
