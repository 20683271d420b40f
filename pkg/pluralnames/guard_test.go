package pluralnames

import (
	"context"
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/capibridge/capibridge/api/names"
)

// newGuard returns a guard of a cluster that has the objects, and the names of what it deletes.
func newGuard(readErr error, objects ...client.Object) (*guard, *[]string) {
	var deleted []string
	c := fake.NewClientBuilder().WithObjects(objects...).WithInterceptorFuncs(interceptor.Funcs{
		Get: func(ctx context.Context, next client.WithWatch, key client.ObjectKey, o client.Object, _ ...client.GetOption) error {
			if readErr != nil {
				return readErr
			}
			return next.Get(ctx, key, o)
		},
		Delete: func(_ context.Context, _ client.WithWatch, o client.Object, _ ...client.DeleteOption) error {
			deleted = append(deleted, o.GetName())
			return nil
		},
	}).Build()
	return &guard{client: c, live: c}, &deleted
}

func deleting[T client.Object](o T) T {
	o.SetDeletionTimestamp(new(metav1.Now()))
	o.SetFinalizers([]string{"example.com/held"})
	return o
}

func TestOnlyAPodWithNoSuccessorWithdrawsTheAPI(t *testing.T) {
	deployment := func(replicas int32) client.Object {
		return &appsv1.Deployment{
			ObjectMeta: metav1.ObjectMeta{Namespace: names.OperatorNamespace, Name: names.PluralNamesServer},
			Spec:       appsv1.DeploymentSpec{Replicas: &replicas},
		}
	}
	for name, test := range map[string]struct {
		objects   []client.Object
		readErr   error
		withdraws bool
	}{
		"evicted":                   {objects: []client.Object{deployment(2)}},
		"the read fails":            {readErr: errors.New("the API server is away")},
		"scaled to zero":            {objects: []client.Object{deployment(0)}, withdraws: true},
		"deleted":                   {withdraws: true},
		"deleted in the foreground": {objects: []client.Object{deleting(deployment(2))}, withdraws: true},
	} {
		g := NewWithT(t)
		guard, deleted := newGuard(test.readErr, test.objects...)
		g.Expect(errors.Is(guard.leave(t.Context()), test.readErr)).To(BeTrue(), name)
		g.Expect(len(*deleted) > 0).To(Equal(test.withdraws), name)
	}
}

func TestAPodIsReadyOnceItWatchesItsNamespaceAndWithdrawsTheAPIWhenThatGoes(t *testing.T) {
	g, request := NewWithT(t), ctrl.Request{NamespacedName: client.ObjectKey{Name: names.OperatorNamespace}}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: names.OperatorNamespace}}

	guard, deleted := newGuard(nil, namespace.DeepCopy())
	g.Expect(guard.ready(nil)).NotTo(Succeed())
	g.Expect(guard.Reconcile(t.Context(), request)).To(BeZero())
	g.Expect(guard.ready(nil)).To(Succeed())
	g.Expect(*deleted).To(BeEmpty())

	guard, deleted = newGuard(nil, deleting(namespace))
	g.Expect(guard.Reconcile(t.Context(), request)).NotTo(BeZero())
	g.Expect(*deleted).To(ConsistOf(names.PluralNamesAPIService))
}
