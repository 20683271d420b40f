package doctor

import (
	"context"
	"slices"
	"time"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/internal/marks"
)

func (e *exam) checkMachines(ctx context.Context) {
	if !e.knowsMachines() {
		return
	}
	for _, s := range e.sets {
		for _, m := range s.members {
			e.checkMachine(ctx, s, m)
		}
	}
}

func (e *exam) checkMachine(ctx context.Context, s *set, m member) {
	at, waiting := s.placeOf(m.Machine), "it is waiting for "+m.report.WaitingFor
	switch reason := m.report.Reason; {
	case reason == paused.code && marks.ByAdmin(m.CAPI, clusterv1.PausedAnnotation):
		e.add(paused, at, waiting)
	case reason == paused.code, reason == objectMissing.code && s.Authority == bridgev1.AuthorityMigrating:
		// That is the handover at work.
	case m.Deleting():
		e.checkDeletion(s, m)
	case reason == copied.code || reason == objectMissing.code:
		if !e.blame(at.object, operatorNotRunning) {
			e.await(byCode(copied, objectMissing)[reason], at, waiting, m.Created(), moment)
		}
	case reason == machineFailed.code:
		e.add(machineFailed, at, waiting)
	case m.Infra != nil && e.explained[m.Infra.Name]:
	case m.report.VM == "":
		if !m.OnClusterAPI() || !e.blameInstallation(at.object) {
			e.await(vmNotReady, at, "it has no VM yet", m.Created(), slow)
		}
	default:
		e.checkNode(ctx, s, m)
	}
}

func (e *exam) checkDeletion(s *set, m member) {
	at, d := s.placeOf(m.Machine), byCode(draining, waitingForHook)[m.report.Reason]
	if m.OnClusterAPI() && e.blame("the deletion of "+at.object, coreNotRunning) {
		return
	}
	switch {
	case d == draining:
		d = d.with(d.fix, append(slices.Clone(d.commands), m.report.SkipDrain)...)
	case d != nil:
	case m.Infra != nil && e.explained[m.Infra.Name], m.OnClusterAPI() && e.blameInstallation("the deletion of "+at.object):
		return
	default:
		d = deleting
	}
	var since time.Time
	if m.TwinDeleting() {
		since = m.Twin.DeletionTimestamp.Time
	} else {
		since = m.CAPI.DeletionTimestamp.Time
	}
	e.await(d, at, "it is waiting for "+m.report.WaitingFor, since, slow)
}
