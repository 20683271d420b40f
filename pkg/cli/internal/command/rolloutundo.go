package command

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/cli/internal/output"
	"github.com/capibridge/capibridge/pkg/internal/vmspec"
)

// restore is the first half of undo, which puts the previous template back. The second is start.
func (r *rolloutRun) restore(ctx context.Context, t *rolloutTask) error {
	var unrecorded lasting
	return r.decide(ctx, t, func(v *fleet.RolloutView) (string, error) {
		// Until the operator has seen an edit, what it has on record is the template before the previous one.
		if unseen := v.Unseen(); unseen != "" && v.SyncFailure() == "" {
			return unseen, nil
		}
		// An edit that names a missing template can be undone like any other.
		present, err := v.ReadTemplate(ctx, r.client)
		missing := errors.Is(err, fleet.ErrNoTemplate)
		if err != nil && !missing {
			return "", err
		}
		if t.Rollout.Machines, err = v.ReadPlan(ctx, r.client, present, fleet.Restart{}); err != nil {
			return "", err
		}
		if v.RollingUpdate() && t.Rollout.Machines.Outdated() && !missing && !v.Paused() && (!v.Active() || !v.StatusCurrent()) {
			return operatorNotStarted, nil
		}
		switch restart := !missing && onlyRestarted(v, t.Rollout.Machines); {
		case restart && v.Active() && v.RollingUpdate():
			return "", r.stop(ctx, t, v)
		case restart && v.Active():
			return "", r.endRestart(ctx, t, v)
		case restart:
			return "", refusal(reasonNothingToUndo, errors.New("the last rollout replaced machines with others like them, so there is no template to go back to"))
		}
		previous, err := v.ReadPrevious(ctx, r.client)
		switch {
		case err != nil:
			return "", err
		// A pool's record is kept by a controller of its own, which may be a moment behind.
		case previous == nil && v.MachineSet() == nil && t.Rollout.Machines.Outdated() && !unrecorded.lasts(true):
			return operatorNotStarted, nil
		case previous == nil:
			return "", refusal(reasonNothingToUndo, errors.New("no earlier template is on record, so there is nothing to undo"))
		case !missing:
			t.Rollout.TemplateChanges = vmspec.Differences(present, previous.Settings)
		}
		return "", r.goBack(ctx, t, v, previous)
	})
}

// onlyRestarted says whether the last thing done to the subject was a rollout with no change of template.
func onlyRestarted(v *fleet.RolloutView, plan fleet.RolloutPlan) bool {
	if v.Rollout == nil || v.Rollout.Status.TemplateChanged || plan.Outdated() || v.ConversionFailure() != "" {
		return false
	}
	return v.Active() || v.Rollout.Status.TemplateName == v.TemplateName()
}

// endRestart lets the rollout complete with nothing left to do. Were it deleted, a second undo would go back to a template of long ago.
func (r *rolloutRun) endRestart(ctx context.Context, t *rolloutTask, v *fleet.RolloutView) error {
	after := v.Rollout.DeepCopy()
	after.Spec.Machines, after.Spec.Paused = nil, false
	if err := r.patch(ctx, v.Rollout, after); err != nil {
		return err
	}
	r.finishf(t, outcomeDone, reasonAsExpected, "rollout stopped; the template had not changed, and any machine beyond the replicas goes")
	return nil
}

func (r *rolloutRun) goBack(ctx context.Context, t *rolloutTask, v *fleet.RolloutView, previous *fleet.Previous) error {
	// Budgets that cannot work are refused while nothing has been changed.
	pace, err := r.paceFor(v)
	if err != nil {
		return err
	}
	// The machines that have not been replaced yet are what undo returns to.
	if pool, ok := previous.After.(*clusterv1.MachineDeployment); ok && !v.Restarting(r.clock.Now()).Before.IsZero() {
		pool.Spec.Rollout.After = metav1.Time{}
	}
	if v.Active() && len(v.Rollout.Spec.Machines) > 0 {
		after := v.Rollout.DeepCopy()
		after.Spec.Machines = nil
		if err := r.patch(ctx, v.Rollout, after); err != nil {
			return err
		}
	}
	by := fleet.RevertedBy(previous.Before, previous.After)
	if err := r.patch(ctx, previous.Before, previous.After); err != nil {
		return err
	}
	r.didf("%s: previous template restored", t)
	for _, change := range t.Rollout.TemplateChanges {
		r.sayf("  %s", output.OneLine(change.String()))
	}
	if by != "" {
		r.warnf(t, "%s seems to set its template, so a sync will revert this undo; make the change there too", by)
	}
	if t.restored = !r.dryRun.on(); t.restored {
		return nil
	}

	// The operator has nothing to see after a dry run, so start could not make this plan.
	if t.Rollout.Machines, err = v.ReadPlan(ctx, r.client, previous.Settings, fleet.Restart{}); err != nil {
		return err
	}
	t.Result, t.Reason = outcomeDone, reasonAsExpected
	if r.showPlan(t); t.hasWork(v) {
		r.announce(t, v, pace)
	}
	return nil
}
