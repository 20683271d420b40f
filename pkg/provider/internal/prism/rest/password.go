package rest

import (
	"errors"
	"time"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

// secondOpinion takes the place of firstLoginRetry when a password that has worked is
// rejected, so that a changed one is confirmed soon, with no more failed logins than otherwise.
const secondOpinion = 5 * time.Second

// VerifyPassword has call make a request under a new login, because a session outlives a change
// of its password. A rejection counts against the ration of logins, and leaves the session in use.
func (c *Client) VerifyPassword(call func(*Client) error) error {
	s := c.session
	if s.credentials.APIKey != "" {
		return nil // Every request presents it.
	}
	s.login.Lock()
	defer s.login.Unlock()
	s.mu.Lock()
	left := s.retryAt.Sub(s.clock.Now())
	s.mu.Unlock()
	if left > 0 {
		return rejected(left)
	}

	trial := NewSession(s.clock, s.credentials)
	err := call(&Client{config: c.config, session: trial})

	s.mu.Lock()
	defer s.mu.Unlock()
	if errors.Is(err, prism.ErrUnauthorized) {
		if s.backOff() == firstLoginRetry {
			s.retryAt = s.clock.Now().Add(secondOpinion)
		}
		return rejected(s.retryAt.Sub(s.clock.Now()))
	}
	if t := trial.current(); t != nil {
		s.ticket = t
	}
	s.recovered = s.recovered || err == nil
	return err
}
