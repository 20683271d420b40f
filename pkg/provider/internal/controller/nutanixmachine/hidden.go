package nutanixmachine

import (
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

// MayBeGone implements vm.Host. Prism answers "not found" for a VM that the account may
// no longer see, just as for one that is gone. Only the VM's Node tells the two apart.
func (s *scope) MayBeGone(ctx context.Context, uuid string) error {
	node, err := s.readyNode(ctx, uuid)
	if err != nil || node == "" {
		return err
	}
	const hidden = "Prism Central does not show VM %s, but its Node %s is Ready; check that the account may still see the VM"
	if s.nutanixMachine.DeletionTimestamp.IsZero() {
		return vm.Waiting(infrav1.PermissionDeniedReason, recheckHidden, hidden, uuid, node)
	}
	return vm.Waiting(infrav1.DeletionBlockedReason, recheckHidden, hidden+", or remove the finalizer %s to keep it", uuid, node, infrav1.NutanixMachineFinalizer)
}

// readyNode names the VM's Node if that is Ready.
func (s *scope) readyNode(ctx context.Context, uuid string) (string, error) {
	node, err := s.nodeOf(ctx, uuid, s.vm.Name)
	switch {
	case err != nil:
		return "", err
	case node != nil && slices.ContainsFunc(node.Status.Conditions, isReady):
		return node.Name, nil
	case node != nil, hasExternalControlPlane(s.cluster):
		return "", nil
	}
	// Only core can see a workload cluster's Nodes. The cache drops what it says of them.
	machine, err := ownerOf(ctx, s.Live, s.nutanixMachine)
	if err != nil {
		return "", readFailed("the Machine", err)
	}
	if machine == nil || !meta.IsStatusConditionTrue(machine.Status.Conditions, clusterv1.MachineNodeReadyCondition) {
		return "", nil
	}
	return machine.Status.NodeRef.Name, nil
}

func isReady(c corev1.NodeCondition) bool {
	return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
}
