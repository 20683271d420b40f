package migration

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
)

// revision identifies the fields of a template that both APIs have, and whose
// change would make core start a second MachineSet.
func revision(spec clusterv1.MachineSpec) string {
	secret := ""
	if spec.Bootstrap.DataSecretName != nil {
		secret = *spec.Bootstrap.DataSecretName
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q",
		spec.InfrastructureRef.Kind, spec.InfrastructureRef.Name, secret, spec.Bootstrap.ConfigRef.Name, spec.FailureDomain))
	return fmt.Sprintf("%x", sum[:8])
}

// sameRevision says whether core would take a MachineSet for the MachineDeployment's current one.
func sameRevision(a, b clusterv1.MachineSpec) bool {
	return revision(a) == revision(b) && a.Version == b.Version
}

// applyTemplate sets the MachineDeployment's fields that follow the Machine API
// MachineSet, and leaves an admin's other edits.
func (w *world) applyTemplate(to *clusterv1.MachineDeployment, desired *convert.Set, templateName string) {
	from := desired.Deployment
	to.Spec.Deletion = from.Spec.Deletion
	spec := &to.Spec.Template.Spec
	spec.InfrastructureRef = from.Spec.Template.Spec.InfrastructureRef
	spec.InfrastructureRef.Name = templateName
	spec.Bootstrap = from.Spec.Template.Spec.Bootstrap
	spec.FailureDomain = from.Spec.Template.Spec.FailureDomain
	spec.MinReadySeconds = from.Spec.Template.Spec.MinReadySeconds

	to.Spec.Template.Labels = with(to.Spec.Template.Labels, names.HandoverLabel, w.name())
	delete(to.Spec.Template.Labels, names.MAPIOSLabel)
	maps.Copy(to.Spec.Template.Labels, from.Spec.Template.Labels)

	setAnnotation(to, names.SyncedTemplateAnnotation, revision(*spec))
	setLabel(to, names.HandoverLabel, w.name())
}

func (w *world) ensureTemplate(ctx context.Context, template *infrav1.NutanixMachineTemplate) error {
	// Its name comes from its content, so one that exists is the same.
	if found, err := find[infrav1.NutanixMachineTemplate](ctx, w.reader, template.Name); found != nil || err != nil {
		return err
	}
	return w.create(ctx, template.DeepCopy())
}

// syncTemplate carries a template edit from either API to the other, without
// core starting a second MachineSet: it pauses the MachineDeployment, changes
// it and its set alike, and resumes it once core has seen the set.
func (w *world) syncTemplate(ctx context.Context) error {
	if !w.hasSet() {
		return nil
	}
	if err := w.writeTemplates(ctx); err != nil {
		return err
	}
	if !held(w.deployment) {
		return nil
	}
	if set := w.capiSet(); set.Status.ObservedGeneration != set.Generation && !hasAnnotation(set, clusterv1.PausedAnnotation) {
		return waitFor(reasonClusterAPI, "Cluster API has not yet seen the new template of MachineSet %s", set.Name)
	}
	return w.resume(ctx, w.deployment)
}

// writeTemplates brings the Cluster API MachineSet, if it exists, and the
// MachineDeployment to the template in force.
func (w *world) writeTemplates(ctx context.Context) error {
	if err := w.takeDeploymentEdit(ctx); err != nil {
		return err
	}
	desired, err := w.inForce()
	if err != nil {
		// Even the last good template has stopped converting, as when its failure
		// domain is removed. What Cluster API has stays in force.
		return nil //nolint:nilerr // The Synchronized condition reports it.
	}
	name, err := w.templateFor(ctx, desired)
	if err != nil {
		return err
	}
	current, next := w.deployment, w.deployment.DeepCopy()
	w.applyTemplate(next, desired, name)

	set := w.capiSet()
	if set != nil && (!sameRevision(set.Spec.Template.Spec, next.Spec.Template.Spec) || !sameRevision(current.Spec.Template.Spec, next.Spec.Template.Spec)) {
		if err := w.pause(ctx, current); err != nil {
			return err
		}
		if !stopped(current) {
			return waitFor(reasonPause, "MachineDeployment %s has not paused yet", current.Name)
		}
		if err := w.patch(ctx, set, func() { copyTemplate(set, next) }); err != nil {
			return err
		}
	}
	if err := w.patch(ctx, current, func() { w.applyTemplate(current, desired, name) }); err != nil {
		return err
	}
	return w.recordTemplate(ctx)
}

// copyTemplate gives a Cluster API MachineSet its MachineDeployment's template.
func copyTemplate(set *clusterv1.MachineSet, deployment *clusterv1.MachineDeployment) {
	set.Spec.Template = *deployment.Spec.Template.DeepCopy()
	set.Spec.Template.Labels = with(set.Spec.Template.Labels,
		clusterv1.MachineDeploymentUniqueLabel, set.Spec.Selector.MatchLabels[clusterv1.MachineDeploymentUniqueLabel])
	set.Spec.Deletion.Order = deployment.Spec.Deletion.Order
	// Core taints the Nodes of a set that is behind in number, as a new one is on a second migration.
	if number := revisionNumber(deployment); number > revisionNumber(set) {
		setAnnotation(set, clusterv1.RevisionAnnotation, strconv.Itoa(number))
	}
}

