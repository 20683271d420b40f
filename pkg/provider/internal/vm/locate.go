package vm

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
)

// lostAfter is how long a create whose task is unknown might still be running unseen.
const lostAfter = 5 * time.Minute

// createResult is what has come of an intent.
type createResult struct {
	// task is nil if there is none to follow: no reply came, Prism has forgotten
	// it, or its dialect is out of reach.
	task *prism.Task
	// vm is the intent's VM, if Prism shows it.
	vm *prism.VM
	// namesakes have the machine's name. They are listed only if vm is not found by its UUID.
	namesakes []prism.VM
}

func (result createResult) running() bool {
	return result.task != nil && result.task.State == prism.TaskRunning
}

// made reports whether the intent made this VM. A name alone never proves that, nor
// does a description, which a clone inherits, nor a UUID in an intent that was copied from another machine.
func (m *Machine) made(vm prism.VM) bool {
	i := m.Intent
	if vm.Name == m.Name {
		return strings.Contains(vm.Description, "Request "+i.Token+".")
	}
	return (strings.EqualFold(vm.UUID, i.VM) || strings.EqualFold(vm.UUID, i.Token)) && strings.HasPrefix(vm.Description, m.requestMark(i.Token))
}

// locate finds out what has come of the intent.
func (m *Machine) locate(ctx context.Context) (createResult, error) {
	var result createResult
	var err error
	if result.task, err = m.createTask(ctx); err != nil {
		return result, err
	}
	if result.running() {
		m.Memory.absence = absence{}
		result.vm, err = m.listedAndOn(ctx)
		return result, err
	}

	uuid := m.Intent.VM
	if result.task != nil {
		uuid = cmp.Or(uuid, result.task.VM)
	}
	if m.Intent.API == prism.V3 {
		uuid = cmp.Or(uuid, m.Intent.Token)
	}
	if uuid != "" {
		vm, err := m.Account.ReadVM(ctx, uuid)
		if err == nil && m.made(vm) {
			result.vm, m.Memory.absence = &vm, absence{}
			return result, nil
		}
		if err != nil && !errors.Is(err, prism.ErrNotFound) {
			return result, err
		}
	}
	result.namesakes, err = m.Account.Named(ctx, m.Name, probeSlot)
	for _, vm := range result.namesakes {
		if m.made(vm) {
			result.vm, m.Memory.absence = &vm, absence{}
		}
	}
	return result, err
}

// createTask follows the task in the dialect that started it, even if the account has since
// changed to the other. A slow create would otherwise be taken for lost, and repeated.
func (m *Machine) createTask(ctx context.Context) (*prism.Task, error) {
	if m.Intent.Task == "" {
		return nil, nil
	}
	slot := m.slotSince(m.Intent.Sent)
	if m.Intent.API == prism.V3 {
		// Each v3 task costs a request. Success shows in the shared list of VMs,
		// so the task is needed only to learn of a failure.
		slot = min(16*slot, account.IdleSlot/2)
	}
	task, err := m.Account.Task(ctx, m.Intent.Task, slot)
	if errors.Is(err, prism.ErrNotFound) {
		return nil, nil
	}
	return &task, err
}

// listedAndOn returns the VM if it is running already, whatever its task last said.
func (m *Machine) listedAndOn(ctx context.Context) (*prism.VM, error) {
	if m.Intent.VM == "" {
		return nil, nil
	}
	vm, err := m.Account.ListedVM(ctx, prism.VMRef{UUID: m.Intent.VM, Name: m.Name}, m.slotSince(m.Intent.Sent))
	if err != nil || vm == nil || !running(*vm) {
		return nil, err
	}
	return vm, nil
}

func running(vm prism.VM) bool {
	return vm.State == prism.StateComplete && vm.PowerState == prism.PoweredOn
}

// confirmNothingMade returns nil once it is certain that the intent, whose VM
// was not found, has none and never will.
func (m *Machine) confirmNothingMade(ctx context.Context, result createResult, reason, message string) error {
	if err := m.confirmAbsent(ctx, reason, message); err != nil {
		return err
	}
	if result.task == nil && m.Intent.Failure == "" && m.Account.Now().Sub(m.Intent.Sent) < lostAfter {
		return m.polling(reason, 4*probeSlot, message)
	}
	return nil
}
