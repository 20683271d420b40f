package decide

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// Damage says how the Cluster API side differs from one set that holds every machine, or
// is empty. That follows a restore, a forced removal, or a late Machine of the Machine API.
// The bridge's pauses count as damage only in the steady state.
func Damage(s *snapshot.Snapshot) string {
	if s.ID.Kind == bridgev1.SubjectMachineSet {
		if damage := setDamage(s); damage != "" {
			return damage
		}
	}
	deletions := Deletions(s)
	for _, m := range s.Machines {
		if _, going := deletions[m]; !going {
			if damage := machineDamage(s, m); damage != "" {
				return fmt.Sprintf("Machine %s %s", m.Name, damage)
			}
		}
	}
	if lost := Recoverable(s); len(lost) > 0 {
		return fmt.Sprintf("only Node %s is left of Machine %s", lost[0].Node.Name, lost[0].Name)
	}
	return ""
}

func setDamage(s *snapshot.Snapshot) string {
	set := s.CAPISet()
	if other := slices.IndexFunc(s.Sets, func(other *clusterv1.MachineSet) bool { return other != set }); other >= 0 {
		second := s.Sets[other]
		return fmt.Sprintf("a second Cluster API MachineSet, %s, has to go, and has the finalizers %v", second.Name, second.Finalizers)
	}
	switch {
	case s.Deployment == nil:
		return "the MachineDeployment is missing"
	case set == nil || marks.Deleting(set):
		return "the Cluster API MachineSet is missing"
	case !metav1.IsControlledBy(set, s.Deployment), s.Deployment.Spec.Template.Annotations[names.ReleasedSetAnnotation] != string(set.UID):
		return "the Cluster API MachineSet is not the one that its MachineDeployment had"
	case set.Labels[names.HandoverLabel] != s.HandoverName(),
		!labels.SelectorFromValidatedSet(s.Deployment.Spec.Selector.MatchLabels).Matches(labels.Set(set.Labels)):
		return "the Cluster API MachineSet has lost a label"
	case marks.PausedByBridge(set) && s.Phase() == bridgev1.PhaseClusterAPI:
		return "the Cluster API MachineSet is still paused"
	}
	return ""
}

func machineDamage(s *snapshot.Snapshot, m *inventory.Machine) string {
	switch {
	case m.OnMachineAPI():
		if _, obstacle := Movable(s, m); obstacle == "" {
			return "is still on the Machine API"
		}
	case !m.OnClusterAPI():
		return "has left objects behind"
	case m.CAPI == nil:
		return "has no Cluster API Machine"
	case m.Infra == nil, ReplacesInfra(m):
		return "has no NutanixMachine"
	case Misplaced(s, m.CAPI):
		return "is not in its Cluster API MachineSet"
	case marks.PausedByBridge(m.CAPI) && s.Phase() == bridgev1.PhaseClusterAPI:
		return "is still paused"
	}
	return ""
}

// ReplacesInfra says whether a NutanixMachine has been deleted from under a machine
// that stays, and can be thrown away because another object knows the VM.
func ReplacesInfra(m *inventory.Machine) bool {
	if m.Infra == nil || !marks.Deleting(m.Infra) || m.Deleting() {
		return false
	}
	others := inventory.Machine{Twin: m.Twin, CAPI: m.CAPI}
	return !m.MayHaveVM() || others.ProviderID() != ""
}

// Misplaced says whether a Machine is anywhere but in the one set. One that is being deleted may be in none.
func Misplaced(s *snapshot.Snapshot, m *clusterv1.Machine) bool {
	set := s.CAPISet()
	leftItsSet := marks.Deleting(m) && marks.Controller(m, "MachineSet") == ""
	return set != nil && !metav1.IsControlledBy(m, set) && !leftItsSet
}
