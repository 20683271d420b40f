// Package command holds the commands of oc capi: their flags, their help and the steps that each takes.
package command

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/capibridge/capibridge/pkg/cli/internal/output"
)

// Run carries out a command line, whose first word is the program's name, and returns the exit code.
func Run(ctx context.Context, argv []string, streams genericiooptions.IOStreams) int {
	log.SetLogger(logr.Discard())
	a := &app{IOStreams: streams, kube: genericclioptions.NewConfigFlags(true), interval: 250 * time.Millisecond}
	a.connect = a.dial
	return a.run(ctx, argv)
}

// app is what the commands share.
type app struct {
	genericiooptions.IOStreams
	kube    *genericclioptions.ConfigFlags
	connect func() (client.Client, error)
	clock   serverClock
	// interval is the time between two looks at a handover.
	interval time.Duration
	// printing keeps the lines of concurrent handovers apart.
	printing sync.Mutex
	// inputWarnings and inputNotes count the remarks on the input, printed or not.
	inputWarnings, inputNotes int
}

// failure is an error from carrying out a command. Every other error is wrong usage.
type failure struct {
	error
	exitCode int
}

func (f failure) Unwrap() error { return f.error }

// usageError is wrong usage that a command finds only once it runs.
type usageError struct{ error }

func usagef(format string, args ...any) error {
	return usageError{fmt.Errorf(format, args...)}
}

func (a *app) run(ctx context.Context, argv []string) int {
	args := append([]string{}, argv[1:]...)
	if strings.Contains(filepath.Base(argv[0]), "_complete-") {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	a.Out, a.ErrOut = output.Escaping(a.Out), output.Escaping(a.ErrOut)
	root := a.rootCommand()
	root.SetArgs(args)
	cmd, err := root.ExecuteContextC(ctx)
	a.printLeftOut(a.inputNotes, "note")
	a.printLeftOut(a.inputWarnings, "warning")
	if err == nil {
		return exitDone
	}
	if failed, ok := errors.AsType[failure](err); ok {
		a.printErrors(failed.error)
		return failed.exitCode
	}
	a.printUsageError(err, cmd.CommandPath())
	return exitUsage
}

func (a *app) rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "oc-capi",
		Short: "Move OpenShift machines on Nutanix from the Machine API to Cluster API",
		Long: `Move OpenShift machines on Nutanix from the Machine API to Cluster API, with no VM touched.

Exit codes: 0 done; 1 refused or failed; 2 wrong usage; 3 timed out; 4 partly done; 130 interrupted.`,
		Example: `  # See what would move, move one set, and check on it
  oc capi plan --all
  oc capi migrate worker
  oc capi status`,
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "oc capi"},
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE:          func(*cobra.Command, []string) error { return usagef("name a command") },
	}
	root.CompletionOptions.DisableDefaultCmd = true
	root.SetIn(a.In)
	root.SetOut(a.Out)
	root.SetErr(a.ErrOut)
	a.kube.AddFlags(root.PersistentFlags())
	root.AddCommand(
		a.planCommand(), a.migrateCommand(), a.rollbackCommand(), a.detachCommand(), a.attachCommand(), a.statusCommand(),
		a.doctorCommand(),
		a.convertCommand(), a.generateCommand(), a.installCommand(), a.uninstallCommand(), a.versionCommand(), a.completionCommand(),
	)
	root.AddCommand(a.rolloutCommand())
	root.AddCommand(a.updateImageCommand())
	// The connection flags would bury each command's own, so they have a page to themselves.
	root.SetUsageTemplate(strings.Replace(root.UsageTemplate(),
		"Global Flags:\n{{.InheritedFlags.FlagUsages | trimTrailingWhitespaces}}",
		"The connection flags of oc, such as --kubeconfig and --context, apply too; 'oc capi --help' lists them.", 1))
	return root
}

// action makes a command's body, whose errors are failures unless they are usageErrors.
func action(body func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		err := body(cmd.Context(), args)
		_, usage := errors.AsType[usageError](err)
		if _, concluded := errors.AsType[failure](err); err == nil || usage || concluded {
			return err
		}
		result, _ := classify(err)
		return failure{err, result.exitCode()}
	}
}

// sleep waits for d, and says whether ctx is still live.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
