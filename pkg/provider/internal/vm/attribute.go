package vm

import (
	"context"
	"errors"
	"time"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
)

// attributeLook is short, because the VM is off until the attribute shows, and setting one is little work.
const attributeLook = account.FastSlot / 4

// attribute is the progress of setting a new VM's providerid attribute.
type attribute struct {
	task  string
	since time.Time
	tries int
	// settled means that it is set, or never will be.
	settled bool
}

// setProviderID gives a new VM the attribute from which the cloud controller takes a Node's provider
// ID, so that the ID outlives a failover. It returns nil once the VM can be powered on, with or without it.
func (m *Machine) setProviderID(ctx context.Context, vm prism.VM) error {
	a := &m.Memory.attribute
	switch {
	case a.settled || vm.ProviderID != "":
		return nil
	case a.task != "":
		return m.awaitAttribute(ctx)
	}
	api, err := m.Account.API(ctx)
	if err != nil {
		return err
	}
	// This is not an account.Call, since a denial here is no reason to give up v4.
	task, err := api.SetProviderID(ctx, vm)
	switch {
	case err == nil:
		a.task, a.since = task, m.Account.Now()
		return Waiting(infrav1.VMCreatingReason, attributeLook, creatingMessage)
	case errors.Is(err, prism.ErrNotServed):
		return nil
	case errors.Is(err, prism.ErrThrottled), errors.Is(err, prism.ErrUnauthorized):
		return err
	}
	if a.tries++; a.tries < quietTries && !errors.Is(err, prism.ErrForbidden) && !errors.Is(err, prism.ErrInvalid) {
		return err
	}
	m.goWithoutAttribute(err.Error())
	return nil
}

func (m *Machine) awaitAttribute(ctx context.Context) error {
	a := &m.Memory.attribute
	slot := m.slotSince(a.since)
	task, err := m.Account.Task(ctx, a.task, slot)
	switch {
	case errors.Is(err, prism.ErrNotFound):
		task = prism.Task{State: prism.TaskFailed, Conflict: true, Message: err.Error()}
	case err != nil:
		return err
	case task.State == prism.TaskRunning:
		return m.polling(infrav1.VMCreatingReason, slot, creatingMessage)
	}
	a.task, a.settled = "", task.State == prism.TaskSucceeded
	if a.tries++; !a.settled && (!task.Conflict || a.tries >= quietTries) {
		m.goWithoutAttribute(task.Message)
	}
	// The task may have ended since the VM was read.
	return Waiting(infrav1.VMCreatingReason, attributeLook, creatingMessage)
}

func (m *Machine) goWithoutAttribute(why string) {
	m.Memory.attribute.settled = true
	m.Host.Event(true, "VMDiffers", "the VM has no providerid attribute, so a Node that registers again after a failover will match no Machine: "+why)
}
