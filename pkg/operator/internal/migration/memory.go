package migration

import (
	"sync"
	"time"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
)

// A pass reads every machine, so a large set rests after one, and the next answers many changes. A small set hardly waits.
const (
	restPerMachine = 2 * time.Millisecond
	maxRest        = time.Second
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
func (m *memories) passEnded(s *scope.Scope, err error) {
	switch {
	case s.Handover == nil:
		m.bySubject.Delete(s.ID)
	case err == nil && s.Phase() == bridgev1.PhaseClusterAPI:
		m.of(s.ID).restUntil = time.Now().Add(min(time.Duration(len(s.Machines))*restPerMachine, maxRest))
	}
}
