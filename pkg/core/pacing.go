package core

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/capibridge/capibridge/pkg/internal/deletion"
)

const (
	// A drain that is held waits for this share of the time that it has taken so far.
	drainCooldownDivisor = 10
	maxDrainCooldown     = 10 * time.Second
	// minDrainRecheck is how soon a young drain looks at its pods again.
	minDrainRecheck = 500 * time.Millisecond

	// An owner's status sums up its machines, so it changes with each step of each one.
	// A set rests least, because it is the one that replaces a machine.
	setRestPerMachine, maxSetRest               = 25 * time.Millisecond, time.Second
	deploymentRestPerMachine, maxDeploymentRest = 50 * time.Millisecond, 2 * time.Second
	clusterRestPerMachine, maxClusterRest       = 100 * time.Millisecond, 5 * time.Second
)

// drainAge is how long a Machine has been draining. It is false if the Machine is not.
func drainAge(ctx context.Context, cached client.Reader, request reconcile.Request) (time.Duration, bool) {
	machine := &clusterv1.Machine{}
	if cached.Get(ctx, request.NamespacedName, machine, client.UnsafeDisableDeepCopy) != nil {
		return 0, false
	}
	started := deletion.DrainStart(machine)
	if started.IsZero() || deletion.Step(machine) != clusterv1.MachineDeletingDrainingNodeReason || drained(machine) {
		return 0, false
	}
	return time.Since(started), true
}

// drainCooldown spaces out the tries of a held drain, each of which lists and evicts pods.
func drainCooldown(ctx context.Context, cached client.Reader, request reconcile.Request) time.Duration {
	age, _ := drainAge(ctx, cached, request)
	return min(age/drainCooldownDivisor, maxDrainCooldown)
}

// drainRecheck is when to look at a drain again. No event reports that a pod has stopped, and upstream would wait for 20 seconds.
func drainRecheck(ctx context.Context, cached client.Reader, request reconcile.Request) time.Duration {
	age, draining := drainAge(ctx, cached, request)
	if !draining {
		return 0
	}
	return max(age/drainCooldownDivisor, minDrainRecheck)
}

// ownerRest is how long a set, a MachineDeployment or a Cluster goes between reconciles
// that only its machines have caused. An edit, a pause or a deletion of its own ends the rest.
func ownerRest(ctx context.Context, cached client.Reader, request reconcile.Request, owner client.Object) time.Duration {
	if cached.Get(ctx, request.NamespacedName, owner, client.UnsafeDisableDeepCopy) != nil || deleting(owner) || annotations.HasPaused(owner) {
		return 0
	}
	var (
		observed   int64
		paused     bool
		machines   int32
		each, most time.Duration
	)
	switch o := owner.(type) {
	case *clusterv1.MachineSet:
		observed, paused = o.Status.ObservedGeneration, meta.IsStatusConditionTrue(o.Status.Conditions, clusterv1.PausedCondition)
		machines, each, most = max(replicasOf(o), ptr.Deref(o.Status.Replicas, 0)), setRestPerMachine, maxSetRest
	case *clusterv1.MachineDeployment:
		observed, paused = o.Status.ObservedGeneration, meta.IsStatusConditionTrue(o.Status.Conditions, clusterv1.PausedCondition)
		machines, each, most = max(ptr.Deref(o.Spec.Replicas, 0), ptr.Deref(o.Status.Replicas, 0)), deploymentRestPerMachine, maxDeploymentRest
	case *clusterv1.Cluster:
		observed, paused = o.Status.ObservedGeneration, meta.IsStatusConditionTrue(o.Status.Conditions, clusterv1.PausedCondition)
		workers := ptr.Deref(o.Status.Workers, clusterv1.WorkersStatus{})
		machines, each, most = max(ptr.Deref(workers.DesiredReplicas, 0), ptr.Deref(workers.Replicas, 0)), clusterRestPerMachine, maxClusterRest
	}
	if paused || observed != owner.GetGeneration() {
		return 0
	}
	return min(time.Duration(machines)*each, most)
}
