// Package node gives Nodes what nothing else would: the labels, annotations and
// taints that Cluster API core does not pass on, and a provider ID on a cluster
// with no cloud controller. It also reports why a Machine has no Node.
package node

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/clock"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

const (
	// nameIndex finds Machines by the names that their Node may have.
	nameIndex = "node.name"
	// uninitializedTaint is on a Node that a cloud controller is about to give a provider ID.
	uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"
	// cloudControllerPatience is how long a Node may keep that taint before it is reported.
	cloudControllerPatience  = 2 * time.Minute
	cloudControllerNamespace = "openshift-cloud-controller-manager"
)

// Grants returns what the controller needs.
func Grants() components.Grants {
	return components.Grants{
		Cluster: []rbacv1.PolicyRule{
			components.Rule("", "nodes", "list watch patch"),
			components.Rule(certificatesv1.GroupName, "certificatesigningrequests", "list watch"),
		},
		MachineNamespace: []rbacv1.PolicyRule{
			components.Rule(clusterv1.GroupVersion.Group, "machines", "list watch"),
			components.Rule("events.k8s.io", "events", "create patch"),
		},
	}
}

type reconciler struct {
	client client.Client
	events events.EventRecorder
	clock  clock.PassiveClock
}

// Setup adds the controller to a manager whose cache holds the machines' namespace.
func Setup(mgr ctrl.Manager) error {
	if err := mgr.GetFieldIndexer().IndexField(context.Background(), &clusterv1.Machine{}, nameIndex, nodeNames); err != nil {
		return err
	}
	if err := serveMetrics(mgr); err != nil {
		return err
	}
	toNodes := func(_ context.Context, machine client.Object) (requests []ctrl.Request) {
		for _, name := range nodeNames(machine) {
			requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKey{Name: name}})
		}
		return requests
	}
	return ctrl.NewControllerManagedBy(mgr).Named("node").
		WithOptions(controller.Options{MaxConcurrentReconciles: 4}).
		For(&corev1.Node{}, builder.WithPredicates(predicate.Funcs{UpdateFunc: nodeChanged})).
		Watches(&clusterv1.Machine{}, handler.EnqueueRequestsFromMapFunc(toNodes)).
		Complete(&reconciler{client: mgr.GetClient(), events: mgr.GetEventRecorder("capibridge"), clock: clock.RealClock{}})
}

func nodeNames(object client.Object) (found []string) {
	status := object.(*clusterv1.Machine).Status
	if status.NodeRef.IsDefined() {
		return []string{status.NodeRef.Name}
	}
	for _, address := range status.Addresses {
		if address.Type == clusterv1.MachineInternalDNS {
			found = append(found, strings.ToLower(strings.TrimSuffix(address.Address, ".")))
		}
	}
	return found
}

// nodeChanged drops heartbeats.
func nodeChanged(e event.UpdateEvent) bool {
	before, after := e.ObjectOld.(*corev1.Node), e.ObjectNew.(*corev1.Node)
	return after.Spec.ProviderID == "" || !maps.Equal(before.Labels, after.Labels) || !maps.Equal(before.Annotations, after.Annotations) ||
		!equality.Semantic.DeepEqual(before.Spec, after.Spec)
}

func (r *reconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	machines := &clusterv1.MachineList{}
	if err := r.client.List(ctx, machines, client.MatchingFields{nameIndex: request.Name}, client.UnsafeDisableDeepCopy); err != nil {
		return ctrl.Result{}, err
	}
	before := &corev1.Node{}
	if err := r.client.Get(ctx, request.NamespacedName, before); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	i := slices.IndexFunc(machines.Items, func(m clusterv1.Machine) bool { return runs(&m, before) })
	if i < 0 {
		return ctrl.Result{}, nil
	}
	machine := &machines.Items[i]
	if _, paused := machine.Annotations[clusterv1.PausedAnnotation]; paused {
		return ctrl.Result{}, nil
	}

	if err := r.update(ctx, machine, before); err != nil || !uninitialized(before) {
		return ctrl.Result{}, err
	}
	if wait := cloudControllerPatience - r.clock.Since(before.CreationTimestamp.Time); wait > 0 {
		return ctrl.Result{RequeueAfter: wait}, nil
	}
	r.events.Eventf(machine, nil, corev1.EventTypeWarning, nodeUninitialized, "Update", "node/%s still has the taint %s, so the cloud controller has not given it "+
		"a provider ID. Check its log, and that the Secret %s exists in %s", before.Name, uninitializedTaint, names.DefaultCredentialsSecret, cloudControllerNamespace)
	// An event expires.
	return ctrl.Result{RequeueAfter: 10 * time.Minute}, nil
}

func uninitialized(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == uninitializedTaint })
}

// update gives the Node its provider ID and its metadata.
func (r *reconciler) update(ctx context.Context, machine *clusterv1.Machine, before *corev1.Node) error {
	identified := before.DeepCopy()
	if identified.Spec.ProviderID == "" && !uninitialized(before) {
		identified.Spec.ProviderID = machine.Spec.ProviderID
	}
	// The Node of a Machine that is being deleted still needs its provider ID, to be drained.
	if !machine.DeletionTimestamp.IsZero() {
		return r.patch(ctx, before, identified)
	}
	// Bad metadata must not keep the Node from being linked, and so from being drained.
	metadata, invalid := names.DecodeNodeMetadata(machine.Annotations)
	if invalid == nil {
		if invalid = r.patch(ctx, before, decorate(identified.DeepCopy(), machine.UID, metadata)); !apierrors.IsInvalid(invalid) {
			return invalid
		}
	}
	r.events.Eventf(machine, nil, corev1.EventTypeWarning, "NodeMetadataInvalid", "Update", "Cannot apply this Machine's metadata to node/%s: %.800s", before.Name, invalid.Error())
	return r.patch(ctx, before, identified)
}

func (r *reconciler) patch(ctx context.Context, before, after *corev1.Node) error {
	if equality.Semantic.DeepEqual(before, after) {
		return nil
	}
	// The taints are replaced whole, so the patch must not be from a stale Node.
	return client.IgnoreNotFound(r.client.Patch(ctx, after, client.MergeFromWithOptions(before, client.MergeFromWithOptimisticLock{})))
}

// runs says whether a Machine that has the Node's name is its VM. A provider ID
// is for ever, and deleting the Machine deletes the Node, so a name is not enough.
func runs(machine *clusterv1.Machine, node *corev1.Node) bool {
	id := machine.Spec.ProviderID
	if id == "" || node.Spec.ProviderID != "" {
		return id != "" && id == node.Spec.ProviderID
	}
	if uuid := node.Status.NodeInfo.SystemUUID; uuid != "" && strings.EqualFold(id, "nutanix://"+uuid) {
		return true
	}
	// A VM's BIOS UUID can differ from its own.
	return slices.ContainsFunc(node.Status.Addresses, func(a corev1.NodeAddress) bool {
		return a.Type == corev1.NodeInternalIP &&
			slices.Contains(machine.Status.Addresses, clusterv1.MachineAddress{Type: clusterv1.MachineInternalIP, Address: a.Address})
	})
}
