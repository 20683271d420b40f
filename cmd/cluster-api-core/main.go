// Command cluster-api-core runs the controllers and webhooks of Cluster API core for one namespace.
package main

import (
	"context"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/capibridge/capibridge/cmd/internal/daemon"
	"github.com/capibridge/capibridge/pkg/core"
)

func main() {
	var o core.Options
	flags := pflag.NewFlagSet("cluster-api-core", pflag.ContinueOnError)
	o.AddFlags(flags)
	daemon.Main(flags, func(ctx context.Context, config *rest.Config) error { return core.Run(ctx, config, o) })
}
