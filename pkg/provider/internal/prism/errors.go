package prism

import (
	"errors"
	"fmt"
	"time"
)

// The classes of error, for errors.Is.
var (
	// ErrNotFound: Prism itself says that the entity does not exist. It can be wrong.
	ErrNotFound = errors.New("not found")
	// ErrNotServed: there is no such endpoint. It says nothing about any entity.
	ErrNotServed = errors.New("not served")
	// ErrInvalid: the request is wrong, and repeating it will not help.
	ErrInvalid = errors.New("refused")
	// ErrConflict: the entity changed or is busy. Read it again.
	ErrConflict = errors.New("conflict")
	// ErrThrottled: wait for RetryAfter.
	ErrThrottled = errors.New("too many requests")
	// ErrUnauthorized: the credentials were rejected.
	ErrUnauthorized = errors.New("credentials rejected")
	// ErrForbidden: the account lacks a permission.
	ErrForbidden = errors.New("permission denied")
	// ErrUntrusted: the server's certificate failed verification.
	ErrUntrusted = errors.New("certificate not trusted")
	// ErrUnavailable: no usable answer came. A write may still have happened.
	ErrUnavailable = errors.New("no usable answer")
)

// Error is a failed call. Its text holds no credentials or user data.
type Error struct {
	Class error
	// Operation is the call, such as "create VM".
	Operation string
	// Status is the HTTP status, or 0 if there was no reply.
	Status  int
	Message string
	// RetryAfter is how long a retry is pointless for.
	RetryAfter time.Duration
	// Unsent means that the request never left.
	Unsent bool
}

func (e *Error) Error() string {
	text := e.Class.Error()
	if e.Operation != "" {
		text = e.Operation + ": " + text
	}
	if e.Status != 0 {
		text += fmt.Sprintf(" (HTTP %d)", e.Status)
	}
	if e.Message != "" {
		text += ": " + e.Message
	}
	return text
}

func (e *Error) Unwrap() error { return e.Class }

// HadNoEffect reports whether a failed write is certain to have changed nothing.
func HadNoEffect(err error) bool {
	var e *Error
	return errors.As(err, &e) && (e.Unsent || !errors.Is(e, ErrUnavailable))
}
