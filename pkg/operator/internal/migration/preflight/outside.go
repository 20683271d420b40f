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
	"github.com/capibridge/capibridge/pkg/internal/prismhealth"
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
	template, err := snapshot.Find[infrav1.NutanixMachineTemplate](ctx, s.From(), desired.Template.Name)
	if err != nil {
		return nil, err
	}
	deployment := desired.Deployment.DeepCopy()
	// The user data is left out, as the bridge's own check has it.
	deployment.Spec.Template.Spec.InfrastructureRef.Name, deployment.Spec.Template.Spec.Bootstrap = desired.Template.Name, clusterv1.Bootstrap{}
	question, err := ask(ctx, s, func(p *infrav1.NutanixPreflight) {
		prismhealth.Ask(p, deployment, template)
		// A single Machine has no MachineDeployment to go with.
		p.OwnerReferences = []metav1.OwnerReference{{APIVersion: bridgev1.GroupVersion.String(), Kind: "Handover", Name: s.Handover.Name, UID: s.Handover.UID}}
		for _, m := range s.Living() {
			if m.TwinID() != "" {
				p.Spec.ProviderIDs = append(p.Spec.ProviderIDs, m.TwinID())
			}
		}
	})
	return prismhealth.Answer(question, deployment, template), err
}
