package bridge_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/sandbox"
)

// killer kills the operator after those of its writes to machines and sets that it is told to.
type killer struct {
	writes, kills atomic.Int32
	// only is the one write to kill after, counting from 1. At 0 it is all of them, and below that none.
	only atomic.Int32
}

func newKiller(s set) *killer {
	k := &killer{}
	k.only.Store(-1)
	s.c.OnOperatorWrite(s.t, func(w sandbox.Write) bool {
		if !strings.Contains(w.Path, "/namespaces/"+names.MachineNamespace+"/") || !strings.HasPrefix(w.Path, "/apis/") {
			return false
		}
		n, only := k.writes.Add(1), k.only.Load()
		if only == 0 || only == n {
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
	defer k.only.Store(-1)
	s.untouchedBy(func() {
		s.ask(target)
		// Each restart is progress, so each gets the full time.
		for seen := int32(-1); s.handover().Spec.Phase.Authority() != target; {
			s.eventually("the operator goes on", func() error {
				if k.kills.Load() == seen && s.handover().Spec.Phase.Authority() != target {
					return fmt.Errorf("stuck: %v", s.handover().Status.Conditions)
				}
				return nil
			})
			seen = k.kills.Load()
		}
		s.waitFor(target)
	})
	return int(k.kills.Load())
}

// Every write is the last of its process, so every state that a crash can leave is started from.
func killedAfterEveryWrite(t *testing.T, c *e2e.Cluster) {
	s := newSet(t, c, "killed", 1)
	s.workers(1)
	k := newKiller(s)
	migration := k.move(s, toCAPI, 0)
	// The machine to give back is one that Cluster API made.
	s.oc("delete", "machine", s.workers(1)[0])
	s.workers(1)
	rollback := k.move(s, toMAPI, 0)
	t.Logf("killed %d times in the migration, and %d in the rollback", migration, rollback)
	if migration < 10 || rollback < 10 {
		t.Error("that is too few for every write")
	}
	s.grow()
}
