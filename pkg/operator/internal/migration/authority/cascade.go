package authority

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/cause"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/machinesync"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
)

// EscapeCascade gives the machines to their twins, and throws the Cluster API objects
// away. They are built again once the deletion that decide.Cascade names has passed.
func EscapeCascade(ctx context.Context, s *scope.Scope) error {
	why := decide.Cascade(s.Snapshot)
	if len(s.CAPIObjects()) > 0 && !s.Live {
		return outcome.ErrReload
	}
	if s.Terminating.Namespace != "" {
		return outcome.WaitFor(outcome.Deleting, "%s; the VMs are kept until the finalizers of their objects are removed, and then run on", why)
	}
	if s.Phase() == bridgev1.PhaseClusterAPI {
		// With its sets gone, a MachineDeployment that is being deleted would pass for a request to delete the MachineSet.
		return s.Enter(ctx, bridgev1.PhaseAdopting)
	}
	for _, o := range setsAndDeployment(s) {
		if err := s.TakePause(ctx, o); err != nil {
			return err
		}
	}
	deletions := decide.Deletions(s.Snapshot)
	if err := scope.WaitForEach(s.Machines, func(m *inventory.Machine) (string, error) { return rescue(ctx, s, m, deletions[m]) }); err != nil {
		return err
	}
	if err := DiscardSets(cause.Cascade)(ctx, s); err != nil {
		return err
	}
	if s.Deployment != nil {
		if err := s.Discard(ctx, s.Deployment, cause.Cascade); err != nil {
			return err
		}
		if s.Phase().Fenced() {
			s.Event(corev1.EventTypeWarning, "MachinesKept", "The machines are kept, although %s", why)
		}
	}
	if s.Cluster != nil && conditions.GetMessage(s.Cluster, clusterv1.ClusterDeletingCondition) != "" {
		// A pool's Machine that has lost its owner holds the Cluster until someone deletes it.
		why += " (" + conditions.GetMessage(s.Cluster, clusterv1.ClusterDeletingCondition) + ")"
	}
	return outcome.WaitFor(outcome.Deleting, "%s; the machines are kept, and their Cluster API objects will be made again", why)
}

// rescue takes one machine out of a cascade's way.
func rescue(ctx context.Context, s *scope.Scope, m *inventory.Machine, asked decide.Deletion) (obstacle string, _ error) {
	switch {
	case !m.OnClusterAPI():
		return "", machinesync.LeaveToMachineAPI(ctx, s, m, cause.Cascade)
	case asked.Target != 0:
		// This one goes on without its set.
		if err := machinesync.Sync(ctx, s, m, asked); err != nil || m.CAPI == nil {
			return "", err
		}
		return "", machinesync.LeaveSet(ctx, s, m)
	case m.CAPI == nil:
		return "", nil
	case m.Twin == nil && !m.MayHaveVM():
		return "", machinesync.Discard(ctx, s, m, cause.Cascade)
	case m.Twin == nil:
		if err := machinesync.CreateTwin(ctx, s, m); err != nil {
			return "", err
		}
	}
	if m.Twin == nil {
		return fmt.Sprintf("Machine %s has no twin to keep its VM", m.Name), nil
	}
	if err := machinesync.SyncTwin(ctx, s, m); err != nil {
		return "", err
	}
	if m.MayHaveVM() && m.TwinID() == "" {
		return fmt.Sprintf("Machine %s has no VM yet%s", m.Name, m.Detail()), machinesync.Resume(ctx, s, m)
	}
	// Core may be in no state to acknowledge the pause, but the provider reads it before any deletion.
	if _, err := stopMachine(ctx, s, m); err != nil {
		return "", err
	}
	if err := machinesync.GiveBack(ctx, s, m); err != nil {
		return "", err
	}
	return "", machinesync.LeaveToMachineAPI(ctx, s, m, cause.Cascade)
}
