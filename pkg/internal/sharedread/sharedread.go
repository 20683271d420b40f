// Package sharedread lets the machines of one scale-down share their reads of the API server.
package sharedread

import (
	"sync"
	"sync/atomic"
	"time"
)

// Of gives one read to all who were waiting for it. None is given a read that
// began before it asked, so each learns what a read of its own would have. The zero value is ready.
type Of[K comparable, V any] struct {
	begun atomic.Uint64
	mu    sync.Mutex
	// value is what the read with that number gave for key.
	number uint64
	key    K
	value  V
}

// Read returns a value that callers must not change. An error is never shared.
func (s *Of[K, V]) Read(key K, read func() (V, error)) (V, error) { return s.ReadAfter(0, key, read) }

// ReadAfter is Read for one that is costly, when more callers are expected: a new read first waits for them.
func (s *Of[K, V]) ReadAfter(wait time.Duration, key K, read func() (V, error)) (V, error) {
	begunBefore := s.begun.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.number > begunBefore && s.key == key {
		return s.value, nil
	}
	time.Sleep(wait)
	number := s.begun.Add(1)
	value, err := read()
	if err == nil {
		s.number, s.key, s.value = number, key, value
	}
	return value, err
}
