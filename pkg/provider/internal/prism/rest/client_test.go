package rest

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/utils/clock"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/test/prismsim"
)

var admin = Credentials{Username: prismsim.Username, Password: prismsim.Password}

func newClient(host string, transport http.RoundTripper, c clock.Clock, credentials Credentials) *Client {
	return New(Config{Host: host, UserAgent: "capibridge-test", Transport: transport, Session: NewSession(c, credentials), Limiter: NewLimiter(c, 0)})
}

func whoAmI(ctx context.Context, c *Client) error {
	_, err := c.Do(ctx, Request{Operation: "test", Method: http.MethodGet, Path: "/api/nutanix/v3/users/me", Explain: func([]byte) (string, bool) { return "", false }})
	return err
}

func listen(t *testing.T, names ...string) (host string, ca []byte) {
	server, err := prismsim.New(prismsim.Options{}).Listen("127.0.0.1:0", names...)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	t.Cleanup(server.Close)
	return strings.TrimPrefix(server.URL, "https://"), server.CAPEM
}

func dial(t *testing.T, host string, bundle []byte, insecure bool, proxy *url.URL) error {
	transport, err := NewTransport(bundle, insecure, http.ProxyURL(proxy))
	if err != nil {
		return err
	}
	defer transport.CloseIdleConnections()
	return whoAmI(t.Context(), newClient(host, transport, clock.RealClock{}, admin))
}

func TestTrust(t *testing.T) {
	g := NewWithT(t)
	host, ca := listen(t)
	g.Expect(dial(t, host, ca, false, nil)).To(Succeed())
	g.Expect(dial(t, host, nil, true, nil)).To(Succeed())
	g.Expect(dial(t, host, nil, false, nil)).To(And(MatchError(prism.ErrUntrusted), MatchError(ContainSubstring("unknown authority"))))
	g.Expect(dial(t, host, []byte("not PEM"), false, nil)).To(And(MatchError(prism.ErrUntrusted), MatchError(ContainSubstring("no PEM"))))

	host, ca = listen(t, "prism.invalid")
	g.Expect(dial(t, host, ca, false, nil)).To(And(MatchError(prism.ErrUntrusted), MatchError(ContainSubstring("doesn't contain any IP SANs"))))
}

func TestProxy(t *testing.T) {
	g := NewWithT(t)
	host, ca := listen(t, "prism.invalid")
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Host != "prism.invalid:9440" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		upstream, err := net.Dial("tcp", host)
		if err != nil {
			return
		}
		defer upstream.Close()
		conn, _, _ := w.(http.Hijacker).Hijack()
		defer conn.Close()
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(conn, upstream) }()
		_, _ = io.Copy(upstream, conn)
	}))
	defer proxy.Close()
	address := &url.URL{Scheme: "http", Host: proxy.Listener.Addr().String(), User: url.UserPassword("user", "proxy-password")}

	g.Expect(dial(t, "prism.invalid:9440", ca, false, address)).To(Succeed())
	err := dial(t, "other.invalid:9440", ca, false, address)
	g.Expect(err).To(MatchError("test: no usable answer: cannot reach the proxy for other.invalid:9440: it answered HTTP 403"))
	g.Expect(prism.HadNoEffect(err)).To(BeTrue())
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

type endless struct{}

func (endless) Read(p []byte) (int, error) { return len(p), nil }

func TestRepliesAndWaitsAreBounded(t *testing.T) {
	g := NewWithT(t)
	client := newClient("prism.invalid", roundTripper(func(r *http.Request) (*http.Response, error) {
		deadline, ok := r.Context().Deadline()
		g.Expect(ok).To(BeTrue())
		g.Expect(time.Until(deadline)).To(BeNumerically("<=", requestTimeout))
		return &http.Response{StatusCode: http.StatusOK, Body: io.NopCloser(endless{})}, nil
	}), clock.RealClock{}, admin)
	g.Expect(whoAmI(t.Context(), client)).To(MatchError(ContainSubstring("the reply is over 32 MiB")))
}

