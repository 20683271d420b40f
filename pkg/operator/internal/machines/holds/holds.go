// Package holds finds out whether OpenShift is itself taking Nodes out of service, when no rollout may take more.
package holds

import (
	"context"
	"fmt"
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/internal/rollout"
)

// Rules is what Find needs.
func Rules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		{APIGroups: []string{configv1.GroupName}, Resources: []string{"clusterversions"}, Verbs: []string{"get"}},
		{APIGroups: []string{mcfgv1.GroupName}, Resources: []string{"machineconfigpools"}, Verbs: []string{"list"}},
	}
}

// Find returns what holds a rollout of some Nodes, or the zero State. It reads from the API server.
func Find(ctx context.Context, api client.Reader, nodes []*corev1.Node) (none rollout.State, _ error) {
	var version configv1.ClusterVersion
	if err := api.Get(ctx, client.ObjectKey{Name: "version"}, &version); err != nil && !absent(err) {
		return none, fmt.Errorf("reading the ClusterVersion: %w", err)
	}
	if upgrading(&version) {
		return held(bridgev1.ClusterUpgradingReason, "the cluster is being upgraded to %s", version.Status.Desired.Version), nil
	}
	var pools mcfgv1.MachineConfigPoolList
	if err := api.List(ctx, &pools); err != nil && !absent(err) {
		return none, fmt.Errorf("listing MachineConfigPools: %w", err)
	}
	for i := range pools.Items {
		if pool := &pools.Items[i]; updating(pool) && selectsAny(pool, nodes) {
			return held(bridgev1.NodesUpdatingReason, "MachineConfigPool %s is updating its Nodes", pool.Name), nil
		}
	}
	return none, nil
}

func absent(err error) bool { return apierrors.IsNotFound(err) || meta.IsNoMatchError(err) }

func held(reason, format string, args ...any) rollout.State {
	return rollout.State{Phase: bridgev1.RolloutHeld, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func upgrading(version *configv1.ClusterVersion) bool {
	return slices.ContainsFunc(version.Status.Conditions, func(c configv1.ClusterOperatorStatusCondition) bool {
		return c.Type == configv1.OperatorProgressing && c.Status == configv1.ConditionTrue
	})
}

// updating does not go by the condition alone. That is also true while any Node of the
// pool is cordoned or not Ready, so one dead Node would hold every rollout for ever.
func updating(pool *mcfgv1.MachineConfigPool) bool {
	says := slices.ContainsFunc(pool.Status.Conditions, func(c mcfgv1.MachineConfigPoolCondition) bool {
		return c.Type == mcfgv1.MachineConfigPoolUpdating && c.Status == corev1.ConditionTrue
	})
	status := pool.Status
	onlyUnavailable := status.UnavailableMachineCount > 0 && status.UpdatedMachineCount == status.MachineCount
	return says && !onlyUnavailable
}

func selectsAny(pool *mcfgv1.MachineConfigPool, nodes []*corev1.Node) bool {
	selector, err := metav1.LabelSelectorAsSelector(pool.Spec.NodeSelector)
	return err != nil || slices.ContainsFunc(nodes, func(node *corev1.Node) bool { return selector.Matches(labels.Set(node.Labels)) })
}
