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
		g, q := NewWithT(t), cooldownQueues(nil)("", nil).(*cooldownQueue)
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
