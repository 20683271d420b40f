package command

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/internal/version"
)

func (a *app) versionCommand() *cobra.Command {
	var clientOnly bool
	cmd := &cobra.Command{
		Use:   "version",
		Short: "Print the versions of this command and of the operator",
		Example: `  # Without contacting a cluster
  oc capi version --client`,
		Args: cobra.NoArgs,
		RunE: action(func(ctx context.Context, _ []string) error {
			a.resultf("Client Version: %s", version.Version)
			if clientOnly {
				return nil
			}
			if operator, err := a.operatorVersion(ctx); err != nil {
				a.notef("The operator's version is unknown: %v", err)
			} else {
				a.resultf("Operator Version: %s", operator)
			}
			return nil
		}),
	}
	cmd.Flags().BoolVar(&clientOnly, "client", false, "Print only this command's version")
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
	return cmp.Or(config.Status.Version, "none yet; it is still installing"), nil
}
