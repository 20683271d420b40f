package vm

import (
	"context"
	"slices"
	"time"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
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

// elementReachable fails while Prism Central cannot know whether the VM exists: it does not
// list the VM's Element, or cannot ask it, or cannot ask any one if we never saw the VM.
func (m *Machine) elementReachable(ctx context.Context, reason string) error {
	clusters, err := m.Account.RecentClusters(ctx, probeSlot)
	if err != nil {
		return err
	}
	api, err := m.Account.API(ctx)
	if err != nil {
		return err
	}
	element, anywhere := m.Element, !m.Seen
	if m.Intent != nil {
		element, anywhere = infrav1.NutanixResourceIdentifier{Type: infrav1.NutanixIdentifierUUID, UUID: m.Intent.Element}, false
	}
	isElement := func(c prism.Cluster) bool { return identifies(element, c.UUID, c.Name) }
	for _, c := range clusters {
		switch {
		case c.Central || !anywhere && !isElement(c):
		case c.Disconnected:
			m.Memory.absence = absence{}
			return lostTouch(reason, c)
		case c.PredatesV4() && api.Version() == prism.V4:
			m.Memory.absence = absence{}
			return Waiting(reason, recheckAccess, "%s, so API v4 cannot tell whether the VM exists; allow API v3", tooOld(c))
		}
	}
	if element.String() != "" && !slices.ContainsFunc(clusters, isElement) {
		m.Memory.absence = absence{}
		return Waiting(reason, recheckAccess, "Prism Central does not list Prism Element %s, and cannot tell whether the VM exists; "+
			"register the Element again or, if it is gone for good, delete the Machine and remove the finalizer %s", element, infrav1.NutanixMachineFinalizer)
	}
	return nil
}

func lostTouch(reason string, element prism.Cluster) error {
	return Waiting(reason, recheckAccess, "Prism Central has lost touch with Prism Element %s, and cannot tell whether the VM exists", element.Name)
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
