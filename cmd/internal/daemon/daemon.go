// Package daemon gives the operator, core and the provider their flag parsing, logging, signals and exit codes.
package daemon

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime/debug"
	"strconv"

	"github.com/spf13/pflag"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
)

// maxVerbosity keeps out client-go's dumps of replies, which would show Secrets.
const maxVerbosity = 7

// Main adds --v and --kubeconfig to the flags, parses the command line, and calls run until a signal comes.
func Main(flags *pflag.FlagSet, run func(context.Context, *rest.Config) error) {
	verbosity := flags.IntP("v", "v", 2, "How much to log. 7 is the most.")
	flags.AddGoFlag(flag.CommandLine.Lookup("kubeconfig"))

	err := flags.Parse(os.Args[1:])
	if errors.Is(err, pflag.ErrHelp) {
		return
	}
	if err == nil && flags.NArg() > 0 {
		err = fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", flags.Name(), err)
		os.Exit(2)
	}
	if err := start(*verbosity, run); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %v\n", flags.Name(), err)
		os.Exit(1)
	}
}

// SaveMemory lets garbage grow to only a percentage of the live heap, unless GOGC says otherwise.
// That costs CPU, so it suits a process that is idle for most of its life.
func SaveMemory(percent int) {
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(percent)
	}
}

// SetVerbosity changes how much the process logs, up to the same limit as --v.
func SetVerbosity(level int) {
	// Setting any Level sets klog's own, and a number in this range is always accepted.
	_ = new(klog.Level).Set(strconv.Itoa(max(0, min(level, maxVerbosity))))
}

func start(verbosity int, run func(context.Context, *rest.Config) error) error {
	SetVerbosity(verbosity)
	defer klog.Flush()
	ctrl.SetLogger(klog.Background())
	config, err := ctrl.GetConfig()
	if err != nil {
		return err
	}
	return run(ctrl.SetupSignalHandler(), config)
}
