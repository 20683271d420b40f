package authority

import (
	"cmp"
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/cause"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/machinesync"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/nodesettings"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/setsync"
)

// StartDetach begins a requested detach, if it would touch no Node.
func StartDetach(ctx context.Context, s *scope.Scope) error {
	if !decide.DetachAsked(s.Snapshot) {
		return nil
	}
	found := decide.ObstaclesToDetach(s.Snapshot)
	wait := cmp.Or(outcome.WaitForEach(bridgev1.BlockedReason, decide.DetachRefusals(s.Snapshot, found)), outcome.WaitForEach(outcome.Machines, found.Pending))
	if wait != nil {
		return wait
	}
	return s.Enter(ctx, bridgev1.PhaseDetaching)
}

// MakeSetStandalone moves what only the MachineSet held into Cluster API's own fields. Core changes all of these in place.
func MakeSetStandalone(ctx context.Context, s *scope.Scope) error {
	if err := s.NeedLive(); err != nil || s.MAPISet == nil || s.Deployment == nil {
		return err
	}
	converted, err := decide.StandaloneSet(s.Snapshot)
	if err != nil {
		return err
	}
	if err := setsync.SyncReplicas(ctx, s); err != nil {
		return err
	}
	to, from := s.Deployment, converted.Deployment
	return s.Patch(ctx, to, func() {
		to.Labels, to.Annotations = labels.Merge(to.Labels, from.Labels), labels.Merge(to.Annotations, from.Annotations)
		// What the MachineDeployment has already may be Git's, and stays as it is.
		nodesettings.Subtract(&from.Spec.Template, clusterv1.MachineTemplateSpec{Spec: to.Spec.Template.Spec})
		nodesettings.Merge(&to.Spec.Template, from.Spec.Template)
	})
}

// MakeMachineStandalone does the same for a single Machine.
func MakeMachineStandalone(ctx context.Context, s *scope.Scope) error {
	if err := s.NeedLive(); err != nil || s.Subject().Object() == nil {
		return err
	}
	m := s.Machines[0]
	if m.TwinDeleting() || m.CAPI == nil {
		return nil
	}
	converted, err := decide.StandaloneMachine(s.Snapshot)
	if err != nil {
		return err
	}
	return s.Patch(ctx, m.CAPI, func() {
		from := converted.Machine
		m.CAPI.Labels, m.CAPI.Annotations = labels.Merge(m.CAPI.Labels, from.Labels), labels.Merge(m.CAPI.Annotations, from.Annotations)
		m.CAPI.Spec.Taints = from.Spec.Taints
	})
}

// RemoveMachineAPIObjects touches nothing else: no twin has the Machine API's finalizer, and each is excluded from its drain.
func RemoveMachineAPIObjects(ctx context.Context, s *scope.Scope) error {
	if s.MAPISet != nil {
		if err := s.Delete(ctx, s.MAPISet, cause.Detached); err != nil {
			return err
		}
	}
	err := scope.WaitForEach(s.Machines, func(m *inventory.Machine) (string, error) {
		if m.Twin == nil || !m.OnClusterAPI() {
			return "", nil
		}
		if m.CAPI != nil && m.TwinMarkedForDeletion() {
			if err := s.Patch(ctx, m.CAPI, func() { marks.Annotate(m.CAPI, clusterv1.DeleteMachineAnnotation, "true") }); err != nil {
				return "", err
			}
		}
		return "", machinesync.RemoveTwin(ctx, s, m, cause.Detached)
	})
	if err == nil && (s.MAPISet != nil || s.MAPISetDeleting) {
		// The fence has to outlast the set.
		return outcome.WaitBriefly(outcome.Deleting, "MachineSet %s is being deleted", s.ID.Name)
	}
	return err
}

// BecomePool takes off the marks that only a set with twins has, and keeps the Handover, so that the fence stays up.
func BecomePool(ctx context.Context, s *scope.Scope) error {
	if err := unmarkAll(ctx, s, unmarkTwinned); err != nil {
		return err
	}
	err := s.Patch(ctx, s.Handover, func() {
		spec := &s.Handover.Spec
		spec.Standalone, spec.Phase, spec.Target, spec.RequestedByField = true, bridgev1.PhaseClusterAPI, bridgev1.AuthorityClusterAPI, false
		spec.Template, spec.PreviousProviderSpec = "", ""
	})
	if err != nil {
		return err
	}
	s.Event(corev1.EventTypeNormal, "Detached", "MachineSet %s is now a pool, on Cluster API alone", s.ID.Name)
	return outcome.ErrReload
}

// RemoveMarks ends the handover of a single Machine that has been detached.
func RemoveMarks(ctx context.Context, s *scope.Scope) error {
	return endHandover(ctx, s, "it has no twin")
}

func endHandover(ctx context.Context, s *scope.Scope, because string) error {
	if err := unmarkAll(ctx, s, unmark); err != nil {
		return err
	}
	s.Event(corev1.EventTypeNormal, "Detached", "%s is now on Cluster API alone, because %s", s.ID.Name, because)
	return cmp.Or(s.Delete(ctx, s.Handover, cause.LeftToCore), outcome.ErrReload)
}

// unmarkAll goes through owners first, so that no mark comes back. The templates become the admin's own.
func unmarkAll(ctx context.Context, s *scope.Scope, change func(client.Object)) error {
	for _, o := range s.CAPIObjects() {
		if err := s.Patch(ctx, o, func() { change(o) }); err != nil {
			return err
		}
	}
	templates, err := setsync.Templates(ctx, s)
	for i := 0; i < len(templates) && err == nil; i++ {
		err = s.Patch(ctx, &templates[i], func() { unmark(&templates[i]) })
	}
	return err
}

func unmarkTwinned(o client.Object) {
	for _, key := range []string{names.SyncedReplicasAnnotation, names.PendingReplicasAnnotation, names.SyncedTemplateAnnotation, names.MirroredAnnotation} {
		delete(o.GetAnnotations(), key)
	}
	controllerutil.RemoveFinalizer(o, names.Finalizer)
}

func unmark(o client.Object) {
	unmarkTwinned(o)
	strip := func(labelSet, annotationSet map[string]string) {
		delete(labelSet, names.HandoverLabel)
		delete(annotationSet, names.ReleasedSetAnnotation)
		delete(annotationSet, names.TwinAnnotation)
	}
	strip(o.GetLabels(), o.GetAnnotations())
	marks.Set(o, clusterv1.MachineSkipRemediationAnnotation, false)
	marks.Set(o, clusterv1.RemediateMachineAnnotation, false)
	marks.Set(o, names.ReplaceAnnotation, false)
	marks.Set(o, names.ChosenAnnotation, false)
	delete(o.GetAnnotations(), names.SurgeAnnotation)
	switch o := o.(type) {
	case *clusterv1.MachineDeployment:
		strip(o.Spec.Template.Labels, o.Spec.Template.Annotations)
	case *clusterv1.MachineSet:
		strip(o.Spec.Template.Labels, o.Spec.Template.Annotations)
	}
}
