package clusterctl

import (
	"fmt"
	"strings"
	"testing"
	"text/template"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/test/sandbox"
)

// clusterClass makes a cluster from a ClusterClass, on the provider's default Prism Central, and deletes it.
func (m management) clusterClass(t *testing.T, g *WithT, workload management, image string) {
	const name = "classy"
	oc := func(args ...string) string { return m.OC(t, append(args, "-n", name)...) }
	m.OC(t, "create", "namespace", name)
	m.connect(t, name, name, workload)
	var objects strings.Builder
	g.Expect(template.Must(template.ParseFiles("testdata/class.yaml.tmpl")).Execute(&objects, map[string]any{
		"Name": name, "Element": sandbox.DefaultElementUUID, "Subnet": sandbox.DefaultSubnetUUID, "Image": image, "Ignition": sandbox.IgnitionUserData("worker"),
	})).To(Succeed())
	m.Apply(t, objects.String(), "-n", name)
	m.Eventually(t, "the NutanixCluster says what it lacks", func() error {
		if conditions := oc("get", "nutanixclusters", "-o", "jsonpath={.items[*].status.conditions}"); !strings.Contains(conditions, "capibridge-system/capibridge-default-prism") {
			return fmt.Errorf("%s: %s", conditions, oc("get", "clusters", "-o", "jsonpath={.items[*].status.conditions}"))
		}
		return nil
	})

	g.Expect(m.Client.Create(t.Context(), &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: "capibridge-system", Name: "capibridge-default-prism"},
		Data: map[string][]byte{
			"credentials": sandbox.CredentialsSecret("", "").Data["credentials"], "ca.crt": m.PrismServer.CAPEM,
			"endpoint": fmt.Appendf(nil, "%s:%d", m.PrismServer.Host, m.PrismServer.Port),
		},
	})).To(Succeed())
	m.waitForMachines(t, name, 1, clusterv1.MachinePhaseProvisioned)
	g.Expect(string(m.vm(t, name).UserData)).To(ContainSubstring("/config/worker"))
	g.Expect(oc("get", "nutanixclusters", "-l", "example.com/from=template", "-o", "jsonpath={.items[*].spec.controlPlaneEndpoint.host}")).To(Equal("api.classy.example.com"))
	g.Expect(oc("get", "machines", "-o", "jsonpath={.items[*].status.failureDomain}")).To(Equal("east"))

	oc("delete", "cluster", name, "--timeout=90s")
	g.Expect(m.vms(name)).To(BeEmpty())
}
