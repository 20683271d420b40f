package sandbox

import (
	"errors"
	"net/http"
	"path"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// HoldWatch keeps news of a resource from a component until release is called,
// so that its cache falls behind as on a busy API server. No event is lost.
func (s *Sandbox) HoldWatch(component string, resource schema.GroupResource) (release func(), err error) {
	if s.interceptor == nil {
		return nil, errors.New("holding a watch needs the option Intercept")
	}
	gate := s.interceptor.lags.gate(watch{component, resource})
	gate.Lock()
	return sync.OnceFunc(gate.Unlock), nil
}

type watch struct {
	component string
	resource  schema.GroupResource
}

// lags has a lock for each watch. Events pass while it can be read-locked.
type lags struct{ gates sync.Map }

func (l *lags) gate(w watch) *sync.RWMutex {
	gate, _ := l.gates.LoadOrStore(w, &sync.RWMutex{})
	return gate.(*sync.RWMutex)
}

// around puts a watch request's reply behind its gate.
func (l *lags) around(w http.ResponseWriter, r *http.Request, component string) http.ResponseWriter {
	resource := schema.GroupResource{Resource: path.Base(r.URL.Path)}
	if rest, grouped := strings.CutPrefix(r.URL.Path, "/apis/"); grouped {
		resource.Group, _, _ = strings.Cut(rest, "/")
	}
	return gatedWriter{w, l.gate(watch{component, resource})}
}

type gatedWriter struct {
	http.ResponseWriter
	gate *sync.RWMutex
}

func (w gatedWriter) Write(data []byte) (int, error) {
	w.gate.RLock()
	defer w.gate.RUnlock()
	return w.ResponseWriter.Write(data)
}

// Unwrap lets the proxy flush each event.
func (w gatedWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
