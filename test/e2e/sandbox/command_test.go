// Package sandbox_test checks the sandbox itself: its command line, and the parts that it simulates.
package sandbox_test

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/sandbox"
	"github.com/capibridge/capibridge/test/sandbox/process"
	"github.com/capibridge/capibridge/test/sandbox/tools"
)

func command(t *testing.T, args ...string) *exec.Cmd {
	e2e.Build(t)
	checkout := e2e.Checkout(t)
	cmd := exec.CommandContext(t.Context(), filepath.Join(checkout, "bin", "sandbox"), args...)
	cmd.Dir = filepath.Join(checkout, "test", "inputs")
	return cmd
}

func needPrograms(t *testing.T) {
	if _, err := tools.Find(t.Context(), tools.ForSandbox...); err != nil {
		e2e.Skip(t, err.Error())
	}
}

// up returns once the sandbox has printed "ready".
func up(t *testing.T, dir string, flags ...string) *exec.Cmd {
	g := NewWithT(t)
	needPrograms(t)
	cmd := command(t, append([]string{"up", "--dir", dir, "--timeout=6m"}, flags...)...)
	cmd.Stderr = t.Output()
	stdout, err := cmd.StdoutPipe()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(process.StartCommand(cmd)).To(Succeed())
	t.Cleanup(func() { _ = cmd.Wait() })
	g.Expect(bufio.NewReader(stdout).ReadString('\n')).To(Equal("ready\n"))
	return cmd
}

// processesIn lists the live processes that write to a log in a sandbox's directory.
func processesIn(dir string) (found []string) {
	outputs, _ := filepath.Glob("/proc/[0-9]*/fd/1")
	for _, output := range outputs {
		if target, _ := os.Readlink(output); strings.HasPrefix(target, dir+"/") {
			found = append(found, filepath.Base(target))
		}
	}
	return found
}

func TestUpWithFilesThenSIGTERM(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	dir := filepath.Join(t.TempDir(), "it's here")
	cmd := up(t, dir, "--feature-set=TechPreviewNoUpgrade", "--prism-api=v4", "--prism-profile=standard",
		"-f", "exported-list.yaml", "-f", "gpu.yaml", "-f", "storage.yaml", "-f", "windows.yaml", "-f", "zones.yaml", "-f", "infrastructure.yaml")
	shell := func(script string) string {
		out, err := exec.Command("/bin/sh", "-ec", `. "$0/env"; `+script, dir).Output()
		g.Expect(err).NotTo(HaveOccurred(), script)
		return string(out)
	}

	var vms []struct{ Name, UUID, PowerState string }
	g.Expect(json.Unmarshal([]byte(shell(`sandbox vms --dir "$0"`)), &vms)).To(Succeed())
	g.Expect(vms).To(HaveLen(3 + 1 + 2 + 1 + 2))
	nodes := shell(`oc get nodes -o jsonpath='{range .items[*]}{.metadata.name}={.spec.providerID} {end}'`)
	for _, vm := range vms {
		g.Expect(vm.PowerState).To(Equal("ON"))
		g.Expect(nodes).To(ContainSubstring(vm.Name + "=nutanix://" + vm.UUID))
	}
	g.Expect(shell(`oc get machineset -n openshift-machine-api lab-x7k2p-gpu -o jsonpath={.status.authoritativeAPI}`)).To(Equal("MachineAPI"))
	g.Expect(shell(`oc capi plan --all`)).To(ContainSubstring("lab-x7k2p-win"))

	apis := map[bool]map[string]bool{true: {}, false: {}}
	for line := range strings.Lines(shell(`sandbox requests --dir "$0"`)) {
		var request struct {
			Time                      time.Time
			Method, Path, Client, API string
			Status                    int
		}
		g.Expect(json.Unmarshal([]byte(line), &request)).To(Succeed())
		g.Expect([]any{request.Time, request.Method, request.Path, request.Status}).NotTo(ContainElement(BeZero()))
		if request.Status < 300 {
			apis[strings.HasPrefix(request.Client, "nutanix/")][request.API] = true
		}
	}
	g.Expect(apis).To(Equal(map[bool]map[string]bool{true: {"v3": true}, false: {"v4": true}}), "the APIs served to the Machine API, and to the provider")

	shell(`sandbox fault start outage --dir "$0"; sandbox fault stop --dir "$0"`)
	moved := strings.TrimSpace(shell(`sandbox failover --dir "$0" ` + vms[0].Name))
	g.Expect(json.Unmarshal([]byte(shell(`sandbox vms --dir "$0"`)), &vms)).To(Succeed())
	g.Expect(vms[len(vms)-1].UUID).To(Equal(moved))

	out, err := command(t, "up", "--dir", dir).CombinedOutput()
	g.Expect(err).To(HaveOccurred())
	g.Expect(string(out)).To(ContainSubstring("another sandbox is running"))

	g.Expect(processesIn(dir)).To(ContainElements("etcd.log", sandbox.Provider+".log"))
	g.Expect(cmd.Process.Signal(syscall.SIGTERM)).To(Succeed())
	g.Expect(cmd.Wait()).To(Succeed())
	g.Expect(processesIn(dir)).To(BeEmpty())
}

