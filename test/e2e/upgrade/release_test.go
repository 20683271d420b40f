package upgrade_test

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/oldrelease"
	"github.com/capibridge/capibridge/test/sandbox"
)

// oldRelease builds a git ref or, if that is empty, the oldest supported release.
func oldRelease(t *testing.T, ref, version string) sandbox.Release {
	release, err := oldrelease.Extract(t.Context(), e2e.Checkout(t), ref)
	if err == nil {
		t.Log("Upgrading from", release.Commit)
		err = release.Build(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	return sandbox.Release{Version: version, Source: release.Dir, BinDir: release.BinDir()}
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
