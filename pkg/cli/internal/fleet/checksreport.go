package fleet

import (
	"slices"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/prismhealth"
)

// checksOf says whether a MachineDeployment's next machine could be made. An operator of an earlier release has no checks.
func (snap *Snapshot) checksOf(s *Subject, md *clusterv1.MachineDeployment) []bridgev1.Check {
	template := md.Spec.Template.Spec.InfrastructureRef.Name
	if h := s.Handover; h != nil {
		switch {
		case s.Phase() != bridgev1.PhaseClusterAPI:
			return nil
		case len(h.Status.Checks) > 0 && (!s.Observed() || h.Status.TemplateName != "" && h.Status.TemplateName != template):
			return prismhealth.Unanswered("the operator has not checked its last change yet")
		}
		return h.Status.Checks
	}
	if preflight := named(snap.preflights.Items, md.Name); preflight != nil {
		return prismhealth.Answer(preflight, md, snap.template(template))
	}
	return nil
}

// FailedChecks are those that would keep a new machine from being made.
func (r SetReport) FailedChecks() []bridgev1.Check { return r.checksWith(bridgev1.CheckFailed) }

func (r SetReport) checksWith(result bridgev1.CheckResult) []bridgev1.Check {
	return slices.DeleteFunc(slices.Clone(r.Checks), func(c bridgev1.Check) bool { return c.Result != result })
}

// judgeFailedChecks names the first, since a want of access fails those after it too.
func (r *SetReport) judgeFailedChecks() {
	switch failed := r.FailedChecks(); {
	case len(failed) == 0:
	case failed[0].Name == infrav1.PreflightTemplate:
		r.unsettle(bridgev1.ChecksFailedReason, "its template is bad, so new machines would fail: "+failed[0].Message)
	default:
		r.unsettle(bridgev1.ChecksFailedReason, "new machines would fail: "+failed[0].Message)
	}
}

func (r *SetReport) judgePendingChecks() {
	if pending := r.checksWith(bridgev1.CheckPending); len(pending) > 0 {
		r.unsettle(bridgev1.ChecksPendingReason, pending[0].Message)
	}
}
