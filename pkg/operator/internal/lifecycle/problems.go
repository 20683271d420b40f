package lifecycle

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

const (
	operandUnavailable = "OperandUnavailable"

	// A rollout may pull an image, and a handover may wait for a VM to be created or drained.
	rolloutGraceFactor  = 2
	handoverGraceFactor = 6
)

// problem is a fault that makes the operator Degraded once it has lasted.
type problem struct {
	cause
	grace time.Duration
	// since is when it began, where that is on record.
	since time.Time
}

func (s *scope) problems(now time.Time, grace time.Duration) []problem {
	var found []problem
	add := func(reason, message string, grace time.Duration) {
		found = append(found, problem{cause: cause{reason, message}, grace: grace})
	}
	if s.removed && s.config.Spec.ManagementState == bridgev1.Removed {
		return nil
	}
	if s.conflict != nil && s.inUse() {
		add(s.conflict.reason, s.conflict.message, 0)
	}
	if s.removalRefusal != "" {
		add("RemovalRefused", "spec.managementState is Removed, but nothing is removed while "+s.removalRefusal, 0)
	}
	switch {
	case s.failure != nil:
		add("SyncFailed", s.failure.Error(), grace)
	case s.waiting != "" && s.installed == "" && !s.inUse():
		// The ClusterOperator is unavailable until this is due, and ten minutes of that raise a critical alert.
		add("RolloutStuck", s.waiting, grace)
	case s.waiting != "" && (s.rollingOut || s.updating()):
		add("RolloutStuck", s.waiting, rolloutGraceFactor*grace)
	}
	for _, o := range s.operands {
		if unavailability := o.unavailability(now, grace); unavailability != "" {
			add(operandUnavailable, fmt.Sprintf("deployment/%s %s: see oc logs -n %s deployment/%[1]s", o.deployment.Name, unavailability, names.OperatorNamespace), grace)
		}
	}
	if message := clusterNotReadyMessage(s.cluster); s.controllersRunning && message != "" {
		add("ClusterNotReady", message, grace)
	}
	if fault := s.prismFault(); fault != "" && s.inUse() {
		add(s.prism.Reason, fault, grace)
	}
	found = append(found, s.pluralNames.problems(grace)...)
	for _, p := range s.ownCredentials {
		add(p.Reason, p.Message, grace)
	}
	for _, name := range s.conflictingDomains {
		add("FailureDomainConflict", fmt.Sprintf("failure domain %s of capibridge/cluster is not used, because a migrated set follows "+
			"the different one of that name in infrastructure/cluster: rename or remove the CAPIBridge's", name), 0)
	}
	for _, pool := range s.config.Status.WorkerPools {
		if pool.State == bridgev1.WorkerPoolInvalid {
			add("WorkerPoolInvalid", "worker pool "+pool.Name+": "+pool.Message, grace)
		}
	}
	for _, h := range s.handovers {
		if c := meta.FindStatusCondition(h.Status.Conditions, bridgev1.ProgressingCondition); c != nil && c.Status == metav1.ConditionTrue {
			message := fmt.Sprintf("the handover of %s is stuck in phase %s: %s", subjectName(h), h.Spec.Phase, c.Message)
			found = append(found, problem{cause{"HandoverStuck", message}, handoverGraceFactor * grace, c.LastTransitionTime.Time})
		}
	}
	return found
}

// unavailability says why an operand is down, if it is. A crash loop counts, though its pod can be available between crashes.
func (o operand) unavailability(now time.Time, grace time.Duration) string {
	if o.deployment.Status.AvailableReplicas == 0 {
		return "has no available pod"
	}
	for _, pod := range o.pods {
		for _, c := range pod.Status.ContainerStatuses {
			if running := c.State.Running; c.Ready && c.RestartCount > 1 && running != nil && now.Sub(running.StartedAt.Time) < grace/2 {
				return "keeps restarting"
			}
		}
	}
	return ""
}

func (s *scope) prismUnconfigured() bool {
	return s.prism != nil && (s.prism.Reason == infrav1.NotConfiguredReason || s.prism.Reason == infrav1.CredentialsMissingReason)
}

// prismFault says why Prism Central cannot be used. A cluster that has not been given
// Prism's settings has no fault, unless it has machines to look after.
func (s *scope) prismFault() string {
	if s.prism == nil || s.prism.Status != metav1.ConditionFalse || s.prismUnconfigured() && !s.hasMachines() {
		return ""
	}
	return "Prism Central cannot be used: " + s.prism.Message
}

// firstSeen holds when each present problem was first seen, by reason.
type firstSeen map[string]time.Time

// overdue returns the problems that have outlasted their grace, and when to
// look again. One that is reported already stays so across a restart.
func (f firstSeen) overdue(problems []problem, now time.Time, reported string) (due []cause, recheck time.Duration) {
	maps.DeleteFunc(f, func(reason string, _ time.Time) bool {
		return !slices.ContainsFunc(problems, func(p problem) bool { return p.reason == reason })
	})
	recheck = 10 * time.Minute
	for _, p := range problems {
		if p.since.IsZero() {
			if _, seen := f[p.reason]; !seen {
				f[p.reason] = now
				if slices.Contains(strings.Split(reported, "_"), p.reason) {
					f[p.reason] = now.Add(-p.grace)
				}
			}
			p.since = f[p.reason]
		}
		left := p.grace - now.Sub(p.since)
		if left <= 0 {
			due = append(due, p.cause)
			// No watch reports the end of a crash loop, so look again.
			left = max(p.grace/2, time.Second)
		}
		if p.grace > 0 {
			recheck = min(recheck, left)
		}
	}
	return due, recheck
}
