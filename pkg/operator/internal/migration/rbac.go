package migration

import (
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/capibridge/capibridge/pkg/internal/deletion"
	"github.com/capibridge/capibridge/pkg/operator/internal/machines/holds"
)

func rule(group string, resources []string, verbs ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: verbs}
}

// NamespaceRules is what the bridge and the health checks need in the Machine API's namespace.
func NamespaceRules() []rbacv1.PolicyRule {
	const mapi, capi, infra, own = "machine.openshift.io", "cluster.x-k8s.io", "infrastructure.cluster.x-k8s.io", "capibridge.openshift.io"
	manage := []string{"get", "list", "watch", "create", "patch", "delete"}
	return []rbacv1.PolicyRule{
		rule(own, []string{"handovers", "machinerollouts"}, manage...),
		rule(own, []string{"machinerolloutpolicies"}, "get", "list", "watch"),
		rule(own, []string{"handovers/status", "machinerollouts/status", "machinerolloutpolicies/status"}, "patch"),
		rule(mapi, []string{"machines", "machinesets"}, manage...),
		rule(mapi, []string{"machinehealthchecks"}, "get", "list", "watch", "patch"),
		rule(mapi, []string{"machines/status", "machinesets/status", "machinehealthchecks/status"}, "patch"),
		rule(capi, []string{"clusters"}, "get", "list", "watch"),
		rule(capi, []string{"machinedeployments", "machinesets", "machines", "machinehealthchecks"}, manage...),
		rule(infra, []string{"nutanixmachinetemplates", "nutanixmachines", "nutanixpreflights"}, manage...),
		// Owner references that block their owner's deletion need these.
		rule(mapi, []string{"machinesets/finalizers"}, "update"),
		rule(capi, []string{"machinedeployments/finalizers", "machinesets/finalizers", "machines/finalizers"}, "update"),
		rule("", []string{"secrets"}, "get"),
		rule("events.k8s.io", []string{"events"}, "create", "patch"),
	}
}

// ClusterRules is what they need everywhere.
func ClusterRules() []rbacv1.PolicyRule {
	return append(holds.Rules(),
		rule("config.openshift.io", []string{"infrastructures"}, "get", "list", "watch"),
		rule("", []string{"nodes"}, "get", "list", "watch", "patch"),
		rule("apiextensions.k8s.io", []string{"customresourcedefinitions"}, "list"),
		deletion.NamespaceRule(),
		// Whoever creates an admission policy must be able to read its parameters.
		rule("capibridge.openshift.io", []string{"handovers"}, "get"),
		rule("cluster.x-k8s.io", []string{"machines", "machinedeployments"}, "get"),
	)
}
