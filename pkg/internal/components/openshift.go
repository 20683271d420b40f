package components

import (
	"crypto/tls"
	"slices"

	configv1 "github.com/openshift/api/config/v1"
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

// ianaCiphers translates OpenShift's OpenSSL names for the suites that Go has.
// TLS 1.3's are absent because Go does not let them be chosen.
var ianaCiphers = map[string]uint16{
	"ECDHE-ECDSA-AES128-GCM-SHA256": tls.TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256,
	"ECDHE-RSA-AES128-GCM-SHA256":   tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256,
	"ECDHE-ECDSA-AES256-GCM-SHA384": tls.TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384,
	"ECDHE-RSA-AES256-GCM-SHA384":   tls.TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384,
	"ECDHE-ECDSA-CHACHA20-POLY1305": tls.TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256,
	"ECDHE-RSA-CHACHA20-POLY1305":   tls.TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256,
	"ECDHE-ECDSA-AES128-SHA256":     tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA256,
	"ECDHE-RSA-AES128-SHA256":       tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA256,
	"ECDHE-ECDSA-AES128-SHA":        tls.TLS_ECDHE_ECDSA_WITH_AES_128_CBC_SHA,
	"ECDHE-RSA-AES128-SHA":          tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA,
	"ECDHE-ECDSA-AES256-SHA":        tls.TLS_ECDHE_ECDSA_WITH_AES_256_CBC_SHA,
	"ECDHE-RSA-AES256-SHA":          tls.TLS_ECDHE_RSA_WITH_AES_256_CBC_SHA,
	"AES128-GCM-SHA256":             tls.TLS_RSA_WITH_AES_128_GCM_SHA256,
	"AES256-GCM-SHA384":             tls.TLS_RSA_WITH_AES_256_GCM_SHA384,
	"AES128-SHA256":                 tls.TLS_RSA_WITH_AES_128_CBC_SHA256,
	"AES128-SHA":                    tls.TLS_RSA_WITH_AES_128_CBC_SHA,
	"AES256-SHA":                    tls.TLS_RSA_WITH_AES_256_CBC_SHA,
	"DES-CBC3-SHA":                  tls.TLS_RSA_WITH_3DES_EDE_CBC_SHA,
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
	if spec.MinTLSVersion == configv1.VersionTLS13 {
		return t
	}
	for _, name := range spec.Ciphers {
		if id, ok := ianaCiphers[name]; ok {
			t.CipherSuites = append(t.CipherSuites, tls.CipherSuiteName(id))
		}
	}
	return t
}
