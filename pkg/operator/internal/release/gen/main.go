// Command gen writes the payload manifests, the OLM bundle and catalog, and the kustomization.
package main

import (
	"bytes"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/blang/semver/v4"

	"github.com/capibridge/capibridge/pkg/operator/internal/release"
)

func main() {
	o := release.DefaultBundle
	flag.StringVar(&o.Image, "image", o.Image, "The bundle's operator image.")
	flag.StringVar(&o.BundleImage, "bundle-image", o.BundleImage, "The bundle's own image, for the catalog.")
	flag.Func("version", "The bundle's version.", func(s string) (err error) {
		o.Version, err = semver.ParseTolerant(s)
		return err
	})
	flag.Parse()
	if flag.NArg() != 1 || o.Image == "" || o.BundleImage == "" {
		fmt.Fprintln(os.Stderr, "usage: gen [-version V] [-image IMAGE] [-bundle-image IMAGE] OUTPUT-DIR")
		os.Exit(2)
	}
	if err := write(flag.Arg(0), release.All(o)); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func write(root string, files release.Files) error {
	for name, data := range files {
		path := filepath.Join(root, name)
		if old, err := os.ReadFile(path); err == nil && bytes.Equal(old, data) {
			continue
		}
		if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
			return err
		}
		if err := os.WriteFile(path, data, 0o644); err != nil {
			return err
		}
	}
	for _, folder := range release.Folders {
		err := fs.WalkDir(os.DirFS(root), folder, func(name string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() || files[name] != nil {
				return err
			}
			return os.Remove(filepath.Join(root, name))
		})
		if err != nil {
			return err
		}
	}
	return nil
}
