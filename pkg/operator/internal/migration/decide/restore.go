package decide

import (
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// AwaitsRestoredMachines says whether a restored set lacks machines that may yet arrive, or
// be rebuilt from their Nodes. A rollback must wait, or the Machine API would replace them.
func AwaitsRestoredMachines(s *snapshot.Snapshot) bool {
	short := s.MAPISet != nil && int(ptr.Deref(s.MAPISet.Spec.Replicas, 1)) > len(s.Living())
	return s.Handover.Spec.Restored && short && (s.Restoring() || len(s.Lost) > 0)
}

// CameBackAsking says whether a MachineSet was restored with spec.authoritativeAPI at ClusterAPI, whatever that is now.
// The Machine API copies the field to an empty status, which the bridge has not written since.
func CameBackAsking(s *snapshot.Snapshot) bool {
	set := s.MAPISet
	return set != nil && set.Status.AuthoritativeAPI == mapiv1beta1.MachineAuthorityClusterAPI &&
		!slices.ContainsFunc(set.Status.Conditions, func(c mapiv1beta1.Condition) bool { return c.Type == bridgev1.SynchronizedCondition })
}

// RestoreIsOver says whether a restored subject has come to rest, with its Machine API object.
func RestoreIsOver(s *snapshot.Snapshot) bool {
	atRest := s.Phase() == bridgev1.PhaseMachineAPI || s.Phase() == bridgev1.PhaseClusterAPI && Damage(s) == ""
	return atRest && !s.Restoring() && (s.Standalone || s.Subject().Object() != nil)
}

// Recoverable returns the machines to rebuild from their Nodes alone, in place of making new
// ones. That is only while the set is paused, and no more than it asks for.
func Recoverable(s *snapshot.Snapshot) []*inventory.Machine {
	set := s.CAPISet()
	if set == nil || !marks.PausedByBridge(set) || s.Restoring() {
		return nil
	}
	return s.Lost[:min(len(s.Lost), max(0, Shortfall(s)))]
}

// ShowsMigration says whether anything exists that only a migrated subject has.
func ShowsMigration(s *snapshot.Snapshot) bool {
	bridgedTwin := func(m *inventory.Machine) bool { return m.Twin != nil && marks.HasFinalizer(m.Twin, names.Finalizer) }
	if slices.ContainsFunc(s.Machines, bridgedTwin) {
		return true
	}
	// Beside a detached MachineDeployment, core may put our label back on its objects for a moment.
	if s.NameTaken {
		return false
	}
	return s.Deployment != nil && !marks.PausedByBridge(s.Deployment) && !marks.Deleting(s.Deployment) ||
		slices.ContainsFunc(s.Sets, func(set *clusterv1.MachineSet) bool { return !marks.Deleting(set) }) ||
		slices.ContainsFunc(s.Living(), (*inventory.Machine).OnClusterAPI)
}
