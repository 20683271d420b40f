package components

import (
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
)

const (
	// MetricsPort serves metrics, over TLS, to authorised clients.
	MetricsPort   = 8443
	healthPort    = 9440
	webhookPort   = 9443
	apiServerPort = 6443

	// CertDir holds a pod's tls.crt and tls.key, which service-ca issues and rotates.
	CertDir    = "/etc/capibridge/tls"
	trustMount = "/etc/capibridge/trust"
)

// ServerArgs are the flags that give one of our own binaries its ports and certificate.
func ServerArgs() []string {
	return []string{portFlag("--health-addr=:", healthPort), portFlag("--metrics-addr=:", MetricsPort), "--metrics-cert-dir=" + CertDir}
}

func portFlag(prefix string, port int) string { return prefix + strconv.Itoa(port) }

func (t TLS) args() []string {
	var args []string
	if t.MinVersion != "" {
		args = append(args, "--tls-min-version="+t.MinVersion)
	}
	if len(t.CipherSuites) > 0 {
		args = append(args, "--tls-cipher-suites="+strings.Join(t.CipherSuites, ","))
	}
	return args
}

// Workload is the operator or an operand.
type Workload struct {
	// Name names the binary, the Deployment, its service account and its Service.
	Name           string
	Image          string
	Args           []string
	Env            []corev1.EnvVar
	PodAnnotations map[string]string
	// Webhooks opens the webhook port.
	Webhooks bool
	// AnyEgress lets the pod reach more than the API server.
	AnyEgress bool
}

// Objects returns the NetworkPolicy, the Service and the Deployment.
func (w Workload) Objects() []client.Object {
	return []client.Object{w.NetworkPolicy(), w.Service(), w.Deployment()}
}

func (w Workload) selector() map[string]string { return map[string]string{NameLabel: w.Name} }

func (w Workload) meta() metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: names.OperatorNamespace, Name: w.Name, Labels: w.selector()}
}

func (w Workload) servedPorts() []corev1.ContainerPort {
	ports := []corev1.ContainerPort{{Name: "metrics", ContainerPort: MetricsPort, Protocol: corev1.ProtocolTCP}}
	if w.Webhooks {
		ports = append(ports, corev1.ContainerPort{Name: "webhook", ContainerPort: webhookPort, Protocol: corev1.ProtocolTCP})
	}
	return ports
}

// Service exposes the ports, and asks service-ca for their certificate.
func (w Workload) Service() *corev1.Service {
	service := &corev1.Service{ObjectMeta: w.meta(), Spec: corev1.ServiceSpec{Selector: w.selector()}}
	service.Annotations = map[string]string{"service.beta.openshift.io/serving-cert-secret-name": w.Name + "-tls"}
	for _, port := range w.servedPorts() {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{
			Name: port.Name, Port: port.ContainerPort, Protocol: port.Protocol, TargetPort: intstr.FromString(port.Name),
		})
	}
	return service
}

// NetworkPolicy allows the traffic that the pod needs, and so denies the rest.
func (w Workload) NetworkPolicy() *networkingv1.NetworkPolicy {
	tcp := func(port int32) []networkingv1.NetworkPolicyPort {
		return []networkingv1.NetworkPolicyPort{{Protocol: ptr.To(corev1.ProtocolTCP), Port: ptr.To(intstr.FromInt32(port))}}
	}
	monitoring := &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: "openshift-monitoring"}}
	spec := networkingv1.NetworkPolicySpec{
		PodSelector: metav1.LabelSelector{MatchLabels: w.selector()},
		PolicyTypes: []networkingv1.PolicyType{networkingv1.PolicyTypeIngress, networkingv1.PolicyTypeEgress},
		Ingress:     []networkingv1.NetworkPolicyIngressRule{{Ports: tcp(MetricsPort), From: []networkingv1.NetworkPolicyPeer{{NamespaceSelector: monitoring}}}},
		Egress:      []networkingv1.NetworkPolicyEgressRule{{Ports: tcp(apiServerPort)}},
	}
	if w.Webhooks {
		// The API server is on the host network, which no selector matches.
		spec.Ingress = append(spec.Ingress, networkingv1.NetworkPolicyIngressRule{Ports: tcp(webhookPort)})
	}
	if w.AnyEgress {
		spec.Egress = []networkingv1.NetworkPolicyEgressRule{{}}
	}
	return &networkingv1.NetworkPolicy{ObjectMeta: w.meta(), Spec: spec}
}

