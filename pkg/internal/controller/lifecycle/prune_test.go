package lifecycle

import (
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/components"
)

func reconcilerOver(g *WithT, objects ...client.Object) *reconciler {
	scheme := runtime.NewScheme()
	g.Expect(errors.Join(clientgoscheme.AddToScheme(scheme), apiextensionsv1.AddToScheme(scheme), bridgev1.AddToScheme(scheme))).To(Succeed())
	c := fake.NewClientBuilder().WithScheme(scheme).WithObjects(objects...).Build()
	return &reconciler{client: c, reader: c, leaseChecked: map[string]string{}}
}

func TestPruningSparesCRDsStrangersAndTheFence(t *testing.T) {
	g := NewWithT(t)
	ours := func(name string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Name: name, Labels: map[string]string{components.ManagedByLabel: components.ManagedBy}}
	}
	objects := []client.Object{
		&corev1.Service{ObjectMeta: ours("wanted")},
		&corev1.Service{ObjectMeta: ours("retired")},
		&corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: "replaced-by-a-stranger", UID: "theirs"}},
		&apiextensionsv1.CustomResourceDefinition{ObjectMeta: ours("crd")},
		&admissionv1.ValidatingAdmissionPolicy{ObjectMeta: ours("fence")},
	}
	inv := &inventory{}
	for _, object := range objects {
		components.SetKind(object)
		inv.add(refOf(object)).UID = "ours"
	}
	wanted := []ref{inv.Objects[0].ref}
	handover := &bridgev1.Handover{ObjectMeta: metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: "worker"}}
	handover.Spec.Phase = bridgev1.PhaseClusterAPI
	r := reconcilerOver(g, append(objects, handover)...)
	survivors := func() (left []string) {
		g.Expect(r.pruneRetired(t.Context(), inv, wanted)).To(Succeed())
		for _, object := range objects {
			if r.client.Get(t.Context(), client.ObjectKeyFromObject(object), object) == nil {
				left = append(left, object.GetName())
			}
		}
		return left
	}
	g.Expect(survivors()).To(ConsistOf("wanted", "replaced-by-a-stranger", "crd", "fence"))

	handover.Spec.Phase = bridgev1.PhaseMachineAPI
	g.Expect(r.client.Update(t.Context(), handover)).To(Succeed())
	g.Expect(survivors()).To(ConsistOf("wanted", "replaced-by-a-stranger", "crd"))
}

func TestALeaseIsReleasedOnlyWhenItsHolderCannotExist(t *testing.T) {
	pod := func(name string, started time.Duration) client.Object {
		running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(start.Add(started))}}
		return &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: names.OperatorNamespace, Name: name, Labels: map[string]string{components.NameLabel: names.CoreServiceAccount}},
			Status:     corev1.PodStatus{ContainerStatuses: []corev1.ContainerStatus{{State: running}}},
		}
	}
	for name, test := range map[string]struct {
		pods   []client.Object
		holder string
	}{
		"the holder runs":             {[]client.Object{pod("old", -time.Minute)}, "old"},
		"its successor waits for it":  {[]client.Object{pod("old", -time.Minute), pod("new", time.Minute)}, "old"},
		"only its successor is there": {[]client.Object{pod("new", time.Minute)}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			lease := &coordinationv1.Lease{
				ObjectMeta: metav1.ObjectMeta{Namespace: names.OperatorNamespace, Name: components.Leases[names.CoreServiceAccount]},
				Spec:       coordinationv1.LeaseSpec{HolderIdentity: new("old"), AcquireTime: new(metav1.NewMicroTime(start))},
			}
			r := reconcilerOver(g, append(test.pods, lease)...)
			g.Expect(r.releaseDeadLeases(t.Context())).To(Succeed())
			g.Expect(r.client.Get(t.Context(), client.ObjectKeyFromObject(lease), lease)).To(Succeed())
			g.Expect(*lease.Spec.HolderIdentity).To(Equal(test.holder))
		})
	}
}
