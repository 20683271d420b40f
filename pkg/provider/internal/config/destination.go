package config

import (
	"context"
	"net"
	"strconv"
	"strings"

	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

// checkDestination refuses to send a Secret's credentials to an address that only
// a NutanixCluster names. Otherwise the right to write one would be the right to read them.
func (r *Reader) checkDestination(ctx context.Context, secret client.ObjectKey, config account.Config) error {
	data, err := r.shared(ctx, source{secretKind, secret})
	if err != nil {
		return err
	}
	allowed := strings.TrimSpace(data[names.PrismEndpointKey])
	if allowed == "" {
		if r.EndpointSecret == "" {
			return nil
		}
		if data, err = r.shared(ctx, source{secretKind, client.ObjectKey{Namespace: secret.Namespace, Name: r.EndpointSecret}}); err != nil {
			return err
		}
		if config.Insecure {
			return vm.Waiting(infrav1.NotConfiguredReason, recheck,
				"spec.prismCentral.insecure: the credentials in Secret %s go only to a verified address, unless it has the key %s", secret, names.PrismEndpointKey)
		}
		allowed = data[names.PrismEndpointKey]
	}
	if endpoint := net.JoinHostPort(config.Address, strconv.Itoa(int(config.Port))); !strings.EqualFold(endpoint, allowed) {
		return vm.Waiting(infrav1.NotConfiguredReason, recheck,
			"the credentials in Secret %s are not for %s; if they are, give that Secret the key %s with that address and port", secret, endpoint, names.PrismEndpointKey)
	}
	return nil
}

// allowedEndpoint returns the one address and port that a Secret's credentials may go to, or nothing if none is recorded.
func (r *Reader) allowedEndpoint(ctx context.Context, secret client.ObjectKey) (string, error) {
	for _, name := range []string{secret.Name, r.EndpointSecret} {
		if name == "" {
			continue
		}
		data, err := r.shared(ctx, source{secretKind, client.ObjectKey{Namespace: secret.Namespace, Name: name}})
		if endpoint := strings.TrimSpace(data[names.PrismEndpointKey]); endpoint != "" || err != nil {
			return endpoint, err
		}
	}
	return "", nil
}
