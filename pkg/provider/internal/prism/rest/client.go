// Package rest is the HTTP layer under both Prism dialects: one session and one
// limiter for an account, bounded replies, and errors classed once.
package rest

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/go-logr/logr"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

const (
	requestTimeout    = 30 * time.Second
	maxReplyBytes     = 32 << 20
	defaultRetryAfter = time.Second
	maxRetryAfter     = 15 * time.Minute
)

// Observer is told of every request. The status is 0 if there was no reply.
type Observer func(api prism.Version, operation string, status int, took time.Duration)

// Config is what a Client is made from.
type Config struct {
	// Host is Prism Central's address and port.
	Host      string
	UserAgent string
	Transport http.RoundTripper
	Session   *Session
	Limiter   *Limiter
	// Observe is optional.
	Observe Observer
}

// Client sends JSON requests to one Prism Central.
type Client struct {
	config  Config
	session *Session
}

// New returns a client. It makes no request.
func New(config Config) *Client { return &Client{config: config, session: config.Session} }

// Now is the time on the session's clock.
func (c *Client) Now() time.Time { return c.session.clock.Now() }

// Request is one call.
type Request struct {
	API prism.Version
	// Operation names the call in errors and metrics.
	Operation string
	Endpoint  Endpoint
	Method    string
	// Path is escaped, and includes any query.
	Path   string
	Header http.Header
	// Body is sent as JSON, and a successful reply is decoded into Result. Either can be nil.
	Body, Result any
	// Secrets are parts of Body that must not appear in an error.
	Secrets []string
	// Explain reads an error reply. It reports whether that is Prism's own word
	// that an entity does not exist, and not a gateway's that a path does not.
	Explain func(body []byte) (message string, entityMissing bool)
}

type reply struct {
	status  int
	header  http.Header
	cookies map[string]string
	body    []byte
}

// Do makes the call and returns the reply's headers. Any error is a *prism.Error.
func (c *Client) Do(ctx context.Context, req Request) (http.Header, error) {
	header, err := c.do(ctx, req)
	if err == nil {
		return header, nil
	}
	// Every call meets the same rejection, and should describe it in the same words.
	if !errors.Is(err, prism.ErrUnauthorized) {
		err.Operation = req.Operation
	}
	err.Message = c.clean(err.Message, req.Secrets)
	return nil, err
}

func (c *Client) do(ctx context.Context, req Request) (http.Header, *prism.Error) {
	var body []byte
	if req.Body != nil {
		var err error
		if body, err = json.Marshal(req.Body); err != nil {
			return nil, &prism.Error{Class: prism.ErrInvalid, Message: "the request cannot be encoded", Unsent: true}
		}
	}
	r, failure := c.session.do(func(authorize func(*http.Request)) (*reply, *prism.Error) {
		if err := c.config.Limiter.admit(ctx, req.Endpoint); err != nil {
			return nil, err
		}
		r, err := c.send(ctx, req, body, authorize)
		var header http.Header
		if err == nil {
			header = r.header
		}
		c.config.Limiter.finish(req.Endpoint, header)
		return r, err
	})
	if failure != nil {
		return nil, failure
	}
	if r.status < http.StatusOK || r.status >= http.StatusMultipleChoices {
		return nil, c.classify(req, r)
	}
	if req.Result != nil && json.Unmarshal(r.body, req.Result) != nil {
		return nil, &prism.Error{Class: prism.ErrUnavailable, Status: r.status, Message: "the reply is not the JSON expected"}
	}
	return r.header, nil
}

