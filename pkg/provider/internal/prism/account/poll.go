package account

import (
	"context"
	"strings"
	"time"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

// fewWaiting is how many can be waiting for each to be worth the fastest polling.
const fewWaiting = 2

// Slot returns how often to poll for something that has been awaited for so
// long. It grows with the wait, and with the number that are waiting.
func (a *Account) Slot(waited time.Duration) time.Duration {
	slot, active := FastSlot, max(a.vms.active(a.Now()), a.tasks[prism.V3].active(a.Now()), a.tasks[prism.V4].active(a.Now()))
	if active > fewWaiting {
		slot *= 2
	}
	for slot < IdleSlot/4 && (slot < waited/16 || slot <= FastSlot*time.Duration(active/prism.BatchSize)) {
		slot *= 2
	}
	return slot
}

// ExpectVMs says which VMs are about to be asked for, if ref is not known yet.
// After a restart this turns a request for each machine into one for each batch.
func (a *Account) ExpectVMs(ref prism.VMRef, peers func() []prism.VMRef) {
	a.vms.mu.Lock()
	defer a.vms.mu.Unlock()
	if _, known := a.vms.entries[ref.UUID]; known {
		return
	}
	now := a.Now()
	for _, peer := range peers() {
		if _, known := a.vms.entries[peer.UUID]; !known {
			e, _ := a.vms.entry(now, peer.UUID, IdleSlot)
			e.ref = peer
		}
	}
}

// VM returns a VM as seen in the current slot. Only a direct read can give ErrNotFound.
func (a *Account) VM(ctx context.Context, ref prism.VMRef, slot time.Duration) (prism.VM, error) {
	a.vms.mu.Lock()
	e, _ := a.vms.entry(a.Now(), ref.UUID, slot)
	err := a.listVM(ctx, e, ref)
	settled := e.value != nil || e.direct
	vm, direct := e.result()
	a.vms.mu.Unlock()
	switch {
	case err != nil:
		return prism.VM{}, err
	case settled:
		return vm, direct
	}
	return a.ReadVM(ctx, ref.UUID)
}

// ListedVM is like VM for one that is being created: it returns nil until a list shows it.
func (a *Account) ListedVM(ctx context.Context, ref prism.VMRef, slot time.Duration) (*prism.VM, error) {
	a.vms.mu.Lock()
	defer a.vms.mu.Unlock()
	e, isNew := a.vms.entry(a.Now(), ref.UUID, slot)
	if isNew {
		e.asked = a.Now()
	}
	err := a.listVM(ctx, e, ref)
	return e.value, err
}

func (a *Account) listVM(ctx context.Context, e *watched[prism.VM], ref prism.VMRef) error {
	// A VM keeps the name it was last seen under, which an admin may have changed.
	if e.ref.Name == "" {
		e.ref = ref
	}
	if !e.stale(a.Slots, a.Now()) {
		return nil
	}
	list := func(refs []prism.VMRef) ([]prism.VM, error) {
		return Call(ctx, a, func(api prism.API) ([]prism.VM, error) { return api.VMs(ctx, refs) })
	}
	return a.vms.refresh(a, e, list, func(ref prism.VMRef, vm prism.VM) bool { return strings.EqualFold(ref.UUID, vm.UUID) })
}

// ReadVM asks Prism for one VM now, as a write to it requires.
func (a *Account) ReadVM(ctx context.Context, uuid string) (prism.VM, error) {
	vm, err := Call(ctx, a, func(api prism.API) (prism.VM, error) { return api.VM(ctx, uuid) })
	a.vms.mu.Lock()
	defer a.vms.mu.Unlock()
	e, known := a.vms.entries[uuid]
	if !known && err != nil {
		return vm, err
	}
	if !known {
		e, _ = a.vms.entry(a.Now(), uuid, IdleSlot)
	}
	if err == nil {
		e.ref = prism.VMRef{UUID: uuid, Name: vm.Name}
	}
	e.record(a.Now(), vm, err)
	return vm, err
}

// ForgetVM stops polling a VM.
func (a *Account) ForgetVM(uuid string) {
	a.vms.mu.Lock()
	defer a.vms.mu.Unlock()
	delete(a.vms.entries, uuid)
}

// Task returns a task as seen in the current slot. One that is new to the
// account counts as running until the next slot, without a request.
func (a *Account) Task(ctx context.Context, id string, slot time.Duration) (prism.Task, error) {
	tasks := a.tasks[dialectOf(id)]
	tasks.mu.Lock()
	e, isNew := tasks.entry(a.Now(), id, slot)
	if isNew {
		e.ref.UUID = id
		e.record(a.Now(), prism.Task{ID: id}, nil)
	}
	err := a.listTask(ctx, e)
	settled := e.value != nil || e.direct
	e.final = e.value != nil && e.value.State != prism.TaskRunning
	task, direct := e.result()
	tasks.mu.Unlock()
	switch {
	case err != nil:
		return prism.Task{}, err
	case settled:
		return task, direct
	}

	task, err = askAboutTasks(ctx, a, dialectOf(id), func(api prism.API) (prism.Task, error) { return api.Task(ctx, id) })
	tasks.mu.Lock()
	defer tasks.mu.Unlock()
	e.record(a.Now(), task, err)
	e.final = err == nil && task.State != prism.TaskRunning
	return task, err
}

func (a *Account) listTask(ctx context.Context, e *watched[prism.Task]) error {
	if e.value != nil && e.value.State != prism.TaskRunning || !e.stale(a.Slots, a.Now()) {
		return nil
	}
	version := dialectOf(e.ref.UUID)
	list := func(refs []prism.VMRef) ([]prism.Task, error) {
		ids := make([]string, len(refs))
		for i, ref := range refs {
			ids[i] = ref.UUID
		}
		return askAboutTasks(ctx, a, version, func(api prism.API) ([]prism.Task, error) { return api.Tasks(ctx, ids) })
	}
	return a.tasks[version].refresh(a, e, list, func(ref prism.VMRef, t prism.Task) bool { return ref.UUID == t.ID })
}
