package core

import (
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/patch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

func TestAGenerationIsRecordedWhenNothingElseHasChanged(t *testing.T) {
	g, ctx, key := NewWithT(t), inReconcile(t), client.ObjectKey{Name: "pool"}
	stored := &clusterv1.MachineDeployment{ObjectMeta: named(key.Name)}
	stored.Generation, stored.Status.ObservedGeneration, stored.Status.Selector = 9, 5, "pool=a"
	all := fake.NewClientBuilder().WithScheme(scheme).WithObjects(stored).WithStatusSubresource(stored).Build()

	// This is what is left of upstream's reconcile when the status is right already.
	c, shown := deploymentClient{readers: readersOf(all, all)}, &clusterv1.MachineDeployment{}
	g.Expect(c.Get(ctx, key, shown)).To(Succeed())
	helper, err := patch.NewHelper(shown, c)
	g.Expect(err).NotTo(HaveOccurred())
	shown.Status.Selector = "pool=a"
	g.Expect(helper.Patch(ctx, shown, patch.WithStatusObservedGeneration{})).To(Succeed())

	g.Expect(all.Get(ctx, key, stored)).To(Succeed())
	g.Expect(stored.Status.ObservedGeneration).To(BeEquivalentTo(9))
	g.Expect(stored.Status.Selector).To(Equal("pool=a"))
}
