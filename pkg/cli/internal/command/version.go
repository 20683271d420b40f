package command

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/cli/internal/output"
	"github.com/capibridge/capibridge/pkg/internal/version"
)

// versionReport is the versions in JSON or YAML.
type versionReport struct {
	Client string `json:"clientVersion"`
	// Operator is empty if it was not asked for, or Message says why it is unknown.
	Operator string `json:"operatorVersion,omitempty"`
	Message  string `json:"message,omitempty"`
}

func (a *app) versionCommand() *cobra.Command {
	var clientOnly bool
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the versions of this command and of the operator",
		Example: `  # Without contacting a cluster
  oc capi version --client`,
		Args: cobra.NoArgs,
	}
	cmd.Flags().BoolVar(&clientOnly, "client", false, "Print only this command's version")
	format := output.Flag(cmd, "", output.JSON, output.YAML)
	cmd.RunE = action(func(ctx context.Context, _ []string) error {
		report := versionReport{Client: version.Version}
		if !format.Structured() {
			a.resultf("Client Version: %s", report.Client)
		}
		if !clientOnly {
			var err error
			if report.Operator, err = a.operatorVersion(ctx); err != nil {
				report.Message = err.Error()
				a.notef("The operator's version is unknown: %v", err)
			}
		}
		if format.Structured() {
			return output.Print(a.Out, format, report)
		}
		if report.Operator != "" {
			a.resultf("Operator Version: %s", report.Operator)
		}
		return nil
	})
	return cmd
}

func (a *app) operatorVersion(ctx context.Context) (string, error) {
	a.useShortTimeout()
	c, err := a.connect()
	if err != nil {
		return "", err
	}
	if err := a.warnOfOutages(ctx, c); err != nil {
		return "", err
	}
	config, err := fleet.ReadConfig(ctx, c)
	if config == nil {
		return "", cmp.Or(err, errors.New(fleet.NotInstalled))
	}
	if config.Status.Version == "" {
		return "", errors.New("it is still installing")
	}
	return config.Status.Version, nil
}
