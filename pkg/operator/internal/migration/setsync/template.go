package setsync

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"strconv"

	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// revision identifies the fields of a template that both APIs have, and whose
// change would make core want a second MachineSet.
func revision(spec clusterv1.MachineSpec) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q %q %q %q %q", spec.InfrastructureRef.Kind, spec.InfrastructureRef.Name,
		ptr.Deref(spec.Bootstrap.DataSecretName, ""), spec.Bootstrap.ConfigRef.Name, spec.FailureDomain))
	return fmt.Sprintf("%x", sum[:8])
}

// sameRevision says whether core would take a MachineSet for the MachineDeployment's current one.
func sameRevision(a, b clusterv1.MachineSpec) bool {
	return revision(a) == revision(b) && a.Version == b.Version
}

// applyTemplate sets the MachineDeployment's fields that follow the Machine API
// MachineSet, and leaves an admin's other edits.
func applyTemplate(s *snapshot.Snapshot, to *clusterv1.MachineDeployment, desired *convert.Set, templateName string) {
	from := desired.Deployment
	to.Spec.Deletion = from.Spec.Deletion
	spec, fromSpec := &to.Spec.Template.Spec, from.Spec.Template.Spec
	spec.InfrastructureRef = fromSpec.InfrastructureRef
	spec.InfrastructureRef.Name = templateName
	spec.Bootstrap, spec.FailureDomain = fromSpec.Bootstrap, fromSpec.FailureDomain
	if ptr.Deref(spec.MinReadySeconds, 0) != ptr.Deref(fromSpec.MinReadySeconds, 0) {
		spec.MinReadySeconds = fromSpec.MinReadySeconds
	}
	spec.Deletion.NodeDeletionTimeoutSeconds = cmp.Or(spec.Deletion.NodeDeletionTimeoutSeconds, fromSpec.Deletion.NodeDeletionTimeoutSeconds)

	delete(to.Spec.Template.Labels, names.MAPIOSLabel)
	to.Spec.Template.Labels = labels.Merge(to.Spec.Template.Labels, from.Spec.Template.Labels)
	marks.Annotate(to, names.SyncedTemplateAnnotation, revision(*spec))
	Claim(s, to)
}

// Claim gives a MachineDeployment the bridge's label and finalizer, which a manifest may have replaced.
// A pool needs no finalizer, as nothing has to follow it out.
func Claim(s *snapshot.Snapshot, deployment *clusterv1.MachineDeployment) {
	own := labels.Set{names.HandoverLabel: s.HandoverName()}
	deployment.Labels, deployment.Spec.Template.Labels = labels.Merge(deployment.Labels, own), labels.Merge(deployment.Spec.Template.Labels, own)
	if !s.Standalone {
		controllerutil.AddFinalizer(deployment, names.Finalizer)
	}
}

// SyncTemplate carries a template edit from either API to the other, and keeps the one
// Cluster API MachineSet: it pauses the MachineDeployment, changes it and its set
// alike, and resumes it once core has seen the set.
func SyncTemplate(ctx context.Context, s *scope.Scope) error {
	if err := WriteTemplates(ctx, s); err != nil || !marks.PausedByBridge(s.Deployment) {
		return err
	}
	if set := s.CAPISet(); set.Status.ObservedGeneration != set.Generation && !marks.Has(set, clusterv1.PausedAnnotation) {
		return outcome.WaitFor(outcome.ClusterAPI, "Cluster API has not yet seen the new template of MachineSet %s", set.Name)
	}
	return s.Resume(ctx, s.Deployment)
}

// WriteTemplates brings the Cluster API MachineSet, if it exists, and the MachineDeployment to the template in force.
func WriteTemplates(ctx context.Context, s *scope.Scope) error {
	update, err := templateUpdate(ctx, s)
	if err != nil {
		return err
	}
	if err := dropRemoved(ctx, s); err != nil {
		return err
	}
	current, next, set := s.Deployment, s.Deployment.DeepCopy(), s.CAPISet()
	update(next)
	wanted := next.Spec.Template.Spec
	if set != nil && (!sameRevision(set.Spec.Template.Spec, wanted) || !sameRevision(current.Spec.Template.Spec, wanted)) {
		if err := s.Pause(ctx, current); err != nil {
			return err
		}
		if !decide.PauseAcknowledged(current) {
			return outcome.WaitFor(outcome.Pause, "MachineDeployment %s has not paused yet", current.Name)
		}
		if err := s.Patch(ctx, set, func() { CopyTemplate(set, next) }); err != nil {
			return err
		}
	}
	if err := s.Patch(ctx, current, func() { update(current) }); err != nil {
		return err
	}
	return recordTemplate(ctx, s)
}

// templateUpdate returns the change that puts the MachineSet's template on a MachineDeployment.
func templateUpdate(ctx context.Context, s *scope.Scope) (func(*clusterv1.MachineDeployment), error) {
	keep := func(deployment *clusterv1.MachineDeployment) { Claim(s.Snapshot, deployment) }
	if s.MAPISet == nil {
		return keep, nil
	}
	if err := takeDeploymentEdit(ctx, s); err != nil {
		return nil, err
	}
	desired, err := s.LastGoodConversion()
	if err != nil {
		// Even the last good template has stopped converting, as when its failure
		// domain is removed. What Cluster API has stays in force.
		return keep, nil //nolint:nilerr // The Synchronized condition reports it.
	}
	// A template that an admin chose stays for as long as it says the same.
	name := desired.Template.Name
	if s.Template != nil && s.Template.Name != name && sameVM(s.Template, desired.Template) {
		name = s.Template.Name
	} else if err := EnsureTemplate(ctx, s, desired.Template); err != nil {
		return nil, err
	}
	return func(deployment *clusterv1.MachineDeployment) { applyTemplate(s.Snapshot, deployment, desired, name) }, nil
}

func sameVM(a, b *infrav1.NutanixMachineTemplate) bool {
	return equality.Semantic.DeepEqual(a.Spec.Template.Spec, b.Spec.Template.Spec)
}

// CopyTemplate gives a Cluster API MachineSet its MachineDeployment's template.
func CopyTemplate(set *clusterv1.MachineSet, deployment *clusterv1.MachineDeployment) {
	set.Spec.Template = *deployment.Spec.Template.DeepCopy()
	set.Spec.Template.Labels = labels.Merge(set.Spec.Template.Labels, set.Spec.Selector.MatchLabels)
	set.Spec.Deletion.Order = deployment.Spec.Deletion.Order
	// Core taints the Nodes of a set whose revision annotation is behind its MachineDeployment's,
	// as a new set's is on a second migration.
	if number := revisionNumber(deployment); number > revisionNumber(set) {
		marks.Annotate(set, clusterv1.RevisionAnnotation, strconv.Itoa(number))
	}
}

// revisionNumber is core's count of rollouts, or 0.
func revisionNumber(o metav1.Object) int {
	number, _ := strconv.Atoi(o.GetAnnotations()[clusterv1.RevisionAnnotation])
	return number
}

// recordTemplate puts the MachineSet's present template in force.
func recordTemplate(ctx context.Context, s *scope.Scope) error {
	if s.Desired == nil {
		return nil
	}
	raw, err := json.Marshal(s.MAPISet.Spec.Template)
	if err != nil {
		return fmt.Errorf("recording the template: %w", err)
	}
	spec := &s.Handover.Spec
	previous := decide.PreviousProviderSpec(s.Snapshot, spec.Template != string(raw))
	return s.Patch(ctx, s.Handover, func() { spec.Template, spec.PreviousProviderSpec = string(raw), previous })
}
