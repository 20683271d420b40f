package components

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/deletion"
	"github.com/capibridge/capibridge/pkg/internal/providerrbac"
)

// Grants are a service account's permissions, by where they apply.
type Grants struct {
	Cluster           []rbacv1.PolicyRule
	MachineNamespace  []rbacv1.PolicyRule
	OperatorNamespace []rbacv1.PolicyRule
}

// Add returns the permissions of both.
func (g Grants) Add(more Grants) Grants {
	return Grants{
		Cluster:           slices.Concat(g.Cluster, more.Cluster),
		MachineNamespace:  slices.Concat(g.MachineNamespace, more.MachineNamespace),
		OperatorNamespace: slices.Concat(g.OperatorNamespace, more.OperatorNamespace),
	}
}

// Rule builds a rule from space-separated resources and verbs.
func Rule(group, resources, verbs string, resourceNames ...string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{
		APIGroups:     []string{group},
		Resources:     strings.Fields(resources),
		Verbs:         strings.Fields(verbs),
		ResourceNames: resourceNames,
	}
}

// Objects returns a service account in the operator's namespace, and the roles
// and bindings that give it the permissions.
func (g Grants) Objects(account string) []client.Object {
	name := "capibridge-" + strings.TrimPrefix(account, "capibridge-")
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: names.OperatorNamespace, Name: account}}
	objects := []client.Object{
		&corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Namespace: names.OperatorNamespace, Name: account}},
		&rbacv1.ClusterRole{ObjectMeta: metav1.ObjectMeta{Name: name}, Rules: g.Cluster},
		&rbacv1.ClusterRoleBinding{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Subjects:   subjects,
			RoleRef:    rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "ClusterRole", Name: name},
		},
	}
	objects = append(objects, BoundRole(names.MachineNamespace, name, g.MachineNamespace, subjects)...)
	return append(objects, BoundRole(names.OperatorNamespace, name, g.OperatorNamespace, subjects)...)
}

// BoundRole returns a Role and its binding, or nothing if there are no rules.
func BoundRole(namespace, name string, rules []rbacv1.PolicyRule, subjects []rbacv1.Subject) []client.Object {
	if len(rules) == 0 {
		return nil
	}
	meta := metav1.ObjectMeta{Namespace: namespace, Name: name}
	return []client.Object{
		&rbacv1.Role{ObjectMeta: meta, Rules: rules},
		&rbacv1.RoleBinding{ObjectMeta: meta, Subjects: subjects, RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: "Role", Name: name}},
	}
}

// OperandGrants returns all that the operands may do. Kubernetes lets the
// operator grant only what it holds.
func OperandGrants() Grants { return coreGrants().Add(workloadGrants()).Add(providerGrants()) }

func rbac() []client.Object {
	return slices.Concat(
		coreGrants().Objects(names.CoreServiceAccount),
		workloadGrants().Objects(WorkloadServiceAccount),
		providerGrants().Objects(names.ProviderServiceAccount),
	)
}

func providerGrants() Grants {
	return Grants{
		Cluster:           providerrbac.ClusterRules(),
		MachineNamespace:  providerrbac.Rules(),
		OperatorNamespace: providerrbac.LeaderElectionRules(),
	}
}

func workloadGrants() Grants {
	return Grants{Cluster: []rbacv1.PolicyRule{
		Rule("", "nodes", "get list watch patch delete"),
		Rule("", "namespaces", "list watch"),
		Rule("", "pods persistentvolumes", "list"),
		Rule("", "pods/eviction", "create"),
		Rule("apps", "daemonsets", "get"),
		Rule("storage.k8s.io", "volumeattachments", "list"),
		// Core's health probe.
		{NonResourceURLs: []string{"/"}, Verbs: []string{"get"}},
	}}
}

// coreGrants narrows core's own role: to one namespace, to the kinds that are
// installed, and to reading Secrets, ConfigMaps and CRDs.
func coreGrants() Grants {
	g := Grants{
		Cluster: []rbacv1.PolicyRule{
			Rule("apiextensions.k8s.io", "customresourcedefinitions", "get list watch"),
			deletion.NamespaceRule(),
			Rule("authentication.k8s.io", "tokenreviews", "create"),
			Rule("authorization.k8s.io", "subjectaccessreviews", "create"),
		},
		MachineNamespace: []rbacv1.PolicyRule{
			Rule("", "configmaps secrets", "get list watch"),
			Rule("", "events", "create patch"),
			Rule("events.k8s.io", "events", "create patch"),
			Rule(bridgev1.GroupVersion.Group, "externalcontrolplanes", "get list watch patch delete"),
		},
		OperatorNamespace: []rbacv1.PolicyRule{
			Rule("coordination.k8s.io", "leases", "create"),
			Rule("coordination.k8s.io", "leases", "get update", names.CoreLease),
			Rule("", "events", "create patch"),
		},
	}
	for _, rule := range readUpstream[rbacv1.ClusterRole]("role.json")[0].Rules {
		for _, group := range rule.APIGroups {
			if resources := narrow(rule.Resources, installedResources(group)); len(resources) > 0 {
				g.MachineNamespace = append(g.MachineNamespace, rbacv1.PolicyRule{APIGroups: []string{group}, Resources: resources, Verbs: rule.Verbs})
			}
		}
	}
	return g
}

// unknownToCore are the provider's kinds that no object of Cluster API's refers to.
var unknownToCore = []string{"nutanixfailuredomains", "nutaniximages", "nutanixpreflights"}

func narrow(resources, installed []string) []string {
	if slices.Contains(resources, rbacv1.ResourceAll) {
		return slices.DeleteFunc(installed, func(r string) bool { return slices.Contains(unknownToCore, r) })
	}
	return slices.DeleteFunc(slices.Clone(resources), func(resource string) bool {
		parent, _, _ := strings.Cut(resource, "/")
		return !slices.Contains(installed, parent)
	})
}
