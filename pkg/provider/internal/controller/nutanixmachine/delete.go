package nutanixmachine

import (
	"context"
	"errors"
	"fmt"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/deletion"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

// settleVM returns nil once the VM is gone, or is to be kept.
func (s *scope) settleVM(ctx context.Context) error {
	if !s.vm.MayHaveVM() {
		return nil
	}
	err := s.deleteVM(ctx)
	if why, kept := errors.AsType[keptError](err); kept {
		s.Event(true, "VMKept", fmt.Sprintf("VM %s (%s) is not deleted, because %s", s.vm.Name, s.vm.UUID, why))
		s.Kept()
		return nil
	}
	return err
}

func (s *scope) deleteVM(ctx context.Context) error {
	// The way to Prism goes with the Cluster, so this cannot wait for MayDelete.
	clusterGone := s.cluster == nil && s.clusterName() != ""
	clusterDeleting := hasExternalControlPlane(s.cluster) && !s.cluster.DeletionTimestamp.IsZero()
	machineLives := s.machine != nil && s.machine.DeletionTimestamp.IsZero()
	if (clusterGone || clusterDeleting) && !machineLives && s.vm.UUID != "" {
		if _, err := s.liveCluster(ctx, s.vm.UUID); err != nil {
			return err
		}
	}
	// With no Machine the VM is never deleted, but the finalizer can go once an admin has done that.
	if s.machine != nil {
		if err := s.awaitCore(s.machine); err != nil {
			return err
		}
	}
	if err := s.connect(ctx); err != nil {
		return err
	}
	return s.vm.Delete(ctx)
}

// awaitCore returns nil once core has passed the drain and the hooks, and asked for the VM to go.
func (s *scope) awaitCore(machine *clusterv1.Machine) error {
	if machine.DeletionTimestamp.IsZero() {
		return vm.Waiting(infrav1.DeletionBlockedReason, account.IdleSlot, "the VM is kept until its Node has been drained; delete Machine %s to do that", machine.Name)
	}
	if !deletion.AwaitsInfrastructure(machine) {
		// Core deletes the NutanixMachine a moment before it says why.
		if left := coreGrace - s.Clock.Since(s.nutanixMachine.DeletionTimestamp.Time); left > 0 {
			return vm.Waiting("", min(left, coreGrace), "waiting for Cluster API")
		}
		return vm.Waiting(infrav1.VMDeletingReason, account.IdleSlot,
			"waiting for Machine %s to finish its drain and its hooks; its conditions and events say what holds them", machine.Name)
	}
	return nil
}

func (s *scope) release(ctx context.Context) error {
	next := s.nutanixMachine.DeepCopy()
	controllerutil.RemoveFinalizer(next, infrav1.NutanixMachineFinalizer)
	if err := s.patch(ctx, next); err != nil {
		return err
	}
	if s.vm.UUID != "" && !s.vm.MayHaveVM() {
		s.Event(false, "VMDeleted", "VM "+s.vm.UUID+" is gone")
	}
	return nil
}
