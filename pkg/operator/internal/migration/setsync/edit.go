package setsync

import (
	"context"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// TakeLastEdits passes on the edits of the MachineDeployment that came just before a rollback, which the preview would undo.
// A template that is missing does not hold the rollback up.
func TakeLastEdits(ctx context.Context, s *scope.Scope) error {
	if s.MAPISet == nil || s.Deployment == nil || !marks.Has(s.Deployment, names.SyncedTemplateAnnotation) {
		return nil
	}
	if err := FollowNodeSettings(ctx, s); err != nil || s.Template == nil {
		return err
	}
	return takeDeploymentEdit(ctx, s)
}

// takeDeploymentEdit copies an admin's edit of the MachineDeployment's template
// to the Machine API MachineSet. One that the Machine API cannot express is
// undone, because its machines could be given no twins and never rolled back.
func takeDeploymentEdit(ctx context.Context, s *scope.Scope) error {
	spec := s.Deployment.Spec.Template.Spec
	if s.Deployment.Annotations[names.SyncedTemplateAnnotation] == revision(spec) {
		return nil
	}
	if err := s.NeedLive(); err != nil {
		return err
	}
	if s.Template == nil {
		return outcome.WaitFor(outcome.ClusterAPI, "MachineDeployment %s names NutanixMachineTemplate %s, which does not exist", s.Deployment.Name, spec.InfrastructureRef.Name)
	}
	if s.Desired != nil && sameVM(s.Template, s.Desired.Template) {
		wanted := s.Desired.Deployment.Spec.Template.Spec
		if wanted.InfrastructureRef = spec.InfrastructureRef; revision(wanted) == revision(spec) {
			return nil // The MachineSet says the same already, perhaps in Git's words.
		}
	}
	providerSpec, err := asProviderSpec(s.Snapshot)
	if err != nil {
		s.Event(corev1.EventTypeWarning, "EditUndone", "The MachineDeployment's new template has no Machine API form, so it is undone; detach the set to use it: %v", err)
		return nil
	}
	if err := s.Patch(ctx, s.MAPISet, func() { s.MAPISet.Spec.Template.Spec.ProviderSpec = providerSpec }); err != nil {
		return err
	}
	if err := s.Patch(ctx, s.Deployment, func() { marks.Annotate(s.Deployment, names.SyncedTemplateAnnotation, revision(spec)) }); err != nil {
		return err
	}
	s.Event(corev1.EventTypeNormal, "TemplateSynced", "The providerSpec now follows NutanixMachineTemplate %s", s.Template.Name)
	return outcome.ErrReload
}

// asProviderSpec converts the MachineDeployment's template, if that loses nothing and the result converts back.
func asProviderSpec(s *snapshot.Snapshot) (none mapiv1beta1.ProviderSpec, _ error) {
	// This form reports every setting that the Machine API lacks. Core's own, such as a drain timeout, stay on the MachineDeployment.
	strict, deployment := s.Options(), s.Deployment.DeepCopy()
	strict.Form = convert.Standalone
	edited := s.Deployment.Spec.Template.Spec
	deployment.Spec.Template = clusterv1.MachineTemplateSpec{Spec: clusterv1.MachineSpec{
		ClusterName: edited.ClusterName, Bootstrap: edited.Bootstrap, InfrastructureRef: edited.InfrastructureRef, FailureDomain: edited.FailureDomain,
	}}
	back, err := convert.ToMachineSet(&convert.Set{Deployment: deployment, Template: s.Template}, strict)
	if err != nil {
		return none, err
	}
	set := s.MAPISet.DeepCopy()
	set.Spec.Template.Spec.ProviderSpec = back.Spec.Template.Spec.ProviderSpec
	_, err = convert.MachineSet(set, s.Options())
	return set.Spec.Template.Spec.ProviderSpec, err
}
