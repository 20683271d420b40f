// Command capibridge-plural-names serves the empty API that makes plural names reach the Machine API.
package main

import (
	"context"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/capibridge/capibridge/cmd/internal/daemon"
	"github.com/capibridge/capibridge/pkg/pluralnames"
)

func main() {
	var o pluralnames.Options
	flags := pflag.NewFlagSet("capibridge-plural-names", pflag.ContinueOnError)
	o.AddFlags(flags)
	daemon.Main(flags, func(ctx context.Context, config *rest.Config) error { return pluralnames.Run(ctx, config, o) })
}
