package core

import (
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
)

// Get lowers a translated health check's limit for each machine of the Machine API that has
// failed since the operator worked that limit out. The two APIs share one maxUnhealthy,
// and it must stop a storm on both sides while the operator is down too.
func (c healthCheckClient) Get(ctx context.Context, key client.ObjectKey, o client.Object, options ...client.GetOption) error {
	err := c.Client.Get(ctx, key, o, options...)
	check, ok := o.(*clusterv1.MachineHealthCheck)
	if err != nil || !ok || check.Annotations[names.HealthyElsewhereAnnotation] == "" {
		return err
	}
	limit := check.Spec.Remediation.TriggerIf.UnhealthyLessThanOrEqualTo
	if limit == nil || limit.Type != intstr.Int {
		return nil
	}
	cluster := client.ObjectKey{Namespace: check.Namespace, Name: check.Spec.ClusterName}
	for providerID := range strings.SplitSeq(check.Annotations[names.HealthyElsewhereAnnotation], ",") {
		node, err := c.cachedNode(ctx, cluster, providerID)
		if err != nil {
			return err
		}
		if node == nil || hasUnhealthyCondition(node, check) {
			limit.IntVal = max(0, limit.IntVal-1)
		}
	}
	return nil
}

// hasUnhealthyCondition counts as the Machine API does, from the moment that a condition appears.
func hasUnhealthyCondition(node *corev1.Node, check *clusterv1.MachineHealthCheck) bool {
	return slices.ContainsFunc(check.Spec.Checks.UnhealthyNodeConditions, func(bad clusterv1.UnhealthyNodeCondition) bool {
		return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == bad.Type && c.Status == bad.Status })
	})
}
