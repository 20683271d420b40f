package nutanixmachine

import (
	"errors"
	"net/http"
	"reflect"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/test/prismsim"
)

// hideVMs has Prism deny its VMs, as it does to an account that has lost the right to see them.
func (f *fixture) hideVMs() {
	f.prism.Inject(prismsim.Fault{Op: prismsim.GetVM, Status: http.StatusNotFound, Times: prismsim.Always})
	f.prism.Inject(prismsim.Fault{Op: prismsim.ListVMs, Shift: 1000, Times: prismsim.Always})
}

func (f *fixture) setNodeReady(name string, status corev1.ConditionStatus) {
	edit(f, name, func(n *corev1.Node) {
		n.Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: status}}
	})
}

func (f *fixture) runningWorker(name string) prismsim.VM {
	f.onOpenShift()
	f.add(name)
	vm := f.awaitVM(name)
	f.join(name, vm)
	f.setNodeReady(name, corev1.ConditionTrue)
	return vm
}

func TestAVMThatTheAccountCannotSeeIsNotGoneWhileItsNodeIsReady(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.runningWorker("a")
		f.hideVMs()
		f.run(10 * time.Minute)
		f.Expect(f.ready("a").Reason).To(Equal(infrav1.ReadyReason))
		f.Expect(f.condition("a", infrav1.PrismCentralAvailableCondition)).To(And(
			HaveField("Reason", infrav1.PermissionDeniedReason), HaveField("Message", ContainSubstring("its Node a is Ready"))))

		f.drain("a")
		f.delete("a")
		f.run(10 * time.Minute)
		f.Expect(f.ready("a")).To(And(HaveField("Reason", infrav1.DeletionBlockedReason), HaveField("Message", ContainSubstring("may still see the VM"))))

		f.prism.ClearFaults()
		f.awaitGone("a")
		f.Expect(f.prism.VMs()).To(BeEmpty())
	})
}

func TestAVMThatPrismDeniesIsGoneOnceItsNodeIsSeenToBeDown(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	f.prism.RemoveVM(f.runningWorker("a").UUID)
	f.setNodeReady("a", corev1.ConditionUnknown)
	f.await("a", infrav1.VMNotFoundReason, 5*time.Minute)

	f.store.unreadable = map[reflect.Type]error{reflect.TypeFor[*corev1.Node](): errors.New("the API server is away")}
	f.delete("a")
	f.await("a", infrav1.CheckFailedReason, time.Minute)
	f.store.unreadable = nil
	f.awaitGone("a")
}

func TestCoreSpeaksForAWorkloadClustersNode(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	f.add("a")
	f.awaitVM("a")
	f.hideVMs()
	f.delete("a")
	edit(f, "a", func(m *clusterv1.Machine) {
		m.Status.NodeRef.Name = "remote"
		m.Status.Conditions = append(m.Status.Conditions, metav1.Condition{Type: clusterv1.MachineNodeReadyCondition, Status: metav1.ConditionTrue})
	})
	f.Expect(f.await("a", infrav1.DeletionBlockedReason, time.Minute)).To(ContainSubstring("its Node remote is Ready"))
	edit(f, "a", func(m *clusterv1.Machine) { m.Status.Conditions[1].Status = metav1.ConditionUnknown })
	f.awaitGone("a")
}
