package vm

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

// A failover or a restore gives a VM a new UUID, and before Prism Central 7.6 a new BIOS UUID too.
// A VM that may be such a successor holds up the Machine's deletion. It is never deleted, since a clone looks the same.

// knownNames are the Machine's name, and any other that its VM was last seen under.
func (m *Machine) knownNames() []string {
	if last := m.Memory.lastName; last != "" && last != m.Name {
		return []string{m.Name, last}
	}
	return []string{m.Name}
}

// expectSearch lets the machines that are about to look for a successor share one list.
func (m *Machine) expectSearch(slot time.Duration) {
	for _, name := range m.knownNames() {
		m.Account.ExpectName(name, slot)
	}
}

// successor returns the recorded VM if a list shows it after all, or else one that may be it under a new UUID.
func (m *Machine) successor(ctx context.Context, slot time.Duration) (found *prism.VM, _ error) {
	for _, name := range m.knownNames() {
		namesakes, err := m.Account.Named(ctx, name, slot)
		if err != nil {
			return nil, err
		}
		for _, vm := range namesakes {
			switch {
			case strings.EqualFold(vm.UUID, m.UUID):
				return &vm, nil
			// An adopted VM need have no mark, so any namesake may be it.
			case m.hasIdentity(vm), found == nil && !m.Made:
				found = &vm
			}
		}
	}
	return found, nil
}

// hasIdentity says whether a VM has any mark of the recorded one.
func (m *Machine) hasIdentity(vm prism.VM) bool {
	return strings.EqualFold(vm.BIOSUUID, m.UUID) || strings.EqualFold(vm.ProviderID, m.UUID) || m.mayBe(OriginOf(vm))
}

func (m *Machine) describeSuccessor(vm prism.VM) string {
	return fmt.Sprintf("VM %s does not exist in Prism Central, but VM %s (%s) may be the same one after a failover", m.UUID, vm.Name, vm.UUID)
}
