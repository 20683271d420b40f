package core

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ownWriteLife is longer than a healthy cache lags. After it, a write on a stale read conflicts and is tried again.
const ownWriteLife = 5 * time.Second

// ownWritesClient reads a Machine as it last wrote it, until the cache has caught up. Otherwise the
// controller repeats work that it has just done, and its next write conflicts with its last.
// What it returns is a version that the API server has stored, and never an older one than the cache's.
type ownWritesClient struct {
	client.Client
	// written has the API server's last reply for each Machine, by its UID.
	written *cache.Expiring
}

func readingOwnWrites(c client.Client) client.Client { return ownWritesClient{c, cache.NewExpiring()} }

func (c ownWritesClient) Get(ctx context.Context, key client.ObjectKey, o client.Object, options ...client.GetOption) error {
	err := c.Client.Get(ctx, key, o, options...)
	machine, ok := o.(*clusterv1.Machine)
	if err != nil || !ok {
		return err
	}
	if found, ok := c.written.Get(machine.UID); ok {
		written := found.(*clusterv1.Machine)
		if order, err := resourceversion.CompareResourceVersion(machine.ResourceVersion, written.ResourceVersion); err == nil && order < 0 {
			kind := machine.TypeMeta
			written.DeepCopyInto(machine)
			machine.TypeMeta = kind
		}
	}
	return nil
}

func (c ownWritesClient) Patch(ctx context.Context, o client.Object, patch client.Patch, options ...client.PatchOption) error {
	return c.write(o, patch, func(reply client.Object, patch client.Patch) error {
		return c.Client.Patch(ctx, reply, patch, options...)
	})
}

func (c ownWritesClient) Status() client.SubResourceWriter {
	return statusPatcher{c.Client.Status(), func(ctx context.Context, o client.Object, patch client.Patch, options ...client.SubResourcePatchOption) error {
		return c.write(o, patch, func(reply client.Object, patch client.Patch) error {
			return c.Client.Status().Patch(ctx, reply, patch, options...)
		})
	}}
}

// write has the reply decoded into an empty Machine. In the caller's, it could be mixed with fields that were only shown to the controller.
func (c ownWritesClient) write(o client.Object, patch client.Patch, send func(client.Object, client.Patch) error) error {
	machine, ok := o.(*clusterv1.Machine)
	if !ok {
		return send(o, patch)
	}
	data, err := patch.Data(machine)
	if err != nil {
		return err
	}
	reply := &clusterv1.Machine{}
	reply.Namespace, reply.Name = machine.Namespace, machine.Name
	if err := send(reply, client.RawPatch(patch.Type(), data)); err != nil {
		return err
	}
	reply.DeepCopyInto(machine)
	c.written.Set(reply.UID, reply, ownWriteLife)
	return nil
}

// statusPatcher is a status writer with a Patch of its own.
type statusPatcher struct {
	client.SubResourceWriter
	patch func(context.Context, client.Object, client.Patch, ...client.SubResourcePatchOption) error
}

func (p statusPatcher) Patch(ctx context.Context, o client.Object, patch client.Patch, options ...client.SubResourcePatchOption) error {
	return p.patch(ctx, o, patch, options...)
}
