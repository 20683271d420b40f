package nutanixmachine

import (
	"context"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/prism/account"
	"github.com/capibridge/capibridge/pkg/internal/vm"
)

func (p *pass) deleteVM(ctx context.Context) error {
	if !p.vm.MayHaveVM() {
		return nil
	}
	if other, err := p.sharer(ctx); err != nil || other != "" {
		if other != "" {
			p.Event(true, "VMKept", "VM "+p.vm.UUID+" is not deleted, because NutanixMachine "+other+" has it too")
		}
		return err
	}
	// With no Machine the VM is never deleted, but the finalizer can go once an admin has done that.
	if p.machine != nil {
		if err := p.pastDrain(p.machine); err != nil {
			return err
		}
	}
	if err := p.connect(ctx); err != nil {
		return err
	}
	return p.vm.Delete(ctx)
}

// sharer names another NutanixMachine that goes on using the same VM.
func (p *pass) sharer(ctx context.Context) (string, error) {
	if p.vm.UUID == "" {
		return "", nil
	}
	var same infrav1.NutanixMachineList
	if err := p.Client.List(ctx, &same, client.MatchingFields{vmIndex: p.vm.UUID}); err != nil {
		return "", err
	}
	for _, other := range same.Items {
		if other.UID != p.object.UID && other.DeletionTimestamp.IsZero() {
			return other.Namespace + "/" + other.Name, nil
		}
	}
	return "", nil
}

// MayDelete implements vm.Host. It trusts no cache.
func (p *pass) MayDelete(ctx context.Context) error {
	live := &infrav1.NutanixMachine{}
	if err := p.Live.Get(ctx, client.ObjectKeyFromObject(p.object), live); err != nil {
		return err
	}
	machine, err := ownerOf(ctx, p.Live, live)
	switch {
	case err != nil:
		return err
	case machine == nil:
		return vm.Waiting(infrav1.DeletionBlockedReason, account.IdleSlot,
			"no Machine owns this NutanixMachine, so its Node may not have been drained; delete the VM in Prism Central, or remove the finalizer %s to keep it",
			infrav1.NutanixMachineFinalizer)
	case live.UID != p.object.UID, !controllerutil.ContainsFinalizer(live, infrav1.NutanixMachineFinalizer),
		metav1.HasAnnotation(live.ObjectMeta, clusterv1.PausedAnnotation), metav1.HasAnnotation(machine.ObjectMeta, clusterv1.PausedAnnotation):
		return vm.Waiting("", afterConflict, "the machine has changed")
	}
	return p.pastDrain(machine)
}

// pastDrain returns nil once core has drained the Node, run the hooks, and asked for the VM to go.
func (p *pass) pastDrain(machine *clusterv1.Machine) error {
	if machine.DeletionTimestamp.IsZero() {
		return vm.Waiting(infrav1.DeletionBlockedReason, account.IdleSlot, "the VM is kept until its Node has been drained; delete Machine %s to do that", machine.Name)
	}
	if deletingReason(machine) != clusterv1.MachineDeletingWaitingForInfrastructureDeletionReason {
		// Core deletes the NutanixMachine a moment before it says why.
		if left := coreGrace - p.Clock.Since(p.object.DeletionTimestamp.Time); left > 0 {
			return vm.Waiting("", min(left, coreGrace), "waiting for Cluster API")
		}
		return vm.Waiting(infrav1.VMDeletingReason, account.IdleSlot, "waiting for Machine %s to finish its drain and its hooks", machine.Name)
	}
	return nil
}

func deletingReason(machine *clusterv1.Machine) string {
	if c := meta.FindStatusCondition(machine.Status.Conditions, clusterv1.MachineDeletingCondition); c != nil {
		return c.Reason
	}
	return ""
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
