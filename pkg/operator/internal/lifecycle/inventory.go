package lifecycle

import (
	"context"
	"encoding/json"
	"maps"
	"path"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

const inventoryName = "capibridge-inventory"

// inventory is the record of what is installed. Other releases read it, so its
// format may only be added to. Losing it costs one reconcile that applies everything.
type inventory struct {
	// Version and Image are of the last release that was completely rolled out.
	Version string `json:"version,omitempty"`
	Image   string `json:"image,omitempty"`
	// Objects are recorded before they are created, so that a crash orphans none.
	Objects []*entry `json:"objects,omitempty"`

	stored *corev1.ConfigMap
}

type ref struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	Namespace  string `json:"namespace,omitempty"`
	Name       string `json:"name"`
}

// entry says what was last applied to an object, and what the object then
// became. While both still hold there is no drift, and nothing to read or write.
type entry struct {
	ref
	Digest   string    `json:"digest,omitempty"`
	UID      types.UID `json:"uid,omitempty"`
	Revision string    `json:"revision,omitempty"`
}

func refOf(object client.Object) ref {
	apiVersion, kind := object.GetObjectKind().GroupVersionKind().ToAPIVersionAndKind()
	return ref{APIVersion: apiVersion, Kind: kind, Namespace: object.GetNamespace(), Name: object.GetName()}
}

func (r ref) String() string { return r.Kind + " " + path.Join(r.Namespace, r.Name) }

func (r ref) key() client.ObjectKey { return client.ObjectKey{Namespace: r.Namespace, Name: r.Name} }

func (r ref) gvk() schema.GroupVersionKind { return schema.FromAPIVersionAndKind(r.APIVersion, r.Kind) }

// same ignores the API version, so that a release which moves to another does not prune the object.
func (r ref) same(other ref) bool {
	return r.key() == other.key() && r.Kind == other.Kind && r.gvk().Group == other.gvk().Group
}

func (inv *inventory) find(r ref) *entry {
	for _, e := range inv.Objects {
		if e.same(r) {
			return e
		}
	}
	return nil
}

func (inv *inventory) add(r ref) *entry {
	e := inv.find(r)
	if e == nil {
		e = &entry{}
		inv.Objects = append(inv.Objects, e)
	}
	e.ref = r
	return e
}

func (r *reconciler) loadInventory(ctx context.Context) (*inventory, error) {
	stored := &corev1.ConfigMap{}
	err := r.reader.Get(ctx, client.ObjectKey{Namespace: names.OperatorNamespace, Name: inventoryName}, stored)
	if apierrors.IsNotFound(err) {
		return &inventory{}, nil
	} else if err != nil {
		return nil, err
	}
	inv := &inventory{stored: stored}
	if err := json.Unmarshal([]byte(stored.Data["inventory"]), inv); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Rebuilding the inventory, which cannot be read")
		return &inventory{stored: stored}, nil
	}
	return inv, nil
}

// saveInventory writes the inventory if it has changed, and deletes an empty one.
func (r *reconciler) saveInventory(ctx context.Context, inv *inventory) error {
	if len(inv.Objects) == 0 {
		if inv.stored == nil {
			return nil
		}
		return client.IgnoreNotFound(r.client.Delete(ctx, inv.stored))
	}
	text, err := json.MarshalIndent(inv, "", " ")
	if err != nil {
		return err
	}
	data := map[string]string{"inventory": string(text)}
	if inv.stored == nil {
		created := &corev1.ConfigMap{Data: data, ObjectMeta: metav1.ObjectMeta{
			Namespace: names.OperatorNamespace,
			Name:      inventoryName,
			Labels:    map[string]string{components.ManagedByLabel: components.ManagedBy},
		}}
		if err := r.client.Create(ctx, created); err != nil {
			return err
		}
		inv.stored = created
		return nil
	}
	if maps.Equal(inv.stored.Data, data) {
		return nil
	}
	inv.stored.Data = data
	return r.client.Update(ctx, inv.stored)
}
