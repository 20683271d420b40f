package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
)

const (
	deletingMessage   = "Prism Central is deleting the VM"
	confirmingMessage = "Prism Central does not show the VM; making sure that it is gone"
	// patience is how long a deletion gives way to other tasks, one of which may never end.
	patience = 10 * time.Minute
)

// Delete takes the next step towards having no VM. It returns nil once it is
// certain that there is none, and that none is on its way.
func (m *Machine) Delete(ctx context.Context) error {
	if !m.MayHaveVM() {
		return nil
	}
	if !m.Memory.deleting {
		// Failures to create hold nothing back here.
		m.Memory.deleting, m.Memory.failures, m.Memory.conflicts = true, 0, 0
		m.Memory.RetryNow()
	}
	var err error
	if m.UUID != "" {
		err = m.deleteRecorded(ctx)
	} else {
		err = m.deleteUnfinished(ctx)
	}
	if err == nil {
		m.Account.ReleaseGPUs(m.Owner)
	}
	return err
}

// MayHaveVM is false if it is certain, without asking Prism, that the machine has no VM.
func (m *Machine) MayHaveVM() bool {
	createMayHaveArrived := m.Intent != nil && !m.Memory.unsent && !m.Memory.cleared
	return !m.Memory.gone && (m.UUID != "" || createMayHaveArrived)
}

func (m *Machine) deleteRecorded(ctx context.Context) error {
	gone, err := m.destroy(ctx, m.UUID, m.Host.MayDelete)
	if gone && m.Memory.foundOff {
		// A failover can leave the old VM behind, switched off, while its successor runs.
		if successor, err := m.successor(ctx, probeSlot); err != nil {
			return err
		} else if successor != nil {
			return m.polling(infrav1.VMDeletingReason, probeSlot, confirmingMessage)
		}
	}
	if !errors.Is(err, prism.ErrNotFound) {
		m.Memory.gone = gone
		return err
	}
	if m.Memory.absence.misses == 0 {
		m.expectSearch(probeSlot)
		return m.confirmAbsent(ctx, infrav1.VMDeletingReason, confirmingMessage) // One miss is never enough.
	}
	successor, err := m.successor(ctx, probeSlot)
	switch {
	case err != nil:
		return err
	case successor != nil && strings.EqualFold(successor.UUID, m.UUID):
		m.Memory.absence = absence{}
		return m.polling(infrav1.VMDeletingReason, probeSlot, deletingMessage)
	case successor != nil:
		return Waiting(infrav1.DeletionBlockedReason, recheckAccess,
			"%s; delete it in Prism Central, or remove the finalizer %s to keep it", m.describeSuccessor(*successor), infrav1.NutanixMachineFinalizer)
	}
	if err := m.confirmAbsent(ctx, infrav1.VMDeletingReason, confirmingMessage); err != nil {
		return err
	}
	return m.Host.MayBeGone(ctx, m.UUID)
}

// deleteUnfinished settles a create that was under way, and deletes what came of it.
func (m *Machine) deleteUnfinished(ctx context.Context) error {
	uuid := m.Memory.target
	if m.Memory.taskKind == 0 {
		result, err := m.locate(ctx)
		switch {
		case err != nil:
			return err
		case result.vm == nil && result.running():
			return m.polling(infrav1.VMDeletingReason, m.slotSince(m.Intent.Sent), "Prism Central is still creating the VM, which will then be deleted")
		case result.vm == nil:
			return m.confirmNothingMade(ctx, result, infrav1.VMDeletingReason, confirmingMessage)
		}
		uuid = result.vm.UUID
	}
	gone, err := m.destroy(ctx, uuid, m.Host.MayDelete)
	if errors.Is(err, prism.ErrNotFound) {
		return m.polling(infrav1.VMDeletingReason, probeSlot, confirmingMessage)
	}
	m.Memory.gone = gone
	return err
}

