package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/cli/internal/output"
	"github.com/capibridge/capibridge/pkg/internal/rollout"
)

// inspect makes start's checks of every member of a pool, before any is rolled.
func (r *rolloutRun) inspect(ctx context.Context, t *rolloutTask) error {
	var fault lasting
	return r.decide(ctx, t, func(v *fleet.RolloutView) (string, error) { return r.check(ctx, t, v, &fault) })
}

// start asks for a rollout, or joins the one that is under way, and follows it.
func (r *rolloutRun) start(ctx context.Context, t *rolloutTask) error {
	var (
		fault lasting
		seen  *fleet.RolloutView
		pace  bridgev1.RolloutPace
	)
	err := r.decide(ctx, t, func(v *fleet.RolloutView) (waiting string, err error) {
		if waiting, err = r.check(ctx, t, v, &fault); waiting != "" || err != nil {
			return waiting, err
		}
		if seen = v; !t.hasWork(v) {
			return "", nil
		}
		if pace, err = r.paceFor(v); err != nil {
			return "", err
		}
		if v.RollingUpdate() {
			return "", r.requestOfCore(ctx, t, v, pace)
		}
		return "", r.requestOfOperator(ctx, t, v, pace)
	})
	if err != nil {
		return err
	}
	r.showPlan(t)
	if !t.hasWork(seen) {
		r.nothingToReplace(t)
		return nil
	}
	t.begun = true
	r.announce(t, seen, pace)
	if seen.RollingUpdate() && r.pace.ProgressDeadlineSeconds != nil && !r.dryRun.on() {
		if err := r.setDeadline(ctx, t); err != nil {
			return err
		}
	}
	switch {
	case seen.Paused():
		r.finishf(t, outcomeRequested, reasonRolloutPaused, "the rollout stays paused until 'oc capi rollout resume %s'", r.name)
	case !r.wait:
		t.Result, t.Reason = outcomeRequested, reasonNotWaitedFor
		if !r.dryRun.on() && len(t.Rollout.Machines.Names(fleet.Replace)) > 0 {
			r.awaitRollingOut(ctx, t)
		}
	case r.dryRun.on():
		t.Result, t.Reason = outcomeDone, reasonAsExpected
	default:
		return r.follow(ctx, t)
	}
	return nil
}

// awaitRollingOut keeps a script's wait for RollingOut=False from ending before the rollout has begun. The request stands whatever comes of it.
func (r *rolloutRun) awaitRollingOut(ctx context.Context, t *rolloutTask) {
	err := r.watch(ctx, t, 30*time.Second, func(v *fleet.RolloutView) (string, error) {
		if (v.Active() || v.RollingUpdate()) && meta.IsStatusConditionFalse(v.Deployment.Status.Conditions, clusterv1.RollingOutCondition) {
			return "waiting for Cluster API to show the rollout", nil
		}
		return "", nil
	})
	if err != nil {
		r.warnf(t, "the rollout is requested, but its condition RollingOut is not true yet: %v", err)
	}
}

func (t *rolloutTask) hasWork(v *fleet.RolloutView) bool {
	return v.Active() || len(t.Rollout.Machines.Names(fleet.Replace)) > 0
}

// check works out the task's plan once the operator has seen the template, and refuses one that could make no machine.
func (r *rolloutRun) check(ctx context.Context, t *rolloutTask, v *fleet.RolloutView, fault *lasting) (waiting string, _ error) {
	if failure := v.ConversionFailure(); failure != "" {
		return "", refusal(bridgev1.ConversionFailedReason, fmt.Errorf("its template does not convert: %s\n  Mend it, or run 'oc capi rollout undo %s'", failure, r.name))
	}
	failure := v.SyncFailure()
	if fault.lasts(failure != "") {
		return "", refusal(bridgev1.SyncFailedReason, errors.New(failure))
	}
	if waiting = cmp.Or(failure, v.Unseen()); waiting != "" {
		return waiting, nil
	}
	if err := r.planStart(ctx, t, v); err != nil {
		return "", err
	}
	// A rollout that is under way reports on the checks itself.
	if v.Active() || !t.hasWork(v) {
		return "", nil
	}
	checks, err := v.Checks(ctx, r.client)
	if failed := checksWith(checks, bridgev1.CheckFailed); len(failed) > 0 {
		return "", failedChecks(failed)
	}
	if pending := checksWith(checks, bridgev1.CheckPending); len(pending) > 0 {
		return fmt.Sprintf("checking %s: %s", pending[0].Name, pending[0].Message), nil
	}
	return "", err
}

