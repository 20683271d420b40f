package vm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
)

// clusterNameLife is how long a rename of Prism Central or an Element can go unnoticed.
const clusterNameLife = 10 * time.Minute

// Observation is a VM in the Machine API's terms.
type Observation struct {
	prism.VM
	Region, Zone string
	// MachineAddresses are in the order that the Machine API reports them.
	MachineAddresses []clusterv1.MachineAddress
}

// Observe reports on the recorded VM, and never writes to Prism. The error is a
// Wait unless the VM is running and has an address. If the VM was seen, the
// observation is returned either way.
func (m *Machine) Observe(ctx context.Context) (*Observation, error) {
	slot := m.observeSlot()
	vm, err := m.Account.VM(ctx, prism.VMRef{UUID: m.UUID, Name: m.Name}, slot)
	if errors.Is(err, prism.ErrNotFound) {
		return nil, m.missing(ctx)
	}
	if err != nil {
		return nil, err
	}
	m.Memory.absence, m.Memory.lastName = absence{}, vm.Name

	seen := &Observation{VM: vm, MachineAddresses: addresses(vm, m.Name)}
	if seen.Region, seen.Zone, err = m.place(ctx, vm.Element); err != nil {
		return nil, err
	}
	hasIP := seen.MachineAddresses[0].Type == clusterv1.MachineInternalIP
	if hasIP || vm.PowerState != prism.PoweredOn {
		m.Memory.addresslessSince = time.Time{}
	} else if m.Memory.addresslessSince.IsZero() {
		m.Memory.addresslessSince = m.Account.Now()
	}
	switch {
	case vm.State == prism.StateError:
		return seen, m.polling(infrav1.VMErrorReason, account.IdleSlot, "Prism Central reports an error on the VM: "+cmp.Or(vm.Message, "no details given"))
	case vm.PowerState != prism.PoweredOn:
		return seen, m.polling(infrav1.VMPoweredOffReason, account.IdleSlot,
			fmt.Sprintf("the VM's power state is %s; power it on in Prism Central, or delete the Machine", cmp.Or(vm.PowerState, "unknown")))
	case !hasIP:
		return seen, m.polling(infrav1.WaitingForAddressReason, m.observeSlot(), "the VM is on, and has no IP address yet")
	}
	return seen, nil
}

// AddresslessSince is since when the VM has been on with no address, or is zero.
func (m *Memory) AddresslessSince() time.Time { return m.addresslessSince }

func (m *Machine) observeSlot() time.Duration {
	switch a := m.Memory.absence; {
	case a.misses > 0 && a.misses < missesToReport:
		return probeSlot
	case a.misses == 0 && !m.Memory.addresslessSince.IsZero():
		return m.slotSince(m.Memory.addresslessSince)
	}
	return account.IdleSlot
}

// missing says nothing until Prism has denied the VM for about a minute.
func (m *Machine) missing(ctx context.Context) error {
	if err := m.elementReachable(ctx, infrav1.UnreachableReason); err != nil {
		return err
	}
	m.miss()
	if m.Memory.absence.misses < missesToReport {
		m.expectSearch(account.IdleSlot)
		return m.polling("", probeSlot, "Prism Central does not show the VM")
	}
	successor, err := m.successor(ctx, account.IdleSlot)
	if err != nil {
		return err
	}
	message := fmt.Sprintf("VM %s does not exist in Prism Central", m.UUID)
	if successor != nil {
		if strings.EqualFold(successor.UUID, m.UUID) {
			m.Memory.absence = absence{misses: 1}
			return m.polling("", probeSlot, message)
		}
		return m.polling(infrav1.VMNotFoundReason, account.IdleSlot,
			m.describeSuccessor(*successor)+"; to replace it, delete the Machine, and once its Node is drained, delete that VM in Prism Central")
	}
	if err := m.Host.MayBeGone(ctx, m.UUID); err != nil {
		return err
	}
	return m.polling(infrav1.VMNotFoundReason, account.IdleSlot, message+"; it will not be recreated, so delete the Machine to replace it")
}

// place returns the names of Prism Central and of an Element.
func (m *Machine) place(ctx context.Context, element string) (region, zone string, err error) {
	for _, life := range []time.Duration{clusterNameLife, account.IdleSlot} {
		clusters, err := m.Account.RecentClusters(ctx, life)
		if err != nil {
			return "", "", err
		}
		for _, c := range clusters {
			if c.Central && region == "" {
				region = c.Name
			}
			if c.UUID == element {
				zone = c.Name
			}
		}
		if zone != "" {
			break
		}
	}
	return region, zone, nil
}

// addresses ends with the Machine's name, which is the guest's hostname even if the VM is renamed.
func addresses(vm prism.VM, hostname string) []clusterv1.MachineAddress {
	ips := slices.DeleteFunc(slices.Clone(vm.Addresses), func(text string) bool {
		ip, err := netip.ParseAddr(text)
		return err != nil || ip.IsLinkLocalUnicast() || ip.IsUnspecified()
	})
	slices.Sort(ips)
	var out []clusterv1.MachineAddress
	for _, ip := range slices.Compact(ips) {
		out = append(out, clusterv1.MachineAddress{Type: clusterv1.MachineInternalIP, Address: ip})
	}
	return append(out,
		clusterv1.MachineAddress{Type: clusterv1.MachineInternalDNS, Address: hostname},
		clusterv1.MachineAddress{Type: clusterv1.MachineHostName, Address: hostname},
	)
}
