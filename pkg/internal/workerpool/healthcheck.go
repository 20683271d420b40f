package workerpool

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/convert"
)

const (
	defaultUnhealthyAfterSeconds = 300
	// nodeStartupSeconds leaves a VM time to boot twice, as RHCOS does when its image is older than the cluster.
	nodeStartupSeconds = 1800
)

// HealthCheckName is not the MachineDeployment's own, which the translation of a Machine API check may well have.
func HealthCheckName(deployment string) string { return convert.Name(deployment + "-health") }

// HealthCheck returns the health check of a pool's MachineDeployment, or nil if it is to have none.
// It is base, or else the defaults, with what is given laid over it. Either may be nil.
func HealthCheck(deployment *clusterv1.MachineDeployment, given *bridgev1.PoolHealthCheck, base *clusterv1.MachineHealthCheck) *clusterv1.MachineHealthCheck {
	settings := ptr.Deref(given, bridgev1.PoolHealthCheck{})
	if given == nil && base == nil || !ptr.Deref(settings.Enabled, true) {
		return nil
	}
	check := base.DeepCopy()
	if base == nil {
		check = &clusterv1.MachineHealthCheck{}
		check.Spec.Checks.NodeStartupTimeoutSeconds = new(int32(nodeStartupSeconds))
		settings.UnhealthyAfterSeconds = cmp.Or(settings.UnhealthyAfterSeconds, new(int32(defaultUnhealthyAfterSeconds)))
		// A percentage of a small pool rounds down to none.
		settings.MaxUnhealthy = cmp.Or(settings.MaxUnhealthy, new(intstr.FromInt32(1)))
	}
	check.TypeMeta = metav1.TypeMeta{APIVersion: clusterv1.GroupVersion.String(), Kind: "MachineHealthCheck"}
	if name, cluster := HealthCheckName(deployment.Name), deployment.Spec.ClusterName; check.Name != name {
		check.ObjectMeta = metav1.ObjectMeta{Namespace: deployment.Namespace, Name: name, Labels: map[string]string{clusterv1.ClusterNameLabel: cluster}}
		check.Spec.ClusterName = cluster
		check.Spec.Selector = metav1.LabelSelector{MatchLabels: map[string]string{clusterv1.ClusterNameLabel: cluster, clusterv1.MachineDeploymentNameLabel: deployment.Name}}
	}
	if settings.MaxUnhealthy != nil {
		// A range would take precedence.
		check.Spec.Remediation.TriggerIf = clusterv1.MachineHealthCheckRemediationTriggerIf{UnhealthyLessThanOrEqualTo: settings.MaxUnhealthy}
	}
	if settings.UnhealthyAfterSeconds != nil {
		conditions := slices.DeleteFunc(check.Spec.Checks.UnhealthyNodeConditions, func(c clusterv1.UnhealthyNodeCondition) bool { return c.Type == corev1.NodeReady })
		for _, status := range []corev1.ConditionStatus{corev1.ConditionFalse, corev1.ConditionUnknown} {
			conditions = append(conditions, clusterv1.UnhealthyNodeCondition{Type: corev1.NodeReady, Status: status, TimeoutSeconds: settings.UnhealthyAfterSeconds})
		}
		check.Spec.Checks.UnhealthyNodeConditions = conditions
	}
	return check
}

func checkHealthCheck(given *bridgev1.PoolHealthCheck) convert.FieldErrors {
	if given == nil {
		return nil
	}
	faults := checkBudget("healthCheck.maxUnhealthy", given.MaxUnhealthy)
	if ptr.Deref(given.UnhealthyAfterSeconds, 1) < 1 {
		faults = append(faults, convert.FieldError{Field: "healthCheck.unhealthyAfterSeconds", Detail: "must be at least 1"})
	}
	return faults
}
