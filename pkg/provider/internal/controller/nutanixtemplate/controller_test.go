package nutanixtemplate

import (
	"encoding/json"
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
)

func TestCapacity(t *testing.T) {
	g := NewWithT(t)
	spec := &infrav1.NutanixMachineSpec{VCPUSockets: 3, VCPUsPerSocket: 4, MemorySize: resource.MustParse("16G")}
	g.Expect(json.Marshal(capacity(spec))).To(MatchJSON(`{"cpu":"12","memory":"15258Mi"}`))
	spec.GPUs = make([]infrav1.NutanixGPU, 2)
	g.Expect(json.Marshal(capacity(spec))).To(MatchJSON(`{"cpu":"12","memory":"15258Mi","nvidia.com/gpu":"2"}`))
}

func TestATemplateWithAnUnusableSizeIsReportedUntilItIsFixed(t *testing.T) {
	g, ctx, scheme := NewWithT(t), t.Context(), runtime.NewScheme()
	g.Expect(infrav1.AddToScheme(scheme)).To(Succeed())
	template := &infrav1.NutanixMachineTemplate{}
	g.Expect(json.Unmarshal([]byte(`{"metadata":{"name":"typo"},"status":{"capacity":{"memory":"8Gi"}},
		"spec":{"template":{"spec":{"memorySize":"1e-999999999","systemDiskSize":"120Gi"}}}}`), template)).To(Succeed())
	r := &Reconciler{Client: fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(template).WithObjects(template).Build()}
	reconcile := func() infrav1.NutanixMachineTemplateStatus {
		key := client.ObjectKeyFromObject(template)
		g.Expect(r.Reconcile(ctx, ctrl.Request{NamespacedName: key})).To(BeZero())
		g.Expect(r.Client.Get(ctx, key, template)).To(Succeed())
		return template.Status
	}
	g.Expect(reconcile()).To(And(HaveField("Capacity", BeEmpty()), HaveField("Conditions", ConsistOf(And(
		HaveField("Reason", infrav1.InvalidSpecReason), HaveField("Message", HavePrefix("spec.memorySize: it is 0, or cannot be read")))))))

	template.Spec.Template.Spec.MemorySize = resource.MustParse("8Gi")
	g.Expect(r.Client.Update(ctx, template)).To(Succeed())
	g.Expect(reconcile()).To(And(HaveField("Capacity", HaveLen(2)), HaveField("Conditions", ConsistOf(HaveField("Reason", infrav1.ValidReason)))))
}
