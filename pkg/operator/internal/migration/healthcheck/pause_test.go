package healthcheck

import (
	"context"
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/events"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/packaging"
)

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: name}
}

func ourCluster() *clusterv1.Cluster {
	cluster := &clusterv1.Cluster{ObjectMeta: named("demo")}
	cluster.Labels = map[string]string{packaging.ManagedByLabel: packaging.ManagedBy}
	return cluster
}

// cluster has one check, named workers, that selects every machine and has been translated.
type cluster struct {
	*WithT
	ctx    context.Context
	store  client.WithWatch
	events *events.FakeRecorder
	r      *reconciler
}

func newCluster(t *testing.T) *cluster {
	c, scheme := &cluster{WithT: NewWithT(t), ctx: t.Context(), events: events.NewFakeRecorder(10)}, runtime.NewScheme()
	c.Expect(errors.Join(corev1.AddToScheme(scheme), clusterv1.AddToScheme(scheme), mapiv1beta1.Install(scheme))).To(Succeed())
	check := &mapiv1beta1.MachineHealthCheck{ObjectMeta: named("workers")}
	c.store = fake.NewClientBuilder().WithScheme(scheme).WithObjects(check, ourCluster()).WithStatusSubresource(check).Build()
	c.r = &reconciler{client: c.store, live: c.store, events: c.events}
	c.Expect(c.reconcile()).To(Succeed())
	return c
}

func (c *cluster) reconcile() error {
	_, err := c.r.Reconcile(c.ctx, reconcile.Request{NamespacedName: client.ObjectKey{Namespace: names.MachineNamespace, Name: "workers"}})
	return err
}

func (c *cluster) original() *mapiv1beta1.MachineHealthCheck {
	check := &mapiv1beta1.MachineHealthCheck{ObjectMeta: named("workers")}
	c.Expect(c.store.Get(c.ctx, client.ObjectKeyFromObject(check), check)).To(Succeed())
	return check
}

func (c *cluster) translation() *clusterv1.MachineHealthCheck {
	check := &clusterv1.MachineHealthCheck{ObjectMeta: named("workers")}
	c.Expect(c.store.Get(c.ctx, client.ObjectKeyFromObject(check), check)).To(Succeed())
	return check
}

func (c *cluster) pause(check client.Object, on bool) {
	setAnnotation(check, clusterv1.PausedAnnotation, on)
	c.Expect(c.store.Update(c.ctx, check)).To(Succeed())
}

func (c *cluster) pauses() []bool { return []bool{paused(c.original()), paused(c.translation())} }

// cacheHolds has the reconciler's cache go on showing an old version of one object.
func (c *cluster) cacheHolds(old client.Object) {
	stale := fake.NewClientBuilder().WithScheme(c.store.Scheme()).WithObjects(old).Build()
	c.r.client = interceptor.NewClient(c.store, interceptor.Funcs{
		Get: func(ctx context.Context, next client.WithWatch, key client.ObjectKey, o client.Object, _ ...client.GetOption) error {
			if stale.Get(ctx, key, o) == nil {
				return nil
			}
			return next.Get(ctx, key, o)
		},
	})
}

var sides = map[string]func(*cluster) client.Object{
	"the original":    func(c *cluster) client.Object { return c.original() },
	"the translation": func(c *cluster) client.Object { return c.translation() },
}

func TestEitherSidePausesAndResumesBoth(t *testing.T) {
	for pausedBy, pause := range sides {
		for resumedBy, resume := range sides {
			t.Run("paused by "+pausedBy+", resumed by "+resumedBy, func(t *testing.T) {
				c := newCluster(t)
				for range 2 {
					c.pause(pause(c), true)
					c.Expect(errors.Join(c.reconcile(), c.reconcile())).To(Succeed())
					c.Expect(c.pauses()).To(HaveEach(true))
					c.pause(resume(c), false)
					c.Expect(errors.Join(c.reconcile(), c.reconcile())).To(Succeed())
					c.Expect(c.pauses()).To(HaveEach(false))
				}
			})
		}
	}
}

func TestAStaleCacheLiftsNoPause(t *testing.T) {
	for pausedBy, pause := range sides {
		for staleOne, stale := range sides {
			t.Run("paused by "+pausedBy+", with "+staleOne+" stale", func(t *testing.T) {
				c := newCluster(t)
				old := stale(c)
				c.pause(pause(c), true)
				c.Expect(c.reconcile()).To(Succeed())
				c.cacheHolds(old)
				c.Expect(c.reconcile()).To(Succeed())
				c.Expect(c.pauses()).To(HaveEach(true))
			})
		}
	}
}

func TestAPauseOutlastsAFailureToPassItOn(t *testing.T) {
	c := newCluster(t)
	c.pause(c.translation(), true)
	c.r.client = interceptor.NewClient(c.store, interceptor.Funcs{
		Patch: func(context.Context, client.WithWatch, client.Object, client.Patch, ...client.PatchOption) error {
			return errors.New("the API server is away")
		},
	})
	c.Expect(c.reconcile()).NotTo(Succeed())
	c.r.client = c.store
	c.Expect(c.reconcile()).To(Succeed())
	c.Expect(c.pauses()).To(HaveEach(true))
	c.Expect(c.events.Events).To(Receive(HavePrefix("Normal Paused")))
}

func TestAPauseOutlastsTheTranslationThatItWasPutOn(t *testing.T) {
	c := newCluster(t)
	old, external := c.translation(), c.original()
	c.pause(c.translation(), true)
	external.Spec.RemediationTemplate = &corev1.ObjectReference{Name: "reboot"}
	c.Expect(c.store.Update(c.ctx, external)).To(Succeed())

	c.cacheHolds(old)
	c.Expect(c.reconcile()).To(Succeed())
	c.r.client = c.store
	c.Expect(c.reconcile()).To(Succeed())
	c.Expect(paused(c.original())).To(BeTrue())
	c.Expect(c.store.Get(c.ctx, client.ObjectKeyFromObject(old), old)).To(MatchError(ContainSubstring("not found")))
}

func TestAnAdminsCheckOfTheSameNameIsLeftAloneAndReported(t *testing.T) {
	c := newCluster(t)
	own := c.translation()
	own.Labels, own.Annotations = nil, nil
	c.Expect(c.store.Update(c.ctx, own)).To(Succeed())
	c.pause(c.original(), true)
	c.Expect(c.reconcile()).To(Succeed())
	c.Expect(c.translation().ResourceVersion).To(Equal(own.ResourceVersion))
	c.Expect(c.events.Events).To(Receive(HavePrefix("Warning NotTranslated")))
}
