package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
)

const (
	homepage = "https://github.com/capibridge/capibridge"
	// placeholderRepository is the one that the checked-in manifests name. Its host is reserved.
	placeholderRepository = "registry.example.com/capibridge"
)

var validTag = regexp.MustCompile(`^\w[\w.-]{0,127}$`)

// flags are make's variables, as they were typed. Errors call them by make's names.
type flags struct {
	checkout, dist, version, image, imagePlatforms, cliPlatforms, url, push string
}

type options struct {
	checkout, dist               string
	version                      string
	repository, tag              string
	imagePlatforms, cliPlatforms []v1.Platform
	url                          string
	push                         bool
}

func (f flags) parse(ctx context.Context) (o options, err error) {
	o = options{dist: f.dist, version: f.version, url: strings.TrimSuffix(f.url, "/")}
	if o.checkout, err = filepath.Abs(f.checkout); err != nil {
		return o, err
	}
	if !filepath.IsAbs(o.dist) {
		o.dist = filepath.Join(o.checkout, cmp.Or(o.dist, "dist"))
	}
	if !validTag.MatchString(f.version) {
		return o, fmt.Errorf("VERSION: %q cannot be an image's tag: use only letters, digits, dots and dashes", f.version)
	}
	if o.repository, o.tag, err = parseImage(cmp.Or(f.image, placeholderRepository), f.version); err != nil {
		return o, fmt.Errorf("IMAGE: %q is not REGISTRY/NAME or REGISTRY/NAME:TAG: %w", f.image, err)
	}
	if o.push, err = strconv.ParseBool(cmp.Or(f.push, "false")); err != nil {
		return o, fmt.Errorf("PUSH: %q is neither true nor false", f.push)
	}
	if o.push && o.repository == placeholderRepository {
		return o, errors.New("PUSH: set IMAGE to the repository to push to")
	}
	// The compiler would refuse a mistyped platform too, but only after building the others.
	buildable, err := exec.CommandContext(ctx, "go", "tool", "dist", "list").Output()
	if err != nil {
		return o, fmt.Errorf("asking Go for its platforms: %w", err)
	}
	if o.imagePlatforms, err = parsePlatforms(f.imagePlatforms, platformsOf(buildable, "linux")); err != nil {
		return o, fmt.Errorf("IMAGE_PLATFORMS: %w", err)
	}
	if o.cliPlatforms, err = parsePlatforms(f.cliPlatforms, platformsOf(buildable, "linux", "darwin", "windows")); err != nil {
		return o, fmt.Errorf("CLI_PLATFORMS: %w", err)
	}
	if u, err := url.Parse(f.url); f.url != "" && (err != nil || u.Host == "" || !slices.Contains([]string{"http", "https"}, u.Scheme)) {
		return o, fmt.Errorf("RELEASE_URL: %q is not an http or https address", f.url)
	}
	return o, nil
}

func parseImage(image, defaultTag string) (repository, tag string, err error) {
	repository, tag = image, defaultTag
	// A colon before the last slash starts the registry's port.
	if colon := strings.LastIndex(image, ":"); colon > strings.LastIndex(image, "/") {
		repository, tag = image[:colon], image[colon+1:]
	}
	if slices.Contains(strings.Split(repository, "/"), "") {
		return "", "", errors.New("it has a slash too many")
	}
	// Strict, or a name with no registry would be pushed to Docker Hub.
	_, err = name.NewTag(repository+":"+tag, name.StrictValidation)
	return repository, tag, err
}

// platformsOf picks some systems' lines from a list of OS/ARCH.
func platformsOf(list []byte, systems ...string) []string {
	return slices.DeleteFunc(strings.Fields(string(list)), func(platform string) bool {
		system, _, _ := strings.Cut(platform, "/")
		return !slices.Contains(systems, system)
	})
}

// parsePlatforms sorts them, so that the order in which they were typed changes no digest.
func parsePlatforms(list string, known []string) ([]v1.Platform, error) {
	words := strings.Fields(strings.ReplaceAll(list, ",", " "))
	if len(words) == 0 {
		return nil, errors.New("name at least one, such as linux/amd64")
	}
	slices.Sort(words)
	var platforms []v1.Platform
	for _, word := range slices.Compact(words) {
		if !slices.Contains(known, word) {
			return nil, fmt.Errorf("%q is not one of %s", word, strings.Join(known, ", "))
		}
		system, architecture, _ := strings.Cut(word, "/")
		platforms = append(platforms, v1.Platform{OS: system, Architecture: architecture})
	}
	return platforms, nil
}
