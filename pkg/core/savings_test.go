package core

import (
	"context"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/cache"
	"k8s.io/client-go/tools/record"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	v1beta1conditions "sigs.k8s.io/cluster-api/util/conditions/deprecated/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/handover"
)

func untypedNutanixMachine() *unstructured.Unstructured {
	o := &unstructured.Unstructured{}
	o.SetGroupVersionKind(infrav1.GroupVersion.WithKind(infrav1.NutanixMachineKind))
	o.SetName("a")
	o.SetUID("a")
	return o
}

func TestTheCacheSaysThatANutanixMachineIsGoneOnlyIfItSawItGo(t *testing.T) {
	for name, test := range map[string]struct{ drained, seenGoing, gone bool }{
		"seen going, after the drain":  {true, true, true},
		"seen going, before the drain": {false, true, false},
		"not seen going":               {true, false, false},
	} {
		t.Run(name, func(t *testing.T) {
			g, w := NewWithT(t), newWorker("a", 1)
			atStep(clusterv1.MachineDeletingWaitingForInfrastructureDeletionReason)(w.machine)
			if test.drained {
				v1beta1conditions.MarkTrue(w.machine, clusterv1.DrainingSucceededV1Beta1Condition)
			}
			live := fakeClient(w.infra)
			if test.seenGoing {
				markDeleted(w.infra)
			}
			r := readersOf(fakeClient(w.infra), live)
			read := func() error {
				ctx := inReconcile(t)
				r.guard.recordReconciled(ctx, w.machine)
				return r.getReferenced(ctx, client.ObjectKey{Name: "a"}, untypedNutanixMachine())
			}
			g.Expect(read()).To(Succeed())
			r.Client = fakeClient()
			g.Expect(read() != nil).To(Equal(test.gone))
		})
	}
}

func TestANewNutanixMachinesMetadataIsHandedOverInOneWrite(t *testing.T) {
	g, guard, set, stored, applies := NewWithT(t), newGuard(), setOf(1), untypedNutanixMachine(), 0
	given := map[string]string{"role": "worker", clusterv1.MachineSetNameLabel: "set"}
	set.Spec.Template.Labels = map[string]string{"role": "worker"}
	stored.SetLabels(given)
	stored.SetAnnotations(map[string]string{clusterv1.TemplateClonedFromNameAnnotation: "template"})
	c := resyncClient{interceptor.NewClient(fakeClient(), interceptor.Funcs{
		Patch: func(context.Context, client.WithWatch, client.Object, client.Patch, ...client.PatchOption) error {
			return nil
		},
		Get: func(_ context.Context, _ client.WithWatch, _ client.ObjectKey, o client.Object, _ ...client.GetOption) error {
			stored.DeepCopyInto(o.(*unstructured.Unstructured))
			return nil
		},
		Apply: func(context.Context, client.WithWatch, runtime.ApplyConfiguration, ...client.ApplyOption) error {
			applies++
			return nil
		},
	}), guard, cache.NewExpiring()}
	ctx, before := inReconcile(t), client.MergeFrom(stored.DeepCopy())
	guard.recordReconciled(ctx, set)
	stored.SetManagedFields([]metav1.ManagedFieldsEntry{{Manager: setManager}})
	g.Expect(c.Patch(ctx, stored, before)).To(Succeed())
	g.Expect(stored.GetManagedFields()[1].FieldsV1.GetRawBytes()).To(MatchJSON(`{"f:metadata":{"f:labels":{"f:cluster.x-k8s.io/set-name":{},"f:role":{}}}}`))

	apply := func(labels map[string]string) int {
		intent := untypedNutanixMachine()
		intent.SetLabels(labels)
		g.Expect(c.Apply(ctx, client.ApplyConfigurationFromUnstructured(intent), client.FieldOwner(metadataManager))).To(Succeed())
		return applies
	}
	g.Expect(apply(given)).To(BeZero())
	g.Expect(apply(map[string]string{clusterv1.MachineSetNameLabel: "set"})).To(Equal(1), "the template has dropped a label")
}

func TestAnAttachmentIsNeverSharedFromAnEarlierList(t *testing.T) {
	g, server, seen := NewWithT(t), fakeClient(), &storagev1.VolumeAttachmentList{}
	c := attachmentClient{server, &attachmentSharer{}, client.ObjectKey{Name: "demo"}}
	g.Expect(c.List(t.Context(), seen)).To(Succeed())
	g.Expect(server.Create(t.Context(), &storagev1.VolumeAttachment{ObjectMeta: named("disk")})).To(Succeed())
	g.Expect(c.List(t.Context(), seen)).To(Succeed())
	g.Expect(seen.Items).To(ConsistOf(HaveField("Name", "disk")))
}

func TestOnlyRoutineEventsAreLeftOut(t *testing.T) {
	kept := record.NewFakeRecorder(3)
	recorder := quietRecorder{kept, routineEvents["machine-controller"]}
	recorder.Eventf(&clusterv1.Machine{}, corev1.EventTypeNormal, "SuccessfulDrainNode", "done")
	recorder.Eventf(&clusterv1.MachineDeployment{}, corev1.EventTypeWarning, "FailedCreate", "denied: pool %s", handover.OneSetMessage)
	recorder.Event(&clusterv1.Machine{}, corev1.EventTypeWarning, "FailedDrainNode", "at 100%")
	NewWithT(t).Expect(kept.Events).To(Receive(Equal("Warning FailedDrainNode at 100%")))
}