func TestUpWithAnotherProviderThenSIGKILL(t *testing.T) {
	t.Parallel()
	g := NewWithT(t)
	dir := t.TempDir()
	cmd := up(t, dir, "--workers=0", "--delivery=none", "--mapi-provider", linkStandIn(t))
	g.Expect(os.ReadFile(filepath.Join(dir, "logs", "mapi-provider.log"))).To(BeEquivalentTo(
		"openshift-machine-api MachineAPIMigration=false system:serviceaccount:openshift-machine-api:machine-api-controllers 401\n"))

	g.Expect(processesIn(dir)).To(ContainElements("etcd.log", "kube-apiserver.log", sandbox.MachineAPI+".log", "mapi-provider.log"))
	g.Expect(cmd.Process.Kill()).To(Succeed())
	g.Eventually(processesIn, time.Minute).WithArguments(dir).Should(BeEmpty())

	out, err := command(t, "vms", "--dir", dir).CombinedOutput()
	g.Expect(err).To(HaveOccurred())
	g.Expect(string(out)).To(ContainSubstring("no sandbox answers"))
}

func TestBadInputIsRefused(t *testing.T) {
	needPrograms(t)
	dir := t.TempDir()
	precious := filepath.Join(dir, "logs", "mine")
	NewWithT(t).Expect(os.MkdirAll(precious, 0o700)).To(Succeed())
	for _, test := range []struct {
		args     string
		exitCode int
		message  string
	}{
		{"up", 2, `"dir"`},
		{"up --dir D --workers=-1", 2, "--workers"},
		{"up --dir D --feature-set=Other", 2, "Default, TechPreviewNoUpgrade"},
		{"up --dir D --install=ipi --delivery=bundle", 2, "install"},
		{"up --dir D -f absent.yaml", 1, "absent.yaml"},
		{"up --dir D -f README.md", 1, "README.md"},
		{"up --dir D -f refused/other-platform.yaml", 1, "other-platform.yaml: MachineSet"},
		{"up --dir D -f gpu.yaml -f gpu.yaml", 1, "given twice"},
		{"up --dir D -f gpu.yaml --install=agent", 1, "MachineSet"},
		{"up --dir D --mapi-provider=absent", 1, "--mapi-provider"},
		{"up --dir D", 1, "is not a sandbox's"},
		{"up --dir D --prism-version=7.4", 2, "2024.3, 7.3, 7.5, 7.6"},
		{"up --dir D --prism-size=tiny", 2, "xsmall, small, large, xlarge"},
		{"failover --dir D", 2, "1 arg"},
		{"failover --dir D worker", 1, "no sandbox answers"},
		{"fault start flood --dir D", 2, "flood"},
		{"fault stop --dir D", 1, "no sandbox answers"},
		{"requests --dir D", 1, "no sandbox answers"},
	} {
		t.Run(test.args, func(t *testing.T) {
			g := NewWithT(t)
			var stderr strings.Builder
			cmd := command(t, strings.Fields(strings.Replace(test.args, "--dir D", "--dir "+dir, 1))...)
			cmd.Stderr = &stderr
			stdout, _ := cmd.Output()
			g.Expect(cmd.ProcessState.ExitCode()).To(Equal(test.exitCode), stderr.String())
			g.Expect(stderr.String()).To(ContainSubstring(test.message))
			g.Expect(stdout).To(BeEmpty())
			g.Expect(precious).To(BeADirectory())
		})
	}
}
