package sandbox

import (
	"errors"
	"net/http"
	"net/http/httptest"
	"sync"
	"sync/atomic"
)

// Failure makes some of a component's requests to the API server fail. Watches go on working.
type Failure struct {
	Component string
	// Matches chooses the requests.
	Matches func(*http.Request) bool
	// Status is the reply's code.
	Status int
	// Applied lets the request take effect, so that only its reply is lost.
	Applied bool

	hits atomic.Int64
}

// Hits counts the requests that have failed so far.
func (f *Failure) Hits() int { return int(f.hits.Load()) }

// FailRequests starts a failure, which lasts until stop is called.
func (s *Sandbox) FailRequests(f *Failure) (stop func(), err error) {
	if s.interceptor == nil {
		return nil, errors.New("failing requests needs the option Intercept")
	}
	s.interceptor.failures.active.Store(f, nil)
	return func() { s.interceptor.failures.active.Delete(f) }, nil
}

type failures struct{ active sync.Map }

// serve answers a request that is to fail, and says whether it did.
func (all *failures) serve(w http.ResponseWriter, r *http.Request, component string, next http.Handler) bool {
	for key := range all.active.Range {
		if f := key.(*Failure); f.Component == component && f.Matches(r) {
			if f.Applied {
				next.ServeHTTP(httptest.NewRecorder(), r)
			}
			f.hits.Add(1)
			http.Error(w, "the sandbox failed this request", f.Status)
			return true
		}
	}
	return false
}
