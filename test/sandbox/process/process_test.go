package process

import (
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

// TestChildrenDieWithTheirParent runs this test binary again as the parent.
func TestChildrenDieWithTheirParent(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the sandbox runs only on Linux")
	}
	g := NewWithT(t)
	if log := os.Getenv("CHILD_LOG"); log != "" {
		spec := Spec{Path: "/bin/sh", Args: []string{"-c", "echo $$; exec sleep 600"}, Log: log}
		g.Expect(Start(spec)).Error().NotTo(HaveOccurred())
		if CanFakePod() {
			spec.PodNamespace = "somewhere"
		}
		g.Expect(Start(spec)).Error().NotTo(HaveOccurred())
		time.Sleep(10 * time.Minute)
	}

	log := filepath.Join(t.TempDir(), "children.log")
	parent := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), "CHILD_LOG="+log)
	g.Expect(StartCommand(parent)).To(Succeed())
	running := func() (pids []string) {
		data, _ := os.ReadFile(log)
		for pid := range strings.FieldsSeq(string(data)) {
			// A zombie has no command line.
			if cmdline, _ := os.ReadFile("/proc/" + pid + "/cmdline"); strings.HasPrefix(string(cmdline), "sleep") {
				pids = append(pids, pid)
			}
		}
		return pids
	}
	g.Eventually(running, time.Minute).Should(HaveLen(2))
	g.Expect(parent.Process.Kill()).To(Succeed())
	g.Expect(parent.Wait()).NotTo(Succeed())
	g.Eventually(running, time.Minute).Should(BeEmpty())
}

func TestExitIsExplained(t *testing.T) {
	g := NewWithT(t)
	t.Setenv("HTTPS_PROXY", "inherited")
	p, err := Start(Spec{Path: "/bin/sh", Args: []string{"-c", `echo "[$HTTPS_PROXY$A]"; exit 3`}, Env: []string{"A=given"}, Log: filepath.Join(t.TempDir(), "log")})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(p.ExitCode()).To(Equal(3))
	g.Expect(p.Err()).To(MatchError(And(ContainSubstring("code 3"), HaveSuffix("[given]"))))
}
