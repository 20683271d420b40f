package decide

import (
	"cmp"
	"slices"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// Victims returns the machines that a pending scale-down must take. Core's own order would
// go by the age of its Machines, and would put an unready machine before the oldest or newest.
func Victims(s *snapshot.Snapshot) []*inventory.Machine {
	if s.MAPISet == nil || s.Deployment == nil || Replicas(s) == 0 {
		return nil // The policy is core's, or there is nothing to choose.
	}
	unasked := unaskedSurplus(s)
	candidates := slices.DeleteFunc(inSet(s), func(m *inventory.Machine) bool { return slices.Contains(unasked, m) })
	policy := mapiv1beta1.MachineSetDeletePolicy(s.MAPISet.Spec.DeletePolicy)
	slices.SortFunc(candidates, func(a, b *inventory.Machine) int { return byDeletePolicy(a, b, policy) })
	return candidates[:max(0, len(candidates)-Replicas(s))]
}

// inSet returns the living machines that Cluster API has a Machine for.
func inSet(s *snapshot.Snapshot) []*inventory.Machine {
	return slices.DeleteFunc(s.Living(), func(m *inventory.Machine) bool { return !m.OnClusterAPI() || m.CAPI == nil })
}

// byDeletePolicy is the Machine API's order. Marked machines always go first, and those with no VM before any that works.
func byDeletePolicy(a, b *inventory.Machine, policy mapiv1beta1.MachineSetDeletePolicy) int {
	var byPolicy int
	switch policy {
	case mapiv1beta1.OldestMachineSetDeletePolicy:
		byPolicy = a.Created().Compare(b.Created())
	case mapiv1beta1.NewestMachineSetDeletePolicy:
		byPolicy = b.Created().Compare(a.Created())
	default:
		byPolicy = cmp.Or(first(a, b, lacksNode), first(a, b, notReady))
	}
	return cmp.Or(first(a, b, markedByAdmin), first(a, b, (*inventory.Machine).Failed), first(a, b, lacksVM), byPolicy, cmp.Compare(a.Name, b.Name))
}

// leastToLose orders machines with no VM first, then those with no Node, and then
// by the newest Node. A restore resets the age of a Machine, but not of its Node.
func leastToLose(a, b *inventory.Machine) int {
	joined := func(m *inventory.Machine) time.Time {
		if m.Node == nil {
			return time.Time{}
		}
		return m.Node.CreationTimestamp.Time
	}
	return cmp.Or(first(a, b, lacksVM), first(a, b, lacksNode), joined(b).Compare(joined(a)), b.Created().Compare(a.Created()), cmp.Compare(b.Name, a.Name))
}

func lacksVM(m *inventory.Machine) bool {
	return !m.MayHaveVM() || m.Readiness().Reason == infrav1.VMNotFoundReason
}

func lacksNode(m *inventory.Machine) bool { return m.Node == nil }

func notReady(m *inventory.Machine) bool {
	return m.Node == nil || !slices.ContainsFunc(m.Node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

func markedByAdmin(m *inventory.Machine) bool {
	return m.TwinMarkedForDeletion() || marks.ByAdmin(m.CAPI, clusterv1.DeleteMachineAnnotation)
}

// first orders a machine that passes a test before one that does not.
func first(a, b *inventory.Machine, test func(*inventory.Machine) bool) int {
	switch x, y := test(a), test(b); {
	case x == y:
		return 0
	case x:
		return -1
	default:
		return 1
	}
}

// unaskedSurplus returns the machines of a set that no lowering of its replicas accounts for.
func unaskedSurplus(s *snapshot.Snapshot) []*inventory.Machine {
	if s.Deployment == nil {
		return nil
	}
	accounted := max(int32(Replicas(s)), ptr.Deref(CountsOf(s).Synced, 0))
	if set := s.CAPISet(); set != nil {
		accounted = max(accounted, ptr.Deref(set.Spec.Replicas, 0))
		if set.Status.ObservedGeneration != set.Generation {
			if !marks.Has(set, clusterv1.PausedAnnotation) {
				return nil // Core is scaling it, from a count that is not known any more.
			}
			accounted = max(accounted, ptr.Deref(set.Status.Replicas, 0))
		}
	}
	machines := slices.DeleteFunc(s.Living(), (*inventory.Machine).OnMachineAPI)
	slices.SortFunc(machines, leastToLose)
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

// DueForAdoption returns the machines that may be adopted now. When the MachineDeployment
// itself is scaled down, core goes by the age of its own Machines, to the second. So
// where age matters they are made in the original order, in different seconds.
func DueForAdoption(s *snapshot.Snapshot) []*inventory.Machine {
	all := s.Machines
	byAge := []string{string(mapiv1beta1.OldestMachineSetDeletePolicy), string(mapiv1beta1.NewestMachineSetDeletePolicy)}
	next := slices.IndexFunc(all, func(m *inventory.Machine) bool { return m.CAPI == nil && m.Living() })
	if s.MAPISet == nil || !slices.Contains(byAge, s.MAPISet.Spec.DeletePolicy) || next < 0 {
		return all
	}
	born := all[next].Created()
	for _, m := range all[:next] {
		if m.CAPI != nil && m.Created().Before(born) && s.Now.Sub(m.CAPI.CreationTimestamp.Time) < time.Second {
			return all[:next]
		}
	}
	for next < len(all) && !all[next].Created().After(born) {
		next++
	}
	return all[:next]
}
