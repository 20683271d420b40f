package migration

import (
	"sync"
	"time"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

const (
	// A pass reads every machine, so a large set rests after one, and the next answers many changes. A small set hardly waits.
	restPerMachine = 2 * time.Millisecond
	// restPerDeletion is added after a pass that read from the API server, as each step of a deletion needs one.
	restPerDeletion = 50 * time.Millisecond
	// restPerNewMachine lets core and the provider ask for a scale-up's VMs before the twins are made.
	restPerNewMachine = 50 * time.Millisecond
	maxRest           = time.Second
)

// memory is what is kept of a subject between its passes, which never overlap. No decision depends on it.
type memory struct {
	inStep    scope.InStep
	restUntil time.Time
}

type memories struct{ bySubject sync.Map }

func (m *memories) of(id bridgev1.Subject) *memory {
	known, _ := m.bySubject.LoadOrStore(id, &memory{})
	return known.(*memory)
}

// passEnded starts the rest, unless a handover is under way or the pass has failed, which has a backoff of its own.
// machines is how many the pass began with.
func (m *memories) passEnded(s *scope.Scope, machines int, err error) {
	switch {
	case s.Handover == nil:
		m.bySubject.Delete(s.ID)
	case err == nil && s.Phase() == bridgev1.PhaseClusterAPI:
		m.of(s.ID).restUntil = time.Now().Add(restAfter(s.Snapshot, machines))
	}
}

func restAfter(s *snapshot.Snapshot, machines int) time.Duration {
	rest := time.Duration(machines) * restPerMachine
	if s.Live {
		rest += time.Duration(machines-len(s.Living())) * restPerDeletion
	}
	if short := decide.Shortfall(s); short > 1 {
		rest += time.Duration(short) * restPerNewMachine
	}
	return min(rest, maxRest)
}
