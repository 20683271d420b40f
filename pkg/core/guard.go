package core

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// guard stops every write of a reconcile once one of its reads has failed.
// Upstream's controllers go on after such an error with what they have, which for
// a MachineSet is no Machines, and for a Machine no infrastructure to drain for.
type guard struct {
	// idOf names the reconcile that a context belongs to, or is empty.
	idOf       func(context.Context) types.UID
	reconciles sync.Map
}

// reconcileState is what is known of one reconcile.
type reconcileState struct {
	failure atomic.Pointer[error]
	// reconciled is the object being reconciled, as the controller was shown it.
	reconciled client.Object
	// keepNode means that the Machine being reconciled is to be deleted without its Node.
	keepNode bool
	// status is for a Machine's reconcile, and members for a MachineSet's.
	status  statusProgress
	members []clusterv1.Machine
	// gone has the API server's "not found" for each object that it was asked about, by kind and name.
	gone map[string]error
}

// state returns a reconcile's state. A controller's first call has the
// reconcile's own context, which its timeout ends when the reconcile does.
func (g *guard) state(ctx context.Context) *reconcileState {
	id := g.idOf(ctx)
	if id == "" {
		return &reconcileState{}
	}
	state, known := g.reconciles.LoadOrStore(id, &reconcileState{})
	if !known {
		context.AfterFunc(ctx, func() { g.reconciles.Delete(id) })
	}
	return state.(*reconcileState)
}

// recordReconciled records the first object that a reconcile reads, and says whether this is it.
func (g *guard) recordReconciled(ctx context.Context, o client.Object) bool {
	state := g.state(ctx)
	if state.reconciled != nil || g.idOf(ctx) == "" {
		return false
	}
	state.reconciled = o
	return true
}

// check returns the error, and stops the reconcile's writes unless it is nil or "not found".
func (g *guard) check(ctx context.Context, err error) error {
	if client.IgnoreNotFound(err) != nil {
		g.state(ctx).failure.CompareAndSwap(nil, &err)
	}
	return err
}

// transport refuses the writes. It is below the clients because some controllers make one of their own.
func (g *guard) transport(next http.RoundTripper) http.RoundTripper {
	return guardedTransport{g, next}
}

type guardedTransport struct {
	guard *guard
	next  http.RoundTripper
}

func (t guardedTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	if state, ok := t.guard.reconciles.Load(t.guard.idOf(request.Context())); ok && request.Method != http.MethodGet {
		if failure := state.(*reconcileState).failure.Load(); failure != nil {
			// The cause is not wrapped, so that no caller takes it for this request's answer.
			return nil, fmt.Errorf("not sent, because this reconcile has failed: %s", (*failure).Error())
		}
	}
	return t.next.RoundTrip(request)
}

// guardedReader tells the guard of each read that fails.
type guardedReader struct {
	guard *guard
	next  client.Reader
}

func (r guardedReader) Get(ctx context.Context, key client.ObjectKey, o client.Object, options ...client.GetOption) error {
	r.guard.state(ctx)
	return r.guard.check(ctx, r.next.Get(ctx, key, o, options...))
}

func (r guardedReader) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	return r.guard.check(ctx, r.next.List(ctx, list, options...))
}

// guardedClient is a client whose reads are guarded.
type guardedClient struct {
	client.Client
	reader guardedReader
}

func (g *guard) client(c client.Client) client.Client { return guardedClient{c, guardedReader{g, c}} }

func (c guardedClient) Get(ctx context.Context, key client.ObjectKey, o client.Object, options ...client.GetOption) error {
	return c.reader.Get(ctx, key, o, options...)
}

func (c guardedClient) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	return c.reader.List(ctx, list, options...)
}
