package authority

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/cause"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/machinesync"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/setsync"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// StartDetach begins a requested detach, which cannot be undone, if it would touch no Node.
func StartDetach(ctx context.Context, s *scope.Scope) error {
	if !decide.DetachAsked(s.Snapshot) {
		return nil
	}
	refusals, pending := decide.DetachObstacles(s.Snapshot)
	var err error
	if s.MAPISet != nil {
		_, err = standaloneSet(s.Snapshot)
	} else {
		_, err = standaloneMachine(s.Snapshot)
	}
	if err != nil {
		refusals = slices.Insert(refusals, 0, err.Error())
	}
	if wait := cmp.Or(outcome.WaitForEach(bridgev1.BlockedReason, refusals), outcome.WaitForEach(outcome.Machines, pending)); wait != nil {
		return wait
	}
	return s.Enter(ctx, bridgev1.PhaseDetaching)
}

// standaloneOptions convert to the form that needs no twin.
func standaloneOptions(s *snapshot.Snapshot) convert.Options {
	options := s.Options()
	options.Form = convert.Standalone
	return options
}

func standaloneSet(s *snapshot.Snapshot) (*convert.Set, error) {
	return convert.MachineSet(s.MAPISet, standaloneOptions(s))
}

func standaloneMachine(s *snapshot.Snapshot) (*convert.Pair, error) {
	twin := s.Machines[0].Twin.DeepCopy()
	marks.Set(twin, names.MAPIExcludeDrainAnnotation, false)
	return convert.Machine(twin, standaloneOptions(s))
}

// MakeSetStandalone moves what only the MachineSet held into Cluster API's own fields. Core changes all of these in place.
func MakeSetStandalone(ctx context.Context, s *scope.Scope) error {
	if err := s.NeedLive(); err != nil || s.MAPISet == nil || s.Deployment == nil {
		return err
	}
	converted, err := standaloneSet(s.Snapshot)
	if err != nil {
		return err
	}
	if err := setsync.SyncReplicas(ctx, s); err != nil {
		return err
	}
	to, from := s.Deployment, converted.Deployment
	return s.Patch(ctx, to, func() {
		to.Labels, to.Annotations = labels.Merge(to.Labels, from.Labels), labels.Merge(to.Annotations, from.Annotations)
		template, wanted := &to.Spec.Template, from.Spec.Template
		template.Labels, template.Annotations = labels.Merge(template.Labels, wanted.Labels), labels.Merge(template.Annotations, wanted.Annotations)
		if len(wanted.Spec.Taints) > 0 {
			template.Spec.Taints = wanted.Spec.Taints
		}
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
	converted, err := standaloneMachine(s.Snapshot)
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
		return "", machinesync.RemoveTwin(ctx, s, m, cause.Detached)
	})
	if err == nil && (s.MAPISet != nil || s.MAPISetDeleting) {
		// The fence has to outlast the set.
		return outcome.WaitBriefly(outcome.Deleting, "MachineSet %s is being deleted", s.ID.Name)
	}
	return err
}

// RemoveMarks takes the bridge's labels and annotations off, owners first so that none comes back, and ends the handover.
func RemoveMarks(ctx context.Context, s *scope.Scope) error {
	templates, err := setsync.Templates(ctx, s)
	if err != nil {
		return err
	}
	objects := s.CAPIObjects()
	for i := range templates {
		objects = append(objects, &templates[i])
	}
	for _, o := range objects {
		if err := s.Patch(ctx, o, func() { unmark(o) }); err != nil {
			return err
		}
	}
	s.Event(corev1.EventTypeNormal, "Detached", "%s %s is now on Cluster API alone", s.ID.Kind, s.ID.Name)
	return cmp.Or(s.Delete(ctx, s.Handover, cause.Detached), outcome.ErrReload)
}

func unmark(o client.Object) {
	strip := func(labelSet, annotationSet map[string]string) {
		delete(labelSet, names.HandoverLabel)
		for _, key := range []string{
			names.ReleasedSetAnnotation, names.SyncedReplicasAnnotation, names.PendingReplicasAnnotation,
			names.SyncedTemplateAnnotation, names.MirroredAnnotation, names.TwinAnnotation,
		} {
			delete(annotationSet, key)
		}
	}
	strip(o.GetLabels(), o.GetAnnotations())
	marks.Set(o, clusterv1.MachineSkipRemediationAnnotation, false)
	marks.Set(o, clusterv1.RemediateMachineAnnotation, false)
	controllerutil.RemoveFinalizer(o, names.Finalizer)
	switch o := o.(type) {
	case *clusterv1.MachineDeployment:
		strip(o.Spec.Template.Labels, o.Spec.Template.Annotations)
	case *clusterv1.MachineSet:
		strip(o.Spec.Template.Labels, o.Spec.Template.Annotations)
	}
}
