package prismcheck

import (
	"context"
	"errors"
	"regexp"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

// plainName needs no wildcard in a v3 filter, so that one assumption is tested at a time.
var plainName = regexp.MustCompile(`^[\w-]{4,}$`)

func sampleOf(vms []prism.VM) *prism.VM {
	if i := slices.IndexFunc(vms, func(vm prism.VM) bool { return plainName.MatchString(vm.Name) }); i >= 0 {
		return &vms[i]
	}
	return nil
}

// newName returns a name that nothing has.
func newName() string { return "capibridge-check-" + uuid.NewString()[:8] }

func (c *check) checkFilters(ctx context.Context, d *dialect) {
	wanted := prism.VMRef{UUID: uuid.NewString(), Name: newName()}
	if d.sample != nil {
		wanted = prism.VMRef{UUID: d.sample.UUID, Name: d.sample.Name}
	}
	// The VM comes last, where a filter that is cut short loses it.
	var batch []prism.VMRef
	for range prism.BatchSize - 1 {
		batch = append(batch, prism.VMRef{UUID: uuid.NewString(), Name: newName()})
	}
	c.checkFilter(ctx, d, longFilter, func() ([]prism.VM, error) { return d.VMs(ctx, append(batch, wanted)) })
	c.checkFilter(ctx, d, prefixFilter, func() ([]prism.VM, error) { return d.VMsByPrefix(ctx, wanted.Name[:len(wanted.Name)-1]) })
	if d.Version() == v3 {
		c.checkFilter(ctx, d, patternFilter, func() ([]prism.VM, error) { return d.VMs(ctx, []prism.VMRef{{Name: "?" + wanted.Name[1:]}}) })
	}
}

// checkFilter settles an assumption by whether a list has the sample.
func (c *check) checkFilter(ctx context.Context, d *dialect, a *assumption, list func() ([]prism.VM, error)) {
	vms, err := ask(ctx, c, list)
	switch {
	case err != nil:
		// A refusal can quote the filter, which has all but one end of the sample's name.
		if failure, ok := errors.AsType[*prism.Error](err); ok && d.sample != nil {
			failure.Message = strings.ReplaceAll(failure.Message, d.sample.Name[1:len(d.sample.Name)-1], redacted)
		}
		c.settleByError(a, d.Version(), err)
	case d.sample == nil:
		c.settle(a, d.Version(), NotChecked, "the filter is accepted, but there is no VM for it to find")
	case slices.ContainsFunc(vms, func(vm prism.VM) bool { return strings.EqualFold(vm.UUID, d.sample.UUID) }):
		c.settle(a, d.Version(), Holds, "")
	default:
		if now, err := ask(ctx, c, func() (prism.VM, error) { return d.VM(ctx, d.sample.UUID) }); err != nil || now.Name != d.sample.Name {
			c.settle(a, d.Version(), NotChecked, "the VM that the filter was to find has changed")
			return
		}
		c.settle(a, d.Version(), Broken, "the filter did not find a VM that it matches")
	}
}
