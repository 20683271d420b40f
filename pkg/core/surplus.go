package core

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// unrequestedSurplus counts the living Machines of a set that no lowering of its replicas accounts for.
// Core finishes with a spec only once it has scaled down to it, so any more came later.
func unrequestedSurplus(set *clusterv1.MachineSet, members []clusterv1.Machine, maxReplicas int32) int {
	if set.Status.ObservedGeneration == 0 {
		return 0 // Nothing is known of a new set's past.
	}
	accounted := replicasOf(set)
	if !specObserved(set) {
		accounted = max(accounted, maxReplicas, ptr.Deref(set.Status.Replicas, 0))
	}
	surplus := -int(accounted)
	for i := range members {
		if !deleting(&members[i]) {
			surplus++
		}
	}
	return max(surplus, 0)
}

// surplusCandidate is a machine that could be deleted as surplus.
type surplusCandidate struct {
	machine *clusterv1.Machine
	hasVM   bool
	// joined is when its Node was made, or zero. A restore resets a Machine's age, but not its Node's.
	joined time.Time
}

// compareForDeletion orders machines with no VM first, then those with no Node, then the newest.
func compareForDeletion(a, b surplusCandidate) int {
	progress := func(s surplusCandidate) int {
		switch {
		case !s.hasVM:
			return 0
		case s.joined.IsZero():
			return 1
		}
		return 2
	}
	return cmp.Or(cmp.Compare(progress(a), progress(b)), b.joined.Compare(a.joined),
		b.machine.CreationTimestamp.Compare(a.machine.CreationTimestamp.Time), cmp.Compare(b.machine.Name, a.machine.Name))
}

// deleteSurplus deletes the count members that compareForDeletion puts first, before core
// can choose by the delete policy or by marks, which are for a scale-down.
func (c *setClient) deleteSurplus(ctx context.Context, members []clusterv1.Machine, count int) error {
	if count == 0 {
		return nil
	}
	var living []surplusCandidate
	for i := range members {
		if machine := &members[i]; !deleting(machine) {
			s, err := c.candidateOf(ctx, machine)
			if err != nil {
				return err
			}
			living = append(living, s)
		}
	}
	slices.SortFunc(living, compareForDeletion)
	for _, s := range living[:count] {
		if err := c.Delete(ctx, s.machine, client.Preconditions{UID: &s.machine.UID}); err != nil {
			return err
		}
		ctrl.LoggerFrom(ctx).Info("Deleted a Machine that its set did not ask for", "Machine", s.machine.Name)
		s.machine.DeletionTimestamp = ptr.To(metav1.Now())
	}
	return nil
}

func (c *setClient) candidateOf(ctx context.Context, machine *clusterv1.Machine) (surplusCandidate, error) {
	s := surplusCandidate{machine: machine}
	claim, err := c.claimOfMachine(ctx, machine)
	id := cmp.Or(claim.confirmedID, claim.specID)
	if s.hasVM = id != ""; !s.hasVM || err != nil {
		return s, err
	}
	node, err := c.cachedNode(ctx, clusterOf(machine), id)
	switch {
	case node == nil:
		return s, err
	case claim.confirmedID == "":
		return s, fmt.Errorf("the set has too many, and the provider has not yet said whether Node %s is Machine %s's", node.Name, machine.Name)
	}
	s.joined = node.CreationTimestamp.Time
	return s, nil
}
