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

// defaultConfig is the way to Prism Central for a cluster that gives none. Nothing in it comes
// from the cluster, so the default credentials go only where their administrator said.
func (r *Reader) defaultConfig(ctx context.Context, cluster *infrav1.NutanixCluster, override *infrav1.LocalReference) (config account.Config, _ error) {
	const advice = "set the address and credentialRef of Prism Central"
	if r.DefaultSecret.Name == "" {
		return config, notConfigured(cluster, "", advice)
	}
	data, err := r.shared(ctx, source{secretKind, r.DefaultSecret})
	if err != nil {
		return config, err
	}
	endpoint, err := r.allowedEndpoint(ctx, r.DefaultSecret)
	if err != nil {
		return config, err
	}
	if endpoint == "" {
		return config, notConfigured(cluster, "", advice+", or give the provider's Secret "+r.DefaultSecret.String()+" the keys credentials and "+names.PrismEndpointKey)
	}
	if config.Address, config.Port, err = ParseEndpoint(endpoint); err != nil {
		return config, vm.Waiting(infrav1.NotConfiguredReason, recheck, "Secret %s: key %s: %v", r.DefaultSecret, names.PrismEndpointKey, err)
	}
	config.TrustBundle = data["ca.crt"]

	if override == nil {
		config.Credentials, err = r.credentials(ctx, r.DefaultSecret)
		return config, err
	}
	own := client.ObjectKey{Namespace: cluster.Namespace, Name: override.Name}
	if config.Credentials, err = r.credentials(ctx, own); err != nil {
		return config, err
	}
	return config, r.checkDestination(ctx, own, config)
}

// ParseEndpoint reads an address and an optional port. Its errors quote none of the text, since a URL can hold a password.
func ParseEndpoint(text string) (address string, port int32, _ error) {
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	address, port = strings.Trim(text, "[]"), defaultPort
	if host, digits, err := net.SplitHostPort(text); err == nil {
		n, err := strconv.ParseUint(digits, 10, 16)
		if err != nil || n == 0 {
			return "", 0, errNotAnEndpoint
		}
		address, port = host, int32(n)
	}
	if !isAddress(address) {
		return "", 0, errNotAnEndpoint
	}
	return address, port, checkNoPlaceholder(address)
}
