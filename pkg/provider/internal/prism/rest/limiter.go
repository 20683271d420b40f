package rest

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
	"k8s.io/utils/clock"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

// maxPacing is the longest that a request queues for its turn. Beyond it the
// caller is told when to come back, so that no worker is held up.
const maxPacing = time.Second

// Limiter paces the requests of one account, and holds them all back after a Retry-After.
type Limiter struct {
	clock  clock.PassiveClock
	bucket *rate.Limiter

	mu    sync.Mutex
	until time.Time
	cause error
}

// NewLimiter allows perSecond requests a second, or any number if that is 0.
func NewLimiter(c clock.PassiveClock, perSecond float64) *Limiter {
	limit := rate.Inf
	if perSecond > 0 {
		limit = rate.Limit(perSecond)
	}
	return &Limiter{clock: c, bucket: rate.NewLimiter(limit, max(1, int(perSecond/2)))}
}

func (l *Limiter) admit(ctx context.Context) *prism.Error {
	if err := l.held(); err != nil {
		return err
	}
	turn := l.bucket.Reserve()
	delay := turn.Delay()
	if delay == 0 {
		return nil
	}
	if delay > maxPacing {
		turn.Cancel()
		return &prism.Error{Class: prism.ErrThrottled, RetryAfter: delay, Unsent: true}
	}
	timer := time.NewTimer(delay)
	defer timer.Stop()
	select {
	case <-ctx.Done():
		return &prism.Error{Class: prism.ErrUnavailable, Message: ctx.Err().Error(), Unsent: true}
	case <-timer.C:
		return l.held()
	}
}

func (l *Limiter) held() *prism.Error {
	l.mu.Lock()
	defer l.mu.Unlock()
	if left := l.until.Sub(l.clock.Now()); left > 0 {
		return &prism.Error{Class: l.cause, Message: "Prism Central asked for a pause", RetryAfter: left, Unsent: true}
	}
	return nil
}

func (l *Limiter) hold(cause error, d time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if until := l.clock.Now().Add(d); until.After(l.until) {
		l.until, l.cause = until, cause
	}
}
