package nutanixpreflight

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/runtime"
	clocktesting "k8s.io/utils/clock/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/config"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
	"github.com/capibridge/capibridge/test/prismsim"
)

// fixture has the preflights of some migrated sets, which pass, and reconciles each when it asks.
type fixture struct {
	Gomega
	t             *testing.T
	clock         *clocktesting.FakeClock
	prism         *prismsim.Sim
	store         client.Client
	reconciler    *Reconciler
	image, subnet string
	due           map[string]time.Time
	// requests counts those that would reach the API server.
	requests int
}

func newFixture(t *testing.T, api prismsim.API, sets int) *fixture {
	f := &fixture{Gomega: NewWithT(t), t: t, clock: clocktesting.NewFakeClock(time.Now()), due: map[string]time.Time{}}
	f.prism = prismsim.New(prismsim.Options{Now: f.clock.Now, API: api, LockoutAfter: 5})
	f.subnet = f.prism.AddSubnet(prismsim.Subnet{Name: "net", ClusterUUID: f.prism.AddCluster(prismsim.Cluster{Name: "pe"}).UUID}).UUID
	f.image = f.prism.AddImage(prismsim.Image{Name: "rhcos"}).UUID
	f.prism.AddCategory("kubernetes-io-cluster-demo", "owned")

	template := &infrav1.NutanixMachineTemplate{ObjectMeta: named("worker")}
	template.UID, template.Spec.Template.Spec = "first", infrav1.NutanixMachineSpec{
		MemorySize: resource.MustParse("8Gi"), SystemDiskSize: resource.MustParse("120Gi"), Image: new(byName("rhcos")),
		Cluster: byName("pe"), Subnets: []infrav1.NutanixResourceIdentifier{byName("net")}, CredentialsSecret: &infrav1.LocalReference{Name: "own"},
	}
	scheme := runtime.NewScheme()
	kinds := runtime.NewSchemeBuilder(corev1.AddToScheme, clusterv1.AddToScheme, infrav1.AddToScheme)
	f.Expect(kinds.AddToScheme(scheme)).To(Succeed())
	store := fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(&infrav1.NutanixPreflight{}).WithObjects(template,
		&clusterv1.Cluster{ObjectMeta: named("demo"), Spec: clusterv1.ClusterSpec{
			InfrastructureRef: clusterv1.ContractVersionedObjectReference{Kind: infrav1.NutanixClusterKind, Name: "demo"},
		}},
		&infrav1.NutanixCluster{ObjectMeta: named("demo"), Spec: infrav1.NutanixClusterSpec{PrismCentral: &infrav1.NutanixPrismEndpoint{Address: "prism.invalid"}}},
		&corev1.Secret{ObjectMeta: named("own"), Data: credentials(prismsim.Password)},
		&corev1.Secret{ObjectMeta: named("user-data"), Data: map[string][]byte{"userData": []byte("{}")}},
	).Build()
	cached := interceptor.NewClient(store, interceptor.Funcs{
		SubResourcePatch: func(ctx context.Context, c client.Client, _ string, o client.Object, patch client.Patch, _ ...client.SubResourcePatchOption) error {
			f.requests++
			return c.Status().Patch(ctx, o, patch)
		},
	})
	live := interceptor.NewClient(store, interceptor.Funcs{
		Get: func(ctx context.Context, c client.WithWatch, key client.ObjectKey, o client.Object, _ ...client.GetOption) error {
			f.requests++
			return c.Get(ctx, key, o)
		},
	})
	pool := account.NewPool(account.Options{Clock: f.clock, Slots: account.StartingAt(f.clock.Now()), UserAgent: "capibridge-test", Transport: f.prism.Transport()})
	f.store, f.reconciler = store, &Reconciler{Client: cached, Config: config.NewReader(cached, live, pool), Clock: f.clock}
	for i := range sets {
		name := fmt.Sprint("set-", i)
		f.Expect(store.Create(t.Context(), &infrav1.NutanixPreflight{ObjectMeta: named(name), Spec: infrav1.NutanixPreflightSpec{
			ClusterName: "demo", TemplateName: "worker", TemplateUID: "first", TemplateGeneration: template.Generation, DataSecretName: "user-data",
		}})).To(Succeed())
		f.due[name] = f.clock.Now()
		f.run(time.Second)
	}
	f.Expect(f.preflight().Status.Checks).To(And(HaveLen(4), HaveEach(HaveField("Passed", true))))
	return f
}

