package machinesync

import (
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/inventory/inventorytest"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/write"
)

// The fence was down, so the Machine API put its finalizer back, and would act on the VM too.
func TestTheMachineAPIsFinalizerIsTakenOffAgain(t *testing.T) {
	for name, finalizers := range map[string][]string{
		"beside ours":  {names.Finalizer, mapiv1beta1.MachineFinalizer},
		"in its place": {mapiv1beta1.MachineFinalizer},
	} {
		g, e, scheme := NewWithT(t), inventorytest.Migrated("worker", 1), runtime.NewScheme()
		g.Expect(mapiv1beta1.Install(scheme)).To(Succeed())
		twin := &e.Twins[0]
		twin.Finalizers = finalizers
		c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(twin).Build()
		read := &snapshot.Snapshot{ID: bridgev1.Subject{Kind: bridgev1.SubjectMachineSet, Name: "worker"}, MAPISet: e.MAPISet}
		read.Inventory = inventory.Of(read.ID, e)
		s := &scope.Scope{Snapshot: read, Writer: &write.Writer{Client: c, FromLive: true, Events: events.NewFakeRecorder(1)}}

		g.Expect(s.Machines[0].OnClusterAPI()).To(BeTrue(), name)
		g.Expect(repairFinalizers(t.Context(), s, s.Machines[0])).To(Succeed())
		stored := &mapiv1beta1.Machine{}
		g.Expect(c.Get(t.Context(), client.ObjectKeyFromObject(twin), stored)).To(Succeed())
		g.Expect(stored.Finalizers).To(ConsistOf(names.Finalizer), name)
	}
}
