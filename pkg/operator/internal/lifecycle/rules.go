package lifecycle

import (
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/operator/internal/alerting"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/plurals"
)

// Grants returns what the controller needs. Of cluster-scoped objects, it may
// change only those that it installs.
func Grants() components.Grants {
	rule, group := components.Rule, bridgev1.GroupVersion.Group
	const manage = "get list watch create update delete"
	g := components.Grants{
		Cluster: []rbacv1.PolicyRule{
			rule("", "namespaces", "list watch"),
			rule("config.openshift.io", "apiservers clusterversions featuregates infrastructures proxies", "list watch"),
			rule(engineListKind.Group, "multiclusterengines", "list"),
			rule("config.openshift.io", "clusteroperators", "get list watch create"),
			rule("config.openshift.io", "clusteroperators/status", "update", names.ClusterOperator),
			rule(group, "capibridges", "get list watch create"),
			rule(group, "capibridges/status", "update"),
		},
		OperatorNamespace: []rbacv1.PolicyRule{
			rule("", "configmaps serviceaccounts services", manage),
			rule("", "pods", "list watch"),
			rule("apps", "deployments", manage),
			rule("networking.k8s.io", "networkpolicies", manage),
			rule(rbacv1.GroupName, "roles rolebindings", manage),
		},
		MachineNamespace: []rbacv1.PolicyRule{
			rule("", "configmaps", "list watch create"),
			rule("", "configmaps", "get update delete", components.Names("ConfigMap")...),
			rule("", "secrets", "list delete"),
			rule(rbacv1.GroupName, "roles rolebindings", "get list watch create"),
			rule(rbacv1.GroupName, "roles", "update delete", components.Names("Role")...),
			rule(rbacv1.GroupName, "rolebindings", "update delete", components.Names("RoleBinding")...),
			rule(group, "handovers", "list watch patch delete"),
			rule(group, "externalcontrolplanes", "list patch delete"),
			rule("cluster.x-k8s.io", "clusters", "get list watch patch delete"),
			rule("cluster.x-k8s.io", "machinedeployments machinesets", "list watch patch delete"),
			rule("cluster.x-k8s.io", "machinehealthchecks", "list patch delete"),
			rule("cluster.x-k8s.io", "machines", "list watch"),
			rule(infrav1.GroupVersion.Group, "nutanixmachines", "list watch"),
			rule("machine.openshift.io", "machinesets", "list"),
			rule("machine.openshift.io", "machinesets/status", "patch"),
			rule(infrav1.GroupVersion.Group, "nutanixmachinetemplates nutanixpreflights", "list patch delete"),
			rule(infrav1.GroupVersion.Group, "nutanixclusters nutanixfailuredomains", "get list watch patch delete"),
		},
	}
	// For giving way to another Cluster API.
	var coreCRDs []string
	for _, crd := range components.CoreCRDs() {
		g.Cluster = append(g.Cluster, rule(crd.Spec.Group, crd.Spec.Names.Plural, "list"))
		coreCRDs = append(coreCRDs, crd.Name)
	}
	g.Cluster = append(g.Cluster, rule(crdKind.Group, "customresourcedefinitions/status", "update", coreCRDs...))
	// The API server asks this of whoever makes a kind a policy's parameter.
	for _, parameter := range components.PolicyParameters() {
		g.Cluster = append(g.Cluster, rule(parameter.Group, parameter.Resource, "get"))
	}
	for _, kind := range components.ClusterKinds {
		verbs := "update delete"
		if kind.Kind == crdKind.Kind {
			verbs = "update"
		}
		g.Cluster = slices.Concat(g.Cluster, []rbacv1.PolicyRule{
			rule(kind.Group, kind.Resource, "get list watch create"),
			rule(kind.Group, kind.Resource, verbs, components.Names(kind.Kind)...),
		})
	}
	return g.Add(components.OperandGrants()).Add(alerting.Grants()).Add(plurals.Grants())
}
