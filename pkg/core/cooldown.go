package core

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/util/workqueue"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/capibridge/capibridge/pkg/internal/deletion"
)

// A reconcile is several writes, and each brings another. So an object has a
// cooldown afterwards, which lets the cache show them all and one pass answer several
// changes. The cooldown grows with the time taken: a quiet cluster hardly waits.
const (
	cooldownFactor = 3
	maxCooldown    = 500 * time.Millisecond

	// A drain that is held waits for this share of the time that it has taken so far.
	drainCooldownDivisor = 10
	maxDrainCooldown     = 10 * time.Second

	// No event may come when a failed read would succeed, so retries stay closer than upstream's 1,000 s.
	firstRetry, lastRetry = 5 * time.Millisecond, 15 * time.Second
)

// drainCooldown spaces out the tries of a held drain, each of which lists and evicts pods.
func drainCooldown(ctx context.Context, cached client.Reader, request reconcile.Request) time.Duration {
	machine := &clusterv1.Machine{}
	if cached.Get(ctx, request.NamespacedName, machine, client.UnsafeDisableDeepCopy) != nil {
		return 0
	}
	started := deletion.DrainStart(machine)
	if started.IsZero() || deletion.Step(machine) != clusterv1.MachineDeletingDrainingNodeReason || drained(machine) {
		return 0
	}
	return min(time.Since(started)/drainCooldownDivisor, maxDrainCooldown)
}

// cooldownQueue hands out no request during its cooldown.
type cooldownQueue struct {
	priorityqueue.PriorityQueue[reconcile.Request]
	// started has the time at which each request was handed out, and coolingDown the time at which its cooldown ends.
	started     sync.Map
	coolingDown *cache.Expiring
	// minCooldown, if set, can lengthen a request's cooldown.
	minCooldown func(reconcile.Request) time.Duration
}

type newQueue = func(string, workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request]

func cooldownQueues(minCooldown func(reconcile.Request) time.Duration) newQueue {
	return func(name string, _ workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request] {
		queue := priorityqueue.New(name, func(o *priorityqueue.Opts[reconcile.Request]) {
			o.RateLimiter = workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstRetry, lastRetry)
		})
		return &cooldownQueue{PriorityQueue: queue, coolingDown: cache.NewExpiring(), minCooldown: minCooldown}
	}
}

func (q *cooldownQueue) GetWithPriority() (reconcile.Request, int, bool) {
	for {
		request, priority, shutdown := q.PriorityQueue.GetWithPriority()
		until, coolingDown := q.coolingDown.Get(request)
		if shutdown || !coolingDown {
			q.started.Store(request, time.Now())
			return request, priority, shutdown
		}
		q.AddWithOpts(priorityqueue.AddOpts{After: time.Until(until.(time.Time)), Priority: &priority}, request)
		q.PriorityQueue.Done(request)
	}
}

func (q *cooldownQueue) Done(request reconcile.Request) {
	if started, ok := q.started.LoadAndDelete(request); ok {
		cooldown := min(cooldownFactor*time.Since(started.(time.Time)), maxCooldown)
		if q.minCooldown != nil {
			cooldown = max(cooldown, q.minCooldown(request))
		}
		q.coolingDown.Set(request, time.Now().Add(cooldown), cooldown)
	}
	q.PriorityQueue.Done(request)
}
