package nutanixmachine

import (
	"errors"
	"reflect"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	v1beta1conditions "sigs.k8s.io/cluster-api/util/conditions/deprecated/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/prismsim"
)

// onOpenShift makes the Cluster one that stands for the cluster which the provider runs in.
func (f *fixture) onOpenShift() {
	f.store.put(&bridgev1.ExternalControlPlane{ObjectMeta: named("demo")})
	edit(f, "demo", func(c *clusterv1.Cluster) {
		c.Spec.ControlPlaneRef = clusterv1.ContractVersionedObjectReference{Kind: bridgev1.ExternalControlPlaneKind, Name: "demo"}
	})
}

func (f *fixture) join(name string, vm prismsim.VM) {
	f.store.put(&corev1.Node{ObjectMeta: named(name), Spec: corev1.NodeSpec{ProviderID: "nutanix://" + vm.UUID}})
}

func (f *fixture) addMAPIMachine(name string, vm prismsim.VM, finalizer string) {
	m := &mapiv1beta1.Machine{ObjectMeta: named(name), Spec: mapiv1beta1.MachineSpec{ProviderID: ptr.To("nutanix://" + vm.UUID)}}
	m.UID, m.Finalizers = "mapi-"+m.UID, []string{finalizer}
	f.store.put(m)
}

func (f *fixture) terminate(o *metav1.ObjectMeta) {
	o.DeletionTimestamp, o.Finalizers = ptr.To(metav1.NewTime(f.clock.Now())), append(o.Finalizers, "example.com/hold")
}

func (f *fixture) drain(name string) {
	edit(f, name, func(m *clusterv1.Machine) {
		m.Status.NodeRef.Name = name
		v1beta1conditions.MarkTrue(m, clusterv1.DrainingSucceededV1Beta1Condition)
	})
}

