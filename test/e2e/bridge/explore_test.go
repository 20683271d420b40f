package bridge_test

import (
	"context"
	"errors"
	"testing"

	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/e2e/invariants"
	"github.com/capibridge/capibridge/test/explorer"
	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox"
)

// exploreOneSeed keeps the explorer working on the real controllers. make soak runs many more.
func exploreOneSeed(t *testing.T, c *e2e.Cluster) {
	if err := newExplorer(t, c, 8).Run(t.Context(), 1); err != nil {
		t.Error(err)
	}
}

func newExplorer(t *testing.T, c *e2e.Cluster, steps int) *explorer.Explorer {
	t.Helper()
	// A copy of a Machine names its original's VM.
	c.Invariants.Waive(invariants.OneAuthority, explorer.CopySuffix)
	// Core cannot honour a mark that the operator is kept from passing on. The explorer knows which it must honour.
	c.Invariants.Waive(invariants.MeaningSurvives, "and kept seed")
	// This stocks Prism with what every set of the explorer's names.
	newSet(t, c, "stock", 0)
	e, err := explorer.New(t.Context(), explored{c.Sandbox}, explorer.Options{
		Config: c.Config, Components: []string{e2e.Operator, e2e.Operator, e2e.Core, e2e.Provider}, Steps: steps, Patience: c.Timeout,
		RestoreOnlyMigrated: true, RestorePoolMachines: true,
	})
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// explored is a sandbox as the explorer needs it.
type explored struct{ *sandbox.Sandbox }

func (e explored) Restart(ctx context.Context, component string) error {
	return errors.Join(e.StopComponent(ctx, component), e.ResumeComponent(component))
}

func (e explored) OnVMChange(notify func(explorer.VMChange)) (stop func()) {
	return e.Prism.OnChange(func(event prismsim.Event) {
		if event.Type == prismsim.VMCreated || event.Type == prismsim.VMDeleted {
			vm := explorer.VM{Name: event.VM.Name, UUID: event.VM.UUID, MemoryMiB: event.VM.Settings.MemoryMiB}
			notify(explorer.VMChange{VM: vm, Deleted: event.Type == prismsim.VMDeleted})
		}
	})
}
