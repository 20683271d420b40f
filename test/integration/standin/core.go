package standin

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/rand"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
)

// core follows Cluster API's machinedeployment, machineset and machine controllers.
type core struct{ actor }

func setupCore(a actor) error {
	c := core{a}
	return errors.Join(
		control(a, "core-machinedeployment", c.syncDeployment, owned(&clusterv1.MachineSet{})),
		control(a, "core-machineset", c.syncSet, owned(&clusterv1.Machine{})),
		control(a, "core-machine", c.syncMachine, sameName(&infrav1.NutanixMachine{}), sameName(&corev1.Node{})),
	)
}

func conditionStatus(holds bool) metav1.ConditionStatus {
	if holds {
		return metav1.ConditionTrue
	}
	return metav1.ConditionFalse
}

func setCondition(conditions *[]metav1.Condition, kind string, holds bool, reason string) {
	meta.SetStatusCondition(conditions, metav1.Condition{Type: kind, Status: conditionStatus(holds), Reason: reason})
}

func hasPause(o client.Object) bool {
	_, paused := o.GetAnnotations()[clusterv1.PausedAnnotation]
	return paused
}

// begin starts a reconcile as core does: it adds the finalizer, paused or not, and then acknowledges a pause or its end.
func (a core) begin(ctx context.Context, o client.Object, finalizer string, conditions *[]metav1.Condition) (paused bool, err error) {
	if err := a.ensureFinalizer(ctx, o, finalizer); err != nil {
		return false, err
	}
	return hasPause(o), a.acknowledgePause(ctx, o, conditions, hasPause(o))
}

func (a actor) acknowledgePause(ctx context.Context, o client.Object, conditions *[]metav1.Condition, paused bool) error {
	reason := clusterv1.NotPausedReason
	if paused {
		reason = clusterv1.PausedReason
	}
	return a.editStatus(ctx, o, func() { setCondition(conditions, clusterv1.PausedCondition, paused, reason) })
}

// syncDeployment follows the OnDelete strategy: the current set gets the replicas that the others do not have.
func (a core) syncDeployment(ctx context.Context, d *clusterv1.MachineDeployment) error {
	if paused, err := a.begin(ctx, d, clusterv1.MachineDeploymentFinalizer, &d.Status.Conditions); paused || err != nil {
		return err
	}
	var sets clusterv1.MachineSetList
	if err := a.live.List(ctx, &sets, inNamespace, client.MatchingLabels(d.Spec.Selector.MatchLabels)); err != nil {
		return err
	}
	if deleting(d) {
		if len(sets.Items) == 0 {
			return a.removeFinalizer(ctx, d, clusterv1.MachineDeploymentFinalizer)
		}
		return deleteEach(ctx, a.actor, sets.Items)
	}

	var current *clusterv1.MachineSet
	replicas := *d.Spec.Replicas
	for _, set := range sets.Items {
		if current == nil && sameRevision(set.Spec.Template.Spec, d.Spec.Template.Spec) {
			current = &set
		} else {
			replicas = max(replicas-*set.Spec.Replicas, 0)
		}
	}
	if current == nil {
		return a.createSet(ctx, d, replicas)
	}
	if err := a.edit(ctx, current, func() { followDeployment(current, d, replicas) }); err != nil {
		return err
	}
	return a.editStatus(ctx, d, func() {
		d.Status.ObservedGeneration, d.Status.Replicas, d.Status.ReadyReplicas = d.Generation, current.Status.Replicas, current.Status.ReadyReplicas
	})
}

// sameRevision compares the fields that core cannot change in place.
func sameRevision(a, b clusterv1.MachineSpec) bool {
	return a.InfrastructureRef == b.InfrastructureRef && equality.Semantic.DeepEqual(a.Bootstrap, b.Bootstrap) &&
		a.FailureDomain == b.FailureDomain && a.Version == b.Version
}

