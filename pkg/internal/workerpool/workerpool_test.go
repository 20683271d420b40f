package workerpool_test

import (
	"fmt"
	"os"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	"sigs.k8s.io/yaml"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/workerpool"
)

func sets(g Gomega, pool, prism string) ([]*convert.Set, error) {
	var (
		infra configv1.Infrastructure
		spec  bridgev1.CAPIBridgeSpec
	)
	data, err := os.ReadFile("../../../test/inputs/infrastructure.yaml")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(yaml.Unmarshal(data, &infra)).To(Succeed())
	g.Expect(yaml.UnmarshalStrict(fmt.Appendf(nil, "{workerPools: [%s], prism: %s}", pool, prism), &spec)).To(Succeed())
	return workerpool.Sets(spec.WorkerPools[0], spec.Prism, &infra)
}

func TestAPoolTakesTheInstallersDefaults(t *testing.T) {
	g := NewWithT(t)
	got, err := sets(g, `{name: worker}`, `{subnets: [{type: name, name: vlan}]}`)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(got).To(ConsistOf(HaveField("Deployment.Name", "lab-x7k2p-worker")))
	g.Expect(got[0].Deployment.Spec.Replicas).To(HaveValue(BeEquivalentTo(3)))
	g.Expect(yaml.Marshal(got[0].Template.Spec.Template.Spec)).To(MatchYAML(`{
cluster: {type: name, name: element-a}, subnet: [{type: name, name: vlan}], image: {type: name, name: lab-x7k2p-rhcos},
vcpuSockets: 4, vcpusPerSocket: 1, memorySize: 16Gi, systemDiskSize: 120Gi}`))
}

func TestReplicasAreDealtOutInOrder(t *testing.T) {
	g := NewWithT(t)
	for total, want := range map[int][]int32{0: {0, 0}, 1: {1, 0}, 5: {3, 2}} {
		got, err := sets(g, fmt.Sprintf(`{name: web, replicas: %d, failureDomains: [Rack_B, rack-a]}`, total), `{}`)
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect([]int32{*got[0].Deployment.Spec.Replicas, *got[1].Deployment.Spec.Replicas}).To(Equal(want))
		g.Expect(got[1].Deployment.Name).To(Equal("lab-x7k2p-web-1"))
		g.Expect(got[1].Deployment.Spec.Template.Spec.FailureDomain).To(Equal("rack-a"))
	}
}

func TestErrorsNameThePoolsOwnFields(t *testing.T) {
	g := NewWithT(t)
	_, err := sets(g, `{name: web, memorySize: 1Gi, failureDomains: [rack-a, nowhere], nodeLabels: {a: b c}}`, `{}`)
	g.Expect(err).To(ConsistOf(HaveField("Field", "memorySize"), HaveField("Field", "nodeLabels[a]"), HaveField("Field", "failureDomains")))
	_, err = sets(g, `{name: My Pool}`, `{}`)
	g.Expect(err).To(ConsistOf(HaveField("Field", "name"), HaveField("Field", "subnets")))
}

func TestTwoPoolsCannotGiveOneName(t *testing.T) {
	g, claims := NewWithT(t), workerpool.Claims{}
	claim := func(pool string) error {
		got, err := sets(g, pool, `{subnets: [{type: name, name: vlan}]}`)
		g.Expect(err).NotTo(HaveOccurred())
		return claims.Claim(got)
	}
	g.Expect(claim(`{name: web, failureDomains: [Rack_B, rack-a]}`)).To(Succeed())
	g.Expect(claim(`{name: web-2}`)).To(Succeed())
	g.Expect(claim(`{name: web-1}`)).To(MatchError(HaveSuffix("named lab-x7k2p-web-1")))
}

func TestCheckName(t *testing.T) {
	for name, valid := range map[string]bool{"web-1": true, strings.Repeat("a", 40): true, strings.Repeat("a", 41): false, "": false, "a.b": false, "Web": false} {
		NewWithT(t).Expect(workerpool.CheckName(name) == nil).To(Equal(valid), name)
	}
}
