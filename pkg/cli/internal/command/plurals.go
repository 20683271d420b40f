package command

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
)

// plurals says which API a name such as "machines" reaches, now that both have it.
type plurals struct {
	reach       bridgev1.PluralNames
	description string
}

// readPlurals returns the zero value where there is no CAPIBridge, or the user may not read it.
func readPlurals(ctx context.Context, c client.Client) (plurals, error) {
	const reachClusterAPI = "The plurals machines, machinesets and machinehealthchecks reach Cluster API, so 'oc get machines' does not list the Machine API's."
	config, err := fleet.ReadConfig(ctx, c)
	switch {
	case apierrors.IsForbidden(err):
		return plurals{}, nil
	case config == nil:
		return plurals{}, err
	case config.Spec.PluralNames != bridgev1.PluralNamesMachineAPI:
		return plurals{bridgev1.PluralNamesClusterAPI, reachClusterAPI +
			"\nCheck your scripts: use the singular or the full name, or set spec.pluralNames to MachineAPI in capibridge/cluster."}, nil
	case meta.IsStatusConditionTrue(config.Status.Conditions, bridgev1.PluralNamesCondition):
		return plurals{bridgev1.PluralNamesMachineAPI, "The plurals machines, machinesets and machinehealthchecks reach the Machine API, as spec.pluralNames asks."}, nil
	}
	why := "the operator has not acted on it yet"
	if c := meta.FindStatusCondition(config.Status.Conditions, bridgev1.PluralNamesCondition); c != nil {
		why = c.Message
	}
	return plurals{bridgev1.PluralNamesClusterAPI, reachClusterAPI + "\nspec.pluralNames asks for MachineAPI, but " + why}, nil
}
