package standin

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

func (a core) syncMachine(ctx context.Context, m *clusterv1.Machine) error {
	if paused, err := a.begin(ctx, m, clusterv1.MachineFinalizer, &m.Status.Conditions); paused || err != nil {
		return err
	}
	infra, err := a.claimInfra(ctx, m)
	if err != nil {
		return err
	}
	provisioned := infra != nil && infra.Spec.ProviderID != "" && ptr.Deref(infra.Status.Initialization.Provisioned, false)
	if provisioned {
		if err := a.edit(ctx, m, func() { m.Spec.ProviderID = infra.Spec.ProviderID }); err != nil {
			return err
		}
	}
	// Core finds a Node by the provider ID alone, provisioned or not.
	node, err := a.nodeOf(ctx, m.Name, m.Spec.ProviderID)
	if err != nil {
		return err
	}
	err = a.editStatus(ctx, m, func() {
		m.Status.ObservedGeneration = m.Generation
		if provisioned {
			m.Status.Initialization.InfrastructureProvisioned, m.Status.Addresses = new(true), infra.Status.Addresses
		}
		if node != nil {
			m.Status.NodeRef.Name = node.Name
			setCondition(&m.Status.Conditions, clusterv1.MachineNodeReadyCondition, true, clusterv1.MachineNodeReadyReason)
			setCondition(&m.Status.Conditions, clusterv1.MachineAvailableCondition, true, clusterv1.MachineAvailableReason)
		}
	})
	if err == nil && node != nil {
		// A Machine that has no owner, as after a restore, takes the last two off its Node.
		owner := ptr.Deref(metav1.GetControllerOfNoCopy(m), metav1.OwnerReference{})
		err = a.annotateNode(ctx, node, map[string]string{
			clusterv1.ClusterNameAnnotation: m.Spec.ClusterName, clusterv1.ClusterNamespaceAnnotation: m.Namespace, clusterv1.MachineAnnotation: m.Name,
			clusterv1.OwnerKindAnnotation: owner.Kind, clusterv1.OwnerNameAnnotation: owner.Name,
		})
	}
	if err != nil || !deleting(m) {
		return err
	}
	return a.deleteMachine(ctx, m, infra, node)
}

// claimInfra returns a Machine's NutanixMachine, or nil if the API server confirms that it has none.
func (a core) claimInfra(ctx context.Context, m *clusterv1.Machine) (*infrav1.NutanixMachine, error) {
	infra := &infrav1.NutanixMachine{}
	err := a.Get(ctx, key(m.Spec.InfrastructureRef.Name), infra)
	if apierrors.IsNotFound(err) {
		err = a.live.Get(ctx, key(m.Spec.InfrastructureRef.Name), infra)
	}
	if err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	if owner := metav1.GetControllerOfNoCopy(infra); owner != nil && owner.Kind == "Machine" && owner.Name != m.Name {
		if deleting(m) {
			return nil, nil
		}
		return nil, fmt.Errorf("NutanixMachine %s belongs to Machine %s", infra.Name, owner.Name)
	}
	return infra, a.edit(ctx, infra, func() {
		infra.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(m, clusterv1.GroupVersion.WithKind("Machine"))}
	})
}

func (a core) deleteMachine(ctx context.Context, m *clusterv1.Machine, infra *infrav1.NutanixMachine, node *corev1.Node) error {
	waitAt := func(stage string) error {
		return a.editStatus(ctx, m, func() { setCondition(&m.Status.Conditions, clusterv1.MachineDeletingCondition, true, stage) })
	}
	// As under pkg/core, the Node stays if the NutanixMachine was removed before any drain, since the VM does.
	drained := conditions.GetReason(m, clusterv1.MachineDeletingCondition) == clusterv1.MachineDeletingWaitingForInfrastructureDeletionReason
	if infra == nil && !drained {
		bridged := m.Labels[names.HandoverLabel] != "" && m.Status.NodeRef.IsDefined() && !metav1.HasAnnotation(m.ObjectMeta, clusterv1.ExcludeNodeDrainingAnnotation)
		if bridged && !metav1.HasAnnotation(m.ObjectMeta, names.RebuiltAnnotation) {
			return nil
		}
		node = nil
	}
	if node != nil && annotations.HasWithPrefix(clusterv1.PreDrainDeleteHookAnnotationPrefix, m.Annotations) {
		return waitAt(clusterv1.MachineDeletingWaitingForPreDrainHookReason)
	}
	// Core skips the drain once the NutanixMachine is gone or going.
	infraLives := infra != nil && !deleting(infra)
	if node != nil && infraLives && !metav1.HasAnnotation(m.ObjectMeta, clusterv1.ExcludeNodeDrainingAnnotation) {
		if err := a.drain(ctx, node); err != nil {
			return err
		}
	}
	if annotations.HasWithPrefix(clusterv1.PreTerminateDeleteHookAnnotationPrefix, m.Annotations) {
		return waitAt(clusterv1.MachineDeletingWaitingForPreTerminateHookReason)
	}
	if infraLives {
		if err := client.IgnoreNotFound(a.Delete(ctx, infra)); err != nil {
			return err
		}
	}
	if infra != nil {
		return waitAt(clusterv1.MachineDeletingWaitingForInfrastructureDeletionReason)
	}
	if node != nil {
		if err := client.IgnoreNotFound(a.Delete(ctx, node)); err != nil {
			return err
		}
	}
	return a.removeFinalizer(ctx, m, clusterv1.MachineFinalizer)
}
