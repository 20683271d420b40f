package templates

import (
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/uuid"
	testclock "k8s.io/utils/clock/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/hashname"
	"github.com/capibridge/capibridge/pkg/internal/workerpool"
)

const grace = 30 * time.Second

type fixture struct {
	*WithT
	t          *testing.T
	client     client.Client
	clock      *testclock.FakePassiveClock
	collector  *collector
	deployment *clusterv1.MachineDeployment
}

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: name, UID: uuid.NewUUID(), Labels: map[string]string{clusterv1.MachineDeploymentNameLabel: "pool"}}
}

func newFixture(t *testing.T) *fixture {
	f, scheme := &fixture{WithT: NewWithT(t), t: t, clock: testclock.NewFakePassiveClock(time.Unix(1e9, 0))}, runtime.NewScheme()
	f.Expect(errors.Join(corev1.AddToScheme(scheme), clusterv1.AddToScheme(scheme), infrav1.AddToScheme(scheme), bridgev1.AddToScheme(scheme))).To(Succeed())
	f.deployment = &clusterv1.MachineDeployment{ObjectMeta: named("pool")}
	f.deployment.Spec.Template.Spec.InfrastructureRef.Kind = infrav1.NutanixMachineTemplateKind
	f.client = fake.NewClientBuilder().WithScheme(scheme).WithObjects(f.deployment).Build()
	f.collector = newCollector(f.client, f.client, f.clock, grace)
	return f
}

func (f *fixture) create(o client.Object) { f.Expect(f.client.Create(f.t.Context(), o)).To(Succeed()) }

func (f *fixture) remove(o client.Object) { f.Expect(f.client.Delete(f.t.Context(), o)).To(Succeed()) }

// generate makes a template with the name that oc capi generate gives it.
func (f *fixture) generate(memory string, edits ...func(*infrav1.NutanixMachineTemplate)) *infrav1.NutanixMachineTemplate {
	vm := infrav1.NutanixMachineSpec{MemorySize: resource.MustParse(memory)}
	template := &infrav1.NutanixMachineTemplate{ObjectMeta: named(hashname.Template("pool", vm))}
	template.Spec.Template.Spec = vm
	for _, edit := range edits {
		edit(template)
	}
	f.create(template)
	return template
}

func (f *fixture) addMachine(template *infrav1.NutanixMachineTemplate, ready corev1.ConditionStatus) {
	name := string(uuid.NewUUID())
	m, infra := &clusterv1.Machine{ObjectMeta: named(name)}, &infrav1.NutanixMachine{ObjectMeta: named(name), Spec: template.Spec.Template.Spec}
	m.Spec.InfrastructureRef.Name, infra.Spec.ProviderID = name, "nutanix://"+name
	f.create(m)
	f.create(infra)
	f.create(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{ProviderID: infra.Spec.ProviderID},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: ready}}},
	})
}

// use gives the pool a template, and returns the name of its previous one.
func (f *fixture) use(template *infrav1.NutanixMachineTemplate) string {
	f.deployment.Spec.Template.Spec.InfrastructureRef.Name = template.Name
	f.Expect(f.client.Update(f.t.Context(), f.deployment)).To(Succeed())
	key := client.ObjectKeyFromObject(f.deployment)
	f.Expect((&historian{client: f.client}).Reconcile(f.t.Context(), ctrl.Request{NamespacedName: key})).Error().NotTo(HaveOccurred())
	f.deployment = &clusterv1.MachineDeployment{}
	f.Expect(f.client.Get(f.t.Context(), key, f.deployment)).To(Succeed())
	previous, err := workerpool.PreviousTemplate(f.deployment)
	if f.Expect(err).NotTo(HaveOccurred()); previous == nil {
		return ""
	}
	return previous.Name
}

// after lets the collector look now and after a time, and returns the templates that are left.
func (f *fixture) after(d time.Duration) (left []string) {
	for _, step := range []time.Duration{0, d} {
		f.clock.SetTime(f.clock.Now().Add(step))
		f.Expect(f.collector.Reconcile(f.t.Context(), ctrl.Request{})).Error().NotTo(HaveOccurred())
	}
	var templates infrav1.NutanixMachineTemplateList
	f.Expect(f.client.List(f.t.Context(), &templates)).To(Succeed())
	for _, template := range templates.Items {
		left = append(left, template.Name)
	}
	return left
}

