package account

import "time"

// The shortest and longest slots. Every slot is the shortest doubled some
// number of times, so that their edges coincide.
const (
	FastSlot = 500 * time.Millisecond
	IdleSlot = 128 * FastSlot
)

// Slots cuts time into slots. An answer is fresh for the rest of the slot in
// which it came, so callers that wait for the next slot wake together, and one
// request serves them all.
type Slots struct {
	// Phase shifts every edge, so that clusters which share a Prism Central do not poll it in step.
	Phase time.Duration
}

// StartingAt returns slots that all have an edge at the given time.
func StartingAt(t time.Time) Slots { return Slots{Phase: t.Sub(t.Truncate(IdleSlot))} }

// Start returns the beginning of the current slot of the given length.
func (s Slots) Start(now time.Time, slot time.Duration) time.Time {
	return now.Add(-s.Phase).Truncate(slot).Add(s.Phase)
}

// UntilNext returns the time left in the current slot of the given length.
func (s Slots) UntilNext(now time.Time, slot time.Duration) time.Duration {
	return s.Start(now, slot).Add(slot).Sub(now)
}
