package preflight

import (
	"context"
	"errors"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/internal/prismhealth"
	"github.com/capibridge/capibridge/pkg/internal/vmspec"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// Monitor goes on checking what a migrated set or a pool makes its machines from. It
// never ends a pass: a question that cannot be put leaves the checks pending.
func Monitor(ctx context.Context, s *scope.Scope) error {
	if !monitored(s.Snapshot) {
		return nil
	}
	var question *infrav1.NutanixPreflight
	template, err := currentTemplate(ctx, s)
	if err == nil {
		question, err = ask(ctx, s, func(p *infrav1.NutanixPreflight) { prismhealth.Ask(p, s.Deployment, template) })
	}
	// A write that met a newer object is followed by that object's event.
	if s.Checks = prismhealth.Answer(question, s.Deployment, template); err != nil && !outcome.Stale(err) && !errors.Is(err, outcome.ErrReload) {
		s.Checks = prismhealth.Unanswered("the provider cannot be asked: " + err.Error())
	}
	return nil
}

// Recall gives a pass that ended before Monitor the findings that still stand, so that a failure does not come and go.
func Recall(ctx context.Context, s *scope.Scope) {
	if len(s.Checks) > 0 || s.Phase() != bridgev1.PhaseClusterAPI || !monitored(s.Snapshot) || decide.CourseOf(s.Snapshot) != decide.FollowPhase {
		return
	}
	// What cannot be read is nil, which leaves the checks pending.
	question, _ := snapshot.Find[infrav1.NutanixPreflight](ctx, s.From(), s.HandoverName())
	template, _ := currentTemplate(ctx, s)
	if s.Checks = prismhealth.Answer(question, s.Deployment, template); template != nil && awaitsEdit(s.Snapshot, template) {
		s.Checks = prismhealth.Unanswered("the MachineSet's new template has not reached Cluster API yet")
	}
}

func awaitsEdit(s *snapshot.Snapshot, template *infrav1.NutanixMachineTemplate) bool {
	return s.Desired != nil && vmspec.Outdated(
		vmspec.Settings{Machine: s.Deployment.Spec.Template.Spec, VM: template.Spec.Template.Spec},
		vmspec.Settings{Machine: s.Desired.Deployment.Spec.Template.Spec, VM: s.Desired.Template.Spec.Template.Spec})
}

// Pending says whether any check has no result yet.
func Pending(checks []bridgev1.Check) bool { return len(Findings(checks, bridgev1.CheckPending)) > 0 }

func monitored(s *snapshot.Snapshot) bool {
	return s.Deployment != nil && s.Deployment.Spec.Template.Spec.InfrastructureRef.Kind == infrav1.NutanixMachineTemplateKind
}

// currentTemplate is not the snapshot's if this pass has given the MachineDeployment another.
func currentTemplate(ctx context.Context, s *scope.Scope) (*infrav1.NutanixMachineTemplate, error) {
	name := s.Deployment.Spec.Template.Spec.InfrastructureRef.Name
	if s.Template != nil && s.Template.Name == name {
		return s.Template, nil
	}
	return snapshot.Find[infrav1.NutanixMachineTemplate](ctx, s.From(), name)
}

// ask keeps the subject's NutanixPreflight as fill would have it.
func ask(ctx context.Context, s *scope.Scope, fill func(*infrav1.NutanixPreflight)) (*infrav1.NutanixPreflight, error) {
	question, err := snapshot.Find[infrav1.NutanixPreflight](ctx, s.From(), s.HandoverName())
	if err != nil {
		return nil, err
	}
	change := func() {
		fill(question)
		marks.Label(question, names.HandoverLabel, s.HandoverName())
	}
	if question != nil {
		return question, s.PatchFromCache(ctx, question, change)
	}
	question = &infrav1.NutanixPreflight{ObjectMeta: metav1.ObjectMeta{Name: s.HandoverName()}}
	change()
	return question, s.CreateFromCache(ctx, question)
}
