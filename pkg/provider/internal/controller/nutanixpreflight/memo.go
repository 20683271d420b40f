package nutanixpreflight

import (
	"maps"
	"sync"
	"time"

	"k8s.io/utils/clock"
)

// unusedLife is how long a result that nobody asks for is kept.
const unusedLife = 5 * time.Minute

// memo shares a check's result among the preflights that need it. It is safe for concurrent use.
type memo[K comparable] struct {
	mu      sync.Mutex
	results map[K]*result
}

type result struct {
	// used is guarded by the memo's lock.
	used time.Time

	// mu is held during a check, so that callers queue for its result and do not repeat it.
	mu      sync.Mutex
	err     error
	expires time.Time
}

// get returns the result for a key, from a new check if the last one's life is over.
func (m *memo[K]) get(c clock.PassiveClock, key K, check func() (life time.Duration, _ error)) error {
	r := m.entry(c.Now(), key)
	r.mu.Lock()
	defer r.mu.Unlock()
	if !c.Now().Before(r.expires) {
		life, err := check()
		r.err, r.expires = err, c.Now().Add(life)
	}
	return r.err
}

func (m *memo[K]) entry(now time.Time, key K) *result {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.results == nil {
		m.results = map[K]*result{}
	}
	if m.results[key] == nil {
		maps.DeleteFunc(m.results, func(_ K, r *result) bool { return now.Sub(r.used) > unusedLife })
		m.results[key] = &result{}
	}
	m.results[key].used = now
	return m.results[key]
}
