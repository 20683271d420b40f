// Package packaging_test runs the make targets that build the image and install the CLI. It needs no cluster.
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

// With no container engine, this runs the Dockerfile's own build step. The tests
// with a cluster show that each program takes the flags that its pod gives it.
func TestTheImageHasEveryProgramAndTheManifests(t *testing.T) {
	g, dir := NewWithT(t), t.TempDir()
	dockerfile := read(t, "Dockerfile")
	step := regexp.MustCompile(`(?m)^RUN make (\S+) ROOT=(\S+)`).FindStringSubmatch(dockerfile)
	g.Expect(dockerfile).To(And(
		ContainSubstring("COPY --from=build "+step[2]+"/ /\n"), MatchRegexp(`(?m)^USER [1-9]\d*`), ContainSubstring("io.openshift.release.operator=true"),
	))
	runMake(t, step[1], "ROOT="+dir)
	g.Expect(filepath.Join(dir, "manifests/image-references")).To(BeARegularFile())
	g.Expect(filepath.Join(dir, regexp.MustCompile(`ENTRYPOINT \["(.*)"\]`).FindStringSubmatch(dockerfile)[1])).To(BeARegularFile())

	for _, program := range []string{e2e.Operator, e2e.Core, e2e.Provider, "oc-capi"} {
		g.Expect(exec.CommandContext(t.Context(), filepath.Join(dir, "usr", "bin", program), "--help").CombinedOutput()).
			To(ContainSubstring("--kubeconfig"), program)
	}
}

func TestMakeInstallGivesACLIThatNeedsNoCheckout(t *testing.T) {
	bin := t.TempDir()
	t.Setenv("GOBIN", bin)
	runMake(t, "install")

	convert := exec.CommandContext(t.Context(), filepath.Join(bin, "oc-capi"), "convert", "-f", "-")
	convert.Dir, convert.Stdin = t.TempDir(), strings.NewReader(read(t, "test/inputs/storage.yaml"))
	NewWithT(t).Expect(convert.Output()).To(ContainSubstring("kind: MachineDeployment"))
}
