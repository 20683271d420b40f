// Package cli is the oc capi command line. Results go to standard output and
// messages to standard error, always as plain text.
package cli

import (
	"context"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/capibridge/capibridge/pkg/cli/internal/command"
)

// Run carries out a command line, whose first word is the program's name, and returns the exit code.
func Run(ctx context.Context, argv []string, streams genericiooptions.IOStreams) int {
	return command.Run(ctx, argv, streams)
}