func credentials(password string) map[string][]byte {
	return map[string][]byte{"credentials": fmt.Appendf(nil, `[{"type":"basic_auth","data":{"prismCentral":{"username":%q,"password":%q}}}]`, prismsim.Username, password)}
}

func (f *fixture) run(d time.Duration) {
	for range d / time.Second {
		for name, due := range f.due {
			if !f.clock.Now().Before(due) {
				result, err := f.reconciler.Reconcile(f.t.Context(), ctrl.Request{NamespacedName: client.ObjectKey{Namespace: "ns", Name: name}})
				f.Expect(err).NotTo(HaveOccurred())
				f.Expect(result.RequeueAfter).To(BeNumerically(">", 0))
				f.due[name] = f.clock.Now().Add(result.RequeueAfter)
			}
		}
		f.clock.Step(time.Second)
	}
}

func edit[T any, P interface {
	*T
	client.Object
}](f *fixture, name string, change func(P)) {
	o := P(new(T))
	f.Expect(f.store.Get(f.t.Context(), client.ObjectKey{Namespace: "ns", Name: name}, o)).To(Succeed())
	change(o)
	f.Expect(f.store.Update(f.t.Context(), o)).To(Succeed())
}

func (f *fixture) preflight() *infrav1.NutanixPreflight {
	p := &infrav1.NutanixPreflight{}
	f.Expect(f.store.Get(f.t.Context(), client.ObjectKey{Namespace: "ns", Name: "set-0"}, p)).To(Succeed())
	return p
}

func (f *fixture) failures() map[string]string {
	found := map[string]string{}
	for _, check := range f.preflight().Status.Checks {
		if !check.Passed {
			found[check.Name] = check.Message
		}
	}
	return found
}

func (f *fixture) account() *account.Account {
	cluster := &infrav1.NutanixCluster{}
	f.Expect(f.store.Get(f.t.Context(), client.ObjectKey{Namespace: "ns", Name: "demo"}, cluster)).To(Succeed())
	acct, err := f.reconciler.Config.Account(f.t.Context(), cluster, &infrav1.LocalReference{Name: "own"})
	f.Expect(err).NotTo(HaveOccurred())
	return acct
}

func inBothAPIs(t *testing.T, test func(*testing.T, prismsim.API)) {
	for _, api := range []prismsim.API{prismsim.V3, prismsim.V4} {
		t.Run(string(api), func(t *testing.T) { test(t, api) })
	}
}

func TestAFaultShowsWithinAMinute(t *testing.T) {
	deleteSecret := func(name string) func(*fixture) {
		return func(f *fixture) {
			f.Expect(f.store.Delete(f.t.Context(), &corev1.Secret{ObjectMeta: named(name)})).To(Succeed())
		}
	}
	inBothAPIs(t, func(t *testing.T, api prismsim.API) {
		for _, fault := range []struct {
			check, message string
			cause          func(*fixture)
		}{
			{infrav1.PreflightTemplate, "no disk image", func(f *fixture) { f.prism.Remove(f.image) }},
			{infrav1.PreflightTemplate, "no subnet", func(f *fixture) { f.prism.Remove(f.subnet) }},
			{infrav1.PreflightPrismAccess, "credentials rejected", func(f *fixture) { f.prism.AddUser(prismsim.Username, "changed") }},
			{infrav1.PreflightPrismAccess, "Secret ns/own does not exist", deleteSecret("own")},
			{infrav1.PreflightUserData, "Secret ns/user-data does not exist", deleteSecret("user-data")},
			{infrav1.PreflightUserData, "has no data", func(f *fixture) { edit(f, "user-data", func(s *corev1.Secret) { s.Data = nil }) }},
		} {
			// At 35 s, the lists that a new machine asks for are still good at 64 s, which is the worst case.
			for _, at := range []time.Duration{33 * time.Second, 35 * time.Second, 63 * time.Second} {
				f := newFixture(t, api, 1)
				f.run(at - time.Second)
				if at == 35*time.Second {
					f.clock.Step(account.IdleSlot)
					f.Expect(f.account().Images(t.Context(), func(prism.Image) bool { return true })).NotTo(BeEmpty())
					f.Expect(f.account().Subnets(t.Context(), func(prism.Subnet) bool { return true })).NotTo(BeEmpty())
					f.run(time.Second)
				}
				fault.cause(f)
				f.run(55 * time.Second)
				f.Expect(f.failures()).To(HaveKeyWithValue(fault.check, ContainSubstring(fault.message)), "at %s", at)
			}
		}
	})
}