// Deployment runs one pod on a control-plane node, since there may be no worker yet.
func (w Workload) Deployment() *appsv1.Deployment {
	annotations := map[string]string{
		"openshift.io/required-scc":               "restricted-v2",
		"target.workload.openshift.io/management": `{"effect": "PreferredDuringScheduling"}`,
	}
	maps.Copy(annotations, w.PodAnnotations)
	return &appsv1.Deployment{
		ObjectMeta: w.meta(),
		Spec: appsv1.DeploymentSpec{
			Replicas: ptr.To[int32](1),
			Selector: &metav1.LabelSelector{MatchLabels: w.selector()},
			// The old pod serves until the new one is ready, for ever if need be.
			Strategy: appsv1.DeploymentStrategy{
				Type:          appsv1.RollingUpdateDeploymentStrategyType,
				RollingUpdate: &appsv1.RollingUpdateDeployment{MaxUnavailable: ptr.To(intstr.FromInt32(0)), MaxSurge: ptr.To(intstr.FromInt32(1))},
			},
			Template: corev1.PodTemplateSpec{
				ObjectMeta: metav1.ObjectMeta{Labels: w.selector(), Annotations: annotations},
				Spec:       w.pod(),
			},
		},
	}
}

func (w Workload) pod() corev1.PodSpec {
	const master, controlPlane = "node-role.kubernetes.io/master", "node-role.kubernetes.io/control-plane"
	return corev1.PodSpec{
		ServiceAccountName: w.Name,
		PriorityClassName:  "system-cluster-critical",
		NodeSelector:       map[string]string{master: ""},
		Tolerations: []corev1.Toleration{
			{Key: master, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
			{Key: controlPlane, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoSchedule},
			{Key: corev1.TaintNodeNotReady, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: ptr.To[int64](120)},
			{Key: corev1.TaintNodeUnreachable, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: ptr.To[int64](120)},
		},
		SecurityContext: &corev1.PodSecurityContext{
			RunAsNonRoot:   ptr.To(true),
			SeccompProfile: &corev1.SeccompProfile{Type: corev1.SeccompProfileTypeRuntimeDefault},
		},
		Containers: []corev1.Container{w.container()},
		Volumes: []corev1.Volume{
			{Name: "tls", VolumeSource: corev1.VolumeSource{Secret: &corev1.SecretVolumeSource{SecretName: w.Name + "-tls"}}},
			{Name: "trust", VolumeSource: corev1.VolumeSource{ConfigMap: &corev1.ConfigMapVolumeSource{
				LocalObjectReference: corev1.LocalObjectReference{Name: TrustedCA},
				Optional:             ptr.To(true),
			}}},
		},
	}
}

func (w Workload) container() corev1.Container {
	probe := func(path string, period, failures int32) *corev1.Probe {
		return &corev1.Probe{
			ProbeHandler:     corev1.ProbeHandler{HTTPGet: &corev1.HTTPGetAction{Path: path, Port: intstr.FromString("health")}},
			PeriodSeconds:    period,
			TimeoutSeconds:   5,
			FailureThreshold: failures,
		}
	}
	return corev1.Container{
		Name:           w.Name,
		Image:          w.Image,
		Command:        []string{"/usr/bin/" + w.Name},
		Args:           w.Args,
		Env:            append(slices.Clone(w.Env), corev1.EnvVar{Name: "SSL_CERT_FILE", Value: path.Join(trustMount, TrustedCAKey)}),
		Ports:          append(w.servedPorts(), corev1.ContainerPort{Name: "health", ContainerPort: healthPort, Protocol: corev1.ProtocolTCP}),
		ReadinessProbe: probe("/readyz", 5, 3),
		LivenessProbe:  probe("/healthz", 20, 6),
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{
			corev1.ResourceCPU:    resource.MustParse("10m"),
			corev1.ResourceMemory: resource.MustParse("60Mi"),
		}},
		SecurityContext: &corev1.SecurityContext{
			AllowPrivilegeEscalation: ptr.To(false),
			ReadOnlyRootFilesystem:   ptr.To(true),
			Capabilities:             &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
		},
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
		VolumeMounts: []corev1.VolumeMount{
			{Name: "tls", MountPath: CertDir, ReadOnly: true},
			{Name: "trust", MountPath: trustMount, ReadOnly: true},
		},
	}
}
