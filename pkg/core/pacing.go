package core

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/capibridge/capibridge/pkg/internal/deletion"
	"github.com/capibridge/capibridge/pkg/internal/marks"
)

const (
	// A drain that is held waits for this share of the time that it has taken so far.
	drainCooldownDivisor = 10
	maxDrainCooldown     = 10 * time.Second
	// minDrainRecheck is how soon a young drain looks at its pods again.
	minDrainRecheck = 500 * time.Millisecond

	// A new Machine rests for this long for each machine that its set is waiting for.
	joiningRestPerMachine, maxJoiningRest = 50 * time.Millisecond, 3 * time.Second

	// An owner's status sums up its machines, so it changes with each step of each one, and each sum takes longer
	// the more there are. So its rest goes by the square of their number. A set rests least, because it replaces machines.
	setRestUnit, maxSetRest               = 5 * time.Millisecond, 2 * time.Second
	deploymentRestUnit, maxDeploymentRest = 10 * time.Millisecond, 2 * time.Second
	clusterRestUnit, maxClusterRest       = 20 * time.Millisecond, 5 * time.Second
)

// drainAge is how long a Machine has been draining. It is false if the Machine is not.
func drainAge(machine *clusterv1.Machine) (time.Duration, bool) {
	started := deletion.DrainStart(machine)
	if started.IsZero() || deletion.Step(machine) != clusterv1.MachineDeletingDrainingNodeReason || drained(machine) {
		return 0, false
	}
	return time.Since(started), true
}

// machineRest spaces out the tries of a held drain, each of which lists and evicts pods.
// In a large scale-up, it lets one write report several steps of a new machine.
func machineRest(ctx context.Context, cached client.Reader, request reconcile.Request) time.Duration {
	machine, set := &clusterv1.Machine{}, &clusterv1.MachineSet{}
	if cached.Get(ctx, request.NamespacedName, machine, client.UnsafeDisableDeepCopy) != nil {
		return 0
	}
	if age, draining := drainAge(machine); draining {
		return min(age/drainCooldownDivisor, maxDrainCooldown)
	}
	joining := conditions.IsFalse(machine, clusterv1.MachineAvailableCondition) && conditions.IsFalse(machine, clusterv1.PausedCondition)
	key := client.ObjectKey{Namespace: machine.Namespace, Name: marks.Controller(machine, "MachineSet")}
	if !joining || deleting(machine) || annotations.HasPaused(machine) || cached.Get(ctx, key, set, client.UnsafeDisableDeepCopy) != nil {
		return 0
	}
	return min(time.Duration(replicasOf(set)-ptr.Deref(set.Status.AvailableReplicas, 0))*joiningRestPerMachine, maxJoiningRest)
}

// machineRecheck is when to look at a Machine again, or zero. No event reports that a pod has stopped, and
// upstream would wait for 20 seconds. Nor does one bring a status that was not stored because it isFleeting.
func machineRecheck(ctx context.Context, cached client.Reader, request reconcile.Request) time.Duration {
	machine := &clusterv1.Machine{}
	if cached.Get(ctx, request.NamespacedName, machine, client.UnsafeDisableDeepCopy) != nil {
		return 0
	}
	if age, draining := drainAge(machine); draining {
		return max(age/drainCooldownDivisor, minDrainRecheck)
	}
	// The quiet may have ended since a write was left out.
	return quietLeft(machine, time.Second)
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
		machines, each, most = max(replicasOf(o), ptr.Deref(o.Status.Replicas, 0)), setRestUnit, maxSetRest
	case *clusterv1.MachineDeployment:
		observed, paused = o.Status.ObservedGeneration, meta.IsStatusConditionTrue(o.Status.Conditions, clusterv1.PausedCondition)
		machines, each, most = max(ptr.Deref(o.Spec.Replicas, 0), ptr.Deref(o.Status.Replicas, 0)), deploymentRestUnit, maxDeploymentRest
	case *clusterv1.Cluster:
		observed, paused = o.Status.ObservedGeneration, meta.IsStatusConditionTrue(o.Status.Conditions, clusterv1.PausedCondition)
		workers := ptr.Deref(o.Status.Workers, clusterv1.WorkersStatus{})
		machines, each, most = max(ptr.Deref(workers.DesiredReplicas, 0), ptr.Deref(workers.Replicas, 0)), clusterRestUnit, maxClusterRest
	}
	if paused || observed != owner.GetGeneration() {
		return 0
	}
	n := int64(min(machines, 1000)) // More could overflow.
	return min(time.Duration(n*n)*each, most)
}
