package integration_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/operator"
	"github.com/capibridge/capibridge/test/sandbox"
)

// fault is what happens to one of the operator's requests.
type fault int

const (
	noFault fault = iota
	// failBefore answers with an error, and does not send the request.
	failBefore
	// failAfter sends the request, and answers with an error whatever came of it.
	failAfter
	// crashAfter sends the request. If that succeeds, the operator never hears so, and restarts with empty caches.
	crashAfter
)

// isWrite says whether a request would change a machine, a set or what goes with them.
func isWrite(r *http.Request) bool {
	return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") && !strings.HasPrefix(r.URL.Path, "/apis/events.k8s.io/") &&
		strings.HasPrefix(r.URL.Path, "/apis/") && strings.Contains(r.URL.Path, "/namespaces/"+names.MachineNamespace+"/")
}

// operatorProcess runs the operator's machine controllers in this process, and stands between them and the API server.
type operatorProcess struct {
	t      *testing.T
	config *rest.Config
	// stop ends the controllers, and waits for them.
	stop func()
	// restarting lets one restart happen at a time.
	restarting sync.Mutex

	// mu is held through each request that has a fault or is a write, so that no write is under way at a crash.
	mu      sync.Mutex
	choose  func(*http.Request) fault
	crashes int
}

func startOperator(t *testing.T, config *rest.Config) *operatorProcess {
	p := &operatorProcess{t: t, config: config}
	p.start()
	t.Cleanup(func() { p.stop() })
	return p
}

// start runs the controllers, and again after each crash, until stop.
func (p *operatorProcess) start() {
	ctx, cancel := context.WithCancel(background)
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			if err := p.runUntilCrash(ctx); err != nil {
				p.t.Errorf("The operator stopped: %v", err)
				return
			}
		}
	})
	p.stop = func() {
		cancel()
		running.Wait()
	}
}

func (p *operatorProcess) runUntilCrash(ctx context.Context) error {
	ctx, crash := context.WithCancel(ctx)
	defer crash()
	config := rest.CopyConfig(p.config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return &connection{p, next, ctx, crash} })
	if err := operator.RunMachineControllers(ctx, config, sandbox.Scheme); ctx.Err() == nil {
		return errors.Join(err, errors.New("nothing asked it to"))
	}
	return nil
}

// stopUntil stops the operator until resume is called, or the test ends.
func (p *operatorProcess) stopUntil(t testing.TB) (resume func()) {
	p.stop()
	resume = sync.OnceFunc(p.start)
	t.Cleanup(resume)
	return resume
}

// restart starts the controllers again with empty caches.
func (p *operatorProcess) restart() {
	p.restarting.Lock()
	defer p.restarting.Unlock()
	p.stop()
	p.start()
}

// inject has a function choose the fate of each request but the watches, one at
// a time, until lift is called or the test ends.
func (p *operatorProcess) inject(t testing.TB, choose func(*http.Request) fault) (lift func()) {
	set := func(choose func(*http.Request) fault) {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.choose = choose
	}
	set(choose)
	lift = func() { set(nil) }
	t.Cleanup(lift)
	return lift
}

func (p *operatorProcess) crashCount() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.crashes
}

// connection carries the requests of one run of the operator.
type connection struct {
	*operatorProcess
	next  http.RoundTripper
	alive context.Context
	crash func()
}

func (c *connection) RoundTrip(r *http.Request) (*http.Response, error) {
	c.mu.Lock()
	fate := noFault
	if c.choose != nil && r.URL.Query().Get("watch") != "true" {
		fate = c.choose(r)
	}
	if fate != noFault || c.choose != nil && isWrite(r) {
		defer c.mu.Unlock()
	} else {
		c.mu.Unlock()
	}
	if err := c.alive.Err(); err != nil {
		return nil, err
	}
	if fate == failBefore {
		return injectedFailure(r), nil
	}
	response, err := c.send(r)
	switch {
	case err != nil:
		return nil, err
	case fate == failAfter:
		return injectedFailure(r), response.Body.Close()
	case fate == crashAfter && response.StatusCode < http.StatusMultipleChoices:
		c.crashes++
		c.crash()
		return nil, errors.Join(c.alive.Err(), response.Body.Close())
	}
	return response, nil
}

// send fails the test if the operator lacks a permission. A policy's refusal is another matter.
func (c *connection) send(r *http.Request) (*http.Response, error) {
	response, err := c.next.RoundTrip(r)
	if err != nil || response.StatusCode != http.StatusForbidden {
		return response, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return nil, err
	}
	if !bytes.Contains(body, []byte("ValidatingAdmissionPolicy")) {
		c.t.Errorf("BROKEN: the operator may not %s %s: %s", r.Method, r.URL.Path, body)
	}
	reply := *response
	reply.Body = io.NopCloser(bytes.NewReader(body))
	return &reply, nil
}

func injectedFailure(r *http.Request) *http.Response {
	return &http.Response{StatusCode: http.StatusInternalServerError, Request: r, Header: http.Header{}, Body: io.NopCloser(strings.NewReader("an injected failure"))}
}
