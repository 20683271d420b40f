package clusterctl

import (
	"os"
	"regexp"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
)

// clusterctl substitutes every variable in the file, even in a CRD's description.
func TestTheImageIsTheOnlyVariable(t *testing.T) {
	g := NewWithT(t)
	data, err := Components()
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(regexp.MustCompile(`\$\{[^}]*\}|\$\$`).FindAllString(string(data), -1)).To(Equal([]string{image}))
}

func TestTheDocsListEveryVariableOfTheTemplate(t *testing.T) {
	g := NewWithT(t)
	template, err := os.ReadFile("../../../../../config/clusterctl/cluster-template.yaml")
	g.Expect(err).NotTo(HaveOccurred())
	docs, err := os.ReadFile("../../../../../docs/clusterctl.md")
	g.Expect(err).NotTo(HaveOccurred())
	setByFlags := []string{"CLUSTER_NAME", "WORKER_MACHINE_COUNT"}
	for _, match := range regexp.MustCompile(`\$\{(\w+)`).FindAllStringSubmatch(string(template), -1) {
		if !slices.Contains(setByFlags, match[1]) {
			g.Expect(string(docs)).To(ContainSubstring("`" + match[1] + "`"))
		}
	}
}

// Only OpenShift mounts a bundle, so here the provider trusts what the image has where Go looks first.
func TestTheImageHasCertificateAuthorities(t *testing.T) {
	g := NewWithT(t)
	g.Expect(deployment().Spec.Template.Spec.Containers[0].Env).NotTo(ContainElement(HaveField("Name", HavePrefix("SSL_CERT_"))))
	g.Expect(os.ReadFile("../../../../../Dockerfile")).To(MatchRegexp(`(?m)^COPY --from=build \S+ /etc/ssl/certs/ca-certificates\.crt$`))
}
