package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// nonRoot is numeric, because a kubelet cannot check runAsNonRoot against a name.
const nonRoot = "65532:65532"

// image is an OCI index, with one image of one layer for each platform.
type image struct {
	// file is the name of its archive.
	file            string
	repository, tag string
	index           v1.ImageIndex
	digest          v1.Hash
}

func (i image) byTag() string    { return i.repository + ":" + i.tag }
func (i image) byDigest() string { return i.repository + "@" + i.digest.String() }

// newImage packs the folder that root returns for each platform.
func (j job) newImage(file, repository string, config v1.Config, root func(v1.Platform) (string, error)) (image, error) {
	config.User = nonRoot
	config.Labels["org.opencontainers.image.source"] = homepage
	config.Labels["org.opencontainers.image.version"] = j.version

	var index v1.ImageIndex = empty.Index
	for _, p := range j.imagePlatforms {
		folder, err := root(p)
		if err != nil {
			return image{}, err
		}
		layer := filepath.Join(j.work, file+"-layer-"+p.Architecture)
		if err := pack(layer, folder, asTarGz); err != nil {
			return image{}, err
		}
		one, err := fromLayer(layer, p, config)
		if err != nil {
			return image{}, err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: runnable{one}, Descriptor: v1.Descriptor{Platform: &p}})
	}
	digest, err := index.Digest()
	return image{file: file, repository: repository, tag: j.tag, index: index, digest: digest}, err
}

// runnable keeps the library from giving an image an artifactType in its index.
// Older versions of skopeo cannot copy such an index without changing its digest.
type runnable struct{ v1.Image }

func (runnable) ArtifactType() (string, error) { return "", nil }

func fromLayer(file string, p v1.Platform, config v1.Config) (v1.Image, error) {
	layer, err := tarball.LayerFromFile(file, tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return nil, err
	}
	created := v1.Time{Time: epoch}
	base, err := mutate.ConfigFile(
		mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON),
		&v1.ConfigFile{OS: p.OS, Architecture: p.Architecture, Created: created, Config: config, RootFS: v1.RootFS{Type: "layers"}})
	if err != nil {
		return nil, err
	}
	return mutate.Append(base, mutate.Addendum{Layer: layer, History: v1.History{Created: created}})
}

// save writes the image to a folder as a tar of an OCI layout, which skopeo and podman call an oci-archive.
func (i image) save(folder, work string) error {
	path, err := layout.Write(filepath.Join(work, i.file+"-layout"), empty.Index)
	if err != nil {
		return err
	}
	defer os.RemoveAll(string(path))
	if err := path.AppendIndex(i.index, layout.WithAnnotations(map[string]string{"org.opencontainers.image.ref.name": i.byTag()})); err != nil {
		return err
	}
	// The library makes these files executable, subject to the umask.
	for _, file := range []string{"index.json", "oci-layout"} {
		if err := os.Chmod(filepath.Join(string(path), file), 0o644); err != nil {
			return err
		}
	}
	return pack(filepath.Join(folder, i.file), string(path), asTar)
}

// push uses the credentials that "docker login" or "podman login" has stored.
func (i image) push(ctx context.Context) error {
	tag, err := name.NewTag(i.byTag(), name.StrictValidation)
	if err == nil {
		err = remote.WriteIndex(tag, i.index, remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain))
	}
	if err != nil {
		return fmt.Errorf("pushing %s: %w", i.byTag(), err)
	}
	return nil
}
