// Package operand holds the manager settings that the operator, Cluster API core and the provider share.
package operand

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"os"
	"time"

	"github.com/spf13/pflag"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/metrics/filters"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

const (
	// leaseDuration is OpenShift's. It is how long a successor waits for a leader that was killed.
	leaseDuration = 137 * time.Second
	// renewDeadline is how long a leader rides out an API server that is down.
	// It must be under half of leaseDuration, as OpenShift's 107 seconds is not:
	// client-go then tries as long again to release the lease, and the
	// controllers run until it gives up.
	renewDeadline = 60 * time.Second
	// retryPeriod is short, so that a successor soon takes a lease that was released.
	retryPeriod = 5 * time.Second
)

// Options are described by their flags.
type Options struct {
	Namespace string

	LeaderElect          bool
	LeaderElectNamespace string

	HealthAddr, MetricsAddr, MetricsCertDir string
	TLSMinVersion                           string
	TLSCipherSuites                         []string
}

// AddFlags binds the options to flags.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.Namespace, "namespace", "", "The namespace to watch. The default is all of them.")
	flags.BoolVar(&o.LeaderElect, "leader-elect", false, "Act only while holding a lease.")
	flags.StringVar(&o.LeaderElectNamespace, "leader-elect-namespace", os.Getenv("POD_NAMESPACE"), "The namespace of the lease. The default is the pod's.")
	flags.StringVar(&o.HealthAddr, "health-addr", ":9440", "The address of /healthz and /readyz, or 0 for none.")
	flags.StringVar(&o.MetricsAddr, "metrics-addr", "0", "The address of /metrics, which is served over HTTPS to authorized callers, or 0 for none.")
	flags.StringVar(&o.MetricsCertDir, "metrics-cert-dir", "", "The directory of tls.crt and tls.key for /metrics. The default is a self-signed certificate.")
	flags.StringVar(&o.TLSMinVersion, "tls-min-version", "VersionTLS12", "The oldest TLS version to serve.")
	flags.StringSliceVar(&o.TLSCipherSuites, "tls-cipher-suites", nil, "The cipher suites to serve, by their IANA names.")
}

// Manager returns a manager's options for its probes, its metrics and the named lease.
func (o *Options) Manager(lease string) (ctrl.Options, error) {
	minVersion, err := cliflag.TLSVersion(o.TLSMinVersion)
	if err != nil {
		return ctrl.Options{}, fmt.Errorf("--tls-min-version: %w", err)
	}
	suites, err := cliflag.TLSCipherSuites(o.TLSCipherSuites)
	if err != nil {
		return ctrl.Options{}, fmt.Errorf("--tls-cipher-suites: %w", err)
	}
	return ctrl.Options{
		HealthProbeBindAddress: o.HealthAddr,
		Metrics: server.Options{
			BindAddress:    cmp.Or(o.MetricsAddr, "0"),
			SecureServing:  true,
			CertDir:        o.MetricsCertDir,
			FilterProvider: filters.WithAuthenticationAndAuthorization,
			TLSOpts: []func(*tls.Config){func(c *tls.Config) {
				c.MinVersion, c.CipherSuites, c.NextProtos = minVersion, suites, []string{"http/1.1"}
			}},
		},

		LeaderElection:                o.LeaderElect,
		LeaderElectionNamespace:       o.LeaderElectNamespace,
		LeaderElectionID:              lease,
		LeaderElectionReleaseOnCancel: true,
		LeaseDuration:                 ptr.To(leaseDuration),
		RenewDeadline:                 ptr.To(renewDeadline),
		RetryPeriod:                   ptr.To(retryPeriod),
	}, nil
}
