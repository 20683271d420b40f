package oldrelease

import (
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

func TestOnlyARealOlderCommitIsExtracted(t *testing.T) {
	g, ctx, full, shallow := NewWithT(t), t.Context(), t.TempDir(), t.TempDir()
	t.Setenv("GIT_CONFIG_GLOBAL", os.DevNull)
	git := func(args ...string) string {
		output, err := run(ctx, full, "git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
		g.Expect(err).NotTo(HaveOccurred())
		return output
	}
	write := func(ref string) {
		g.Expect(os.WriteFile(filepath.Join(full, RefFile), []byte(ref+"\n"), 0o600)).To(Succeed())
	}
	commit := func(ref string) string {
		write(ref)
		git("add", RefFile)
		git("commit", "-m", "Name a release")
		return git("rev-parse", "HEAD")
	}
	g.Expect(os.Mkdir(filepath.Join(full, "hack"), 0o700)).To(Succeed())
	git("init")
	first := commit("none")
	commit(first)
	git("clone", "--depth=1", "file://"+full, shallow)

	release, err := Extract(ctx, full, "")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(release.Commit).To(Equal(first))
	g.Expect(os.ReadFile(filepath.Join(release.Dir, RefFile))).To(BeEquivalentTo("none\n"))

	g.Expect(Extract(ctx, shallow, "")).Error().To(MatchError(ContainSubstring("run git fetch --unshallow")))
	g.Expect(Extract(ctx, full, "no-such-branch")).Error().To(MatchError("FROM names no-such-branch, which is not a commit of this repository"))
	g.Expect(Extract(ctx, full, "HEAD")).Error().To(MatchError(ContainSubstring("the same as the working tree")))
	write("an edit")
	g.Expect(Extract(ctx, full, "HEAD")).Error().NotTo(HaveOccurred())
}
