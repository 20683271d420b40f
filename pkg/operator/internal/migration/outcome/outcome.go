// Package outcome says how a step of the bridge ends, other than done or failed.
package outcome

import (
	"errors"
	"fmt"
	"time"

	"github.com/capibridge/capibridge/pkg/internal/summary"
)

// ErrReload asks for the pass to start again, on reads from the API server.
var ErrReload = errors.New("the objects must be read again")

// The reasons for a wait.
const (
	Fence      = "WaitingForFence"
	Pause      = "WaitingForPause"
	Machines   = "WaitingForMachines"
	ClusterAPI = "WaitingForClusterAPI"
	Restore    = "WaitingForRestore"
	Deleting   = "Deleting"
)

const (
	// Retry is how soon a wait is looked at again, should no event come.
	Retry = 2 * time.Second
	// soon is for what no event reports, such as the API server seeing a changed Handover.
	soon = 200 * time.Millisecond
)

// Wait is the outcome of a step that cannot go on yet. It becomes the Progressing condition.
type Wait struct {
	Reason, Message string
	After           time.Duration
}

func (w *Wait) Error() string { return w.Message }

// WaitFor waits for something that an event will report.
func WaitFor(reason, format string, args ...any) error {
	return &Wait{Reason: reason, Message: fmt.Sprintf(format, args...), After: Retry}
}

// WaitBriefly waits for something that takes a moment, and that no event reports.
func WaitBriefly(reason, format string, args ...any) error {
	return &Wait{Reason: reason, Message: fmt.Sprintf(format, args...), After: soon}
}

// WaitForEach waits on a list of obstacles, unless it is empty.
func WaitForEach(reason string, obstacles []string) error {
	if len(obstacles) == 0 {
		return nil
	}
	return WaitFor(reason, "%s", Summarize(obstacles))
}

// Summarize keeps a message short however many machines it is about.
func Summarize(items []string) string { return summary.Join(items, "; ") }

// StaleError is a write that failed because its object has changed, come or gone since it was read.
type StaleError struct{ Err error }

func (e *StaleError) Error() string { return e.Err.Error() }
func (e *StaleError) Unwrap() error { return e.Err }

// Stale says whether an error is a StaleError.
func Stale(err error) bool {
	_, stale := errors.AsType[*StaleError](err)
	return stale
}
