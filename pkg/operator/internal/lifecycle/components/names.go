package components

import (
	"slices"
	"sync"

	configv1 "github.com/openshift/api/config/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/capibridge/capibridge/api/names"
)

// Kind is a kind of component.
type Kind struct{ Group, Kind, Resource string }

// ClusterKinds are the cluster-scoped kinds among the components.
var ClusterKinds = []Kind{
	{apiextensionsv1.GroupName, "CustomResourceDefinition", "customresourcedefinitions"},
	{rbacv1.GroupName, "ClusterRole", "clusterroles"},
	{rbacv1.GroupName, "ClusterRoleBinding", "clusterrolebindings"},
	{admissionv1.GroupName, "MutatingWebhookConfiguration", "mutatingwebhookconfigurations"},
	{admissionv1.GroupName, "ValidatingWebhookConfiguration", "validatingwebhookconfigurations"},
	{admissionv1.GroupName, "ValidatingAdmissionPolicy", "validatingadmissionpolicies"},
	{admissionv1.GroupName, "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"},
}

// retired lists, by kind, the objects that a supported older release installed
// and this one does not. Outside its own namespace the operator may delete only
// what it can name, so a renamed component's old name goes here.
var retired = map[string][]string{}

// Names returns the names of a kind's objects that the operator may have to change or delete.
func Names(kind string) []string {
	all := slices.Concat(namesIn(kind, Stages(Settings{PluralNames: true})...), namesIn(kind, NewPolicyProbe("").Stage), retired[kind])
	slices.Sort(all)
	return slices.Compact(all)
}

func namesIn(kind string, stages ...Stage) []string {
	var found []string
	for _, stage := range stages {
		for _, c := range stage.Components {
			if c.Object.GetObjectKind().GroupVersionKind().Kind == kind {
				found = append(found, c.Object.GetName())
			}
		}
	}
	return found
}

// PolicyParameters returns the resources that the admission policies take as parameters.
func PolicyParameters() []schema.GroupResource {
	var resources []schema.GroupResource
	for _, c := range accessStage().Components {
		if policy, ok := c.Object.(*admissionv1.ValidatingAdmissionPolicy); ok && policy.Spec.ParamKind != nil {
			plural, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(policy.Spec.ParamKind.APIVersion, policy.Spec.ParamKind.Kind))
			resources = append(resources, plural.GroupResource())
		}
	}
	return resources
}

// RelatedObjects tells must-gather of the components that are in no namespace,
// and of the objects of each CRD.
var RelatedObjects = sync.OnceValue(func() []configv1.ObjectReference {
	var related []configv1.ObjectReference
	for _, c := range CRDs().Components {
		spec := c.Object.(*apiextensionsv1.CustomResourceDefinition).Spec
		related = append(related, configv1.ObjectReference{Group: spec.Group, Resource: spec.Names.Plural, Namespace: names.MachineNamespace})
	}
	for _, kind := range ClusterKinds {
		for _, name := range namesIn(kind.Kind, Stages(Settings{})...) {
			related = append(related, configv1.ObjectReference{Group: kind.Group, Resource: kind.Resource, Name: name})
		}
	}
	return related
})
