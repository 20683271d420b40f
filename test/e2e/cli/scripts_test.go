package cli_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
)

// scriptAPool holds the commands' results against the real operator, whose conditions they go by.
func scriptAPool(t *testing.T, c *e2e.Cluster, pool string) {
	g := NewWithT(t)
	oc := func(args ...string) string { return c.OC(t, append(args, "-n", names.MachineNamespace)...) }
	// run sums a command up as its exit code and the pool's result and reason, and returns its warnings too.
	run := func(line string) (string, []string) {
		var report struct {
			Items []struct {
				Result, Reason    string
				Changes, Warnings []string
			}
		}
		got := c.Run(t, "oc-capi", append(strings.Fields(line), pool, "-o", "json", "--timeout", c.Timeout.String())...)
		t.Logf("%s:\n%s", line, got.Stderr)
		g.Expect(json.Unmarshal([]byte(got.Stdout), &report)).To(Succeed())
		g.Expect(report.Items).To(ConsistOf(HaveField("Changes", BeEmpty())), line)
		return fmt.Sprintf("%d %s %s", got.ExitCode, report.Items[0].Result, report.Items[0].Reason), report.Items[0].Warnings
	}
	expect := func(line, want string) {
		for _, flag := range []string{" --dry-run=server", ""} {
			got, _ := run(line + flag)
			g.Expect(got).To(Equal(want), line+flag)
		}
	}
	settle := func() { oc("capi", "status", pool, "--wait", "--timeout", c.Timeout.String()) }
	const done = "0 Done AsExpected"

	settle()
	expect("rollback", "1 Refused Standalone")
	expect("attach", done)
	expect("attach", "0 Unchanged AlreadyDone")
	oc("scale", "machineset", pool, "--replicas=3")
	settle()
	g.Expect(oc("capi", "status", pool)).To(MatchRegexp(`machineset/\S+ +ClusterAPI +3 +3 +3 `))

	c.Apply(t, fmt.Sprintf(`{"apiVersion": "machine.openshift.io/v1beta1", "kind": "MachineSet", "metadata": {"name": %q, "namespace": %q, "annotations": {%q: "ClusterAPI"}}}`,
		pool, names.MachineNamespace, names.AuthoritativeAPIAnnotation), "--server-side", "--force-conflicts", "--field-manager=git")
	_, warnings := run("rollback --dry-run")
	g.Expect(warnings).To(ConsistOf(HavePrefix("the manifest that git applies seems to set")))
	expect("rollback", done)
	expect("migrate", done)

	oc("patch", "machineset", pool, "--type=merge", "-p", `{"spec": {"template": {"spec": {"metadata": {"labels": {"example.com/later": "yes"}}}}}}`)
	expect("detach --force", "1 Refused Blocked")
	oc("patch", "machineset", pool, "--type=merge", "-p", `{"spec": {"template": {"spec": {"metadata": {"labels": {"example.com/later": null}}}}}}`)
	expect("detach", done)
	expect("detach", "0 Unchanged AlreadyDone")
	settle()
	g.Expect(oc("capi", "status", pool)).To(MatchRegexp(`machinedeployment/\S+ +ClusterAPI +3 +3 +3 +0 +True`))
}
