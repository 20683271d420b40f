package doctor

import (
	"context"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/rollout"
)

func (e *exam) activeRollout(ctx context.Context, s *set) *bridgev1.MachineRollout {
	var rollouts bridgev1.MachineRolloutList
	e.reader.list(ctx, &rollouts, names.MachineNamespace)
	if i := slices.IndexFunc(rollouts.Items, func(r bridgev1.MachineRollout) bool { return rollout.Active(&r, s.subject.Deployment) }); i >= 0 {
		return &rollouts.Items[i]
	}
	return nil
}

func (e *exam) checkRollouts(ctx context.Context) {
	for _, s := range e.sets {
		if r := e.activeRollout(ctx, s); r != nil {
			e.checkRollout(s, r)
		}
	}
	var policies bridgev1.MachineRolloutPolicyList
	e.reader.list(ctx, &policies, names.MachineNamespace)
	for _, policy := range policies.Items {
		if c := condition(policy.Status.Conditions, bridgev1.PolicyActiveCondition); c.Status == metav1.ConditionFalse && !e.down(operatorNotRunning) {
			e.add(policyInactive, place{object: "machinerolloutpolicy/" + policy.Name, name: policy.Name}, c.Message)
		}
	}
}

func (e *exam) checkRollout(s *set, r *bridgev1.MachineRollout) {
	at := place{object: "machinerollout/" + r.Name, set: s, name: r.Name}
	cause := fmt.Sprintf("%d of %d machines are updated (%s): %s", r.Status.Updated, r.Status.Replicas, r.Status.Reason, r.Status.Message)
	switch stalled := fmt.Sprintf("the rollout, which 'oc capi rollout undo %s' calls off", r.Name); {
	case e.blame(at.object, operatorNotRunning):
	case r.Status.Phase == bridgev1.RolloutStalled:
		if !e.blameSet(stalled, s) && !e.blameInstallation(at.object) {
			e.add(rolloutStalled, at, cause)
		}
	case r.Status.Phase == bridgev1.RolloutPaused:
		e.add(rolloutPaused, at, cause)
	case r.Status.Phase == "":
		e.await(syncing, at, "the operator has not seen it yet", r.CreationTimestamp.Time, prompt)
	default:
		e.add(rollingOut, at, cause)
	}
}
