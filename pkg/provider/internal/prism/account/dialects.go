package account

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

// An account has one current dialect. This file has the calls that go to the other.

// Speaks says whether a create can be sent in a dialect: the current one, or v3 as the fallback for v4.
func (a *Account) Speaks(ctx context.Context, version prism.Version) (bool, error) {
	api, err := a.API(ctx)
	switch {
	case err != nil:
		return false, err
	case api.Version() == version:
		return true, nil
	case version != prism.V3 || a.forced != "":
		return false, nil
	}
	return a.servesV3.get(a.clock, redetect, func() (bool, error) {
		_, err := a.v3.Clusters(ctx)
		if isAny(err, prism.ErrNotServed, prism.ErrNotFound, prism.ErrInvalid, prism.ErrForbidden) {
			return false, nil
		}
		return err == nil, err
	})
}

// CallIn is like Call for one dialect. It sends nothing if the account no longer Speaks that.
func CallIn[T any](ctx context.Context, a *Account, version prism.Version, f func(prism.API) (T, error)) (zero T, _ error) {
	changed := &prism.Error{Class: prism.ErrConflict, Message: "the API has changed", Unsent: true}
	speaks, err := a.Speaks(ctx, version)
	if err != nil {
		return zero, unsent(err)
	} else if !speaks {
		return zero, changed
	}
	if api, err := a.API(ctx); err != nil {
		return zero, unsent(err)
	} else if api.Version() == version {
		return callWith(ctx, a, api, f)
	} else if version != prism.V3 {
		return zero, changed
	}
	result, err := f(a.v3)
	switch {
	case errors.Is(err, prism.ErrNotServed):
		a.servesV3.expire()
	case errors.Is(err, prism.ErrForbidden):
		a.servesV3.set(a.clock, false)
		changed.Message = "changing to API v4 after " + err.Error()
		return zero, changed
	}
	return result, err
}

// unsent marks the failure of a look-up as having kept a write from being sent.
func unsent(err error) error {
	if failure, ok := errors.AsType[*prism.Error](err); ok {
		marked := *failure
		marked.Unsent = true
		return &marked
	}
	return err
}

// PreferV3 notes that v3 has made a VM on an Element where v4 kept failing to.
func (a *Account) PreferV3(element string) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.preferV3Until[element] = a.Now().Add(redetect)
}

// PrefersV3 says whether that was lately.
func (a *Account) PrefersV3(element string) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.Now().Before(a.preferV3Until[element])
}

// listClusters also keeps the account on v3 for as long as an Element's VMs are beyond v4's reach.
func (a *Account) listClusters(ctx context.Context, api prism.API) ([]prism.Cluster, error) {
	clusters, err := api.Clusters(ctx)
	if err != nil || !slices.ContainsFunc(clusters, prism.Cluster.PredatesV4) {
		return clusters, err
	}
	speaks, err := a.Speaks(ctx, prism.V3)
	if speaks {
		a.AvoidV4(redetect)
	}
	return clusters, err
}

// DetachVolumeGroup uses v4's action whatever the current dialect, as Nutanix's own provider
// does. Rewriting the VM through v3 has no such precedent, so it is the last resort.
func (a *Account) DetachVolumeGroup(ctx context.Context, vm prism.VM, group string) (string, error) {
	api, err := a.API(ctx)
	if err != nil {
		return "", err
	}
	task, err := a.v4.DetachVolumeGroup(ctx, vm, group)
	v4IsDown := api.Version() == prism.V3 && isServerError(err)
	if !v4IsDown && !isAny(err, prism.ErrNotServed, prism.ErrNotFound, prism.ErrInvalid, prism.ErrForbidden) {
		return task, err
	}
	if speaks, v3Err := a.Speaks(ctx, prism.V3); v3Err != nil {
		return "", v3Err
	} else if !speaks {
		return "", err
	}
	return CallIn(ctx, a, prism.V3, func(api prism.API) (string, error) { return api.DetachVolumeGroup(ctx, vm, group) })
}

func isServerError(err error) bool {
	failure, ok := errors.AsType[*prism.Error](err)
	return ok && failure.Status >= http.StatusInternalServerError
}

// dialectOf tells a task's dialect by its ID. In v4 that is a service's name, a colon and a UUID.
func dialectOf(task string) prism.Version {
	if strings.Contains(task, ":") {
		return prism.V4
	}
	return prism.V3
}

// askAboutTasks runs f in the dialect that started the tasks. If that is denied or not served, they are lost.
// An outage is not taken for that, or a create that is only slow would be repeated.
func askAboutTasks[T any](ctx context.Context, a *Account, version prism.Version, f func(prism.API) (T, error)) (zero T, _ error) {
	api, err := a.API(ctx)
	if err != nil {
		return zero, err
	}
	if api.Version() == version {
		return callWith(ctx, a, api, f)
	}
	api = a.v3
	if version == prism.V4 {
		api = a.v4
	}
	result, err := f(api)
	if isAny(err, prism.ErrNotServed, prism.ErrForbidden) {
		return zero, &prism.Error{Class: prism.ErrNotFound, Operation: "get task"}
	}
	return result, err
}

// UnfinishedTask returns a task that is at work on an entity, if a list no older than life shows
// one. That is only a courtesy, so a list that cannot be had counts as empty, unless it is just a matter of waiting.
func (a *Account) UnfinishedTask(ctx context.Context, uuid string, life time.Duration) (*prism.Task, error) {
	api, err := a.API(ctx)
	if err != nil {
		return nil, err
	}
	tasks, err := a.unfinished.get(a.clock, life, func() ([]prism.Task, error) { return api.UnfinishedTasks(ctx) })
	if errors.Is(err, prism.ErrThrottled) {
		return nil, err
	}
	if i := slices.IndexFunc(tasks, func(t prism.Task) bool { return t.Affects(uuid) }); i >= 0 {
		return &tasks[i], nil
	}
	return nil, nil
}
