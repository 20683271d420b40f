package main

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"io"
	"io/fs"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	. "github.com/onsi/gomega"
)

// must fails the test on an error. Each test registers itself with Gomega first.
func must[T any](value T, err error) T {
	ExpectWithOffset(1, err).NotTo(HaveOccurred())
	return value
}

// builder runs the real Makefile with a stand-in for the compiler, and none of the user's settings or logins.
type builder struct {
	t            *testing.T
	dist, logins string
	umask        string
}

func newBuilder(t *testing.T) builder {
	RegisterTestingT(t)
	b := builder{t: t, dist: filepath.Join(t.TempDir(), "my dist"), logins: t.TempDir(), umask: "022"}
	b.storeLogins("{}")
	return b
}

func (b builder) storeLogins(config string) {
	Expect(os.WriteFile(filepath.Join(b.logins, "config.json"), []byte(config), 0o600)).To(Succeed())
}

func (b builder) try(args ...string) (string, error) {
	standIn := "GOBUILD=hack/release/testdata/go-build"
	shell := []string{"-c", "umask " + b.umask + ` && exec make --silent -C ../.. "$@"`, "sh", standIn, "DIST=" + b.dist}
	cmd := exec.CommandContext(b.t.Context(), "sh", append(shell, args...)...)
	cmd.Env = append(os.Environ(), "DOCKER_CONFIG="+b.logins, "MAKEFLAGS=", "IMAGE=", "PUSH=")
	output, err := cmd.CombinedOutput()
	return string(output), err
}

func (b builder) run(args ...string) string {
	output, err := b.try(args...)
	ExpectWithOffset(1, err).NotTo(HaveOccurred(), output)
	return output
}

func (b builder) read(path ...string) string {
	return string(must(os.ReadFile(filepath.Join(b.dist, filepath.Join(path...)))))
}

// serveRegistry starts a registry on the loopback address, and returns its host.
func serveRegistry(t *testing.T, wrap func(http.Handler) http.Handler) string {
	server := httptest.NewServer(wrap(registry.New(registry.Logger(log.New(io.Discard, "", 0)))))
	t.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

func open(h http.Handler) http.Handler { return h }

func untar(in io.Reader) fstest.MapFS {
	files := fstest.MapFS{}
	for r := tar.NewReader(in); ; {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return files
		}
		Expect(err).NotTo(HaveOccurred())
		files[strings.TrimSuffix(header.Name, "/")] = &fstest.MapFile{Data: must(io.ReadAll(r)), Mode: header.FileInfo().Mode()}
	}
}

func unpack(name, content string) fs.FS {
	data := bytes.NewReader([]byte(content))
	if strings.HasSuffix(name, ".zip") {
		return must(zip.NewReader(data, data.Size()))
	}
	return untar(must(gzip.NewReader(data)))
}

// index opens an image's archive, and checks every digest in it.
func (b builder) index(path ...string) v1.ImageIndex {
	folder := b.t.TempDir()
	Expect(os.CopyFS(folder, untar(strings.NewReader(b.read(path...))))).To(Succeed())
	top := must(layout.ImageIndexFromPath(folder))
	entries := must(top.IndexManifest()).Manifests
	Expect(entries).To(HaveLen(1))
	index := must(top.ImageIndex(entries[0].Digest))
	Expect(validate.Index(index)).To(Succeed())
	return index
}

func filesOf(i v1.Image) fstest.MapFS {
	r := mutate.Extract(i)
	defer r.Close()
	return untar(r)
}

func text(files fs.FS, name string) string { return string(must(fs.ReadFile(files, name))) }
