package lifecycle

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
)

func TestOLMIsToldOfEachChangeOfUpgradeable(t *testing.T) {
	g, s := NewWithT(t), healthy()
	var patches []string
	r := &reconciler{client: fake.NewClientBuilder().WithInterceptorFuncs(interceptor.Funcs{
		Patch: func(_ context.Context, _ client.WithWatch, object client.Object, patch client.Patch, _ ...client.PatchOption) error {
			data, err := patch.Data(object)
			patches = append(patches, refOf(object).String()+" "+string(data))
			return err
		},
	}).Build()}
	g.Expect(r.writeOperatorCondition(t.Context(), s.upgradeable())).To(Succeed())
	g.Expect(patches).To(BeEmpty(), "only OLM v0 has an OperatorCondition")

	r.OperatorCondition = "capibridge.v0.1.0"
	g.Expect(r.writeOperatorCondition(t.Context(), s.upgradeable())).To(Succeed())
	g.Expect(r.writeOperatorCondition(t.Context(), s.upgradeable())).To(Succeed())
	inPhase(bridgev1.PhaseAdopting)(s)
	g.Expect(r.writeOperatorCondition(t.Context(), s.upgradeable())).To(Succeed())
	const prefix = `OperatorCondition openshift-capibridge/capibridge.v0.1.0 {"spec":{"conditions":[{"type":"Upgradeable","status":`
	g.Expect(patches).To(HaveExactElements(HavePrefix(prefix+`"True"`), HavePrefix(prefix+`"False"`)))
}
