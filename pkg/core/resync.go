package core

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// appliedLife bounds what is remembered of objects that have gone.
const appliedLife = time.Hour

// resyncClient leaves out the writes of the MachineSet controller that would change nothing. Upstream applies
// each Machine and NutanixMachine again after any change of its status, and patches each Machine that is being deleted.
type resyncClient struct {
	client.Client
	guard *guard
	// applied has a digest of what each field manager last applied to each object.
	applied *cache.Expiring
}

type application struct {
	object  types.UID
	manager string
}

func (c resyncClient) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	err := c.Client.List(ctx, list, options...)
	if machines, ok := list.(*clusterv1.MachineList); ok {
		c.guard.state(ctx).members = machines.Items
	}
	return err
}

func (c resyncClient) Patch(ctx context.Context, o client.Object, patch client.Patch, options ...client.PatchOption) error {
	if data, err := patch.Data(o); err == nil && string(data) == "{}" {
		return nil
	}
	if err := c.handOverMetadata(ctx, o); err != nil {
		return err
	}
	return c.Client.Patch(ctx, o, patch, options...)
}

// Apply is left out if it is the same as the last, so that it drops no field, and the object still has all of it.
// Like upstream's own cache, it then answers with the object as this reconcile has read it.
func (c resyncClient) Apply(ctx context.Context, o runtime.ApplyConfiguration, options ...client.ApplyOption) error {
	body, ok := o.(runtime.Unstructured)
	given := (&client.ApplyOptions{}).ApplyOptions(options)
	if !ok || len(given.DryRun) > 0 {
		return c.Client.Apply(ctx, o, options...)
	}
	intent := (&unstructured.Unstructured{Object: body.UnstructuredContent()}).DeepCopy()
	uid := intent.GetUID()
	intent.SetUID("") // The apply that creates an object has none.
	text, err := json.Marshal(intent.Object)
	if err != nil {
		return err
	}
	digest := sha256.Sum256(text)
	if last, known := c.applied.Get(application{uid, given.FieldManager}); last == digest || !known && given.FieldManager == metadataManager {
		current := c.current(ctx, intent)
		if current != nil && current.GetUID() == uid && contains(current.Object, intent.Object) && (known || ownsJust(current, intent)) {
			body.SetUnstructuredContent(current.Object)
			return nil
		}
	}
	// If the reply is lost, it is not known what was applied last.
	c.applied.Delete(application{uid, given.FieldManager})
	if err := c.Client.Apply(ctx, o, options...); err != nil {
		return err
	}
	reply := unstructured.Unstructured{Object: body.UnstructuredContent()}
	c.applied.Set(application{reply.GetUID(), given.FieldManager}, digest, appliedLife)
	return nil
}

// current returns the object that an apply is for, or nil. A Machine is the one that the set has counted, which may be newer than the cache's.
func (c resyncClient) current(ctx context.Context, intent *unstructured.Unstructured) *unstructured.Unstructured {
	current := &unstructured.Unstructured{}
	if intent.GroupVersionKind() != clusterv1.GroupVersion.WithKind("Machine") {
		current.SetGroupVersionKind(intent.GroupVersionKind())
		if c.Get(ctx, client.ObjectKeyFromObject(intent), current) != nil {
			return nil
		}
		return current
	}
	members := c.guard.state(ctx).members
	i := slices.IndexFunc(members, func(m clusterv1.Machine) bool { return m.Name == intent.GetName() })
	if i < 0 {
		return nil
	}
	var err error
	if current.Object, err = runtime.DefaultUnstructuredConverter.ToUnstructured(&members[i]); err != nil {
		return nil
	}
	current.SetGroupVersionKind(intent.GroupVersionKind())
	return current
}

// contains says whether an object has all of some fields. Lists must be equal.
func contains(object, fields map[string]any) bool {
	for key, want := range fields {
		if inner, ok := want.(map[string]any); ok {
			if have, _ := object[key].(map[string]any); !contains(have, inner) {
				return false
			}
		} else if !reflect.DeepEqual(object[key], want) {
			return false
		}
	}
	return true
}
