// Package invariants watches a sandbox for any breach of the nine promises that
// capibridge makes, and for any permission that its accounts lack.
//
// The watcher's views of Prism and of each kind lag by different amounts. So
// what looks like a breach is first only a suspicion, which is looked at again
// as the views catch up, and reported if it lasts.
package invariants

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/capibridge/capibridge/test/sandbox"
)

// Invariant is one of the promises.
type Invariant string

// The invariants, and the rule that the shipped RBAC is enough.
const (
	NoVMTouched     Invariant = "invariant 1 (migration and rollback touch no VM)"
	OneAuthority    Invariant = "invariant 2 (one API acts on a machine at any moment)"
	OneVMPerMachine Invariant = "invariant 3 (one VM per Machine, and none left behind)"
	NothingLost     Invariant = "invariant 4 (nothing is lost in silence)"
	MeaningSurvives Invariant = "invariant 5 (the Machine API's meaning survives)"
	NoLeaks         Invariant = "invariant 6 (credentials and user data appear nowhere)"
	AskedFor        Invariant = "invariant 7 (every deleted VM has a cause that someone asked for)"
	NotKnowing      Invariant = "invariant 8 (not knowing is not zero)"
	HonestHealth    Invariant = "invariant 9 (healthy means healthy)"
	Permissions     Invariant = "RBAC (no request is denied)"
)

const (
	period = 500 * time.Millisecond
	// DefaultPatience is how long a suspicion must last, allowing for a very busy machine.
	DefaultPatience = 30 * time.Second
)

// Options configures a Watcher.
type Options struct {
	// Report is told of each breach once. It must not call the Watcher.
	Report func(Invariant, string)
	// Patience is DefaultPatience if zero.
	Patience time.Duration
	// ForeignMachines says that VMs can belong to Machines in another cluster, so none is expected to have one here.
	ForeignMachines bool
}

// Watcher checks the invariants continuously.
type Watcher struct {
	sandbox *sandbox.Sandbox
	options Options
	ctx     context.Context
	stop    func()
	running sync.WaitGroup

	mu         sync.Mutex
	suspicions []suspicion
	reported   map[string]bool
	waived     []waiver
	history    history
	causes     causes
	health     health
	leaks      leakScan
	// audited counts the API requests that have been looked at.
	audited int
}

type suspicion struct {
	invariant Invariant
	since     time.Time
	// check returns nil once the suspicion is dispelled. It runs under the Watcher's lock.
	check func() error
}

type waiver struct {
	invariant Invariant
	text      string
}

// Watch starts watching.
func Watch(s *sandbox.Sandbox, options Options) (*Watcher, error) {
	if options.Patience == 0 {
		options.Patience = DefaultPatience
	}
	ctx, cancel := context.WithCancel(context.Background())
	w := &Watcher{
		sandbox: s, options: options, ctx: ctx, stop: cancel, reported: map[string]bool{},
		history: newHistory(), causes: newCauses(), health: newHealth(), leaks: newLeakScan(),
	}
	if err := w.watchObjects(); err != nil {
		cancel()
		return nil, err
	}
	events := s.Prism.Watch(ctx)
	w.running.Go(func() { w.watchVMs(events) })
	w.running.Go(func() {
		for sleep(ctx, period) {
			w.check()
		}
	})
	return w, nil
}

// Waive ignores breaches of an invariant whose message holds the text, such as
// a machine's name. It is for a test that itself breaks the invariant.
func (w *Watcher) Waive(invariant Invariant, text string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.waived = append(w.waived, waiver{invariant, text})
}

// Close waits until every suspicion is dispelled or reported, and stops watching.
func (w *Watcher) Close() {
	for deadline := time.Now().Add(w.options.Patience + period); w.check() > 0 && time.Now().Before(deadline); {
		time.Sleep(period / 5)
	}
	w.scanMetrics()
	w.stop()
	w.running.Wait()
}

// check returns the number of suspicions that are still open.
func (w *Watcher) check() int {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.readAudit()
	w.scanProcesses()
	w.watchOperator()
	w.suspicions = slices.DeleteFunc(w.suspicions, func(s suspicion) bool {
		err := s.check()
		if err == nil || w.isWaived(s.invariant, err.Error()) {
			return true
		}
		if time.Since(s.since) < w.options.Patience {
			return false
		}
		w.breach(s.invariant, "%v", err)
		return true
	})
	return len(w.suspicions)
}

func (w *Watcher) suspect(invariant Invariant, check func() error) {
	if check() != nil {
		w.suspicions = append(w.suspicions, suspicion{invariant: invariant, since: time.Now(), check: check})
	}
}

func (w *Watcher) breach(invariant Invariant, format string, args ...any) {
	message := fmt.Sprintf(format, args...)
	if !w.reported[message] && !w.isWaived(invariant, message) && w.ctx.Err() == nil {
		w.reported[message] = true
		w.options.Report(invariant, message)
	}
}

func (w *Watcher) isWaived(invariant Invariant, message string) bool {
	return slices.ContainsFunc(w.waived, func(v waiver) bool { return v.invariant == invariant && strings.Contains(message, v.text) })
}

// sleep returns false if the context ended first.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
