package rest

import (
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/test/prismsim"
)

func get(t *testing.T, c *Client, path string, perSecond int) error {
	_, err := c.Do(t.Context(), Request{
		Method: http.MethodGet, Path: path, Endpoint: Endpoint{path, perSecond}, Explain: func([]byte) (string, bool) { return "", false },
	})
	return err
}

const (
	vms   = "/api/vmm/v4.0/ahv/config/vms"
	tasks = "/api/prism/v4.0/config/tasks"
)

func TestAnEndpointsLimitIsLearntFromReplies(t *testing.T) {
	for _, guess := range []int{2, 100} {
		g, now := NewWithT(t), clocktesting.NewFakeClock(time.Now())
		sim := prismsim.New(prismsim.Options{Now: now.Now, Size: prismsim.XLarge})
		client, start := newClient("prism.invalid", sim.Transport(), now, admin), now.Now()
		for range 3 * 7 {
			g.Expect(get(t, client, vms, guess)).To(Succeed())
		}
		g.Expect(now.Since(start)).To(Equal(2 * time.Second))
	}
}

func TestA429HoldsOnlyWhatRanOut(t *testing.T) {
	for overall, othersGoOn := range map[int]bool{30: true, 2: false} {
		g, now := NewWithT(t), clocktesting.NewFakeClock(time.Now())
		sim := prismsim.New(prismsim.Options{Now: now.Now, Size: prismsim.XSmall, RateLimit: overall})
		someoneElse, client := newClient("prism.invalid", sim.Transport(), now, admin), newClient("prism.invalid", sim.Transport(), now, admin)
		for range 2 {
			g.Expect(get(t, someoneElse, vms, 2)).To(Succeed())
		}
		for range 2 {
			g.Expect(get(t, client, vms, 2)).To(MatchError(prism.ErrThrottled))
		}
		g.Expect(sim.RequestCount()).To(Equal(3))
		g.Expect(get(t, client, tasks, 6) == nil).To(Equal(othersGoOn))
		g.Expect(sim.RequestCount() > 3).To(Equal(othersGoOn))
	}
}

func TestTheWaitAfterARejectedLoginKeepsGrowing(t *testing.T) {
	g, now := NewWithT(t), clocktesting.NewFakeClock(time.Now())
	sim := prismsim.New(prismsim.Options{Now: now.Now})
	client, start := newClient("prism.invalid", sim.Transport(), now, Credentials{Username: prismsim.Username, Password: "wrong"}), now.Now()
	for range 24 * 60 {
		g.Expect(whoAmI(t.Context(), client)).To(MatchError(prism.ErrUnauthorized))
		now.Step(time.Minute)
	}
	var minutes []int
	for _, r := range sim.Requests() {
		minutes = append(minutes, int(r.Time.Sub(start).Minutes()))
	}
	g.Expect(minutes).To(Equal([]int{0, 1, 9, 25, 57, 121, 249, 505, 1017}))
}

func TestDeletionsLeaveAShareOnlyWhileOthersWantIt(t *testing.T) {
	g, now := NewWithT(t), clocktesting.NewFakeClock(time.Now())
	l, read := NewLimiter(now, 25), Endpoint{"get VM", 10}
	takeAll := func(yields bool) (turns int) {
		for ; ; turns++ {
			if wait, _ := l.take(read, yields); wait > 0 {
				return turns
			}
			l.finish(read, nil)
		}
	}
	g.Expect(takeAll(true)).To(Equal(10))
	g.Expect(takeAll(false)).To(BeZero())
	now.Step(time.Second)
	g.Expect(takeAll(true)).To(Equal(8))
	g.Expect(takeAll(false)).To(Equal(2))
	now.Step(wantedFor)
	g.Expect(takeAll(true)).To(Equal(10))
}
