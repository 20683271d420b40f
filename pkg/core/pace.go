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

// A reconcile is several writes, and each brings another. So an object rests
// afterwards, which lets the cache show them all and one pass answer several
// changes. The rest grows with the time taken: a quiet cluster hardly waits.
const (
	restFactor  = 3
	longestRest = 500 * time.Millisecond

	// A drain that is held rests for this share of the time that it has taken so far.
	drainRestDivisor = 10
	longestDrainRest = 10 * time.Second

	// No event may come when a failed read would succeed, so retries stay closer than upstream's 1,000 s.
	firstRetry, lastRetry = 5 * time.Millisecond, 15 * time.Second
)

// drainRest spaces out the tries of a held drain, each of which lists and evicts pods.
func drainRest(ctx context.Context, cached client.Reader, request reconcile.Request) time.Duration {
	machine := &clusterv1.Machine{}
	if cached.Get(ctx, request.NamespacedName, machine, client.UnsafeDisableDeepCopy) != nil {
		return 0
	}
	started := deletion.DrainStart(machine)
	if started.IsZero() || deletion.Step(machine) != clusterv1.MachineDeletingDrainingNodeReason || drained(machine) {
		return 0
	}
	return min(time.Since(started)/drainRestDivisor, longestDrainRest)
}

// pacedQueue hands out no request during its rest.
type pacedQueue struct {
	priorityqueue.PriorityQueue[reconcile.Request]
	// started has the time at which each request was handed out, and resting the time at which its rest ends.
	started sync.Map
	resting *cache.Expiring
	// leastRest, if set, can lengthen a request's rest.
	leastRest func(reconcile.Request) time.Duration
}

type newQueue = func(string, workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request]

func pacedQueues(leastRest func(reconcile.Request) time.Duration) newQueue {
	return func(name string, _ workqueue.TypedRateLimiter[reconcile.Request]) workqueue.TypedRateLimitingInterface[reconcile.Request] {
		queue := priorityqueue.New(name, func(o *priorityqueue.Opts[reconcile.Request]) {
			o.RateLimiter = workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](firstRetry, lastRetry)
		})
		return &pacedQueue{PriorityQueue: queue, resting: cache.NewExpiring(), leastRest: leastRest}
	}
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
		if q.leastRest != nil {
			rest = max(rest, q.leastRest(request))
		}
		q.resting.Set(request, time.Now().Add(rest), rest)
	}
	q.PriorityQueue.Done(request)
}
