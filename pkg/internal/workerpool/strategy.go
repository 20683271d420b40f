package workerpool

import (
	"cmp"
	"fmt"
	"regexp"

	"k8s.io/apimachinery/pkg/util/intstr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
)

// ApplyStrategy changes as much of a MachineDeployment's strategy as is given, which may be nil.
func ApplyStrategy(deployment *clusterv1.MachineDeployment, given *bridgev1.PoolStrategy) convert.FieldErrors {
	if given == nil {
		return nil
	}
	fault := func(field, detail string) convert.FieldErrors {
		return convert.FieldErrors{{Field: "strategy." + field, Detail: detail}}
	}
	if faults := append(checkBudget("strategy.maxSurge", given.MaxSurge), checkBudget("strategy.maxUnavailable", given.MaxUnavailable)...); len(faults) > 0 {
		return faults
	}
	strategy := &deployment.Spec.Rollout.Strategy
	switch strategy.Type = cmp.Or(clusterv1.MachineDeploymentRolloutStrategyType(given.Type), strategy.Type); strategy.Type {
	case clusterv1.OnDeleteMachineDeploymentStrategyType:
		if given.MaxSurge != nil || given.MaxUnavailable != nil {
			return fault("type", "is OnDelete, and only RollingUpdate has budgets; give that type, or give the budgets to 'oc capi rollout start' or a MachineRolloutPolicy")
		}
		deployment.Spec.Rollout = clusterv1.MachineDeploymentRolloutSpec{Strategy: clusterv1.MachineDeploymentRolloutStrategy{Type: strategy.Type}}
	case clusterv1.RollingUpdateMachineDeploymentStrategyType, "":
		budgets := &strategy.RollingUpdate
		budgets.MaxSurge = cmp.Or(given.MaxSurge, budgets.MaxSurge, new(intstr.FromInt32(1)))
		budgets.MaxUnavailable = cmp.Or(given.MaxUnavailable, budgets.MaxUnavailable, new(intstr.FromInt32(0)))
		if isZero(budgets.MaxSurge) && isZero(budgets.MaxUnavailable) {
			return fault("maxUnavailable", "must be at least 1 with a maxSurge of 0, or no machine could be replaced")
		}
		if deployment.Annotations[names.MachineSetAnnotation] == "true" {
			return fault("type", "must be OnDelete for a pool with a MachineSet in front; a MachineRolloutPolicy rolls such a pool after each change")
		}
	default:
		return fault("type", fmt.Sprintf("%q is not OnDelete or RollingUpdate", strategy.Type))
	}
	return nil
}

func isZero(budget *intstr.IntOrString) bool {
	return budget.String() == "0" || budget.String() == "0%"
}

var percentage = regexp.MustCompile(`^(100|[1-9]?[0-9])%$`)

// checkBudget applies the CAPIBridge's schema.
func checkBudget(field string, budget *intstr.IntOrString) convert.FieldErrors {
	if budget == nil || budget.Type == intstr.Int && budget.IntVal >= 0 || budget.Type == intstr.String && percentage.MatchString(budget.StrVal) {
		return nil
	}
	return convert.FieldErrors{{Field: field, Detail: "must be a number such as 1, with no quotes, or a percentage from 0% to 100%"}}
}