// destroy takes the next step in deleting one VM. It is gone only when Prism's
// task says so. ErrNotFound is passed on, as it proves nothing by itself.
func (m *Machine) destroy(ctx context.Context, uuid string, allowed func(context.Context, string) error) (gone bool, err error) {
	if m.Memory.taskKind != 0 {
		if gone, err := m.settleTask(ctx); gone || err != nil {
			return gone, err
		}
	}
	if err := m.backingOff(); err != nil {
		return false, err
	}
	// Only this read yields. A deletion's other requests are shared with every machine, or follow its last checks.
	vm, err := m.Account.ReadVM(prism.Yielding(ctx), uuid)
	if err != nil {
		return false, err
	}
	m.Memory.absence, m.Memory.lastName, m.Memory.foundOff = absence{}, vm.Name, vm.PowerState != prism.PoweredOn
	if err := m.giveWay(ctx, vm); err != nil {
		return false, err
	}
	if allowed != nil {
		if err := allowed(ctx, strings.ToLower(uuid)); err != nil {
			return false, err
		}
	}

	kind, event := deleteTask, fmt.Sprintf("Asked Prism Central to delete VM %s (%s)", vm.Name, uuid)
	var task string
	if len(vm.VolumeGroups) == 0 {
		task, err = account.Call(ctx, m.Account, func(api prism.API) (string, error) { return api.DeleteVM(ctx, vm) })
	} else {
		kind, event = detachTask, fmt.Sprintf("Asked Prism Central to detach volume group %s from VM %s", vm.VolumeGroups[0], vm.Name)
		task, err = m.Account.DetachVolumeGroup(ctx, vm, vm.VolumeGroups[0])
	}
	m.Memory.contended = errors.Is(err, prism.ErrConflict)
	switch {
	case errors.Is(err, prism.ErrInvalid), kind == detachTask && errors.Is(err, prism.ErrNotFound):
		return false, m.fail(infrav1.VMDeleteFailedReason, err.Error())
	case err != nil:
		return false, err
	}
	m.Host.Event(false, infrav1.VMDeletingReason, event)
	m.startTask(kind, task, uuid)
	return m.settleTask(ctx)
}

// giveWay returns a Wait while another task, such as a live migration or a snapshot, is at work on the VM.
func (m *Machine) giveWay(ctx context.Context, vm prism.VM) error {
	since := cmp.Or(m.Memory.waitingSince, m.Account.Now())
	if m.Account.Now().Sub(since) > patience {
		return nil
	}
	slot := m.slotSince(since)
	other, err := m.Account.UnfinishedTask(ctx, vm.UUID, slot)
	if err != nil {
		return err
	}
	// In v3 each task costs a request, and Prism itself refuses a write to a busy VM.
	if m.Memory.contended {
		for _, id := range vm.Tasks {
			if task, err := m.Account.Task(ctx, id, slot); err == nil && task.State == prism.TaskRunning {
				other = &task
			}
		}
	}
	if other == nil {
		return nil
	}
	m.Memory.waitingSince = since
	return m.polling(infrav1.VMDeletingReason, slot, "waiting for Prism Central to finish task "+other.ID+" on the VM")
}

// settleTask returns a Wait until the remembered task is over.
func (m *Machine) settleTask(ctx context.Context) (gone bool, err error) {
	// A deletion polls only its task, where a new VM polls the VM too, so it can do so twice as often.
	kind, slot := m.Memory.taskKind, max(m.slotSince(m.Memory.taskSince)/2, account.FastSlot)
	task, err := m.Account.Task(ctx, m.Memory.task, slot)
	switch {
	case errors.Is(err, prism.ErrNotFound) && m.Memory.taskMisses < missesToAct:
		m.Memory.taskMisses++
		return false, m.polling(infrav1.VMDeletingReason, slot, deletingMessage)
	case errors.Is(err, prism.ErrNotFound):
	case err != nil:
		return false, err
	case task.State == prism.TaskRunning:
		return false, m.polling(infrav1.VMDeletingReason, slot, deletingMessage)
	}
	m.Memory.taskKind = 0
	switch {
	case kind != powerTask && m.failed(task):
		return false, m.fail(infrav1.VMDeleteFailedReason, "Prism Central failed to delete the VM: "+task.Message)
	case task.State == prism.TaskSucceeded && kind == deleteTask:
		m.Account.ForgetVM(m.Memory.target)
		return true, nil
	}
	return false, nil
}
