package upgrade_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/sandbox"
)

const oldestFile = "hack/oldest-supported-ref"

// fromCommit is the commit that $UPGRADE_FROM names, or else the oldest supported one.
func fromCommit(t *testing.T) string {
	git := func(args ...string) string {
		output, _ := exec.CommandContext(t.Context(), "git", append([]string{"-C", e2e.Checkout(t)}, args...)...).Output()
		return strings.TrimSpace(string(output))
	}
	resolve := func(ref string) string {
		return git("rev-parse", "--verify", "--quiet", "--end-of-options", ref+"^{commit}")
	}
	if ref := os.Getenv("UPGRADE_FROM"); ref != "" {
		NewWithT(t).Expect(resolve(ref)).NotTo(BeEmpty(), "FROM=%s is not a commit of this repository", ref)
		return resolve(ref)
	}
	oldest, err := os.ReadFile(filepath.Join(e2e.Checkout(t), oldestFile))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	if commit := resolve(strings.TrimSpace(string(oldest))); commit != "" {
		return commit
	}
	// A shallow clone, or a history that was rebased, lacks that commit.
	commit := git("log", "-1", "--format=%H", "--", oldestFile)
	if commit == "" {
		e2e.Skip(t, "an upgrade needs the repository's history")
	}
	t.Logf("The commit in %s is not in this clone, so this upgrades from the one that recorded it", oldestFile)
	return commit
}

// oldRelease builds a commit's image, as its Dockerfile would, and keeps it in bin/.
func oldRelease(t *testing.T, version string) sandbox.Release {
	g, checkout, commit := NewWithT(t), e2e.Checkout(t), fromCommit(t)
	t.Log("Upgrading from", commit)
	root := filepath.Join(checkout, "bin", "releases", commit)
	if _, err := os.Stat(root); err != nil {
		source, partial := t.TempDir(), root+".partial"
		archive := filepath.Join(source, "source.tar")
		for _, command := range [][]string{
			{"git", "-C", checkout, "archive", "--output", archive, commit},
			{"tar", "-xf", archive, "-C", source},
			{"make", "-C", source, "image-root", "ROOT=" + partial, "VERSION=" + commit},
		} {
			output, err := exec.CommandContext(t.Context(), command[0], command[1:]...).CombinedOutput()
			g.Expect(err).NotTo(HaveOccurred(), "%s\n%s", command, output)
		}
		g.Expect(os.Rename(partial, root)).To(Succeed())
	}
	return sandbox.Release{Version: version, Source: root, BinDir: filepath.Join(root, "usr", "bin")}
}

// brokenRelease is the working tree, with a provider that exits at once.
func brokenRelease(t *testing.T, version string) sandbox.Release {
	g, bin := NewWithT(t), t.TempDir()
	for _, name := range []string{e2e.Operator, e2e.Core} {
		g.Expect(os.Symlink(filepath.Join(e2e.Checkout(t), "bin", name), filepath.Join(bin, name))).To(Succeed())
	}
	g.Expect(os.WriteFile(filepath.Join(bin, e2e.Provider), []byte("#!/bin/sh\nexit 1\n"), 0o755)).To(Succeed())
	return sandbox.Release{Version: version, BinDir: bin}
}
