package rolling

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/internal/prismhealth"
	"github.com/capibridge/capibridge/pkg/internal/rollingupdate"
	"github.com/capibridge/capibridge/pkg/internal/rollout"
	"github.com/capibridge/capibridge/pkg/internal/summary"
	"github.com/capibridge/capibridge/pkg/internal/workerpool"
)

// pool is what one pass has read. Its methods are pure.
type pool struct {
	now        time.Time
	deployment *clusterv1.MachineDeployment
	cluster    *clusterv1.Cluster
	sets       rollingupdate.Sets
	machines   []*inventory.Machine
	kept       rollingupdate.Kept
	// Any of these can be nil.
	template  *infrav1.NutanixMachineTemplate
	preflight *infrav1.NutanixPreflight
	rollout   *bridgev1.MachineRollout
}

func state(phase bridgev1.RolloutPhase, reason, format string, args ...any) rollout.State {
	return rollout.State{Phase: phase, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func (p *pool) templateName() string { return p.deployment.Spec.Template.Spec.InfrastructureRef.Name }

func (p *pool) replicas() int { return int(ptr.Deref(p.deployment.Spec.Replicas, 0)) }

// cancellation says why the pool's MachineRollout cannot go on, or is zero.
func (p *pool) cancellation() (none rollout.State) {
	switch r := p.rollout; {
	case r == nil || r.Status.Phase.Final() || marks.Deleting(r):
		return none
	case !rollout.Active(r, p.deployment):
		return state(bridgev1.RolloutCancelled, bridgev1.RestoredReason, "it was not made for this MachineDeployment, as after a restore")
	case len(r.Spec.Machines) > 0 || r.Spec.MaxSurge != nil || r.Spec.MaxUnavailable != nil || r.Spec.MinReadySeconds != nil:
		return state(bridgev1.RolloutCancelled, bridgev1.RollingUpdateReason,
			"Cluster API rolls this pool by its MachineDeployment's spec.rollout, and not by these machines or budgets: use oc capi rollout start")
	default:
		return none
	}
}

// standing sorts a pool's machines by what its rollout has to do with them.
type standing struct {
	rollout.Pace
	// current are in the current set, old are still to be replaced, and leaving are on their way out of an old set.
	current, old, leaving []*inventory.Machine
	// awaited are the current machines that came after the rollout began, and are not in service.
	awaited   []*inventory.Machine
	inService int
}

func (p *pool) standing() standing {
	st, kept := standing{Pace: rollout.PaceOf(p.rollout, nil, p.deployment, p.replicas())}, p.kept.All()
	for _, m := range p.machines {
		inOldSet := slices.ContainsFunc(p.sets.Old, func(set *clusterv1.MachineSet) bool { return rollingupdate.InSet(m, set) })
		switch {
		case inOldSet && m.Deleting():
			st.leaving = append(st.leaving, m)
		case inOldSet && !slices.Contains(kept, m):
			st.old = append(st.old, m)
		case rollingupdate.InSet(m, p.sets.Current) && !m.Deleting():
			if st.current = append(st.current, m); rollout.OutOfService(m, st.MinReady, p.now) == "" {
				st.inService++
			} else if !m.Created().Before(p.rollout.CreationTimestamp.Time) {
				st.awaited = append(st.awaited, m)
			}
		}
	}
	return st
}

// next says where an active rollout stands, and what core is to do. hold is what OpenShift is doing to the Nodes, if anything.
func (p *pool) next(hold rollout.State) (rollout.State, rollingupdate.Clearance) {
	st, kept := p.standing(), len(p.kept.All())
	if !rollingupdate.Due(p.sets, p.kept) && len(st.old)+len(st.leaving)+len(st.awaited) == 0 && len(st.current)+kept >= p.replicas() {
		if kept > 0 {
			return state(bridgev1.RolloutComplete, bridgev1.AsExpectedReason, "every machine is current, but for %d marked not to be disturbed", kept), rollingupdate.Undecided
		}
		return state(bridgev1.RolloutComplete, bridgev1.AsExpectedReason, "every machine is current"), rollingupdate.Undecided
	}
	failed, pending := p.findings(bridgev1.CheckFailed), p.findings(bridgev1.CheckPending)
	switch {
	case p.rollout.Spec.Paused:
		return state(bridgev1.RolloutPaused, bridgev1.PausedReason, "MachineRollout %s is paused", p.rollout.Name), rollingupdate.Held
	case ptr.Deref(p.deployment.Spec.Paused, false):
		return state(bridgev1.RolloutPaused, bridgev1.PausedReason, "it is paused: run oc capi rollout resume %s", p.deployment.Name), rollingupdate.Held
	case marks.Has(p.deployment, clusterv1.PausedAnnotation):
		return state(bridgev1.RolloutPaused, bridgev1.PausedReason, "MachineDeployment %s has the annotation %s", p.deployment.Name, clusterv1.PausedAnnotation), rollingupdate.Held
	case ptr.Deref(p.cluster.Spec.Paused, false):
		return state(bridgev1.RolloutPaused, bridgev1.PausedReason, "Cluster %s is paused", p.cluster.Name), rollingupdate.Held
	case p.template == nil:
		return state(bridgev1.RolloutStalled, bridgev1.SyncFailedReason, "NutanixMachineTemplate %s does not exist", p.templateName()), rollingupdate.Held
	case failed != "":
		return state(bridgev1.RolloutStalled, bridgev1.ChecksFailedReason, "%s", failed), rollingupdate.Held
	case hold.Phase != "":
		return hold, rollingupdate.Held
	case pending != "":
		return state(bridgev1.RolloutHeld, bridgev1.ChecksPendingReason, "%s", pending), rollingupdate.Undecided
	default:
		// Core's own budget stops it at a replacement that is not Ready, and lets it go on when that is.
		return p.progress(st), rollingupdate.Cleared
	}
}

func (p *pool) findings(result bridgev1.CheckResult) string {
	var messages []string
	for _, check := range prismhealth.Answer(p.preflight, p.deployment, p.template) {
		if check.Result == result {
			messages = append(messages, check.Message)
		}
	}
	return summary.Join(messages, "; ")
}

// progress says what a rollout that may go on is waiting for, and whether that has taken too long.
func (p *pool) progress(st standing) rollout.State {
	var failures, drains, joins []string
	for _, m := range st.awaited {
		why := rollout.OutOfService(m, st.MinReady, p.now)
		if m.Failed() {
			failures = append(failures, why)
		} else if ready, since := rollout.Ready(m); !ready && p.now.Sub(since) > st.Deadline {
			failures = append(failures, fmt.Sprintf("after %s, %s", st.Deadline, why))
		}
	}
	for _, m := range st.current {
		if why := rollout.OutOfService(m, st.MinReady, p.now); why != "" {
			joins = append(joins, why)
		}
	}
	for _, m := range st.leaving {
		drains = append(drains, rollout.Departure(m))
	}
	s := state(bridgev1.RolloutProgressing, bridgev1.ScalingReason, "Cluster API is scaling the MachineSets of %s", p.deployment.Name)
	switch {
	case len(failures) > 0:
		return state(bridgev1.RolloutStalled, bridgev1.ReplacementNotReadyReason, "%s", summary.Join(failures, "; "))
	case len(drains) > 0:
		s = state(bridgev1.RolloutProgressing, bridgev1.DrainingReason, "%s", summary.Join(append(drains, joins...), "; "))
	case len(joins) > 0:
		s = state(bridgev1.RolloutProgressing, bridgev1.WaitingForReplacementReason, "%s", summary.Join(joins, "; "))
	}
	if p.now.Sub(p.lastProgress(st)) > st.Deadline+st.MinReady {
		return state(bridgev1.RolloutStalled, bridgev1.NoProgressReason, "nothing has moved for over %s: %s", st.Deadline, s.Message)
	}
	return s
}

// timed says whether the deadline runs in a state. Time spent paused, held or on failed checks does not count.
func timed(phase bridgev1.RolloutPhase, reason string) bool {
	return phase == bridgev1.RolloutProgressing || reason == bridgev1.NoProgressReason || reason == bridgev1.ReplacementNotReadyReason
}

// lastProgress is when the deadline began to run. Making a replacement again, as a health check does, is no progress.
func (p *pool) lastProgress(st standing) time.Time {
	last := p.rollout.Status
	moved := int(last.Remaining) != len(st.old)+len(st.leaving) || int(last.Draining) != len(st.leaving) || last.TemplateName != p.templateName()
	if moved || !timed(last.Phase, last.Reason) {
		return p.now
	}
	return last.LastProgressTime.Time
}

// count fills in the rest of the status for a state.
func (p *pool) count(status *bridgev1.MachineRolloutStatus, s rollout.State) {
	st, present := p.standing(), workerpool.TemplateOf(&p.deployment.Spec.Template.Spec)
	// While it waits, a new time on each pass would be a write on each pass.
	if timed(s.Phase, s.Reason) || s.Phase != status.Phase {
		status.LastProgressTime = metav1.NewTime(p.lastProgress(st)).Rfc3339Copy()
	}
	status.TemplateName = present.Name
	status.TemplateChanged = status.TemplateChanged || slices.ContainsFunc(p.sets.Old, func(set *clusterv1.MachineSet) bool {
		return rollingupdate.Replicas(set) > 0 && workerpool.TemplateOf(&set.Spec.Template.Spec) != present
	})
	status.Replicas, status.Updated = int32(p.replicas()), int32(st.inService)
	status.Remaining, status.Draining, status.Skipped = int32(len(st.old)+len(st.leaving)), int32(len(st.leaving)), nil
	for _, m := range p.kept.All() {
		status.Skipped = append(status.Skipped, m.Name)
	}
	slices.Sort(status.Skipped)
}
