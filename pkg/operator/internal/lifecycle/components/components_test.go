package components

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	cliflag "k8s.io/component-base/cli/flag"

	"github.com/capibridge/capibridge/api/names"
)

func all[T any](s Settings) (found []T) {
	for _, stage := range Stages(s) {
		for _, c := range stage.Components {
			if object, ok := c.Object.(T); ok {
				found = append(found, object)
			}
		}
	}
	return found
}

func TestNoCRDTakesASingularFromTheMachineAPI(t *testing.T) {
	var singulars []string
	for _, crd := range all[*apiextensionsv1.CustomResourceDefinition](Settings{}) {
		singulars = append(singulars, crd.Spec.Names.Singular)
	}
	g := NewWithT(t)
	g.Expect(singulars).To(ContainElements("capimachine", "capimachineset", "capimachinehealthcheck", "machinedeployment"))
	g.Expect(singulars).NotTo(ContainElement(BeElementOf("machine", "machineset", "machinehealthcheck", "capibridge")))
}

func TestWebhooksCoverOnlyOurNamespaceAndKinds(t *testing.T) {
	g := NewWithT(t)
	var resources []string
	for _, hook := range all[*admissionv1.ValidatingWebhookConfiguration](Settings{})[0].Webhooks {
		g.Expect(hook.NamespaceSelector.MatchLabels).To(ConsistOf(names.MachineNamespace))
		g.Expect(hook.ClientConfig.Service.Name).To(Equal(names.CoreServiceAccount))
		g.Expect(*hook.ClientConfig.Service.Path).To(HavePrefix("/validate-"))
		resources = append(resources, hook.Rules[0].Resources...)
	}
	g.Expect(resources).To(ContainElements("clusters", "machines", "machinesets", "machinedeployments"))
	g.Expect(resources).NotTo(ContainElement("ipaddresses"), "OpenShift serves that kind itself")
	for _, hook := range all[*admissionv1.MutatingWebhookConfiguration](Settings{})[0].Webhooks {
		g.Expect(hook.NamespaceSelector.MatchLabels).To(ConsistOf(names.MachineNamespace))
		g.Expect(*hook.ClientConfig.Service.Path).To(HavePrefix("/mutate-"))
	}
}

func TestEverySettingRollsBothOperandsAndNothingElse(t *testing.T) {
	base := Stages(Settings{})
	for name, s := range map[string]Settings{
		"image": {Image: "new"}, "version": {Version: "2"}, "log level": {Verbosity: 4}, "trusted CA": {TrustedCA: "new"},
		"proxy": {Proxy: ProxyEnv(configv1.ProxyStatus{HTTPSProxy: "http://proxy.example"})}, "TLS": {TLS: TLSProfile(nil)},
	} {
		var changed []string
		for i, stage := range Stages(s) {
			for j, c := range stage.Components {
				if c.Digest != base[i].Components[j].Digest {
					changed = append(changed, c.Object.GetObjectKind().GroupVersionKind().Kind+"/"+c.Object.GetName())
				}
			}
		}
		NewWithT(t).Expect(changed).To(ConsistOf("Deployment/cluster-api-core", "Deployment/capibridge-provider"), name)
	}
}

func TestEveryTLSProfileGivesFlagsThatTheOperandsAccept(t *testing.T) {
	g := NewWithT(t)
	for kind, spec := range configv1.TLSProfiles {
		profile := TLSProfile(&configv1.TLSSecurityProfile{Type: kind})
		g.Expect(profile.MinVersion).To(BeEquivalentTo(spec.MinTLSVersion))
		g.Expect(cliflag.TLSVersion(profile.MinVersion)).Error().NotTo(HaveOccurred())
		g.Expect(cliflag.TLSCipherSuites(profile.CipherSuites)).Error().NotTo(HaveOccurred())
		g.Expect(len(profile.CipherSuites) == 0).To(Equal(kind == configv1.TLSProfileModernType))
	}
	g.Expect(TLSProfile(&configv1.TLSSecurityProfile{Type: configv1.TLSProfileCustomType, Custom: &configv1.CustomTLSProfile{TLSProfileSpec: configv1.TLSProfileSpec{
		MinTLSVersion: configv1.VersionTLS12, Ciphers: []string{"DHE-RSA-AES128-GCM-SHA256", "ECDHE-RSA-AES128-GCM-SHA256"},
	}}})).To(Equal(TLS{MinVersion: "VersionTLS12", CipherSuites: []string{"TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256"}}))
}

func TestUninstalledCRDsNeedNoWebhook(t *testing.T) {
	g := NewWithT(t)
	for _, c := range UninstalledCRDs().Components {
		spec := c.Object.(*apiextensionsv1.CustomResourceDefinition).Spec
		g.Expect(spec.Conversion.Webhook).To(BeNil())
		g.Expect(slices.DeleteFunc(slices.Clone(spec.Versions), func(v apiextensionsv1.CustomResourceDefinitionVersion) bool { return !v.Served })).
			To(ConsistOf(HaveField("Storage", true)))
	}
}

func TestCoreIsGrantedNoKindThatOnlyTheProviderActsOn(t *testing.T) {
	var resources []string
	for _, rule := range coreGrants().MachineNamespace {
		resources = append(resources, rule.Resources...)
	}
	g := NewWithT(t)
	g.Expect(resources).To(ContainElements("nutanixclusters", "nutanixmachines", "nutanixmachinetemplates"))
	g.Expect(resources).NotTo(ContainElement(BeElementOf("nutanixfailuredomains", "nutaniximages", "nutanixpreflights")))
}
