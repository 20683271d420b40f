package cluster

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

func TestTheEndpointSecretHasTheLastConfiguredAddress(t *testing.T) {
	f := newFixture(t)
	for _, step := range []struct {
		prism bridgev1.Prism
		want  string
	}{
		{bridgev1.Prism{Address: "prism.example"}, "prism.example:9440"},
		{bridgev1.Prism{Address: " prism.example ", Port: 443}, "prism.example:443"},
		{bridgev1.Prism{Address: "[2001:db8::1]"}, "[2001:db8::1]:9440"},
		{bridgev1.Prism{Address: "2001:db8::2"}, "[2001:db8::2]:9440"},
		{bridgev1.Prism{Address: "prism.central.placeholder.address"}, "[2001:db8::2]:9440"},
		{bridgev1.Prism{}, "[2001:db8::2]:9440"},
	} {
		secret := &corev1.Secret{}
		f.configure(func(s *bridgev1.CAPIBridgeSpec) { s.Prism = step.prism })
		f.Expect(f.after(names.PrismEndpointSecret, secret)).To(Succeed())
		f.Expect(secret.Data).To(Equal(map[string][]byte{names.PrismEndpointKey: []byte(step.want)}), "%+v", step.prism)
	}
}

func TestAnEditOfTheEndpointSecretIsUndone(t *testing.T) {
	f, secret := newFixture(t), &corev1.Secret{}
	f.Expect(f.after(names.PrismEndpointSecret, secret)).To(Succeed())
	secret.Data[names.PrismEndpointKey] = []byte("elsewhere.example:9440")
	f.Expect(f.r.client.Update(f.ctx, secret)).To(Succeed())
	f.Expect(f.after(names.PrismEndpointSecret, secret)).To(Succeed())
	f.Expect(secret.Data[names.PrismEndpointKey]).To(BeEquivalentTo("prism.example:9440"))
}