func TestRetryAfter(t *testing.T) {
	start := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	for header, want := range map[string]time.Duration{
		"7": 7 * time.Second, "": time.Second, "soon": time.Second, "-5": time.Second, "86400": maxRetryAfter,
		start.Add(time.Minute).Format(http.TimeFormat): time.Minute,
	} {
		g, now, sent := NewWithT(t), clocktesting.NewFakeClock(start), 0
		client := newClient("prism.invalid", roundTripper(func(*http.Request) (*http.Response, error) {
			sent++
			return &http.Response{StatusCode: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {header}}, Body: http.NoBody}, nil
		}), now, admin)
		g.Expect(whoAmI(t.Context(), client)).To(HaveField("RetryAfter", want), header)
		now.Step(want - time.Millisecond)
		g.Expect(whoAmI(t.Context(), client)).To(MatchError(prism.ErrThrottled))
		g.Expect(sent).To(Equal(1))
		now.Step(time.Millisecond)
		g.Expect(whoAmI(t.Context(), client)).To(MatchError(prism.ErrThrottled))
		g.Expect(sent).To(Equal(2))
	}
}

func TestALongQueueTurnsCallersAway(t *testing.T) {
	g := NewWithT(t)
	limiter := NewLimiter(clock.RealClock{}, 0.001)
	g.Expect(limiter.admit(t.Context(), Endpoint{})).To(BeNil())
	err := limiter.admit(t.Context(), Endpoint{})
	g.Expect(err).To(MatchError(prism.ErrThrottled))
	g.Expect(err.RetryAfter).To(BeNumerically(">", maxPacing))
}

// atOnce makes many calls together, and returns how many failed.
func atOnce(t *testing.T, client *Client) int {
	var group sync.WaitGroup
	var failed atomic.Int64
	for range 50 {
		group.Go(func() {
			if whoAmI(t.Context(), client) != nil {
				failed.Add(1)
			}
		})
	}
	group.Wait()
	return int(failed.Load())
}

func TestConcurrentCallersLogInOnce(t *testing.T) {
	g := NewWithT(t)
	sim := prismsim.New(prismsim.Options{Profile: prismsim.Profile{Request: time.Millisecond}})
	client := newClient("prism.invalid", sim.Transport(), clocktesting.NewFakeClock(time.Now()), admin)
	g.Expect(atOnce(t, client)).To(BeZero())
	sim.ExpireSessions()
	g.Expect(atOnce(t, client)).To(BeZero())
	g.Expect(sim.Logins()).To(Equal(2))

	sim.AddUser(prismsim.Username, "rotated")
	sim.ExpireSessions()
	g.Expect(atOnce(t, client)).To(Equal(50))
	g.Expect(sim.FailedLogins()).To(Equal(1))
}

func TestARejectedAPIKeyIsRationedToo(t *testing.T) {
	g := NewWithT(t)
	sim := prismsim.New(prismsim.Options{})
	g.Expect(atOnce(t, newClient("prism.invalid", sim.Transport(), clocktesting.NewFakeClock(time.Now()), Credentials{APIKey: "revoked"}))).To(Equal(50))
	g.Expect(sim.FailedLogins()).To(Equal(1))
}

func TestCleaning(t *testing.T) {
	g := NewWithT(t)
	client := newClient("prism.invalid", nil, clock.RealClock{}, admin)
	g.Expect(client.Clean("VM 537077f6-dfc1-6c80-1541-304818e9e65f:\n bad " + strings.Repeat("eyJp", 20) + "== for " + admin.Password)).
		To(Equal("VM 537077f6-dfc1-6c80-1541-304818e9e65f: bad [redacted] for [redacted]"))
	g.Expect(len(client.Clean(strings.Repeat("é ", 1000)))).To(BeNumerically("<=", maxMessage+3))
	g.Expect(fmt.Sprintf("%v %+v %#v %s", admin, admin, admin, &admin)).NotTo(ContainSubstring(admin.Password))
}

func TestAListThatNeverEndsIsAnError(t *testing.T) {
	_, err := Collect("list", func(s string) string { return s }, func(page, _ int) ([]string, int, error) {
		return []string{fmt.Sprint(page)}, page + 2, nil
	})
	NewWithT(t).Expect(err).To(MatchError(prism.ErrUnavailable))
}
