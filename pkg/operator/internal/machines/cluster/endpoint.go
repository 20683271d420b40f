package cluster

import (
	"cmp"
	"context"
	"net"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/platform"
)

const defaultPrismPort = 9440

// ensurePrismEndpoint tells the provider the one address that this cluster's credentials may go to.
// It is in a Secret so that no right to a Cluster API kind is enough to change it.
func (r *reconciler) ensurePrismEndpoint(ctx context.Context, p platform.Platform) error {
	if p.Unconfigured != "" {
		return nil
	}
	central, secret := p.PrismCentral(), &corev1.Secret{}
	endpoint := net.JoinHostPort(strings.Trim(strings.TrimSpace(central.Address), "[]"), strconv.Itoa(int(cmp.Or(central.Port, defaultPrismPort))))
	return r.ensure(ctx, secret, p.Name(), names.PrismEndpointSecret, func() {
		secret.Data = map[string][]byte{names.PrismEndpointKey: []byte(endpoint)}
	})
}
