package platform

import (
	"testing"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
)

func TestResolve(t *testing.T) {
	for name, test := range map[string]struct {
		platform  configv1.PlatformType
		address   string
		prism     bridgev1.Prism
		supported bool
		endpoint  configv1.NutanixPrismEndpoint
		toSet     string
	}{
		"IPI":                  {platform: "Nutanix", address: "pc", supported: true, endpoint: configv1.NutanixPrismEndpoint{Address: "pc", Port: 443}},
		"Assisted":             {platform: "Nutanix", address: "prism.central.placeholder.address", supported: true, toSet: "infrastructure/cluster"},
		"an override":          {platform: "Nutanix", address: "pc", prism: bridgev1.Prism{Address: "other"}, supported: true, endpoint: configv1.NutanixPrismEndpoint{Address: "other", Port: 9440}},
		"UPI":                  {platform: "None", prism: bridgev1.Prism{Address: "pc", Port: 8443}, supported: true, endpoint: configv1.NutanixPrismEndpoint{Address: "pc", Port: 8443}},
		"None, not on Nutanix": {platform: "None", toSet: "spec.prism.address"},
		"AWS":                  {platform: "AWS", prism: bridgev1.Prism{Address: "pc"}, endpoint: configv1.NutanixPrismEndpoint{Address: "pc", Port: 9440}},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			infra := &configv1.Infrastructure{Status: configv1.InfrastructureStatus{PlatformStatus: &configv1.PlatformStatus{Type: test.platform}}}
			if test.address != "" {
				infra.Spec.PlatformSpec.Nutanix = &configv1.NutanixPlatformSpec{PrismCentral: configv1.NutanixPrismEndpoint{Address: test.address, Port: 443}}
			}
			before := infra.DeepCopy()
			p := Resolve(infra, &bridgev1.CAPIBridge{Spec: bridgev1.CAPIBridgeSpec{Prism: test.prism}})
			g.Expect(infra).To(Equal(before))
			g.Expect(p.Supported).To(Equal(test.supported))
			if test.toSet != "" {
				g.Expect(p.Unconfigured).To(ContainSubstring(test.toSet))
			} else {
				g.Expect(p.Unconfigured).To(BeEmpty())
				g.Expect(p.PrismCentral()).To(Equal(test.endpoint))
			}
		})
	}
}
