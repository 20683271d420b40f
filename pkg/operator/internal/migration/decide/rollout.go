package decide

import (
	"cmp"
	"slices"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/internal/rollout"
	"github.com/capibridge/capibridge/pkg/internal/vmspec"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// Rolling says whether a rollout of the set is under way.
func Rolling(s *snapshot.Snapshot) bool {
	return rollout.Active(s.Rollout, s.Deployment) && Cancellation(s).Phase == ""
}

// Cancellation says why the set's rollout cannot go on, or is zero.
func Cancellation(s *snapshot.Snapshot) (none rollout.State) {
	cancelled := func(reason, message string) rollout.State {
		return rollout.State{Phase: bridgev1.RolloutCancelled, Reason: reason, Message: message}
	}
	switch r := s.Rollout; {
	case r == nil || r.Status.Phase.Final() || marks.Deleting(r):
		return none
	case s.Handover.Spec.Target != bridgev1.AuthorityClusterAPI:
		return cancelled(bridgev1.NotMigratedReason, "the set is on the Machine API, or on its way back, and only Cluster API can roll it")
	case !rollout.Active(r, s.Deployment):
		return cancelled(bridgev1.RestoredReason, "it was not made for this MachineDeployment, as after a restore: start another with oc capi rollout start")
	case r.Spec.Automatic && s.RolloutPolicy == nil:
		return cancelled(bridgev1.PolicyRemovedReason, "the set has no MachineRolloutPolicy any more")
	default:
		return none
	}
}

// Surging says whether the set may have machines that a rollout added.
func Surging(s *snapshot.Snapshot) bool {
	set := s.CAPISet()
	return set != nil && marks.Has(set, names.SurgeAnnotation)
}

// dropsSurge says whether those must go now. A rollback or a repair hands the set on with its replicas alone.
func dropsSurge(s *snapshot.Snapshot) bool {
	return Surging(s) && s.Phase() != bridgev1.PhaseClusterAPI && s.Phase() != bridgev1.PhaseDetaching
}

// Surge is how many machines a set with a MachineDeployment is to have beyond its replicas.
func Surge(s *snapshot.Snapshot) int {
	if dropsSurge(s) {
		return 0
	}
	return int(rollout.Surge(s.CAPISet(), int32(Replicas(s))))
}

// Named says whether the rollout is to replace a machine whatever it was made from.
func Named(s *snapshot.Snapshot, m *inventory.Machine) bool {
	return Rolling(s) && slices.Contains(s.Rollout.Spec.Machines, m.Name)
}

func differs(s *snapshot.Snapshot, m *inventory.Machine) bool {
	return s.Template != nil && rollout.Outdated(m, vmspec.Settings{Machine: s.Deployment.Spec.Template.Spec, VM: s.Template.Spec.Template.Spec})
}

// KeepsItsPlace says whether a machine that is being deleted is replaced only once its VM
// is gone. So a rollout's VMs never outnumber the surge, and a GPU is free for the next.
func KeepsItsPlace(s *snapshot.Snapshot, m *inventory.Machine) bool {
	return Rolling(s) && (differs(s, m) || Named(s, m))
}

// Standing sorts a set's machines by what a rollout has to do with them.
type Standing struct {
	rollout.Pace
	Replicas int
	// Old are still to be replaced, in that order, and Leaving are on their way out. Current need no replacing, and Skipped may get none.
	Old, Leaving, Current, Skipped []*inventory.Machine
	// Differs says whether any of them was made from another template.
	Differs bool
	// idle says why a living machine is out of service.
	idle map[*inventory.Machine]string
	// failure says which replacements have failed, if any has.
	failure string
}

// StandingOf is for a set with a MachineDeployment, whether or not it is being rolled.
func StandingOf(s *snapshot.Snapshot) Standing {
	var request *bridgev1.MachineRollout
	if Rolling(s) {
		request = s.Rollout
	}
	st := Standing{Replicas: Replicas(s), idle: map[*inventory.Machine]string{}}
	st.Pace = rollout.PaceOf(request, s.RolloutPolicy, s.Deployment, st.Replicas)
	for _, m := range s.Machines {
		outdated := differs(s, m)
		due := outdated || Named(s, m)
		st.Differs = st.Differs || outdated
		switch {
		case m.Deleting() && (due || m.Infra == nil):
			st.Leaving = append(st.Leaving, m)
		case !m.Living():
		case !due:
			st.Current = append(st.Current, m)
		case rollout.Protected(m):
			st.Skipped = append(st.Skipped, m)
		default:
			st.Old = append(st.Old, m)
		}
		if why := rollout.OutOfService(m, st.MinReady, s.Now); why != "" && m.Living() {
			st.idle[m] = why
		}
	}
	if request != nil {
		st.failure = failedReplacement(s, st)
	}
	slices.SortFunc(st.Old, func(a, b *inventory.Machine) int {
		return cmp.Or(st.idleFirst(a, b), inventory.First(a, b, (*inventory.Machine).MarkedForDeletion), a.Created().Compare(b.Created()), cmp.Compare(a.Name, b.Name))
	})
	return st
}

func (st Standing) isIdle(m *inventory.Machine) bool { return st.idle[m] != "" }

// idleFirst orders machines that are out of service before the others, and among them by what there is to lose.
func (st Standing) idleFirst(a, b *inventory.Machine) int {
	if st.isIdle(a) && st.isIdle(b) {
		return inventory.LeastToLose(a, b)
	}
	return inventory.First(a, b, st.isIdle)
}

// InService counts those of some machines that can take pods.
func (st Standing) InService(machines []*inventory.Machine) (n int) {
	for _, m := range machines {
		if !st.isIdle(m) {
			n++
		}
	}
	return n
}

// Takeable returns the old machines that the budget lets go now. One that is out of service goes first, but
// waits for a replacement like any other, as it may come back. Once a replacement has failed, no other goes.
func (st Standing) Takeable() []*inventory.Machine {
	unavailable := st.Unavailable
	if st.InService(st.Current) == 0 {
		// Nothing shows yet that the template makes a working machine, so as little as possible is staked on it.
		unavailable = min(unavailable, 1-min(st.Surge, 1))
	}
	spare := len(st.Old) + st.InService(st.Current) + st.InService(st.Skipped) - (st.Replicas - unavailable)
	if st.failure != "" {
		spare = min(spare, len(st.Old)-st.InService(st.Old))
	}
	return st.Old[:max(0, min(spare, len(st.Old)))]
}

// surgeAfter is the surge that is needed once some old machines have gone. No more replacements are made than there are machines to replace.
func (st Standing) surgeAfter(taken []*inventory.Machine) int {
	return min(st.Surge, len(st.Old)-len(taken))
}

// scaleDownOrder is the order in which a set that is being rolled loses machines, before its delete policy is asked.
func (st Standing) scaleDownOrder() func(a, b *inventory.Machine) int {
	among := func(machines []*inventory.Machine) func(*inventory.Machine) bool {
		all := map[*inventory.Machine]bool{}
		for _, m := range machines {
			all[m] = true
		}
		return func(m *inventory.Machine) bool { return all[m] }
	}
	takeable, old := among(st.Takeable()), among(st.Old)
	return func(a, b *inventory.Machine) int {
		return cmp.Or(inventory.First(a, b, (*inventory.Machine).MarkedForDeletion), inventory.First(b, a, rollout.Protected),
			inventory.First(a, b, takeable), st.idleFirst(a, b), inventory.First(a, b, old))
	}
}