// send uses the transport directly, so that no redirect can take the credentials elsewhere.
func (c *Client) send(ctx context.Context, req Request, body []byte, authorize func(*http.Request)) (*reply, *prism.Error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	out, err := http.NewRequestWithContext(ctx, req.Method, "https://"+c.config.Host+req.Path, bytes.NewReader(body))
	if err != nil {
		return nil, &prism.Error{Class: prism.ErrInvalid, Message: err.Error(), Unsent: true}
	}
	maps.Copy(out.Header, req.Header)
	out.Header.Set("Accept", "application/json")
	out.Header.Set("User-Agent", c.config.UserAgent)
	if body != nil {
		out.Header.Set("Content-Type", "application/json")
	}
	authorize(out)

	start, r := time.Now(), &reply{cookies: map[string]string{}}
	defer func() {
		took := time.Since(start)
		logr.FromContextOrDiscard(ctx).V(4).Info("Called Prism Central", "api", req.API, "operation", req.Operation, "status", r.status, "took", took)
		if c.config.Observe != nil {
			c.config.Observe(req.API, req.Operation, r.status, took)
		}
	}()
	in, err := c.config.Transport.RoundTrip(out)
	if err != nil {
		return nil, c.transportError(err)
	}
	defer in.Body.Close()
	if r.body, err = io.ReadAll(io.LimitReader(in.Body, maxReplyBytes+1)); err != nil {
		return nil, c.transportError(err)
	}
	r.status, r.header = in.StatusCode, in.Header
	if len(r.body) > maxReplyBytes {
		return nil, &prism.Error{Class: prism.ErrUnavailable, Status: r.status, Message: fmt.Sprintf("the reply is over %d MiB", maxReplyBytes>>20)}
	}
	for _, cookie := range in.Cookies() {
		if cookie.Value != "" && cookie.Name != "Expires" {
			r.cookies[cookie.Name] = cookie.Value
		}
	}
	return r, nil
}

// transportError leaves out local port numbers, so that the text stays the same from try to try.
func (c *Client) transportError(err error) *prism.Error {
	e := &prism.Error{Class: prism.ErrUnavailable}
	var (
		certificate *tls.CertificateVerificationError
		lookup      *net.DNSError
		op          *net.OpError
	)
	switch {
	case errors.As(err, &certificate):
		e.Class, e.Unsent = prism.ErrUntrusted, true
		e.Message = fmt.Sprintf("%s: %v", c.config.Host, certificate.Err)
	case errors.As(err, &lookup):
		e.Unsent, e.Message = true, fmt.Sprintf("the name %s does not resolve", lookup.Name)
	case errors.As(err, &op) && op.Op == "proxyconnect":
		e.Unsent, e.Message = true, fmt.Sprintf("cannot reach the proxy for %s: %v", c.config.Host, op.Err)
	case errors.As(err, &op):
		e.Unsent, e.Message = op.Op == "dial", fmt.Sprintf("%s: %v", c.config.Host, op.Err)
	case errors.Is(err, context.DeadlineExceeded):
		e.Message = fmt.Sprintf("%s did not answer in time", c.config.Host)
	default:
		e.Message = fmt.Sprintf("%s: %v", c.config.Host, err)
	}
	return e
}

func (c *Client) classify(req Request, r *reply) *prism.Error {
	message, missing := req.Explain(r.body)
	e := &prism.Error{Class: prism.ErrUnavailable, Status: r.status, Message: message}
	switch r.status {
	case http.StatusNotFound:
		e.Class = prism.ErrNotServed
		if missing {
			e.Class = prism.ErrNotFound
		}
	case http.StatusMethodNotAllowed, http.StatusGone, http.StatusNotImplemented:
		e.Class = prism.ErrNotServed
	case http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusRequestEntityTooLarge, http.StatusRequestURITooLong:
		e.Class = prism.ErrInvalid
	case http.StatusConflict, http.StatusPreconditionFailed, http.StatusPreconditionRequired:
		e.Class = prism.ErrConflict
	case http.StatusForbidden:
		e.Class = prism.ErrForbidden
	case http.StatusTooManyRequests:
		e.Class, e.RetryAfter = prism.ErrThrottled, defaultRetryAfter
	}
	if d := c.retryAfter(r.header); d > 0 {
		e.RetryAfter = d
	}
	if e.RetryAfter > 0 && (r.status == http.StatusTooManyRequests || r.status == http.StatusServiceUnavailable) {
		c.config.Limiter.hold(req.Endpoint, e, r.header)
	}
	return e
}

func (c *Client) retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseInt(value, 10, 32); err == nil {
		return min(time.Duration(seconds)*time.Second, maxRetryAfter)
	}
	if at, err := http.ParseTime(value); err == nil {
		return min(at.Sub(c.session.clock.Now()), maxRetryAfter)
	}
	return 0
}

// Segment escapes a name or ID for use as one segment of a path.
func Segment(name string) string {
	switch name {
	case ".":
		return "%2E"
	case "..":
		return "%2E%2E"
	}
	return url.PathEscape(name)
}

// Malformed is the error for a successful reply that lacks something essential.
func Malformed(operation, lacks string) error {
	return &prism.Error{Class: prism.ErrUnavailable, Operation: operation, Message: "the reply has no " + lacks}
}
