// Command sandbox runs a whole cluster on loopback, with a simulated Prism Central.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/capibridge/capibridge/test/sandbox/tools"
)

// failure is an error that is not one of usage.
type failure struct{ error }

func failed(err error) error {
	if err == nil {
		return nil
	}
	return failure{err}
}

func main() { os.Exit(run()) }

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
	defer stop()

	root := &cobra.Command{
		Use: "sandbox", Short: "Run a whole cluster on loopback, with a simulated Prism Central",
		SilenceUsage: true, SilenceErrors: true, CompletionOptions: cobra.CompletionOptions{DisableDefaultCmd: true},
	}
	root.AddCommand(upCommand(), demoCommand(), toolsCommand(), failoverCommand(), faultCommand(),
		queryCommand("vms", "Print Prism's VMs as a JSON array"),
		queryCommand("requests", "Print Prism's request log as JSON lines"))

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return 0
	}
	fmt.Fprintln(os.Stderr, "sandbox:", err)
	if _, ok := errors.AsType[failure](err); ok {
		return 1
	}
	fmt.Fprintf(os.Stderr, "See %s --help.\n", cmd.CommandPath())
	return 2
}

func toolsCommand() *cobra.Command {
	return &cobra.Command{
		Use: "tools", Short: "Install the Kubernetes programs if they are missing, and print their directory", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			set, err := tools.Find(cmd.Context())
			if err == nil {
				fmt.Fprintln(cmd.OutOrStdout(), set.Dir)
			}
			return failed(err)
		},
	}
}
