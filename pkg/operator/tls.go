package operator

import (
	"crypto/tls"
	"sync/atomic"

	cliflag "k8s.io/component-base/cli/flag"

	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

// tlsProfile applies the cluster's profile at each handshake, so that the
// operator follows a change with no restart.
type tlsProfile struct {
	current atomic.Pointer[components.TLS]
}

func (p *tlsProfile) set(profile components.TLS) { p.current.Store(&profile) }

func (p *tlsProfile) options() []func(*tls.Config) {
	return []func(*tls.Config){func(base *tls.Config) {
		base.GetConfigForClient = func(*tls.ClientHelloInfo) (config *tls.Config, err error) {
			config = base.Clone()
			profile := p.current.Load()
			if profile == nil {
				// A copy that stands by has read no profile. Every profile allows this.
				config.MinVersion = tls.VersionTLS13
				return config, nil
			}
			if config.MinVersion, err = cliflag.TLSVersion(profile.MinVersion); err != nil {
				return nil, err
			}
			config.CipherSuites, err = cliflag.TLSCipherSuites(profile.CipherSuites)
			return config, err
		}
	}}
}
