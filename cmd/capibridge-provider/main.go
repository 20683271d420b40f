// Command capibridge-provider is the Cluster API infrastructure provider for Nutanix.
package main

import (
	"context"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/capibridge/capibridge/cmd/internal/daemon"
	"github.com/capibridge/capibridge/pkg/provider"
)

func main() {
	var o provider.Options
	flags := pflag.NewFlagSet("capibridge-provider", pflag.ContinueOnError)
	o.AddFlags(flags)
	daemon.Main(flags, func(ctx context.Context, config *rest.Config) error { return provider.Run(ctx, config, o) })
}
