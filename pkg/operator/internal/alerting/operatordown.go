package alerting

import (
	"context"
	"fmt"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

// The other alerts come with the operator's manifests, and go with them: OLM deletes
// a bundle's rules and ServiceMonitors with its ClusterServiceVersion. So the operator
// creates this rule itself, with no owner and outside its own namespace, and the rule
// needs no metric of ours.
const operatorDownRule = "capibridge-operator-down"

var ruleKind = schema.GroupVersionKind{Group: "monitoring.coreos.com", Version: "v1", Kind: "PrometheusRule"}

func operatorDown() Alert {
	// Under OLM the Deployment's name has a suffix.
	expr := fmt.Sprintf(`absent(kube_deployment_status_replicas_available{namespace=%q,deployment=~%q} > 0)`,
		names.OperatorNamespace, names.OperatorServiceAccount+".*")
	alert := Warning("CAPIBridgeOperatorDown", expr, "10m",
		"The capibridge operator is not running.",
		"Migrated MachineSets do not scale, and new Nodes may not join. Run: oc get deployments,pods -n "+names.OperatorNamespace)
	alert.Labels["namespace"] = names.OperatorNamespace
	return alert
}

// Grants are the permissions that InstallOperatorDown and RemoveOperatorDown need.
func Grants() components.Grants {
	return components.Grants{MachineNamespace: []rbacv1.PolicyRule{
		components.Rule(ruleKind.Group, "prometheusrules", "create"),
		components.Rule(ruleKind.Group, "prometheusrules", "get update delete", operatorDownRule),
	}}
}

func emptyRule() *unstructured.Unstructured {
	rule := &unstructured.Unstructured{}
	rule.SetGroupVersionKind(ruleKind)
	rule.SetNamespace(names.MachineNamespace)
	rule.SetName(operatorDownRule)
	return rule
}

// InstallOperatorDown creates or repairs the alert that fires when the operator is gone.
// It does nothing while the cluster has no monitoring, as early in an installation.
func InstallOperatorDown(ctx context.Context, c client.Client) error {
	rule := emptyRule()
	_, err := controllerutil.CreateOrUpdate(ctx, c, rule, func() (err error) {
		rule.SetLabels(labels.Merge(rule.GetLabels(), labels.Set{components.ManagedByLabel: components.ManagedBy}))
		spec := &RuleSpec{Groups: []Group{{Name: operatorDownRule, Rules: []Alert{operatorDown()}}}}
		rule.Object["spec"], err = runtime.DefaultUnstructuredConverter.ToUnstructured(spec)
		return err
	})
	if err != nil && !meta.IsNoMatchError(err) {
		return fmt.Errorf("installing PrometheusRule %s: %w", operatorDownRule, err)
	}
	return nil
}

// RemoveOperatorDown deletes that alert, once nothing needs the operator.
func RemoveOperatorDown(ctx context.Context, c client.Client) error {
	if err := client.IgnoreNotFound(c.Delete(ctx, emptyRule())); err != nil && !meta.IsNoMatchError(err) {
		return fmt.Errorf("deleting PrometheusRule %s: %w", operatorDownRule, err)
	}
	return nil
}
