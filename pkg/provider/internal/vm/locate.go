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

// sighting is what has come of an intent.
type sighting struct {
	// task is nil if there is none to follow: no reply came, Prism has forgotten
	// it, or it belongs to the other dialect.
	task *prism.Task
	// vm is the intent's VM, if Prism shows it.
	vm *prism.VM
}

func (s sighting) running() bool { return s.task != nil && s.task.State == prism.TaskRunning }

func (m *Machine) description(token string) string {
	return "Created by capibridge for NutanixMachine " + m.Owner + ". Request " + token + "."
}

// made reports whether the intent made this VM. A name alone never proves that, nor
// does a description, which a clone inherits, nor a UUID in an intent that was copied from another machine.
func (m *Machine) made(vm prism.VM) bool {
	i := m.Intent
	if vm.Name == m.Name {
		return strings.Contains(vm.Description, "Request "+i.Token+".")
	}
	return (strings.EqualFold(vm.UUID, i.VM) || strings.EqualFold(vm.UUID, i.Token)) && vm.Description == m.description(i.Token)
}

// locate finds out what has come of the intent.
func (m *Machine) locate(ctx context.Context) (sighting, error) {
	api, err := m.Account.API(ctx)
	if err != nil {
		return sighting{}, err
	}
	var s sighting
	if s.task, err = m.createTask(ctx, api.Version()); err != nil {
		return s, err
	}
	if s.running() {
		s.vm, err = m.listedAndOn(ctx)
		return s, err
	}

	uuid := m.Intent.VM
	if s.task != nil {
		uuid = cmp.Or(uuid, s.task.VM)
	}
	if m.Intent.API == prism.V3 {
		uuid = cmp.Or(uuid, m.Intent.Token)
	}
	if uuid != "" {
		vm, err := m.Account.ReadVM(ctx, uuid)
		if err == nil && m.made(vm) {
			s.vm, m.Memory.absence = &vm, absence{}
			return s, nil
		}
		if err != nil && !errors.Is(err, prism.ErrNotFound) {
			return s, err
		}
	}
	namesakes, err := m.named(ctx)
	for _, vm := range namesakes {
		if m.made(vm) {
			s.vm, m.Memory.absence = &vm, absence{}
		}
	}
	return s, err
}

func (m *Machine) createTask(ctx context.Context, api prism.Version) (*prism.Task, error) {
	if m.Intent.Task == "" || m.Intent.API != api {
		return nil, nil
	}
	slot := m.slotSince(m.Intent.Sent)
	if api == prism.V3 {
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
func (m *Machine) confirmNothingMade(ctx context.Context, s sighting, reason, message string) error {
	if err := m.confirmAbsent(ctx, reason, message); err != nil {
		return err
	}
	if s.task == nil && m.Intent.Failure == "" && m.Account.Now().Sub(m.Intent.Sent) < lostAfter {
		return m.polling(reason, 4*probeSlot, message)
	}
	return nil
}
