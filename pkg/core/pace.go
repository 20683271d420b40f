package core

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// A reconcile is several writes, and each brings another. So an object rests
// afterwards, which lets the cache show them all and one pass answer several
// changes. The rest grows with the time taken: a quiet cluster hardly waits.
const (
	restFactor  = 3
	longestRest = 500 * time.Millisecond
)

// pacedQueue hands out no request during its rest.
type pacedQueue struct {
	priorityqueue.PriorityQueue[reconcile.Request]
	// started has the time at which each request was handed out, and resting the time at which its rest ends.
	started sync.Map
	resting *cache.Expiring
}

func newPacedQueue(name string, limiter workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request] {
	queue := priorityqueue.New(name, func(o *priorityqueue.Opts[reconcile.Request]) { o.RateLimiter = limiter })
	return &pacedQueue{PriorityQueue: queue, resting: cache.NewExpiring()}
}

func (q *pacedQueue) GetWithPriority() (reconcile.Request, int, bool) {
	for {
		request, priority, shutdown := q.PriorityQueue.GetWithPriority()
		until, resting := q.resting.Get(request)
		if shutdown || !resting {
			q.started.Store(request, time.Now())
			return request, priority, shutdown
		}
		q.AddWithOpts(priorityqueue.AddOpts{After: time.Until(until.(time.Time)), Priority: &priority}, request)
		q.PriorityQueue.Done(request)
	}
}

func (q *pacedQueue) Done(request reconcile.Request) {
	if started, ok := q.started.LoadAndDelete(request); ok {
		rest := min(restFactor*time.Since(started.(time.Time)), longestRest)
		q.resting.Set(request, time.Now().Add(rest), rest)
	}
	q.PriorityQueue.Done(request)
}
