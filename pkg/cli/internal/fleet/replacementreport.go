package fleet

import (
	"cmp"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/internal/rollout"
	"github.com/capibridge/capibridge/pkg/internal/summary"
)

// The reasons of a set's report that come from its MachineRollout and its policy.
const (
	reasonRollingOut     = "RollingOut"
	reasonRolloutStalled = "RolloutStalled"
	reasonPolicyInactive = "PolicyInactive"
)

// RolloutSummary is a set's present rollout, or its last.
type RolloutSummary struct {
	// Active is true while it is under way.
	Active bool `json:"active"`
	// Phase is empty until the operator has seen it.
	Phase     bridgev1.RolloutPhase `json:"phase,omitempty"`
	Reason    string                `json:"reason,omitempty"`
	Message   string                `json:"message,omitempty"`
	Replicas  int32                 `json:"replicas"`
	Updated   int32                 `json:"updated"`
	Remaining int32                 `json:"remaining"`
	Skipped   []string              `json:"skipped,omitempty"`
}

// Describe gives the phase, the progress and the message.
func (r *RolloutSummary) Describe() string {
	if r.Phase == "" {
		return "not seen by the operator yet"
	}
	return because(fmt.Sprintf("%s, %d of %d updated", r.Phase, r.Updated, r.Replicas), r.Message)
}

// Stalled is true of a rollout that needs help. The receiver may be nil.
func (r *RolloutSummary) Stalled() bool {
	return r != nil && r.Active && r.Phase == bridgev1.RolloutStalled
}

// PolicySummary is a set's MachineRolloutPolicy.
type PolicySummary struct {
	// Active is Unknown until the operator has seen the policy.
	Active  metav1.ConditionStatus `json:"active"`
	Reason  string                 `json:"reason,omitempty"`
	Message string                 `json:"message,omitempty"`
}

func summarizePolicy(policy *bridgev1.MachineRolloutPolicy) *PolicySummary {
	if c := meta.FindStatusCondition(policy.Status.Conditions, bridgev1.PolicyActiveCondition); c != nil {
		return &PolicySummary{Active: c.Status, Reason: c.Reason, Message: c.Message}
	}
	return &PolicySummary{Active: metav1.ConditionUnknown}
}

// judgeReplacements adds what decides whether a set's machines can be replaced, and how far that has come.
func (snap *Snapshot) judgeReplacements(r *SetReport, s *Subject) {
	if s.Kind != bridgev1.SubjectMachineSet {
		return
	}
	if s.Deployment != nil {
		r.Checks = snap.checksOf(s, s.Deployment)
		r.judgeFailedChecks()
	}
	if found := named(snap.rollouts.Items, s.Name); found != nil {
		status := found.Status
		r.Rollout = &RolloutSummary{
			Active: rollout.Active(found, s.Deployment), Phase: status.Phase, Reason: status.Reason, Message: status.Message,
			Replicas: status.Replicas, Updated: status.Updated, Remaining: status.Remaining, Skipped: status.Skipped,
		}
		r.judgeRollout()
	}
	if policy := named(snap.policies.Items, s.Name); policy != nil {
		if r.Policy = summarizePolicy(policy); r.Policy.Active == metav1.ConditionFalse {
			r.remark(reasonPolicyInactive, "its MachineRolloutPolicy does nothing: "+cmp.Or(r.Policy.Message, r.Policy.Reason))
		}
	}
	r.NextStep = snap.nextStep(r, s)
}

func (r *SetReport) judgeRollout() {
	switch message := "its rollout is " + r.Rollout.Describe(); {
	case !r.Rollout.Active:
	case r.Rollout.Stalled():
		r.unsettle(reasonRolloutStalled, message)
	case r.Rollout.Reason == bridgev1.OutsideWindowReason:
		// The next window may be days away, and nothing is wrong meanwhile.
		r.remark(reasonRollingOut, message)
	default:
		r.unsettle(reasonRollingOut, message)
	}
}

// nextStep says what to do about the machines that are out of date, or is empty.
func (snap *Snapshot) nextStep(r *SetReport, s *Subject) string {
	start := "'oc capi rollout start " + r.Name + "'"
	switch {
	case len(r.Outdated) == 0:
		return ""
	case len(r.FailedChecks()) > 0:
		return "Keep them until the checks pass, since no replacement could be made."
	case !snap.rolloutsKnown || r.Rollout != nil && r.Rollout.Active:
		return ""
	case r.Rollout != nil && !slices.ContainsFunc(r.Outdated, func(name string) bool { return !slices.Contains(r.Rollout.Skipped, name) }):
		return "The last rollout left them, since they are marked not to be disturbed."
	case s.Phase() == bridgev1.PhaseMachineAPI && s.Object != nil:
		return "After 'oc capi migrate " + r.Name + "', " + start + " replaces them."
	case r.Authority != bridgev1.AuthorityClusterAPI || r.Policy != nil && r.Policy.Active == metav1.ConditionTrue:
		return ""
	}
	return start + " replaces them; with --dry-run it shows what differs."
}

// policyProblems names the policies that no row shows, such as one with a mistyped name.
func (snap *Snapshot) policyProblems() (out []Problem) {
	for i := range snap.policies.Items {
		policy := &snap.policies.Items[i]
		if p := summarizePolicy(policy); p.Reason == bridgev1.NoSuchSetReason {
			out = append(out, Problem{p.Reason, fmt.Sprintf("MachineRolloutPolicy %s does nothing: %s", policy.Name, cmp.Or(p.Message, "no set or pool has its name"))})
		}
	}
	return out
}

// NeedHelp returns a problem for the sets whose checks fail, and one for those whose rollout is stalled. Their reports say why.
func NeedHelp(reports []SetReport) (out []Problem) {
	var failing, stalled []string
	for _, r := range reports {
		if len(r.FailedChecks()) > 0 {
			failing = append(failing, r.Title())
		}
		if r.Rollout.Stalled() {
			stalled = append(stalled, r.Title())
		}
	}
	if len(failing) > 0 {
		out = append(out, Problem{bridgev1.ChecksFailedReason, "new machines would fail in " + summary.Join(failing, ", ")})
	}
	if len(stalled) > 0 {
		out = append(out, Problem{reasonRolloutStalled, "the rollout is stalled in " + summary.Join(stalled, ", ")})
	}
	return out
}
