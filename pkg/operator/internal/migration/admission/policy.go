// Package admission defines the admission policies that keep two APIs from acting
// on one machine, and that refuse writes which would cost a VM or be ignored.
//
// They are ValidatingAdmissionPolicies, not webhooks, so they hold while the
// operator is down.
package admission

import (
	"slices"
	"strconv"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

const (
	mapiGroup  = "machine.openshift.io"
	capiGroup  = "cluster.x-k8s.io"
	infraGroup = "infrastructure.cluster.x-k8s.io"

	create = admissionv1.Create
	update = admissionv1.Update
	remove = admissionv1.Delete
)

// CEL fragments that several policies share.
var (
	byOperator = by(names.OperatorNamespace, names.OperatorServiceAccount)
	byCore     = by(names.OperatorNamespace, names.CoreServiceAccount)
	byProvider = by(names.OperatorNamespace, names.ProviderServiceAccount)
	byMAPI     = by(names.MachineNamespace, "machine-api-controllers")

	handoverParam = &admissionv1.ParamKind{APIVersion: bridgev1.GroupVersion.String(), Kind: "Handover"}
)

const (
	inNamespace        = " -n " + names.MachineNamespace
	byGarbageCollector = "request.userInfo.username.endsWith(':generic-garbage-collector')"
	// fenced mirrors Phase.Fenced.
	fenced = `!(params.spec.phase in ['MachineAPI', 'Unfencing'])`
)

// Objects returns every policy, each followed by its binding.
func Objects() []client.Object {
	var objects []client.Object
	for _, p := range slices.Concat(fences(), eventFilters(), guards(), healthCheckGuards(), pluralGuards()) {
		objects = append(objects, p.policy(), p.binding())
	}
	return objects
}

// policy is one ValidatingAdmissionPolicy over the Machine API's namespace, or over objects that have none.
type policy struct {
	name  string
	rules []admissionv1.NamedRuleWithOperations
	// param, if set, evaluates the policy once for each object of that kind.
	param *admissionv1.ParamKind
	// labels, if set, are those that an object must have.
	labels map[string]string
	// except, if set, passes objects over before the parameters are looked for, which fails for a time after an API server starts.
	except []metav1.LabelSelectorRequirement
	// everywhere extends the policy to every namespace. Its parameter must be of a kind that has none.
	everywhere bool
	// failOpen lets a request through if the policy cannot be evaluated.
	failOpen bool
	// when limits the requests that the refusals apply to.
	when     string
	refusals []refusal
}

// refusal denies a request for which a CEL expression is true, with the message
// that another CEL expression gives.
type refusal struct{ when, message string }

func (p policy) objectMeta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: "capibridge-" + p.name}
}

func (p policy) policy() *admissionv1.ValidatingAdmissionPolicy {
	out := &admissionv1.ValidatingAdmissionPolicy{
		TypeMeta:   metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "ValidatingAdmissionPolicy"},
		ObjectMeta: p.objectMeta(),
		Spec: admissionv1.ValidatingAdmissionPolicySpec{
			FailurePolicy: ptr.To(admissionv1.Fail),
			ParamKind:     p.param,
			MatchConstraints: &admissionv1.MatchResources{
				ResourceRules:     p.rules,
				MatchPolicy:       ptr.To(admissionv1.Equivalent),
				ObjectSelector:    &metav1.LabelSelector{MatchLabels: p.labels, MatchExpressions: p.except},
				NamespaceSelector: &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: names.MachineNamespace}},
			},
			MatchConditions: []admissionv1.MatchCondition{{Name: "applies", Expression: p.when}},
		},
	}
	if p.everywhere {
		out.Spec.MatchConstraints.NamespaceSelector = &metav1.LabelSelector{}
	}
	if p.failOpen {
		out.Spec.FailurePolicy = ptr.To(admissionv1.Ignore)
	}
	for _, r := range p.refusals {
		out.Spec.Validations = append(out.Spec.Validations, admissionv1.Validation{
			Expression:        "!(" + r.when + ")",
			MessageExpression: r.message,
			Reason:            ptr.To(metav1.StatusReasonForbidden),
		})
	}
	return out
}

func (p policy) binding() *admissionv1.ValidatingAdmissionPolicyBinding {
	out := &admissionv1.ValidatingAdmissionPolicyBinding{
		TypeMeta:   metav1.TypeMeta{APIVersion: admissionv1.SchemeGroupVersion.String(), Kind: "ValidatingAdmissionPolicyBinding"},
		ObjectMeta: p.objectMeta(),
		Spec: admissionv1.ValidatingAdmissionPolicyBindingSpec{
			PolicyName:        p.objectMeta().Name,
			ValidationActions: []admissionv1.ValidationAction{admissionv1.Deny},
		},
	}
	if p.param != nil {
		out.Spec.ParamRef = &admissionv1.ParamRef{
			Namespace:               names.MachineNamespace,
			Selector:                &metav1.LabelSelector{},
			ParameterNotFoundAction: ptr.To(admissionv1.AllowAction),
		}
	}
	if p.everywhere {
		out.Spec.ParamRef.Namespace = ""
	}
	return out
}

func rules(group string, resources []string, operations ...admissionv1.OperationType) []admissionv1.NamedRuleWithOperations {
	return []admissionv1.NamedRuleWithOperations{{RuleWithOperations: admissionv1.RuleWithOperations{
		Operations: operations,
		Rule: admissionv1.Rule{
			APIGroups: []string{group}, APIVersions: []string{"*"}, Resources: resources,
			Scope: ptr.To(admissionv1.NamespacedScope),
		},
	}}}
}

func by(namespace, account string) string {
	return "request.userInfo.username == " + strconv.Quote("system:serviceaccount:"+namespace+":"+account)
}

func hasFinalizer(object, finalizer string) string {
	return "(" + strconv.Quote(finalizer) + " in " + object + ".metadata.?finalizers.orValue([]))"
}

func label(object, key string) string {
	return object + ".metadata.?labels[?" + strconv.Quote(key) + "].orValue('')"
}

func annotation(object, key string) string {
	return object + ".metadata.?annotations[?" + strconv.Quote(key) + "].orValue('')"
}

func ownedBy(object, kind, test string) string {
	return object + ".metadata.?ownerReferences.orValue([]).exists(o, o.kind == '" + kind + "' && " + test + ")"
}

// brings is true if a request sets a text, or changes it. An object stored earlier can still be edited and deleted.
func brings(value func(object string) string) string {
	return "(" + value("object") + " != '' && (oldObject == null || " + value("object") + " != " + value("oldObject") + "))"
}

func changed(path string) string {
	return "(object." + path + " != oldObject." + path + ")"
}
