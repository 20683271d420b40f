// Package packaging gives the CLI the operator's own manifests, and the names by which an installation is known.
package packaging

import (
	"bytes"
	"io/fs"
	"path"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"

	"github.com/capibridge/capibridge/config"
)

// DefaultImage stands for the image in the manifests that are checked in. Its
// host is reserved, so an unedited manifest can pull nobody's image.
const DefaultImage = "registry.example.com/capibridge:latest"

// File is one object, as YAML.
type File struct {
	Name string
	Data []byte
}

// Plain returns the manifests that install the operator from an image, which
// must be a valid reference. In order of name, each can be created after those before it.
func Plain(image string) []File {
	paths, err := fs.Glob(config.Install, "install/*.yaml")
	utilruntime.Must(err)
	var files []File
	for _, name := range paths {
		data, err := config.Install.ReadFile(name)
		utilruntime.Must(err)
		// The first line speaks of this repository's build.
		_, data, _ = bytes.Cut(data, []byte("\n"))
		files = append(files, File{Name: path.Base(name), Data: bytes.ReplaceAll(data, []byte(DefaultImage), []byte(image))})
	}
	return files
}
