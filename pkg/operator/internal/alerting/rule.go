// Package alerting describes Prometheus alerts, and installs the one that must outlive the operator.
package alerting

const runbooks = "https://github.com/capibridge/capibridge/blob/main/docs/runbooks/"

// RuleSpec is the spec of a PrometheusRule.
type RuleSpec struct {
	Groups []Group `json:"groups"`
}

// Group is alerts that are evaluated together.
type Group struct {
	Name  string  `json:"name"`
	Rules []Alert `json:"rules"`
}

// Alert is one alerting rule.
type Alert struct {
	Name        string            `json:"alert"`
	Expr        string            `json:"expr"`
	For         string            `json:"for"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
}

// Warning returns an alert, whose runbook is docs/runbooks/NAME.md. It must end
// up with a namespace label, by which OpenShift routes alerts.
func Warning(name, expr, wait, summary, description string) Alert {
	return Alert{
		Name: name, Expr: expr, For: wait,
		Labels:      map[string]string{"severity": "warning"},
		Annotations: map[string]string{"summary": summary, "description": description, "runbook_url": runbooks + name + ".md"},
	}
}
