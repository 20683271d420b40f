package release

import (
	configv1 "github.com/openshift/api/config/v1"
	imagev1 "github.com/openshift/api/image/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/packaging"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle"
)

const (
	// snapshot is replaced with the release's version when a payload is built.
	snapshot = "0.0.1-snapshot"

	// Run level 30 is the Machine API's, and 90 is for monitoring, whose CRDs come at 50.
	machineLevel    = "manifests/0000_30_capibridge_"
	monitoringLevel = "manifests/0000_90_capibridge_"
)

func payload() Files {
	files := Files{"manifests/image-references": objectYAML(imageReferences())}
	all := manifests(operator(packaging.DefaultImage, corev1.EnvVar{Name: "RELEASE_VERSION", Value: snapshot}))
	for _, m := range append(all, manifest{"02_credentialsrequest", credentialsRequest()}) {
		annotateForPayload(m.object)
		level := machineLevel
		if isMonitoring(m) {
			level = monitoringLevel
		}
		files[level+m.name+".yaml"] = objectYAML(m.object)
	}
	co := clusterOperator()
	annotateForPayload(co)
	files[machineLevel+"06_clusteroperator.yaml"] = toYAML(co)
	return files
}

func annotateForPayload(object client.Object) {
	annotations := map[string]string{
		packaging.PayloadAnnotation:                          "true",
		"include.release.openshift.io/single-node-developer": "true",
		// Without this capability there is no openshift-machine-api to put a Role in.
		"capability.openshift.io/name": "MachineAPI",
	}
	switch object.(type) {
	case *appsv1.Deployment:
		annotations["config.openshift.io/inject-proxy"] = names.OperatorServiceAccount
	case *resource[credentialsRequestSpec]:
		annotations["capability.openshift.io/name"] = "MachineAPI+CloudCredential"
	}
	object.SetAnnotations(labels.Merge(object.GetAnnotations(), annotations))
}

func imageReferences() *imagev1.ImageStream {
	return &imagev1.ImageStream{
		TypeMeta: metav1.TypeMeta{APIVersion: imagev1.GroupVersion.String(), Kind: "ImageStream"},
		Spec: imagev1.ImageStreamSpec{Tags: []imagev1.TagReference{{
			Name: "capibridge",
			From: &corev1.ObjectReference{Kind: "DockerImage", Name: packaging.DefaultImage},
		}}},
	}
}

// clusterOperator tells the cluster-version operator what to wait for.
func clusterOperator() *configv1.ClusterOperator {
	return &configv1.ClusterOperator{
		TypeMeta:   metav1.TypeMeta{APIVersion: configv1.GroupVersion.String(), Kind: "ClusterOperator"},
		ObjectMeta: metav1.ObjectMeta{Name: names.ClusterOperator},
		Status: configv1.ClusterOperatorStatus{
			Versions:       []configv1.OperandVersion{{Name: "operator", Version: snapshot}},
			RelatedObjects: lifecycle.RelatedObjects(),
		},
	}
}

type credentialsRequestSpec struct {
	SecretRef    corev1.SecretReference `json:"secretRef"`
	ProviderSpec metav1.TypeMeta        `json:"providerSpec"`
}

// credentialsRequest asks for the Secret that the Machine API uses too, so an
// upgrade to a release with capibridge needs no new credentials.
func credentialsRequest() client.Object {
	const version = "cloudcredential.openshift.io/v1"
	return newResource(version, "CredentialsRequest", "openshift-cloud-credential-operator", "openshift-capibridge-nutanix", credentialsRequestSpec{
		SecretRef:    corev1.SecretReference{Namespace: names.MachineNamespace, Name: names.DefaultCredentialsSecret},
		ProviderSpec: metav1.TypeMeta{APIVersion: version, Kind: "NutanixProviderSpec"},
	})
}
