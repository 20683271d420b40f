package setsync

import (
	"context"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/cause"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/nodesettings"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
)

// FollowNodeSettings keeps the MachineSet's template up with the Node settings in its MachineDeployment's.
func FollowNodeSettings(ctx context.Context, s *scope.Scope) error {
	if s.MAPISet == nil || s.Deployment == nil {
		return nil
	}
	// This and the template's sync may edit the MachineSet, after which nothing shows that its count is from a backup.
	if decide.CountsOf(s.Snapshot).Recreated {
		if err := SyncReplicas(ctx, s); err != nil {
			return err
		}
	}
	version := s.MAPISet.ResourceVersion
	if err := s.Patch(ctx, s.MAPISet, func() { nodesettings.Follow(s.MAPISet, s.Deployment) }); err != nil || s.MAPISet.ResourceVersion == version {
		return err
	}
	return outcome.ErrReload
}

// ForgetPool leaves an attached pool a plain MachineSet with a plain preview, once it has been rolled back.
func ForgetPool(ctx context.Context, s *scope.Scope) error {
	// With the record still there, the MachineSet would follow the next write.
	if err := s.Patch(ctx, s.MAPISet, func() { delete(s.MAPISet.Annotations, names.PoolSettingsAnnotation) }); err != nil || s.Deployment == nil {
		return err
	}
	if !marks.Has(s.Deployment, names.MachineSetAnnotation) {
		return s.Patch(ctx, s.Deployment, func() { nodesettings.Strip(s.Deployment) })
	}
	// A GitOps tool may be waiting to prune this one, which after another migration would delete every machine. A new preview has none of its marks.
	if err := s.Discard(ctx, s.Deployment, cause.OnMachineAPI); err != nil {
		return err
	}
	s.Deployment = nil
	return nil
}

// dropRemoved takes off the set and its Machines whatever label, annotation or taint has left the MachineDeployment's
// template. Core removes only what it alone has written, and so nothing from an object that was built or restored.
func dropRemoved(ctx context.Context, s *scope.Scope) error {
	set := s.CAPISet()
	if set == nil {
		return nil
	}
	removed, kept := set.Spec.Template.DeepCopy(), s.Deployment.Spec.Template.DeepCopy()
	nodesettings.Subtract(removed, *kept)
	nodesettings.Subtract(removed, clusterv1.MachineTemplateSpec{ObjectMeta: clusterv1.ObjectMeta{Labels: set.Spec.Selector.MatchLabels}})
	// These are put back as soon as they are missed.
	delete(removed.Labels, names.HandoverLabel)
	delete(removed.Annotations, names.ReleasedSetAnnotation)
	if len(removed.Labels)+len(removed.Annotations)+len(removed.Spec.Taints) == 0 {
		return nil
	}
	err := scope.WaitForEach(s.Machines, func(m *inventory.Machine) (string, error) {
		if m.CAPI == nil || marks.Deleting(m.CAPI) {
			return "", nil
		}
		return "", s.Patch(ctx, m.CAPI, func() {
			own := clusterv1.MachineTemplateSpec{ObjectMeta: clusterv1.ObjectMeta{Labels: m.CAPI.Labels, Annotations: m.CAPI.Annotations}, Spec: m.CAPI.Spec}
			nodesettings.Subtract(&own, *removed)
			m.CAPI.Spec.Taints = own.Spec.Taints
		})
	})
	if err != nil {
		return err
	}
	return s.Patch(ctx, set, func() { nodesettings.Subtract(&set.Spec.Template, *removed) })
}
