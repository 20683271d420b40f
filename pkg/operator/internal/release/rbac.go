package release

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
	"github.com/capibridge/capibridge/pkg/operator/internal/machines/cluster"
	"github.com/capibridge/capibridge/pkg/operator/internal/machines/pools"
	"github.com/capibridge/capibridge/pkg/operator/internal/machines/rolling"
	"github.com/capibridge/capibridge/pkg/operator/internal/machines/templates"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration"
	"github.com/capibridge/capibridge/pkg/operator/internal/nodes/approver"
	"github.com/capibridge/capibridge/pkg/operator/internal/nodes/node"
)

// grants returns the operator's permissions: what each of its parts asks for.
func grants() components.Grants {
	process := components.Grants{
		Cluster: []rbacv1.PolicyRule{
			components.Rule("authentication.k8s.io", "tokenreviews", "create"),
			components.Rule("authorization.k8s.io", "subjectaccessreviews", "create"),
		},
		OperatorNamespace: []rbacv1.PolicyRule{
			// Leader election.
			components.Rule("coordination.k8s.io", "leases", "create"),
			components.Rule("coordination.k8s.io", "leases", "get update", names.OperatorServiceAccount),
			components.Rule("", "events", "create patch"),
		},
	}
	g := process.Add(lifecycle.Grants()).Add(cluster.Grants()).Add(pools.Grants()).Add(approver.Grants()).Add(node.Grants()).
		Add(rolling.Grants()).Add(templates.Grants()).
		Add(components.Grants{Cluster: migration.ClusterRules(), MachineNamespace: migration.NamespaceRules()})
	return components.Grants{Cluster: compactRules(g.Cluster), MachineNamespace: compactRules(g.MachineNamespace), OperatorNamespace: compactRules(g.OperatorNamespace)}
}

// compactRules returns the same permissions with each resource named once, in order, for people to review.
func compactRules(rules []rbacv1.PolicyRule) []rbacv1.PolicyRule {
	type target struct{ group, resource, names string }
	verbs := map[target]sets.Set[string]{}
	var urls []rbacv1.PolicyRule
	for _, rule := range rules {
		if len(rule.NonResourceURLs) > 0 {
			urls = append(urls, rule)
		}
		for _, group := range rule.APIGroups {
			for _, resource := range rule.Resources {
				t := target{group, resource, strings.Join(rule.ResourceNames, " ")}
				verbs[t] = verbs[t].Union(sets.New(rule.Verbs...))
			}
		}
	}
	var out []rbacv1.PolicyRule
	for _, t := range slices.SortedFunc(maps.Keys(verbs), func(a, b target) int {
		return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.resource, b.resource), cmp.Compare(a.names, b.names))
	}) {
		needed := verbs[t]
		if t.names != "" {
			needed = needed.Difference(verbs[target{t.group, t.resource, ""}])
		}
		rule := components.Rule(t.group, t.resource, strings.Join(sets.List(needed), " "), strings.Fields(t.names)...)
		like := slices.IndexFunc(out, func(r rbacv1.PolicyRule) bool {
			return r.APIGroups[0] == t.group && slices.Equal(r.Verbs, rule.Verbs) && slices.Equal(r.ResourceNames, rule.ResourceNames)
		})
		if like >= 0 {
			out[like].Resources = append(out[like].Resources, t.resource)
		} else if len(needed) > 0 {
			out = append(out, rule)
		}
	}
	return append(out, urls...)
}

// fileStem names the file of one of the operator's RBAC objects.
func fileStem(object client.Object) string {
	components.SetKind(object)
	kind := strings.ToLower(object.GetObjectKind().GroupVersionKind().Kind)
	if object.GetNamespace() == names.MachineNamespace {
		return kind + "_machines"
	}
	return kind
}
