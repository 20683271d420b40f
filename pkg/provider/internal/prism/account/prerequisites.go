package account

import (
	"context"
	"errors"
	"time"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

const (
	downloadPoll = 2 * time.Second
	// downloadRetry is the wait before downloading again, after a failure or
	// after a success whose image never shows.
	downloadRetry = time.Minute
)

// EnsureCategory returns a category, creating it if it is missing.
func (a *Account) EnsureCategory(ctx context.Context, key, value string) (prism.Category, error) {
	a.creating.Lock()
	defer a.creating.Unlock()
	found, err := a.Category(ctx, key, value)
	if err == nil && found == nil {
		_, err = Call(ctx, a, func(api prism.API) (struct{}, error) { return struct{}{}, api.CreateCategory(ctx, key, value) })
		a.category(key, value).expire()
		if err == nil {
			found, err = a.Category(ctx, key, value)
		}
	}
	if err != nil {
		return prism.Category{}, err
	}
	if found == nil {
		return prism.Category{}, &prism.Error{Class: prism.ErrConflict, Operation: "create category", Message: "it is not listed yet"}
	}
	return *found, nil
}

// download is one attempt at creating an image.
type download struct {
	url   string
	api   prism.Version
	token string
	task  string
	// ended is when the attempt was over, and failure is Prism's reason if it failed.
	ended   time.Time
	failure string
}

// DownloadImage has Prism fetch an image that the caller could not find. However
// many callers ask, one download runs. It returns why the last one failed, if it did.
func (a *Account) DownloadImage(ctx context.Context, spec prism.ImageSpec) (failure string, err error) {
	a.creating.Lock()
	defer a.creating.Unlock()
	api, err := a.API(ctx)
	if err != nil {
		return "", err
	}
	d := a.downloads[spec.Name]
	if d == nil || d.url != spec.URL || d.api != api.Version() || !d.ended.IsZero() && a.clock.Since(d.ended) > downloadRetry {
		token, err := api.NewToken(ctx)
		if err != nil {
			return "", err
		}
		d = &download{url: spec.URL, api: api.Version(), token: token}
		a.downloads[spec.Name] = d
	}
	switch {
	case !d.ended.IsZero():
	case d.task == "":
		accepted, err := Call(ctx, a, func(prism.API) (prism.Accepted, error) { return api.CreateImage(ctx, d.token, spec) })
		if isAny(err, prism.ErrInvalid, prism.ErrConflict) {
			d.ended, d.failure = a.Now(), err.Error()
		} else if err != nil {
			return "", err
		}
		d.task = accepted.Task
	default:
		task, err := a.Task(ctx, d.task, downloadPoll)
		if err != nil && !errors.Is(err, prism.ErrNotFound) {
			return "", err
		}
		if err != nil || task.State != prism.TaskRunning {
			d.ended, d.failure = a.Now(), task.Message
			a.images.expire()
		}
	}
	return d.failure, nil
}

// Downloading reports whether a download begun by DownloadImage is still running.
// Prism may list such an image before it can be used.
func (a *Account) Downloading(name string) bool {
	a.creating.Lock()
	defer a.creating.Unlock()
	d := a.downloads[name]
	return d != nil && d.task != "" && d.ended.IsZero()
}
