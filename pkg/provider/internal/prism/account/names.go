package account

import (
	"context"
	"slices"
	"time"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

// namesakes are the VMs that have one name.
type namesakes struct {
	name string
	vms  []prism.VM
}

// ExpectName says that Named is about to be asked, so that one request can serve many machines.
func (a *Account) ExpectName(name string, slot time.Duration) {
	a.names.mu.Lock()
	defer a.names.mu.Unlock()
	e, _ := a.names.entry(a.Now(), name, slot)
	e.ref.Name = name
}

// Named lists the VMs that have exactly this name, as seen in the current slot. No answer is given twice.
func (a *Account) Named(ctx context.Context, name string, slot time.Duration) ([]prism.VM, error) {
	list := func(refs []prism.VMRef) ([]namesakes, error) {
		vms, err := Call(ctx, a, func(api prism.API) ([]prism.VM, error) { return api.VMs(ctx, refs) })
		if err != nil {
			return nil, err
		}
		groups := make([]namesakes, len(refs))
		for i, ref := range refs {
			groups[i] = namesakes{ref.Name, slices.DeleteFunc(slices.Clone(vms), func(vm prism.VM) bool { return vm.Name != ref.Name })}
		}
		return groups, nil
	}
	a.names.mu.Lock()
	defer a.names.mu.Unlock()
	e, _ := a.names.entry(a.Now(), name, slot)
	if e.ref.Name = name; e.value == nil || e.stale(a.Slots, a.Now()) {
		if err := a.names.refresh(a, e, list, func(ref prism.VMRef, n namesakes) bool { return ref.Name == n.name }); err != nil {
			return nil, err
		}
	}
	found := e.value
	if e.value = nil; found != nil {
		return found.vms, nil
	}
	// Prism would not take the batch's filter.
	alone, err := list([]prism.VMRef{e.ref})
	if err != nil {
		return nil, err
	}
	return alone[0].vms, nil
}
