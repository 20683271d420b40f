package core

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/cache"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/cluster-api/util/index"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/deletion"
)

// readers are where the controllers' clients read from. The embedded client has the cache.
type readers struct {
	client.Client
	live      client.Reader
	workloads workloadClients
	guard     *guard
	// leaving has the referenced objects that the cache has lately shown on their way out, by their Machine's UID.
	leaving *cache.Expiring
	// specs has what has been decoded of the provider's objects, by UID.
	specs *cache.Expiring
}

func newReaders(cached client.Client, live client.Reader, workloads workloadClients, g *guard) readers {
	return readers{Client: cached, live: live, workloads: workloads, guard: g, leaving: cache.NewExpiring(), specs: cache.NewExpiring()}
}

// leavingLife is longer than the deletion of most VMs.
const leavingLife = time.Minute

type reference struct {
	from types.UID
	id   string
}

// workloadClients is the part of ClusterCache that reaches a Cluster's Nodes.
type workloadClients interface {
	GetClient(ctx context.Context, cluster client.ObjectKey) (client.Client, error)
	GetUncachedClient(ctx context.Context, cluster client.ObjectKey) (client.Client, error)
}

// getReferenced reads an object that another refers to. Only the API server can say that it
// is gone, unless a drained Machine was waiting for that, and the cache showed the object being deleted.
func (r readers) getReferenced(ctx context.Context, key client.ObjectKey, o *unstructured.Unstructured, options ...client.GetOption) error {
	state, id := r.guard.state(ctx), o.GetKind()+"/"+key.String()
	err := r.Get(ctx, key, o, options...)
	if machine, ok := state.reconciled.(*clusterv1.Machine); ok && deletion.AwaitsInfrastructure(machine) && drained(machine) {
		if err == nil && deleting(o) {
			r.leaving.Set(reference{machine.UID, id}, nil, leavingLife)
		} else if _, seenLeaving := r.leaving.Get(reference{machine.UID, id}); seenLeaving {
			return err
		}
	}
	if !apierrors.IsNotFound(err) {
		return err
	}
	// One answer serves a reconcile, so that our checks and upstream's steps go by the same one.
	if err := state.gone[id]; err != nil {
		return err
	}
	err = r.live.Get(ctx, key, o, options...)
	if apierrors.IsNotFound(err) {
		if state.gone == nil {
			state.gone = map[string]error{}
		}
		state.gone[id] = err
	}
	return err
}

// vmClaim is a NutanixMachine's claim to a VM. Anyone can paste a provider ID into
// a spec, but only the provider writes the VM's UUID in the status.
type vmClaim struct {
	// specID is the provider ID in the spec, and confirmedID the one that the provider has accepted.
	specID, confirmedID string
	// hasFinalizer means that the provider's finalizer is there, so the provider will accept or refuse the ID.
	hasFinalizer bool
	// exists is false if the Machine has no NutanixMachine of its own.
	exists bool
	// ready is the provider's last word, or nil.
	ready *metav1.Condition
}

func claimOfNutanixMachine(infra *unstructured.Unstructured) vmClaim {
	specID, _, _ := unstructured.NestedString(infra.Object, "spec", "providerID")
	c := vmClaim{exists: true, specID: specID, hasFinalizer: slices.Contains(infra.GetFinalizers(), infrav1.NutanixMachineFinalizer)}
	c.ready, _ = conditions.UnstructuredGet(infra, infrav1.ReadyCondition) // With no conditions it has said nothing.
	if uuid, _, _ := unstructured.NestedString(infra.Object, "status", "vmUUID"); uuid != "" {
		if c.confirmedID = infrav1.ProviderIDPrefix + uuid; strings.EqualFold(c.confirmedID, specID) {
			c.confirmedID = specID
		}
	}
	return c
}

// claimOfMachine returns the claim of a Machine's own NutanixMachine, which is empty if it has none.
func (r readers) claimOfMachine(ctx context.Context, machine *clusterv1.Machine) (vmClaim, error) {
	if machine.Spec.InfrastructureRef.Kind != infrav1.NutanixMachineKind {
		return vmClaim{}, nil
	}
	infra := &unstructured.Unstructured{}
	infra.SetGroupVersionKind(infrav1.GroupVersion.WithKind(infrav1.NutanixMachineKind))
	err := r.getReferenced(ctx, client.ObjectKey{Namespace: machine.Namespace, Name: machine.Spec.InfrastructureRef.Name}, infra)
	if err != nil || ownedByAnotherMachine(infra, machine) {
		return vmClaim{}, client.IgnoreNotFound(err)
	}
	return claimOfNutanixMachine(infra), nil
}

// ownedByAnotherMachine is true of the NutanixMachine that a copy of a Machine still refers to.
func ownedByAnotherMachine(infra client.Object, machine *clusterv1.Machine) bool {
	owner := metav1.GetControllerOf(infra)
	return owner != nil && owner.Kind == "Machine" && owner.Name != machine.Name
}

func clusterOf(machine *clusterv1.Machine) client.ObjectKey {
	return client.ObjectKey{Namespace: machine.Namespace, Name: machine.Spec.ClusterName}
}

// cachedNode returns the Node that core would find for a provider ID, or nil.
func (r readers) cachedNode(ctx context.Context, cluster client.ObjectKey, providerID string) (*corev1.Node, error) {
	workload, err := r.workloads.GetClient(ctx, cluster)
	if err != nil {
		return nil, err
	}
	return findNode(ctx, workload, providerID, client.MatchingFields{index.NodeProviderIDField: providerID})
}

// liveNode asks the API server, which cannot select Nodes by provider ID.
func (r readers) liveNode(ctx context.Context, cluster client.ObjectKey, providerID string) (*corev1.Node, error) {
	workload, err := r.workloads.GetUncachedClient(ctx, cluster)
	if err != nil {
		return nil, err
	}
	return findNode(ctx, workload, providerID)
}

func findNode(ctx context.Context, reader client.Reader, providerID string, options ...client.ListOption) (*corev1.Node, error) {
	var nodes corev1.NodeList
	if err := reader.List(ctx, &nodes, options...); err != nil {
		return nil, fmt.Errorf("listing Nodes: %w", err)
	}
	if i := slices.IndexFunc(nodes.Items, func(node corev1.Node) bool { return node.Spec.ProviderID == providerID }); i >= 0 {
		return &nodes.Items[i], nil
	}
	return nil, nil
}

func deleting(o client.Object) bool { return !o.GetDeletionTimestamp().IsZero() }

// cascadesTo says whether deleting an owner is meant to delete a dependent. Upstream
// deletes whatever the selector matches, even under --cascade=orphan.
func cascadesTo(owner, dependent client.Object) bool {
	return metav1.IsControlledBy(dependent, owner) && !slices.Contains(owner.GetFinalizers(), metav1.FinalizerOrphanDependents)
}
