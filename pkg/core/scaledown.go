package core

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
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

// scaleDown deletes a set's Machines that are too many, before core can choose them. Those that nobody
// asked to lose go by what there is to lose. The rest go in the Machine API's order, if the set has its meaning.
func (c *setClient) scaleDown(ctx context.Context, set *clusterv1.MachineSet, members []clusterv1.Machine, unrequested int) error {
	var living []*clusterv1.Machine
	for i := range members {
		if !deleting(&members[i]) {
			living = append(living, &members[i])
		}
	}
	excess, bridged := len(living)-int(replicasOf(set)), set.Labels[names.HandoverLabel] != ""
	markedForMAPI := func(m *clusterv1.Machine) bool { return inventory.HasMAPIDeleteMark(m) }
	if excess <= 0 || unrequested == 0 && !bridged && !slices.ContainsFunc(living, markedForMAPI) {
		return nil
	}
	machines, originals := make([]*inventory.Machine, len(living)), map[*inventory.Machine]*clusterv1.Machine{}
	for i, machine := range living {
		m, err := c.describe(ctx, machine, unrequested > 0)
		if err != nil {
			return err
		}
		machines[i], originals[m] = m, machine
	}
	slices.SortFunc(machines, inventory.LeastToLose)
	slices.SortFunc(machines[unrequested:], func(a, b *inventory.Machine) int {
		return cmp.Or(inventory.First(a, b, chosen), inventory.First(a, b, marked), inventory.ByDeletePolicy(a, b, string(set.Spec.Deletion.Order)))
	})
	// Those that nobody asked for go first. If one of them outlived the others, the next count would not tell it from them.
	unrequested = min(unrequested, excess)
	for _, m := range machines[:unrequested] {
		if err := c.deleteMachine(ctx, originals[m], "its set did not ask for it"); err != nil {
			return err
		}
	}
	var group errgroup.Group
	group.SetLimit(workers)
	for _, m := range machines[unrequested:excess] {
		if bridged || markedForMAPI(m.CAPI) {
			group.Go(func() error { return c.deleteMachine(ctx, originals[m], "its set was scaled down") })
		}
	}
	return group.Wait()
}

func (c *setClient) deleteMachine(ctx context.Context, machine *clusterv1.Machine, because string) error {
	if err := c.Delete(ctx, machine, client.Preconditions{UID: &machine.UID}); err != nil {
		return err
	}
	ctrl.LoggerFrom(ctx).Info("Deleted a Machine", "Machine", machine.Name, "because", because)
	machine.DeletionTimestamp = ptr.To(metav1.Now())
	return nil
}

// chosen is true of a machine whose twin the bridge deletes for this scale-down. It will go anyway, so a mark that came later must not take its place.
func chosen(m *inventory.Machine) bool { return marks.ByBridge(m.CAPI, names.ChosenAnnotation) }

// marked counts the bridge's marks too, which stand for those on a twin.
func marked(m *inventory.Machine) bool {
	return m.MarkedForDeletion() || metav1.HasAnnotation(m.CAPI.ObjectMeta, clusterv1.DeleteMachineAnnotation)
}

// describe returns as much of a machine as its place in a scale-down depends on. Only the NutanixMachine says which VM it has.
func (c *setClient) describe(ctx context.Context, machine *clusterv1.Machine, needsProof bool) (*inventory.Machine, error) {
	m := &inventory.Machine{Name: machine.Name, CAPI: &clusterv1.Machine{ObjectMeta: machine.ObjectMeta}, Infra: &infrav1.NutanixMachine{}}
	claim, err := c.claimOfMachine(ctx, machine)
	if claim.ready != nil {
		m.Infra.Status.Conditions = []metav1.Condition{*claim.ready}
	}
	id := cmp.Or(claim.confirmedID, claim.specID)
	if m.Infra.Spec.ProviderID = id; id == "" || err != nil {
		return m, err
	}
	m.Node, err = c.cachedNode(ctx, clusterOf(machine), id)
	if m.Node != nil && claim.confirmedID == "" && needsProof {
		return m, fmt.Errorf("the set has too many, and the provider has not yet said whether Node %s is Machine %s's", m.Node.Name, machine.Name)
	}
	return m, err
}
