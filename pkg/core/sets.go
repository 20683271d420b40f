package core

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/labels/format"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// setClient keeps the MachineSet controller from creating or choosing Machines by
// a stale cache. It creates and scales down only when a set has too few or too
// many. So the cache may answer while it shows the very Machines living that the API server
// last did, and those leave the set nothing to do. Otherwise the API server answers,
// with every Machine made, and every mark and deletion, from before the set was read.
type setClient struct {
	readers
	// histories has a *setHistory for each set, by its key.
	histories sync.Map
}

// setHistory is what is kept of a set between its reconciles, which never overlap.
type setHistory struct {
	// settledMachines has the UIDs of its living Machines, if the last live list left it nothing to do.
	settledMachines sets.Set[types.UID]
	// maxReplicas is its highest spec.replicas since core last finished with its spec.
	maxReplicas int32
}

func (c *setClient) historyOf(set *clusterv1.MachineSet) *setHistory {
	history, _ := c.histories.LoadOrStore(client.ObjectKeyFromObject(set), &setHistory{})
	return history.(*setHistory)
}

func (c *setClient) Get(ctx context.Context, key client.ObjectKey, o client.Object, options ...client.GetOption) error {
	set, ok := o.(*clusterv1.MachineSet)
	if !ok || !c.guard.recordReconciled(ctx, set) {
		return c.Client.Get(ctx, key, o, options...)
	}
	err := c.Client.Get(ctx, key, set, options...)
	if apierrors.IsNotFound(err) {
		c.histories.Delete(key)
	}
	ensureStatusWrite(set, set.Status.ObservedGeneration, &set.Status.Selector)
	// Upstream would write a template's provider ID on every Machine.
	set.Spec.Template.Spec.ProviderID = ""
	return err
}

func (c *setClient) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	machines, ok := list.(*clusterv1.MachineList)
	if !ok {
		return c.Client.List(ctx, list, options...)
	}
	set, ok := c.guard.state(ctx).reconciled.(*clusterv1.MachineSet)
	if !ok {
		return c.live.List(ctx, machines, options...)
	}
	found, err := c.machinesOf(ctx, set)
	machines.Items = found
	if err != nil {
		// Not even "not found" says that the set has no Machines.
		return c.guard.check(ctx, fmt.Errorf("the Machines of MachineSet %s are not known: %s", set.Name, err.Error()))
	}
	return nil
}

// machinesOf returns the Machines that a set is to count.
func (c *setClient) machinesOf(ctx context.Context, set *clusterv1.MachineSet) ([]clusterv1.Machine, error) {
	history := c.historyOf(set)
	if history.maxReplicas = max(history.maxReplicas, replicasOf(set)); specObserved(set) {
		history.maxReplicas = replicasOf(set)
	}
	cached, err := c.cachedMembers(ctx, set)
	if err != nil {
		return nil, err
	}
	if isSettled(set, cached) && history.settledMachines != nil && history.settledMachines.Equal(livingUIDs(cached)) {
		return cached, nil
	}
	history.settledMachines = nil
	members, err := c.liveMembers(ctx, set, cached)
	if err != nil {
		return nil, err
	}
	if isSettled(set, members) {
		history.settledMachines = livingUIDs(members)
		return members, nil
	}

	now := &clusterv1.MachineSet{}
	if err := c.live.Get(ctx, client.ObjectKeyFromObject(set), now); err != nil {
		return nil, err
	}
	if now.UID != set.UID || now.Generation != set.Generation || metav1.HasAnnotation(now.ObjectMeta, clusterv1.PausedAnnotation) {
		return nil, errors.New("the set has changed since it was cached")
	}
	if deleting(now) {
		return slices.DeleteFunc(members, func(m clusterv1.Machine) bool { return !cascadesTo(now, &m) }), nil
	}
	return members, c.scaleDown(ctx, now, members, unrequestedSurplus(now, members, history.maxReplicas))
}

// selectorOf is a set's selector, with the values that core gives its Machines for
// two labels whatever the template says. A set that was copied with the old values
// would never see the Machines that it makes, and would make them without end.
func selectorOf(set *clusterv1.MachineSet) (labels.Selector, error) {
	wanted, err := metav1.LabelSelectorAsMap(&set.Spec.Selector)
	if err != nil {
		return nil, err
	}
	wanted = maps.Clone(wanted)
	if _, selected := wanted[clusterv1.MachineSetNameLabel]; selected {
		wanted[clusterv1.MachineSetNameLabel] = format.MustFormatValue(set.Name)
	}
	if deployment, ok := set.Labels[clusterv1.MachineDeploymentNameLabel]; ok && wanted[clusterv1.MachineDeploymentNameLabel] != "" {
		wanted[clusterv1.MachineDeploymentNameLabel] = deployment
	}
	return labels.SelectorFromSet(wanted), nil
}

