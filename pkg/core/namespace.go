package core

import (
	"context"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// namespaceReader lets the Machines of one scale-down share a read of their namespace.
// None is given a read that began before it asked, so each learns what its own would have.
type namespaceReader struct {
	client.Reader

	begun atomic.Uint64
	mu    sync.Mutex
	// last is the reply to the read with that number.
	last   *corev1.Namespace
	number uint64
}

func (r *namespaceReader) Get(ctx context.Context, key client.ObjectKey, o client.Object, options ...client.GetOption) error {
	namespace, ok := o.(*corev1.Namespace)
	if !ok {
		return r.Reader.Get(ctx, key, o, options...)
	}
	begunBefore := r.begun.Load()
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.number > begunBefore && r.last.Name == key.Name {
		r.last.DeepCopyInto(namespace)
		return nil
	}
	number := r.begun.Add(1)
	if err := r.Reader.Get(ctx, key, namespace, options...); err != nil {
		return err
	}
	r.last, r.number = namespace.DeepCopy(), number
	return nil
}
