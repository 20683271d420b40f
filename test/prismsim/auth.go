package prismsim

import (
	"fmt"
	"net/http"
	"time"
)

// Auth says how a request identified itself.
type Auth string

// The ways to authenticate.
const (
	AuthNone     Auth = ""
	AuthPassword Auth = "password"
	AuthSession  Auth = "session"
	AuthAPIKey   Auth = "apiKey"
)

const (
	sessionCookie   = "NTNX_IAM_SESSION"
	sessionLifetime = 15 * time.Minute
	lockoutTime     = 15 * time.Minute
)

type account struct {
	password    string
	failures    int
	lockedUntil time.Time
}

type session struct {
	user    string
	expires time.Time
}

type accounts struct {
	users        map[string]*account
	apiKeys      map[string]bool
	sessions     map[string]session
	logins       int
	failedLogins int
}

func newAccounts() accounts {
	return accounts{users: map[string]*account{}, apiKeys: map[string]bool{}, sessions: map[string]session{}}
}

// AddUser adds an account or changes its password. Its sessions live on.
func (s *Sim) AddUser(name, password string) {
	defer s.enter()()
	s.users[name] = &account{password: password}
}

// AddAPIKey makes a key valid in the X-ntnx-api-key header.
func (s *Sim) AddAPIKey(key string) {
	defer s.enter()()
	s.apiKeys[key] = true
}

// RevokeAPIKey makes a key invalid.
func (s *Sim) RevokeAPIKey(key string) {
	defer s.enter()()
	delete(s.apiKeys, key)
}

// ExpireSessions ends every session.
func (s *Sim) ExpireSessions() {
	defer s.enter()()
	clear(s.sessions)
}

// Logins counts the passwords that were accepted: the load on the directory.
func (s *Sim) Logins() int {
	defer s.enter()()
	return s.logins
}

// FailedLogins counts the passwords and API keys that were refused. An expired
// session is not a failed login.
func (s *Sim) FailedLogins() int {
	defer s.enter()()
	return s.failedLogins
}

// authenticate tries the session first, so that a password sent beside a live
// session costs no login.
func (s *Sim) authenticate(c *call) bool {
	if cookie, err := c.http.Cookie(sessionCookie); err == nil {
		c.Auth = AuthSession
		if ses, ok := s.sessions[cookie.Value]; ok && c.Time.Before(ses.expires) {
			c.user = ses.user
			return true
		}
	}
	if key := c.http.Header.Get("X-Ntnx-Api-Key"); key != "" {
		c.Auth, c.user = AuthAPIKey, "service-account"
		if !s.apiKeys[key] {
			s.failedLogins++
		}
		return s.apiKeys[key]
	}
	name, password, ok := c.http.BasicAuth()
	if !ok {
		return false
	}
	c.Auth, c.user = AuthPassword, name
	if !s.login(name, password, c.Time) {
		s.failedLogins++
		return false
	}
	s.logins++
	token := fmt.Sprintf("session-%x", s.rand.Uint64())
	s.sessions[token] = session{name, c.Time.Add(sessionLifetime)}
	for _, name := range []string{sessionCookie, "NTNX_MERCURY_IAM_SESSION", "NTNX_MERCURY_IAM_REFRESH_TOKEN"} {
		c.header.Add("Set-Cookie", (&http.Cookie{Name: name, Value: token, Path: "/", Secure: true, HttpOnly: true}).String())
	}
	return true
}

func (s *Sim) login(name, password string, now time.Time) bool {
	a := s.users[name]
	switch {
	case a == nil || now.Before(a.lockedUntil):
		return false
	case a.password == password:
		a.failures = 0
		return true
	}
	if a.failures++; a.failures == s.opts.LockoutAfter {
		a.failures, a.lockedUntil = 0, now.Add(lockoutTime)
	}
	return false
}
