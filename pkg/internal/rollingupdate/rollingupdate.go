// Package rollingupdate holds what core and the operator must agree on about a pool
// that core rolls by itself: which machines are to go, and whether they may. It is pure.
package rollingupdate

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/internal/packaging"
	"github.com/capibridge/capibridge/pkg/internal/rollout"
)

// Applies says whether a MachineDeployment is a RollingUpdate pool of the operator's own Cluster. Any other has upstream's meaning.
func Applies(deployment *clusterv1.MachineDeployment, cluster *clusterv1.Cluster) bool {
	return deployment.Namespace == names.MachineNamespace && cluster.Labels[packaging.ManagedByLabel] == packaging.ManagedBy &&
		deployment.Spec.Rollout.Strategy.Type != clusterv1.OnDeleteMachineDeploymentStrategyType &&
		deployment.Spec.Template.Spec.InfrastructureRef.Kind == infrav1.NutanixMachineTemplateKind && !marks.Deleting(deployment)
}

// Sets are a pool's MachineSets.
type Sets struct {
	// Current is the one that core scales up, or nil if it has yet to make that.
	Current *clusterv1.MachineSet
	Old     []*clusterv1.MachineSet
}

// SetsOf picks out the sets that a MachineDeployment has or will adopt, and sorts them as core does.
func SetsOf(deployment *clusterv1.MachineDeployment, all []clusterv1.MachineSet, now time.Time) (sets Sets) {
	selector, err := metav1.LabelSelectorAsSelector(&deployment.Spec.Selector)
	var own []*clusterv1.MachineSet
	for i := range all {
		set := &all[i]
		adoptable := err == nil && metav1.GetControllerOfNoCopy(set) == nil && selector.Matches(labels.Set(set.Labels))
		if adoptable || metav1.IsControlledBy(set, deployment) {
			own = append(own, set)
		}
	}
	slices.SortFunc(own, func(a, b *clusterv1.MachineSet) int {
		return cmp.Or(cmp.Compare(Replicas(b), Replicas(a)), a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})
	after := deployment.Spec.Rollout.After
	for _, set := range own {
		expired := !now.Before(after.Time) && set.CreationTimestamp.Before(&after)
		if sets.Current == nil && !expired && equality.Semantic.DeepEqual(revision(&set.Spec.Template.Spec), revision(&deployment.Spec.Template.Spec)) {
			sets.Current = set
		} else {
			sets.Old = append(sets.Old, set)
		}
	}
	return sets
}

// revision has the fields that core cannot change in place.
func revision(spec *clusterv1.MachineSpec) clusterv1.MachineSpec {
	return clusterv1.MachineSpec{InfrastructureRef: spec.InfrastructureRef, Bootstrap: spec.Bootstrap, FailureDomain: spec.FailureDomain, Version: spec.Version}
}

// Replicas adds up what sets ask for. A nil set asks for none.
func Replicas(sets ...*clusterv1.MachineSet) (total int32) {
	for _, set := range sets {
		if set != nil {
			total += ptr.Deref(set.Spec.Replicas, 0)
		}
	}
	return total
}

// Kept has the machines that a rollout leaves in each old set, by the set's name.
type Kept map[string][]*inventory.Machine

// KeptOf picks out the machines that are not to be disturbed, as far as the pool and their sets ask for that many.
func KeptOf(deployment *clusterv1.MachineDeployment, sets Sets, machines []*inventory.Machine) Kept {
	machines = slices.SortedFunc(slices.Values(machines), func(a, b *inventory.Machine) int { return cmp.Compare(a.Name, b.Name) })
	kept, room := Kept{}, ptr.Deref(deployment.Spec.Replicas, 0)
	for _, set := range sets.Old {
		for _, m := range machines {
			if room > 0 && len(kept[set.Name]) < int(Replicas(set)) && InSet(m, set) && !m.Deleting() && rollout.Protected(m) {
				kept[set.Name], room = append(kept[set.Name], m), room-1
			}
		}
	}
	return kept
}

// All returns the machines of every set.
func (k Kept) All() []*inventory.Machine { return slices.Concat(slices.Collect(maps.Values(k))...) }

// InSet says whether a machine is one of a set's. The set may be nil.
func InSet(m *inventory.Machine, set *clusterv1.MachineSet) bool {
	return set != nil && m.CAPI != nil && cmp.Or(marks.Controller(m.CAPI, "MachineSet"), m.CAPI.Labels[clusterv1.MachineSetNameLabel]) == set.Name
}

// Due says whether core has any more machines to take from the old sets. Only that needs a clearance.
func Due(sets Sets, kept Kept) bool { return int(Replicas(sets.Old...)) > len(kept.All()) }