// revisionNumber is core's count of rollouts, or 0.
func revisionNumber(o metav1.Object) int {
	number, _ := strconv.Atoi(o.GetAnnotations()[clusterv1.RevisionAnnotation])
	return number
}

// templateFor names the NutanixMachineTemplate to use, and makes sure that it
// exists. One that an admin chose stays for as long as it says the same.
func (w *world) templateFor(ctx context.Context, desired *convert.Set) (string, error) {
	current, err := w.currentTemplate(ctx)
	if err != nil {
		return "", err
	}
	if current != nil && equality.Semantic.DeepEqual(current.Spec.Template.Spec, desired.Template.Spec.Template.Spec) {
		return current.Name, nil
	}
	return desired.Template.Name, w.ensureTemplate(ctx, desired.Template)
}

func (w *world) currentTemplate(ctx context.Context) (*infrav1.NutanixMachineTemplate, error) {
	return find[infrav1.NutanixMachineTemplate](ctx, w.reader, w.deployment.Spec.Template.Spec.InfrastructureRef.Name)
}

// takeDeploymentEdit copies an admin's edit of the MachineDeployment's template
// to the Machine API MachineSet. One that the Machine API cannot express is
// undone, because its machines could be given no twins and never rolled back.
func (w *world) takeDeploymentEdit(ctx context.Context) error {
	if w.deployment.Annotations[names.SyncedTemplateAnnotation] == revision(w.deployment.Spec.Template.Spec) {
		return nil
	}
	if !w.live {
		return errReload
	}
	name := w.deployment.Spec.Template.Spec.InfrastructureRef.Name
	template, err := w.currentTemplate(ctx)
	if err != nil {
		return err
	}
	if template == nil {
		return waitFor(reasonClusterAPI, "MachineDeployment %s names NutanixMachineTemplate %s, which does not exist", w.deployment.Name, name)
	}
	back, err := convert.ToMachineSet(&convert.Set{Deployment: w.deployment, Template: template}, w.options())
	if err != nil {
		w.event(corev1.EventTypeWarning, "EditUndone", "The MachineDeployment's new template has no Machine API form, so it is undone; detach the set to use it: %v", err)
		return nil
	}
	if err := w.patch(ctx, w.set, func() { w.set.Spec.Template.Spec.ProviderSpec = back.Spec.Template.Spec.ProviderSpec }); err != nil {
		return err
	}
	err = w.patch(ctx, w.deployment, func() {
		setAnnotation(w.deployment, names.SyncedTemplateAnnotation, revision(w.deployment.Spec.Template.Spec))
	})
	if err != nil {
		return err
	}
	w.event(corev1.EventTypeNormal, "TemplateSynced", "The providerSpec now follows NutanixMachineTemplate %s", name)
	return errReload
}

// prune deletes the bridge's templates that nothing names, and the preflight of a set that has moved.
func (w *world) prune(ctx context.Context) error {
	var keep []string
	if w.deployment != nil {
		keep = append(keep, w.deployment.Spec.Template.Spec.InfrastructureRef.Name)
	}
	for _, set := range w.capiSets {
		keep = append(keep, set.Spec.Template.Spec.InfrastructureRef.Name)
	}
	preflight, err := find[infrav1.NutanixPreflight](ctx, w.reader, w.name())
	if err != nil {
		return err
	}
	if preflight != nil {
		if w.handover.Spec.Phase == bridgev1.PhaseMachineAPI && w.wanted() {
			keep = append(keep, preflight.Spec.TemplateName)
		} else if err := w.remove(ctx, preflight); err != nil {
			return err
		}
	}
	var templates infrav1.NutanixMachineTemplateList
	if err := w.reader.List(ctx, &templates, w.ours()...); err != nil {
		return err
	}
	for i := range templates.Items {
		if template := &templates.Items[i]; !slices.Contains(keep, template.Name) {
			if err := w.removeIfUnused(ctx, template); err != nil {
				return err
			}
		}
	}
	return nil
}

// removeIfUnused spares a template that an admin's own MachineDeployment or MachineSet has come to use.
func (w *world) removeIfUnused(ctx context.Context, template *infrav1.NutanixMachineTemplate) error {
	var deployments clusterv1.MachineDeploymentList
	if err := w.reader.List(ctx, &deployments, inNamespace); err != nil {
		return err
	}
	var sets clusterv1.MachineSetList
	if err := w.reader.List(ctx, &sets, inNamespace); err != nil {
		return err
	}
	uses := func(t clusterv1.MachineTemplateSpec) bool { return t.Spec.InfrastructureRef.Name == template.Name }
	if slices.ContainsFunc(deployments.Items, func(d clusterv1.MachineDeployment) bool { return uses(d.Spec.Template) }) ||
		slices.ContainsFunc(sets.Items, func(s clusterv1.MachineSet) bool { return uses(s.Spec.Template) }) {
		return nil
	}
	return w.remove(ctx, template)
}
