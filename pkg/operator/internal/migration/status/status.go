// Package status reports the outcome of a pass, on the Handover and on the MachineSet.
package status

import (
	"context"
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/vmspec"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/preflight"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/setsync"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// Report writes both statuses. result is how the pass ended.
func Report(ctx context.Context, s *scope.Scope, result error) error {
	synced := synchronized(s, result)
	// The set goes first. Writing to it wakes the Machine API after a rollback,
	// which a client that waits on the Handover may then rely on.
	if s.MAPISet != nil {
		if err := s.PatchStatus(ctx, s.MAPISet, func() { fillSetStatus(s.Snapshot, synced) }); err != nil {
			return err
		}
	}
	if s.Applicant != nil {
		if err := s.PatchStatus(ctx, s.Applicant, func() { SetSynchronized(s.Applicant, synced, s.Now) }); err != nil {
			return err
		}
	}
	h := s.Handover
	reversible, inapplicable := reversal(s.Snapshot)
	return s.PatchStatus(ctx, h, func() {
		h.Status.ObservedGeneration, h.Status.Authority = h.Generation, h.Spec.Phase.Authority()
		if o := s.Subject().Object(); o != nil {
			h.Status.SubjectGeneration = o.GetGeneration()
		}
		if s.Deployment != nil {
			h.Status.TemplateName = s.Deployment.Spec.Template.Spec.InfrastructureRef.Name
		}
		h.Status.Machines, h.Status.OutdatedMachines, h.Status.Checks = int32(len(s.Living())), outdated(s.Snapshot), s.Checks
		meta.RemoveStatusCondition(&h.Status.Conditions, inapplicable)
		for _, c := range []metav1.Condition{synced, migratable(s, result), progressing(s, result), reversible} {
			c.ObservedGeneration, c.Message, c.LastTransitionTime = h.Generation, clip(c.Message), metav1.NewTime(s.Now)
			meta.SetStatusCondition(&h.Status.Conditions, c)
		}
	})
}

// clip keeps a message within what a condition may hold.
func clip(message string) string {
	const most = 4000
	if runes := []rune(message); len(runes) > most {
		return string(runes[:most]) + "..."
	}
	return message
}

func synchronized(s *scope.Scope, result error) metav1.Condition {
	c := metav1.Condition{Type: bridgev1.SynchronizedCondition, Status: metav1.ConditionFalse, Reason: bridgev1.SyncFailedReason}
	wait, waiting := errors.AsType[*outcome.Wait](result)
	steady, faults := s.Phase() == bridgev1.PhaseClusterAPI, decide.Faults(s.Snapshot)
	switch {
	case s.ConversionErr != nil:
		c.Reason, c.Message = bridgev1.ConversionFailedReason, s.ConversionErr.Error()
		if steady {
			c.Message += "; the last template that converted stays in force"
		}
	case s.NameTaken:
		c.Message = setsync.NameTakenMessage(s.Snapshot)
	case len(faults) > 0:
		c.Message = outcome.Summarize(faults)
	case result != nil && !waiting:
		c.Message = result.Error()
	case lacksMAPISet(s.Snapshot):
		c.Reason, c.Message = bridgev1.MachineSetMissingReason, decide.MissingSetMessage(s.Snapshot)
	case len(s.Problems) > 0:
		c.Message = outcome.Summarize(s.Problems)
	case steady && len(s.Lost) > 0:
		c.Message = fmt.Sprintf("Node %s runs on a VM of this set that no Machine has any more: drain it, and delete it and its VM", s.Lost[0].Node.Name)
	case waiting && (steady || repairing(s.Handover)) && wait.Reason != bridgev1.BlockedReason:
		c.Reason, c.Message = bridgev1.SyncingReason, wait.Message
	default:
		c.Status, c.Reason, c.Message = metav1.ConditionTrue, bridgev1.AsExpectedReason, scope.PhaseMessages[s.Phase()]
	}
	return c
}

// repairing says whether a handover is under way that nobody has just asked for. It was
// last reported as done, or it has not been reported as synchronized since.
func repairing(h *bridgev1.Handover) bool {
	if h.Spec.Target != bridgev1.AuthorityClusterAPI || h.Spec.Phase == bridgev1.PhaseDetaching || h.Status.Authority == bridgev1.AuthorityMachineAPI {
		return false
	}
	return h.Status.Authority == bridgev1.AuthorityClusterAPI || !meta.IsStatusConditionTrue(h.Status.Conditions, bridgev1.SynchronizedCondition)
}

// lacksMAPISet says whether a set's MachineSet is gone, or a pool's MachineDeployment, and not on purpose.
func lacksMAPISet(s *snapshot.Snapshot) bool {
	if s.Standalone {
		return s.Deployment == nil && len(s.Living())+len(s.Lost) > 0
	}
	if s.ID.Kind != bridgev1.SubjectMachineSet || s.MAPISet != nil || s.Phase() == bridgev1.PhaseDetaching {
		return false
	}
	course := decide.CourseOf(s)
	return course == decide.AwaitSubject || course == decide.FollowPhase
}

func migratable(s *scope.Scope, result error) metav1.Condition {
	c := metav1.Condition{Type: bridgev1.MigratableCondition, Status: preflight.Verdict(s.Checks), Reason: bridgev1.AsExpectedReason}
	_, waiting := errors.AsType[*outcome.Wait](result)
	switch {
	case s.Phase() != bridgev1.PhaseMachineAPI:
		c.Status, c.Message = metav1.ConditionTrue, "it is on Cluster API, or on its way"
	case c.Status == metav1.ConditionFalse:
		c.Reason, c.Message = bridgev1.BlockedReason, outcome.Summarize(preflight.Findings(s.Checks, bridgev1.CheckFailed))
	case c.Status == metav1.ConditionUnknown:
		c.Reason, c.Message = bridgev1.ChecksPendingReason, outcome.Summarize(preflight.Findings(s.Checks, bridgev1.CheckPending))
	case result != nil && (!waiting || len(s.Checks) == 0):
		c.Status, c.Reason, c.Message = metav1.ConditionUnknown, bridgev1.ChecksPendingReason, result.Error()
	}
	return c
}

func progressing(s *scope.Scope, result error) metav1.Condition {
	c := metav1.Condition{Type: bridgev1.ProgressingCondition, Status: metav1.ConditionTrue}
	wait, waiting := errors.AsType[*outcome.Wait](result)
	asked := s.Phase() == bridgev1.PhaseClusterAPI && (decide.DetachAsked(s.Snapshot) || decide.AttachAsked(s.Snapshot))
	switch arrived := s.Phase().Authority() == s.Handover.Spec.Target && !asked; {
	case waiting && wait.Reason == bridgev1.BlockedReason:
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, wait.Reason, wait.Message
	case arrived || result == nil:
		c.Status, c.Reason, c.Message = metav1.ConditionFalse, bridgev1.AsExpectedReason, scope.PhaseMessages[s.Phase()]
	case waiting:
		c.Reason, c.Message = wait.Reason, wait.Message
	default:
		c.Reason, c.Message = bridgev1.SyncFailedReason, result.Error()
	}
	return c
}

// outdated names the machines that a template edit has left behind. Core cannot tell, because they share one set.
func outdated(s *snapshot.Snapshot) (found []string) {
	desired, err := s.LastGoodConversion()
	if err != nil {
		return nil
	}
	template := vmspec.Settings{Machine: desired.Deployment.Spec.Template.Spec, VM: desired.Template.Spec.Template.Spec}
	for _, m := range s.Living() {
		is := &convert.Pair{Machine: m.CAPI, NutanixMachine: m.Infra}
		if m.CAPI == nil || m.Infra == nil {
			if m.Twin == nil {
				continue
			}
			if is, err = convert.Machine(m.Twin, s.Options()); err != nil {
				found = append(found, m.Name)
				continue
			}
		}
		if vmspec.Outdated(vmspec.Settings{Machine: is.Machine.Spec, VM: is.NutanixMachine.Spec}, template) {
			found = append(found, m.Name)
		}
	}
	return found
}
