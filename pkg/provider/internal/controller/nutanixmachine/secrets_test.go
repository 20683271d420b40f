package nutanixmachine

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/prismsim"
)

func TestCredentialsGoOnlyToTheirAddress(t *testing.T) {
	const here, elsewhere = "prism.invalid:9440", "other.invalid:9440"
	for name, test := range map[string]struct {
		configured, own string
		insecure, sent  bool
	}{
		"the configured address":               {configured: "Prism.invalid:9440", sent: true},
		"another address":                      {configured: elsewhere},
		"another port":                         {configured: "prism.invalid:443"},
		"nothing is configured yet":            {},
		"the configured address, unverified":   {configured: here, insecure: true},
		"the Secret's own address":             {configured: elsewhere, own: here + "\n", sent: true},
		"a Secret that is for another address": {configured: here, own: elsewhere},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, prismsim.Both)
			f.reconciler.Config.EndpointSecret = names.PrismEndpointSecret
			if test.configured != "" {
				f.setSecret(names.PrismEndpointSecret, names.PrismEndpointKey, test.configured)
			}
			edit(f, "credentials", func(s *corev1.Secret) { s.Data[names.PrismEndpointKey] = []byte(test.own) })
			edit(f, "demo", func(c *infrav1.NutanixCluster) { c.Spec.PrismCentral.Insecure = test.insecure })
			f.add("a")
			f.run(time.Minute)
			f.Expect(f.prism.RequestCount() > 0).To(Equal(test.sent))
			f.Expect(f.ready("a").Reason == infrav1.NotConfiguredReason).To(Equal(!test.sent))
		})
	}
}

func TestAKubeconfigIsNotUserData(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	f.setSecret("demo-kubeconfig", "value", "token")
	f.add("a")
	edit(f, "a", func(m *clusterv1.Machine) { m.Spec.Bootstrap.DataSecretName = new("demo-kubeconfig") })
	f.add("b", func(s *spec) { s.BootstrapRef = &corev1.ObjectReference{Kind: "Secret", Name: "demo-kubeconfig"} })
	for _, name := range []string{"a", "b"} {
		f.Expect(f.await(name, infrav1.InvalidSpecReason, time.Minute)).To(ContainSubstring("kubeconfig"))
	}
	f.Expect(f.prism.Writes()).To(BeEmpty())
}
