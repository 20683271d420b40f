package migration

import (
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/capibridge/capibridge/pkg/internal/summary"
)

// errReload asks for the pass to start again on uncached reads.
var errReload = errors.New("reload")

// waiting is the outcome of a step that cannot go on yet. It becomes the
// Progressing condition.
type waiting struct {
	reason, message string
	after           time.Duration
}

func (w *waiting) Error() string { return w.message }

func waitFor(reason, format string, args ...any) error {
	return &waiting{reason: reason, message: fmt.Sprintf(format, args...), after: retry}
}

// waitForEach waits on a list of obstacles, unless it is empty.
func waitForEach(reason string, obstacles []string) error {
	if len(obstacles) == 0 {
		return nil
	}
	return waitFor(reason, "%s", summarize(obstacles))
}

// The reasons for a wait.
const (
	reasonFence      = "WaitingForFence"
	reasonPause      = "WaitingForPause"
	reasonMachines   = "WaitingForMachines"
	reasonClusterAPI = "WaitingForClusterAPI"
	reasonDeleting   = "Deleting"
	reasonNoFront    = "MachineSetMissing"
)

// summarize keeps a message short however many machines it is about.
func summarize(items []string) string {
	return summary.Join(items, "; ")
}

// stale says whether a write failed because the world has moved on since it was read.
func stale(err error) bool {
	var gone *goneError
	return apierrors.IsConflict(err) || errors.As(err, &gone)
}

// goneError is a patch of an object that has since been deleted.
type goneError struct{ error }
