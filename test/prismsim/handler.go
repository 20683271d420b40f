package prismsim

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"io"
	"maps"
	"math"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const maxBody = 1 << 20

// call is a request on its way through the simulator.
type call struct {
	Request
	http   *http.Request
	body   []byte
	params []string
	// namespace and minor come from a v4 path, such as /api/vmm/v4.1.
	namespace string
	minor     int
	user      string
	fault     Fault
	// task is the one that the request started.
	task *task
	// header is the reply's.
	header http.Header
}

// answer is a reply before it is encoded.
type answer struct {
	status int
	body   any
}

func ok(body any) (answer, *problem)       { return answer{http.StatusOK, body}, nil }
func accepted(body any) (answer, *problem) { return answer{http.StatusAccepted, body}, nil }
func refuse(p *problem) (answer, *problem) { return answer{}, p }

type handler func(*Sim, *call) (answer, *problem)

// route is an endpoint. In its path, * stands for one segment.
type route struct {
	method, path string
	op           Op
	handle       handler
}

func (r route) match(method string, segments []string) (params []string, matches bool) {
	if method != r.method || strings.Count(r.path, "/")+1 != len(segments) {
		return nil, false
	}
	for i, want := range strings.Split(r.path, "/") {
		got, err := url.PathUnescape(segments[i])
		switch {
		case err != nil, want != "*" && want != got:
			return nil, false
		case want == "*":
			params = append(params, got)
		}
	}
	return params, true
}

// resolve finds the dialect, operation and handler of a call.
func (c *call) resolve() handler {
	var routes []route
	var segments []string
	path := c.http.URL.EscapedPath()
	if rest, isV3 := strings.CutPrefix(path, v3Prefix); isV3 {
		c.API, routes, segments = V3, v3Routes, strings.Split(rest, "/")
	} else {
		c.API, routes = V4, v4Routes
		if segments, c.minor = v4Segments(path); segments != nil {
			c.namespace = segments[0]
		}
	}
	for _, r := range routes {
		if params, matches := r.match(c.Method, segments); matches {
			c.Op, c.params, c.Target = r.op, params, strings.Join(params, "/")
			return r.handle
		}
	}
	c.Op = Unknown
	return nil
}

// decode refuses unknown fields, as Prism does.
func (c *call) decode(into any) *problem {
	if t, _, _ := mime.ParseMediaType(c.http.Header.Get("Content-Type")); t != "application/json" {
		return &problem{http.StatusUnsupportedMediaType, "INVALID_CONTENT_TYPE", "The content type must be application/json."}
	}
	return decodeStrictly(c.body, into)
}

func decodeStrictly(data []byte, into any) *problem {
	d := json.NewDecoder(bytes.NewReader(data))
	d.DisallowUnknownFields()
	if err := d.Decode(into); err != nil {
		return invalid("Request could not be processed: %v", err)
	}
	return nil
}

// response is an encoded reply.
type response struct {
	status int
	header http.Header
	body   []byte
}

// ServeHTTP serves both dialects.
func (s *Sim) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	resp, err := s.exchange(r)
	if err != nil {
		panic(http.ErrAbortHandler)
	}
	maps.Copy(w.Header(), resp.header)
	w.WriteHeader(resp.status)
	_, _ = w.Write(resp.body) // A client that has gone is not the simulator's fault.
}

// Transport reaches the simulator in process, whatever the URL's host.
func (s *Sim) Transport() http.RoundTripper { return transport{s} }

type transport struct{ sim *Sim }

func (t transport) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := t.sim.exchange(r)
	if err != nil {
		return nil, err
	}
	return &http.Response{
		Status: strconv.Itoa(resp.status) + " " + http.StatusText(resp.status), StatusCode: resp.status,
		Proto: "HTTP/1.1", ProtoMajor: 1, ProtoMinor: 1, Request: r, Header: resp.header,
		Body: io.NopCloser(bytes.NewReader(resp.body)), ContentLength: int64(len(resp.body)),
	}, nil
}

// exchange returns an error if the client is to get no reply.
func (s *Sim) exchange(r *http.Request) (response, error) {
	c := &call{Request: Request{Method: r.Method, Path: r.URL.Path, Client: r.UserAgent()}, http: r, header: http.Header{}}
	if r.Body != nil {
		defer r.Body.Close()
		var err error
		if c.body, err = io.ReadAll(io.LimitReader(r.Body, maxBody)); err != nil {
			return response{}, err
		}
	}
	if err := r.Context().Err(); err != nil {
		return response{}, err
	}
	resp, latency := s.process(c)
	if s.realTime {
		if err := sleep(r.Context(), latency+c.fault.Delay); err != nil {
			return response{}, err
		}
	}
	if c.fault.Drop {
		return response{}, io.ErrUnexpectedEOF
	}
	return resp, nil
}

