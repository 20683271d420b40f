package account

import (
	"context"
	"slices"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

// Fetch is how far FetchImage has got. The zero value means that a download is under way.
type Fetch struct {
	// Images have the name. No download of ours is known to be working on them.
	Images []prism.Image
	// Failure is Prism's reason, if a download from the caller's URL has failed. The next call starts another.
	Failure string
	// Doubt says why Prism cannot tell how a download is going.
	Doubt string
}

// FetchImage is DownloadImage for an image whose name stands for its content. Callers share one download
// even if their URLs differ, as signed ones do. It looks for the image itself, and only once the
// download's task has ended, because Prism can list an image whose checksum it has yet to check.
func (a *Account) FetchImage(ctx context.Context, spec prism.ImageSpec, log DownloadLog) (Fetch, error) {
	a.creating.Lock()
	defer a.creating.Unlock()
	id, source := downloadID(prism.ImageSpec{Name: spec.Name}), downloadID(spec)
	// A failure waits for the caller whose URL it is about, but not for ever.
	if d := a.downloads[id]; d != nil && d.failed() && !a.Now().Before(d.retryAt) {
		delete(a.downloads, id)
	}
	if err := a.recallDownload(ctx, id, log); err != nil {
		return Fetch{}, err
	}
	if d := a.downloads[id]; d == nil || !d.retryAt.IsZero() && !d.failed() {
		if found, err := a.fetched(ctx, id, spec, log); len(found) > 0 || err != nil {
			return Fetch{Images: found}, err
		}
	}
	d, err := a.advanceDownload(ctx, id, source, spec, log)
	switch {
	case err != nil:
		return Fetch{}, err
	case d.untracked:
		return Fetch{Doubt: withoutURL(d.failure, spec.URL)}, nil
	case d.failed() && d.Source == source:
		delete(a.downloads, id)
		return Fetch{Failure: withoutURL(d.failure, spec.URL)}, nil
	}
	return Fetch{}, nil
}

// fetched returns the images of a name, from a new list, and ends the record of a download that has its image.
func (a *Account) fetched(ctx context.Context, id string, spec prism.ImageSpec, log DownloadLog) ([]prism.Image, error) {
	a.images.expire()
	found, err := a.Images(ctx, func(i prism.Image) bool { return i.Name == spec.Name && i.State != prism.StateDeleting })
	if err != nil {
		return nil, err
	}
	// The download may have been for another project.
	if a.downloads[id] != nil && len(found) > 0 && !slices.ContainsFunc(found, func(i prism.Image) bool { return i.State == prism.StatePending }) {
		if err := log.SaveDownload(ctx, id, nil); err != nil {
			return nil, err
		}
		delete(a.downloads, id)
	}
	return prism.InProject(spec.Project, found, func(i prism.Image) prism.Scope { return i.Scope }), nil
}
