package sandbox

import (
	"context"
	"fmt"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// OpenShiftVersion is a minor release, which decides what a preview feature set installs.
type OpenShiftVersion string

// The releases that a sandbox can claim to be. Its CRDs and feature gates are the newest one's in each.
const (
	OpenShift420 OpenShiftVersion = "4.20"
	OpenShift421 OpenShiftVersion = "4.21"
	OpenShift422 OpenShiftVersion = "4.22"
)

// OpenShiftVersions lists them, oldest first.
var OpenShiftVersions = []OpenShiftVersion{OpenShift420, OpenShift421, OpenShift422}

const previewNamespace = "openshift-cluster-api"

// ApplyPreview applies what a release's preview feature sets have of Cluster API on Nutanix, as the cluster-version
// operator would. That is a webhook for Clusters, which has no server there, and on 4.20 core's CRDs, here with no schemas.
func (s *Sandbox) ApplyPreview(ctx context.Context, release OpenShiftVersion) error {
	name, service, version := "cluster-capi-operator", "cluster-capi-operator-webhook-service", "v1beta2"
	annotations := map[string]string{"release.openshift.io/feature-set": "CustomNoUpgrade,TechPreviewNoUpgrade"}
	var scope *metav1.LabelSelector
	switch release {
	case OpenShift420:
		version = "v1beta1"
		if err := s.applyPreviewCRDs(ctx, version, annotations); err != nil {
			return err
		}
	case OpenShift422:
		name, service = "openshift-capi-controllers", "capi-controllers-webhook-service"
		annotations = map[string]string{"release.openshift.io/feature-gate": "ClusterAPIMachineManagement"}
		scope = &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: previewNamespace}}
	}
	return s.Client.Create(ctx, &admissionv1.ValidatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: name, Annotations: annotations},
		Webhooks: []admissionv1.ValidatingWebhook{{
			Name: "validation.cluster.cluster.x-k8s.io", NamespaceSelector: scope, AdmissionReviewVersions: []string{"v1"},
			FailurePolicy: new(admissionv1.Fail), SideEffects: new(admissionv1.SideEffectClassNone),
			ClientConfig: admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: previewNamespace, Name: service, Port: new(int32(9443))}},
			Rules: []admissionv1.RuleWithOperations{{
				Operations: []admissionv1.OperationType{admissionv1.Create, admissionv1.Update, admissionv1.Delete},
				Rule:       admissionv1.Rule{APIGroups: []string{"cluster.x-k8s.io"}, APIVersions: []string{version}, Resources: []string{"clusters"}},
			}},
		}},
	})
}

// applyPreviewCRDs replaces the spec of one that exists, and keeps its metadata.
func (s *Sandbox) applyPreviewCRDs(ctx context.Context, version string, annotations map[string]string) error {
	for group, kinds := range map[string][]string{
		"cluster.x-k8s.io":        {"Cluster", "Machine", "MachineSet", "MachineDeployment", "MachineDrainRule", "MachinePool", "MachineHealthCheck"},
		"addons.cluster.x-k8s.io": {"ClusterResourceSet", "ClusterResourceSetBinding"},
	} {
		for _, kind := range kinds {
			want := schemalessCRD(group, version, kind)
			err := retry.RetryOnConflict(retry.DefaultBackoff, func() error {
				crd := &apiextensionsv1.CustomResourceDefinition{ObjectMeta: want.ObjectMeta}
				_, err := controllerutil.CreateOrUpdate(ctx, s.Client, crd, func() error {
					crd.Annotations, crd.Spec = labels.Merge(crd.Annotations, annotations), want.Spec
					return nil
				})
				return err
			})
			if err != nil {
				return fmt.Errorf("applying the preview's CRD %s: %w", want.Name, err)
			}
		}
	}
	return nil
}