func followDeployment(set *clusterv1.MachineSet, d *clusterv1.MachineDeployment, replicas int32) {
	set.Spec.Replicas, set.Spec.Deletion.Order, set.Spec.Template = &replicas, d.Spec.Deletion.Order, *d.Spec.Template.DeepCopy()
	maps.Copy(set.Spec.Template.Labels, set.Spec.Selector.MatchLabels)
	set.Labels = labels.Merge(set.Labels, set.Spec.Template.Labels)
}

func (a core) createSet(ctx context.Context, d *clusterv1.MachineDeployment, replicas int32) error {
	suffix := rand.String(5)
	set := &clusterv1.MachineSet{ObjectMeta: metav1.ObjectMeta{
		Namespace: d.Namespace, Name: d.Name + "-" + suffix, Finalizers: []string{clusterv1.MachineSetFinalizer},
		OwnerReferences: []metav1.OwnerReference{*metav1.NewControllerRef(d, clusterv1.GroupVersion.WithKind("MachineDeployment"))},
	}}
	set.Spec.ClusterName = d.Spec.ClusterName
	set.Spec.Selector.MatchLabels = labels.Merge(d.Spec.Selector.MatchLabels, labels.Set{clusterv1.MachineDeploymentUniqueLabel: suffix})
	followDeployment(set, d, replicas)
	return a.Create(ctx, set)
}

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
		if machines, err = a.members(ctx, a.live, set); err != nil {
			return err
		}
	}
	switch {
	case deleting(set) && len(machines) == 0:
		return a.removeFinalizer(ctx, set, clusterv1.MachineSetFinalizer)
	case deleting(set):
		return deleteEach(ctx, a.actor, machines)
	}
	if err := a.scale(ctx, set, machines); err != nil {
		return err
	}
	ready := slices.DeleteFunc(slices.Clone(machines), func(m clusterv1.Machine) bool { return !m.Status.NodeRef.IsDefined() })
	return a.editStatus(ctx, set, func() {
		set.Status.ObservedGeneration, set.Status.Replicas, set.Status.ReadyReplicas = set.Generation, new(int32(len(machines))), new(int32(len(ready)))
		set.Status.Selector = metav1.FormatLabelSelector(&set.Spec.Selector)
	})
}

// members includes the Machines that are being deleted, which core does not replace until they are gone.
func (a core) members(ctx context.Context, from client.Reader, set *clusterv1.MachineSet) (members []clusterv1.Machine, err error) {
	var list clusterv1.MachineList
	if err := from.List(ctx, &list, inNamespace, client.MatchingLabels(set.Spec.Selector.MatchLabels)); err != nil {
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

// scale takes the Machines that are being deleted first, then the marked ones. It knows no deletion order.
func (a core) scale(ctx context.Context, set *clusterv1.MachineSet, machines []clusterv1.Machine) error {
	surplus := len(machines) - int(*set.Spec.Replicas)
	for range -surplus {
		if err := a.createMachine(ctx, set); err != nil {
			return err
		}
	}
	rank := func(m clusterv1.Machine) int {
		return slices.Index([]bool{deleting(&m), metav1.HasAnnotation(m.ObjectMeta, clusterv1.DeleteMachineAnnotation), true}, true)
	}
	slices.SortFunc(machines, func(x, y clusterv1.Machine) int { return cmp.Or(rank(x)-rank(y), cmp.Compare(x.Name, y.Name)) })
	return deleteEach(ctx, a.actor, machines[:max(surplus, 0)])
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
		Labels:          labels.Merge(from.Labels, labels.Set{clusterv1.MachineSetNameLabel: set.Name}),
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

func deleteEach[T any, P interface {
	*T
	client.Object
}](ctx context.Context, a actor, objects []T) (err error) {
	for i := range objects {
		if o := P(&objects[i]); !deleting(o) {
			err = errors.Join(err, client.IgnoreNotFound(a.Delete(ctx, o)))
		}
	}
	return err
}
