// Package providerrbac lists the permissions that the provider runs with, for
// whatever installs it.
package providerrbac

import (
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/capibridge/capibridge/pkg/internal/deletion"
)

const infrastructure = "infrastructure.cluster.x-k8s.io"

// Rules are needed wherever the provider watches: in the namespace given by
// --namespace, or in all of them without that flag.
func Rules() []rbacv1.PolicyRule {
	read := []string{"get", "list", "watch"}
	return []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"configmaps", "secrets"}, Verbs: read},
		{APIGroups: []string{"", "events.k8s.io"}, Resources: []string{"events"}, Verbs: []string{"create", "patch"}},
		{APIGroups: []string{"cluster.x-k8s.io"}, Resources: []string{"clusters", "machines", "machinesets"}, Verbs: read},
		// These are checked before a VM is adopted or deleted. A cluster need not have them.
		{APIGroups: []string{"machine.openshift.io"}, Resources: []string{"machines"}, Verbs: []string{"get", "list"}},
		{APIGroups: []string{"capibridge.openshift.io"}, Resources: []string{"externalcontrolplanes"}, Verbs: []string{"get"}},
		{
			APIGroups: []string{infrastructure},
			Resources: []string{"nutanixfailuredomains", "nutanixmachinetemplates", "nutanixpreflights"},
			Verbs:     read,
		},
		{
			APIGroups: []string{infrastructure},
			Resources: []string{"nutanixclusters", "nutanixmachines"},
			Verbs:     []string{"get", "list", "watch", "patch"},
		},
		{APIGroups: []string{infrastructure}, Resources: []string{"nutaniximages"}, Verbs: []string{"get", "list", "watch", "delete"}},
		{
			APIGroups: []string{infrastructure},
			Resources: []string{"nutanixclusters/status", "nutaniximages/status", "nutanixmachines/status", "nutanixmachinetemplates/status", "nutanixpreflights/status"},
			Verbs:     []string{"patch"},
		},
	}
}

// ProtectInUseRules are needed beside Rules with --protect-in-use or --label-for-move, to set finalizers and labels.
func ProtectInUseRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{{APIGroups: []string{""}, Resources: []string{"configmaps", "secrets"}, Verbs: []string{"patch"}}}
}

// LeaderElectionRules are needed in the namespace given by --leader-elect-namespace.
func LeaderElectionRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		{APIGroups: []string{"coordination.k8s.io"}, Resources: []string{"leases"}, Verbs: []string{"get", "create", "update"}},
		{APIGroups: []string{""}, Resources: []string{"events"}, Verbs: []string{"create", "patch"}},
	}
}

// ClusterRules are needed cluster-wide, to check that a VM is safe to delete, and who is asking for metrics.
func ClusterRules() []rbacv1.PolicyRule {
	return []rbacv1.PolicyRule{
		{APIGroups: []string{""}, Resources: []string{"nodes"}, Verbs: []string{"get", "list"}},
		{APIGroups: []string{"apiextensions.k8s.io"}, Resources: []string{"customresourcedefinitions"}, Verbs: []string{"list"}},
		deletion.NamespaceRule(),
		{APIGroups: []string{"authentication.k8s.io"}, Resources: []string{"tokenreviews"}, Verbs: []string{"create"}},
		{APIGroups: []string{"authorization.k8s.io"}, Resources: []string{"subjectaccessreviews"}, Verbs: []string{"create"}},
	}
}
