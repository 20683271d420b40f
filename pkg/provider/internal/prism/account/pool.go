// Package account holds everything that the machines of one Prism account
// share: the session, the choice of dialect, look-ups and polling. It runs
// nothing in the background. Whoever finds a shared answer stale refreshes it
// for everyone.
package account

import (
	"net"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/rest"
)

// idleLife is how long anything unused is kept. It outlasts the RetryAfter of a rejected login.
const idleLife = 30 * time.Minute

// Config says how to reach a Prism Central.
type Config struct {
	Address     string
	Port        int32
	Credentials rest.Credentials
	// TrustBundle is PEM, trusted beside the system's authorities.
	TrustBundle string
	Insecure    bool
	// API forces a dialect. The zero value detects one.
	API prism.Version
}

// Options apply to every account in a Pool. Only Clock is required.
type Options struct {
	Clock     clock.Clock
	Slots     Slots
	UserAgent string
	// RequestsPerSecond limits each account. 0 is no limit.
	RequestsPerSecond float64
	Proxy             func(*http.Request) (*url.URL, error)
	// Transport replaces the network.
	Transport http.RoundTripper
	Observe   rest.Observer
}

// Pool hands out one Account for each Config.
type Pool struct {
	options Options

	mu       sync.Mutex
	accounts expiringMap[Config, *Account]
	// A change of trust bundle or dialect keeps the session, and with it the
	// count of failed logins. A change of password keeps the limiter.
	sessions expiringMap[identity, *rest.Session]
	limiters expiringMap[identity, *rest.Limiter]
}

type identity struct {
	host        string
	credentials rest.Credentials
}

// NewPool returns an empty pool.
func NewPool(options Options) *Pool { return &Pool{options: options} }

// UntilIdlePoll returns the time until everything that is settled is looked at again.
func (p *Pool) UntilIdlePoll() time.Duration {
	return p.options.Slots.UntilNext(p.options.Clock.Now(), IdleSlot)
}

// Get returns the account. It makes no request.
func (p *Pool) Get(config Config) (*Account, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	o := p.options
	now := o.Clock.Now()

	login := identity{net.JoinHostPort(config.Address, strconv.Itoa(int(config.Port))), config.Credentials}
	user := login
	user.credentials.Password = ""
	session, _ := p.sessions.get(now, login, func() (*rest.Session, error) {
		return rest.NewSession(o.Clock, config.Credentials), nil
	})
	limiter, _ := p.limiters.get(now, user, func() (*rest.Limiter, error) {
		return rest.NewLimiter(o.Clock, o.RequestsPerSecond), nil
	})
	return p.accounts.get(now, config, func() (*Account, error) {
		transport := o.Transport
		if transport == nil {
			var err error
			if transport, err = rest.NewTransport([]byte(config.TrustBundle), config.Insecure, o.Proxy); err != nil {
				return nil, err
			}
		}
		client := rest.New(rest.Config{
			Host: login.host, UserAgent: o.UserAgent, Transport: transport,
			Session: session, Limiter: limiter, Observe: o.Observe,
		})
		return newAccount(client, config.API, o.Clock, o.Slots), nil
	})
}

// expiringMap is a map that drops idle entries whenever it gains one. It has no lock of its own.
type expiringMap[K comparable, V any] struct{ items map[K]*expiringEntry[V] }

type expiringEntry[V any] struct {
	value V
	used  time.Time
}

func (m *expiringMap[K, V]) get(now time.Time, key K, create func() (V, error)) (V, error) {
	if item, ok := m.items[key]; ok {
		item.used = now
		return item.value, nil
	}
	value, err := create()
	if err != nil {
		return value, err
	}
	if m.items == nil {
		m.items = map[K]*expiringEntry[V]{}
	}
	for k, item := range m.items {
		if now.Sub(item.used) > idleLife {
			delete(m.items, k)
		}
	}
	m.items[key] = &expiringEntry[V]{value, now}
	return value, nil
}
