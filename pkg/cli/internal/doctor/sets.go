package doctor

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/output"
	"github.com/capibridge/capibridge/pkg/internal/summary"
)

// checkOwners finds what keeps a whole set from making machines.
func (e *exam) checkOwners(context.Context) {
	for _, p := range e.snap.Problems() {
		if d := byCode(nameClash, wrongNamespace)[p.Reason]; d != nil {
			e.add(d, place{}, p.Message)
		}
	}
	for _, s := range e.sets {
		switch d := byCode(paused, clusterMissing, templateMissing, machineSetMissing, objectMissing)[s.Reason]; {
		case d == nil || s.speaksOfMachine():
		case d == templateMissing && !e.reader.knows(names.MachineNamespace, &infrav1.NutanixMachineTemplateList{}):
		case d == clusterMissing && (!e.reader.knows(names.MachineNamespace, &clusterv1.ClusterList{}) || e.blame(s.Title(), clusterNotReady, operatorNotRunning)):
		case d == objectMissing && !slices.ContainsFunc(s.members, member.Living):
			// A pool has been deleted, and its Handover is about to be.
		default:
			e.add(d, s.place(), s.Message)
		}
		if c := s.subject.Condition(bridgev1.SynchronizedCondition); c.Reason == conversionFailed.code && s.Phase.Fenced() && !e.down(operatorNotRunning) {
			e.add(conversionFailed, s.place(), c.Message)
		}
	}
}

// speaksOfMachine says that the set's reason is only that of one of its machines.
func (s *set) speaksOfMachine() bool {
	return slices.ContainsFunc(s.members, func(m member) bool { return strings.HasPrefix(s.Message, m.Name+" is waiting for ") })
}

// checkSets comes after the machines, which a set may only be waiting for.
func (e *exam) checkSets(ctx context.Context) {
	for _, s := range e.sets {
		if !e.down(operatorNotRunning) {
			e.checkHandover(s)
			e.checkSync(s)
		}
		if e.knowsMachines() {
			e.checkSize(ctx, s)
		}
		if s.Reason == notAutoscaled.code {
			e.add(notAutoscaled, s.place(), s.Message)
		}
	}
}

func (e *exam) checkHandover(s *set) {
	c, effect := s.subject.Condition(bridgev1.ProgressingCondition), "the handover of "+s.Title()
	switch migratable := s.subject.Condition(bridgev1.MigratableCondition); {
	case c.Reason == bridgev1.BlockedReason:
		if !e.blame(effect, conflicts...) && !e.blameInstallation(effect) {
			e.add(requestBlocked, s.place(), "its request has not started: "+c.Message)
		}
	case c.Status == metav1.ConditionTrue:
		// checkSync reports a failed write.
		if c.Reason == bridgev1.SyncFailedReason || e.blameInstallation(effect) || e.blameSet(effect, s) {
			return
		}
		usual := 2 * prompt
		if c.Reason == "WaitingForMachines" || c.Reason == "Deleting" {
			usual = verySlow
		}
		if strings.Contains(e.condition(bridgev1.DegradedCondition).Message, "/"+s.subject.Name+" is stuck") {
			usual = 0
		}
		cause := fmt.Sprintf("its handover is in phase %s (%s): %s", s.Phase, c.Reason, c.Message)
		e.await(cmp.Or(handoverFixes[c.Reason], handoverStuck), s.place(), cause, c.LastTransitionTime.Time, usual)
	case migratable.Status == metav1.ConditionFalse:
		if effect = "a migration of " + s.Title(); !e.blame(effect, conflicts...) && !e.blameInstallation(effect) {
			e.add(notMigratable, s.place(), migratable.Message)
		}
	}
}

func (e *exam) checkSync(s *set) {
	c, moving := s.subject.Condition(bridgev1.SynchronizedCondition), s.subject.Condition(bridgev1.ProgressingCondition)
	if moving.Reason == bridgev1.SyncFailedReason {
		c = moving
	}
	switch effect := "keeping " + s.Title() + " in step"; {
	case c.Reason == bridgev1.SyncFailedReason:
		if !e.blameSet(effect, s, templateMissing, objectMissing, copied, clusterMissing) && !e.blame(effect, coreNotRunning, operandUnavailable) {
			e.await(setSyncFailed, s.place(), c.Message, c.LastTransitionTime.Time, moment)
		}
	case c.Reason == bridgev1.MachineSetMissingReason:
		if !e.blameSet(s.Title(), s, machineSetMissing, objectMissing) {
			e.add(machineSetMissing, s.place(), c.Message)
		}
	case s.Reason == bridgev1.SyncingReason && moving.Status != metav1.ConditionTrue && e.snap.Fleet.Installed && !e.idle():
		since := s.edited
		if c.Status == metav1.ConditionFalse {
			since = c.LastTransitionTime.Time
		}
		if !e.blameInstallation(effect) && !e.blameSet(effect, s) {
			e.await(syncing, s.place(), s.Message, since, prompt)
		}
	}
}

// checkSize finds a set that does not get the machines that it asks for, for no reason that has been found.
func (e *exam) checkSize(ctx context.Context, s *set) {
	rolling := e.activeRollout(ctx, s) != nil
	if len(s.Outdated) > 0 && !rolling && s.Authority == bridgev1.AuthorityClusterAPI && s.Kind != bridgev1.SubjectMachine {
		e.add(outdated, s.place(), output.Plural(len(s.Outdated), "machine")+" made from an earlier template: "+summary.Join(s.Outdated, ", "))
	}
	surging := s.Current > s.Desired && (rolling || s.rollsByItself())
	if s.Current == s.Desired || surging || s.Reason == paused.code || s.Authority == bridgev1.AuthorityMigrating || s.Kind == bridgev1.SubjectMachine {
		return
	}
	effect := "scaling " + s.Title()
	if s.Authority == bridgev1.AuthorityClusterAPI && e.blameInstallation(effect) || e.blameSet(effect, s) {
		return
	}
	e.await(scaling, s.place(), fmt.Sprintf("it has %s, and asks for %d", output.Plural(int(s.Current), "machine"), s.Desired), s.lastActivity(), prompt)
}

// rollsByItself says that core is replacing the machines of a pool with the strategy RollingUpdate.
func (s *set) rollsByItself() bool {
	md := s.subject.Deployment
	return md != nil && md.Spec.Rollout.Strategy.Type == clusterv1.RollingUpdateMachineDeploymentStrategyType &&
		condition(md.Status.Conditions, clusterv1.RollingOutCondition).Status == metav1.ConditionTrue
}

// lastActivity is when the set was last edited, or last gained or began to lose a machine.
func (s *set) lastActivity() time.Time {
	last := s.edited
	for _, m := range s.members {
		last = latest(last, m.Created())
		if m.TwinDeleting() {
			last = latest(last, m.Twin.DeletionTimestamp.Time)
		}
		if m.CAPI != nil && m.CAPI.DeletionTimestamp != nil {
			last = latest(last, m.CAPI.DeletionTimestamp.Time)
		}
	}
	return last
}
