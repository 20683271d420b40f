package scope

import "sync"

// InStep remembers, from one pass over a subject to the next, which machines needed no more work.
// Losing it costs only time.
type InStep struct {
	mu sync.Mutex
	// shared is what the work on every machine depended on.
	shared string
	// last is of the pass before, and next of this one.
	last, next map[Versions]bool
}

// Versions is all that the work on one machine depends on, beyond what the whole set shares.
type Versions struct {
	Name string
	// These are resourceVersions.
	Twin, CAPI, Infra, Node string
	// Named means that a rollout asks for the machine by name.
	Named bool
}

// Begin starts a pass. It forgets everything if what the machines share has changed.
func (i *InStep) Begin(shared string) {
	if i.last, i.next = i.next, map[Versions]bool{}; shared != i.shared {
		i.last, i.shared = nil, shared
	}
}

// Had says whether the last pass recorded a machine as it is now.
func (i *InStep) Had(v Versions) bool { return i.last[v] }

// Record notes a machine for the next pass.
func (i *InStep) Record(v Versions) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.next[v] = true
}
