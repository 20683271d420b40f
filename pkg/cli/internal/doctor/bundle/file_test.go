package bundle

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	. "github.com/onsi/gomega"
)

func TestAFailedWriteLeavesNothing(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	file, err := Create(filepath.Join(dir, "b.tar.gz"))
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(file.Save(func(w io.Writer) error {
		_, err := io.WriteString(w, "half")
		return errors.Join(err, errors.New("the disk is full"))
	})).To(MatchError(ContainSubstring("b.tar.gz: cannot write the bundle: the disk is full")))
	file.Discard()
	g.Expect(os.ReadDir(dir)).To(BeEmpty())
}

func TestAFileThatAppearsMeanwhileIsKept(t *testing.T) {
	g, path := NewWithT(t), filepath.Join(t.TempDir(), "b.tar.gz")
	file, err := Create(path)
	g.Expect(err).NotTo(HaveOccurred())
	defer file.Discard()
	g.Expect(file.Save(func(io.Writer) error { return os.WriteFile(path, []byte("theirs"), 0o600) })).To(MatchError(ContainSubstring("exists already")))
	g.Expect(os.ReadFile(path)).To(BeEquivalentTo("theirs"))
}
