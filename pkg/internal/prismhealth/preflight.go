package prismhealth

import (
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/marks"
)

// Ask makes a preflight ask whether a MachineDeployment's next machine could be made. template
// is the one that it names, or nil if that is missing. The preflight goes with the MachineDeployment.
func Ask(preflight *infrav1.NutanixPreflight, deployment *clusterv1.MachineDeployment, template *infrav1.NutanixMachineTemplate) {
	preflight.Spec = question(deployment, template)
	marks.Label(preflight, clusterv1.ClusterNameLabel, deployment.Spec.ClusterName)
	preflight.OwnerReferences = []metav1.OwnerReference{{APIVersion: clusterv1.GroupVersion.String(), Kind: "MachineDeployment", Name: deployment.Name, UID: deployment.UID}}
}

func question(deployment *clusterv1.MachineDeployment, template *infrav1.NutanixMachineTemplate) infrav1.NutanixPreflightSpec {
	machine := deployment.Spec.Template.Spec
	spec := infrav1.NutanixPreflightSpec{
		ClusterName: deployment.Spec.ClusterName, TemplateName: machine.InfrastructureRef.Name, FailureDomain: machine.FailureDomain,
		DataSecretName: ptr.Deref(machine.Bootstrap.DataSecretName, ""), Version: machine.Version,
	}
	if template != nil {
		spec.TemplateUID, spec.TemplateGeneration = template.UID, template.Generation
	}
	return spec
}

// Answer returns what the provider has found about a MachineDeployment as it is now. That is
// one pending check if the preflight is nil, or has an answer only to an earlier question.
func Answer(preflight *infrav1.NutanixPreflight, deployment *clusterv1.MachineDeployment, template *infrav1.NutanixMachineTemplate) []bridgev1.Check {
	if preflight == nil || !answers(preflight, question(deployment, template)) {
		return Unanswered("the provider has not checked Prism yet")
	}
	var findings []bridgev1.Check
	for _, c := range preflight.Status.Checks {
		if c.Name == infrav1.PreflightVMs && len(preflight.Spec.ProviderIDs) == 0 {
			continue
		}
		result := bridgev1.CheckFailed
		if c.Passed {
			result = bridgev1.CheckPassed
		}
		findings = append(findings, bridgev1.Check{Name: c.Name, Result: result, Message: c.Message, Fix: c.Fix})
	}
	return findings
}

func answers(preflight *infrav1.NutanixPreflight, asked infrav1.NutanixPreflightSpec) bool {
	asked.ProviderIDs = preflight.Spec.ProviderIDs
	return len(preflight.Status.Checks) > 0 && preflight.Status.ObservedGeneration == preflight.Generation && equality.Semantic.DeepEqual(preflight.Spec, asked)
}

// Unanswered stands for the provider's checks while they are not known.
func Unanswered(why string) []bridgev1.Check {
	return []bridgev1.Check{{Name: "Prism", Result: bridgev1.CheckPending, Message: why}}
}
