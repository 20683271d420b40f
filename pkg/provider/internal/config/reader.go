// Package config reads what the provider needs from the objects around
// a machine: the way to Prism Central, failure domains and user data. What is
// missing or wrong comes back as a *vm.Wait.
package config

import (
	"context"
	"maps"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
)

const (
	secretKind    = "Secret"
	configMapKind = "ConfigMap"
)

// Reader is shared by the provider's controllers.
//
// Only the metadata of Secrets and ConfigMaps is cached. The data of those in
// use is read from the API server, once for each version.
type Reader struct {
	// EndpointSecret, if set, names the Secret with the only address that credentials go to by default.
	EndpointSecret string
	// DefaultSecret, if set, has the way to Prism Central for clusters that give none.
	DefaultSecret client.ObjectKey

	cache, live client.Reader
	accounts    *account.Pool

	mu     sync.Mutex
	wanted map[source]*contents
}

type source struct {
	kind string
	key  client.ObjectKey
}

type contents struct {
	// version is the one that the cache showed when data was read. data is at least as new.
	version string
	data    map[string]string
}

// NewReader returns a Reader. live must bypass the cache.
func NewReader(cache, live client.Reader, accounts *account.Pool) *Reader {
	return &Reader{cache: cache, live: live, accounts: accounts, wanted: map[source]*contents{}}
}

// UntilIdlePoll returns when to look again at an object that is settled.
func (r *Reader) UntilIdlePoll() time.Duration { return r.accounts.UntilIdlePoll() }

// Watch has a controller run enqueue when a Secret or ConfigMap that has been asked for changes.
func (r *Reader) Watch(b *builder.Builder, enqueue handler.MapFunc) *builder.Builder {
	affected := handler.EnqueueRequestsFromMapFunc(func(ctx context.Context, o client.Object) []reconcile.Request {
		if client.ObjectKeyFromObject(o) == r.DefaultSecret {
			o = &corev1.Secret{} // It serves every namespace.
		}
		return enqueue(ctx, o)
	})
	for kind, object := range map[string]client.Object{secretKind: &corev1.Secret{}, configMapKind: &corev1.ConfigMap{}} {
		isWanted := predicate.NewPredicateFuncs(func(o client.Object) bool {
			r.mu.Lock()
			defer r.mu.Unlock()
			_, wanted := r.wanted[source{kind, client.ObjectKeyFromObject(o)}]
			return wanted
		})
		isWanted.DeleteFunc = func(e event.DeleteEvent) bool {
			r.mu.Lock()
			defer r.mu.Unlock()
			// Each machine may have a user-data Secret of its own, so those are forgotten.
			from := source{kind, client.ObjectKeyFromObject(e.Object)}
			if r.wanted[from] == nil {
				delete(r.wanted, from)
			}
			return r.wanted[from] != nil
		}
		b = b.WatchesMetadata(object, affected, builder.WithPredicates(isWanted, predicate.ResourceVersionChangedPredicate{}))
	}
	return b
}

// shared returns the data of an object that many machines use, or nil if it does not exist.
func (r *Reader) shared(ctx context.Context, from source) (map[string]string, error) {
	return r.read(ctx, from, true)
}

func (r *Reader) read(ctx context.Context, from source, keep bool) (map[string]string, error) {
	r.mu.Lock()
	known, wanted := r.wanted[from]
	if !wanted {
		r.wanted[from] = nil
	}
	r.mu.Unlock()

	meta := &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: from.kind}}
	if err := r.cache.Get(ctx, from.key, meta); err != nil {
		return nil, client.IgnoreNotFound(err)
	}
	if known != nil && known.version == meta.ResourceVersion {
		return known.data, nil
	}
	data, err := r.fetch(ctx, from)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	if err == nil && keep {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.wanted[from] = &contents{meta.ResourceVersion, data}
	}
	return data, err
}

func (r *Reader) fetch(ctx context.Context, from source) (map[string]string, error) {
	var secret corev1.Secret
	var configMap corev1.ConfigMap
	var into client.Object = &secret
	if from.kind == configMapKind {
		into = &configMap
	}
	if err := r.live.Get(ctx, from.key, into); err != nil {
		return nil, err
	}
	data := map[string]string{}
	maps.Copy(data, configMap.Data)
	for _, binary := range []map[string][]byte{secret.Data, configMap.BinaryData} {
		for key, value := range binary {
			data[key] = string(value)
		}
	}
	return data, nil
}
