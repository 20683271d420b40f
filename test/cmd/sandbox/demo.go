package main

import (
	"context"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/capibridge/capibridge/test/sandbox"
	"github.com/capibridge/capibridge/test/sandbox/demo"
)

func demoCommand() *cobra.Command {
	return &cobra.Command{
		Use: "demo", Short: "Migrate, scale and roll back a MachineSet on a cluster of its own, printing each command", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			dir, err := os.MkdirTemp("", "capibridge-demo-")
			if err != nil {
				return failed(err)
			}
			if err := playDemo(cmd.Context(), dir, cmd.OutOrStdout()); err != nil {
				return failed(fmt.Errorf("%w\nThe logs are in %s", err, filepath.Join(dir, "logs")))
			}
			return failed(os.RemoveAll(dir))
		},
	}
}

func playDemo(ctx context.Context, dir string, out io.Writer) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	fmt.Fprintln(out, "Starting a cluster on loopback. The API server, oc and both APIs' controllers are real.")
	fmt.Fprintln(out, "Prism Central, the kubelets and OpenShift's own operators are simulated.")
	options := demo.Options()
	options.Dir = dir
	s, err := sandbox.Start(ctx, options)
	if err != nil {
		return err
	}
	defer s.Close()
	return demo.Play(ctx, s, out)
}
