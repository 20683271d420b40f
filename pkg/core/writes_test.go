package core

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/cache"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/cluster-api/util/patch"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// shownClient stands in for machineClient, which hides a Node from the controller.
type shownClient struct {
	client.Client
	guard *guard
}

func (c shownClient) Get(ctx context.Context, key client.ObjectKey, o client.Object, options ...client.GetOption) error {
	err := c.Client.Get(ctx, key, o, options...)
	if c.guard.recordReconciled(ctx, o) {
		o.(*clusterv1.Machine).Status.NodeRef.Name = ""
	}
	return err
}

func TestAStatusIsStoredInOneWriteThoughTheCacheLags(t *testing.T) {
	g, guard, writes := NewWithT(t), newGuard(), 0
	original := &clusterv1.Machine{ObjectMeta: named("a"), Status: clusterv1.MachineStatus{ObservedGeneration: 1}}
	original.Status.NodeRef.Name = "hidden"
	server := fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(original).WithObjects(original.DeepCopy()).Build()
	cached, key := fakeClient(original), client.ObjectKey{Name: "a"}
	c := statusClient{shownClient{readingOwnWrites(interceptor.NewClient(server, interceptor.Funcs{
		Get: func(ctx context.Context, _ client.WithWatch, key client.ObjectKey, o client.Object, _ ...client.GetOption) error {
			return cached.Get(ctx, key, o)
		},
		SubResourcePatch: func(ctx context.Context, c client.Client, _ string, o client.Object, p client.Patch, _ ...client.SubResourcePatchOption) error {
			writes++
			data, _ := p.Data(o)
			t.Logf("Sent %s", data)
			return c.Status().Patch(ctx, o, p)
		},
	})), guard}, guard}

	for i, phase := range []string{"Provisioning", "Running", ""} {
		ctx, machine, stored := inReconcile(t), &clusterv1.Machine{}, &clusterv1.Machine{}
		g.Expect(c.Get(ctx, key, machine)).To(Succeed())
		helper, err := patch.NewHelper(machine, c)
		g.Expect(err).NotTo(HaveOccurred())
		machine.Status.Phase = phase
		conditions.Set(machine, metav1.Condition{Type: clusterv1.ReadyCondition, Status: metav1.ConditionFalse, Reason: "Is" + phase})
		g.Expect(helper.Patch(ctx, machine)).To(Succeed())

		g.Expect(writes).To(Equal(i + 1))
		g.Expect(server.Get(ctx, key, stored)).To(Succeed())
		g.Expect(stored.Status.Phase).To(Equal(phase))
		g.Expect(conditions.GetReason(stored, clusterv1.ReadyCondition)).To(Equal("Is" + phase))
		g.Expect(conditions.IsFalse(stored, clusterv1.PausedCondition)).To(BeTrue())
		g.Expect(stored.Status.NodeRef.Name).To(Equal("hidden"), "what was only shown is not stored")
	}
}

func TestAnApplyIsLeftOutOnlyIfItWouldChangeNothing(t *testing.T) {
	guard, sent := newGuard(), false
	c := resyncClient{interceptor.NewClient(fakeClient(), interceptor.Funcs{
		Apply: func(context.Context, client.WithWatch, runtime.ApplyConfiguration, ...client.ApplyOption) error {
			sent = true
			return nil
		},
	}), guard, cache.NewExpiring()}
	both, one := map[string]string{"a": "1", "b": "2"}, map[string]string{"a": "1"}
	for _, step := range []struct {
		when       string
		has, wants map[string]string
		sent       bool
	}{
		{"nothing is known of the last apply", both, both, true},
		{"nothing has changed", both, both, false},
		{"someone has removed a label", one, both, true},
		{"the template has dropped a label", both, one, true},
		{"someone has added a label", both, one, false},
	} {
		g, ctx, intent := NewWithT(t), inReconcile(t), &unstructured.Unstructured{}
		guard.state(ctx).members = []clusterv1.Machine{{ObjectMeta: metav1.ObjectMeta{Name: "m", UID: "m", Labels: step.has}}}
		intent.SetGroupVersionKind(clusterv1.GroupVersion.WithKind("Machine"))
		intent.SetName("m")
		intent.SetUID("m")
		intent.SetLabels(step.wants)
		sent = false
		g.Expect(c.Apply(ctx, client.ApplyConfigurationFromUnstructured(intent), client.FieldOwner("set"))).To(Succeed())
		g.Expect(sent).To(Equal(step.sent), step.when)
		if !sent {
			g.Expect(intent.GetLabels()).To(Equal(step.has), "the answer is the Machine that was counted")
		}
	}
}

func TestEachDeletionLooksAtTheNamespaceAfterItBegan(t *testing.T) {
	g, namespace := NewWithT(t), &corev1.Namespace{ObjectMeta: named("machines")}
	namespace.Finalizers = []string{"example.com/hold"}
	server, guard := fakeClient(namespace), newGuard()
	r := sharingNamespace(server, guard)
	terminating := func(name string) bool {
		ctx, machine, seen := inReconcile(t), &clusterv1.Machine{ObjectMeta: named(name)}, &corev1.Namespace{}
		markDeleted(machine)
		guard.recordReconciled(ctx, machine)
		g.Expect(r.Get(ctx, client.ObjectKeyFromObject(namespace), seen)).To(Succeed())
		return deleting(seen)
	}
	g.Expect(terminating("asked-for")).To(BeFalse())
	g.Expect(server.Delete(t.Context(), namespace)).To(Succeed())
	g.Expect(terminating("taken-along")).To(BeTrue())
	g.Expect(terminating("asked-for")).To(BeFalse(), "it has just looked")
}

func TestAnOwnerRestsUnlessItHasChangedItself(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*clusterv1.MachineSet)
		rest   time.Duration
	}{
		"at rest": {func(*clusterv1.MachineSet) {}, 100 * setRestUnit},
		"large":   {func(s *clusterv1.MachineSet) { s.Status.Replicas = new(int32(500)) }, maxSetRest},
		"scaled":  {func(s *clusterv1.MachineSet) { s.Generation++ }, 0},
		"paused":  {func(s *clusterv1.MachineSet) { s.Annotations = map[string]string{clusterv1.PausedAnnotation: ""} }, 0},
		"deleted": {func(s *clusterv1.MachineSet) { markDeleted(s) }, 0},
		"resumed": {func(s *clusterv1.MachineSet) {
			s.Status.Conditions = []metav1.Condition{{Type: clusterv1.PausedCondition, Status: metav1.ConditionTrue}}
		}, 0},
	} {
		set := setOf(10)
		test.change(set)
		request := reconcile.Request{NamespacedName: client.ObjectKeyFromObject(set)}
		NewWithT(t).Expect(ownerRest(t.Context(), fakeClient(set), request, &clusterv1.MachineSet{})).To(Equal(test.rest), name)
	}
}
