//go:build soak

package bridge_test

import (
	"strings"
	"sync/atomic"
	"testing"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/sandbox"
)

// killer kills the operator after a chosen one of its writes to machines and sets.
type killer struct {
	writes, kills atomic.Int32
	// only is the one write to kill after, counting from 1.
	only atomic.Int32
}

func newKiller(s set) *killer {
	k := &killer{}
	s.c.OnOperatorWrite(s.t, func(w sandbox.Write) bool {
		if !strings.Contains(w.Path, "/namespaces/"+names.MachineNamespace+"/") || !strings.HasPrefix(w.Path, "/apis/") {
			return false
		}
		if k.writes.Add(1) == k.only.Load() {
			k.kills.Add(1)
			return true
		}
		return false
	})
	return k
}

// move hands the set over, and returns how often the operator was killed meanwhile.
func (k *killer) move(s set, target bridgev1.Authority, only int) int {
	s.t.Helper()
	k.writes.Store(0)
	k.kills.Store(0)
	k.only.Store(int32(only))
	defer k.only.Store(0)
	s.untouchedBy(func() {
		s.ask(target)
		s.waitFor(target)
	})
	return int(k.kills.Load())
}

// TestSoakCrashes has a migration and a rollback for each write, with one crash in each.
func TestSoakCrashes(t *testing.T) {
	onBothFeatureSets(t, func(t *testing.T, c *e2e.Cluster) {
		s := newSet(t, c, "killed", 2)
		s.workers(2)
		k := newKiller(s)
		write := 1
		for k.move(s, toCAPI, write)+k.move(s, toMAPI, write) > 0 {
			write++
		}
		t.Logf("crashed after each of the first %d writes in turn", write-1)
		s.grow()
	})
}
