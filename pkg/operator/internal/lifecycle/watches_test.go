package lifecycle

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/event"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

var worker = metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: "worker"}

func reconcilerOf(g Gomega, objects ...client.Object) *reconciler {
	scheme := runtime.NewScheme()
	g.Expect(errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme),
		clusterv1.AddToScheme(scheme), infrav1.AddToScheme(scheme), bridgev1.AddToScheme(scheme))).To(Succeed())
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...).Build()
	return &reconciler{client: c, reader: c}
}

func TestWhateverRefusesARemovalWakesItByGoing(t *testing.T) {
	g := NewWithT(t)
	obstacles := []client.Object{
		&clusterv1.MachineDeployment{ObjectMeta: worker}, &clusterv1.MachineSet{ObjectMeta: worker},
		&clusterv1.Machine{ObjectMeta: worker}, &infrav1.NutanixMachine{ObjectMeta: worker},
	}
	g.Expect(obstacles).To(HaveLen(len(machineKinds)), "a new kind needs a watch")
	for _, obstacle := range obstacles {
		r := reconcilerOf(g, obstacle)
		r.removalAsked.Store(true)
		g.Expect(r.inUse(t.Context())).To(ContainSubstring("cluster.x-k8s.io/worker"))
		g.Expect(r.client.Delete(t.Context(), obstacle)).To(Succeed())
		g.Expect(r.deletionMatters(event.DeleteEvent{Object: obstacle})).To(BeTrue())
		g.Expect(r.inUse(t.Context())).To(BeEmpty())
	}
}

func TestASetsOwnCredentialsReachTheStatusThroughTheTrimmedCache(t *testing.T) {
	g := NewWithT(t)
	well := &infrav1.NutanixMachine{ObjectMeta: worker, Spec: infrav1.NutanixMachineSpec{CredentialsSecret: &infrav1.LocalReference{Name: "own"}}}
	g.Expect(stripUnusedFields(well)).Error().NotTo(HaveOccurred())
	rejected := well.DeepCopy()
	rejected.Status.Conditions = []metav1.Condition{{Type: infrav1.PrismCentralAvailableCondition, Status: "False", Reason: infrav1.CredentialsRejectedReason}}
	g.Expect(affectsStatus(event.UpdateEvent{ObjectOld: well, ObjectNew: well})).To(BeFalse())
	g.Expect(affectsStatus(event.UpdateEvent{ObjectOld: well, ObjectNew: rejected})).To(BeTrue())
	g.Expect(affectsStatus(event.UpdateEvent{ObjectOld: rejected, ObjectNew: well})).To(BeTrue())

	r, s := reconcilerOf(g, rejected), healthy()
	g.Expect(r.deletionMatters(event.DeleteEvent{Object: rejected})).To(BeTrue())
	g.Expect(r.observe(t.Context(), s)).To(Succeed())
	g.Expect(s.problems(start, grace)).To(ContainElement(WithTransform(func(p problem) string { return p.message }, ContainSubstring("secret/own, for worker"))))
}
