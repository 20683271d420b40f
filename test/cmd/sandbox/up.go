package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	"github.com/spf13/cobra"

	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox"
	"github.com/capibridge/capibridge/test/sandbox/installer"
)

// choice is a flag that takes one of a few values.
type choice struct {
	value   string
	allowed []string
}

func (c *choice) String() string { return c.value }
func (c *choice) Type() string   { return strings.Join(c.allowed, "|") }
func (c *choice) Set(value string) error {
	if !slices.Contains(c.allowed, value) {
		return fmt.Errorf("it must be one of %s", strings.Join(c.allowed, ", "))
	}
	c.value = value
	return nil
}

type upFlags struct {
	dir, mapiProvider, autoscaler        string
	files                                []string
	workers                              int32
	workersGiven                         bool
	featureSet, prismAPI, prismProfile   choice
	prismVersion, prismSize              choice
	deliver, install                     choice
	openShiftVersion, autoscalerProvider choice
	timeout                              time.Duration
}

func upCommand() *cobra.Command {
	f := upFlags{
		featureSet:         choice{"Default", []string{"Default", string(configv1.TechPreviewNoUpgrade)}},
		prismAPI:           choice{"both", []string{"v3", "v4", "both"}},
		prismProfile:       choice{"fast", []string{"fast", "standard"}},
		openShiftVersion:   choiceOf(sandbox.OpenShiftVersions),
		autoscalerProvider: choice{"openshift", []string{"openshift", "clusterapi"}},
		prismVersion:       choiceOf(prismsim.Releases),
		prismSize:          choiceOf(prismsim.Sizes),
		deliver:            choice{"payload", []string{"payload", "bundle", "none"}},
		install:            choice{"", []string{"ipi", "assisted", "agent", "upi"}},
	}
	cmd := &cobra.Command{
		Use: "up --dir DIR", Short: "Run a cluster until interrupted", Args: cobra.NoArgs,
		Long: `Run a cluster whose workers the Machine API made, with capibridge installed and nothing migrated.
The line "ready" is printed once every worker is Ready and the operator is Available.
Then source DIR/env in another shell to use oc, oc capi and clusterctl.`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			f.workersGiven = cmd.Flags().Changed("workers")
			if err := f.validate(); err != nil {
				return err
			}
			options, err := f.options()
			if err != nil {
				return failed(err)
			}
			return failed(up(cmd.Context(), options, f.timeout, cmd.OutOrStdout(), cmd.ErrOrStderr()))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.dir, "dir", "", "where to keep the env file, the kubeconfig and the logs")
	flags.StringArrayVarP(&f.files, "filename", "f", nil, "a file or directory of MachineSets, and perhaps an Infrastructure, to start with")
	flags.Int32Var(&f.workers, "workers", 3, "the number of workers; with -f, the replicas of each set, if given")
	flags.Var(&f.featureSet, "feature-set", "the cluster's feature set")
	flags.Var(&f.deliver, "delivery", "how capibridge is installed")
	flags.Var(&f.install, "install", "start from that installer's cluster, where Cluster API makes every worker")
	flags.Var(&f.prismAPI, "prism-api", "what capibridge's provider is served")
	flags.Var(&f.prismVersion, "prism-version", "the release of Prism Central and its Elements (default 7.3, with Elements on AOS 7.0)")
	flags.Var(&f.prismSize, "prism-size", "the size of Prism Central, which sets its rate limits (default no limits)")
	flags.Var(&f.prismProfile, "prism-profile", "how long Prism takes")
	flags.StringVar(&f.mapiProvider, "mapi-provider", "", "a build of OpenShift's Nutanix machine controller, to run in place of the test actuator")
	flags.Var(&f.openShiftVersion, "openshift-version", "the release that the cluster reports, which decides what a preview feature set installs (default 4.22)")
	flags.StringVar(&f.autoscaler, "autoscaler", "", "a build of OpenShift's cluster autoscaler, to run as its operator would")
	flags.Var(&f.autoscalerProvider, "autoscaler-provider", "that build's cloud provider: openshift for 5.0, clusterapi for 4.22 and before")
	flags.DurationVar(&f.timeout, "timeout", 30*time.Minute, "how long to wait for the cluster to be ready")
	cmd.MarkFlagsMutuallyExclusive("install", "delivery")
	cobra.CheckErr(cmd.MarkFlagRequired("dir"))
	return cmd
}

