package bundle

import (
	"cmp"
	"path"
	"slices"
	"strings"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	appsv1 "k8s.io/api/apps/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/doctor/redact"
)

// source is a kind of object that a bundle holds.
type source struct {
	kind      schema.GroupVersionKind
	namespace string
	// nameParts, if there are any, keep it to the objects whose name has one.
	nameParts []string
}

func kinds(namespace string, gv schema.GroupVersion, kinds string, nameParts ...string) (out []source) {
	for kind := range strings.FieldsSeq(kinds) {
		out = append(out, source{gv.WithKind(kind), namespace, nameParts})
	}
	return out
}

var sources = slices.Concat(
	kinds("", bridgev1.GroupVersion, "CAPIBridge"),
	kinds("", configv1.GroupVersion, "ClusterVersion Infrastructure Proxy FeatureGate"),
	kinds("", configv1.GroupVersion, "ClusterOperator", names.ClusterOperator, "machine", "cluster-api", "cloud-controller", "autoscaler"),
	kinds("", corev1.SchemeGroupVersion, "Node"),
	kinds("", certificatesv1.SchemeGroupVersion, "CertificateSigningRequest"),
	kinds("", schema.GroupVersion{Group: "machineconfiguration.openshift.io", Version: "v1"}, "MachineConfigPool"),
	kinds("", apiextensionsv1.SchemeGroupVersion, "CustomResourceDefinition", clusterv1.GroupVersion.Group, bridgev1.GroupVersion.Group),
	kinds("", admissionv1.SchemeGroupVersion, "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration MutatingWebhookConfiguration", "capi", "cluster-api"),

	kinds(names.MachineNamespace, mapiv1beta1.GroupVersion, "MachineSet Machine MachineHealthCheck"),
	kinds(names.MachineNamespace, schema.GroupVersion{Group: "autoscaling.openshift.io", Version: "v1beta1"}, "MachineAutoscaler"),
	kinds(names.MachineNamespace, clusterv1.GroupVersion, "Cluster MachineDeployment MachineSet Machine MachineHealthCheck MachineDrainRule"),
	kinds(names.MachineNamespace, infrav1.GroupVersion, "NutanixCluster NutanixFailureDomain NutanixMachineTemplate NutanixMachine NutanixPreflight NutanixImage"),
	kinds(names.MachineNamespace, bridgev1.GroupVersion, "Handover MachineRollout MachineRolloutPolicy ExternalControlPlane"),
	kinds(names.MachineNamespace, corev1.SchemeGroupVersion, "Event"),

	kinds(names.OperatorNamespace, appsv1.SchemeGroupVersion, "Deployment"),
	kinds(names.OperatorNamespace, coordinationv1.SchemeGroupVersion, "Lease"),
	kinds(names.OperatorNamespace, corev1.SchemeGroupVersion, "Pod Event"),
)

// path is the name of the source's file, less its extension.
func (s source) path() string {
	resource, _ := meta.UnsafeGuessKindToResource(s.kind)
	return path.Join(cmp.Or(s.namespace, "cluster"), resource.GroupResource().String())
}

func (s source) selected(objects []unstructured.Unstructured) []unstructured.Unstructured {
	return slices.DeleteFunc(objects, func(o unstructured.Unstructured) bool {
		return len(s.nameParts) > 0 && !slices.ContainsFunc(s.nameParts, func(part string) bool { return strings.Contains(o.GetName(), part) })
	})
}

// versions leaves out those that could not be read.
type versions struct {
	Client    string   `json:"clientVersion"`
	Operator  string   `json:"operatorVersion,omitempty"`
	OpenShift string   `json:"openShiftVersion,omitempty"`
	PrismAPI  string   `json:"prismAPI,omitempty"`
	Kubelets  []string `json:"kubeletVersions,omitempty"`
}

func (v *versions) note(objects []unstructured.Unstructured) {
	for _, o := range objects {
		status := func(fields ...string) string {
			text, _, _ := unstructured.NestedString(o.Object, append([]string{"status"}, fields...)...)
			return redact.Text(text)
		}
		switch o.GetKind() {
		case "CAPIBridge":
			v.Operator = status("version")
		case "ClusterVersion":
			v.OpenShift = status("desired", "version")
		case infrav1.NutanixClusterKind:
			v.PrismAPI = status("prismAPI")
		case "Node":
			if kubelet := status("nodeInfo", "kubeletVersion"); kubelet != "" && !slices.Contains(v.Kubelets, kubelet) {
				v.Kubelets = append(v.Kubelets, kubelet)
			}
		}
	}
}
