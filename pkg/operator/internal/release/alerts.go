package release

import (
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/operator/internal/alerting"
)

// alerts are those that come with the operator. Each expression keeps the namespace label.
func alerts() *resource[alerting.RuleSpec] {
	return newResource(monitoringVersion, "PrometheusRule", names.OperatorNamespace, "capibridge", alerting.RuleSpec{Groups: []alerting.Group{{
		Name: "capibridge",
		Rules: []alerting.Alert{
			alerting.Warning("CAPIBridgeHandoverStuck", `max by (namespace, kind, name) (capibridge_handover_age_seconds) > 1800`, "1m",
				"A migration or rollback has not finished in 30 minutes.",
				"{{ $labels.kind }} {{ $labels.name }} is between the Machine API and Cluster API, and neither may be scaling it. Run: oc capi status {{ $labels.name }}"),
			alerting.Warning("CAPIBridgeSetOutOfSync", `min by (namespace, kind, name) (capibridge_set_synchronized{authority="ClusterAPI"}) == 0`, "15m",
				"A migrated set differs between the Machine API and Cluster API.",
				"Changes to {{ $labels.kind }} {{ $labels.name }} are not reaching Cluster API. Run: oc capi status {{ $labels.name }}"),
			alerting.Warning("CAPIBridgeMachineStuck", `max by (namespace, reason) (capibridge_machines_stuck) > 0`, "5m",
				"Machines have not been ready, or have been deleting, for over 15 minutes.",
				"{{ $value }} machines are held up, with the reason {{ $labels.reason }}. Run: oc get nutanixmachines -n "+names.MachineNamespace),
			// The second half covers a VM that was kept before the provider's first scrape.
			alerting.Warning("CAPIBridgeVMKept", `max by (namespace) (increase(capibridge_vms_kept_total[1d]) > 0 or (capibridge_vms_kept_total > 0 unless capibridge_vms_kept_total offset 1d))`, "1m",
				"A VM was left running when its Machine was deleted.",
				"Deleting it was not safe, and nothing may be managing it now. Run: oc get events -n "+names.MachineNamespace+" --field-selector reason=VMKept"),
			alerting.Warning("CAPIBridgeUnclaimedVMs", `max by (namespace) (capibridge_unclaimed_vms) > 0`, "15m",
				"The cluster has VMs that no Machine or Node accounts for.",
				"{{ $value }} VMs have the cluster's category, and nothing will repair or delete them. Run: oc describe nutanixclusters -n "+names.MachineNamespace),
			alerting.Warning("CAPIBridgeCredentialsRejected", `max by (namespace) (capibridge_prism_credentials_rejected) > 0`, "5m",
				"Prism Central rejects the cluster's credentials.",
				"No VM can be created or deleted with them. Correct the Secret, by default "+names.DefaultCredentialsSecret+" in "+names.MachineNamespace+"."),
		},
	}}})
}
