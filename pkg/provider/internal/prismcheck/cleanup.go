package prismcheck

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

// deleteTimeout is how long a deletion that keeps failing is tried for.
const deleteTimeout = 2 * time.Minute

// cleanUp deletes what each attempt made, and reports whatever may be left. Its context must outlast an interrupt.
func (t *trial) cleanUp(ctx context.Context) {
	fmt.Fprintln(t.Progress, "Cleaning up.")
	for _, a := range t.attempts {
		t.find(ctx, a)
	}
	for _, a := range t.attempts {
		switch {
		case a.madeNothing:
		case a.vm == nil:
			t.leftBehind("A VM named %s may have been made (%s). Look for it in Prism Central, and delete it.", a.spec.Name, t.clean(a.failure().Error()))
		default:
			if err := t.delete(ctx, a); err != nil {
				t.leftBehind("The VM %s (%s) was not deleted (%s). Delete it in Prism Central.", a.spec.Name, printable(a.vm.UUID), t.clean(err.Error()))
			} else {
				t.deleted++
			}
		}
	}
}

// leftBehind does not clean the whole text, which would spoil the VM's name for a user called capibridge.
func (t *trial) leftBehind(format string, args ...any) {
	t.unfinished = append(t.unfinished, fmt.Sprintf(format, args...))
}

// delete tries the API that made the VM, and after a denial the other.
func (t *trial) delete(ctx context.Context, a *attempt) error {
	err := t.deleteThrough(ctx, a.api, a)
	for _, api := range t.apis {
		if api.Version() != a.api.Version() && errors.Is(err, prism.ErrForbidden) {
			err = t.deleteThrough(ctx, api, a)
		}
	}
	return err
}

func (t *trial) deleteThrough(ctx context.Context, api prism.API, a *attempt) (err error) {
	// "Not found" proves nothing by itself. It does once a delete may have arrived.
	mayHaveArrived := false
	remove := func(ctx context.Context, vm prism.VM) (string, error) {
		task, err := api.DeleteVM(ctx, vm)
		t.permit(forAPI(api.Version(), deleteVMV3, deleteVMV4), api.Version(), err)
		mayHaveArrived = mayHaveArrived || !prism.HadNoEffect(err)
		return task, err
	}
	t.poll(ctx, t.Clock.Now().Add(deleteTimeout), func() bool {
		if err = t.change(ctx, api, a, remove); mayHaveArrived && errors.Is(err, prism.ErrNotFound) {
			err = nil
		}
		return err == nil || isAny(err, prism.ErrForbidden, errNotOurs) || !t.sleep(ctx, 4*pollInterval)
	})
	return err
}
