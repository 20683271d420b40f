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
func (p *pass) settleVM(ctx context.Context) error {
	if !p.vm.MayHaveVM() {
		return nil
	}
	err := p.deleteVM(ctx)
	if why, kept := errors.AsType[keptError](err); kept {
		p.Event(true, "VMKept", fmt.Sprintf("VM %s (%s) is not deleted, because %s", p.vm.Name, p.vm.UUID, why))
		p.Kept()
		return nil
	}
	return err
}

func (p *pass) deleteVM(ctx context.Context) error {
	// The way to Prism goes with the Cluster, so this cannot wait for MayDelete.
	clusterLost := p.cluster == nil && p.clusterName() != "" || external(p.cluster) && !p.cluster.DeletionTimestamp.IsZero()
	if clusterLost && p.vm.UUID != "" && (p.machine == nil || !p.machine.DeletionTimestamp.IsZero()) {
		if _, err := p.liveCluster(ctx, p.vm.UUID); err != nil {
			return err
		}
	}
	// With no Machine the VM is never deleted, but the finalizer can go once an admin has done that.
	if p.machine != nil {
		if err := p.awaitCore(p.machine); err != nil {
			return err
		}
	}
	if err := p.connect(ctx); err != nil {
		return err
	}
	return p.vm.Delete(ctx)
}

// awaitCore returns nil once core has passed the drain and the hooks, and asked for the VM to go.
func (p *pass) awaitCore(machine *clusterv1.Machine) error {
	if machine.DeletionTimestamp.IsZero() {
		return vm.Waiting(infrav1.DeletionBlockedReason, account.IdleSlot, "the VM is kept until its Node has been drained; delete Machine %s to do that", machine.Name)
	}
	if !deletion.AwaitsInfrastructure(machine) {
		// Core deletes the NutanixMachine a moment before it says why.
		if left := coreGrace - p.Clock.Since(p.object.DeletionTimestamp.Time); left > 0 {
			return vm.Waiting("", min(left, coreGrace), "waiting for Cluster API")
		}
		return vm.Waiting(infrav1.VMDeletingReason, account.IdleSlot,
			"waiting for Machine %s to finish its drain and its hooks; its conditions and events say what holds them", machine.Name)
	}
	return nil
}

func (p *pass) release(ctx context.Context) error {
	next := p.object.DeepCopy()
	controllerutil.RemoveFinalizer(next, infrav1.NutanixMachineFinalizer)
	if err := p.patch(ctx, next); err != nil {
		return err
	}
	if p.vm.UUID != "" && !p.vm.MayHaveVM() {
		p.Event(false, "VMDeleted", "VM "+p.vm.UUID+" is gone")
	}
	return nil
}
