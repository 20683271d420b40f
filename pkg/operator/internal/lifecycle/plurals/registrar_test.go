package plurals

import (
	"context"
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	apiregistrationv1 "k8s.io/kube-aggregator/pkg/apis/apiregistration/v1"
	clocktesting "k8s.io/utils/clock/testing"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	"github.com/capibridge/capibridge/api/names"
)

type cluster struct {
	*WithT
	ctx       context.Context
	store     client.WithWatch
	clock     *clocktesting.FakeClock
	registrar *Registrar
	namespace *corev1.Namespace
	server    *appsv1.Deployment
}

func newCluster(t *testing.T) *cluster {
	c, scheme := &cluster{WithT: NewWithT(t), ctx: t.Context(), clock: clocktesting.NewFakeClock(time.Unix(1e9, 0))}, runtime.NewScheme()
	c.Expect(errors.Join(corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme), apiregistrationv1.AddToScheme(scheme))).To(Succeed())
	c.namespace = &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: names.OperatorNamespace, Finalizers: []string{"example.com/content"}}}
	c.server = &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: names.OperatorNamespace, Name: names.PluralNamesServer}}
	c.store = fake.NewClientBuilder().WithScheme(scheme).WithObjects(c.namespace, c.server).WithStatusSubresource(&apiregistrationv1.APIService{}).WithInterceptorFuncs(interceptor.Funcs{
		Create: func(ctx context.Context, next client.WithWatch, o client.Object, _ ...client.CreateOption) error {
			o.SetCreationTimestamp(metav1.NewTime(c.clock.Now()))
			return next.Create(ctx, o)
		},
	}).Build()
	c.registrar = &Registrar{Client: c.store, Live: c.store, Clock: c.clock}
	return c
}

func (c *cluster) setPods(available int32) {
	c.server.Status.AvailableReplicas = available
	c.Expect(c.store.Status().Update(c.ctx, c.server)).To(Succeed())
}

func (c *cluster) setReachable(status apiregistrationv1.ConditionStatus) {
	service := c.service()
	service.Status.Conditions = []apiregistrationv1.APIServiceCondition{
		{Type: apiregistrationv1.Available, Status: status, Message: "no route", LastTransitionTime: metav1.NewTime(c.clock.Now())},
	}
	c.Expect(c.store.Status().Update(c.ctx, service)).To(Succeed())
}

func (c *cluster) sync() *Obstacle {
	obstacle, err := c.registrar.Sync(c.ctx)
	c.Expect(err).NotTo(HaveOccurred())
	return obstacle
}

func (c *cluster) service() *apiregistrationv1.APIService {
	service, err := c.registrar.read(c.ctx)
	c.Expect(err).NotTo(HaveOccurred())
	return service
}

func TestItTakesTwoPodsToRegisterAndOneToStay(t *testing.T) {
	c := newCluster(t)
	for i, step := range []struct {
		pods       int32
		registered bool
	}{{0, false}, {1, false}, {2, true}, {1, true}, {0, false}, {1, false}, {2, true}} {
		c.setPods(step.pods)
		c.sync()
		c.Expect(c.service() != nil).To(Equal(step.registered), "step %d", i)
	}
	c.Expect(c.store.Delete(c.ctx, c.server)).To(Succeed())
	c.Expect(c.sync()).To(HaveField("Reason", "ServerUnavailable"))
	c.Expect(c.service()).To(BeNil())
}

func TestAnAPIThatCannotBeReachedIsWithdrawnAndTriedAgainLater(t *testing.T) {
	c := newCluster(t)
	c.setPods(2)
	c.Expect(c.sync()).To(HaveField("Recheck", patience))
	c.setReachable(apiregistrationv1.ConditionTrue)
	c.clock.Step(time.Hour)
	c.Expect(c.sync()).To(BeNil())

	c.setReachable(apiregistrationv1.ConditionFalse)
	c.Expect(c.sync()).To(HaveField("Recheck", patience))
	c.Expect(c.service()).NotTo(BeNil())
	c.clock.Step(patience)
	for range 2 {
		c.Expect(c.sync()).To(And(HaveField("Message", HaveSuffix("no route")), HaveField("Recheck", retryAfter)))
		c.Expect(c.service()).To(BeNil())
	}
	c.clock.Step(retryAfter)
	c.sync()
	c.Expect(c.service()).NotTo(BeNil())
}

func TestNothingIsRegisteredFromANamespaceThatIsBeingDeleted(t *testing.T) {
	c := newCluster(t)
	c.setPods(2)
	c.Expect(c.store.Delete(c.ctx, c.namespace)).To(Succeed())
	c.Expect(c.sync()).To(HaveField("Reason", "NamespaceDeleted"))
	c.Expect(c.service()).To(BeNil())
}

func TestAnEditIsRepairedAndTheInjectedCAIsKept(t *testing.T) {
	c := newCluster(t)
	c.setPods(2)
	c.sync()
	edited := c.service()
	edited.Spec.GroupPriorityMinimum, edited.Spec.CABundle, edited.Annotations = 5, []byte("injected"), nil
	c.Expect(c.store.Update(c.ctx, edited)).To(Succeed())
	c.sync()
	c.Expect(c.service()).To(And(
		HaveField("Spec.GroupPriorityMinimum", BeEquivalentTo(1001)), HaveField("Spec.CABundle", BeEquivalentTo("injected")), HaveField("Annotations", HaveLen(1)),
	))
}