// planStart has a RollingUpdate pool restarted only if core is replacing nothing, or it would replace the new machines too.
func (r *rolloutRun) planStart(ctx context.Context, t *rolloutTask, v *fleet.RolloutView) error {
	t.restartAt = time.Time{}
	if err := r.readPlan(ctx, t, v, r.restart(v)); err != nil || !v.RollingUpdate() || v.Active() || t.Rollout.Machines.Due() {
		return err
	}
	if !r.allMachines && !t.hasWork(v) {
		return nil
	}
	// Core sets no timer for spec.rollout.after, so that must not lie ahead.
	t.restartAt = r.clock.Now().Truncate(time.Second)
	return r.readPlan(ctx, t, v, fleet.Restart{Before: t.restartAt})
}

func (r *rolloutRun) readPlan(ctx context.Context, t *rolloutTask, v *fleet.RolloutView, restart fleet.Restart) error {
	template, err := v.ReadTemplate(ctx, r.client)
	if errors.Is(err, fleet.ErrNoTemplate) {
		return refusal(reasonBlocked, err)
	} else if err != nil {
		return err
	}
	t.Rollout.Machines, err = v.ReadPlan(ctx, r.client, template, restart)
	return err
}

// restart chooses the machines to replace whatever they are made from. Those that a rollout under way has made are never among them.
func (r *rolloutRun) restart(v *fleet.RolloutView) fleet.Restart {
	restart := v.Restarting(r.clock.Now())
	switch {
	case !r.allMachines || v.RollingUpdate():
	case !v.Active():
		restart.All = true
	case len(restart.Named) == 0:
		restart.Before = v.Rollout.CreationTimestamp.Time
	}
	return restart
}

// paceFor keeps the pace of the rollout that is joined or undone: a pool with no GPU to spare has none for the way back either.
func (r *rolloutRun) paceFor(v *fleet.RolloutView) (bridgev1.RolloutPace, error) {
	var own bridgev1.RolloutPace
	if !v.RollingUpdate() && (v.Active() || r.verb == "undo" && v.Rollout != nil) {
		own = v.Rollout.Spec.RolloutPace
	}
	return r.pace.over(own, v.DeclaredPace())
}

// requestOfOperator makes a MachineRollout, or makes the one under way this command's, so that it waits for no window.
func (r *rolloutRun) requestOfOperator(ctx context.Context, t *rolloutTask, v *fleet.RolloutView, pace bridgev1.RolloutPace) error {
	request := rollout.New(v.Name, v.Deployment)
	if v.Active() {
		request = v.Rollout.DeepCopy()
	}
	request.Spec.RolloutPace, request.Spec.Automatic = pace, false
	if r.allMachines && len(request.Spec.Machines) == 0 {
		request.Spec.Machines = t.Rollout.Machines.Names(fleet.Replace, fleet.Skip)
	}
	switch {
	case v.Active() && equality.Semantic.DeepEqual(request.Spec, v.Rollout.Spec):
		return nil
	case v.Active():
		return r.patch(ctx, v.Rollout, request)
	case v.Rollout != nil:
		if err := r.remove(ctx, v.Rollout); err != nil {
			return err
		}
		if r.dryRun.on() {
			// The old one is still there, and the API server would judge nothing but its name.
			request.Name, request.GenerateName = "", "dry-run-"
		}
	}
	t.Rollout.Observe(&fleet.RolloutView{Subject: v.Subject})
	return r.dryRun.write(r.client, func(w client.Writer) error { return w.Create(ctx, request) })
}

