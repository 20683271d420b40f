package vm

import (
	"cmp"
	"context"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"text/template"
	"time"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/bootimage"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

const (
	// ourImage describes the images that the provider creates.
	ourImage        = "Created by capibridge"
	recheckDownload = 2 * time.Second
	defaultLookup   = "capx-{{.BaseOS}}-{{.K8sVersion}}-*"
)

// usable leaves out images that are failed, unfinished or being deleted. Prism
// need not know an image's type.
func usable(image prism.Image, kind prism.ImageType) bool {
	return image.State == prism.StateComplete && (image.Type == kind || image.Type == "")
}

func scopeOf(image prism.Image) prism.Scope { return image.Scope }

func oldestFirst(a, b prism.Image) int {
	return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name), cmp.Compare(a.UUID, b.UUID))
}

// sourceImage resolves a data source. The type only settles a shared name.
func (r *resolver) sourceImage(ctx context.Context, field string, id infrav1.NutanixResourceIdentifier, prefer prism.ImageType) string {
	found := lookUp(ctx, r, r.acct.Images, func(i prism.Image) bool { return usable(i, i.Type) && identifies(id, i.UUID, i.Name) })
	found = inProject(r, id, found, scopeOf)
	if preferred := slices.DeleteFunc(slices.Clone(found), func(i prism.Image) bool { return i.Type != prefer }); len(preferred) > 0 {
		found = preferred
	}
	return only(r, field, "image", id, r.forProject(inPrism), found).UUID
}

func (r *resolver) systemImage(ctx context.Context) string {
	spec := r.req.Spec
	if spec.Image == nil {
		return r.lookUpImage(ctx, spec.ImageLookup)
	}
	id := *spec.Image
	found := lookUp(ctx, r, r.acct.Images, func(i prism.Image) bool {
		return usable(i, prism.DiskImage) && identifies(id, i.UUID, i.Name)
	})
	found = inProject(r, id, found, scopeOf)
	// Two clusters can download one image at once. The copies are alike.
	if len(found) > 1 && !slices.ContainsFunc(found, func(i prism.Image) bool { return i.Description != ourImage }) {
		found = []prism.Image{slices.MinFunc(found, oldestFirst)}
	}
	sources := r.req.CreateIfMissing.Images
	i := slices.IndexFunc(sources, func(s infrav1.NutanixImageSource) bool { return identifies(id, "", s.Name) })
	if i >= 0 && (len(found) == 0 || r.acct.Downloading(r.imageSpec(sources[i]))) {
		r.download(ctx, sources[i])
		return ""
	}
	return only(r, "spec.image", "disk image", id, r.forProject(inPrism), found).UUID
}

// imageSpec falls back on the digest in the URL's sha256 parameter, where the OpenShift installer puts it.
func (r *resolver) imageSpec(source infrav1.NutanixImageSource) prism.ImageSpec {
	image := prism.ImageSpec{Name: source.Name, Description: ourImage, URL: source.URL, SHA256: source.SHA256, Project: r.project}
	if address, err := url.Parse(source.URL); err == nil && bootimage.IsSHA256(address.Query().Get("sha256")) {
		image.SHA256 = cmp.Or(image.SHA256, strings.ToLower(address.Query().Get("sha256")))
	}
	return image
}

func (r *resolver) download(ctx context.Context, source infrav1.NutanixImageSource) {
	image := r.imageSpec(source)
	if owned := r.ownership(ctx); owned != nil {
		image.Categories = []prism.Category{*owned}
	}
	if !r.mayAct() {
		return
	}
	var failure string
	failure, r.err = r.acct.DownloadImage(ctx, image, r.downloads)
	r.wait = Waiting(infrav1.WaitingForImageReason, recheckDownload, "Prism Central is downloading the image %q", source.Name)
	if failure != "" {
		r.wait = Waiting(infrav1.WaitingForImageReason, recheckInvalid,
			"Prism Central failed to download the image %q, and will try again; check spec.createIfMissing.images of the NutanixCluster: %s", source.Name, failure)
	}
}

func (r *resolver) lookUpImage(ctx context.Context, lookup *infrav1.NutanixImageLookup) string {
	const field = "spec.imageLookup"
	if lookup == nil {
		r.add("spec.image", "give an image or an imageLookup")
		return ""
	}
	var text strings.Builder
	format, err := template.New("format").Parse(cmp.Or(lookup.Format, defaultLookup))
	if err == nil {
		err = format.Execute(&text, struct{ BaseOS, K8sVersion string }{lookup.BaseOS, strings.TrimPrefix(r.req.KubernetesVersion, "v")})
	}
	var pattern *regexp.Regexp
	if err == nil {
		pattern, err = regexp.Compile(text.String())
	}
	if err != nil {
		r.add(field+".format", "%v", err)
		return ""
	}
	found := lookUp(ctx, r, r.acct.Images, func(i prism.Image) bool { return usable(i, prism.DiskImage) && pattern.MatchString(i.Name) })
	if found = prism.InProject(r.project, found, scopeOf); len(found) == 0 {
		r.add(field, "no disk image %s has a name that matches %q", r.forProject(inPrism), pattern)
		return ""
	}
	return slices.MaxFunc(found, oldestFirst).UUID
}
