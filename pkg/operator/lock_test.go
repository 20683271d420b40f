package operator

import (
	"context"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes/fake"

	"github.com/capibridge/capibridge/api/names"
)

func home(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: names.OperatorNamespace, Name: name}
}

// once is a context in which Get looks one time.
func once(t *testing.T) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	return ctx
}

func TestALeaseIsFreeOnlyWhenItsPodIsGone(t *testing.T) {
	for holder, seen := range map[string]string{"me": "me", "running": "running", "deleted": "", "laptop_1234": "laptop_1234"} {
		g := NewWithT(t)
		lease := &coordinationv1.Lease{ObjectMeta: home(leaseName), Spec: coordinationv1.LeaseSpec{HolderIdentity: &holder}}
		l, err := newLock(fake.NewClientset(lease, &corev1.Pod{ObjectMeta: home("running")}), Options{PodName: "me"})
		g.Expect(err).NotTo(HaveOccurred())
		record, _, err := l.Get(once(t))
		g.Expect(err).NotTo(HaveOccurred())
		g.Expect(record.HolderIdentity).To(Equal(seen))
	}
}

func TestOnlyOLMsCopyStandsBy(t *testing.T) {
	g := NewWithT(t)
	objects := []runtime.Object{&coordinationv1.Lease{ObjectMeta: home(leaseName)}, &appsv1.Deployment{ObjectMeta: home(names.OperatorServiceAccount)}}
	l, err := newLock(fake.NewClientset(objects...), Options{PodName: "me"})
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(l.Get(once(t))).Error().NotTo(HaveOccurred())
	l.options.OLM = true
	g.Expect(l.Get(once(t))).Error().To(MatchError(errStandingBy))
}

func TestALeaderThatOutlivesItsLeaseIsUnhealthy(t *testing.T) {
	g, l := NewWithT(t), &lock{}
	g.Expect(l.healthy(nil)).To(Succeed(), "before it leads")
	g.Expect(l.note(nil)).To(Succeed())
	g.Expect(l.healthy(nil)).To(Succeed())
	l.renewed.Store(time.Now().Add(-2 * leaseDuration).Unix())
	g.Expect(l.healthy(nil)).NotTo(Succeed())
}
