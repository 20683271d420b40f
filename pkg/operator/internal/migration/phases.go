package migration

import (
	"context"
	"slices"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/internal/handover"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/authority"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/cause"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/machinesync"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/preflight"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/protocol"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/rollouts"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/setsync"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// kind is the work for one kind of subject.
type kind struct {
	// phases lists the steps of each phase. A phase is done when all of them are.
	phases map[bridgev1.Phase][]scope.Step
	// whileMissing is what to do while the Machine API object is gone, and its machines are not.
	whileMissing scope.Step
}

var kinds = map[string]kind{
	// A pool is a set with no MachineSet, and each step does without that.
	bridgev1.SubjectMachineSet: {
		whileMissing: authority.AwaitMAPISet,
		phases: map[bridgev1.Phase][]scope.Step{
			bridgev1.PhaseMachineAPI: {authority.ResumeUnasked, machinesync.ClearMarks, setsync.Preview, preflight.Run, preflight.Admit},
			bridgev1.PhaseFencing:    {machinesync.SyncAll, authority.ProveFence, authority.StopMAPISet, authority.SettleMachineAPI},
			bridgev1.PhaseAdopting: {
				authority.AttachFirst, machinesync.SyncAll, setsync.EnsureDeployment, authority.StopClusterAPI, authority.BuildSet,
				authority.AdoptMachines, authority.DiscardOtherSets, authority.Verify,
			},
			bridgev1.PhaseReleasing: {
				authority.Repair, machinesync.SyncAll, authority.ReleaseMachines, authority.ReleaseSet, authority.ReleaseDeployment,
				protocol.SetSubject(protocol.ClusterAPI),
			},
			bridgev1.PhaseClusterAPI: {
				machinesync.SyncAll, authority.Repair, protocol.SetSubject(protocol.ClusterAPI),
				setsync.FollowNodeSettings, setsync.SyncTemplate, setsync.SyncReplicas, preflight.Monitor,
				rollouts.Advance, setsync.Prune, authority.StartDetach, authority.Attach,
			},
			bridgev1.PhasePausing: {
				machinesync.SyncAll, authority.WithdrawDetach, authority.StopClusterAPI, setsync.TakeLastEdits, setsync.SyncReplicas,
				protocol.SetSubject(protocol.Migrating), authority.SettleClusterAPI,
			},
			bridgev1.PhaseReturning: {machinesync.SyncAll, authority.ReturnMachines, authority.DiscardSets(cause.OnMachineAPI), setsync.SyncReplicas},
			bridgev1.PhaseUnfencing: {
				authority.ProveNoFence, setsync.SyncReplicas, setsync.ForgetPool, authority.ResetTemplateAuthority, protocol.SetSubject(protocol.MachineAPI),
			},
			bridgev1.PhaseDetaching: {authority.MakeSetStandalone, authority.RemoveMachineAPIObjects, authority.BecomePool},
		},
	},
	bridgev1.SubjectMachine: {
		whileMissing: authority.OutliveTwin,
		phases: map[bridgev1.Phase][]scope.Step{
			bridgev1.PhaseMachineAPI: {authority.ResumeUnasked, machinesync.ClearMarks, preflight.Run, preflight.Admit},
			bridgev1.PhaseFencing:    {machinesync.SyncAll, authority.ProveFence, authority.SettleMachineAPI},
			bridgev1.PhaseAdopting:   {machinesync.SyncAll, authority.AdoptMachines, authority.Verify},
			bridgev1.PhaseReleasing:  {authority.Repair, machinesync.SyncAll, authority.ReleaseMachines},
			bridgev1.PhaseClusterAPI: {machinesync.SyncAll, authority.Repair, setsync.Prune, authority.StartDetach},
			bridgev1.PhasePausing:    {machinesync.SyncAll, authority.WithdrawDetach, authority.SettleClusterAPI},
			bridgev1.PhaseReturning:  {machinesync.SyncAll, authority.ReturnMachines},
			bridgev1.PhaseUnfencing:  {authority.ProveNoFence, protocol.SetSubject(protocol.MachineAPI)},
			bridgev1.PhaseDetaching:  {authority.MakeMachineStandalone, authority.RemoveMachineAPIObjects, authority.RemoveMarks},
		},
	},
}

// steps lists the work of one pass over a subject that has a Handover.
func steps(s *snapshot.Snapshot) []scope.Step {
	k := kinds[s.ID.Kind]
	switch decide.CourseOf(s) {
	case decide.Retire:
		return []scope.Step{machinesync.SyncAll, authority.Retire}
	case decide.EscapeCascade:
		return []scope.Step{authority.EscapeCascade}
	case decide.TearDown:
		return []scope.Step{machinesync.SyncAll, authority.TearDown}
	case decide.AwaitSubject:
		return []scope.Step{machinesync.SyncAll, k.whileMissing}
	case decide.FollowSetDeletion:
		return []scope.Step{machinesync.SyncAll, authority.FollowSetDeletion}
	case decide.StandAside:
		return []scope.Step{authority.StandAside}
	case decide.LeaveToCore:
		return []scope.Step{authority.LeaveToCore}
	default:
		return slices.Concat([]scope.Step{authority.RecordRequest, rollouts.Cancel}, k.phases[s.Phase()], []scope.Step{advance})
	}
}

// advance leaves a phase whose work is done.
func advance(ctx context.Context, s *scope.Scope) error {
	if next := handover.After(s.Phase(), s.Handover.Spec.Target); next != s.Phase() {
		return s.Enter(ctx, next)
	}
	return nil
}
