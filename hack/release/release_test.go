package main

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	. "github.com/onsi/gomega"
	"sigs.k8s.io/yaml"
)

func TestARelease(t *testing.T) {
	const version = "v99.2.0-rc.1"
	b := newBuilder(t)
	repository := serveRegistry(t, open) + "/team/capibridge"
	args := []string{"release", "VERSION=" + version, "IMAGE=" + repository}
	output := b.run(append(args, "PUSH=true")...)
	folder, checksums := filepath.Join(b.dist, version), b.read(version, "checksums.txt")

	images := strings.Fields(b.read(version, "images.txt"))
	Expect(images).To(HaveLen(3))
	operator, bundle, catalog := images[0], images[1], images[2]
	imagesIn := func(manifest string) []string {
		return regexp.MustCompile(`(`+regexp.QuoteMeta(repository)+`|registry\.example\.com)[^\s}]*`).FindAllString(manifest, -1)
	}
	story := func(name string, check func()) {
		t.Run(name, func(t *testing.T) {
			RegisterTestingT(t)
			check()
		})
	}

	story("pushes the images that it saves", func() {
		for i, saved := range []struct{ file, suffix string }{{"image", ""}, {"bundle", "-bundle"}, {"catalog", "-catalog"}} {
			digest := must(b.index(version, "capibridge-"+saved.file+".tar").Digest())
			Expect(images[i]).To(Equal(repository + saved.suffix + "@" + digest.String()))
			Expect(must(remote.Index(must(name.NewTag(repository + saved.suffix + ":" + version)))).Digest()).To(Equal(digest))
		}
	})

	story("leads from the catalog to the bundle to the operator, by digest", func() {
		image := must(remote.Image(must(name.NewDigest(catalog))))
		configs := must(image.ConfigFile()).Config.Labels["operators.operatorframework.io.index.configs.v1"]
		files := must(fs.Sub(filesOf(image), strings.TrimPrefix(configs, "/")))
		Expect(fs.Glob(files, "*")).To(ConsistOf("capibridge"), "OLM parses every file there")
		blobs := text(files, "capibridge/catalog.yaml")
		Expect(blobs).To(And(ContainSubstring("\nimage: %s\n", bundle), ContainSubstring("name: capibridge.%s\n", version)))
		Expect(imagesIn(blobs)).To(HaveEach(BeElementOf(operator, bundle)))

		image = must(remote.Image(must(name.NewDigest(bundle))))
		Expect(must(image.ConfigFile()).Config.Labels).To(HaveKeyWithValue("operators.operatorframework.io.bundle.mediatype.v1", "registry+v1"))
		Expect(fs.Glob(filesOf(image), "*")).To(ConsistOf("manifests", "metadata"))
		Expect(imagesIn(text(filesOf(image), "manifests/capibridge.clusterserviceversion.yaml"))).To(HaveEach(operator))
	})

	story("has the whole kustomization in one file", func() {
		var kustomization struct{ Resources []string }
		Expect(yaml.Unmarshal(must(os.ReadFile("../../config/install/kustomization.yaml")), &kustomization)).To(Succeed())
		install := b.read(version, "install.yaml")
		Expect(strings.Split(install, "\n---\n")).To(HaveLen(len(kustomization.Resources)))
		Expect(install).To(HavePrefix("apiVersion: v1\nkind: Namespace\n"))
		Expect(imagesIn(install)).To(HaveEach(operator))
	})

	story("gives clusterctl the image and the series", func() {
		Expect(b.read(version, "infrastructure-components.yaml")).To(ContainSubstring("image: ${CAPIBRIDGE_IMAGE:=%s}\n", operator))
		Expect(b.read(version, "cluster-template.yaml")).To(BeEquivalentTo(must(os.ReadFile("../../config/clusterctl/cluster-template.yaml"))))
		var metadata clusterctlMetadata
		Expect(readYAML(filepath.Join(folder, "metadata.yaml"), &metadata)).To(Succeed())
		Expect(metadata.ReleaseSeries).To(ContainElements(releaseSeries{0, 1, "v1beta2"}, releaseSeries{99, 2, "v1beta2"}))
		Expect(output).To(ContainSubstring("Add it to config/clusterctl/metadata.yaml"))
	})

	story("lets krew find each platform's CLI", func() {
		var plugin krewPlugin
		Expect(readYAML(filepath.Join(folder, "capi.yaml"), &plugin)).To(Succeed())
		Expect(plugin.Spec.Version).To(Equal(version))
		var platforms []string
		for _, p := range plugin.Spec.Platforms {
			platform := p.Selector.MatchLabels["os"] + "/" + p.Selector.MatchLabels["arch"]
			platforms = append(platforms, platform)
			address, file := path.Split(p.URI)
			Expect(address).To(Equal("https://github.com/capibridge/capibridge/releases/download/" + version + "/"))
			Expect(p.SHA256).To(Equal(fmt.Sprintf("%x", sha256.Sum256([]byte(b.read(version, file))))))

			files := unpack(file, b.read(version, file))
			Expect(fs.Glob(files, "*")).To(ConsistOf("LICENSE", p.Bin))
			Expect(text(files, p.Bin)).To(And(HavePrefix(platform+" CGO_ENABLED=0 -trimpath "), HaveSuffix(".Version="+version+"\n")))
			Expect(must(fs.Stat(files, p.Bin)).Mode().Perm()).To(BeEquivalentTo(0o755))
		}
		Expect(platforms).To(ConsistOf("linux/amd64", "linux/arm64", "darwin/amd64", "darwin/arm64", "windows/amd64"))
	})

	story("has a checksum of every other file", func() {
		check := exec.CommandContext(t.Context(), "sha256sum", "--check", "--strict", "checksums.txt")
		check.Dir = folder
		Expect(strings.Count(string(must(check.Output())), ": OK\n")).To(Equal(len(must(os.ReadDir(folder))) - 1))
	})

	story("survives a later run that fails", func() {
		for setting, message := range map[string]string{
			"IMAGE_PLATFORMS=linux/amd64 linux/mips": "linux/mips: make image-root",
			"VERSION=1.2":                            `VERSION: "1.2"`,
			"VERSION=1.2.0-RC1":                      "use 1.2.0-rc1",
		} {
			output, err := b.try(append(args, setting)...)
			Expect(err).To(HaveOccurred())
			Expect(output).To(ContainSubstring(message))
			Expect(b.read(version, "checksums.txt")).To(Equal(checksums))
			Expect(os.ReadDir(b.dist)).To(HaveLen(1))
		}
	})

	story("is the same in another folder, with another umask, and drops what an earlier run left", func() {
		other := b
		other.dist, other.umask = t.TempDir(), "077"
		stale := filepath.Join(other.dist, version, "stale")
		Expect(os.MkdirAll(stale, 0o755)).To(Succeed())
		other.run(append(args, "IMAGE_PLATFORMS=linux/arm64,linux/amd64")...)
		Expect(other.read(version, "checksums.txt")).To(Equal(checksums))
		Expect(stale).NotTo(BeAnExistingFile())
	})
}
