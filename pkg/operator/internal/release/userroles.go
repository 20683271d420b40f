package release

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

// userRoles are for people. They come with the operator's manifests, since the operator
// could install them only if it held all their rights in every namespace.
func userRoles() []manifest {
	return []manifest{
		{"03_clusterrole-machine-admin", &rbacv1.ClusterRole{
			ObjectMeta: metav1.ObjectMeta{Name: "capibridge-machine-admin"},
			Rules:      compactRules(slices.Concat(readerRules(), machineAdminRules())),
		}},
		{"03_clusterrole-reader", &rbacv1.ClusterRole{
			// The Machine API's own kinds are aggregated to this role alone, and not to view.
			ObjectMeta: metav1.ObjectMeta{Name: "capibridge-reader", Labels: map[string]string{"rbac.authorization.k8s.io/aggregate-to-cluster-reader": "true"}},
			Rules:      compactRules(readerRules()),
		}},
	}
}

// readerRules cover every kind that is installed, and what else oc capi status and plan read.
func readerRules() []rbacv1.PolicyRule {
	const read = "get list watch"
	rules := []rbacv1.PolicyRule{
		components.Rule("", "nodes", read),
		components.Rule("autoscaling.openshift.io", "machineautoscalers", read),
		components.Rule("config.openshift.io", "clusteroperators clusterversions infrastructures", read),
		components.Rule("coordination.k8s.io", "leases", read),
		components.Rule("machine.openshift.io", "machines machinesets machinehealthchecks", read),
	}
	crds := []*apiextensionsv1.CustomResourceDefinition{components.ConfigCRD()}
	for _, c := range components.CRDs().Components {
		crds = append(crds, c.Object.(*apiextensionsv1.CustomResourceDefinition))
	}
	for _, crd := range crds {
		rules = append(rules, components.Rule(crd.Spec.Group, crd.Spec.Names.Plural, read))
	}
	return rules
}

// machineAdminRules give the power that all rights on the Machine API's kinds give, and no more.
// So they leave out any status, the Handovers, and whatever says where credentials go.
func machineAdminRules() []rbacv1.PolicyRule {
	const write, scale = "get list watch create update patch delete deletecollection", "get update patch"
	return []rbacv1.PolicyRule{
		components.Rule("", "events", "get list watch"),
		components.Rule("autoscaling.openshift.io", "machineautoscalers", write),
		components.Rule("machine.openshift.io", "machines machinesets machinehealthchecks", write),
		components.Rule("machine.openshift.io", "machinesets/scale", scale),
		components.Rule("cluster.x-k8s.io", "machines machinesets machinedeployments machinehealthchecks machinedrainrules", write),
		components.Rule("cluster.x-k8s.io", "machinesets/scale machinedeployments/scale", scale),
		components.Rule("capibridge.openshift.io", "machinerollouts machinerolloutpolicies", write),
		components.Rule(infrav1.GroupVersion.Group, "nutanixmachines nutanixmachinetemplates", write),
	}
}
