// Package prismhealth reads what the provider has found out about Prism Central,
// for the ClusterOperator and for oc capi status. It is pure.
package prismhealth

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/summary"
)

// Problem has the reason of the condition that it comes from.
type Problem struct{ Reason, Message string }

// Unavailable returns the condition that says why the provider cannot ask about a machine's VM,
// or nil. The provider does not update a paused machine, so its condition may be long out of date.
func Unavailable(machine *infrav1.NutanixMachine) *metav1.Condition {
	c := meta.FindStatusCondition(machine.Status.Conditions, infrav1.PrismCentralAvailableCondition)
	if c == nil || c.Status != metav1.ConditionFalse || meta.IsStatusConditionTrue(machine.Status.Conditions, infrav1.PausedCondition) {
		return nil
	}
	return c
}

// OwnCredentials returns a problem for each Secret with which machines cannot use Prism Central.
// The NutanixCluster speaks only for the default credentials.
func OwnCredentials(machines []infrav1.NutanixMachine) []Problem {
	failing := map[string]map[string]*metav1.Condition{}
	for i := range machines {
		machine := &machines[i]
		if secret, c := machine.Spec.CredentialsSecret, Unavailable(machine); secret != nil && c != nil {
			if failing[secret.Name] == nil {
				failing[secret.Name] = map[string]*metav1.Condition{}
			}
			failing[secret.Name][machine.Name] = c
		}
	}
	var problems []Problem
	for _, secret := range slices.Sorted(maps.Keys(failing)) {
		affected := slices.Sorted(maps.Keys(failing[secret]))
		c := failing[secret][affected[0]]
		problems = append(problems, Problem{c.Reason, fmt.Sprintf(
			"Prism Central cannot be used with secret/%s, for %s: %s", secret, summary.Join(affected, ", "), c.Message)})
	}
	return problems
}

// UnclaimedVMs returns a problem if the cluster has VMs that nothing accounts for, or if the provider cannot tell.
func UnclaimedVMs(cluster *infrav1.NutanixCluster) *Problem {
	if c := meta.FindStatusCondition(cluster.Status.Conditions, infrav1.VMsClaimedCondition); c != nil && c.Status != metav1.ConditionTrue {
		return &Problem{c.Reason, c.Message}
	}
	return nil
}
