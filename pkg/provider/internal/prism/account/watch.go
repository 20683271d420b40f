package account

import (
	"cmp"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

// watchLife is how long an entity is polled for others after its own last use.
const watchLife = 3 * time.Minute

// watched is the last that was heard of one VM or task.
type watched[T any] struct {
	ref  prism.VMRef
	slot time.Duration
	used time.Time

	// asked is when Prism was last asked, and value is nil if it did not show the entity.
	asked time.Time
	value *T
	// err is the answer to asking for the entity directly, if that failed.
	err error
	// direct means that value and err are more than a list's say.
	direct bool
	// final means that value can no longer change.
	final bool
}

func (w *watched[T]) stale(slots Slots, now time.Time) bool {
	if w.err != nil && now.Sub(w.asked) >= errorLife {
		return true
	}
	return !w.final && w.asked.Before(slots.Start(now, w.slot))
}

// watch polls many entities of one kind in batches. Its lock is held during a
// request, so that callers queue for the answer and do not repeat the question.
type watch[T any] struct {
	mu      sync.Mutex
	entries map[string]*watched[T]
	swept   time.Time
	// failure is the last batch's error, shared for errorLife.
	failure  error
	failedAt time.Time
	// busy is read without the lock.
	busy atomic.Pointer[activeCount]
}

// activeCount is how many entities were being polled quickly at some time.
type activeCount struct {
	count int
	at    time.Time
}

// active returns how many entities are being polled quickly.
func (w *watch[T]) active(now time.Time) int {
	if c := w.busy.Load(); c != nil && now.Sub(c.at) < IdleSlot/4 {
		return c.count
	}
	return 0
}

// entry returns the entry for a key, and whether it is new. The lock must be held.
func (w *watch[T]) entry(now time.Time, key string, slot time.Duration) (*watched[T], bool) {
	if now.Sub(w.swept) > watchLife {
		w.swept = now
		for k, e := range w.entries {
			if now.Sub(e.used) > watchLife {
				delete(w.entries, k)
			}
		}
	}
	e, known := w.entries[key]
	if !known {
		if w.entries == nil {
			w.entries = map[string]*watched[T]{}
		}
		e = &watched[T]{}
		w.entries[key] = e
	}
	e.slot, e.used = slot, now
	return e, !known
}

// batch returns first, and as many other stale entries as one request can take.
// It leaves out those whose owners have stopped coming back for them.
func (w *watch[T]) batch(slots Slots, now time.Time, first *watched[T]) []*watched[T] {
	var others []*watched[T]
	busy := &activeCount{at: now}
	for _, e := range w.entries {
		if e.final || now.Sub(e.used) > 2*e.slot+time.Second {
			continue
		}
		if e.slot < IdleSlot {
			busy.count++
		}
		if e != first && e.stale(slots, now) {
			others = append(others, e)
		}
	}
	w.busy.Store(busy)
	slices.SortFunc(others, func(a, b *watched[T]) int {
		return cmp.Or(cmp.Compare(a.slot, b.slot), cmp.Compare(a.ref.Name, b.ref.Name), cmp.Compare(a.ref.UUID, b.ref.UUID))
	})
	return append([]*watched[T]{first}, others[:min(len(others), prism.BatchSize-1)]...)
}

// refresh brings a stale entry up to date from a list, along with others.
func (w *watch[T]) refresh(a *Account, first *watched[T], list func([]prism.VMRef) ([]T, error), is func(prism.VMRef, T) bool) error {
	now := a.Now()
	if w.failure != nil && now.Sub(w.failedAt) < errorLife {
		return w.failure
	}
	batch := w.batch(a.Slots, now, first)
	refs := make([]prism.VMRef, len(batch))
	for i, e := range batch {
		refs[i] = e.ref
	}
	found, err := list(refs)
	// If Prism will not take the filter, everyone falls back on asking directly.
	if err != nil && !isAny(err, prism.ErrInvalid, prism.ErrNotServed, prism.ErrNotFound) {
		w.failure, w.failedAt = err, a.Now()
		return err
	}
	for _, e := range batch {
		e.asked, e.value, e.err, e.direct = a.Now(), nil, nil, false
		if i := slices.IndexFunc(found, func(v T) bool { return is(e.ref, v) }); i >= 0 {
			value := found[i]
			e.value = &value
		}
	}
	return nil
}

func (w *watched[T]) record(now time.Time, value T, err error) {
	w.asked, w.value, w.err, w.direct = now, nil, err, true
	if err == nil {
		w.value = &value
	}
}

func (w *watched[T]) result() (T, error) {
	if w.value == nil {
		var zero T
		return zero, w.err
	}
	return *w.value, nil
}
