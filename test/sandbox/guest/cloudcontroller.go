package guest

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// The Secret with which the cloud controller logs in to Prism Central.
const (
	CloudControllerNamespace = "openshift-cloud-controller-manager"
	CloudControllerSecret    = "nutanix-credentials"
)

// uninitializedTaint is set by a kubelet that leaves its provider ID to a cloud controller.
const uninitializedTaint = "node.cloudprovider.kubernetes.io/uninitialized"

// initialize does the cloud controller's part to a Node, and returns false while that has no credentials.
func (g *Guests) initialize(ctx context.Context, guest *guest, node *corev1.Node) (bool, error) {
	if err := g.reader.Get(ctx, client.ObjectKey{Namespace: CloudControllerNamespace, Name: CloudControllerSecret}, &corev1.Secret{}); err != nil {
		return false, client.IgnoreNotFound(err)
	}
	node.Spec.ProviderID = "nutanix://" + guest.vm.UUID
	node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == uninitializedTaint })
	return true, nil
}

// initializeLate tries again for a Node that was registered with its taint.
func (g *Guests) initializeLate(ctx context.Context, guest *guest) error {
	node := &corev1.Node{}
	if err := g.reader.Get(ctx, client.ObjectKey{Name: guest.identity.hostname}, node); err != nil {
		return client.IgnoreNotFound(err)
	}
	if done, err := g.initialize(ctx, guest, node); !done {
		return err
	}
	err := g.client.Update(ctx, node)
	guest.uninitialized = err != nil
	return err
}
