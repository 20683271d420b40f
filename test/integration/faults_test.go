package integration_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

// Every write is the last of its process, so every state that a crash can leave is started from.
func crashAfterEveryWrite(t *testing.T, c *cluster) {
	s := newSet(t, c, "crashed", 2)
	moveCrashing := func(target bridgev1.Authority) (crashes int) {
		t.Helper()
		defer c.operator.inject(t, func(r *http.Request) fault {
			if isWrite(r) {
				return crashAfter
			}
			return noFault
		})()
		before := c.operator.crashCount()
		s.untouchedBy(func() {
			s.ask(target)
			// Each crash is progress, so each gets the full time.
			for s.handover().Spec.Phase.Authority() != target {
				seen := c.operator.crashCount()
				s.eventually("the operator goes on", func() error {
					if c.operator.crashCount() == seen && s.handover().Spec.Phase.Authority() != target {
						return fmt.Errorf("it is stuck: %v", s.handover().Status.Conditions)
					}
					return nil
				})
			}
			s.waitFor(target)
		})
		return c.operator.crashCount() - before
	}
	migration := moveCrashing(toCAPI)
	// Of the two machines to give back, one is Cluster API's own.
	s.replace(s.workers(2)[0])
	rollback := moveCrashing(toMAPI)
	t.Logf("crashed %d times in the migration, and %d in the rollback", migration, rollback)
	if migration < 20 || rollback < 20 {
		t.Error("that is too few for every write")
	}
	s.grow()
}

// replace deletes a twin, and waits for the machine that takes its place.
func (s set) replace(name string) {
	s.t.Helper()
	s.must(s.c.client.Delete(background, &mapiv1beta1.Machine{ObjectMeta: named(name)}))
	s.workers(int(*s.mapiSet().Spec.Replicas))
}

// A read fails, a write fails, or a write takes effect and its reply is lost.
func requestsFailAtRandom(t *testing.T, c *cluster) {
	s := newSet(t, c, "flaky", 2)
	random := rand.New(rand.NewPCG(1, 0))
	var failures atomic.Int32
	c.operator.inject(t, func(r *http.Request) fault {
		// A pass makes a dozen reads and few writes, so this fails about every other pass.
		oneIn := 40
		if isWrite(r) {
			oneIn = 5
		}
		if !strings.Contains(r.URL.Path, "/namespaces/"+names.MachineNamespace+"/") || random.IntN(oneIn) > 0 {
			return noFault
		}
		failures.Add(1)
		return []fault{failBefore, failAfter}[random.IntN(2)]
	})

	s.moveTo(toCAPI)
	workers := s.workers(2)
	marked := s.grow()
	s.must(s.patch(&mapiv1beta1.Machine{ObjectMeta: named(marked)}, `{"metadata":{"annotations":{"`+names.MAPIDeleteAnnotation+`":"true"}}}`))
	s.scale(2)
	s.must(is("survivors", s.workers(2), workers))
	s.replace(workers[0])
	s.moveTo(toMAPI)
	s.must(is("the machines that went", without(workers, s.workers(2)...), workers[:1]))
	if failures.Load() < 10 {
		t.Errorf("only %d requests failed", failures.Load())
	}
}
