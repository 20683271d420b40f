package main

import (
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/spf13/cobra"

	"github.com/capibridge/capibridge/test/prismsim"
)

func TestTheShellControlsPrism(t *testing.T) {
	g, dir, prism := NewWithT(t), t.TempDir(), prismsim.New(prismsim.Options{})
	g.Expect(os.Mkdir(filepath.Dir(queryFile(dir)), 0o700)).To(Succeed())
	server, err := serveQueries(dir, prism)
	g.Expect(err).NotTo(HaveOccurred())
	defer server.Close()
	run := func(cmd *cobra.Command, args ...string) (string, error) {
		var out strings.Builder
		cmd.SilenceErrors, cmd.SilenceUsage = true, true
		cmd.SetOut(&out)
		cmd.SetArgs(append(args, "--dir", dir))
		err := cmd.ExecuteContext(t.Context())
		return strings.TrimSpace(out.String()), err
	}
	status := func() int {
		reply := httptest.NewRecorder()
		prism.ServeHTTP(reply, httptest.NewRequest(http.MethodGet, "/api/nutanix/v3/users/me", nil))
		return reply.Code
	}

	for range 2 {
		g.Expect(run(faultCommand(), "start", "outage", "failing-create")).To(BeEmpty())
	}
	g.Expect(run(faultCommand(), "stop", "failing-create")).To(BeEmpty())
	g.Expect(status()).To(Equal(http.StatusServiceUnavailable))
	g.Expect(run(faultCommand(), "stop")).To(BeEmpty())
	g.Expect(status()).To(Equal(http.StatusUnauthorized))

	old := prism.AddVM(prismsim.VM{Name: "a & b"})
	moved, err := run(failoverCommand(), old.Name)
	g.Expect(moved, err).To(Equal(prism.VMs()[0].UUID))
	g.Expect(run(failoverCommand(), old.UUID)).Error().To(MatchError(ContainSubstring("no VM has")))
	prism.AddVM(prismsim.VM{Name: old.Name})
	g.Expect(run(failoverCommand(), old.Name)).Error().To(MatchError(ContainSubstring("give a UUID")))
}
