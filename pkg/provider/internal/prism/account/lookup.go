package account

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/clock"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

const (
	// A look-up that finds what it wants can be this old. One that does not is repeated sooner.
	hitLife  = 30 * time.Second
	missLife = 3 * time.Second
	// errorLife lets everyone who queued behind a failed request share its failure.
	errorLife = 500 * time.Millisecond
)

// lookup is one shared answer from Prism.
type lookup[T any] struct {
	mu    sync.Mutex
	value T
	err   error
	at    time.Time
}

func (l *lookup[T]) get(c clock.PassiveClock, life time.Duration, fetch func() (T, error)) (T, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.err != nil {
		life = errorLife
	}
	if l.at.IsZero() || c.Since(l.at) >= life {
		l.value, l.err = fetch()
		l.at = c.Now()
	}
	return l.value, l.err
}

func (l *lookup[T]) expire() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.at = time.Time{}
}

func (l *lookup[T]) set(c clock.PassiveClock, value T) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.value, l.err, l.at = value, nil, c.Now()
}

func find[T any](ctx context.Context, a *Account, l *lookup[[]T], list func(prism.API, context.Context) ([]T, error), match func(T) bool) ([]T, error) {
	var found []T
	for _, life := range []time.Duration{hitLife, missLife} {
		all, err := l.get(a.clock, life, func() ([]T, error) {
			return Call(ctx, a, func(api prism.API) ([]T, error) { return list(api, ctx) })
		})
		if err != nil {
			return nil, err
		}
		for _, item := range all {
			if match(item) {
				found = append(found, item)
			}
		}
		if len(found) > 0 {
			break
		}
	}
	return found, nil
}

// Clusters returns the clusters that match. Like the other look-ups it filters
// here, because Prism's own filters match loosely.
func (a *Account) Clusters(ctx context.Context, match func(prism.Cluster) bool) ([]prism.Cluster, error) {
	list := func(api prism.API, ctx context.Context) ([]prism.Cluster, error) { return a.listClusters(ctx, api) }
	return find(ctx, a, &a.clusters, list, match)
}

// Subnets returns the subnets that match.
func (a *Account) Subnets(ctx context.Context, match func(prism.Subnet) bool) ([]prism.Subnet, error) {
	return find(ctx, a, &a.subnets, prism.API.Subnets, match)
}

// Images returns the images that match.
func (a *Account) Images(ctx context.Context, match func(prism.Image) bool) ([]prism.Image, error) {
	return find(ctx, a, &a.images, prism.API.Images, match)
}

// Projects returns the projects that match.
func (a *Account) Projects(ctx context.Context, match func(prism.Project) bool) ([]prism.Project, error) {
	return find(ctx, a, &a.projects, prism.API.Projects, match)
}

// StorageContainers returns the storage containers that match.
func (a *Account) StorageContainers(ctx context.Context, match func(prism.StorageContainer) bool) ([]prism.StorageContainer, error) {
	return find(ctx, a, &a.containers, prism.API.StorageContainers, match)
}

// RecentClusters returns every cluster, from a list no older than life.
func (a *Account) RecentClusters(ctx context.Context, life time.Duration) ([]prism.Cluster, error) {
	return a.clusters.get(a.clock, life, func() ([]prism.Cluster, error) {
		return Call(ctx, a, func(api prism.API) ([]prism.Cluster, error) { return a.listClusters(ctx, api) })
	})
}

// Category returns a category for the VMs of a project, or of none, or nil if it does not exist.
func (a *Account) Category(ctx context.Context, key, value, project string) (*prism.Category, error) {
	api, err := a.API(ctx)
	if err != nil {
		return nil, err
	}
	fetch := func() (*prism.Category, error) {
		// One false "not found" would make a VM that the cluster's teardown misses.
		for range 3 {
			found, err := Call(ctx, a, func(api prism.API) (prism.Category, error) { return api.Category(ctx, key, value, project) })
			if err == nil {
				return &found, nil
			}
			if !errors.Is(err, prism.ErrNotFound) {
				return nil, err
			}
		}
		return nil, nil
	}
	l := a.category(categoryKey{key, value, project})
	found, err := l.get(a.clock, hitLife, fetch)
	switch {
	case err == nil && found == nil:
		return l.get(a.clock, missLife, fetch)
	case err == nil && found.UUID == "" && api.Version() == prism.V4:
		// It was found through v3, before a change of dialect.
		return l.get(a.clock, 0, fetch)
	}
	return found, err
}

type categoryKey struct{ key, value, project string }

func (a *Account) category(key categoryKey) *lookup[*prism.Category] {
	a.mu.Lock()
	defer a.mu.Unlock()
	l, _ := a.categories.get(a.Now(), key, func() (*lookup[*prism.Category], error) {
		return &lookup[*prism.Category]{}, nil
	})
	return l
}

// Namesakes returns the VMs that have exactly this name. The machines of one set, whose
// names differ only after the last hyphen, share a list. A name that is asked for again
// gets a new list, since its VM may have been created meanwhile.
func (a *Account) Namesakes(ctx context.Context, name string) ([]prism.VM, error) {
	prefix := cmp.Or(name[:strings.LastIndex(name, "-")+1], name)
	a.mu.Lock()
	list, _ := a.byPrefix.get(a.Now(), prefix, func() (*lookup[[]prism.VM], error) { return &lookup[[]prism.VM]{}, nil })
	answered, _ := a.answered.get(a.Now(), name, func() (*atomic.Bool, error) { return &atomic.Bool{}, nil })
	a.mu.Unlock()

	life := hitLife
	if answered.Load() {
		life = 0
	}
	vms, err := list.get(a.clock, life, func() ([]prism.VM, error) {
		return Call(ctx, a, func(api prism.API) ([]prism.VM, error) { return api.VMsByPrefix(ctx, prefix) })
	})
	if err != nil {
		return nil, err
	}
	answered.Store(true)
	return slices.DeleteFunc(slices.Clone(vms), func(vm prism.VM) bool { return vm.Name != name }), nil
}
