package account

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/utils/clock"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/rest"
	v3 "github.com/capibridge/capibridge/pkg/provider/internal/prism/v3"
	v4 "github.com/capibridge/capibridge/pkg/provider/internal/prism/v4"
)

// redetect is how often an upgrade of Prism Central is looked for.
const redetect = time.Hour

// Account is one set of credentials on one Prism Central. It is safe for concurrent use.
type Account struct {
	Slots Slots

	clock  clock.PassiveClock
	forced prism.Version
	v3     *v3.Client
	v4     *v4.Client

	// avoidV4Until is set when the account lacks a permission that only v4 may need.
	avoidV4Until atomic.Pointer[time.Time]

	detected   lookup[prism.API]
	servesV3   lookup[bool]
	unfinished lookup[[]prism.Task]
	clusters   lookup[[]prism.Cluster]
	subnets    lookup[[]prism.Subnet]
	images     lookup[[]prism.Image]
	projects   lookup[[]prism.Project]
	containers lookup[[]prism.StorageContainer]

	mu         sync.Mutex
	categories expiringMap[categoryKey, *lookup[*prism.Category]]
	gpus       expiringMap[string, *lookup[[]prism.GPUStock]]
	claims     map[string]claim
	// preferV3Until is by Element.
	preferV3Until map[string]time.Time
	byPrefix      expiringMap[string, *lookup[[]prism.VM]]
	// answered says whether Namesakes has already answered for a name.
	answered expiringMap[string, *atomic.Bool]

	// claiming is held from counting GPUs to claiming them.
	claiming sync.Mutex

	// creating is held while a category or an image is being created.
	creating  sync.Mutex
	downloads map[string]*download

	vms   watch[prism.VM]
	names watch[namesakes]
	tasks map[prism.Version]*watch[prism.Task]
}

func newAccount(client *rest.Client, forced prism.Version, c clock.PassiveClock, slots Slots) *Account {
	old := v3.New(client, c)
	return &Account{
		Slots: slots, clock: c, forced: forced, v3: old, v4: v4.New(client, old),
		claims: map[string]claim{}, downloads: map[string]*download{}, preferV3Until: map[string]time.Time{},
		tasks: map[prism.Version]*watch[prism.Task]{prism.V3: {}, prism.V4: {}},
	}
}

// Now is the time on the account's clock.
func (a *Account) Now() time.Time { return a.clock.Now() }

// API returns the dialect to speak: the forced one, else v4 if it is served, else v3.
func (a *Account) API(ctx context.Context) (prism.API, error) {
	switch a.forced {
	case prism.V3:
		return a.v3, nil
	case prism.V4:
		return a.v4, nil
	}
	if until := a.avoidV4Until.Load(); until != nil && a.Now().Before(*until) {
		return a.v3, nil
	}
	return a.detected.get(a.clock, redetect, func() (prism.API, error) {
		err := a.v4.Probe(ctx)
		if err == nil {
			return a.v4, nil
		}
		if isAny(err, prism.ErrNotServed, prism.ErrNotFound, prism.ErrInvalid, prism.ErrForbidden) {
			return a.v3, nil
		}
		// Where v4 is installed and not running, its gateway answers with server errors.
		if isServerError(err) {
			if _, again := a.v3.Clusters(ctx); again == nil {
				if a.v4.Probe(ctx) == nil {
					return a.v4, nil
				}
				return a.v3, nil
			}
		}
		return nil, err
	})
}

// AvoidV4 has the account speak v3 for at least so long, unless v4 is forced or v3 goes away.
func (a *Account) AvoidV4(d time.Duration) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if until, was := a.Now().Add(d), a.avoidV4Until.Load(); was == nil || was.Before(until) {
		a.avoidV4Until.Store(&until)
	}
}

// Call runs f with the current dialect. If that turns out not to be served,
// the next call detects it afresh. If v4 denies the call, later ones use v3 for a while:
// the role that OpenShift documents was drawn up for v3, and cannot power on a VM.
func Call[T any](ctx context.Context, a *Account, f func(prism.API) (T, error)) (T, error) {
	api, err := a.API(ctx)
	if err != nil {
		var zero T
		return zero, err
	}
	return callWith(ctx, a, api, f)
}

func callWith[T any](ctx context.Context, a *Account, api prism.API, f func(prism.API) (T, error)) (T, error) {
	result, err := f(api)
	switch {
	case errors.Is(err, prism.ErrNotServed):
		a.avoidV4Until.Store(nil)
		a.detected.expire()
		a.servesV3.expire()
	case errors.Is(err, prism.ErrForbidden) && a.forced == "" && api.Version() == prism.V4:
		if _, v3Err := a.v3.Clusters(ctx); v3Err == nil {
			a.AvoidV4(redetect)
			err = &prism.Error{Class: prism.ErrConflict, Message: "changing to API v3 after " + err.Error()}
		}
	}
	return result, err
}

func isAny(err error, classes ...error) bool {
	for _, class := range classes {
		if errors.Is(err, class) {
			return true
		}
	}
	return false
}
