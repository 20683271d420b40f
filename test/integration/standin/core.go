package standin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/rand"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

// core follows Cluster API's machinedeployment, machineset and machine controllers, as they act behind pkg/core's clients.
type core struct {
	actor
	// mostAsked has each set's highest replicas since it last finished with its spec. Only the set's one worker uses it.
	mostAsked map[types.UID]int32
	// given has the annotations that each set last gave its Machines, as their managed fields would. The same worker uses it.
	given map[types.UID]map[string]string
}

func setupCore(a actor) error {
	c := core{a, map[types.UID]int32{}, map[types.UID]map[string]string{}}
	return errors.Join(
		control(a, "core-machinedeployment", c.syncDeployment, member(&clusterv1.MachineSet{}, clusterv1.MachineDeploymentNameLabel)),
		control(a, "core-machineset", c.syncSet, member(&clusterv1.Machine{}, clusterv1.MachineSetNameLabel)),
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

// syncDeployment follows the OnDelete strategy: the oldest set with the present template grows
// into the replicas that the others do not have, and the others give up any that are too many.
func (a core) syncDeployment(ctx context.Context, d *clusterv1.MachineDeployment) error {
	if paused, err := a.begin(ctx, d, clusterv1.MachineDeploymentFinalizer, &d.Status.Conditions); paused || err != nil {
		return err
	}
	sets, err := a.setsOf(ctx, d)
	if err != nil {
		return err
	}
	if deleting(d) {
		if len(sets) == 0 {
			return a.removeFinalizer(ctx, d, clusterv1.MachineDeploymentFinalizer)
		}
		return deleteEach(ctx, a.actor, sets)
	}

	var current *clusterv1.MachineSet
	// pkg/core adds a rollout's surge as it reads the MachineDeployment.
	wanted := *d.Spec.Replicas
	if i := slices.IndexFunc(sets, func(set clusterv1.MachineSet) bool { return set.Name == d.Name }); i >= 0 {
		surge, _ := strconv.ParseInt(sets[i].Annotations[names.SurgeAnnotation], 10, 32)
		wanted += min(int32(surge), wanted)
	}
	room := wanted
	for i := range sets {
		if room -= *sets[i].Spec.Replicas; current == nil && sameRevision(sets[i].Spec.Template.Spec, d.Spec.Template.Spec) {
			current = &sets[i]
		}
	}
	if current == nil {
		return a.createSet(ctx, d, max(room, 0))
	}
	was := *current.Spec.Replicas
	if err := a.edit(ctx, current, func() { followDeployment(current, d, min(was+max(room, 0), wanted)) }); err != nil {
		return err
	}
	room += was - *current.Spec.Replicas
	for i := range sets {
		if old := &sets[i]; old != current && room < 0 {
			less := min(-room, *old.Spec.Replicas)
			room += less
			if err := a.edit(ctx, old, func() { *old.Spec.Replicas -= less }); err != nil {
				return err
			}
		}
	}
	return a.editStatus(ctx, d, func() {
		d.Status.ObservedGeneration, d.Status.Replicas, d.Status.ReadyReplicas = d.Generation, current.Status.Replicas, current.Status.ReadyReplicas
	})
}

// setsOf returns a MachineDeployment's sets, oldest first, once it has adopted those that it may.
func (a core) setsOf(ctx context.Context, d *clusterv1.MachineDeployment) (sets []clusterv1.MachineSet, _ error) {
	var list clusterv1.MachineSetList
	if err := a.ownedOrSelected(ctx, a.live, d, d.Spec.Selector.MatchLabels, &list); err != nil {
		return nil, err
	}
	for _, set := range list.Items {
		if ours, err := a.claim(ctx, d, &set); err != nil {
			return nil, err
		} else if ours {
			sets = append(sets, set)
		}
	}
	slices.SortStableFunc(sets, func(x, y clusterv1.MachineSet) int { return x.CreationTimestamp.Compare(y.CreationTimestamp.Time) })
	return sets, nil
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
	if err := a.confirm(ctx, d); err != nil {
		return err
	}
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
