package core

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// A reconcile is several writes, and each brings another. So an object has a
// cooldown afterwards, which lets the cache show them all and one pass answer several
// changes. The cooldown grows with the time taken: a quiet cluster hardly waits.
const (
	cooldownFactor = 3
	maxCooldown    = 500 * time.Millisecond

	// doneLife is longer than any rest.
	doneLife = 2 * maxDrainCooldown

	// No event may come when a failed read would succeed, so retries stay closer than upstream's 1,000 s.
	firstRetry, lastRetry = 5 * time.Millisecond, 15 * time.Second
)

// pacing is what one controller adds to the cooldown. Either function can be nil.
type pacing struct {
	// rest can lengthen a cooldown. It is asked when the request comes up, so a change of the object can end it.
	rest func(reconcile.Request) time.Duration
	// recheck is how soon to reconcile again at the latest, or zero.
	recheck func(reconcile.Request) time.Duration
}

// cooldownQueue hands out no request during its cooldown.
type cooldownQueue struct {
	priorityqueue.PriorityQueue[reconcile.Request]
	pacing
	// started has the time at which each request was handed out, and done has its last reconcile.
	started sync.Map
	done    *cache.Expiring
}

type lastReconcile struct {
	ended    time.Time
	cooldown time.Duration
}

type newQueue = func(string, workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request]

func cooldownQueues(p pacing) newQueue {
	return func(name string, _ workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request] {
		queue := priorityqueue.New(name, func(o *priorityqueue.Opts[reconcile.Request]) {
			o.RateLimiter = workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstRetry, lastRetry)
		})
		return &cooldownQueue{PriorityQueue: queue, pacing: p, done: cache.NewExpiring()}
	}
}

func (q *cooldownQueue) GetWithPriority() (reconcile.Request, int, bool) {
	for {
		request, priority, shutdown := q.PriorityQueue.GetWithPriority()
		if shutdown {
			return request, priority, true
		}
		left := q.cooldownLeft(request)
		if left <= 0 {
			q.started.Store(request, time.Now())
			return request, priority, false
		}
		q.AddWithOpts(priorityqueue.AddOpts{After: left, Priority: &priority}, request)
		q.PriorityQueue.Done(request)
	}
}

func (q *cooldownQueue) cooldownLeft(request reconcile.Request) time.Duration {
	found, ok := q.done.Get(request)
	if !ok {
		return 0
	}
	last := found.(lastReconcile)
	if q.rest != nil {
		last.cooldown = max(last.cooldown, q.rest(request))
	}
	return last.cooldown - time.Since(last.ended)
}

func (q *cooldownQueue) Done(request reconcile.Request) {
	if started, ok := q.started.LoadAndDelete(request); ok {
		q.done.Set(request, lastReconcile{time.Now(), min(cooldownFactor*time.Since(started.(time.Time)), maxCooldown)}, doneLife)
	}
	if q.recheck != nil {
		if after := q.recheck(request); after > 0 {
			q.AddAfter(request, after)
		}
	}
	q.PriorityQueue.Done(request)
}
