package migration

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

func worldWith(g Gomega, o client.Object) *world {
	scheme := runtime.NewScheme()
	g.Expect(errors.Join(clusterv1.AddToScheme(scheme), mapiv1beta1.Install(scheme))).To(Succeed())
	o.SetNamespace(names.MachineNamespace)
	o.SetName("worker")
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(o).WithStatusSubresource(o).Build()
	return &world{reconciler: &reconciler{client: c, api: c}, live: true}
}

func TestAStatusWriteDoesNotKeepASetFromBeingPaused(t *testing.T) {
	g := NewWithT(t)
	set := &clusterv1.MachineSet{}
	w := worldWith(g, set)
	busy := set.DeepCopy()
	busy.Status.Replicas = ptr.To[int32](1)
	g.Expect(w.client.Status().Update(t.Context(), busy)).To(Succeed())

	g.Expect(w.pause(t.Context(), set)).To(Succeed())
	g.Expect(find[clusterv1.MachineSet](t.Context(), w.api, set.Name)).To(Satisfy(held))
}

func TestAMachineThatHasJustBeenDeletedIsNotPaused(t *testing.T) {
	g := NewWithT(t)
	m := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Finalizers: []string{clusterv1.MachineFinalizer}}}
	w := worldWith(g, m)
	g.Expect(w.client.Delete(t.Context(), m.DeepCopy())).To(Succeed())

	g.Expect(w.hold(t.Context(), m)).To(Satisfy(stale))
}

func TestATwinWhoseStatusHasChangedStaysWhereItIs(t *testing.T) {
	g := NewWithT(t)
	twin := &mapiv1beta1.Machine{}
	w := worldWith(g, twin)
	failed := twin.DeepCopy()
	failed.Status.Phase = ptr.To(mapiv1beta1.PhaseFailed)
	g.Expect(w.client.Status().Update(t.Context(), failed)).To(Succeed())

	g.Expect(w.patch(t.Context(), twin, func() { twin.Finalizers = []string{names.Finalizer} })).To(Satisfy(stale))
}

// Discarding pauses it. If each pass unpaused it first, core's reply to that could fail the discard for ever.
func TestAnEmptyMachineDeploymentIsNotResumedOnItsWayOut(t *testing.T) {
	g := NewWithT(t)
	deployment := &clusterv1.MachineDeployment{ObjectMeta: metav1.ObjectMeta{
		Annotations: map[string]string{clusterv1.PausedAnnotation: names.BridgeMark},
		Finalizers:  []string{names.Finalizer}, DeletionTimestamp: ptr.To(metav1.Now()),
	}}
	w := worldWith(g, deployment)
	w.deployment, w.handover = deployment, &bridgev1.Handover{Spec: bridgev1.HandoverSpec{Phase: bridgev1.PhaseClusterAPI}}

	g.Expect(w.followDeletion(t.Context())).To(Succeed())
	g.Expect(held(deployment)).To(BeTrue())
}
