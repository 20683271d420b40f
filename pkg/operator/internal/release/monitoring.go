package release

import (
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

const (
	monitoringVersion = "monitoring.coreos.com/v1"
	monitoringStem    = "10_"
)

func isMonitoring(m manifest) bool { return strings.HasPrefix(m.name, monitoringStem) }

func monitoring() []manifest {
	discovery := components.BoundRole(names.OperatorNamespace, "capibridge-prometheus",
		[]rbacv1.PolicyRule{
			components.Rule("", "endpoints pods services", "get list watch"),
			components.Rule("discovery.k8s.io", "endpointslices", "get list watch"),
		},
		[]rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: "openshift-monitoring", Name: "prometheus-k8s"}})
	all := []manifest{
		{monitoringStem + "prometheus-role", discovery[0]},
		{monitoringStem + "prometheus-rolebinding", discovery[1]},
	}
	for _, service := range []string{names.OperatorServiceAccount, names.CoreServiceAccount, names.ProviderServiceAccount} {
		all = append(all, manifest{monitoringStem + "servicemonitor-" + service, serviceMonitor(service)})
	}
	return append(all, manifest{monitoringStem + "alerts", alerts()}, manifest{monitoringStem + "dashboard", dashboard()})
}

type serviceMonitorSpec struct {
	Selector  metav1.LabelSelector `json:"selector"`
	Endpoints []scrapeEndpoint     `json:"endpoints"`
}

type scrapeEndpoint struct {
	Port            string    `json:"port"`
	Scheme          string    `json:"scheme"`
	Interval        string    `json:"interval"`
	BearerTokenFile string    `json:"bearerTokenFile"`
	TLSConfig       scrapeTLS `json:"tlsConfig"`
}

type scrapeTLS struct {
	CAFile     string `json:"caFile"`
	ServerName string `json:"serverName"`
}

func serviceMonitor(service string) *resource[serviceMonitorSpec] {
	return newResource(monitoringVersion, "ServiceMonitor", names.OperatorNamespace, service, serviceMonitorSpec{
		Selector: metav1.LabelSelector{MatchLabels: map[string]string{components.NameLabel: service}},
		Endpoints: []scrapeEndpoint{{
			Port: "metrics", Scheme: "https", Interval: "30s",
			// Both paths are in Prometheus's pod.
			BearerTokenFile: "/var/run/secrets/kubernetes.io/serviceaccount/token",
			TLSConfig: scrapeTLS{
				CAFile:     "/etc/prometheus/configmaps/serving-certs-ca-bundle/service-ca.crt",
				ServerName: service + "." + names.OperatorNamespace + ".svc",
			},
		}},
	})
}
