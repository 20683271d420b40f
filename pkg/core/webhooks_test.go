package core

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

func TestEveryInstalledWebhookIsServed(t *testing.T) {
	g, scheme := NewWithT(t), runtime.NewScheme()
	g.Expect(kinds.AddToScheme(scheme)).To(Succeed())
	api := httptest.NewServer(http.NotFoundHandler())
	defer api.Close()
	mgr, err := ctrl.NewManager(&rest.Config{Host: api.URL}, ctrl.Options{Scheme: scheme, Metrics: server.Options{BindAddress: "0"}})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(addWebhooks(mgr, nil)).To(Succeed())

	// The operator installs the webhooks of these CRDs. Both kinds of configuration name a path in the same field.
	crds := readInstalled[apiextensionsv1.CustomResourceDefinition](g, "crds.json")
	paths := []string{"/convert"}
	for _, config := range readInstalled[admissionv1.ValidatingWebhookConfiguration](g, "webhooks.json") {
		for _, hook := range config.Webhooks {
			resource := hook.Rules[0].Resources[0] + "." + hook.Rules[0].APIGroups[0]
			if slices.ContainsFunc(crds, func(crd apiextensionsv1.CustomResourceDefinition) bool { return crd.Name == resource }) {
				paths = append(paths, *hook.ClientConfig.Service.Path)
			}
		}
	}
	g.Expect(len(paths)).To(BeNumerically(">", 10))
	for _, path := range paths {
		_, pattern := mgr.GetWebhookServer().WebhookMux().Handler(httptest.NewRequestWithContext(t.Context(), http.MethodPost, path, nil))
		g.Expect(pattern).To(Equal(path))
	}
}

func readInstalled[T any](g *WithT, file string) (objects []T) {
	data, err := os.ReadFile("../operator/internal/lifecycle/components/upstream/" + file)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(json.Unmarshal(data, &objects)).To(Succeed())
	return objects
}
