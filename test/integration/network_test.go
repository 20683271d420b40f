package integration_test

import (
	"io"
	"net/http"
	"path"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/transport"

	"github.com/capibridge/capibridge/test/integration/standin"
	"github.com/capibridge/capibridge/test/sandbox"
)

// network fails requests and holds watches as a sandbox's interceptor does.
type network struct {
	// failures is a set of *sandbox.Failure, and gates has a *sync.RWMutex for each watch.
	failures, gates sync.Map
}

// standIns names the component that each stand-in's user stands for.
var standIns = map[string]string{standin.MachineAPIUser: sandbox.MachineAPI, standin.CoreUser: sandbox.Core, standin.ProviderUser: sandbox.Provider}

// connect returns a connection for a component. The stand-ins share one, and are known by whom they impersonate.
func (n *network) connect(config *rest.Config, component string) *rest.Config {
	config = rest.CopyConfig(config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper { return link{n, component, next} })
	return config
}

func (n *network) FailRequests(f *sandbox.Failure) (stop func(), err error) {
	n.failures.Store(f, nil)
	return func() { n.failures.Delete(f) }, nil
}

func (n *network) HoldWatch(component string, resource schema.GroupResource) (release func(), err error) {
	gate := n.gate(component, resource)
	gate.Lock()
	return sync.OnceFunc(gate.Unlock), nil
}

func (n *network) gate(component string, resource schema.GroupResource) *sync.RWMutex {
	gate, _ := n.gates.LoadOrStore(component+" "+resource.String(), &sync.RWMutex{})
	return gate.(*sync.RWMutex)
}

type link struct {
	*network
	component string
	next      http.RoundTripper
}

func (l link) RoundTrip(r *http.Request) (*http.Response, error) {
	component := l.component
	if standIn, ok := standIns[r.Header.Get(transport.ImpersonateUserHeader)]; ok {
		component = standIn
	}
	if r.URL.Query().Get("watch") == "true" {
		return l.watch(r, component)
	}
	// A failure may read the body, and put it back.
	r = r.Clone(r.Context())
	for key := range l.failures.Range {
		if f := key.(*sandbox.Failure); f.Component == component && f.Matches(r) {
			return l.fail(r, f) //nolint:bodyclose // The caller closes it.
		}
	}
	return l.next.RoundTrip(r)
}

func (l link) fail(r *http.Request, f *sandbox.Failure) (*http.Response, error) {
	if f.Applied {
		response, err := l.next.RoundTrip(r)
		if err != nil {
			return nil, err
		}
		defer response.Body.Close()
	}
	response := injectedFailure(r)
	response.StatusCode = f.Status
	return response, nil
}

func (l link) watch(r *http.Request, component string) (*http.Response, error) {
	response, err := l.next.RoundTrip(r)
	if err == nil {
		group, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/apis/"), "/")
		response.Body = gatedBody{response.Body, l.gate(component, schema.GroupResource{Group: group, Resource: path.Base(r.URL.Path)})}
	}
	return response, err
}

// gatedBody hands over what it has read only while its gate can be read-locked.
type gatedBody struct {
	io.ReadCloser
	gate *sync.RWMutex
}

func (b gatedBody) Read(into []byte) (int, error) {
	n, err := b.ReadCloser.Read(into)
	b.gate.RLock()
	defer b.gate.RUnlock()
	return n, err
}
