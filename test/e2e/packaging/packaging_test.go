// Package packaging_test runs the make targets that build a release and install the CLI. It needs no cluster.
package packaging_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capibridge/capibridge/test/e2e"
)

func read(t *testing.T, name string) string {
	data, err := os.ReadFile(filepath.Join(e2e.Checkout(t), name))
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return string(data)
}

func runMake(t *testing.T, args ...string) {
	output, err := exec.CommandContext(t.Context(), "make", append([]string{"-C", e2e.Checkout(t)}, args...)...).CombinedOutput()
	NewWithT(t).Expect(err).NotTo(HaveOccurred(), "%s", output)
}

// With no container engine, this ties the Dockerfile to the target that fills the image of make release.
func TestTheDockerfileCopiesWhatImageRootLaysOut(t *testing.T) {
	g, dockerfile := NewWithT(t), read(t, "Dockerfile")
	step := regexp.MustCompile(`(?m)^RUN make image-root ROOT=(\S+)`).FindStringSubmatch(dockerfile)
	g.Expect(step).To(HaveLen(2))
	g.Expect(dockerfile).To(ContainSubstring("COPY --from=build " + step[1] + "/ /\n"))
}

func TestMakeInstallGivesACLIThatNeedsNoCheckout(t *testing.T) {
	bin := t.TempDir()
	t.Setenv("GOBIN", bin)
	runMake(t, "install")

	convert := exec.CommandContext(t.Context(), filepath.Join(bin, "oc-capi"), "convert", "-f", "-")
	convert.Dir, convert.Stdin = t.TempDir(), strings.NewReader(read(t, "test/inputs/storage.yaml"))
	NewWithT(t).Expect(convert.Output()).To(ContainSubstring("kind: MachineDeployment"))
}
