package lifecycle

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	"github.com/openshift/library-go/pkg/config/clusteroperator/v1helpers"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

// report writes the ClusterOperator and the CAPIBridge's status, and says when to look again.
func (r *reconciler) report(ctx context.Context, s *scope) (time.Duration, error) {
	co, err := r.ensureClusterOperator(ctx)
	if err != nil {
		return 0, err
	}
	// The last conditions are on both objects. Someone may have deleted the ClusterOperator.
	previous := s.config.Status.Conditions
	if len(co.Status.Conditions) > 0 {
		previous = nil
		for _, c := range co.Status.Conditions {
			previous = append(previous, metav1.Condition{Type: string(c.Type), Status: metav1.ConditionStatus(c.Status), Reason: c.Reason})
		}
	}
	var reported string
	if c := meta.FindStatusCondition(previous, bridgev1.DegradedCondition); c != nil {
		reported = c.Reason
	}
	was := meta.FindStatusCondition(previous, bridgev1.AvailableCondition)
	wasRunning := was != nil && was.Status == metav1.ConditionTrue && slices.Contains([]string{asExpected, "NoMachineAPI"}, was.Reason)

	now := r.clock.Now()
	due, recheck := r.problems.overdue(s.problems(now, r.Grace), now, reported)
	available, upgradeable := s.available(due, wasRunning), s.upgradeable()
	conditions := []metav1.Condition{available, s.progressing(available), s.degraded(due), upgradeable}
	return recheck, errors.Join(
		r.writeClusterOperator(ctx, co, s, conditions),
		r.writeConfigStatus(ctx, s, append(conditions, s.prismConfigured(), s.conflicting())),
		r.writeOperatorCondition(ctx, upgradeable),
	)
}

func (r *reconciler) ensureClusterOperator(ctx context.Context) (*configv1.ClusterOperator, error) {
	// Uncached, since a stale Degraded or Available would be carried forward.
	if co, err := r.clusterOperators.Get(ctx, names.ClusterOperator, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		return co, err
	}
	return r.clusterOperators.Create(ctx, &configv1.ClusterOperator{ObjectMeta: metav1.ObjectMeta{Name: names.ClusterOperator}}, metav1.CreateOptions{})
}

func (r *reconciler) writeClusterOperator(ctx context.Context, co *configv1.ClusterOperator, s *scope, conditions []metav1.Condition) error {
	status := co.Status.DeepCopy()
	status.RelatedObjects = RelatedObjects()
	if s.installed != "" {
		status.RelatedObjects = append(status.RelatedObjects, components.RelatedObjects()...)
	}
	// The operands' versions are known only once they are this release's.
	switch version := s.version(); {
	case version == s.release && s.installed != "":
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
	co.Status = *status
	_, err := r.clusterOperators.UpdateStatus(ctx, co, metav1.UpdateOptions{})
	return err
}

func (r *reconciler) writeConfigStatus(ctx context.Context, s *scope, conditions []metav1.Condition) error {
	config := s.config.DeepCopy()
	config.Status.ObservedGeneration, config.Status.Version, config.Status.Sets = config.Generation, s.version(), s.sets()
	for _, c := range conditions {
		c.ObservedGeneration = config.Generation
		meta.SetStatusCondition(&config.Status.Conditions, c)
	}
	if equality.Semantic.DeepEqual(config.Status, s.config.Status) {
		return nil
	}
	// On a conflict, the newer object is on its way to the cache, and brings another reconcile.
	if err := r.client.Status().Update(ctx, config); !apierrors.IsConflict(err) {
		return client.IgnoreNotFound(err)
	}
	return nil
}

// writeOperatorCondition passes Upgradeable to OLM v0, which holds back the operator's own upgrade while it is false.
func (r *reconciler) writeOperatorCondition(ctx context.Context, upgradeable metav1.Condition) error {
	if r.OperatorCondition == "" || upgradeable == r.lastOperatorCondition {
		return nil
	}
	var patch struct {
		Spec struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"spec"`
	}
	meta.SetStatusCondition(&patch.Spec.Conditions, upgradeable)
	data, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	object := metadataOf(schema.GroupVersionKind{Group: "operators.coreos.com", Version: "v2", Kind: "OperatorCondition"})
	object.Namespace, object.Name = names.OperatorNamespace, r.OperatorCondition
	if err := r.client.Patch(ctx, object, client.RawPatch(types.MergePatchType, data)); client.IgnoreNotFound(err) != nil && !meta.IsNoMatchError(err) {
		return err
	}
	r.lastOperatorCondition = upgradeable
	return nil
}

// RelatedObjects is what must-gather should collect even if the operator never starts.
func RelatedObjects() []configv1.ObjectReference {
	return []configv1.ObjectReference{
		{Resource: "namespaces", Name: names.OperatorNamespace},
		{Resource: "namespaces", Name: names.MachineNamespace},
		{Group: bridgev1.GroupVersion.Group, Resource: "capibridges", Name: names.Config},
		{Group: "rbac.authorization.k8s.io", Resource: "clusterroles", Name: names.OperatorServiceAccount},
	}
}
