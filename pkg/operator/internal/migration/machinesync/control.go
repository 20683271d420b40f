package machinesync

import (
	"context"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/cause"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/nodesettings"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/protocol"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
)

// Take is the commit of a migration: one write, which fails if the twin has changed since it was found settled.
func Take(ctx context.Context, s *scope.Scope, m *inventory.Machine) error {
	return s.Patch(ctx, m.Twin, func() {
		controllerutil.RemoveFinalizer(m.Twin, mapiv1beta1.MachineFinalizer)
		controllerutil.AddFinalizer(m.Twin, names.Finalizer)
		marks.Set(m.Twin, names.MAPIExcludeDrainAnnotation, true)
		s.Subject().Claim(m.Twin)
		s.Subject().RecordAuthority(m.Twin, protocol.ClusterAPI)
	})
}

// GiveBack is the commit of a rollback. The twin already has the VM's UUID,
// without which the Machine API would look for the VM by name.
func GiveBack(ctx context.Context, s *scope.Scope, m *inventory.Machine) error {
	return s.Patch(ctx, m.Twin, func() {
		s.Subject().Claim(m.Twin)
		delete(m.Twin.Labels, names.HandoverLabel)
		controllerutil.RemoveFinalizer(m.Twin, names.Finalizer)
		controllerutil.AddFinalizer(m.Twin, mapiv1beta1.MachineFinalizer)
		s.Subject().RecordAuthority(m.Twin, protocol.MachineAPI)
		marks.Set(m.Twin, names.MAPIExcludeDrainAnnotation, false)
		nodesettings.Add(&m.Twin.Spec, nodesettings.Of(s.Deployment))
		if m.CAPI == nil {
			return
		}
		if marks.ByAdmin(m.CAPI, clusterv1.ExcludeNodeDrainingAnnotation) {
			marks.Annotate(m.Twin, names.MAPIExcludeDrainAnnotation, "")
		}
		if m.MarkedForDeletion() && !m.TwinMarkedForDeletion() {
			marks.Annotate(m.Twin, names.MAPIDeleteAnnotation, "true")
		}
	})
}

// repairFinalizers leaves a twin with our finalizer and not the Machine API's, after
// ours was stripped or the fence was down. With its own, the Machine API acts on the VM too.
func repairFinalizers(ctx context.Context, s *scope.Scope, m *inventory.Machine) error {
	foreign := marks.HasFinalizer(m.Twin, mapiv1beta1.MachineFinalizer)
	if m.TwinDeleting() {
		return s.Patch(ctx, m.Twin, func() { controllerutil.RemoveFinalizer(m.Twin, mapiv1beta1.MachineFinalizer) })
	}
	if !foreign && marks.HasFinalizer(m.Twin, names.Finalizer) || m.Deleting() {
		return nil
	}
	if err := Take(ctx, s, m); err != nil {
		return err
	}
	s.Event(corev1.EventTypeWarning, "Repaired", "Put right the finalizers of Machine %s, which Cluster API controls", m.Name)
	return nil
}

// LeaveToMachineAPI clears away what was built for a machine that Cluster API
// does not control, and lets the Machine API work on it.
func LeaveToMachineAPI(ctx context.Context, s *scope.Scope, m *inventory.Machine, why cause.Cause) error {
	if err := Discard(ctx, s, m, why); err != nil || m.Twin == nil {
		return err
	}
	if err := clearMarks(ctx, s, m); err != nil {
		return err
	}
	if s.Subject().Object() == client.Object(m.Twin) && !m.TwinDeleting() {
		return nil // The subject itself is resumed last.
	}
	return protocol.SetAuthority(ctx, s, m.Twin, protocol.MachineAPI)
}

// ClearMarks takes what only a twin should have off the machines of an unmigrated
// subject. A copy of a twin's YAML brings it, and would never be drained.
func ClearMarks(ctx context.Context, s *scope.Scope) error {
	return scope.WaitForEach(s.Machines, func(m *inventory.Machine) (string, error) { return "", clearMarks(ctx, s, m) })
}

func clearMarks(ctx context.Context, s *scope.Scope, m *inventory.Machine) error {
	if !m.OnMachineAPI() {
		return nil
	}
	return s.Patch(ctx, m.Twin, func() {
		marks.Set(m.Twin, names.MAPIExcludeDrainAnnotation, false)
		delete(m.Twin.Labels, names.HandoverLabel)
	})
}

// Resume lifts the bridge's pause from a machine's Cluster API objects.
func Resume(ctx context.Context, s *scope.Scope, m *inventory.Machine) error {
	if m.Infra != nil {
		if err := s.Resume(ctx, m.Infra); err != nil {
			return err
		}
	}
	return s.Resume(ctx, m.CAPI)
}
