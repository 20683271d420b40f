package core

import (
	"context"
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/index"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
)

var scheme = func() *runtime.Scheme {
	s := runtime.NewScheme()
	if err := errors.Join(kinds.AddToScheme(s), infrav1.AddToScheme(s), bridgev1.AddToScheme(s)); err != nil {
		panic(err)
	}
	return s
}()

type idKey struct{}

// inReconcile returns the context of a new reconcile.
func inReconcile(t *testing.T) context.Context {
	return context.WithValue(t.Context(), idKey{}, uuid.NewUUID())
}

func newGuard() *guard {
	return &guard{idOf: func(ctx context.Context) types.UID { id, _ := ctx.Value(idKey{}).(types.UID); return id }}
}

func fakeClient(objects ...client.Object) client.WithWatch {
	builder := fake.NewClientBuilder().WithScheme(scheme).WithIndex(&corev1.Node{}, index.NodeProviderIDField, index.NodeByProviderID).
		WithIndex(&clusterv1.Machine{}, index.MachineProviderIDField, func(o client.Object) []string { return []string{o.(*clusterv1.Machine).Spec.ProviderID} })
	for _, o := range objects {
		builder.WithObjects(o.DeepCopyObject().(client.Object))
	}
	return builder.Build()
}

// nodes stands in for ClusterCache.
type nodes struct {
	cached, live client.Client
	err          error
}

func (n nodes) GetClient(context.Context, client.ObjectKey) (client.Client, error) {
	return n.cached, n.err
}
func (n nodes) GetUncachedClient(context.Context, client.ObjectKey) (client.Client, error) {
	return n.live, n.err
}

func readersOf(cached, live client.Client) readers {
	g := newGuard()
	return newReaders(g.client(cached), guardedReader{g, live}, nodes{cached: cached, live: live}, g)
}

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Name: name, UID: types.UID(name)} }

func markDeleted(o client.Object, finalizers ...string) {
	o.SetDeletionTimestamp(new(metav1.Now()))
	o.SetFinalizers(append(finalizers, "example.com/hold"))
}

func setOwner(o, owner client.Object, kind string) {
	o.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, clusterv1.GroupVersion.WithKind(kind))})
}

// worker is a machine with a VM, whose Node joined some minutes after the epoch.
type worker struct {
	machine *clusterv1.Machine
	infra   *infrav1.NutanixMachine
	node    *corev1.Node
}

func newWorker(name string, joined int) worker {
	id := "nutanix://" + name
	w := worker{&clusterv1.Machine{ObjectMeta: named(name)}, &infrav1.NutanixMachine{ObjectMeta: named(name)}, &corev1.Node{ObjectMeta: named(name)}}
	w.machine.Spec = clusterv1.MachineSpec{
		ClusterName: "demo", ProviderID: id,
		InfrastructureRef: clusterv1.ContractVersionedObjectReference{Kind: infrav1.NutanixMachineKind, Name: name},
	}
	setOwner(w.infra, w.machine, "Machine")
	w.infra.Spec.ProviderID, w.infra.Status.VMUUID, w.infra.Finalizers = id, name, []string{infrav1.NutanixMachineFinalizer}
	w.node.Spec.ProviderID, w.node.CreationTimestamp = id, metav1.NewTime(time.Unix(int64(60*joined), 0))
	return w
}

func (w worker) objects() []client.Object { return []client.Object{w.machine, w.infra, w.node} }

// listFor does what the MachineSet controller does first.
func listFor(ctx context.Context, g *WithT, c *setClient) ([]clusterv1.Machine, error) {
	g.Expect(c.Get(ctx, client.ObjectKey{Name: "set"}, &clusterv1.MachineSet{})).To(Succeed())
	var machines clusterv1.MachineList
	err := c.List(ctx, &machines)
	return machines.Items, err
}
