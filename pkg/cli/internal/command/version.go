package command

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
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
	var config bridgev1.CAPIBridge
	if err := c.Get(ctx, client.ObjectKey{Name: names.Config}, &config); fleet.Absent(err) {
		return "", errors.New(fleet.NotInstalled)
	} else if err != nil {
		return "", err
	}
	return cmp.Or(config.Status.Version, "none yet; it is still installing"), nil
}
