package release

import (
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
)

// board is the part of Grafana's format that OpenShift's console reads.
type board struct {
	Title         string   `json:"title"`
	UID           string   `json:"uid"`
	SchemaVersion int      `json:"schemaVersion"`
	Tags          []string `json:"tags"`
	Rows          []row    `json:"rows"`
}

type row struct {
	Title     string  `json:"title"`
	ShowTitle bool    `json:"showTitle"`
	Panels    []panel `json:"panels"`
}

type panel struct {
	ID      int      `json:"id"`
	Title   string   `json:"title"`
	Type    string   `json:"type"`
	Span    int      `json:"span"`
	Legend  legend   `json:"legend"`
	Targets []target `json:"targets"`
}

type legend struct {
	Show bool `json:"show"`
}

type target struct {
	Expr         string `json:"expr"`
	LegendFormat string `json:"legendFormat,omitempty"`
}

func dashboardRows() []row {
	id := 0
	stat := func(title, expr string) panel {
		id++
		return panel{ID: id, Title: title, Type: "singlestat", Span: 3, Targets: []target{{Expr: expr + " or vector(0)"}}}
	}
	graph := func(title string, targets ...target) panel {
		id++
		return panel{ID: id, Title: title, Type: "graph", Span: 6, Legend: legend{Show: true}, Targets: targets}
	}
	provisioning := func(quantile string) string {
		return "histogram_quantile(" + quantile + ", sum by (le) (rate(capibridge_machine_provision_duration_seconds_bucket[30m])))"
	}
	return []row{
		{"Sets", true, []panel{
			stat("On the Machine API", `sum(capibridge_sets{authority="MachineAPI"})`),
			stat("Migrating", `sum(capibridge_sets{authority="Migrating"})`),
			stat("On Cluster API", `sum(capibridge_sets{authority="ClusterAPI"})`),
			stat("Out of sync", `count(capibridge_set_synchronized == 0)`),
			graph("Sets by phase", target{`sum by (phase) (capibridge_sets) > 0`, "{{phase}}"}),
			graph("Age of handovers under way (seconds)", target{`max by (name) (capibridge_handover_age_seconds)`, "{{name}}"}),
		}},
		{"Machines", true, []panel{
			graph("Cluster API machines by state", target{`sum by (reason) (capibridge_machines)`, "{{reason}}"}),
			graph("Provisioning time (seconds)", target{provisioning("0.5"), "median"}, target{provisioning("0.95"), "95th percentile"}),
			graph("Stuck machines", target{`sum by (reason) (capibridge_machines_stuck)`, "{{reason}}"}),
			graph("Machines that differ from their template", target{`sum by (name) (capibridge_set_outdated_machines)`, "{{name}}"}),
		}},
		{"Prism Central", true, []panel{
			graph("Requests a second, by result", target{`sum by (code) (rate(capibridge_prism_requests_total[5m]))`, "{{code}}"}),
			graph("Latency, 95th percentile (seconds)",
				target{`histogram_quantile(0.95, sum by (le, operation) (rate(capibridge_prism_request_duration_seconds_bucket[5m])))`, "{{operation}}"}),
		}},
	}
}

func dashboard() *corev1.ConfigMap {
	data, err := json.MarshalIndent(board{Title: "Machines / capibridge", UID: "capibridge", SchemaVersion: 14, Tags: []string{"capibridge"}, Rows: dashboardRows()}, "", " ")
	utilruntime.Must(err)
	return &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: "openshift-config-managed", Name: "dashboard-capibridge",
			Labels: map[string]string{"console.openshift.io/dashboard": "true"},
		},
		Data: map[string]string{"capibridge.json": string(data)},
	}
}
