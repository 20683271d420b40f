package command

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
)

func TestWrongUsageExitsWithTwo(t *testing.T) {
	for _, line := range []string{
		"", "bogus", "convert", "convert a.yaml", "convert -f a -o wide", "migrate", "migrate a --all", "migrate --all -l a=b", "migrate -l a=(",
		"migrate pod/a", "migrate machine/", "migrate a --timeout soon", "migrate a --max-concurrent 0", "migrate a --force", "plan", "rollback", "detach",
		"attach", "attach a --force", "attach a --dry-run=maybe", "migrate a -o wide", "status a -l a=b", "status -l a=(", "status --wait --watch",
		"status -o name", "generate", "generate a --memory lots", "generate a --taint a", "generate a --replicas -1", "install", "install other", "install ipi",
		"install ipi --image a --workers 1", "install upi --image a --prism-central a:0", "install assisted --image a --upload https://a.example", "completion csh",
	} {
		t.Run(line, func(t *testing.T) {
			g, got := NewWithT(t), offline("", strings.Fields(line)...)
			g.Expect(got.code).To(Equal(exitUsage), got.err)
			g.Expect(got.out).To(BeEmpty())
			g.Expect(got.err).To(MatchRegexp(`(?s)^error: .*See 'oc capi.* --help'`))
		})
	}
}

func TestEveryCommandHasExamplesAndIsInTheManual(t *testing.T) {
	g, manual := NewWithT(t), read(t, "../../../../docs/cli.md")
	var visit func(*cobra.Command)
	visit = func(cmd *cobra.Command) {
		got := offline("", append(strings.Fields(cmd.CommandPath())[2:], "--help")...)
		g.Expect(got.code).To(BeZero())
		g.Expect(got.out).To(ContainSubstring("Examples:"), cmd.CommandPath())
		g.Expect(manual).To(ContainSubstring(cmd.CommandPath()))
		for _, child := range cmd.Commands() {
			for line := range strings.Lines(child.LocalFlags().FlagUsages()) {
				_, flag, _ := strings.Cut(line, "--")
				g.Expect(manual).To(ContainSubstring("--" + strings.Fields(flag)[0]))
			}
			visit(child)
		}
	}
	visit((&app{kube: genericclioptions.NewConfigFlags(true)}).rootCommand())
}

func TestCompletionOffersSetsAlsoAsAPlugin(t *testing.T) {
	c := newCluster(t)
	c.addSet("web")
	c.addSet("worker")
	c.addMachine("single", "worker")
	c.addMachine("master-0", "master")
	c.Expect(c.run("__complete", "migrate", "web", "").out).To(Equal("worker\tMachineAPI\nmachine/single\tMachineAPI\n:4\n"))
	c.addPool("gpu")
	c.Expect(c.run("__complete", "attach", "").out).To(Equal("gpu\tClusterAPI\n:4\n"))
	c.Expect(runWith(t.Context(), c.seen, "", &lockedBuffer{}, "/bin/oc_complete-capi", "status", "wo").out).To(Equal("worker\tMachineAPI\n:4\n"))
	c.Expect(offline("", "completion", "bash").out).To(ContainSubstring("-F __start_oc-capi oc-capi"))
}

func TestVersion(t *testing.T) {
	c := newCluster(t)
	c.create(&bridgev1.CAPIBridge{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}, Status: bridgev1.CAPIBridgeStatus{Version: "1.2.3"}})
	c.Expect(c.run("version")).To(Equal(result{out: "Client Version: unknown\nOperator Version: 1.2.3\n"}))
	c.Expect(c.run("version", "--client")).To(Equal(result{out: "Client Version: unknown\n"}))
	c.Expect(offline("", "version").code).To(BeZero())
	c.Expect(c.run("version", "-o", "json").out).To(MatchJSON(`{"clientVersion": "unknown", "operatorVersion": "1.2.3"}`))
	c.Expect(offline("", "version", "-o", "yaml").out).To(MatchYAML(`{clientVersion: unknown, message: this test has no cluster}`))
}

func TestConnectionFlagsReachTheServer(t *testing.T) {
	g := NewWithT(t)
	var seen atomic.Value
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen.Store(r.Header.Get("Authorization") + " as " + r.Header.Get("Impersonate-User"))
		http.Error(w, "no", http.StatusUnauthorized)
	}))
	defer server.Close()
	kubeconfig := write(t, filepath.Join(t.TempDir(), "config"), "")
	run := func(args ...string) result {
		var out, errOut bytes.Buffer
		code := Run(t.Context(), append([]string{"oc-capi", "status", "--kubeconfig", kubeconfig, "--server", server.URL}, args...), genericiooptions.IOStreams{Out: &out, ErrOut: &errOut})
		return result{out.String(), errOut.String(), code}
	}

	got := run("--insecure-skip-tls-verify", "--token", "s3cret", "--as", "ann", "-n", "openshift-machine-api")
	g.Expect(got.code).To(Equal(exitFailed))
	g.Expect(got.out + got.err).NotTo(ContainSubstring("s3cret"))
	g.Expect(seen.Load()).To(Equal("Bearer s3cret as ann"))
	g.Expect(run("-n", "default").code).To(Equal(exitUsage))

	empty := write(t, filepath.Join(t.TempDir(), "ca"), "")
	g.Expect(run("--token", "s3cret", "--certificate-authority", empty).err).To(HavePrefix("error: " + empty + ": is empty"))
	for _, text := range []string{"", " \n", "s3cret\nwrapped\n"} {
		token := write(t, filepath.Join(t.TempDir(), "token"), text)
		write(t, kubeconfig, `{current-context: a, contexts: [{name: a, context: {user: a}}], users: [{name: a, user: {tokenFile: `+token+`}}]}`)
		g.Expect(run("--insecure-skip-tls-verify").err).To(And(ContainSubstring(token), Not(ContainSubstring("s3cret"))), "%q", text)
	}
}
