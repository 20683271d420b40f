package release

import (
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/operator/internal/alerting"
)

// whyNoNode puts each reason of capibridge_machine_without_node_seconds into words.
const whyNoNode = `{{ if eq $labels.reason "VMNotReady" }}it has no running VM with an address` +
	`{{ else if eq $labels.reason "KubeletNotSeen" }}its VM runs, but no kubelet is asking to join, so Ignition or the network has failed` +
	`{{ else if eq $labels.reason "CertificateNotApproved" }}its kubelet's certificate request is not approved` +
	`{{ else if eq $labels.reason "NodeUninitialized" }}the cloud controller has not initialized its Node, and may lack the Secret ` +
	names.DefaultCredentialsSecret + ` in openshift-cloud-controller-manager` +
	`{{ else }}a Node has its name, but Cluster API has not linked the two{{ end }}`

// alerts are those that come with the operator. Each expression keeps the namespace label.
func alerts() *resource[alerting.RuleSpec] {
	return newResource(monitoringVersion, "PrometheusRule", names.OperatorNamespace, "capibridge", alerting.RuleSpec{Groups: []alerting.Group{{
		Name: "capibridge",
		Rules: []alerting.Alert{
			alerting.Warning("CAPIBridgeHandoverStuck", `max by (namespace, kind, name) (capibridge_handover_age_seconds) > 1800`, "1m",
				"A migration or rollback has not finished in 30 minutes.",
				"{{ $labels.kind }} {{ $labels.name }} is between the Machine API and Cluster API, and neither may be scaling it. Run: oc capi status {{ $labels.name }}"),
			alerting.Warning("CAPIBridgeSetOutOfSync", `min by (namespace, kind, name) (capibridge_set_synchronized{authority="ClusterAPI"}) == 0`, "15m",
				"A migrated set or a pool is out of sync.",
				"Changes to {{ $labels.kind }} {{ $labels.name }} are not reaching Cluster API. Run: oc capi status {{ $labels.name }}"),
			alerting.Warning("CAPIBridgeRolloutStalled", `max by (namespace, name, reason) (capibridge_rollout_stalled) > 0`, "2m",
				"A rollout has stalled, and needs help.",
				"The rollout of {{ $labels.name }} has stopped, with the reason {{ $labels.reason }}. Run: oc capi rollout status {{ $labels.name }}"),
			// CAPIBridgeCredentialsRejected fires once for what would fail every set's PrismAccess.
			alerting.Warning("CAPIBridgeTemplateFailsChecks", `max by (namespace, name, check) (capibridge_template_check_failed) > 0 `+
				`unless on (namespace) capibridge_prism_credentials_rejected > 0`, "10m",
				"A migrated set or a pool could not make a new machine.",
				"The template of {{ $labels.name }} fails the check {{ $labels.check }}. Its machines run on. Run: oc capi status {{ $labels.name }}"),
			alerting.Warning("CAPIBridgeMachineStuck", `max by (namespace, reason) (capibridge_machines_stuck) > 0`, "5m",
				"Machines have not been ready, or have been deleting, for over 15 minutes.",
				"{{ $value }} machines are held up, with the reason {{ $labels.reason }}. Run: oc get nutanixmachines -n "+names.MachineNamespace),
			// CAPIBridgeMachineStuck says more about a VM that is not ready, unless the provider is down or never saw it.
			alerting.Warning("CAPIBridgeMachineWithoutNode", `max by (namespace, name, reason) (capibridge_machine_without_node_seconds{reason!="VMNotReady"}) > 900 or `+
				`(max by (namespace, name, reason) (capibridge_machine_without_node_seconds{reason="VMNotReady"}) > 1800 unless on (namespace) capibridge_machines_stuck > 0)`, "1m",
				"A machine has not become a Node in 15 minutes.",
				"Machine {{ $labels.name }} has not joined the cluster: "+whyNoNode+". Run: oc describe machines.cluster.x-k8s.io {{ $labels.name }} -n "+names.MachineNamespace),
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
