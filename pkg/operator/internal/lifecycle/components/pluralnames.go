package components

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"

	"github.com/capibridge/capibridge/api/names"
)

// PluralNamesReplicas is two, because no namespace can be deleted while an aggregated API is down.
const PluralNamesReplicas = 2

// PluralNamesGrants are what the server needs to delete its APIService when it is going for good.
func PluralNamesGrants() Grants {
	return Grants{
		Cluster: []rbacv1.PolicyRule{
			Rule("", "namespaces", "list watch", names.OperatorNamespace),
			Rule(apiregistrationv1.GroupName, "apiservices", "delete", names.PluralNamesAPIService),
		},
		OperatorNamespace: []rbacv1.PolicyRule{Rule("apps", "deployments", "get", names.PluralNamesServer)},
	}
}

// pluralNames is the server's stage, if it is asked for. The APIService is in no stage, since it comes and goes with the pods.
func pluralNames(s Settings) []Stage {
	if !s.PluralNames {
		return nil
	}
	w := Workload{
		Name: names.PluralNamesServer, Image: s.Image, Webhooks: true,
		Args: slices.Concat([]string{
			portFlag("--health-addr=:", healthPort), portFlag("--serve-addr=:", webhookPort), "--cert-dir=" + CertDir, fmt.Sprintf("--v=%d", s.Verbosity),
		}, s.TLS.args()),
		PodAnnotations: map[string]string{"capibridge.openshift.io/release": s.Version},
	}
	policy, service, deployment := w.NetworkPolicy(), w.Service(), w.Deployment()
	pod := &deployment.Spec.Template.Spec
	container := &pod.Containers[0]

	// It has no metrics, which are the first of each of these.
	policy.Spec.Ingress, service.Spec.Ports, container.Ports = policy.Spec.Ingress[1:], service.Spec.Ports[1:], container.Ports[1:]

	deployment.Spec.Replicas = new(int32(PluralNamesReplicas))
	// Only preferred, so that both start on a single Node too.
	pod.Affinity = &corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
		PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{
			Weight: 100, PodAffinityTerm: corev1.PodAffinityTerm{TopologyKey: corev1.LabelHostname, LabelSelector: deployment.Spec.Selector},
		}},
	}}
	// The API servers go on calling a pod for a moment after it is told to stop.
	container.Lifecycle = &corev1.Lifecycle{PreStop: &corev1.LifecycleHandler{Sleep: &corev1.SleepAction{Seconds: 5}}}
	container.Resources.Requests[corev1.ResourceMemory] = resource.MustParse("20Mi")

	budget := &policyv1.PodDisruptionBudget{ObjectMeta: w.meta(), Spec: policyv1.PodDisruptionBudgetSpec{
		Selector: deployment.Spec.Selector, MaxUnavailable: new(intstr.FromInt32(1)),
		// A pod that is broken must not hold up the drain of a control-plane Node.
		UnhealthyPodEvictionPolicy: new(policyv1.AlwaysAllow),
	}}
	return []Stage{stage("the server for plural names", append(PluralNamesGrants().Objects(w.Name), policy, service, budget, deployment)...)}
}

// PluralNamesAPIService raises the Machine API's group above the 1000 of every CRD's.
// Its own version comes last in the group, so that the preferred one stays.
func PluralNamesAPIService() *apiregistrationv1.APIService {
	return &apiregistrationv1.APIService{
		ObjectMeta: metav1.ObjectMeta{
			Name:        names.PluralNamesAPIService,
			Labels:      map[string]string{ManagedByLabel: ManagedBy},
			Annotations: map[string]string{InjectCABundleAnnotation: "true"},
		},
		Spec: apiregistrationv1.APIServiceSpec{
			Group: names.PluralNamesGroup, GroupPriorityMinimum: 1001,
			Version: names.PluralNamesVersion, VersionPriority: 1,
			Service: &apiregistrationv1.ServiceReference{Namespace: names.OperatorNamespace, Name: names.PluralNamesServer, Port: new(int32(webhookPort))},
		},
	}
}
