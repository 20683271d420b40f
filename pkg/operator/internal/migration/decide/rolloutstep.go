package decide

import (
	"fmt"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/internal/rollout"
	"github.com/capibridge/capibridge/pkg/internal/summary"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// RolloutStep is what a rollout does next. It either changes the surge or deletes, so that core is never asked for both at once.
type RolloutStep struct {
	rollout.State
	// Surge is the one that the set is to have.
	Surge  int
	Delete []*inventory.Machine
}

func state(phase bridgev1.RolloutPhase, reason, format string, args ...any) rollout.State {
	return rollout.State{Phase: phase, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Scaled says whether core has brought a set down to its replicas and its surge, and asked for any machines that it lacks.
func Scaled(s *snapshot.Snapshot) bool {
	set, wanted := s.CAPISet(), Replicas(s)+Surge(s)
	return int(ptr.Deref(set.Spec.Replicas, 0)) == wanted && set.Status.ObservedGeneration == set.Generation && len(s.Living()) <= wanted
}

// NextRolloutStep is for a set that is being rolled, and is otherwise at rest. gate is what holds it from outside, if anything.
func NextRolloutStep(s *snapshot.Snapshot, st Standing, gate rollout.State) RolloutStep {
	step := RolloutStep{Surge: Surge(s)}
	if step.State = rolloutStop(s, st, gate); step.Phase != "" {
		return step
	}
	take := st.Takeable()
	if Scaled(s) {
		if step.Surge = st.surgeAfter(take); step.Surge == Surge(s) {
			step.Delete = take
		}
	}
	step.State = awaited(s, st)
	switch {
	case st.failure != "":
		step.State = state(bridgev1.RolloutStalled, bridgev1.ReplacementNotReadyReason, "%s", st.failure)
	case step.Surge != Surge(s) || len(step.Delete) > 0:
	case s.Now.Sub(lastProgress(s, st)) > st.Deadline+st.MinReady:
		step.State = state(bridgev1.RolloutStalled, bridgev1.NoProgressReason, "nothing has moved for over %s: %s", st.Deadline, step.Message)
	}
	return step
}

// rolloutStop says why a rollout takes no step: it is done, or it may not. Otherwise it is zero.
func rolloutStop(s *snapshot.Snapshot, st Standing, gate rollout.State) rollout.State {
	switch {
	case s.ConversionErr != nil:
		return state(bridgev1.RolloutStalled, bridgev1.ConversionFailedReason, "the MachineSet's template does not convert: %v", s.ConversionErr)
	case s.Template == nil:
		return state(bridgev1.RolloutStalled, bridgev1.SyncFailedReason, "NutanixMachineTemplate %s does not exist", s.Deployment.Spec.Template.Spec.InfrastructureRef.Name)
	case s.Handover.Spec.Restored:
		return state(bridgev1.RolloutHeld, bridgev1.SyncingReason, "the set is being restored")
	case len(st.Old)+len(st.Leaving) == 0 && !Surging(s) && Shortfall(s) <= 0 && !slices.ContainsFunc(replacements(s, st), st.isIdle):
		if len(st.Skipped) > 0 {
			return state(bridgev1.RolloutComplete, bridgev1.AsExpectedReason, "every machine is current, but for %d marked not to be disturbed", len(st.Skipped))
		}
		return state(bridgev1.RolloutComplete, bridgev1.AsExpectedReason, "every machine is current")
	case s.Rollout.Spec.Paused:
		return state(bridgev1.RolloutPaused, bridgev1.PausedReason, "it is paused: run oc capi rollout resume %s", s.ID.Name)
	case pausedByAdmin(s) != "":
		return state(bridgev1.RolloutPaused, bridgev1.PausedReason, "%s is paused", pausedByAdmin(s))
	case gate.Phase != "" || !s.Rollout.Spec.Automatic:
		return gate
	}
	switch opening, err := rollout.NextOpening(s.RolloutPolicy.Spec, s.Now); {
	case err != nil:
		return state(bridgev1.RolloutStalled, bridgev1.SyncFailedReason, "MachineRolloutPolicy %s: %v", s.ID.Name, err)
	case opening.After(s.Now):
		return state(bridgev1.RolloutHeld, bridgev1.OutsideWindowReason, "the next maintenance window opens on %s", opening.Format("Monday 2006-01-02 at 15:04 MST"))
	default:
		return rollout.State{}
	}
}

// pausedByAdmin names the object whose pause keeps core from making a replacement, or is empty.
func pausedByAdmin(s *snapshot.Snapshot) string {
	switch {
	case ptr.Deref(s.Deployment.Spec.Paused, false) || marks.ByAdmin(s.Deployment, clusterv1.PausedAnnotation):
		return "MachineDeployment " + s.Deployment.Name
	case marks.ByAdmin(s.CAPISet(), clusterv1.PausedAnnotation):
		return "Cluster API MachineSet " + s.CAPIName()
	case s.Cluster != nil && ptr.Deref(s.Cluster.Spec.Paused, false):
		return "Cluster " + s.Cluster.Name
	default:
		return ""
	}
}

// replacements are the current machines that came after the rollout began.
func replacements(s *snapshot.Snapshot, st Standing) []*inventory.Machine {
	return slices.DeleteFunc(slices.Clone(st.Current), func(m *inventory.Machine) bool { return m.Created().Before(s.Rollout.CreationTimestamp.Time) })
}

// failedReplacement says which replacements have failed, or missed the deadline, or is empty.
func failedReplacement(s *snapshot.Snapshot, st Standing) string {
	var failures []string
	for _, m := range replacements(s, st) {
		if m.Failed() {
			failures = append(failures, st.idle[m])
		} else if ready, since := rollout.Ready(m); !ready && s.Now.Sub(since) > st.Deadline {
			failures = append(failures, fmt.Sprintf("after %s, %s", st.Deadline, st.idle[m]))
		}
	}
	return summary.Join(failures, "; ")
}

// awaited says what a rollout that is going on is waiting for.
func awaited(s *snapshot.Snapshot, st Standing) rollout.State {
	var drains, joins []string
	for _, m := range st.Leaving {
		drains = append(drains, rollout.Departure(m))
	}
	for _, m := range slices.Concat(st.Current, st.Skipped) {
		if st.isIdle(m) {
			joins = append(joins, st.idle[m])
		}
	}
	switch {
	case len(drains) > 0:
		return state(bridgev1.RolloutProgressing, bridgev1.DrainingReason, "%s", summary.Join(append(drains, joins...), "; "))
	case len(joins) > 0:
		return state(bridgev1.RolloutProgressing, bridgev1.WaitingForReplacementReason, "%s", summary.Join(joins, "; "))
	default:
		return state(bridgev1.RolloutProgressing, bridgev1.ScalingReason, "Cluster API is scaling MachineSet %s", s.CAPIName())
	}
}

// MissedDeadline says whether a rollout is stalled for taking too long.
func MissedDeadline(reason string) bool {
	return reason == bridgev1.NoProgressReason || reason == bridgev1.ReplacementNotReadyReason
}

// lastProgress is when the rollout's deadline began to run. Time spent paused or held does not count.
func lastProgress(s *snapshot.Snapshot, st Standing) time.Time {
	last := s.Rollout.Status
	// A machine that a health check deletes for never joining is no progress, and is not among those that remain.
	moved := int(last.Remaining) != st.Remaining() || int(last.Draining) != st.Draining() || last.TemplateName != s.Deployment.Spec.Template.Spec.InfrastructureRef.Name
	if moved || last.Phase != bridgev1.RolloutProgressing && !MissedDeadline(last.Reason) {
		return s.Now
	}
	return last.LastProgressTime.Time
}

// RolloutStatus is the status of a rollout that is in a state, less that state itself.
func RolloutStatus(s *snapshot.Snapshot, st Standing, now rollout.State) bridgev1.MachineRolloutStatus {
	status := *s.Rollout.Status.DeepCopy()
	switch {
	case now.Phase == bridgev1.RolloutProgressing && status.Phase == bridgev1.RolloutStalled:
		status.LastProgressTime = metav1.NewTime(s.Now).Rfc3339Copy()
	case now.Phase == bridgev1.RolloutProgressing || MissedDeadline(now.Reason):
		status.LastProgressTime = metav1.NewTime(lastProgress(s, st)).Rfc3339Copy()
	}
	status.TemplateName, status.TemplateChanged = s.Deployment.Spec.Template.Spec.InfrastructureRef.Name, status.TemplateChanged || st.Differs
	status.Replicas, status.Updated = int32(st.Replicas), int32(st.InService(st.Current))
	status.Remaining, status.Draining, status.Skipped = int32(st.Remaining()), int32(st.Draining()), nil
	for _, m := range st.Skipped {
		status.Skipped = append(status.Skipped, m.Name)
	}
	return status
}

// Draining counts the old machines that are being deleted, and still have their VMs.
func (st Standing) Draining() int {
	return len(slices.DeleteFunc(slices.Clone(st.Leaving), func(m *inventory.Machine) bool { return m.Infra == nil }))
}

// Remaining counts the old machines that still have their VMs.
func (st Standing) Remaining() int { return len(st.Old) + st.Draining() }
