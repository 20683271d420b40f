package lifecycle

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

// report writes the ClusterOperator and the CAPIBridge's status, and says when to look again.
func (r *reconciler) report(ctx context.Context, s *scope) (time.Duration, error) {
	co, err := r.ensureClusterOperator(ctx)
	if err != nil {
		return 0, err
	}
	previous := lastConditions(co, s.config)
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

func (r *reconciler) writeConfigStatus(ctx context.Context, s *scope, conditions []metav1.Condition) error {
	config := s.config.DeepCopy()
	config.Status.ObservedGeneration, config.Status.Version, config.Status.Sets = config.Generation, s.version(), s.sets()
	for _, c := range conditions {
		c.ObservedGeneration = config.Generation
		meta.SetStatusCondition(&config.Status.Conditions, c)
	}
	s.reportPluralNames(config)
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
