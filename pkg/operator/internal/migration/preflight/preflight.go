// Package preflight finds out whether an unmigrated subject could move, and holds a request until it can.
// After a migration, and for a pool, it goes on asking whether a new machine could be made.
package preflight

import (
	"cmp"
	"context"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/setsync"
)

// The names of the bridge's own checks. The provider's come with its answer.
const (
	componentsCheck   = "Components"
	conversionCheck   = "Conversion"
	machinesCheck     = "Machines"
	secretsCheck      = "Secrets"
	healthChecksCheck = "HealthChecks"
	policyCheck       = "RolloutPolicy"
)

// Temporary is an error whose cause should go with no help, so that a request waits instead of failing.
type Temporary interface {
	error
	Temporary() bool
}

// Run makes every check.
func Run(ctx context.Context, s *scope.Scope) error {
	s.Checks = components(s.Snapshot, s.Ready(ctx))
	desired, findings := conversion(s.Snapshot)
	s.Checks = slices.Concat(s.Checks, findings, machines(s.Snapshot), healthChecks(s.Snapshot), rolloutPolicy(s.Snapshot))
	if desired == nil {
		return nil
	}
	for _, check := range []func(context.Context, *scope.Scope, *convert.Set) ([]bridgev1.Check, error){secrets, prism} {
		findings, err := check(ctx, s, desired)
		if err != nil {
			return err
		}
		s.Checks = append(s.Checks, findings...)
	}
	return setsync.Prune(ctx, s)
}

// Admit lets a requested migration start. It waits for machines that are being made or
// deleted, because behind the fence the set could not scale for as long as one was stuck.
func Admit(_ context.Context, s *scope.Scope) error {
	if s.Handover.Spec.Target != bridgev1.AuthorityClusterAPI {
		return nil
	}
	return cmp.Or(outcome.WaitForEach(bridgev1.BlockedReason, Findings(s.Checks, bridgev1.CheckFailed)),
		outcome.WaitForEach(bridgev1.ChecksPendingReason, Findings(s.Checks, bridgev1.CheckPending)))
}

// Findings returns the messages of the checks that have a result.
func Findings(checks []bridgev1.Check, result bridgev1.CheckResult) (messages []string) {
	for _, c := range checks {
		if c.Result == result {
			messages = append(messages, c.Message)
		}
	}
	return messages
}

// Verdict is false if a check has failed, and unknown if one is pending.
func Verdict(checks []bridgev1.Check) metav1.ConditionStatus {
	switch {
	case len(Findings(checks, bridgev1.CheckFailed)) > 0:
		return metav1.ConditionFalse
	case Pending(checks):
		return metav1.ConditionUnknown
	default:
		return metav1.ConditionTrue
	}
}

// report collects the findings of one check.
type report struct {
	name     string
	findings []bridgev1.Check
}

func (r *report) add(result bridgev1.CheckResult, message, fix string) {
	r.findings = append(r.findings, bridgev1.Check{Name: r.name, Result: result, Message: message, Fix: fix})
}

// orPassed returns the findings, or a pass if there are none.
func (r *report) orPassed(message string) []bridgev1.Check {
	if len(r.findings) == 0 {
		r.add(bridgev1.CheckPassed, message, "")
	}
	return r.findings
}
