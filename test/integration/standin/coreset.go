package standin

import (
	"cmp"
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

func (a core) syncSet(ctx context.Context, set *clusterv1.MachineSet) error {
	if paused, err := a.begin(ctx, set, clusterv1.MachineSetFinalizer, &set.Status.Conditions); paused || err != nil {
		return err
	}
	machines, err := a.members(ctx, a.Client, set)
	if err != nil {
		return err
	}
	// As under pkg/core, Machines are made and chosen only by what the API server says.
	if deleting(set) || len(machines) != int(*set.Spec.Replicas) {
		machines, err = a.members(ctx, a.live, set)
		if err := cmp.Or(err, a.confirm(ctx, set)); err != nil {
			return err
		}
	}
	switch {
	case deleting(set) && len(machines) == 0:
		return a.removeFinalizer(ctx, set, clusterv1.MachineSetFinalizer)
	case deleting(set):
		return deleteEach(ctx, a.actor, machines)
	}
	if err := errors.Join(a.propagate(ctx, set, machines), a.scale(ctx, set, machines)); err != nil {
		return err
	}
	ready := slices.DeleteFunc(slices.Clone(machines), func(m clusterv1.Machine) bool { return !m.Status.NodeRef.IsDefined() })
	return a.editStatus(ctx, set, func() {
		set.Status.ObservedGeneration, set.Status.Replicas, set.Status.ReadyReplicas = set.Generation, new(int32(len(machines))), new(int32(len(ready)))
		set.Status.Selector = metav1.FormatLabelSelector(&set.Spec.Selector)
	})
}

// members includes the Machines that are being deleted, which core does not replace until they are gone.
// Upstream stops counting one that loses a label of the selector. Behind pkg/core it counts, and gets the label back.
func (a core) members(ctx context.Context, from client.Reader, set *clusterv1.MachineSet) (members []clusterv1.Machine, err error) {
	var list clusterv1.MachineList
	if err := a.ownedOrSelected(ctx, from, set, set.Spec.Selector.MatchLabels, &list); err != nil {
		return nil, err
	}
	for _, m := range list.Items {
		if ours, err := a.claim(ctx, set, &m); err != nil {
			return nil, err
		} else if ours {
			members = append(members, m)
		}
	}
	return members, nil
}

// propagate puts the template's labels and annotations on the living Machines and their NutanixMachines, and takes off the annotations that have left it.
func (a core) propagate(ctx context.Context, set *clusterv1.MachineSet, machines []clusterv1.Machine) error {
	for i := range machines {
		m, infra := &machines[i], &infrav1.NutanixMachine{}
		if deleting(m) {
			continue
		}
		objects := []client.Object{m}
		if err := a.Get(ctx, key(m.Spec.InfrastructureRef.Name), infra); client.IgnoreNotFound(err) != nil {
			return err
		} else if err == nil {
			objects = append(objects, infra)
		}
		for _, o := range objects {
			before := o.DeepCopyObject().(client.Object)
			o.SetLabels(labels.Merge(o.GetLabels(), machineLabels(set)))
			for key := range a.given[set.UID] {
				delete(o.GetAnnotations(), key)
			}
			o.SetAnnotations(labels.Merge(o.GetAnnotations(), set.Spec.Template.Annotations))
			if labels.Equals(before.GetLabels(), o.GetLabels()) && labels.Equals(before.GetAnnotations(), o.GetAnnotations()) {
				continue
			}
			// The original applies them, so no other write conflicts.
			if err := a.Patch(ctx, o, client.MergeFrom(before)); client.IgnoreNotFound(err) != nil {
				return err
			}
		}
	}
	a.given[set.UID] = set.Spec.Template.Annotations
	return nil
}

func machineLabels(set *clusterv1.MachineSet) labels.Set {
	return labels.Merge(set.Spec.Template.Labels, labels.Set{clusterv1.MachineSetNameLabel: set.Name})
}

// scale takes the Machines that are being deleted first, then the chosen and the marked ones. It knows no deletion order.
func (a core) scale(ctx context.Context, set *clusterv1.MachineSet, machines []clusterv1.Machine) error {
	surplus := len(machines) - int(*set.Spec.Replicas)
	if unasked := a.unaskedSurplus(set, machines); len(unasked) > 0 {
		return deleteEach(ctx, a.actor, unasked)
	}
	for range -surplus {
		if err := a.createMachine(ctx, set); err != nil {
			return err
		}
	}
	rank := func(m clusterv1.Machine) int {
		return slices.Index([]bool{
			deleting(&m), metav1.HasAnnotation(m.ObjectMeta, names.ChosenAnnotation), metav1.HasAnnotation(m.ObjectMeta, clusterv1.DeleteMachineAnnotation), true,
		}, true)
	}
	slices.SortFunc(machines, func(x, y clusterv1.Machine) int { return cmp.Or(rank(x)-rank(y), cmp.Compare(x.Name, y.Name)) })
	return deleteEach(ctx, a.actor, machines[:max(surplus, 0)])
}

// unaskedSurplus returns the Machines that no lowering of the replicas accounts for: those with no Node, and then the newest.
func (a core) unaskedSurplus(set *clusterv1.MachineSet, machines []clusterv1.Machine) []clusterv1.Machine {
	accounted := *set.Spec.Replicas
	if set.Status.ObservedGeneration != set.Generation {
		accounted = max(accounted, a.mostAsked[set.UID], ptr.Deref(set.Status.Replicas, 0))
	}
	a.mostAsked[set.UID] = accounted
	living := slices.DeleteFunc(slices.Clone(machines), func(m clusterv1.Machine) bool { return deleting(&m) })
	if set.Status.ObservedGeneration == 0 || len(living) <= int(accounted) {
		return nil
	}
	rank := func(m clusterv1.Machine) int { return slices.Index([]bool{m.Status.NodeRef.IsDefined(), true}, true) }
	slices.SortFunc(living, func(x, y clusterv1.Machine) int {
		return cmp.Or(rank(x)-rank(y), x.CreationTimestamp.Compare(y.CreationTimestamp.Time))
	})
	return living[accounted:]
}

// createMachine makes the NutanixMachine first, owned by the set until its Machine claims it.
func (a core) createMachine(ctx context.Context, set *clusterv1.MachineSet) error {
	from := set.Spec.Template.DeepCopy()
	var template infrav1.NutanixMachineTemplate
	if err := a.Get(ctx, key(from.Spec.InfrastructureRef.Name), &template); err != nil {
		return err
	}
	owner := metav1.NewControllerRef(set, clusterv1.GroupVersion.WithKind("MachineSet"))
	m := &clusterv1.Machine{Spec: from.Spec, ObjectMeta: metav1.ObjectMeta{
		Namespace: set.Namespace, Name: set.Name + "-" + rand.String(5), Annotations: from.Annotations,
		Labels:          machineLabels(set),
		OwnerReferences: []metav1.OwnerReference{*owner},
	}}
	infra := &infrav1.NutanixMachine{ObjectMeta: *m.ObjectMeta.DeepCopy(), Spec: template.Spec.Template.Spec}
	if err := a.Create(ctx, infra); err != nil {
		return err
	}
	m.Finalizers = []string{clusterv1.MachineFinalizer}
	m.Spec.InfrastructureRef.Kind, m.Spec.InfrastructureRef.Name = "NutanixMachine", infra.Name
	if err := a.Create(ctx, m); err != nil {
		return errors.Join(err, a.Delete(ctx, infra))
	}
	return nil
}
