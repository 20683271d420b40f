package core

import (
	"cmp"
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/events"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/deletion"
)

// machineClient has the Machine controller drain a Machine's own Node, and no
// other. It edits only the copies that the controller reads. The controller
// writes differences, so those edits are never stored.
type machineClient struct {
	readers
	events events.EventRecorder
}

func (c machineClient) Get(ctx context.Context, key client.ObjectKey, o client.Object, options ...client.GetOption) error {
	switch o := o.(type) {
	case *clusterv1.Machine:
		isReconciled := c.guard.recordReconciled(ctx, o)
		if err := c.Client.Get(ctx, key, o, options...); err != nil || !isReconciled {
			return err
		}
		c.followKubelet(ctx, o)
		return c.adjustMachine(ctx, o)
	case *clusterv1.MachineSet:
		machine, ok := c.guard.state(ctx).reconciled.(*clusterv1.Machine)
		if err := c.Client.Get(ctx, key, o, options...); err != nil || !ok {
			return err
		}
		return c.showOrigin(ctx, o, machine)
	case *unstructured.Unstructured:
		machine, ok := c.guard.state(ctx).reconciled.(*clusterv1.Machine)
		if err := c.getReferenced(ctx, key, o, options...); err != nil || !ok || o.GetKind() != infrav1.NutanixMachineKind {
			return err
		}
		return adjustNutanixMachine(o, machine, c.guard.state(ctx).keepNode)
	}
	return c.Client.Get(ctx, key, o, options...)
}

func drained(machine *clusterv1.Machine) bool {
	return deletion.DrainFinished(machine) || deletion.DrainWaived(machine, time.Now())
}

func (c machineClient) adjustMachine(ctx context.Context, machine *clusterv1.Machine) error {
	if annotations.HasPaused(machine) {
		return nil
	}
	var claim vmClaim
	if unlinked := !machine.Status.NodeRef.IsDefined(); unlinked && (machine.Spec.ProviderID != "" || deleting(machine)) {
		var err error
		if claim, err = c.claimOfMachine(ctx, machine); err != nil {
			return err
		}
		// Core would link, and later drain and delete, the Node of whatever ID was pasted here.
		if machine.Spec.ProviderID != claim.confirmedID {
			machine.Spec.ProviderID = ""
		}
	}
	if !deleting(machine) {
		return nil
	}
	// Core skips the drain once it has begun to wait for these hooks, even for a Node that joined later.
	if machine.Status.NodeRef.IsDefined() && machine.Status.Deletion != nil && !drained(machine) {
		machine.Status.Deletion.WaitForPreTerminateHookStartTime = metav1.Time{}
	}
	err := c.checkDeletion(ctx, machine, claim)
	if err == nil {
		err = c.hideKeptNode(ctx, machine)
	}
	if err != nil {
		c.events.Eventf(machine, nil, corev1.EventTypeWarning, "DeletionHeld", "Delete", "The deletion waits: %.900s", err.Error())
		// The cause is not wrapped, or core would take "not found" to mean this Machine.
		return fmt.Errorf("the deletion waits: %s", err.Error())
	}
	return nil
}

// hideKeptNode takes away every way to find the Node of a VM that will go on running.
func (c machineClient) hideKeptNode(ctx context.Context, machine *clusterv1.Machine) error {
	reason, err := c.reasonToKeepNode(ctx, machine)
	if reason == "" {
		return err
	}
	c.events.Eventf(machine, nil, corev1.EventTypeWarning, "NodeKept", "Delete", "The Node is neither drained nor deleted, because %s", reason)
	machine.Spec.ProviderID, machine.Status.NodeRef = "", clusterv1.MachineNodeReference{}
	c.guard.state(ctx).keepNode = true
	return nil
}

// checkDeletion returns why core cannot be left to go on with a deletion, or nil.
// claim is the Machine's claim, if it has no Node linked.
func (c machineClient) checkDeletion(ctx context.Context, machine *clusterv1.Machine, claim vmClaim) error {
	cluster := &clusterv1.Cluster{}
	// Under a Cluster that is being deleted, core leaves the Node and the provider keeps the VM.
	if err := c.Client.Get(ctx, clusterOf(machine), cluster); err != nil || deleting(cluster) {
		return err
	}
	if terminating, err := deletion.ReadTerminating(ctx, c.Client, c.live, machine.Namespace); err != nil {
		return err
	} else if terminating.Holds() != "" {
		return fmt.Errorf("%s is being deleted, so nobody asked for this machine to go; to keep its VM, "+
			"remove the finalizers of its NutanixMachine, and then its own", terminating.Holds())
	}
	if err := c.requireControlPlane(ctx, cluster); err != nil {
		return err
	}
	id := cmp.Or(claim.confirmedID, claim.specID)
	if id == "" || claim.confirmedID == "" && !claim.hasFinalizer || deletion.DrainWaived(machine, time.Now()) {
		return nil
	}
	return c.waitForNodeRef(ctx, clusterOf(machine), id, claim.confirmedID != "")
}

// requireControlPlane holds a deletion while the ExternalControlPlane is away. Core would skip the drain and its hooks.
func (c machineClient) requireControlPlane(ctx context.Context, cluster *clusterv1.Cluster) error {
	ref := cluster.Spec.ControlPlaneRef
	if ref.Kind != bridgev1.ExternalControlPlaneKind {
		return nil
	}
	plane := &unstructured.Unstructured{}
	plane.SetGroupVersionKind(bridgev1.GroupVersion.WithKind(ref.Kind))
	err := c.getReferenced(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: ref.Name}, plane)
	if apierrors.IsNotFound(err) || err == nil && deleting(plane) {
		return fmt.Errorf("no Node is drained without ExternalControlPlane %s, which the operator makes again when it runs", ref.Name)
	}
	return err
}

// waitForNodeRef holds the deletion of a Machine whose VM has a Node, until core is sure to find that Node.
func (c machineClient) waitForNodeRef(ctx context.Context, cluster client.ObjectKey, providerID string, confirmed bool) error {
	node, err := c.cachedNode(ctx, cluster, providerID)
	if node != nil && confirmed {
		return nil
	}
	if node == nil && err == nil {
		node, err = c.liveNode(ctx, cluster, providerID)
	}
	switch {
	case err != nil:
		return fmt.Errorf("it is not known whether the VM has a Node to drain; check the operator, or annotate the Machine with %s: %w",
			clusterv1.ExcludeNodeDrainingAnnotation, err)
	case node == nil:
		return nil
	case !confirmed:
		return fmt.Errorf("the provider has not yet said whether Node %s is this Machine's; check that it is running", node.Name)
	}
	return fmt.Errorf("the cache does not show Node %s yet", node.Name)
}

func adjustNutanixMachine(infra *unstructured.Unstructured, machine *clusterv1.Machine, keepNode bool) error {
	if ownedByAnotherMachine(infra, machine) && deleting(machine) {
		return apierrors.NewNotFound(infrav1.GroupVersion.WithResource("nutanixmachines").GroupResource(), infra.GetName())
	}
	// Core skips the drain once this object is being deleted, as it is from the
	// start of a foreground deletion. The provider keeps the VM until core has done.
	if finished := deletion.AwaitsInfrastructure(machine) && drained(machine); deleting(machine) && !finished {
		infra.SetDeletionTimestamp(nil)
	}
	providerID := claimOfNutanixMachine(infra).confirmedID
	if keepNode {
		providerID = ""
	}
	return unstructured.SetNestedField(infra.Object, providerID, "spec", "providerID")
}