// isMember says whether a set owns a Machine, whatever its labels, or is to adopt it.
func isMember(set *clusterv1.MachineSet, selector labels.Selector, machine *clusterv1.Machine) bool {
	if owner := metav1.GetControllerOfNoCopy(machine); owner != nil {
		return owner.UID == set.UID
	}
	return selector.Matches(labels.Set(machine.Labels))
}

func (c *setClient) cachedMembers(ctx context.Context, set *clusterv1.MachineSet) (members []clusterv1.Machine, _ error) {
	selector, err := selectorOf(set)
	if err != nil {
		return nil, err
	}
	var all clusterv1.MachineList
	if err := c.Client.List(ctx, &all, client.InNamespace(set.Namespace), client.UnsafeDisableDeepCopy); err != nil {
		return nil, err
	}
	for i := range all.Items {
		if isMember(set, selector, &all.Items[i]) {
			members = append(members, *all.Items[i].DeepCopy())
		}
	}
	return members, nil
}

// liveMembers lists by selector, as the API server cannot list by owner. If that
// leaves out a living Machine that the cache knows, it lists them all.
func (c *setClient) liveMembers(ctx context.Context, set *clusterv1.MachineSet, cached []clusterv1.Machine) ([]clusterv1.Machine, error) {
	selector, err := selectorOf(set)
	if err != nil {
		return nil, err
	}
	var list clusterv1.MachineList
	if err := c.live.List(ctx, &list, client.InNamespace(set.Namespace), client.MatchingLabelsSelector{Selector: selector}); err != nil {
		return nil, err
	}
	listed := uidsOf(list.Items)
	if slices.ContainsFunc(cached, func(m clusterv1.Machine) bool { return !listed.Has(m.UID) && !deleting(&m) }) {
		list = clusterv1.MachineList{}
		if err := c.live.List(ctx, &list, client.InNamespace(set.Namespace)); err != nil {
			return nil, err
		}
	}
	return slices.DeleteFunc(list.Items, func(m clusterv1.Machine) bool { return !isMember(set, selector, &m) }), nil
}

// isSettled says whether the Machines leave the set nothing to create, adopt or scale down.
// Upstream counts those that are being deleted, and takes them first.
func isSettled(set *clusterv1.MachineSet, members []clusterv1.Machine) bool {
	replicas := int(replicasOf(set))
	return !deleting(set) && len(members) >= replicas && livingUIDs(members).Len() <= replicas &&
		!slices.ContainsFunc(members, func(m clusterv1.Machine) bool { return !metav1.IsControlledBy(&m, set) })
}

func replicasOf(set *clusterv1.MachineSet) int32 { return ptr.Deref(set.Spec.Replicas, 0) }

func specObserved(set *clusterv1.MachineSet) bool {
	return set.Status.ObservedGeneration == set.Generation
}

func uidsOf(machines []clusterv1.Machine) sets.Set[types.UID] {
	uids := sets.Set[types.UID]{}
	for i := range machines {
		uids.Insert(machines[i].UID)
	}
	return uids
}

func livingUIDs(machines []clusterv1.Machine) sets.Set[types.UID] {
	uids := uidsOf(machines)
	for i := range machines {
		if deleting(&machines[i]) {
			uids.Delete(machines[i].UID)
		}
	}
	return uids
}

// Patch ends the reconcile if an adoption fails. Upstream would go on, and replace that Machine.
func (c *setClient) Patch(ctx context.Context, o client.Object, patch client.Patch, options ...client.PatchOption) error {
	err := c.Client.Patch(ctx, o, patch, options...)
	if _, ok := o.(*clusterv1.Machine); ok {
		return c.guard.check(ctx, err)
	}
	return err
}

// Apply ends the reconcile if a Machine may have been made in spite of an error.
// Upstream would delete that Machine's NutanixMachine.
func (c *setClient) Apply(ctx context.Context, o runtime.ApplyConfiguration, options ...client.ApplyOption) error {
	if err := c.keepUserData(ctx, o); err != nil {
		return err
	}
	err := c.Client.Apply(ctx, o, options...)
	if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		return err
	}
	return c.guard.check(ctx, err)
}
