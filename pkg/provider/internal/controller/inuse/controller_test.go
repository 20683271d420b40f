package inuse

import (
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
)

func named(name string) metav1.ObjectMeta { return metav1.ObjectMeta{Namespace: "ns", Name: name} }

type fixture struct {
	*WithT
	t            *testing.T
	r            *Reconciler
	cluster      *clusterv1.Cluster
	plain, own   *infrav1.NutanixMachine
	dependencies []client.Object
}

func newFixture(t *testing.T) *fixture {
	f, scheme := &fixture{WithT: NewWithT(t), t: t}, runtime.NewScheme()
	for _, add := range []func(*runtime.Scheme) error{corev1.AddToScheme, clusterv1.AddToScheme, infrav1.AddToScheme} {
		f.Expect(add(scheme)).To(Succeed())
	}
	f.cluster = &clusterv1.Cluster{ObjectMeta: named("demo"), Spec: clusterv1.ClusterSpec{InfrastructureRef: clusterv1.ContractVersionedObjectReference{Name: "prism"}}}
	f.plain = &infrav1.NutanixMachine{ObjectMeta: named("plain")}
	f.own = &infrav1.NutanixMachine{ObjectMeta: named("own"), Spec: infrav1.NutanixMachineSpec{CredentialsSecret: &infrav1.LocalReference{Name: "own-credentials"}}}
	for _, m := range []*infrav1.NutanixMachine{f.plain, f.own} {
		m.Labels, m.Finalizers = map[string]string{clusterv1.ClusterNameLabel: "demo"}, []string{infrav1.NutanixMachineFinalizer}
	}
	f.dependencies = []client.Object{
		&infrav1.NutanixCluster{ObjectMeta: named("prism"), Spec: infrav1.NutanixClusterSpec{PrismCentral: &infrav1.NutanixPrismEndpoint{
			CredentialRef:         &infrav1.NutanixCredentialReference{Name: "credentials"},
			AdditionalTrustBundle: &infrav1.NutanixTrustBundleReference{Kind: infrav1.NutanixTrustBundleKindConfigMap, Name: "trust"},
		}}},
		&corev1.Secret{ObjectMeta: named("credentials")}, &corev1.Secret{ObjectMeta: named("own-credentials")},
		&corev1.Secret{ObjectMeta: named("user-data")}, &corev1.ConfigMap{ObjectMeta: named("trust")},
	}
	f.r = &Reconciler{Client: fake.NewClientBuilder().WithScheme(scheme).WithObjects(f.cluster, f.plain, f.own).WithObjects(f.dependencies...).Build()}
	return f
}

// held reconciles, and names what has the finalizer.
func (f *fixture) held() (names []string) {
	f.Expect(f.r.Reconcile(f.t.Context(), ctrl.Request{NamespacedName: client.ObjectKey{Namespace: "ns"}})).To(BeZero())
	for _, o := range f.dependencies {
		err := f.r.Client.Get(f.t.Context(), client.ObjectKeyFromObject(o), o)
		f.Expect(client.IgnoreNotFound(err)).To(Succeed())
		if err == nil && slices.Contains(o.GetFinalizers(), infrav1.InUseFinalizer) {
			names = append(names, o.GetName())
		}
	}
	return names
}

func (f *fixture) remove(m *infrav1.NutanixMachine) {
	m.Finalizers = nil
	f.Expect(f.r.Client.Update(f.t.Context(), m)).To(Succeed())
	f.Expect(f.r.Client.Delete(f.t.Context(), m)).To(Succeed())
}

func TestTheWayToPrismOutlivesTheLastMachineThatNeedsIt(t *testing.T) {
	f := newFixture(t)
	f.held()
	for _, o := range f.dependencies {
		f.Expect(f.r.Client.Delete(t.Context(), o)).To(Succeed())
	}
	f.Expect(f.held()).To(ConsistOf("prism", "credentials", "own-credentials", "trust"))
	f.remove(f.own)
	f.Expect(f.held()).To(ConsistOf("prism", "credentials", "trust"))
	f.Expect(f.r.Client.Delete(t.Context(), f.cluster)).To(Succeed())
	f.Expect(f.held()).To(ConsistOf("prism", "credentials", "trust"), "the Cluster may be restored")
	f.remove(f.plain)
	f.Expect(f.held()).To(BeEmpty())
}

func TestNothingIsAddedForAPausedClusterOrAnotherProvidersMachines(t *testing.T) {
	f := newFixture(t)
	f.r.Filter = "blue"
	f.Expect(f.held()).To(BeEmpty())

	f.r.Filter, f.cluster.Spec.Paused = "", new(true)
	f.Expect(f.r.Client.Update(t.Context(), f.cluster)).To(Succeed())
	f.Expect(f.held()).To(BeEmpty())

	f.cluster.Spec.Paused = nil
	f.Expect(f.r.Client.Update(t.Context(), f.cluster)).To(Succeed())
	f.Expect(f.held()).To(HaveLen(4))
	f.r.Filter = "blue"
	f.Expect(f.held()).To(HaveLen(4), "nor is anything released")
}
