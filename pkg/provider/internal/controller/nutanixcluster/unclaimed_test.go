package nutanixcluster

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
	"github.com/capibridge/capibridge/test/prismsim"
)

const ownedKey = "kubernetes-io-cluster-demo"

// searchFixture is an OpenShift cluster with a category, and no VMs yet.
type searchFixture struct {
	*fixture
	element prismsim.Cluster
	owner   *clusterv1.Cluster
}

func inBothDialects(t *testing.T, story func(f searchFixture)) {
	t.Parallel()
	for _, api := range []prismsim.API{prismsim.V3, prismsim.V4} {
		t.Run(string(api), func(t *testing.T) {
			f := searchFixture{fixture: newFixture(t), owner: &clusterv1.Cluster{ObjectMeta: named("demo"), Spec: clusterv1.ClusterSpec{
				InfrastructureRef: clusterv1.ContractVersionedObjectReference{Kind: infrav1.NutanixClusterKind, Name: "demo"},
				ControlPlaneRef:   clusterv1.ContractVersionedObjectReference{Kind: bridgev1.ExternalControlPlaneKind, Name: "demo"},
			}}}
			f.owner.CreationTimestamp = metav1.NewTime(f.clock.Now())
			f.prism.Configure(func(o *prismsim.Options) { o.API = api })
			f.element = f.prism.AddCluster(prismsim.Cluster{Name: "pe1"})
			f.prism.AddCategory(ownedKey, "owned")
			story(f)
			f.Expect(f.prism.Writes()).To(BeEmpty())
		})
	}
}

func (f searchFixture) addVM(name, description string, categories map[string][]string) prismsim.VM {
	return f.prism.AddVM(prismsim.VM{Name: name, Description: description, Settings: prismsim.Settings{ClusterUUID: f.element.UUID, Categories: categories}})
}

func (f searchFixture) addOwned(name string) prismsim.VM {
	return f.addVM(name, "", map[string][]string{ownedKey: {"owned"}})
}

// poll lets some idle slots pass, and returns the VMsClaimed condition.
func (f searchFixture) poll(slots int) metav1.Condition {
	for range slots {
		f.available()
		f.clock.Step(account.IdleSlot)
	}
	return ptr.Deref(meta.FindStatusCondition(f.cluster.Status.Conditions, infrav1.VMsClaimedCondition), metav1.Condition{})
}

func (f searchFixture) reported() (names []string) {
	for _, vm := range f.cluster.Status.UnclaimedVMs {
		names = append(names, vm.Name)
	}
	return names
}

func providerID(vm prismsim.VM) string { return "nutanix://" + vm.UUID }

func TestOnlyAVMThatNothingAccountsForIsReported(t *testing.T) {
	inBothDialects(t, func(f searchFixture) {
		f.prism.AddCategory(ownedKey, "shared")
		f.prism.AddCategory(ownedKey+"2", "owned")
		f.addVM("uncategorised", "", nil)
		f.addVM("shared", "", map[string][]string{ownedKey: {"shared"}})
		f.addVM("another cluster's", "", map[string][]string{ownedKey + "2": {"owned"}})
		for _, name := range []string{"demo-bootstrap", "capi-creating", "mapi-creating"} {
			f.addOwned(name)
		}
		failedOver := f.addOwned("failed-over")
		f.prism.Configure(func(o *prismsim.Options) { o.Release = prismsim.PC7_6 })
		f.prism.FailOver(failedOver.UUID)
		stray, double := f.addOwned("stray"), f.addOwned("capi")
		f.start(f.owner,
			&clusterv1.Machine{ObjectMeta: named("capi"), Spec: clusterv1.MachineSpec{ProviderID: providerID(f.addOwned("capi"))}},
			&clusterv1.Machine{ObjectMeta: named("capi-creating")},
			&infrav1.NutanixMachine{ObjectMeta: named("restored"), Spec: infrav1.NutanixMachineSpec{ProviderID: providerID(f.addOwned("restored"))}},
			&mapiv1beta1.Machine{ObjectMeta: named("mapi"), Spec: mapiv1beta1.MachineSpec{ProviderID: new(providerID(f.addOwned("mapi")))}},
			&mapiv1beta1.Machine{ObjectMeta: named("mapi-creating")},
			&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "master"}, Spec: corev1.NodeSpec{ProviderID: providerID(f.addOwned("master"))}},
			&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "failed-over"}, Status: corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{SystemUUID: failedOver.UUID}}},
		)
		f.Expect(f.poll(2)).To(And(HaveField("Status", metav1.ConditionFalse), HaveField("Message", ContainSubstring(stray.UUID))))
		f.Expect(f.cluster.Status.UnclaimedVMs).To(Equal([]infrav1.UnclaimedVM{{Name: "capi", UUID: double.UUID}, {Name: "stray", UUID: stray.UUID}}))

		version := f.cluster.ResourceVersion
		f.restart()
		f.poll(4)
		f.Expect(f.cluster.ResourceVersion).To(Equal(version), "a restart changes nothing")

		f.prism.RemoveVM(double.UUID)
		f.Expect(f.r.Client.Create(f.t.Context(), &clusterv1.Machine{ObjectMeta: named("adopter"), Spec: clusterv1.MachineSpec{ProviderID: providerID(stray)}})).To(Succeed())
		f.Expect(f.poll(1).Status).To(Equal(metav1.ConditionTrue))
		f.Expect(f.cluster.Status.UnclaimedVMCount).To(BeZero())

		f.clock.Step(24 * time.Hour)
		f.poll(2)
		f.Expect(f.reported()).To(ConsistOf("demo-bootstrap"), "no installation takes a day")
	})
}

