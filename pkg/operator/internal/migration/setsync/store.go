package setsync

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/cause"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// EnsureTemplate creates one of the bridge's NutanixMachineTemplates, or undoes an edit that got past admission.
func EnsureTemplate(ctx context.Context, s *scope.Scope, template *infrav1.NutanixMachineTemplate) error {
	if s.Template != nil && s.Template.Name == template.Name && sameVM(s.Template, template) {
		return nil
	}
	found, err := snapshot.Find[infrav1.NutanixMachineTemplate](ctx, s.From(), template.Name)
	if err != nil {
		return err
	}
	if found == nil {
		return s.Create(ctx, template.DeepCopy())
	}
	if sameVM(found, template) {
		return nil
	}
	if err := s.Patch(ctx, found, func() { found.Spec.Template.Spec = *template.Spec.Template.Spec.DeepCopy() }); err != nil {
		return err
	}
	s.Event(corev1.EventTypeWarning, "EditUndone", "NutanixMachineTemplate %s follows the providerSpec, so an edit of it is undone: edit the %s", found.Name, s.ID.Kind)
	return nil
}

// Templates returns the bridge's own templates for the subject.
func Templates(ctx context.Context, s *scope.Scope) ([]infrav1.NutanixMachineTemplate, error) {
	return templatesIn(ctx, s.From(), s)
}

func templatesIn(ctx context.Context, from client.Reader, s *scope.Scope) ([]infrav1.NutanixMachineTemplate, error) {
	var list infrav1.NutanixMachineTemplateList
	if err := from.List(ctx, &list, snapshot.InNamespace, client.MatchingLabels{names.HandoverLabel: s.HandoverName()}); err != nil {
		return nil, fmt.Errorf("listing NutanixMachineTemplates: %w", err)
	}
	return list.Items, nil
}

// Prune deletes the bridge's templates that nothing names, and the preflight of a subject that is no longer checked.
func Prune(ctx context.Context, s *scope.Scope) error {
	var keep []string
	if s.Deployment != nil {
		keep = append(keep, s.Deployment.Spec.Template.Spec.InfrastructureRef.Name)
	}
	// Mostly there is nothing to delete, which the cache may say: whatever it lacks will bring another pass.
	cached, err := templatesIn(ctx, s.Reader.Cache, s)
	spare := func(t infrav1.NutanixMachineTemplate) bool { return !slices.Contains(keep, t.Name) }
	if err != nil || len(s.Checks) > 0 && !slices.ContainsFunc(cached, spare) {
		return err
	}
	check, err := snapshot.Find[infrav1.NutanixPreflight](ctx, s.From(), s.HandoverName())
	if err != nil {
		return err
	}
	if check != nil && len(s.Checks) > 0 {
		keep = append(keep, check.Spec.TemplateName)
	} else if check != nil && !s.NameTaken { // Otherwise it is the namesake pool's.
		if err := s.Delete(ctx, check, cause.Unused); err != nil {
			return err
		}
	}
	templates, err := Templates(ctx, s)
	if err != nil {
		return err
	}
	for i := range templates {
		if template := &templates[i]; !slices.Contains(keep, template.Name) {
			if err := deleteIfUnused(ctx, s, template); err != nil {
				return err
			}
		}
	}
	return nil
}

// deleteIfUnused spares a template that any MachineDeployment or MachineSet uses, an admin's own included.
func deleteIfUnused(ctx context.Context, s *scope.Scope, template *infrav1.NutanixMachineTemplate) error {
	var deployments clusterv1.MachineDeploymentList
	var sets clusterv1.MachineSetList
	if err := errors.Join(s.From().List(ctx, &deployments, snapshot.InNamespace), s.From().List(ctx, &sets, snapshot.InNamespace)); err != nil {
		return fmt.Errorf("looking for users of NutanixMachineTemplate %s: %w", template.Name, err)
	}
	uses := func(t clusterv1.MachineTemplateSpec) bool { return t.Spec.InfrastructureRef.Name == template.Name }
	if slices.ContainsFunc(deployments.Items, func(d clusterv1.MachineDeployment) bool { return uses(d.Spec.Template) }) ||
		slices.ContainsFunc(sets.Items, func(set clusterv1.MachineSet) bool { return uses(set.Spec.Template) }) {
		return nil
	}
	return s.Delete(ctx, template, cause.Unused)
}
