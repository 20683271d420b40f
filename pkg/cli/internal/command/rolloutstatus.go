package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/cli/internal/output"
)

// lasting counts the looks in a row that have found a fault. The operator writes its objects one
// after another, and tries again after a failed write, so what one look finds may be over already.
type lasting int

const lastingLooks = 6

func (l *lasting) lasts(found bool) bool {
	if *l++; !found {
		*l = 0
	}
	return *l >= lastingLooks
}

func (r *rolloutRun) status(ctx context.Context, t *rolloutTask) error {
	if r.wait {
		return r.follow(ctx, t)
	}
	return r.decide(ctx, t, func(v *fleet.RolloutView) (string, error) {
		if v.Active() && stalled(v) {
			return "", r.stallError(v)
		}
		waiting, err := r.progress(ctx, t, v)
		if waiting != "" && err == nil {
			r.finishf(t, outcomeRequested, reasonInProgress, "%s", waiting)
		}
		return "", err
	})
}

// follow waits until the rollout is complete, stalled or cancelled.
func (r *rolloutRun) follow(ctx context.Context, t *rolloutTask) error {
	var stall lasting
	return r.watch(ctx, t, r.timeout, func(v *fleet.RolloutView) (string, error) {
		if stall.lasts(v.Active() && stalled(v)) {
			return "", r.stallError(v)
		}
		return r.progress(ctx, t, v)
	})
}

// stalled does not go by a status from before the last edit, undo or resume.
func stalled(v *fleet.RolloutView) bool {
	return v.StatusCurrent() && v.Rollout.Status.Phase == bridgev1.RolloutStalled
}

func (r *rolloutRun) stallError(v *fleet.RolloutView) error {
	status, advice := v.Rollout.Status, fmt.Sprintf("To go back, run 'oc capi rollout undo %s'", r.name)
	if r.verb == "undo" {
		// A second undo would return to the template that has just been undone.
		advice = fmt.Sprintf("The previous template is back; follow its rollout with 'oc capi rollout status %s'", r.name)
	}
	return coded(outcomeFailed, status.Reason, fmt.Errorf("the rollout is stalled, with %s: %s\n  It goes on by itself once the cause is gone. %s",
		describeCounts(status), status.Message, advice))
}

// progress says how far the rollout has come, or else gives the task its result.
func (r *rolloutRun) progress(ctx context.Context, t *rolloutTask, v *fleet.RolloutView) (waiting string, err error) {
	if v.Active() {
		t.begun = true
		return r.describeProgress(v), nil
	}
	complete := v.Rollout != nil && v.Rollout.Status.Phase == bridgev1.RolloutComplete
	if t.begun && !complete && !v.RollingUpdate() {
		why := "someone has deleted its MachineRollout, as 'oc capi rollout cancel' does"
		if v.Rollout != nil {
			why = cmp.Or(v.Rollout.Status.Message, why)
		}
		return "", coded(outcomeFailed, reasonCancelled, fmt.Errorf("the rollout was cancelled: %s", why))
	}
	if unseen := v.Unseen(); unseen != "" && v.SyncFailure() == "" {
		return unseen, nil
	}
	// The report keeps the machines that the command began with.
	planned := t.Rollout.Machines
	if waiting, err = r.awaitsRollout(ctx, t, v); waiting == "" && err == nil {
		r.concludeRollout(t, v, complete)
	}
	if r.verb != "status" {
		t.Rollout.Machines = planned
	}
	return waiting, err
}

// awaitsRollout is for a subject with none under way. It waits if one is about to begin with no command.
func (r *rolloutRun) awaitsRollout(ctx context.Context, t *rolloutTask, v *fleet.RolloutView) (string, error) {
	err := r.readPlan(ctx, t, v, v.Restarting(r.clock.Now()))
	switch {
	case errors.Is(err, fleet.ErrNoTemplate):
		return "", err
	case err != nil:
		return retryUnlessDenied(err)
	case !t.Rollout.Machines.Due() || !v.RollingUpdate() && v.Policy == nil:
		return "", nil
	case v.Paused():
		return r.describeProgress(v), nil
	}
	return "waiting for the rollout to begin", nil
}

func (r *rolloutRun) concludeRollout(t *rolloutTask, v *fleet.RolloutView, complete bool) {
	if failure := cmp.Or(v.ConversionFailure(), v.SyncFailure()); failure != "" {
		r.warnf(t, "%s", failure)
	}
	r.warnOfSkipped(t)
	state := "no machine is left to replace"
	left := len(t.Rollout.Machines.Names(fleet.Replace))
	if left > 0 {
		state = fmt.Sprintf("'oc capi rollout start %s' would replace %s", r.name, output.Plural(left, "machine"))
	}
	switch {
	case t.begun || complete && left == 0:
		r.finishf(t, outcomeDone, reasonAsExpected, "rollout complete; %s", state)
	case v.Rollout != nil && v.Rollout.Status.Phase == bridgev1.RolloutCancelled:
		r.finishf(t, outcomeUnchanged, reasonNoRollout, "the last rollout was cancelled (%s); %s", v.Rollout.Status.Message, state)
	default:
		r.finishf(t, outcomeUnchanged, reasonNoRollout, "no rollout is under way; %s", state)
	}
}

func (r *rolloutRun) describeProgress(v *fleet.RolloutView) string {
	paused := fmt.Sprintf("paused until 'oc capi rollout resume %s'", r.name)
	switch current := v.Active() && v.StatusCurrent(); {
	case v.Paused() && current:
		return describeCounts(v.Rollout.Status) + ": " + paused
	case v.Paused():
		return paused
	case !current:
		return cmp.Or(v.Unseen(), operatorNotStarted)
	}
	status := v.Rollout.Status
	line := describeCounts(status)
	if status.Phase != bridgev1.RolloutProgressing {
		line += ": " + strings.ToLower(string(status.Phase))
	}
	return strings.TrimSuffix(line+": "+output.OneLine(status.Message), ": ")
}

func describeCounts(status bridgev1.MachineRolloutStatus) string {
	return fmt.Sprintf("%d of %d updated, %d old left", status.Updated, status.Replicas, status.Remaining)
}