func TestMoreSetsCostNoMoreRequests(t *testing.T) {
	inBothAPIs(t, func(t *testing.T, api prismsim.API) {
		cost := func(sets int, broken bool) int {
			f := newFixture(t, api, sets)
			if broken {
				f.prism.Remove(f.image)
			}
			f.run(2*account.IdleSlot - time.Duration(sets)*time.Second)
			f.Expect(failing(f.preflight().Status.Checks)).To(Equal(broken))
			before, requests := f.prism.RequestCount(), f.requests
			f.run(account.IdleSlot)
			f.Expect(f.requests).To(Equal(requests), "requests to the API server")
			f.Expect(f.prism.Writes()).To(BeEmpty())
			return f.prism.RequestCount() - before
		}
		for broken, most := range map[bool]int{false: 16, true: 24} {
			one := cost(1, broken)
			t.Logf("%d requests in %s; failing: %t", one, account.IdleSlot, broken)
			NewWithT(t).Expect(cost(10, broken)).To(And(Equal(one), BeNumerically("<=", most)))
		}
	})
}

func TestOneFailedRequestChangesNothing(t *testing.T) {
	inBothAPIs(t, func(t *testing.T, api prismsim.API) {
		for _, status := range []int{http.StatusUnauthorized, http.StatusForbidden, http.StatusTooManyRequests, http.StatusInternalServerError} {
			// Each request of a round of checks fails in turn.
			for nth := range 5 {
				f, seen := newFixture(t, api, 2), 0
				f.prism.Chaos(func(prismsim.Request) (fault prismsim.Fault) {
					if seen++; seen == nth+1 {
						fault.Status = status
					}
					return fault
				})
				requests := f.requests
				f.run(70 * time.Second)
				f.Expect(seen).To(BeNumerically(">", nth))
				f.Expect(f.requests).To(Equal(requests), "HTTP %d for request %d", status, nth)
			}
		}
	})
}

func TestAChangedPasswordLocksNothingAndStopsNoMachine(t *testing.T) {
	f := newFixture(t, prismsim.V4, 3)
	f.prism.AddUser(prismsim.Username, "changed")
	f.run(5 * time.Minute)
	f.Expect(f.failures()).To(HaveKey(infrav1.PreflightPrismAccess))
	f.Expect(f.account().RecentClusters(t.Context(), 0)).NotTo(BeEmpty(), "the session lives on")
	f.Expect(f.prism.FailedLogins()).To(Equal(2))
	f.run(25 * time.Minute)
	f.Expect(f.prism.FailedLogins()).To(Equal(4))

	edit(f, "own", func(s *corev1.Secret) { s.Data = credentials("changed") })
	f.run(failingSlot)
	f.Expect(f.failures()).To(BeEmpty())
}

func TestOnlyTheTemplateThatWasAskedAboutIsAnswered(t *testing.T) {
	f := newFixture(t, prismsim.V4, 1)
	for _, ask := range []func(*infrav1.NutanixPreflightSpec){
		func(spec *infrav1.NutanixPreflightSpec) { spec.TemplateGeneration++ },
		func(spec *infrav1.NutanixPreflightSpec) { spec.TemplateUID = "second" },
		func(spec *infrav1.NutanixPreflightSpec) { spec.TemplateName = "not-cached-yet" },
	} {
		edit(f, "set-0", func(p *infrav1.NutanixPreflight) {
			p.Spec.TemplateUID, p.Spec.TemplateGeneration = "first", 3
			ask(&p.Spec)
			p.Generation++
		})
		f.run(time.Minute)
		f.Expect(f.preflight().Status.ObservedGeneration).To(BeEquivalentTo(3))
	}

	edit(f, "worker", func(template *infrav1.NutanixMachineTemplate) {
		template.Spec.Template.Spec.Image, template.Spec.Template.Spec.ImageLookup = nil, &infrav1.NutanixImageLookup{BaseOS: "rocky"}
	})
	f.prism.AddImage(prismsim.Image{Name: "capx-rocky-1.33.0-1"})
	for version, failures := range map[string]int{"v1.33.0": 0, "v1.34.0": 1} {
		edit(f, "set-0", func(p *infrav1.NutanixPreflight) {
			p.Spec.TemplateName, p.Spec.Version = "worker", version
			p.Generation++
		})
		f.due["set-0"] = f.clock.Now()
		f.run(time.Second)
		f.Expect(f.preflight().Status.ObservedGeneration).To(Equal(f.preflight().Generation), "a new question is answered at once")
		f.Expect(f.failures()).To(HaveLen(failures), version)
	}
}
