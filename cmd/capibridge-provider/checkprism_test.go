package main

import (
	"fmt"
	"os"
	"syscall"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/spf13/pflag"

	"github.com/capibridge/capibridge/pkg/provider"
	"github.com/capibridge/capibridge/test/prismsim"
)

func TestAMisplacedPasswordIsNotQuoted(t *testing.T) {
	for arg, want := range map[string]string{
		"https://admin:s3cret@prism.invalid": "belongs to no flag",
		"-ps3cret":                           "unknown flag: -p",
		"--password=s3cret":                  "unknown flag: --password",
		"--insecure=s3cret":                  "--insecure takes no value",
	} {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		new(provider.CheckOptions).AddFlags(flags)
		NewWithT(t).Expect(parse(flags, []string{arg})).To(MatchError(And(ContainSubstring(want), Not(ContainSubstring("s3cret")))))
	}
}

func TestSignalsDoNotCutTheCleanUpShort(t *testing.T) {
	g, sim := NewWithT(t), prismsim.New(prismsim.Options{Release: prismsim.PC7_6, Profile: prismsim.Fast})
	sim.AddCluster(prismsim.Cluster{Name: "pe1"})
	server, err := sim.Listen("127.0.0.1:0")
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(server.Close)
	t.Chdir(t.TempDir())
	login := fmt.Appendf(nil, `[{"type":"basic_auth","data":{"prismCentral":{"username":%q,"password":%q}}}]`, prismsim.Username, prismsim.Password)
	g.Expect(os.WriteFile("credentials", login, 0o600)).To(Succeed())
	g.Expect(os.WriteFile("ca", server.CAPEM, 0o600)).To(Succeed())

	self, err := os.FindProcess(os.Getpid())
	g.Expect(err).NotTo(HaveOccurred())
	signals := map[prismsim.Op]os.Signal{prismsim.CreateVM: syscall.SIGHUP, prismsim.DeleteVM: os.Interrupt}
	sim.Chaos(func(r prismsim.Request) prismsim.Fault {
		if signal, ok := signals[r.Op]; ok {
			if err := self.Signal(signal); err != nil {
				t.Error(err)
			}
		}
		return prismsim.Fault{}
	})
	endpoint := fmt.Sprintf("%s:%d", server.Host, server.Port)
	g.Expect(checkPrism([]string{"--endpoint", endpoint, "--credentials-file", "credentials", "--ca-file", "ca", "--api", "v3", "--create-vm"})).To(Equal(notFinished))
	g.Expect(sim.Writes()).To(HaveExactElements(HaveField("Op", prismsim.CreateIdentifiers), HaveField("Op", prismsim.CreateVM), HaveField("Op", prismsim.DeleteVM)))
	g.Expect(sim.VMs()).To(BeEmpty())
}
