package provider

import (
	"cmp"
	"crypto/tls"
	"fmt"

	cliflag "k8s.io/component-base/cli/flag"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

func metricsServer(o Options) (server.Options, error) {
	minVersion, err := cliflag.TLSVersion(o.TLSMinVersion)
	if err != nil {
		return server.Options{}, fmt.Errorf("minimum TLS version: %w", err)
	}
	suites, err := cliflag.TLSCipherSuites(o.TLSCipherSuites)
	if err != nil {
		return server.Options{}, fmt.Errorf("TLS cipher suites: %w", err)
	}
	return server.Options{
		BindAddress:    cmp.Or(o.MetricsAddr, "0"),
		SecureServing:  true,
		CertDir:        o.MetricsCertDir,
		FilterProvider: filters.WithAuthenticationAndAuthorization,
		TLSOpts: []func(*tls.Config){func(c *tls.Config) {
			c.MinVersion, c.CipherSuites, c.NextProtos = minVersion, suites, []string{"http/1.1"}
		}},
	}, nil
}
