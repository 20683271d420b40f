package command

import (
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
)

// Only living machines are counted as out of date, so that list says nothing of one that a rollout is draining.
func TestStatusDoesNotCallALeavingMachineUpToDate(t *testing.T) {
	report := fleet.SetReport{Machines: []fleet.MachineReport{{Name: "worker-0", Phase: "Deleting", Node: "worker-0"}}}
	NewWithT(t).Expect(describeMachines(report, false)).To(MatchRegexp(`Deleting +worker-0 +- `))
}