// requestOfCore changes a RollingUpdate pool, which needs no request to roll after an edit.
func (r *rolloutRun) requestOfCore(ctx context.Context, t *rolloutTask, v *fleet.RolloutView, pace bridgev1.RolloutPace) error {
	after := v.Deployment.DeepCopy()
	budgets, template := &after.Spec.Rollout.Strategy.RollingUpdate, &after.Spec.Template.Spec
	budgets.MaxSurge, budgets.MaxUnavailable = cmp.Or(pace.MaxSurge, budgets.MaxSurge), cmp.Or(pace.MaxUnavailable, budgets.MaxUnavailable)
	template.MinReadySeconds = cmp.Or(pace.MinReadySeconds, template.MinReadySeconds)
	if !t.restartAt.IsZero() {
		after.Spec.Rollout.After = metav1.NewTime(t.restartAt)
	}
	if equality.Semantic.DeepEqual(after.Spec, v.Deployment.Spec) {
		return nil
	}
	by := fleet.RevertedBy(v.Deployment, after)
	if err := r.patch(ctx, v.Deployment, after); err != nil {
		return err
	}
	if by != "" {
		r.warnf(t, "%s seems to set the pool's budgets, so a sync will put them back; make the change there", by)
	}
	return nil
}

// setDeadline waits for the MachineRollout in which the operator reports on a RollingUpdate pool, since Cluster API has no deadline.
func (r *rolloutRun) setDeadline(ctx context.Context, t *rolloutTask) error {
	return r.decide(ctx, t, func(v *fleet.RolloutView) (string, error) {
		if !v.Active() {
			return r.awaitsRollout(ctx, t, v)
		}
		after := v.Rollout.DeepCopy()
		after.Spec.ProgressDeadlineSeconds = r.pace.ProgressDeadlineSeconds
		return "", r.patch(ctx, v.Rollout, after)
	})
}

func (r *rolloutRun) nothingToReplace(t *rolloutTask) {
	switch skipped := t.Rollout.Machines.Names(fleet.Skip); {
	case t.restored:
		r.warnOfSkipped(t)
		r.finishf(t, outcomeDone, reasonAsExpected, "no machine is left to replace")
	case len(skipped) > 0:
		r.finishf(t, outcomeUnchanged, reasonNothingToReplace, "nothing to replace, except what is not to be disturbed: %s", strings.Join(skipped, ", "))
	case len(t.Rollout.Machines) == 0:
		r.finishf(t, outcomeUnchanged, reasonNothingToReplace, "nothing to replace: it has no machines")
	default:
		r.finishf(t, outcomeUnchanged, reasonNothingToReplace, "nothing to replace: every machine matches the template")
		if t.subject.Object != nil {
			r.notef("note: a MachineSet's Node labels and taints reach only new machines; after a change of those, use --all-machines")
		} else {
			r.notef("note: to replace them all the same, use --all-machines")
		}
	}
}

func (r *rolloutRun) warnOfSkipped(t *rolloutTask) {
	if skipped := t.Rollout.Machines.Names(fleet.Skip); len(skipped) > 0 {
		r.warnf(t, "not to be disturbed, and so skipped: %s", strings.Join(skipped, ", "))
	}
}

func (r *rolloutRun) announce(t *rolloutTask, v *fleet.RolloutView, pace bridgev1.RolloutPace) {
	what := "rollout started"
	if v.Active() {
		what = "rollout already under way"
	}
	surge, unavailable := v.Budgets(pace)
	r.didf("%s: %s: %s to replace, with a surge of %d and at most %d unavailable",
		t, what, output.Plural(len(t.Rollout.Machines.Names(fleet.Replace)), "machine"), surge, unavailable)
	r.warnOfSkipped(t)
	if v.Policy != nil && len(v.Policy.Spec.Windows) > 0 {
		r.notef("note: %s: a rollout that a command asks for does not wait for the policy's windows", t)
	}
}

// showPlan prints a dry run's table, with a line for each difference.
func (r *rolloutRun) showPlan(t *rolloutTask) {
	if !r.dryRun.on() || len(t.Rollout.Machines) == 0 {
		return
	}
	rows := [][]string{{"MACHINE", "STATE", "ACTION", "DETAIL"}}
	for _, m := range t.Rollout.Machines {
		details := []string{m.Why}
		for _, difference := range m.Differences {
			details = append(details, difference.String())
		}
		if details = slices.DeleteFunc(details, func(detail string) bool { return detail == "" }); len(details) == 0 {
			details = []string{"it matches the template"}
		}
		rows = append(rows, []string{m.Name, m.State, string(m.Action), details[0]})
		for _, detail := range details[1:] {
			rows = append(rows, []string{"", "", "", detail})
		}
	}
	r.sayf("%s\n", output.Table(rows))
}
