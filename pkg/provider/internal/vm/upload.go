package vm

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/summary"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
)

// ImageRequest asks for an image ahead of any VM. Its name must stand for its content.
type ImageRequest struct {
	Name, URL, SHA256 string
	Project           *infrav1.NutanixResourceIdentifier
	// ClusterID completes the ownership category's key.
	ClusterID       string
	CreateIfMissing infrav1.NutanixPrerequisites
}

// EnsureImage takes one step towards the image, and returns its UUID once Prism has it whole. Until then it returns an error.
func EnsureImage(ctx context.Context, acct *account.Account, req ImageRequest, log account.DownloadLog) (string, error) {
	r := &resolver{acct: acct, req: Request{ClusterID: req.ClusterID, CreateIfMissing: req.CreateIfMissing}}
	if req.Project != nil {
		r.project = r.findProject(ctx, *req.Project)
	}
	spec := r.imageSpec(infrav1.NutanixImageSource{Name: req.Name, URL: req.URL, SHA256: req.SHA256})
	if owned := r.ownership(ctx); owned != nil {
		spec.Categories = []prism.Category{*owned}
	}
	if err := r.result(); err != nil {
		return "", err
	}
	switch fetch, err := acct.FetchImage(ctx, spec, log); {
	case err != nil:
		return "", err
	case fetch.Failure != "":
		return "", Waiting(infrav1.DownloadFailedReason, recheckInvalid, "Prism Central failed to download an image with the SHA-256 %s: %s", req.SHA256, fetch.Failure)
	case fetch.Doubt != "":
		return "", Waiting(infrav1.WaitingForImageReason, recheckDownload, "Prism Central does not list the image yet; %s", fetch.Doubt)
	case len(fetch.Images) == 0:
		return "", Waiting(infrav1.WaitingForImageReason, recheckDownload, "Prism Central is downloading the image")
	default:
		return soleImage(fetch.Images)
	}
}

// soleImage accepts no namesake, even a broken one, because the Machine API refuses a name that two images have.
func soleImage(found []prism.Image) (string, error) {
	image := found[0]
	taken := func(format string, args ...any) (string, error) {
		return "", Waiting(infrav1.ImageNameTakenReason, recheckInvalid, format, args...)
	}
	switch {
	case len(found) > 1:
		var all []string
		for _, i := range slices.SortedFunc(slices.Values(found), oldestFirst) {
			all = append(all, fmt.Sprintf("%s (%s)", i.UUID, i.State))
		}
		return taken("Prism Central has %d images of this name; delete or rename all but one of %s", len(found), summary.Join(all, ", "))
	case image.State == prism.StatePending:
		return "", Waiting(infrav1.WaitingForImageReason, recheckDownload,
			"Prism Central lists the image as unfinished; if no task is working on it, delete the image %s", image.UUID)
	case image.Description != ourImage:
		return taken("the image %s has this name, but not the description %q, so its content is unknown; rename it in Prism Central", image.UUID, ourImage)
	case !usable(image, prism.DiskImage):
		return taken("the image %s has this name, and is a %s in the state %s; delete it in Prism Central", image.UUID, cmp.Or(image.Type, prism.DiskImage), image.State)
	}
	return image.UUID, nil
}
