// Package oldrelease finds and builds the release that the working tree must
// stay compatible with, for the upgrade test and for make verify-compat.
package oldrelease

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/capibridge/capibridge/test/sandbox/tools"
)

// RefFile names the oldest supported release, as a commit.
const RefFile = "hack/oldest-supported-ref"

// Release is one commit's files.
type Release struct {
	Commit string
	// Dir holds the files. It is kept in the checkout's bin/ for the next run.
	Dir string
}

// Extract returns the files of a git ref or, if that is empty, of the one in RefFile.
// It refuses a release that is the same as the working tree, since comparing the two would prove nothing.
func Extract(ctx context.Context, checkout, ref string) (Release, error) {
	commit, err := resolve(ctx, checkout, ref)
	if err != nil {
		return Release{}, err
	}
	r := Release{Commit: commit, Dir: filepath.Join(checkout, "bin", "old-releases", commit)}
	return r, r.once(r.Dir, func(partial string) error {
		archive := partial + ".tar"
		defer os.Remove(archive)
		if _, err := run(ctx, checkout, "git", "archive", "--output", archive, commit); err != nil {
			return err
		}
		_, err := run(ctx, partial, "tar", "-xf", archive)
		return err
	})
}

// BinDir is where Build puts the release's programs.
func (r Release) BinDir() string { return filepath.Join(r.Dir, "bin") }

// Build builds the programs of the release's image, and its sandbox. They report the commit as their version.
func (r Release) Build(ctx context.Context) error {
	return r.once(r.BinDir(), func(partial string) error {
		ldflags := "-s -w -X github.com/capibridge/capibridge/pkg/internal/version.Version=" + r.Commit
		_, err := run(ctx, r.Dir, "go", "build", "-buildvcs=false", "-ldflags", ldflags, "-o", partial, "./cmd/...", "./test/cmd/sandbox")
		return err
	})
}

// once fills a folder unless it exists. An interrupted run leaves nothing under the folder's name.
func (r Release) once(dir string, fill func(partial string) error) error {
	unlock, err := tools.Lock(r.Dir + ".lock")
	if err != nil {
		return err
	}
	defer unlock()
	if _, err := os.Stat(dir); !errors.Is(err, os.ErrNotExist) {
		return err
	}
	partial := dir + ".partial"
	if err := errors.Join(os.RemoveAll(partial), os.MkdirAll(partial, 0o755)); err != nil {
		return err
	}
	if err := fill(partial); err != nil {
		return err
	}
	return os.Rename(partial, dir)
}

func resolve(ctx context.Context, checkout, ref string) (string, error) {
	origin := "FROM"
	if ref == "" {
		data, err := os.ReadFile(filepath.Join(checkout, RefFile))
		if err != nil {
			return "", err
		}
		origin, ref = RefFile, strings.TrimSpace(string(data))
	}
	shallow, err := run(ctx, checkout, "git", "rev-parse", "--is-shallow-repository")
	if err != nil {
		return "", fmt.Errorf("the old release is built from the repository's history, so this needs a git clone: %w", err)
	}
	commit, err := run(ctx, checkout, "git", "rev-parse", "--verify", "--quiet", "--end-of-options", ref+"^{commit}")
	switch {
	case err != nil && shallow == "true":
		return "", fmt.Errorf("%s names %s, which this shallow clone lacks: run git fetch --unshallow", origin, ref)
	case err != nil:
		return "", fmt.Errorf("%s names %s, which is not a commit of this repository", origin, ref)
	}
	changed, err := run(ctx, checkout, "git", "diff", "--name-only", commit, "--")
	if err == nil && changed == "" {
		err = fmt.Errorf("%s names %s, which is the same as the working tree: name an older commit", origin, ref)
	}
	return commit, err
}

func run(ctx context.Context, dir, program string, args ...string) (string, error) {
	var stderr strings.Builder
	cmd := exec.CommandContext(ctx, program, args...)
	// As in the Makefile, so that the two releases share a build cache.
	cmd.Dir, cmd.Stderr, cmd.Env = dir, &stderr, append(os.Environ(), "CGO_ENABLED=0")
	output, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, &stderr)
	}
	return strings.TrimSpace(string(output)), nil
}
