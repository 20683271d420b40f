package command

import (
	"context"
	"errors"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
)

var errNoRollout = refusal(reasonNoRollout, errors.New("no rollout is under way"))

func (r *rolloutRun) pause(ctx context.Context, t *rolloutTask) error {
	changed, err := r.setPaused(ctx, t, true)
	switch {
	case err != nil:
		return err
	case changed:
		r.finishf(t, outcomeDone, reasonAsExpected, "rollout paused; a drain that has begun goes on")
	default:
		r.finishf(t, outcomeUnchanged, reasonAlreadyDone, "the rollout is already paused")
	}
	return nil
}

func (r *rolloutRun) resume(ctx context.Context, t *rolloutTask) error {
	changed, err := r.setPaused(ctx, t, false)
	switch {
	case err != nil:
		return err
	case changed:
		r.finishf(t, outcomeDone, reasonAsExpected, "rollout resumed")
	default:
		r.finishf(t, outcomeUnchanged, reasonAlreadyDone, "the rollout is not paused")
	}
	if !r.wait || r.dryRun.on() {
		return nil
	}
	t.begun = true
	return r.follow(ctx, t)
}

// setPaused needs no rollout in a RollingUpdate pool, whose pause also holds back those of later edits.
func (r *rolloutRun) setPaused(ctx context.Context, t *rolloutTask, paused bool) (changed bool, _ error) {
	err := r.decide(ctx, t, func(v *fleet.RolloutView) (string, error) {
		changed = v.Paused() != paused
		switch {
		case !v.RollingUpdate() && !v.Active():
			return "", errNoRollout
		case !changed:
			return "", nil
		case v.RollingUpdate():
			after := v.Deployment.DeepCopy()
			if after.Spec.Paused = nil; paused {
				after.Spec.Paused = &paused
			}
			return "", r.patch(ctx, v.Deployment, after)
		}
		after := v.Rollout.DeepCopy()
		after.Spec.Paused = paused
		return "", r.patch(ctx, v.Rollout, after)
	})
	return changed, err
}

func (r *rolloutRun) cancel(ctx context.Context, t *rolloutTask) error {
	return r.decide(ctx, t, func(v *fleet.RolloutView) (string, error) {
		if !v.Active() {
			return "", errNoRollout
		}
		if v.RollingUpdate() || v.Policy != nil {
			if err := r.readPlan(ctx, t, v, fleet.Restart{}); err != nil {
				return "", err
			}
		}
		instead := fmt.Sprintf("run 'oc capi rollout pause %s' or 'oc capi rollout undo %[1]s'", r.name)
		switch outdated := t.Rollout.Machines.Outdated(); {
		case outdated && v.RollingUpdate():
			return "", refusal(reasonUnsupported, fmt.Errorf("a RollingUpdate pool rolls for as long as a machine differs from its template: %s", instead))
		case outdated:
			return "", refusal(reasonBlocked, fmt.Errorf("its MachineRolloutPolicy would start another rollout at once: delete the policy, or %s", instead))
		}
		return "", r.stop(ctx, t, v)
	})
}

// stop ends the rollout that is under way, and leaves the template.
func (r *rolloutRun) stop(ctx context.Context, t *rolloutTask, v *fleet.RolloutView) error {
	if !v.RollingUpdate() {
		if err := r.remove(ctx, v.Rollout); err != nil {
			return err
		}
		r.finishf(t, outcomeDone, reasonAsExpected, "rollout cancelled; the template stays, and any machine beyond the replicas goes")
		return nil
	}
	if v.Restarting(r.clock.Now()).Before.IsZero() {
		return refusal(reasonNoRollout, errors.New("no machine is left to replace"))
	}
	after := v.Deployment.DeepCopy()
	after.Spec.Rollout.After = metav1.Time{}
	if err := r.patch(ctx, v.Deployment, after); err != nil {
		return err
	}
	r.finishf(t, outcomeDone, reasonAsExpected, "rollout cancelled; Cluster API keeps the old machines or the new, whichever are more, and replaces the others")
	return nil
}
