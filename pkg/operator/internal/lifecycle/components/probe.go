package components

import (
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/capibridge/capibridge/api/names"
)

// PolicyProbeName names the admission policy, and the binding, of a PolicyProbe.
const PolicyProbeName = "capibridge-policy-probe"

// PolicyProbe shows when an API server enforces the admission policies that
// have been applied. A server learns of policies in the order in which they were
// written, and likewise of bindings. So once it enforces a policy and a binding
// that were written last, it enforces all the others.
type PolicyProbe struct {
	// Stage holds the probe's policy and binding.
	Stage Stage
	// Request is the only object that they refuse. Create it as a dry run.
	Request *corev1.ConfigMap
	// Refusal is part of the error that the dry run gets once they are in force.
	Refusal string
}

// NewPolicyProbe returns a probe for one state of the policies, which any text can describe.
// A probe that is left over from another state does not refuse its Request.
func NewPolicyProbe(state string) PolicyProbe {
	token := map[string]string{"capibridge.openshift.io/policy-probe": digest([]byte(state))}
	const refusal = "capibridge's admission policies are in force"
	policy := &admissionv1.ValidatingAdmissionPolicy{
		ObjectMeta: metav1.ObjectMeta{Name: PolicyProbeName},
		Spec: admissionv1.ValidatingAdmissionPolicySpec{
			MatchConstraints: &admissionv1.MatchResources{
				ObjectSelector: &metav1.LabelSelector{MatchLabels: token},
				ResourceRules: []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
					Operations: []admissionv1.OperationType{admissionv1.Create},
					Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"configmaps"}},
				}}},
			},
			Validations: []admissionv1.Validation{{Expression: "false", Message: refusal}},
		},
	}
	binding := &admissionv1.ValidatingAdmissionPolicyBinding{
		ObjectMeta: metav1.ObjectMeta{Name: PolicyProbeName},
		Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName:        PolicyProbeName,
			MatchResources:    &admissionv1.MatchResources{ObjectSelector: &metav1.LabelSelector{MatchLabels: token}},
			ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		},
	}
	return PolicyProbe{
		Stage:   stage("the policy probe", policy, binding),
		Request: &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: names.OperatorNamespace, Name: PolicyProbeName, Labels: token}},
		Refusal: refusal,
	}
}
