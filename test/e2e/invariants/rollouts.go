package invariants

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
)

// rollout is what has been seen of one MachineRollout.
type rollout struct {
	set    string
	active span
	// named are the machines that it was ever asked to replace. templateChanged makes it a cause for any other.
	named           []string
	templateChanged bool
}

// rollouts has the replacements that commands and policies have asked for.
type rollouts struct {
	byUID map[types.UID]*rollout
	// surges has each budget that a set's rollouts or its policy have ever had.
	surges map[string][]intstr.IntOrString
}

func newRollouts() rollouts {
	return rollouts{byUID: map[types.UID]*rollout{}, surges: map[string][]intstr.IntOrString{}}
}

func (r rollouts) onRollout(object *bridgev1.MachineRollout, gone bool) {
	seen := r.byUID[object.UID]
	if seen == nil {
		seen = &rollout{set: object.Name, active: span{from: revisionOf(object), until: never}}
		r.byUID[object.UID] = seen
	}
	if gone || object.Status.Phase.Final() {
		seen.active.until = min(seen.active.until, revisionOf(object))
	}
	seen.named = slices.Compact(slices.Sorted(slices.Values(append(seen.named, object.Spec.Machines...))))
	seen.templateChanged = seen.templateChanged || object.Status.TemplateChanged
	r.onPace(object.Name, object.Spec.RolloutPace)
}

func (r rollouts) onPace(set string, pace bridgev1.RolloutPace) {
	surge := intstr.ValueOrDefault(pace.MaxSurge, intstr.FromInt32(1))
	if !slices.Contains(r.surges[set], *surge) {
		r.surges[set] = append(r.surges[set], *surge)
	}
}

// replaced says whether a machine's deletion began during a rollout that had a reason to replace it.
func (r rollouts) replaced(m *machine) bool {
	for _, seen := range r.byUID {
		during := seen.active.from < m.deletingAt && m.deletingAt < seen.active.until
		if seen.set == m.set && during && (seen.templateChanged || slices.Contains(seen.named, m.name)) {
			return true
		}
	}
	return false
}

// surge is the most machines that a rollout may ever have added to a set of that size. A policy alone adds none.
func (r rollouts) surge(sets []string, replicas int32) (most int32) {
	for _, seen := range r.byUID {
		if !slices.Contains(sets, seen.set) {
			continue
		}
		for _, budget := range r.surges[seen.set] {
			scaled, _ := intstr.GetScaledValueFromIntOrPercent(&budget, int(replicas), true) // The schema lets in no other form.
			most = max(most, int32(scaled))
		}
	}
	return most
}