func TestOnlyATemplateThatWorkedBecomesThePrevious(t *testing.T) {
	f := newFixture(t)
	a, bad, b, c := f.generate("8Gi"), f.generate("9Gi"), f.generate("10Gi"), f.generate("11Gi")
	f.addMachine(a, corev1.ConditionTrue)
	f.Expect(f.use(a)).To(BeEmpty())
	f.addMachine(bad, corev1.ConditionFalse)
	f.Expect(f.use(bad)).To(Equal(a.Name))
	f.Expect(f.use(a)).To(BeEmpty())
	f.Expect(f.use(bad)).To(Equal(a.Name))
	f.addMachine(b, corev1.ConditionTrue)
	f.Expect(f.use(b)).To(Equal(a.Name))
	f.Expect(f.use(c)).To(Equal(b.Name))

	f.create(&bridgev1.Handover{ObjectMeta: named("pool")})
	f.Expect(f.use(c)).To(BeEmpty(), "it has a MachineSet in front now")
}

func TestALostPreviousTemplateIsMadeAgainFromAMachine(t *testing.T) {
	f := newFixture(t)
	a, b := f.generate("8Gi"), f.generate("9Gi")
	f.addMachine(a, corev1.ConditionTrue)
	f.remove(a)
	f.Expect(f.use(b)).To(Equal(a.Name))
	f.Expect(f.after(2 * arrivalGrace)).To(ConsistOf(a.Name, b.Name))
}

func TestATemplateGoesOnceNothingNamesIt(t *testing.T) {
	f := newFixture(t)
	a, b, c := f.generate("8Gi"), f.generate("9Gi"), f.generate("10Gi")
	set, preflight := &clusterv1.MachineSet{ObjectMeta: named("set")}, &infrav1.NutanixPreflight{ObjectMeta: named("pool")}
	set.Spec.Template.Spec.InfrastructureRef.Name, preflight.Spec.TemplateName = b.Name, c.Name
	f.create(set)
	f.create(preflight)
	f.use(a)
	f.Expect(f.after(2 * arrivalGrace)).To(HaveLen(3))

	cluster := &clusterv1.Cluster{ObjectMeta: named("lab"), Spec: clusterv1.ClusterSpec{Paused: new(true)}}
	f.create(cluster)
	for _, user := range []client.Object{f.deployment, set, preflight} {
		f.remove(user)
	}
	f.Expect(f.after(2*arrivalGrace)).To(HaveLen(3), "a restore may be under way")
	f.remove(cluster)
	f.Expect(f.after(grace - time.Second)).To(HaveLen(3))
	f.Expect(f.after(time.Second)).To(BeEmpty())

	f.generate("8Gi")
	f.Expect(f.after(2*arrivalGrace)).To(ConsistOf(a.Name), "whatever brought it back would do so again")
}

func TestATemplateWaitsForItsMachineDeployment(t *testing.T) {
	f := newFixture(t)
	early, late := f.generate("8Gi"), f.generate("9Gi")
	f.Expect(f.after(arrivalGrace - time.Second)).To(ConsistOf(early.Name, late.Name))

	// Only the API server has the edit.
	f.deployment.Spec.Template.Spec.InfrastructureRef.Name = late.Name
	f.collector.api = fake.NewClientBuilder().WithScheme(f.client.Scheme()).WithObjects(f.deployment).Build()
	f.Expect(f.after(time.Second)).To(ConsistOf(late.Name))
}

func TestAnothersTemplateStays(t *testing.T) {
	f := newFixture(t)
	type template = *infrav1.NutanixMachineTemplate
	f.generate("8Gi", func(t template) { t.Name = "pool-0123abcd" })
	f.generate("9Gi", func(t template) { t.Annotations = map[string]string{"argocd.argoproj.io/tracking-id": "app"} })
	f.generate("10Gi", func(t template) { t.Labels["kustomize.toolkit.fluxcd.io/name"] = "app" })
	f.generate("11Gi", func(t template) { t.Labels[names.HandoverLabel] = "pool" })
	f.generate("12Gi", func(t template) { t.OwnerReferences = []metav1.OwnerReference{{Kind: "AppliedManifestWork"}} })
	ours := f.generate("13Gi", func(t template) { t.OwnerReferences = []metav1.OwnerReference{{Kind: clusterv1.ClusterKind}} })
	f.Expect(f.after(arrivalGrace)).To(And(HaveLen(5), Not(ContainElement(ours.Name))))
}
