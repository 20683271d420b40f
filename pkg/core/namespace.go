package core

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/pkg/internal/sharedread"
)

// namespaceLife is how long one read serves a Machine's deletion. The first says whether the
// namespace's own deletion brought that about, and the provider looks again before the VM goes.
const namespaceLife = 5 * time.Second

// namespaceReader lets the Machines of one scale-down share a read of their namespace.
type namespaceReader struct {
	client.Reader
	guard  *guard
	shared sharedread.Of[client.ObjectKey, *corev1.Namespace]
	// seen has the namespace as each Machine that is being deleted has seen it, by the Machine's UID.
	seen *cache.Expiring
}

func sharingNamespace(live client.Reader, g *guard) client.Reader {
	return &namespaceReader{Reader: live, guard: g, seen: cache.NewExpiring()}
}

func (r *namespaceReader) Get(ctx context.Context, key client.ObjectKey, o client.Object, options ...client.GetOption) error {
	namespace, ok := o.(*corev1.Namespace)
	asker := r.guard.state(ctx).reconciled
	if !ok || asker == nil || !deleting(asker) {
		return r.Reader.Get(ctx, key, o, options...)
	}
	seen, ok := r.seen.Get(asker.GetUID())
	if !ok {
		var err error
		seen, err = r.shared.Read(key, func() (*corev1.Namespace, error) {
			read := &corev1.Namespace{}
			return read, r.Reader.Get(ctx, key, read, options...)
		})
		if err != nil {
			return err
		}
		r.seen.Set(asker.GetUID(), seen, namespaceLife)
	}
	seen.(*corev1.Namespace).DeepCopyInto(namespace)
	return nil
}
