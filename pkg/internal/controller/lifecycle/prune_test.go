package lifecycle

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	admissionv1 "k8s.io/api/admissionregistration/v1"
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
	return &reconciler{client: c, reader: c}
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
