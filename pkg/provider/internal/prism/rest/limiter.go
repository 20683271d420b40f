package rest

import (
	"context"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

const (
	// maxPacing is the longest that a request queues under one limit. Beyond it the
	// caller is told when to come back, so that no worker is held up.
	maxPacing = 2 * time.Second
	// pacingStep is how often a queued request looks for a turn that a reply has freed.
	pacingStep = 50 * time.Millisecond
	// maxPeriod is the longest period in a reply's headers that is believed.
	maxPeriod = time.Minute
	// For wantedFor after any other request, those that yield leave one turn in every sparedShare.
	wantedFor   = 2 * time.Second
	sparedShare = 5
)

// Endpoint is a call that Prism limits apart from the others. The zero value has only the overall limit.
type Endpoint struct {
	Name string
	// PerSecond is the limit until a reply states it.
	PerSecond int
}

// Limiter paces the requests of one account: all together, and to each endpoint.
type Limiter struct {
	clock clock.Clock

	mu        sync.Mutex
	overall   window
	endpoints map[string]*window
}

// window allows so many requests in any period, or any number if limit is 0. However
// Prism counts, whether in fixed periods or with a bucket, that stays within its limit.
type window struct {
	limit  int
	period time.Duration
	// open counts the requests that have had no reply, and ended has the times of the others.
	open  int
	ended []time.Time
	// wanted is when a request that does not yield last asked for a turn.
	wanted time.Time

	// Prism has asked for a pause until then, because of cause.
	until time.Time
	cause error
}

// NewLimiter allows perSecond requests a second in all, or any number if that is 0.
func NewLimiter(c clock.Clock, perSecond float64) *Limiter {
	l := &Limiter{clock: c, endpoints: map[string]*window{}}
	if perSecond > 0 {
		l.overall.limit = max(1, int(perSecond))
		l.overall.period = time.Duration(float64(l.overall.limit) / perSecond * float64(time.Second))
	}
	return l
}

// windowOf needs the lock.
func (l *Limiter) windowOf(e Endpoint) *window {
	if l.endpoints[e.Name] == nil {
		l.endpoints[e.Name] = &window{limit: e.PerSecond, period: time.Second}
	}
	return l.endpoints[e.Name]
}

// admit waits for a request's turn. Unless it fails, finish must follow.
func (l *Limiter) admit(ctx context.Context, e Endpoint) *prism.Error {
	// A step such as reading a VM and deleting it would start over for ever if its second request could not wait for one turn.
	for deadline := l.clock.Now().Add(max(maxPacing, l.overall.period)); ; {
		wait, err := l.take(e, prism.Yields(ctx))
		switch {
		case err != nil || wait == 0:
			return err
		case ctx.Err() != nil:
			return &prism.Error{Class: prism.ErrUnavailable, Message: ctx.Err().Error(), Unsent: true}
		case l.clock.Now().Add(wait).After(deadline):
			return &prism.Error{Class: prism.ErrThrottled, RetryAfter: wait, Unsent: true}
		}
		l.clock.Sleep(min(wait, pacingStep))
	}
}

// take takes a turn, or says how long it is at least until the next.
func (l *Limiter) take(e Endpoint, yields bool) (wait time.Duration, _ *prism.Error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	now, own := l.clock.Now(), l.windowOf(e)
	for _, w := range []*window{&l.overall, own} {
		if left := w.until.Sub(now); left > 0 {
			return 0, &prism.Error{Class: w.cause, Message: "Prism Central asked for a pause", RetryAfter: left, Unsent: true}
		}
		limit := w.limit
		if !yields {
			w.wanted = now
		} else if now.Sub(w.wanted) < wantedFor {
			limit -= limit / sparedShare
		}
		wait = max(wait, w.untilFree(now, limit))
	}
	if wait == 0 {
		// The overall limit is ours, and leaves a margin. An endpoint's is Prism's own.
		l.overall.ended = append(l.overall.ended, now)
		own.open++
	}
	return wait, nil
}

func (w *window) untilFree(now time.Time, limit int) time.Duration {
	w.ended = slices.DeleteFunc(w.ended, func(t time.Time) bool { return w.limit == 0 || now.Sub(t) >= w.period })
	switch {
	case w.limit == 0 || w.open+len(w.ended) < limit:
		return 0
	case len(w.ended) == 0:
		return pacingStep
	}
	return w.ended[0].Add(w.period).Sub(now)
}

// finish counts a request from now, the latest that Prism can have counted it
// from, and takes the endpoint's limit from the reply's headers, if any came.
func (l *Limiter) finish(e Endpoint, header http.Header) {
	l.mu.Lock()
	defer l.mu.Unlock()
	w := l.windowOf(e)
	w.open, w.ended = w.open-1, append(w.ended, l.clock.Now())
	limit, err := strconv.Atoi(header.Get("X-Api-Ratelimit-Limit"))
	if err != nil || limit < 1 || e == (Endpoint{}) {
		return
	}
	w.limit = limit
	if seconds, err := strconv.ParseInt(header.Get("X-Api-Ratelimit-Refresh-Period-Seconds"), 10, 32); err == nil && seconds > 0 {
		w.period = min(time.Duration(seconds)*time.Second, maxPeriod)
	}
}

// hold pauses the endpoint if the reply shows that only its limit was reached, and otherwise everything.
func (l *Limiter) hold(e Endpoint, refusal *prism.Error, header http.Header) {
	l.mu.Lock()
	defer l.mu.Unlock()
	w := &l.overall
	left, err := strconv.Atoi(header.Get("X-Ratelimit-Remaining"))
	if refusal.Status == http.StatusTooManyRequests && e != (Endpoint{}) && err == nil && left > 0 {
		w = l.windowOf(e)
	}
	if until := l.clock.Now().Add(refusal.RetryAfter); until.After(w.until) {
		w.until, w.cause = until, refusal.Class
	}
}
