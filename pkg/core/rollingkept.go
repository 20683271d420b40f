package core

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/internal/rollingupdate"
)

// Upstream rolls a pool as if it did not have the machines that are not to be disturbed. They are
// taken off the counts that it reads, and added to those that it writes. A reconcile's list of them is an annotation
// on its copy of the MachineDeployment. Upstream passes that on to the sets, and so never takes
// a write for one that it has already made, with the same count and other machines kept.

// keptMachines are those of one old set.
type keptMachines struct {
	Names     []string `json:"names"`
	Available int32    `json:"available"`
}

func (k keptMachines) count() int32 { return int32(len(k.Names)) }

// machinesOfPool returns a pool's Machines as they are now, with their Nodes.
func (c deploymentClient) machinesOfPool(ctx context.Context, deployment *clusterv1.MachineDeployment) (machines []*inventory.Machine, _ error) {
	var list clusterv1.MachineList
	if err := c.live.List(ctx, &list, client.InNamespace(deployment.Namespace), client.MatchingLabels{clusterv1.MachineDeploymentNameLabel: deployment.Name}); err != nil {
		return nil, err
	}
	for i := range list.Items {
		m := &inventory.Machine{Name: list.Items[i].Name, CAPI: &list.Items[i]}
		if id := m.CAPI.Spec.ProviderID; id != "" {
			var err error
			if m.Node, err = c.cachedNode(ctx, clusterOf(m.CAPI), id); err != nil {
				return nil, fmt.Errorf("it is not known whether Machine %s may be replaced: %s", m.Name, err.Error())
			}
		}
		machines = append(machines, m)
	}
	return machines, nil
}

func available(m *inventory.Machine) bool {
	return conditions.IsTrue(m.CAPI, clusterv1.MachineAvailableCondition)
}

// leaveOut takes the kept machines off a MachineDeployment's replicas, and records them for the rest of the reconcile.
func leaveOut(deployment *clusterv1.MachineDeployment, kept rollingupdate.Kept) {
	if len(kept) == 0 {
		return
	}
	record := map[string]keptMachines{}
	for set, machines := range kept {
		var k keptMachines
		for _, m := range machines {
			if k.Names = append(k.Names, m.Name); available(m) {
				k.Available++
			}
		}
		record[set] = k
		deployment.Spec.Replicas = less(deployment.Spec.Replicas, k.count())
	}
	text, _ := json.Marshal(record) // Strings and numbers always encode.
	marks.Annotate(deployment, names.KeptMachinesAnnotation, string(text))
}

func less(count *int32, by int32) *int32 { return new(max(ptr.Deref(count, 0)-by, 0)) }

func keptBy(deployment *clusterv1.MachineDeployment) (record map[string]keptMachines) {
	// It is leaveOut's own, or is not there.
	_ = json.Unmarshal([]byte(deployment.Annotations[names.KeptMachinesAnnotation]), &record)
	return record
}

// leaveOutOfSets takes the same machines off the counts of their sets.
func leaveOutOfSets(deployment *clusterv1.MachineDeployment, sets *clusterv1.MachineSetList) {
	record := keptBy(deployment)
	for i := range sets.Items {
		set, status := &sets.Items[i], &sets.Items[i].Status
		if kept, found := record[set.Name]; found {
			set.Spec.Replicas, status.Replicas = less(set.Spec.Replicas, kept.count()), less(status.Replicas, kept.count())
			status.ReadyReplicas, status.AvailableReplicas = less(status.ReadyReplicas, kept.Available), less(status.AvailableReplicas, kept.Available)
			// Upstream deletes an old set that looks empty, unless its status is behind.
			status.ObservedGeneration = 0
		}
	}
}

// Apply gives an old set its kept machines back, and says which of the others its scale-down is to take.
func (c deploymentClient) Apply(ctx context.Context, o runtime.ApplyConfiguration, options ...client.ApplyOption) error {
	deployment, ok := c.guard.state(ctx).reconciled.(*clusterv1.MachineDeployment)
	if !ok || !marks.Has(deployment, names.KeptMachinesAnnotation) {
		return c.Client.Apply(ctx, o, options...)
	}
	content, ok := o.(interface{ UnstructuredContent() map[string]any })
	if !ok {
		return fmt.Errorf("cannot keep the Machines that are not to be disturbed in a write of a %T", o)
	}
	set := &unstructured.Unstructured{Object: content.UnstructuredContent()}
	if kept, found := keptBy(deployment)[set.GetName()]; found && set.GetKind() == "MachineSet" {
		shown, _, err := unstructured.NestedInt64(set.Object, "spec", "replicas")
		if err != nil {
			return err
		}
		replicas, err := c.prepareScaleDown(ctx, deployment, set.GetName(), int32(shown)+kept.count(), kept)
		if err != nil {
			return err
		}
		if err := unstructured.SetNestedField(set.Object, int64(replicas), "spec", "replicas"); err != nil {
			return err
		}
	}
	return c.Client.Apply(ctx, o, options...)
}

// prepareScaleDown marks the Machines that an old set is to lose, and returns the replicas to write.
func (c deploymentClient) prepareScaleDown(ctx context.Context, deployment *clusterv1.MachineDeployment, name string, replicas int32, kept keptMachines) (int32, error) {
	set := &clusterv1.MachineSet{}
	if err := c.live.Get(ctx, client.ObjectKey{Namespace: deployment.Namespace, Name: name}, set); err != nil {
		return 0, err
	}
	// An adoption shows upstream the true count again, and an old set never grows.
	if replicas >= replicasOf(set) {
		return replicasOf(set), nil
	}
	machines, err := c.machinesOfPool(ctx, deployment)
	if err != nil {
		return 0, err
	}
	machines = slices.DeleteFunc(machines, func(m *inventory.Machine) bool { return !rollingupdate.InSet(m, set) || m.Deleting() })
	isKept := func(m *inventory.Machine) bool { return slices.Contains(kept.Names, m.Name) }
	slices.SortFunc(machines, func(a, b *inventory.Machine) int {
		return cmp.Or(inventory.First(b, a, isKept), inventory.First(a, b, marked), inventory.First(b, a, available),
			inventory.ByDeletePolicy(a, b, string(set.Spec.Deletion.Order)))
	})
	for i, m := range machines {
		before := m.CAPI.DeepCopy()
		marks.Set(m.CAPI, clusterv1.DeleteMachineAnnotation, i < len(machines)-int(replicas))
		if marks.Has(before, clusterv1.DeleteMachineAnnotation) != marks.Has(m.CAPI, clusterv1.DeleteMachineAnnotation) {
			if err := c.Client.Patch(ctx, m.CAPI, client.MergeFrom(before)); err != nil {
				return 0, err
			}
		}
	}
	return replicas, nil
}
