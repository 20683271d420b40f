package core

import (
	"context"
	"sync"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// deploymentClient shows the MachineDeployment controller its sets as they are now.
type deploymentClient struct {
	client.Client
	live client.Reader
}

func (c deploymentClient) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if _, ok := list.(*clusterv1.MachineSetList); ok {
		return c.live.List(ctx, list, options...)
	}
	return c.Client.List(ctx, list, options...)
}

// machineClient has the API server confirm that an object which a Machine refers to
// is gone. The Machine controller would skip the drain, and leave the VM behind.
type machineClient struct {
	client.Client
	live client.Reader
}

func (c machineClient) Get(ctx context.Context, key client.ObjectKey, o client.Object, options ...client.GetOption) error {
	err := c.Client.Get(ctx, key, o, options...)
	if _, referred := o.(*unstructured.Unstructured); referred && apierrors.IsNotFound(err) {
		return c.live.Get(ctx, key, o, options...)
	}
	return err
}

// setClient keeps the MachineSet controller from creating or choosing Machines by
// a stale cache. The controller acts only when a set has too few or too many. So
// the cache may answer while it shows the very Machines that the API server last
// did, and those are as many as the set wants. Otherwise the API server answers,
// with every Machine made, and every mark and deletion, from before the set was read.
type setClient struct {
	client.Client
	live client.Reader

	// reconciling has the set that each reconcile read first, by its context's Done channel.
	reconciling sync.Map
	// complete has the UIDs of a set's Machines, by the set's key, if the last live list matched its count.
	complete sync.Map
}

func (c *setClient) Get(ctx context.Context, key client.ObjectKey, o client.Object, options ...client.GetOption) error {
	err := c.Client.Get(ctx, key, o, options...)
	set, ok := o.(*clusterv1.MachineSet)
	switch {
	case ok && apierrors.IsNotFound(err):
		c.complete.Delete(key)
	case ok && err == nil && ctx.Done() != nil:
		if _, known := c.reconciling.LoadOrStore(ctx.Done(), set.DeepCopy()); !known {
			context.AfterFunc(ctx, func() { c.reconciling.Delete(ctx.Done()) })
		}
	}
	return err
}

func (c *setClient) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	machines, ok := list.(*clusterv1.MachineList)
	if !ok {
		return c.Client.List(ctx, list, options...)
	}
	stored, known := c.reconciling.Load(ctx.Done())
	if !known {
		return c.live.List(ctx, machines, options...)
	}
	set := stored.(*clusterv1.MachineSet)
	key := client.ObjectKeyFromObject(set)

	if last, ok := c.complete.Load(key); ok {
		if err := c.Client.List(ctx, machines, options...); err != nil {
			return err
		}
		if uids, full := members(set, machines); full && uids.Equal(last.(sets.Set[types.UID])) {
			return nil
		}
		c.complete.Delete(key)
		*machines = clusterv1.MachineList{}
	}
	if err := c.live.List(ctx, machines, options...); err != nil {
		return err
	}
	if uids, full := members(set, machines); full {
		c.complete.Store(key, uids)
	}
	return nil
}

// members returns the Machines' UIDs, and whether they leave the set nothing to create, adopt or delete.
func members(set *clusterv1.MachineSet, machines *clusterv1.MachineList) (uids sets.Set[types.UID], full bool) {
	uids = sets.Set[types.UID]{}
	for i := range machines.Items {
		if !metav1.IsControlledBy(&machines.Items[i], set) {
			return nil, false
		}
		uids.Insert(machines.Items[i].UID)
	}
	return uids, set.DeletionTimestamp.IsZero() && len(uids) == int(ptr.Deref(set.Spec.Replicas, -1))
}
