package preflight

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/setsync"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

func secrets(ctx context.Context, s *scope.Scope, desired *convert.Set) ([]bridgev1.Check, error) {
	credentials := names.DefaultCredentialsSecret
	if own := desired.Template.Spec.Template.Spec.CredentialsSecret; own != nil {
		credentials = own.Name
	}
	r := report{name: secretsCheck}
	for _, needed := range []struct{ name, key string }{
		{credentials, "credentials"},
		{ptr.Deref(desired.Deployment.Spec.Template.Spec.Bootstrap.DataSecretName, names.DefaultUserDataSecret), "userData"},
	} {
		secret, err := snapshot.Find[corev1.Secret](ctx, s.API, needed.name)
		if err != nil {
			return nil, err
		}
		fix := fmt.Sprintf("Create it in %s, with the key %s.", names.MachineNamespace, needed.key)
		if secret == nil {
			r.add(bridgev1.CheckFailed, fmt.Sprintf("Secret %s does not exist", needed.name), fix)
		} else if len(secret.Data[needed.key]) == 0 {
			r.add(bridgev1.CheckFailed, fmt.Sprintf("Secret %s has no key %s", needed.name, needed.key), fix)
		}
	}
	return r.orPassed("the credentials and the user data exist"), nil
}

// prism asks the provider, the only one that talks to Prism, and passes its answer on.
func prism(ctx context.Context, s *scope.Scope, desired *convert.Set) ([]bridgev1.Check, error) {
	if err := setsync.EnsureTemplate(ctx, s, desired.Template); err != nil {
		return nil, err
	}
	spec := questionAbout(desired.Deployment, desired.Template)
	for _, m := range s.Living() {
		if m.TwinID() != "" {
			spec.ProviderIDs = append(spec.ProviderIDs, m.TwinID())
		}
	}
	return askProvider(ctx, s, spec)
}

func questionAbout(deployment *clusterv1.MachineDeployment, template *infrav1.NutanixMachineTemplate) infrav1.NutanixPreflightSpec {
	return infrav1.NutanixPreflightSpec{ClusterName: deployment.Spec.ClusterName, TemplateName: template.Name, FailureDomain: deployment.Spec.Template.Spec.FailureDomain}
}

func askProvider(ctx context.Context, s *scope.Scope, spec infrav1.NutanixPreflightSpec) ([]bridgev1.Check, error) {
	question, err := snapshot.Find[infrav1.NutanixPreflight](ctx, s.From(), s.HandoverName())
	if err != nil {
		return nil, err
	}
	if question == nil {
		question = &infrav1.NutanixPreflight{ObjectMeta: metav1.ObjectMeta{Name: s.HandoverName()}, Spec: spec}
		marks.Label(question, clusterv1.ClusterNameLabel, spec.ClusterName)
		err = s.Create(ctx, question)
	} else {
		err = s.PatchFromCache(ctx, question, func() { question.Spec = spec })
	}
	if err != nil {
		return nil, err
	}
	if question.Status.ObservedGeneration != question.Generation {
		return []bridgev1.Check{{Name: prismCheck, Result: bridgev1.CheckPending, Message: "the provider has not checked Prism yet"}}, nil
	}
	var findings []bridgev1.Check
	for _, c := range question.Status.Checks {
		result := bridgev1.CheckFailed
		if c.Passed {
			result = bridgev1.CheckPassed
		}
		findings = append(findings, bridgev1.Check{Name: c.Name, Result: result, Message: c.Message, Fix: c.Fix})
	}
	return findings, nil
}
