package lifecycle

import (
	"context"
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"github.com/openshift/library-go/pkg/config/clusteroperator/v1helpers"
	certificatesv1 "k8s.io/api/certificates/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

// notInUse is the reason of a ClusterOperator's condition that would be worse if any machine were ours.
const notInUse = "NotInUse"

// forTheCluster returns the conditions and the version that the ClusterOperator reports. The cluster-version
// operator alerts on every ClusterOperator, and upgrades wait for them, in the payload or not. So while no
// machine depends on capibridge, only the CAPIBridge counts its faults.
func (s *scope) forTheCluster(conditions []metav1.Condition) ([]metav1.Condition, string) {
	failing := meta.IsStatusConditionTrue(conditions, bridgev1.DegradedCondition)
	if s.inUse() || !failing && !s.unmanaged() {
		return conditions, s.version()
	}
	conditions = slices.Clone(conditions)
	for i, c := range conditions {
		available := c.Type == bridgev1.AvailableCondition
		if available && c.Status == metav1.ConditionFalse || c.Type == bridgev1.DegradedCondition && failing {
			conditions[i] = condition(c.Type, available, notInUse, "No machine depends on capibridge, so this does not count against the cluster: "+c.Message)
		}
	}
	return conditions, s.release
}

// lastConditions are on both objects. Someone may have deleted either.
func lastConditions(co *configv1.ClusterOperator, config *bridgev1.CAPIBridge) []metav1.Condition {
	previous := slices.Clone(config.Status.Conditions)
	for _, c := range co.Status.Conditions {
		if c.Reason != notInUse {
			meta.SetStatusCondition(&previous, metav1.Condition{Type: string(c.Type), Status: metav1.ConditionStatus(c.Status), Reason: c.Reason})
		}
	}
	return previous
}

// ensureClusterOperator trusts the cache only if it has the version last read or
// written, since a stale Degraded or Available would be carried forward.
func (r *reconciler) ensureClusterOperator(ctx context.Context) (*configv1.ClusterOperator, error) {
	co := &configv1.ClusterOperator{}
	if r.client.Get(ctx, client.ObjectKey{Name: names.ClusterOperator}, co) == nil && co.ResourceVersion == r.clusterOperatorVersion {
		return co, nil
	}
	co, err := r.clusterOperators.Get(ctx, names.ClusterOperator, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		co, err = r.clusterOperators.Create(ctx, &configv1.ClusterOperator{ObjectMeta: metav1.ObjectMeta{Name: names.ClusterOperator}}, metav1.CreateOptions{})
	}
	if err != nil {
		return nil, err
	}
	r.clusterOperatorVersion = co.ResourceVersion
	return co, nil
}

func (r *reconciler) writeClusterOperator(ctx context.Context, co *configv1.ClusterOperator, s *scope, conditions []metav1.Condition) error {
	conditions, version := s.forTheCluster(conditions)
	status := co.Status.DeepCopy()
	status.RelatedObjects = s.relatedObjects()
	// The operands' versions are known only once they are this release's.
	switch {
	case version == s.release && s.installed == s.release:
		status.Versions = []configv1.OperandVersion{{Name: "operator", Version: version}, {Name: "cluster-api", Version: components.CoreVersion()}}
	case version == s.release, version != "" && len(status.Versions) == 0:
		status.Versions = []configv1.OperandVersion{{Name: "operator", Version: version}}
	}
	// A condition that this release does not report would go stale.
	status.Conditions = slices.DeleteFunc(status.Conditions, func(c configv1.ClusterOperatorStatusCondition) bool {
		return meta.FindStatusCondition(conditions, string(c.Type)) == nil
	})
	for _, c := range conditions {
		v1helpers.SetStatusCondition(&status.Conditions, configv1.ClusterOperatorStatusCondition{
			Type: configv1.ClusterStatusConditionType(c.Type), Status: configv1.ConditionStatus(c.Status), Reason: c.Reason, Message: c.Message,
		}, r.clock)
	}
	if equality.Semantic.DeepEqual(co.Status, *status) {
		return nil
	}
	// A write whose reply is lost leaves the version unknown.
	co.Status, r.clusterOperatorVersion = *status, ""
	written, err := r.clusterOperators.UpdateStatus(ctx, co, metav1.UpdateOptions{})
	if err == nil {
		r.clusterOperatorVersion = written.ResourceVersion
	}
	return err
}

// RelatedObjects is what must-gather should collect even if the operator never starts.
func RelatedObjects() []configv1.ObjectReference {
	return []configv1.ObjectReference{
		{Resource: "namespaces", Name: names.OperatorNamespace},
		{Resource: "namespaces", Name: names.MachineNamespace},
		{Group: bridgev1.GroupVersion.Group, Resource: "capibridges", Name: names.Config},
		{Group: "rbac.authorization.k8s.io", Resource: "clusterroles", Name: names.OperatorServiceAccount},
		{Resource: "nodes"},
		{Group: certificatesv1.GroupName, Resource: "certificatesigningrequests"},
	}
}

// relatedObjects names only kinds that the cluster has, since oc adm inspect fails on any other.
func (s *scope) relatedObjects() []configv1.ObjectReference {
	related := RelatedObjects()
	if s.machineAPI {
		for _, resource := range []string{"machines", "machinesets", "machinehealthchecks"} {
			related = append(related, configv1.ObjectReference{Group: mapiv1beta1.GroupName, Resource: resource, Namespace: names.MachineNamespace})
		}
	}
	if s.installed != "" {
		related = append(related, components.RelatedObjects()...)
	}
	return related
}
