package authority

import (
	"context"
	"fmt"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/machinesync"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/setsync"
)

// ReleaseMachines unpauses the Machines, and waits until each has its VM and its Node.
// That also proves that core's cache holds them, so their set will not make replacements.
func ReleaseMachines(ctx context.Context, s *scope.Scope) error {
	return scope.WaitForEach(s.Living(), func(m *inventory.Machine) (string, error) {
		if !m.OnClusterAPI() || m.CAPI == nil {
			return "", nil
		}
		if marks.PausedByBridge(m.CAPI) && !decide.PauseAcknowledged(m.CAPI) {
			return fmt.Sprintf("Cluster API has not seen Machine %s yet", m.Name), nil
		}
		if err := machinesync.Resume(ctx, s, m); err != nil {
			return "", err
		}
		// Neither of these would ever be taken up, and the set must go on scaling.
		if marks.ByAdmin(m.CAPI, clusterv1.PausedAnnotation) || m.Failed() {
			return "", nil
		}
		return decide.AwaitsAdoption(m), nil
	})
}

// ReleaseSet unpauses the set with the template and the count that are asked
// for now, and waits until core has counted its Machines.
func ReleaseSet(ctx context.Context, s *scope.Scope) error {
	set := s.CAPISet()
	if marks.PausedByBridge(set) {
		if err := awaitCount(s); err != nil {
			return err
		}
	}
	// These go on while it waits, since an edit may be what core needs.
	if err := setsync.WriteTemplates(ctx, s); err != nil {
		return err
	}
	if err := setsync.SyncReplicas(ctx, s); err != nil {
		return err
	}
	err := s.Patch(ctx, set, func() {
		set.Spec.Replicas = decide.SetReplicas(s.Snapshot)
		delete(set.Annotations, names.SurgeAnnotation)
		marks.Set(set, clusterv1.PausedAnnotation, false)
	})
	if err != nil {
		return err
	}
	counted := decide.ResumeAcknowledged(set) && set.Status.Replicas != nil && set.Status.ObservedGeneration == set.Generation
	if counted || marks.ByAdmin(set, clusterv1.PausedAnnotation) {
		return nil
	}
	return outcome.WaitFor(outcome.ClusterAPI, "Cluster API has not resumed MachineSet %s yet", set.Name)
}

// awaitCount keeps a set paused while core would make a machine that is only not
// restored yet, or take an unasked surplus by the delete policy.
func awaitCount(s *scope.Scope) error {
	switch short := decide.Shortfall(s.Snapshot); {
	case short > 0 && s.Restoring():
		return outcome.WaitFor(outcome.Restore, "the set has been restored, and %d of its machines have not been yet", short)
	case decide.HasUnaskedSurplus(s.Snapshot):
		return outcome.WaitFor(outcome.Machines, "the set has more machines than were asked for, and the newest will go")
	default:
		return nil
	}
}

// ReleaseDeployment unpauses the MachineDeployment.
func ReleaseDeployment(ctx context.Context, s *scope.Scope) error {
	if err := s.Resume(ctx, s.Deployment); err != nil {
		return err
	}
	if !decide.ResumeAcknowledged(s.Deployment) && !marks.ByAdmin(s.Deployment, clusterv1.PausedAnnotation) {
		return outcome.WaitFor(outcome.ClusterAPI, "Cluster API has not resumed MachineDeployment %s yet", s.Deployment.Name)
	}
	return nil
}
