package core

import (
	"testing"
	"testing/synctest"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

func TestACooldownIsProportionalAndHoldsUpNoOtherObject(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, q := NewWithT(t), cooldownQueues(pacing{})("", nil).(*cooldownQueue)
		defer q.ShutDown()
		a, b := reconcile.Request{NamespacedName: types.NamespacedName{Name: "a"}}, reconcile.Request{NamespacedName: types.NamespacedName{Name: "b"}}
		next := func(want reconcile.Request) time.Duration {
			start := time.Now()
			got, _, _ := q.GetWithPriority()
			g.Expect(got).To(Equal(want))
			return time.Since(start)
		}
		q.Add(a)
		g.Expect(next(a)).To(BeZero())
		for took, cooldown := range map[time.Duration]time.Duration{10 * time.Millisecond: 30 * time.Millisecond, time.Minute: maxCooldown} {
			time.Sleep(took)
			q.Add(a)
			q.Done(a)
			q.Add(b)
			g.Expect(next(b)).To(BeZero())
			q.Done(b)
			g.Expect(next(a)).To(Equal(cooldown))
		}
	})
}

func TestARecheckComesUnaskedAndARestCanEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rest := time.Duration(0)
		g, q := NewWithT(t), cooldownQueues(pacing{
			rest:    func(reconcile.Request) time.Duration { return rest },
			recheck: func(reconcile.Request) time.Duration { return time.Second },
		})("", nil).(*cooldownQueue)
		defer q.ShutDown()
		next := func() time.Duration {
			start := time.Now()
			got, _, _ := q.GetWithPriority()
			q.Done(got)
			return time.Since(start)
		}
		q.Add(reconcile.Request{})
		g.Expect(next()).To(BeZero())
		g.Expect(next()).To(Equal(time.Second))
		rest = 3 * time.Second
		g.Expect(next()).To(Equal(rest))
		rest = 0
		q.Add(reconcile.Request{})
		g.Expect(next()).To(BeZero())
	})
}