func sleep(ctx context.Context, d time.Duration) error {
	if d <= 0 {
		return nil
	}
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-time.After(d):
		return nil
	}
}

func (s *Sim) process(c *call) (response, time.Duration) {
	handle := c.resolve()
	c.Write = c.Op.writes(c.Method)

	defer s.enter()()
	c.Time = s.now()
	c.fault = s.faultFor(c.Request)
	if c.fault.ExpireSession {
		clear(s.sessions)
	}
	var resp response
	if c.fault.Status == 0 || c.fault.AfterEffect {
		resp = c.encode(s.dispatch(c, handle))
	}
	if c.fault.Status != 0 {
		resp = c.faultResponse()
	}
	if !c.fault.Drop {
		c.Status = resp.status
	}
	s.requests = append(s.requests, c.Request)
	return resp, s.opts.Profile.Request
}

func (s *Sim) dispatch(c *call, handle handler) (answer, *problem) {
	if !s.admit(c) {
		return refuse(statusProblem(http.StatusTooManyRequests, c))
	}
	if !s.authenticate(c) {
		return refuse(statusProblem(http.StatusUnauthorized, c))
	}
	served := cmp.Or(s.opts.API, Both)
	if handle == nil || !s.serves(c) || (served != Both && served != c.API && !c.FromMAPI()) {
		return noSuchPath()
	}
	return s.serveWithDefects(c, handle)
}

func noSuchPath() (answer, *problem) {
	return answer{http.StatusNotFound, plainText("The requested URL was not found on the server.")}, nil
}

// since serves an endpoint from the v4.x that introduced it.
func since(minor int, handle handler) handler {
	return func(s *Sim, c *call) (answer, *problem) {
		if c.minor < minor {
			return noSuchPath()
		}
		return handle(s, c)
	}
}

type plainText string

func (c *call) encode(a answer, p *problem) response {
	switch {
	case p == nil:
	case p.status == http.StatusUnauthorized:
		a = answer{p.status, plainText("Authentication required.")}
	case c.API == V3:
		a = v3Error(p)
	default:
		a = v4Error(c, p)
	}
	if text, isText := a.body.(plainText); isText {
		c.header.Set("Content-Type", "text/plain")
		return response{a.status, c.header, []byte(text)}
	}
	if a.status == http.StatusNoContent {
		return response{a.status, c.header, nil}
	}
	body, err := json.Marshal(a.body)
	if err != nil {
		panic(err) // The wire types are plain data.
	}
	c.header.Set("Content-Type", "application/json")
	return response{a.status, c.header, body}
}

func (c *call) faultResponse() response {
	f := c.fault
	c.header = http.Header{}
	if f.RetryAfter > 0 || f.Status == http.StatusTooManyRequests {
		c.header.Set("Retry-After", strconv.Itoa(max(1, int(math.Ceil(f.RetryAfter.Seconds())))))
	}
	if f.Body != nil {
		return response{f.Status, c.header, f.Body}
	}
	p := statusProblem(f.Status, c)
	if f.Echo {
		p.message += " Request: " + string(c.body)
	}
	return c.encode(refuse(p))
}

var statusReasons = map[int]string{
	http.StatusBadRequest:          "INVALID_REQUEST",
	http.StatusForbidden:           "ACCESS_DENIED",
	http.StatusConflict:            "CONCURRENT_REQUESTS_NOT_ALLOWED",
	http.StatusUnprocessableEntity: "INVALID_REQUEST",
	http.StatusTooManyRequests:     "TOO_MANY_REQUESTS",
	http.StatusServiceUnavailable:  "SERVICE_UNAVAILABLE",
}

func statusProblem(status int, c *call) *problem {
	if status != http.StatusNotFound {
		return &problem{status, cmp.Or(statusReasons[status], "INTERNAL_ERROR"), http.StatusText(status) + "."}
	}
	// A false 404 must look just like a true one.
	if strings.HasSuffix(string(c.Op), "VM") {
		return notFound("VM", c.Target)
	}
	return notFound("entity", c.Target)
}

// window cuts a page out of a list.
func window[T any](s *Sim, c *call, all []T, offset, length int) []T {
	if limit := s.opts.PageLimit; limit > 0 {
		length = min(length, limit)
	}
	start := min(max(offset+c.fault.Shift, 0), len(all))
	return all[start:min(start+length, len(all))]
}

func render[T, W any](items []T, wire func(T) W) []W {
	out := make([]W, len(items))
	for i, item := range items {
		out[i] = wire(item)
	}
	return out
}
