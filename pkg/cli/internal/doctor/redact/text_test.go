package redact

import (
	"encoding/base64"
	"testing"

	. "github.com/onsi/gomega"
)

func TestPlantedValuesAreTakenOut(t *testing.T) {
	encoded := base64.StdEncoding.EncodeToString([]byte("a line of a private key, whose first was cut off"))
	for _, text := range []string{
		"proxyconnect http://admin:planted@proxy.example:3128: refused", "http://admin:pla/nt?ed#planted@proxy.example", "http://admin:planted@x@proxy.example",
		"HTTPS_PROXY=admin:planted@proxy.example:3128", `Get "https://images.example/rhcos.qcow2?X-Amz-Signature=planted": EOF`,
		"https://images.example/rhcos.qcow2?user=a@planted&sig=planted", "https://images.example/bytoken/planted/rhcos.qcow2", "https://images.example/api/planted/rhcos",
		`{"password":"two planted words"}`, `"{\"prismCentral\":{\"apiKey\":\"planted\"}}"`, "NUTANIX_PASSWORD=planted", "--token planted", "X-Ntnx-Api-Key: planted",
		"Authorization: Basic planted", "sent Bearer planted-planted", "Cookie: NTNX_IAM_SESSION=planted", "sha256~planted", "eyJhbGciOi.planted.planted",
		"users:\n- user:\n    client-key-data: planted\n    token: planted", "-----BEGIN PRIVATE KEY-----\nplanted\n-----END PRIVATE KEY-----", "-----BEGIN RSA PRIVATE KEY-----\nplanted",
		`refused {"ignition":{"version":"3.2.0"},"passwd":"planted"}`, `"user_data": "planted"`, "source data:text/plain;base64,planted", encoded,
	} {
		NewWithT(t).Expect(Text(text)).To(And(ContainSubstring(Mark), Not(ContainSubstring("planted")), Not(ContainSubstring(encoded[:20]))), text)
	}
}

func TestWhatAReportNeedsIsKept(t *testing.T) {
	for _, text := range []string{
		"nutanix://0b5c3f0e-6a1d-4f0b-9c53-0f6f2f5d7a11", "registry.example/capibridge:v1@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef",
		`Get "https://prism.example:9440/api/vmm/v4.0/ahv/config/vms": EOF`, "https://172.30.0.1:443/apis/cluster.x-k8s.io/v1beta2/machines",
		"the user-data Secret openshift-machine-api/worker-user-data does not exist", "Secret a/b has no data under the key value or userData",
		"Prism Central refused the password or API key", "github.com/capibridge/capibridge/pkg/operator/internal/migration/machinesync/twin.go:58",
	} {
		NewWithT(t).Expect(Text(text)).To(Equal(text))
	}
	NewWithT(t).Expect(Text("via http://a:b@proxy.example:3128, then")).To(Equal("via http://REDACTED@proxy.example:3128, then"))
}
