package decide

import (
	"cmp"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// Victims returns the machines that a pending scale-down must take, by the twins and the MachineSet as they are
// now. Core follows the same order, but may see the new count before an edit of the policy.
func Victims(s *snapshot.Snapshot) []*inventory.Machine {
	if s.Deployment == nil {
		return nil
	}
	// The machines that go with a surge are marked before it is lowered.
	surge := 0
	if Surge(s) > 0 && Rolling(s) {
		st := StandingOf(s)
		surge = min(Surge(s), st.surgeAfter(st.Takeable()))
	}
	return victimsAt(s, surge)
}

// ScaledAway returns the machines whose twins go as soon as a lowering of the MachineSet's replicas has been passed on.
// Until they do, the Machine API keeps trying the fence. Where anything but that scaling is afoot, the twins follow their Machines.
func ScaledAway(s *snapshot.Snapshot) []*inventory.Machine {
	set := s.CAPISet()
	if s.MAPISet == nil || s.Deployment == nil || set == nil || s.Cluster == nil || s.Phase() != bridgev1.PhaseClusterAPI {
		return nil
	}
	counts := CountsOf(s)
	want, winner := counts.Agree()
	lowered := want == counts.MAPI && want < counts.CAPI && winner == ""
	paused := annotations.IsPaused(s.Cluster, s.Deployment) || annotations.HasPaused(set) || ptr.Deref(s.Deployment.Spec.Paused, false)
	// Otherwise core may be choosing for an earlier scale-down.
	atRest := ptr.Deref(set.Spec.Replicas, 0) == counts.CAPI && set.Status.ObservedGeneration == set.Generation
	if !lowered || !atRest || paused || s.Restoring() || Rolling(s) || Surging(s) || Cascade(s) != "" || HasUnaskedSurplus(s) {
		return nil
	}
	away := Victims(s)
	if want == 0 {
		away = inSet(s)
	}
	return slices.DeleteFunc(away, func(m *inventory.Machine) bool { return m.Twin == nil || !metav1.IsControlledBy(m.CAPI, set) })
}

// MarkedFor says whether core would take the right machines, and no others, if the set had a given surge.
func MarkedFor(s *snapshot.Snapshot, surge int) bool {
	victims := victimsAt(s, surge)
	return len(victims) == 0 || !slices.ContainsFunc(inSet(s), func(m *inventory.Machine) bool {
		return slices.Contains(victims, m) != marks.Has(m.CAPI, clusterv1.DeleteMachineAnnotation) && !m.MarkedForDeletion()
	})
}

func victimsAt(s *snapshot.Snapshot, surge int) []*inventory.Machine {
	wanted := Replicas(s) + surge
	if wanted == 0 || len(s.Living()) <= wanted {
		return nil // There is nothing to choose.
	}
	first, policy := func(_, _ *inventory.Machine) int { return 0 }, string(s.Deployment.Spec.Deletion.Order)
	switch {
	case Rolling(s):
		st := StandingOf(s)
		order := st.scaleDownOrder()
		if first = order; Surging(s) && len(st.Old) == 0 {
			// With nothing left to replace, the surge must not cost a machine that was there before it.
			first = func(a, b *inventory.Machine) int { return cmp.Or(order(a, b), inventory.LeastToLose(a, b)) }
		}
	case Surging(s):
		first = surgeFirst
	case s.MAPISet == nil:
		return nil // The policy is core's.
	}
	if s.MAPISet != nil {
		policy = s.MAPISet.Spec.DeletePolicy
	}
	unasked := unaskedSurplus(s)
	candidates := slices.DeleteFunc(inSet(s), func(m *inventory.Machine) bool { return slices.Contains(unasked, m) })
	slices.SortFunc(candidates, func(a, b *inventory.Machine) int { return cmp.Or(first(a, b), inventory.ByDeletePolicy(a, b, policy)) })
	return candidates[:max(0, len(candidates)-wanted)]
}

// surgeFirst is the order in which a set loses what an unfinished rollout has added.
func surgeFirst(a, b *inventory.Machine) int {
	return cmp.Or(inventory.First(a, b, (*inventory.Machine).MarkedForDeletion), inventory.LeastToLose(a, b))
}

// inSet returns the living machines that Cluster API has a Machine for.
func inSet(s *snapshot.Snapshot) []*inventory.Machine {
	return slices.DeleteFunc(s.Living(), func(m *inventory.Machine) bool { return !m.OnClusterAPI() || m.CAPI == nil })
}

// unaskedSurplus returns the machines of a set that no lowering of its replicas accounts for.
func unaskedSurplus(s *snapshot.Snapshot) []*inventory.Machine {
	if s.Deployment == nil {
		return nil
	}
	machines := slices.DeleteFunc(s.Living(), (*inventory.Machine).OnMachineAPI)
	if dropsSurge(s) {
		slices.SortFunc(machines, surgeFirst)
		return machines[:max(0, len(machines)-Replicas(s))]
	}
	accounted := max(int32(Replicas(s)), ptr.Deref(CountsOf(s).Synced, 0)) + int32(Surge(s))
	if set := s.CAPISet(); set != nil {
		accounted = max(accounted, ptr.Deref(set.Spec.Replicas, 0))
		if set.Status.ObservedGeneration != set.Generation {
			if !marks.Has(set, clusterv1.PausedAnnotation) {
				return nil // Core is scaling it, from a count that is not known any more.
			}
			accounted = max(accounted, ptr.Deref(set.Status.Replicas, 0))
		}
	}
	slices.SortFunc(machines, inventory.LeastToLose)
	return machines[:max(0, len(machines)-int(accounted))]
}

// SurplusToDelete returns the unasked surplus that must go before the set is handed to
// either API, which would take it by the delete policy. While core runs the set, it sees to this itself.
func SurplusToDelete(s *snapshot.Snapshot) (surplus []*inventory.Machine) {
	set, living := s.CAPISet(), s.Living()
	rollingBack := s.Phase() == bridgev1.PhasePausing || s.Phase() == bridgev1.PhaseReturning
	// Each VM should have been looked for, or one that is gone could keep the place of one that is booting. A rollback cannot wait for Prism.
	unknown := func(m *inventory.Machine) bool {
		return m.OnClusterAPI() && (m.CAPI == nil || Unconfirmed(m) && !m.Failed())
	}
	releasing := s.Phase() == bridgev1.PhaseReleasing && !slices.ContainsFunc(living, unknown)
	stopped := set == nil || marks.Has(set, clusterv1.PausedAnnotation)
	if (releasing || s.Phase() == bridgev1.PhasePausing) && stopped && !s.Restoring() {
		surplus = unaskedSurplus(s)
	}
	for _, m := range living {
		// The provider will never give this one a VM, and a rollback would wait for that.
		refused := m.Readiness().Reason == infrav1.SurplusReason && !m.MayHaveVM()
		if rollingBack && refused && !slices.Contains(surplus, m) {
			surplus = append(surplus, m)
		}
	}
	return surplus
}

// HasUnaskedSurplus says whether a set has more machines than any scale-down accounts for.
func HasUnaskedSurplus(s *snapshot.Snapshot) bool { return len(unaskedSurplus(s)) > 0 }