func TestWhatBecomesOfAVMWhenCoreAsksForItToGo(t *testing.T) {
	const deleted, kept, held = "deleted", "kept", "held"
	type change func(f *fixture, vm prismsim.VM)
	drain := func(f *fixture, _ prismsim.VM) { f.drain("a") }
	onMachine := func(change func(*fixture, *clusterv1.Machine)) change {
		return func(f *fixture, _ prismsim.VM) { edit(f, "a", func(m *clusterv1.Machine) { change(f, m) }) }
	}
	timeout := func(after time.Duration) change {
		return onMachine(func(f *fixture, m *clusterv1.Machine) {
			m.Spec.Deletion.NodeDrainTimeoutSeconds = ptr.To(int32(after.Seconds()))
			m.Status.Deletion = &clusterv1.MachineDeletionStatus{NodeDrainStartTime: metav1.NewTime(f.clock.Now())}
		})
	}
	noNode := func(f *fixture, _ prismsim.VM) { f.store.remove(&corev1.Node{}, "a") }
	deleteCluster := func(f *fixture, _ prismsim.VM) {
		edit(f, "demo", func(c *clusterv1.Cluster) { f.terminate(&c.ObjectMeta) })
	}
	loseCluster := func(f *fixture, _ prismsim.VM) { f.store.remove(&clusterv1.Cluster{}, "demo") }
	plain := func(f *fixture, vm prismsim.VM) {
		edit(f, "demo", func(c *clusterv1.Cluster) { c.Spec.ControlPlaneRef.Kind = "KubeadmControlPlane" })
		f.store.unreadable = map[reflect.Type]error{reflect.TypeFor[*mapiv1beta1.Machine](): &meta.NoKindMatchError{}}
		noNode(f, vm)
	}
	coreSawANode := onMachine(func(_ *fixture, m *clusterv1.Machine) {
		m.Status.NodeRef.Name = "remote"
		v1beta1conditions.MarkTrue(m, clusterv1.PreDrainDeleteHookSucceededV1Beta1Condition)
	})
	deleteCRD := func(name string) change {
		return func(f *fixture, _ prismsim.VM) {
			crd := &metav1.PartialObjectMetadata{ObjectMeta: named(name)}
			f.terminate(&crd.ObjectMeta)
			f.store.put(crd)
		}
	}
	forbid := func(o client.Object) change {
		return func(f *fixture, _ prismsim.VM) {
			f.store.unreadable = map[reflect.Type]error{reflect.TypeOf(o): apierrors.NewForbidden(schema.GroupResource{}, "", errors.New("no"))}
		}
	}
	for name, test := range map[string]struct {
		changes    []change
		want, says string
	}{
		"drained":                 {[]change{drain}, deleted, ""},
		"no Node":                 {[]change{noNode}, deleted, ""},
		"the drain has timed out": {[]change{timeout(time.Minute)}, deleted, ""},
		"excluded": {[]change{onMachine(func(_ *fixture, m *clusterv1.Machine) {
			m.Annotations = map[string]string{clusterv1.ExcludeNodeDrainingAnnotation: ""}
		})}, deleted, ""},
		"its own twin lives":           {[]change{drain, func(f *fixture, vm prismsim.VM) { f.addMAPIMachine("a", vm, names.Finalizer) }}, deleted, ""},
		"another CRD is going":         {[]change{drain, deleteCRD("widgets.example.com")}, deleted, ""},
		"a plain cluster's machine":    {[]change{plain, coreSawANode, drain}, deleted, ""},
		"a plain cluster is torn down": {[]change{plain, coreSawANode, deleteCluster}, deleted, ""},

		"a Node that was never linked": {nil, held, clusterv1.ExcludeNodeDrainingAnnotation},
		"the drain has time left":      {[]change{timeout(24 * time.Hour)}, held, "Node a has not been drained"},
		"another Node was drained":     {[]change{drain, noNode, func(f *fixture, vm prismsim.VM) { f.join("renamed", vm) }}, held, "Node renamed"},
		"a Node with no provider ID yet": {[]change{func(f *fixture, vm prismsim.VM) {
			edit(f, "a", func(n *corev1.Node) { n.Spec.ProviderID, n.Status.NodeInfo.SystemUUID = "", vm.UUID })
		}}, held, "Node a"},
		"a plain Cluster with a Node here is going": {[]change{plain, func(f *fixture, vm prismsim.VM) { f.join("a", vm) }, deleteCluster}, held, "Node a has not been drained"},
		"upstream's core skipped a drain":           {[]change{plain, coreSawANode}, held, "Node remote"},
		"the Machine CRD is going":                  {[]change{drain, deleteCRD("machines.cluster.x-k8s.io")}, held, "remove the finalizer"},
		"the MachineDeployment CRD is going":        {[]change{drain, deleteCRD("machinedeployments.cluster.x-k8s.io")}, held, "machinedeployments"},
		"a plain Cluster is not back yet":           {[]change{plain, loseCluster}, held, "restore it"},
		"Nodes are forbidden":                       {[]change{noNode, forbid(&corev1.Node{})}, held, "can read Node"},
		"CRDs are forbidden":                        {[]change{drain, forbid(&metav1.PartialObjectMetadata{})}, held, "can read CRDs"},
		"the Machine API is forbidden":              {[]change{drain, forbid(&mapiv1beta1.Machine{})}, held, "can read the Machine API"},
		"the Cluster is forbidden":                  {[]change{drain, forbid(&clusterv1.Cluster{})}, held, "can read the Cluster"},
		"the control plane is forbidden":            {[]change{forbid(&bridgev1.ExternalControlPlane{})}, held, "can read the ExternalControlPlane"},

		"the Machine API has it": {[]change{drain, func(f *fixture, vm prismsim.VM) { f.addMAPIMachine("master", vm, mapiv1beta1.MachineFinalizer) }}, kept, "machines/master"},
		"its twin has it back":   {[]change{drain, func(f *fixture, vm prismsim.VM) { f.addMAPIMachine("a", vm, mapiv1beta1.MachineFinalizer) }}, kept, "machines/a"},
		"another NutanixMachine has it": {[]change{drain, func(f *fixture, vm prismsim.VM) {
			f.add("b", func(s *spec) { s.ProviderID = "nutanix://" + vm.UUID })
			edit(f, "b", func(m *infrav1.NutanixMachine) { m.Status.VMUUID = vm.UUID })
		}}, kept, "machines/b"},
		"the Cluster is going": {[]change{deleteCluster}, kept, "Cluster demo is being deleted"},
		"the Cluster is going, with the way to Prism": {[]change{deleteCluster, func(f *fixture, _ prismsim.VM) {
			f.store.remove(&infrav1.NutanixCluster{}, "demo")
		}}, kept, "Cluster demo is being deleted"},
		"the Cluster is gone":       {[]change{loseCluster}, kept, "Cluster demo is gone"},
		"the control plane is gone": {[]change{func(f *fixture, _ prismsim.VM) { f.store.remove(&bridgev1.ExternalControlPlane{}, "demo") }}, kept, "ExternalControlPlane"},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, prismsim.Both)
			f.onOpenShift()
			vm := f.adopt("a")
			f.awaitVM("a")
			f.join("a", vm)
			f.delete("a")
			// The cache has the deletion, and none of what follows, unless Prism cannot be reached without it.
			f.store.frozen = name != "the Cluster is going, with the way to Prism"
			for _, change := range test.changes {
				change(f, vm)
			}
			f.run(10 * time.Minute)

			_, exists := f.prism.VM(vm.UUID)
			f.Expect(exists).To(Equal(test.want != deleted), "the VM exists")
			f.Expect(f.machine("a") != nil).To(Equal(test.want == held), "the NutanixMachine exists")
			f.Expect(f.kept > 0).To(Equal(test.want == kept), "the metric counts it")
			switch test.want {
			case held:
				f.Expect(f.ready("a").Message).To(ContainSubstring(test.says))
			case kept:
				f.Expect(f.events).To(ContainElement(And(HavePrefix("Warning VMKept"), ContainSubstring(test.says))))
			}
		})
	}
}

func TestAHeldDeletionFinishesAsItsMessageSays(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	f.onOpenShift()
	f.join("a", f.adopt("a"))
	f.awaitVM("a")
	f.delete("a")
	f.Expect(f.await("a", infrav1.DeletionBlockedReason, time.Minute)).To(ContainSubstring(clusterv1.ExcludeNodeDrainingAnnotation))
	edit(f, "a", func(m *clusterv1.Machine) {
		m.Annotations = map[string]string{clusterv1.ExcludeNodeDrainingAnnotation: ""}
	})
	f.awaitGone("a")
	f.Expect(f.prism.VMs()).To(BeEmpty())
}

func TestOnlyTheMachineAPIsNamespaceHoldsItsVMsWhileItIsDeleted(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	held := f.adopt("held")
	edit(f, "held", func(m *infrav1.NutanixMachine) { m.Namespace = names.MachineNamespace })
	f.adopt("workload")
	f.awaitVM("held")
	f.awaitVM("workload")
	for _, name := range []string{names.MachineNamespace, namespace} {
		terminating := &corev1.Namespace{ObjectMeta: named(name)}
		f.terminate(&terminating.ObjectMeta)
		f.store.put(terminating)
	}
	f.delete("held")
	f.delete("workload")
	f.run(10 * time.Minute)
	f.Expect(f.ready("held").Message).To(HavePrefix("the namespace " + names.MachineNamespace + " is being deleted"))
	f.Expect(f.prism.VMs()).To(ConsistOf(held))
}
