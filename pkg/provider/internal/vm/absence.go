package vm

import (
	"context"
	"slices"
	"time"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
)

// Prism can answer "not found" for a VM that exists, so a VM counts as absent
// only after this many misses in a row, each a probeSlot after the last.
const (
	probeSlot      = 8 * account.FastSlot
	missesToAct    = 6
	missesToReport = 16
)

// absence counts the looks in a row that did not find a VM.
type absence struct {
	misses int
	last   time.Time
}

func (m *Machine) miss() {
	a, now := &m.Memory.absence, m.Account.Now()
	if a.last.Before(m.Account.Slots.Start(now, probeSlot)) {
		a.misses, a.last = a.misses+1, now
	}
}

// named lists the VMs that have exactly the machine's name. They may be anyone's.
func (m *Machine) named(ctx context.Context) ([]prism.VM, error) {
	vms, err := account.Call(ctx, m.Account, func(api prism.API) ([]prism.VM, error) {
		return api.VMs(ctx, []prism.VMRef{{Name: m.Name}})
	})
	return slices.DeleteFunc(vms, func(vm prism.VM) bool { return vm.Name != m.Name }), err
}

// elementReachable fails while Prism Central has lost touch with the VM's
// Element, or with any if we never saw the VM. It cannot then know whether the VM exists.
func (m *Machine) elementReachable(ctx context.Context, reason string) error {
	clusters, err := m.Account.RecentClusters(ctx, probeSlot)
	if err != nil {
		return err
	}
	anywhere := m.Zone == "" && m.Intent == nil
	for _, c := range clusters {
		if c.Disconnected && !c.Central && (anywhere || c.Name == m.Zone || m.Intent != nil && c.UUID == m.Intent.Element) {
			m.Memory.absence = absence{}
			return Waiting(reason, recheckAccess, "Prism Central has lost touch with Prism Element %s, and cannot tell whether the VM exists", c.Name)
		}
	}
	return nil
}

// confirmAbsent records a miss. It returns nil once there have been enough to
// act on, and until then a Wait with the given reason and message.
func (m *Machine) confirmAbsent(ctx context.Context, reason, message string) error {
	if err := m.elementReachable(ctx, reason); err != nil {
		return err
	}
	m.miss()
	if m.Memory.absence.misses < missesToAct {
		return m.polling(reason, probeSlot, message)
	}
	return nil
}
