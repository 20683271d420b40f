package rest

import (
	"maps"
	"net/http"
	"strings"
	"sync"
	"time"

	"k8s.io/utils/clock"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

// The waits after a rejected login. Prism locks an account after an unknown number of
// failures in a row, so from the second on each wait is twice the last.
const (
	firstLoginRetry = time.Minute
	laterLoginRetry = 8 * time.Minute
)

const apiKeyHeader = "X-Ntnx-Api-Key"

// Credentials are a user name and password, or an API key.
type Credentials struct {
	Username, Password string
	APIKey             string
}

// String keeps the secrets out of anything that formats the value.
func (Credentials) String() string { return redacted }

// GoString does the same for %#v.
func (Credentials) GoString() string { return redacted }

// Session is the login that every request with the same credentials shares.
type Session struct {
	clock       clock.PassiveClock
	credentials Credentials

	// login is held by the one request that is trying unproven credentials.
	login sync.Mutex

	mu      sync.Mutex
	ticket  *ticket
	retryAt time.Time
	// wait is the one that ends at retryAt, and recovered means that a login has worked since.
	wait      time.Duration
	recovered bool
}

// ticket is the proof of one login. It has no cookies when an API key is used.
type ticket struct{ cookies map[string]string }

// NewSession returns a session that logs in with its first request.
func NewSession(c clock.PassiveClock, credentials Credentials) *Session {
	// This is how Nutanix's own clients take a key from a Secret that has room only for a password.
	if strings.EqualFold(credentials.Username, apiKeyHeader) {
		credentials = Credentials{APIKey: strings.TrimSpace(credentials.Password)}
	}
	return &Session{clock: c, credentials: credentials}
}

// sender makes one attempt at a request, after authorize has set its headers.
type sender func(authorize func(*http.Request)) (*reply, *prism.Error)

// do sends under the current login. If that has expired, it logs in once and sends again.
func (s *Session) do(send sender) (*reply, *prism.Error) {
	if t := s.current(); t != nil {
		if r, err := s.resume(t, send); err != nil || r.status != http.StatusUnauthorized {
			return r, err
		}
	}
	s.login.Lock()
	t := s.current()
	if t == nil {
		defer s.login.Unlock()
		return s.logIn(send)
	}
	s.login.Unlock()

	// Another request logged in while this one queued.
	r, err := s.resume(t, send)
	if err == nil && r.status == http.StatusUnauthorized {
		return nil, &prism.Error{Class: prism.ErrUnavailable, Status: r.status, Message: "a new session was not honoured", Unsent: true}
	}
	return r, err
}

func (s *Session) current() *ticket {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ticket
}

func (s *Session) resume(t *ticket, send sender) (*reply, *prism.Error) {
	r, err := send(func(req *http.Request) {
		if s.credentials.APIKey != "" {
			s.present(req)
			return
		}
		s.mu.Lock()
		defer s.mu.Unlock()
		for name, value := range t.cookies {
			req.AddCookie(&http.Cookie{Name: name, Value: value})
		}
	})
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.status != http.StatusUnauthorized {
		maps.Copy(t.cookies, r.cookies)
	} else if s.ticket == t {
		s.ticket = nil
	}
	return r, nil
}

func (s *Session) logIn(send sender) (*reply, *prism.Error) {
	s.mu.Lock()
	left := s.retryAt.Sub(s.clock.Now())
	s.mu.Unlock()
	if left > 0 {
		return nil, rejected(left)
	}

	r, err := send(s.present)
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.status == http.StatusUnauthorized {
		return nil, rejected(s.backOff())
	}
	s.recovered = s.recovered || r.status < http.StatusBadRequest
	if len(r.cookies) > 0 || s.credentials.APIKey != "" && r.status < http.StatusMultipleChoices {
		s.ticket = &ticket{cookies: r.cookies}
	}
	return r, nil
}

// backOff starts the wait after a rejected login. It needs the lock.
func (s *Session) backOff() time.Duration {
	now := s.clock.Now()
	switch {
	// A directory that fails now and then must not bring a quick retry each time.
	case s.wait == 0, s.recovered && now.Sub(s.retryAt) > 2*laterLoginRetry:
		s.wait = firstLoginRetry
	case s.recovered:
		s.wait = laterLoginRetry
	default:
		s.wait = max(laterLoginRetry, 2*s.wait)
	}
	s.retryAt, s.recovered = now.Add(s.wait), false
	return s.wait
}

func (s *Session) present(req *http.Request) {
	if s.credentials.APIKey != "" {
		req.Header.Set(apiKeyHeader, s.credentials.APIKey)
		return
	}
	req.SetBasicAuth(s.credentials.Username, s.credentials.Password)
}

func rejected(wait time.Duration) *prism.Error {
	return &prism.Error{
		Class:   prism.ErrUnauthorized,
		Message: "correct the Secret; until it changes, logins are rationed so that the account is not locked",
		// Callers that stayed away for hours would let the pool forget the session.
		RetryAfter: min(wait, laterLoginRetry),
	}
}