func (f *upFlags) validate() error {
	switch {
	case f.dir == "":
		return errors.New("--dir must not be empty")
	case f.workers < 0:
		return errors.New("--workers must not be negative")
	default:
		return nil
	}
}

func (f *upFlags) options() (options sandbox.Options, err error) {
	options = sandbox.Options{
		OpenShiftVersion: sandbox.OpenShiftVersion(f.openShiftVersion.value), Autoscaler: sandbox.Autoscaler{CloudProvider: f.autoscalerProvider.value},
		Dir: f.dir, PrismAPI: prismsim.API(f.prismAPI.value),
		PrismRelease: prismsim.Release(f.prismVersion.value), PrismSize: prismsim.Size(f.prismSize.value),
		Delivery: map[string]sandbox.Delivery{"payload": sandbox.Payload, "bundle": sandbox.Bundle, "none": sandbox.NoOperator}[f.deliver.value],
	}
	if f.featureSet.value != "Default" {
		options.FeatureSet = configv1.FeatureSet(f.featureSet.value)
	}
	if options.PrismProfile, err = prismsim.ProfileByName(f.prismProfile.value); err != nil {
		return options, err
	}
	if options.MAPIProvider, err = program(f.mapiProvider); err != nil {
		return options, fmt.Errorf("--mapi-provider: %w", err)
	}
	if options.Autoscaler.Path, err = program(f.autoscaler); err != nil {
		return options, fmt.Errorf("--autoscaler: %w", err)
	}
	if err := options.ReadFiles(f.files...); err != nil {
		return options, err
	}
	if f.install.value != "" {
		options.Installation = sandbox.Installation{Method: installer.Method(f.install.value), Workers: f.workers}
		if len(options.MachineSets) > 0 {
			err = errors.New("with --install, the installer's pool gives the workers: -f may not hold a MachineSet")
		}
		return options, err
	}
	for _, set := range options.MachineSets {
		if f.workersGiven {
			set.Spec.Replicas = &f.workers
		}
	}
	if len(options.MachineSets) == 0 {
		options.MachineSets = append(options.MachineSets, sandbox.MachineSet(options.ClusterName(), "worker", f.workers))
	}
	return options, nil
}

// program returns the absolute path of an executable file, or "" for "".
func program(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	return exec.LookPath(path)
}

// up runs a sandbox until ctx ends, which is no error, or until a part of it dies.
func up(ctx context.Context, options sandbox.Options, timeout time.Duration, stdout, stderr io.Writer) error {
	starting, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	unlessInterrupted := func(err error) error {
		select {
		case <-ctx.Done():
			return nil
		default:
			return err
		}
	}

	fmt.Fprintf(stderr, "Starting a cluster. Its logs are in %s.\n", filepath.Join(options.Dir, "logs"))
	s, err := sandbox.New(starting, options)
	if err != nil {
		return unlessInterrupted(err)
	}
	defer s.Close()
	queries, err := serveQueries(s.Dir, s.Prism)
	if err != nil {
		return err
	}
	defer queries.Close()
	if err := s.Populate(starting); err != nil {
		return unlessInterrupted(err)
	}
	fmt.Fprintf(stderr, "To use it, run this in another shell: . %s\n", filepath.Join(s.Dir, "env"))
	fmt.Fprintln(stdout, "ready")

	for s.Err() == nil {
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(time.Second):
		}
	}
	return s.Err()
}
