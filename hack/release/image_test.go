package main

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/types"
	. "github.com/onsi/gomega"
)

func TestEachPlatformHasItsOwnProgramsAndTheDockerfilesSettings(t *testing.T) {
	b := newBuilder(t)
	b.umask = "077"
	Expect(b.run("image", "VERSION=abc1234-dirty")).To(ContainSubstring("Set IMAGE"))
	Expect(os.ReadDir(b.dist)).To(HaveLen(1), "only the archive is left")

	dockerfile := string(must(os.ReadFile("../../Dockerfile")))
	labels := regexp.MustCompile(`(io\.[\w.-]+)="?([^"\\\n]*[^"\\\n ])`).FindAllStringSubmatch(dockerfile, -1)
	Expect(labels).NotTo(BeEmpty())

	index := b.index("capibridge-image.tar")
	Expect(index.MediaType()).To(Equal(types.OCIImageIndex))
	var platforms []string
	for _, entry := range must(index.IndexManifest()).Manifests {
		platform, image := entry.Platform.String(), must(index.Image(entry.Digest))
		platforms = append(platforms, platform)
		Expect(entry.MediaType).To(Equal(types.OCIManifestSchema1))
		Expect(entry.ArtifactType).To(BeEmpty())

		config := must(image.ConfigFile())
		Expect(config.Platform().String()).To(Equal(platform))
		Expect(config.Config.User).To(MatchRegexp(`^[1-9]\d*:[1-9]\d*$`))
		Expect(dockerfile).To(And(ContainSubstring("\nUSER %s\n", config.Config.User), ContainSubstring("\nENTRYPOINT %q\n", config.Config.Entrypoint)))
		for _, label := range labels {
			Expect(config.Config.Labels).To(HaveKeyWithValue(label[1], label[2]))
		}

		files := filesOf(image)
		Expect(text(files, config.Config.Entrypoint[0][1:])).To(And(
			HavePrefix(platform+" CGO_ENABLED=0 -trimpath "), HaveSuffix(".Version=abc1234-dirty\n")))
		for name, file := range files {
			want := fs.FileMode(0o644)
			if file.Mode.IsDir() || strings.HasPrefix(name, "usr/bin/") {
				want = 0o755
			}
			Expect(file.Mode.Perm()).To(Equal(want), name)
		}
		Expect(authorities(text(files, "etc/ssl/certs/ca-certificates.crt"))).To(ContainElements("ISRG Root X1", "DigiCert Global Root G2"))
	}
	Expect(platforms).To(Equal([]string{"linux/amd64", "linux/arm64"}))
}

func authorities(bundle string) (names []string) {
	for block, rest := pem.Decode([]byte(bundle)); block != nil; block, rest = pem.Decode(rest) {
		names = append(names, must(x509.ParseCertificate(block.Bytes)).Subject.CommonName)
	}
	return names
}

func TestAPushUsesTheStoredLoginAndAFailedOneKeepsTheArchive(t *testing.T) {
	b := newBuilder(t)
	host := serveRegistry(t, func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if user, password, _ := r.BasicAuth(); user != "builder" || password != "right-password" {
				w.Header().Set("WWW-Authenticate", `Basic realm="test"`)
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			next.ServeHTTP(w, r)
		})
	})
	push := func(password string) (string, error) {
		b.storeLogins(fmt.Sprintf(`{"auths": {%q: {"username": "builder", "password": %q}}}`, host, password))
		return b.try("image", "VERSION=1", "PUSH=true", "IMAGE="+host+"/team/capibridge:mine")
	}

	output, err := push("wrong-password")
	Expect(err).To(HaveOccurred())
	Expect(output).To(And(ContainSubstring("pushing %s/team/capibridge:mine: ", host), ContainSubstring("401"), Not(ContainSubstring("wrong-password"))))
	digest := must(b.index("capibridge-image.tar").Digest())

	Expect(push("right-password")).To(ContainSubstring("Pushed %s/team/capibridge@%s\n", host, digest))
}

func TestBadSettingsAreRefusedByName(t *testing.T) {
	RegisterTestingT(t)
	for _, c := range []struct {
		change func(*flags)
		want   string
	}{
		{func(f *flags) { f.version = "" }, "VERSION: "},
		{func(f *flags) { f.version = "1.0.0+build" }, "VERSION: "},
		{func(f *flags) { f.image = "capibridge" }, "IMAGE: "},
		{func(f *flags) { f.image = "team/capibridge:1" }, "IMAGE: "},
		{func(f *flags) { f.image = "localhost:5000" }, "IMAGE: "},
		{func(f *flags) { f.image = "https://mine.example/capibridge" }, "IMAGE: "},
		{func(f *flags) { f.image = "mine.example/Capibridge" }, "IMAGE: "},
		{func(f *flags) { f.image = "mine.example/" }, "IMAGE: "},
		{func(f *flags) { f.image = "mine.example/capibridge/" }, "IMAGE: "},
		{func(f *flags) { f.image = "mine.example/capibridge:" }, "IMAGE: "},
		{func(f *flags) { f.image = "mine.example/capibridge@sha256:" + strings.Repeat("0", 64) }, "IMAGE: "},
		{func(f *flags) { f.push = "maybe" }, "PUSH: "},
		{func(f *flags) { f.push = "true" }, "PUSH: set IMAGE"},
		{func(f *flags) { f.imagePlatforms = " " }, "IMAGE_PLATFORMS: "},
		{func(f *flags) { f.imagePlatforms = "linux/amd64 darwin/arm64" }, `IMAGE_PLATFORMS: "darwin/arm64"`},
		{func(f *flags) { f.cliPlatforms = "macos/arm64" }, `CLI_PLATFORMS: "macos/arm64"`},
		{func(f *flags) { f.cliPlatforms = "amd64" }, "CLI_PLATFORMS: "},
		{func(f *flags) { f.cliPlatforms = "darwin/aarch64" }, `CLI_PLATFORMS: "darwin/aarch64" is not one of darwin/amd64, darwin/arm64`},
		{func(f *flags) { f.cliPlatforms = "windows/s390x" }, `CLI_PLATFORMS: "windows/s390x"`},
		{func(f *flags) { f.imagePlatforms = "linux/x86_64" }, `IMAGE_PLATFORMS: "linux/x86_64" is not one of linux/386, linux/amd64`},
		{func(f *flags) { f.url = "files.example/capibridge" }, "RELEASE_URL: "},
	} {
		f := flags{version: "1.0.0", imagePlatforms: "linux/amd64", cliPlatforms: "linux/amd64"}
		must(f.parse(t.Context()))
		c.change(&f)
		_, err := f.parse(t.Context())
		Expect(err).To(MatchError(HavePrefix(c.want)), "%+v", f)
	}
}
