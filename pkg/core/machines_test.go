package core

import (
	"errors"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/events"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	v1beta1conditions "sigs.k8s.io/cluster-api/util/conditions/deprecated/v1beta1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

// deletionFixture is a Machine that is being deleted, and whose Node core has not linked.
type deletionFixture struct {
	worker
	cluster        *clusterv1.Cluster
	plane          *bridgev1.ExternalControlPlane
	crd            *apiextensionsv1.CustomResourceDefinition
	nodeIsUncached bool
	disconnected   error
	others         []client.Object
}

// read does what the Machine controller does first.
func (s deletionFixture) read(t *testing.T, change func(*deletionFixture)) (*clusterv1.Machine, *unstructured.Unstructured, error) {
	s.worker, s.cluster, s.plane = newWorker("a", 1), &clusterv1.Cluster{ObjectMeta: named("demo")}, &bridgev1.ExternalControlPlane{ObjectMeta: named("demo")}
	s.crd = &apiextensionsv1.CustomResourceDefinition{ObjectMeta: named("machines.cluster.x-k8s.io")}
	s.cluster.Spec.ControlPlaneRef = clusterv1.ContractVersionedObjectReference{Kind: bridgev1.ExternalControlPlaneKind, Name: "demo"}
	markDeleted(s.machine)
	change(&s)
	all := fakeClient(slices.Concat(s.objects(), s.others, []client.Object{s.cluster, s.plane, s.crd})...)
	from := readersOf(all, all)
	workload := nodes{cached: all, live: all, err: s.disconnected}
	if s.nodeIsUncached {
		workload.cached = fakeClient()
	}
	from.workloads = workload

	c, ctx, key := machineClient{from, &events.FakeRecorder{}}, inReconcile(t), client.ObjectKeyFromObject(s.machine)
	machine, infra := &clusterv1.Machine{}, &unstructured.Unstructured{}
	infra.SetGroupVersionKind(infrav1.GroupVersion.WithKind(infrav1.NutanixMachineKind))
	if err := c.Get(ctx, key, machine); err != nil {
		return nil, nil, err
	}
	return machine, infra, c.Get(ctx, key, infra)
}

func TestADeletionWaitsUntilCoreWouldDrain(t *testing.T) {
	for name, test := range map[string]struct {
		change func(*deletionFixture)
		says   string
	}{
		"core sees the Node":         {func(*deletionFixture) {}, ""},
		"there is no Node":           {func(s *deletionFixture) { s.node.Spec.ProviderID = "" }, ""},
		"core is not connected":      {func(s *deletionFixture) { s.disconnected = errors.New("down") }, "not known whether"},
		"the cache lacks the Node":   {func(s *deletionFixture) { s.nodeIsUncached = true }, "does not show Node a"},
		"the claim is unconfirmed":   {func(s *deletionFixture) { s.infra.Status.VMUUID = "" }, "provider has not yet said"},
		"the control plane is gone":  {func(s *deletionFixture) { s.plane.Name = "other" }, "ExternalControlPlane"},
		"the control plane is going": {func(s *deletionFixture) { markDeleted(s.plane) }, "ExternalControlPlane"},
		"a CRD is going":             {func(s *deletionFixture) { markDeleted(s.crd) }, "machines.cluster.x-k8s.io"},
		"the Cluster is going":       {func(s *deletionFixture) { markDeleted(s.cluster); markDeleted(s.plane) }, ""},
		"the namespace is going": {func(s *deletionFixture) {
			namespace := &corev1.Namespace{ObjectMeta: named(names.MachineNamespace)}
			markDeleted(namespace)
			s.others = append(s.others, namespace)
			for _, o := range []client.Object{s.machine, s.infra, s.cluster, s.plane} {
				o.SetNamespace(namespace.Name)
			}
		}, "the namespace " + names.MachineNamespace},
		"the drain is excluded": {func(s *deletionFixture) {
			s.disconnected, s.machine.Annotations = errors.New("down"), map[string]string{clusterv1.ExcludeNodeDrainingAnnotation: ""}
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			if _, _, err := (deletionFixture{}).read(t, test.change); test.says == "" {
				g.Expect(err).NotTo(HaveOccurred())
			} else {
				g.Expect(err).To(MatchError(ContainSubstring(test.says)))
				g.Expect(apierrors.IsNotFound(err)).To(BeFalse())
			}
		})
	}
}

func TestCoreSeesOnlyAConfirmedProviderID(t *testing.T) {
	g := NewWithT(t)
	machine, infra, err := deletionFixture{}.read(t, func(s *deletionFixture) { s.infra.Status.VMUUID, s.infra.Finalizers = "", nil })
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(machine.Spec.ProviderID + claimOfNutanixMachine(infra).specID).To(BeEmpty())

	_, infra, err = deletionFixture{}.read(t, func(s *deletionFixture) { s.infra.Spec.ProviderID = "nutanix://master" })
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(claimOfNutanixMachine(infra).specID).To(Equal("nutanix://a"))

	machine, _, err = deletionFixture{}.read(t, func(s *deletionFixture) { s.infra.OwnerReferences[0].Name = "the original" })
	g.Expect(apierrors.IsNotFound(err)).To(BeTrue(), "a copy has no NutanixMachine to delete")
	g.Expect(machine.Spec.ProviderID).To(BeEmpty())
}

func TestCoreSeesNoReasonToSkipADrainUntilItHasDrained(t *testing.T) {
	for _, done := range []bool{false, true} {
		g := NewWithT(t)
		machine, infra, err := deletionFixture{}.read(t, func(s *deletionFixture) {
			markDeleted(s.infra)
			s.machine.Status = clusterv1.MachineStatus{
				NodeRef:    clusterv1.MachineNodeReference{Name: "a"},
				Deletion:   &clusterv1.MachineDeletionStatus{WaitForPreTerminateHookStartTime: metav1.Now()},
				Conditions: []metav1.Condition{{Type: clusterv1.MachineDeletingCondition, Reason: clusterv1.MachineDeletingWaitingForInfrastructureDeletionReason}},
			}
			if done {
				v1beta1conditions.MarkTrue(s.machine, clusterv1.DrainingSucceededV1Beta1Condition)
			}
		})
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(deleting(infra)).To(Equal(done))
		g.Expect(machine.Status.Deletion.WaitForPreTerminateHookStartTime.IsZero()).To(Equal(!done))
	}
}

func TestAHealthCheckSeesANodeThatIsNotLinkedYet(t *testing.T) {
	g, joined, pasted := NewWithT(t), newWorker("a", 1), newWorker("b", 1)
	pasted.infra.Status.VMUUID = ""
	all := fakeClient(append(joined.objects(), pasted.objects()...)...)
	var machines clusterv1.MachineList
	g.Expect(healthCheckClient{readersOf(all, all)}.List(t.Context(), &machines)).To(Succeed())
	g.Expect(machines.Items).To(HaveExactElements(HaveField("Status.NodeRef.Name", "a"), HaveField("Status.NodeRef.Name", "")))
}

func TestAHeldDrainBacksOff(t *testing.T) {
	for step, want := range map[string]time.Duration{
		clusterv1.MachineDeletingDrainingNodeReason: maxDrainCooldown, clusterv1.MachineDeletingWaitingForInfrastructureDeletionReason: 0,
	} {
		machine := newWorker("a", 1).machine
		machine.Status.Deletion = &clusterv1.MachineDeletionStatus{NodeDrainStartTime: metav1.NewTime(time.Now().Add(-time.Hour))}
		machine.Status.Conditions = []metav1.Condition{{Type: clusterv1.MachineDeletingCondition, Reason: step}}
		NewWithT(t).Expect(machineRest(t.Context(), fakeClient(machine), reconcile.Request{NamespacedName: client.ObjectKey{Name: "a"}})).To(Equal(want))
	}
}

func TestNoCacheKeepsASecretsAnnotations(t *testing.T) {
	g := NewWithT(t)
	transforms := []func(any) (any, error){secretMetadataOptions("").DefaultTransform}
	for kind, options := range cacheOptions(scheme, "").ByObject {
		if _, ok := kind.(*corev1.Secret); ok {
			transforms = append(transforms, options.Transform)
		}
	}
	g.Expect(transforms).To(HaveLen(2))
	for _, transform := range transforms {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Annotations: map[string]string{"kapp.k14s.io/original": "password"}}}
		g.Expect(transform(secret)).To(HaveField("Annotations", BeEmpty()))
	}
}
