package write

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/cause"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

func writerWith(g Gomega, o client.Object) *Writer {
	scheme := runtime.NewScheme()
	g.Expect(errors.Join(clusterv1.AddToScheme(scheme), mapiv1beta1.Install(scheme))).To(Succeed())
	o.SetNamespace(names.MachineNamespace)
	o.SetName("worker")
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(o).WithStatusSubresource(o).Build()
	return &Writer{Client: c, API: c, FromLive: true}
}

func TestAStatusWriteDoesNotKeepASetFromBeingPaused(t *testing.T) {
	g := NewWithT(t)
	set := &clusterv1.MachineSet{}
	w := writerWith(g, set)
	busy := set.DeepCopy()
	busy.Status.Replicas = ptr.To[int32](1)
	g.Expect(w.Client.Status().Update(t.Context(), busy)).To(Succeed())

	g.Expect(w.Pause(t.Context(), set)).To(Succeed())
	g.Expect(snapshot.Find[clusterv1.MachineSet](t.Context(), w.API, set.Name)).To(Satisfy(marks.PausedByBridge))
}

func TestAMachineThatHasJustBeenDeletedIsNotPaused(t *testing.T) {
	g := NewWithT(t)
	m := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Finalizers: []string{clusterv1.MachineFinalizer}}}
	w := writerWith(g, m)
	g.Expect(w.Client.Delete(t.Context(), m.DeepCopy())).To(Succeed())

	g.Expect(w.TakePause(t.Context(), m)).To(Satisfy(outcome.Stale))
}

func TestATwinWhoseStatusHasChangedStaysWhereItIs(t *testing.T) {
	g := NewWithT(t)
	twin := &mapiv1beta1.Machine{}
	w := writerWith(g, twin)
	failed := twin.DeepCopy()
	failed.Status.Phase = ptr.To(mapiv1beta1.PhaseFailed)
	g.Expect(w.Client.Status().Update(t.Context(), failed)).To(Succeed())

	g.Expect(w.Patch(t.Context(), twin, func() { twin.Finalizers = []string{names.Finalizer} })).To(Satisfy(outcome.Stale))
}

func TestAChangeThatIsNotSentIsTakenBack(t *testing.T) {
	g, set := NewWithT(t), &clusterv1.MachineSet{}
	w := writerWith(g, set)
	w.FromLive = false

	g.Expect(w.Pause(t.Context(), set)).To(MatchError(outcome.ErrReload))
	g.Expect(set.Annotations).To(BeEmpty())
}

func TestADeletionSaysWhy(t *testing.T) {
	g := NewWithT(t)
	m := &clusterv1.Machine{ObjectMeta: metav1.ObjectMeta{Finalizers: []string{clusterv1.MachineFinalizer, "example.com/backup"}}}
	w := writerWith(g, m)
	recorder := events.NewFakeRecorder(2)
	w.Events = recorder

	g.Expect(w.Discard(t.Context(), m, cause.Copy)).To(Succeed())
	g.Expect(m.Finalizers).To(ConsistOf("example.com/backup"))
	g.Expect(w.Discard(t.Context(), m, cause.Copy)).To(Succeed())
	g.Expect(recorder.Events).To(Receive(HavePrefix("Warning CopyRemoved Deleted Cluster API Machine worker, because it is a copy")))
	g.Expect(recorder.Events).NotTo(Receive())
}
