package nutanixtemplate

import (
	"encoding/json"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/resource"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
)

func TestCapacity(t *testing.T) {
	g := NewWithT(t)
	spec := &infrav1.NutanixMachineSpec{VCPUSockets: 3, VCPUsPerSocket: 4, MemorySize: resource.MustParse("16G")}
	g.Expect(json.Marshal(capacity(spec))).To(MatchJSON(`{"cpu":"12","memory":"15258Mi"}`))
	spec.GPUs = make([]infrav1.NutanixGPU, 2)
	g.Expect(json.Marshal(capacity(spec))).To(MatchJSON(`{"cpu":"12","memory":"15258Mi","nvidia.com/gpu":"2"}`))
}
