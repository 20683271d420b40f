package provider

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	"github.com/spf13/pflag"
	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/prismsim"
)

const login = `[{"type":"basic_auth","data":{"prismCentral":{"username":"` + prismsim.Username + `","password":"` + prismsim.Password + `"}}}]`

func parse(g *WithT, args string) (o CheckOptions) {
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	o.AddFlags(flags)
	g.Expect(flags.Parse(strings.Fields(args))).To(Succeed())
	return o
}

func TestCheckPrismFromFiles(t *testing.T) {
	g, sim := NewWithT(t), prismsim.New(prismsim.Options{Release: prismsim.PC7_6})
	server, err := sim.Listen("127.0.0.1:0")
	g.Expect(err).NotTo(HaveOccurred())
	t.Cleanup(server.Close)
	t.Chdir(t.TempDir())
	fromPowerShell, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(login + "\r\n")
	g.Expect(err).NotTo(HaveOccurred())
	for name, text := range map[string]string{"login": fromPowerShell, "ca": string(server.CAPEM), "password": prismsim.Password} {
		g.Expect(os.WriteFile(name, []byte(text), 0o600)).To(Succeed())
	}
	endpoint := fmt.Sprintf("--endpoint %s:%d ", server.Host, server.Port)

	for args, want := range map[string]string{
		endpoint:                                 "--endpoint needs --credentials-file",
		"--endpoint=":                            "--endpoint is empty",
		"--credentials-file login":               "--credentials-file needs --endpoint",
		endpoint + "--credentials-file password": "--credentials-file password: it must be JSON",
		endpoint + "--credentials-file login":    "certificate not trusted",
		endpoint + "--credentials-file login --ca-file password":                            "--ca-file password: it holds no PEM",
		endpoint + "--credentials-file login --cluster a":                                   "--cluster cannot be used with --endpoint",
		endpoint + "--credentials-file login --element a":                                   "--element needs --create-vm",
		endpoint + "--credentials-file login --api v2":                                      "--api must be Auto, v3 or v4",
		"--credentials-file login --endpoint https://a:" + prismsim.Password + "@b.invalid": "--endpoint: give a DNS name",
	} {
		g.Expect(CheckPrism(t.Context(), parse(g, args), io.Discard, io.Discard)).To(MatchError(And(ContainSubstring(want), Not(ContainSubstring(prismsim.Password)))), args)
	}
	for args, want := range map[string]string{
		endpoint + "--credentials-file " + login:                      "--credentials-file: no such file",
		endpoint + "--credentials-file " + prismsim.Password:          "--credentials-file: no such file",
		endpoint + "--credentials-file login --ca-file ca --insecure": "--ca-file cannot be used with --insecure",
		endpoint + "--credentials-file login --create-vm --project=":  "--project is empty",
		"--kubeconfig absent --namespace a --create-vm --cluster=":    "--cluster is empty",
		endpoint + "--credentials-file login --ca-file= --api=v3":     "--ca-file is empty",
	} {
		g.Expect(CheckPrism(t.Context(), parse(g, args), io.Discard, io.Discard)).To(MatchError(And(ContainSubstring(want), Not(ContainSubstring(prismsim.Password)))), args)
	}
	g.Expect(sim.Requests()).To(BeEmpty())

	sim.Inject(prismsim.Fault{Op: prismsim.ListSubnets, Status: http.StatusForbidden})
	var out strings.Builder
	g.Expect(CheckPrism(t.Context(), parse(g, endpoint+"--credentials-file login --ca-file ca --api v3"), &out, io.Discard)).To(MatchError(ErrNeedsAttention))
	g.Expect(out.String()).To(MatchRegexp(`(?m)^View Subnet +v3 +MISSING +needed always$`))
	g.Expect(sim.Writes()).To(BeEmpty())
}

func TestCheckPrismTakesAClustersCredentialsOnlyWhereTheProviderWould(t *testing.T) {
	g, scheme := NewWithT(t), runtime.NewScheme()
	g.Expect(kinds.AddToScheme(scheme)).To(Succeed())
	named := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: name}
	}
	cluster := func(name, address string) *infrav1.NutanixCluster {
		return &infrav1.NutanixCluster{ObjectMeta: named(name), Spec: infrav1.NutanixClusterSpec{PrismCentral: &infrav1.NutanixPrismEndpoint{
			Address: address, CredentialRef: &infrav1.NutanixCredentialReference{Name: names.DefaultCredentialsSecret},
		}}}
	}
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(cluster("own", "prism.invalid"),
		&corev1.Secret{ObjectMeta: named(names.DefaultCredentialsSecret), Data: map[string][]byte{"credentials": []byte(login)}},
		&corev1.Secret{ObjectMeta: named(names.PrismEndpointSecret), Data: map[string][]byte{names.PrismEndpointKey: []byte("prism.invalid:9440")}},
	).Build()
	theClusters := And(HaveField("Address", "prism.invalid"), HaveField("Credentials.Password", prismsim.Password))
	g.Expect(parse(g, "").accountFrom(t.Context(), c)).To(theClusters)

	g.Expect(c.Create(t.Context(), cluster("other", "elsewhere.invalid"))).To(Succeed())
	g.Expect(c.Create(t.Context(), &infrav1.NutanixCluster{ObjectMeta: named("bare")})).To(Succeed())
	g.Expect(parse(g, "--cluster bare").accountFrom(t.Context(), c)).To(theClusters)
	for args, want := range map[string]string{"": "bare, other, own", "--cluster other": "are not for elsewhere.invalid", "-n default": "has no NutanixCluster"} {
		_, err := parse(g, args).accountFrom(t.Context(), c)
		g.Expect(err).To(MatchError(ContainSubstring(want)))
	}
}
