package components

import (
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	"github.com/openshift/library-go/pkg/crypto"
	corev1 "k8s.io/api/core/v1"
)

// ProxyEnv returns the cluster's proxy as environment variables.
func ProxyEnv(proxy configv1.ProxyStatus) []corev1.EnvVar {
	env := []corev1.EnvVar{
		{Name: "HTTP_PROXY", Value: proxy.HTTPProxy},
		{Name: "HTTPS_PROXY", Value: proxy.HTTPSProxy},
		{Name: "NO_PROXY", Value: proxy.NoProxy},
	}
	return slices.DeleteFunc(env, func(v corev1.EnvVar) bool { return v.Value == "" })
}

// TLSProfile resolves the APIServer's profile. The default is Intermediate.
func TLSProfile(profile *configv1.TLSSecurityProfile) TLS {
	spec := configv1.TLSProfiles[configv1.TLSProfileIntermediateType]
	switch {
	case profile == nil:
	case profile.Type == configv1.TLSProfileCustomType && profile.Custom != nil:
		spec = &profile.Custom.TLSProfileSpec
	case configv1.TLSProfiles[profile.Type] != nil:
		spec = configv1.TLSProfiles[profile.Type]
	}
	t := TLS{MinVersion: string(spec.MinTLSVersion)}
	// Go does not let TLS 1.3's suites be chosen.
	if spec.MinTLSVersion != configv1.VersionTLS13 {
		t.CipherSuites = crypto.OpenSSLToIANACipherSuites(spec.Ciphers)
	}
	return t
}
