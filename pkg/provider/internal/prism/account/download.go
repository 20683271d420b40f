package account

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

const (
	downloadPoll = 2 * time.Second
	// downloadRetry is the wait before downloading again, after a failure or
	// after a success whose image never shows.
	downloadRetry = time.Minute
	// untrackedRetry is that wait when Prism seems to have the request, and has named no task.
	untrackedRetry = 30 * time.Minute
	// taskLostAfter is how long Prism must deny a download's task, since its "not found" can be wrong.
	taskLostAfter = 5 * time.Minute
)

// Download is an attempt at creating an image, recorded before Prism hears of it. It
// is stored as JSON, which later versions must go on reading.
type Download struct {
	API   prism.Version `json:"api"`
	Token string        `json:"token"`
	Task  string        `json:"task,omitempty"`
	// Source identifies the URL of a download that FetchImage began.
	Source string `json:"source,omitempty"`
}

// DownloadLog keeps each Download across a restart, since no list need show an image that is on its way.
type DownloadLog interface {
	// LoadDownload returns nil if there is none with that ID.
	LoadDownload(ctx context.Context, id string) (*Download, error)
	// SaveDownload removes the record if given nil.
	SaveDownload(ctx context.Context, id string, d *Download) error
}

type download struct {
	Download
	// mayHaveArrived means that an earlier request with the token may have had its effect.
	mayHaveArrived bool
	// deniedSince is when Prism stopped showing the task.
	deniedSince time.Time
	// retryAt is set once the attempt is over, and failure is Prism's reason if it failed.
	retryAt time.Time
	failure string
	// untracked means that failure is only why the attempt cannot be followed. It may yet succeed.
	untracked bool
}

func (d *download) failed() bool { return d.failure != "" && !d.untracked }

// downloadID does not show the URL, which can hold a secret.
func downloadID(spec prism.ImageSpec) string {
	return uuid.NewSHA1(uuid.NameSpaceURL, fmt.Appendf(nil, "%q %q %q", spec.URL, spec.Name, spec.Project)).String()
}

// DownloadImage has Prism fetch an image that the caller could not find. However
// many callers ask, one download runs. It returns why the last one failed, if it did.
func (a *Account) DownloadImage(ctx context.Context, spec prism.ImageSpec, log DownloadLog) (failure string, err error) {
	a.creating.Lock()
	defer a.creating.Unlock()
	d, err := a.advanceDownload(ctx, downloadID(spec), "", spec, log)
	if err != nil {
		return "", err
	}
	return withoutURL(d.failure, spec.URL), nil
}

// advanceDownload takes an attempt one step further. source is for a new attempt's record.
func (a *Account) advanceDownload(ctx context.Context, id, source string, spec prism.ImageSpec, log DownloadLog) (*download, error) {
	d, err := a.currentDownload(ctx, id, source, log)
	switch {
	case err != nil, !d.retryAt.IsZero():
	case d.Task == "":
		err = errorWithoutURL(a.startDownload(ctx, d, id, spec, log), spec.URL)
	default:
		err = a.followDownload(ctx, d, id, log)
	}
	return d, err
}

// recallDownload takes up an attempt that was recorded before a restart, or through another account.
func (a *Account) recallDownload(ctx context.Context, id string, log DownloadLog) error {
	if a.downloads[id] != nil {
		return nil
	}
	stored, err := log.LoadDownload(ctx, id)
	if stored != nil {
		a.downloads[id] = &download{Download: *stored, mayHaveArrived: true}
	}
	return err
}

// currentDownload returns the attempt that is under way or has just ended, or else records a new one.
func (a *Account) currentDownload(ctx context.Context, id, source string, log DownloadLog) (*download, error) {
	if err := a.recallDownload(ctx, id, log); err != nil {
		return nil, err
	}
	switch d := a.downloads[id]; {
	case d == nil:
	case !d.retryAt.IsZero():
		if a.Now().Before(d.retryAt) {
			return d, nil
		}
	case d.Task != "":
		return d, nil
	default:
		if speaks, err := a.Speaks(ctx, d.API); speaks || err != nil {
			return d, err
		}
		// The other dialect would not know the token, and would make a second image.
		if d.mayHaveArrived {
			d.retryAt, d.failure = a.Now().Add(untrackedRetry), "it may still be running an earlier request, made through API "+string(d.API)
			d.untracked = true
			return d, nil
		}
	}
	next, err := Call(ctx, a, func(api prism.API) (Download, error) {
		token, err := api.NewToken(ctx)
		return Download{API: api.Version(), Token: token, Source: source}, err
	})
	if err == nil {
		err = log.SaveDownload(ctx, id, &next)
	}
	if err != nil {
		return nil, err
	}
	a.downloads[id] = &download{Download: next}
	return a.downloads[id], nil
}

func (a *Account) startDownload(ctx context.Context, d *download, id string, spec prism.ImageSpec, log DownloadLog) error {
	var reply error
	accepted, err := CallIn(ctx, a, d.API, func(api prism.API) (accepted prism.Accepted, _ error) {
		accepted, reply = api.CreateImage(ctx, d.Token, spec)
		return accepted, reply
	})
	switch refused := isAny(reply, prism.ErrInvalid, prism.ErrConflict); {
	case refused && d.mayHaveArrived:
		d.retryAt, d.failure = a.Now().Add(untrackedRetry), "it may still be running an earlier request: "+reply.Error()
		d.untracked = true
		return nil
	case refused:
		d.retryAt, d.failure = a.Now().Add(downloadRetry), reply.Error()
		return log.SaveDownload(ctx, id, nil)
	case err != nil:
		d.mayHaveArrived = d.mayHaveArrived || !prism.HadNoEffect(err)
		return err
	}
	d.Task = accepted.Task
	return log.SaveDownload(ctx, id, &d.Download)
}

func (a *Account) followDownload(ctx context.Context, d *download, id string, log DownloadLog) error {
	task, err := a.Task(ctx, d.Task, downloadPoll)
	if errors.Is(err, prism.ErrNotFound) {
		if d.deniedSince = cmp.Or(d.deniedSince, a.Now()); a.Now().Sub(d.deniedSince) < taskLostAfter {
			return nil
		}
	} else if d.deniedSince = (time.Time{}); err != nil || task.State == prism.TaskRunning {
		return err
	}
	// FetchImage keeps the record until it has seen the image, in case of a restart while the list lags.
	if d.Source == "" || task.State != prism.TaskSucceeded {
		if err := log.SaveDownload(ctx, id, nil); err != nil {
			return err
		}
	}
	d.retryAt, d.failure = a.Now().Add(downloadRetry), task.Message
	a.images.expire()
	return nil
}

// Downloading reports whether a download begun by DownloadImage is still running.
// Prism may list such an image before it can be used.
func (a *Account) Downloading(spec prism.ImageSpec) bool {
	a.creating.Lock()
	defer a.creating.Unlock()
	d := a.downloads[downloadID(spec)]
	return d != nil && d.Task != "" && d.deniedSince.IsZero() && d.retryAt.IsZero()
}
