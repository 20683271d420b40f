package components

import (
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
)

// WebhookConfiguration names core's mutating and its validating webhook configuration.
const WebhookConfiguration = "capibridge-cluster-api-core"

func core(s Settings) Workload {
	return operand(s, Workload{
		Name:     names.CoreServiceAccount,
		Webhooks: true,
		Args:     []string{portFlag("--webhook-addr=:", webhookPort), "--webhook-cert-dir=" + CertDir},
	})
}

// coreWebhooks returns core's webhooks for the kinds that are installed, scoped
// to the one namespace that core watches.
func coreWebhooks() []client.Object {
	meta := func() metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: WebhookConfiguration, Annotations: map[string]string{InjectCABundleAnnotation: "true"}}
	}
	scope := &metav1.LabelSelector{MatchLabels: map[string]string{corev1.LabelMetadataName: names.MachineNamespace}}
	serve := func(config admissionv1.WebhookClientConfig, rules []admissionv1.RuleWithOperations) bool {
		config.Service.Namespace = names.OperatorNamespace
		config.Service.Name = names.CoreServiceAccount
		config.Service.Port = ptr.To[int32](webhookPort)
		return slices.Contains(installedResources(rules[0].APIGroups[0]), rules[0].Resources[0])
	}

	// The file holds the mutating configuration, then the validating one.
	mutating := &admissionv1.MutatingWebhookConfiguration{ObjectMeta: meta()}
	for _, hook := range readUpstream[admissionv1.MutatingWebhookConfiguration]("webhooks.json")[0].Webhooks {
		if hook.NamespaceSelector = scope; serve(hook.ClientConfig, hook.Rules) {
			mutating.Webhooks = append(mutating.Webhooks, hook)
		}
	}
	validating := &admissionv1.ValidatingWebhookConfiguration{ObjectMeta: meta()}
	for _, hook := range readUpstream[admissionv1.ValidatingWebhookConfiguration]("webhooks.json")[1].Webhooks {
		if hook.NamespaceSelector = scope; serve(hook.ClientConfig, hook.Rules) {
			validating.Webhooks = append(validating.Webhooks, hook)
		}
	}
	return []client.Object{mutating, validating}
}

// installedResources returns the plural names of a group's CRDs.
func installedResources(group string) []string {
	var resources []string
	for _, c := range CRDs().Components {
		if crd := c.Object.(*apiextensionsv1.CustomResourceDefinition); crd.Spec.Group == group {
			resources = append(resources, crd.Spec.Names.Plural)
		}
	}
	return resources
}
