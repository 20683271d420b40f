package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	ctrl "sigs.k8s.io/controller-runtime"

	"github.com/capibridge/capibridge/pkg/provider"
)

const checkPrismCommand = "check-prism"

// The exit codes of check-prism.
const (
	nothingFound   = 0
	needsAttention = 1
	notFinished    = 2
)

func checkPrism(args []string) int {
	var o provider.CheckOptions
	flags := pflag.NewFlagSet("capibridge-provider "+checkPrismCommand, pflag.ContinueOnError)
	flags.SortFlags = false
	o.AddFlags(flags)
	err := parse(flags, args)
	if errors.Is(err, pflag.ErrHelp) {
		return nothingFound
	}
	if err == nil {
		ctrl.SetLogger(logr.Discard())
		// Nothing may cut the clean-up short: not a second signal, nor a terminal that hangs up and breaks the pipe.
		ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
		defer stop()
		signal.Ignore(syscall.SIGPIPE)
		err = provider.CheckPrism(ctx, o, os.Stdout, os.Stderr)
	}
	if err == nil {
		return nothingFound
	}
	fmt.Fprintf(os.Stderr, "%s: %v\n", flags.Name(), err)
	if errors.Is(err, provider.ErrNeedsAttention) {
		return needsAttention
	}
	return notFinished
}

// parse quotes no argument in its errors but a flag's name, since any other can be a password or a URL with one.
func parse(flags *pflag.FlagSet, args []string) error {
	err := flags.Parse(args)
	if unknown, ok := errors.AsType[*pflag.NotExistError](err); ok && unknown.GetSpecifiedShortnames() != "" {
		return fmt.Errorf("unknown flag: -%s", unknown.GetSpecifiedName())
	}
	if invalid, ok := errors.AsType[*pflag.InvalidValueError](err); ok {
		return fmt.Errorf("--%s takes no value", invalid.GetFlag().Name) // Only a switch can refuse one.
	}
	if err == nil && flags.NArg() > 0 {
		return errors.New("an argument belongs to no flag; give the address with --endpoint, and the account with --credentials-file")
	}
	return err
}
