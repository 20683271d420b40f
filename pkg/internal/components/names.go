package components

import (
	"slices"
	"sync"

	configv1 "github.com/openshift/api/config/v1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"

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

// retired lists, by kind, the objects outside the operator's namespace that a
// supported older release installed and this one does not. The operator may
// delete only what it can name, so a renamed component's old name goes here.
var retired = map[string][]string{}

// Names returns the names that a kind's components have, or once had.
func Names(kind string) []string {
	all := slices.Concat(installedNames(kind), retired[kind])
	slices.Sort(all)
	return slices.Compact(all)
}

func installedNames(kind string) []string {
	var found []string
	for _, stage := range Stages(Settings{}) {
		for _, c := range stage.Components {
			if c.Object.GetObjectKind().GroupVersionKind().Kind == kind {
				found = append(found, c.Object.GetName())
			}
		}
	}
	return found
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
		for _, name := range installedNames(kind.Kind) {
			related = append(related, configv1.ObjectReference{Group: kind.Group, Resource: kind.Resource, Name: name})
		}
	}
	return related
})