func TestAVMThatGoesJustAfterItsMachineIsNotReported(t *testing.T) {
	inBothDialects(t, func(f searchFixture) {
		vm := f.addOwned("deleted")
		f.start(f.owner)
		f.Expect(f.poll(1).Status).To(Equal(metav1.ConditionTrue))
		f.prism.RemoveVM(vm.UUID)
		for range 3 {
			f.Expect(f.poll(1).Status).To(Equal(metav1.ConditionTrue))
		}
	})
}

func TestAWorkloadClustersOwnVMsAreNotReported(t *testing.T) {
	inBothDialects(t, func(f searchFixture) {
		f.owner.Spec.ControlPlaneRef = clusterv1.ContractVersionedObjectReference{}
		owned := map[string][]string{ownedKey: {"owned"}}
		f.addOwned("made by its Machine API")
		f.addVM("made by its own provider", "Created by capibridge for NutanixMachine openshift-machine-api/a. Request 1. Cluster demo.", owned)
		f.addVM("made here", "Created by capibridge for NutanixMachine ns/a. Request 1. Cluster demo at api.demo.invalid.", owned)
		f.start(f.owner)
		f.poll(2)
		f.Expect(f.reported()).To(ConsistOf("made here"))
	})
}

// failingReader fails the lists of one type.
type failingReader struct {
	client.Reader
	list client.ObjectList
}

func (r *failingReader) List(ctx context.Context, list client.ObjectList, options ...client.ListOption) error {
	if reflect.TypeOf(list) == reflect.TypeOf(r.list) {
		return errors.New("forbidden")
	}
	return r.Reader.List(ctx, list, options...)
}

func TestNotKnowingIsNotZero(t *testing.T) {
	inBothDialects(t, func(f searchFixture) {
		f.addOwned("stray")
		f.start(f.owner, &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "master"}, Spec: corev1.NodeSpec{ProviderID: providerID(f.addOwned("master"))}})
		live := &failingReader{Reader: f.r.Client}
		f.r.Live = live
		forbid := func(list client.ObjectList) func() func() {
			return func() func() { live.list = list; return func() { live.list = nil } }
		}
		inject := func(op prismsim.Op) func() func() {
			return func() func() { return f.prism.Inject(prismsim.Fault{Op: op, Status: 503, Times: prismsim.Always}) }
		}
		f.poll(2)
		for name, fail := range map[string]func() (undo func()){
			"Nodes": forbid(&corev1.NodeList{}), "the Machine API": forbid(&mapiv1beta1.MachineList{}),
			"lists of VMs": inject(prismsim.ListVMs), "all of Prism": inject(""),
			"the Element": func() func() {
				f.prism.SetClusterAvailable(f.element.UUID, false)
				return func() { f.prism.SetClusterAvailable(f.element.UUID, true) }
			},
		} {
			undo := fail()
			f.Expect(f.poll(3).Status).To(Equal(metav1.ConditionUnknown), name)
			f.Expect(f.reported()).To(ConsistOf("stray"), name)
			undo()
			f.Expect(f.poll(1).Status).To(Equal(metav1.ConditionFalse), name)
			f.Expect(f.reported()).To(ConsistOf("stray"), name)
		}
	})
}

func TestALargePrismIsReadAPageAtATimeAndTheListIsBounded(t *testing.T) {
	inBothDialects(t, func(f searchFixture) {
		for i := range 300 {
			f.addVM(fmt.Sprint("other-", i), "", nil)
		}
		for i := range 30 {
			f.addOwned(fmt.Sprint("stray-", i))
		}
		f.start(f.owner)
		f.Expect(f.poll(1)).To(BeZero(), "nothing is said on the strength of one page")
		f.poll(4)
		f.Expect(f.cluster.Status.UnclaimedVMCount).To(BeEquivalentTo(30))
		f.Expect(f.reported()).To(HaveLen(maxListed))

		before := f.prism.RequestCount()
		for range 3 {
			f.available()
		}
		// The probe, the suspects and a page, and at times the category.
		f.Expect(f.prism.RequestCount() - before).To(BeNumerically("<=", 4))
	})
}
