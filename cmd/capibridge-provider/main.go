// Command capibridge-provider is the Cluster API infrastructure provider for Nutanix.
package main

import (
	"context"
	"fmt"
	"os"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"

	"github.com/capibridge/capibridge/cmd/internal/daemon"
	"github.com/capibridge/capibridge/pkg/provider"
)

func main() {
	if len(os.Args) > 1 && os.Args[1] == checkPrismCommand {
		os.Exit(checkPrism(os.Args[2:]))
	}
	var o provider.Options
	flags := pflag.NewFlagSet("capibridge-provider", pflag.ContinueOnError)
	flags.Usage = func() {
		fmt.Fprintf(os.Stderr, "Usage:\n  %[1]s [flags]\n  %[1]s %s [--help]\n\nFlags:\n%s", flags.Name(), checkPrismCommand, flags.FlagUsages())
	}
	o.AddFlags(flags)
	daemon.SaveMemory(25)
	daemon.Main(flags, func(ctx context.Context, config *rest.Config) error { return provider.Run(ctx, config, o) })
}
