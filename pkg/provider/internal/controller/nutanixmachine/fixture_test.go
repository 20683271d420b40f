package nutanixmachine

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-logr/logr"
	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	clocktesting "k8s.io/utils/clock/testing"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/config"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
	"github.com/capibridge/capibridge/test/prismsim"
)

const (
	namespace = "machines"
	ignition  = `{"ignition":{"version":"3.2.0","config":{"merge":[{"source":"https://api-int.demo.invalid/config/worker"}]}}}`
	ownedKey  = "kubernetes-io-cluster-demo"
)

// fixture runs the controller against a simulated Prism, in simulated time.
type fixture struct {
	*WithT
	t     *testing.T
	api   prismsim.API
	clock *clocktesting.FakeClock
	prism *prismsim.Sim
	store *store

	element prismsim.Cluster
	subnet  prismsim.Subnet
	image   prismsim.Image
	owned   prismsim.Category

	reconciler *Reconciler
	due        map[string]time.Time
	events     []string
	kept       int
	// afterEach runs after every reconcile.
	afterEach func()
	// requestsPerSecond is the provider's own limit, from its next start. Zero is none.
	requestsPerSecond float64
}

func newFixture(t *testing.T, api prismsim.API) *fixture {
	f := &fixture{WithT: NewWithT(t), t: t, api: api, store: newStore(), due: map[string]time.Time{}}
	f.clock = clocktesting.NewFakeClock(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
	f.prism = prismsim.New(prismsim.Options{Profile: prismsim.Standard, Now: f.clock.Now, Seed: 1, API: api, LooseFilters: true})
	f.element = f.prism.AddCluster(prismsim.Cluster{Name: "pe1"})
	f.subnet = f.prism.AddSubnet(prismsim.Subnet{Name: "net", ClusterUUID: f.element.UUID})
	f.image = f.prism.AddImage(prismsim.Image{Name: "rhcos"})
	f.owned = f.prism.AddCategory(ownedKey, "owned")

	f.store.put(&clusterv1.Cluster{ObjectMeta: named("demo"), Spec: clusterv1.ClusterSpec{
		InfrastructureRef: clusterv1.ContractVersionedObjectReference{Kind: infrav1.NutanixClusterKind, Name: "demo"},
	}})
	f.store.put(&infrav1.NutanixCluster{ObjectMeta: named("demo"), Spec: infrav1.NutanixClusterSpec{PrismCentral: &infrav1.NutanixPrismEndpoint{
		Address: "prism.invalid", Port: 9440, CredentialRef: &infrav1.NutanixCredentialReference{Kind: "Secret", Name: "credentials"},
	}}})
	f.setLogin("credentials", prismsim.Username, prismsim.Password)
	f.setSecret("user-data", "userData", ignition)
	f.restart()
	return f
}

// inBothDialects runs a story against a Prism that serves only v3, and one that serves only v4.
func inBothDialects(t *testing.T, story func(f *fixture)) {
	t.Parallel()
	for _, api := range []prismsim.API{prismsim.V3, prismsim.V4} {
		t.Run(string(api), func(t *testing.T) { story(newFixture(t, api)) })
	}
}

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: namespace, Name: name, UID: types.UID(name), Generation: 1}
}

func byName(name string) *infrav1.NutanixResourceIdentifier {
	return &infrav1.NutanixResourceIdentifier{Type: infrav1.NutanixIdentifierName, Name: name}
}

func byUUID(uuid string) *infrav1.NutanixResourceIdentifier {
	return &infrav1.NutanixResourceIdentifier{Type: infrav1.NutanixIdentifierUUID, UUID: uuid}
}

func subnets(names ...string) (out []infrav1.NutanixResourceIdentifier) {
	for _, name := range names {
		out = append(out, *byName(name))
	}
	return out
}

// Eventf makes the fixture an event recorder.
func (f *fixture) Eventf(_, _ runtime.Object, kind, reason, _, note string, args ...any) {
	f.events = append(f.events, kind+" "+reason+" "+fmt.Sprintf(note, args...))
}

// restart loses everything that the provider holds in memory.
func (f *fixture) restart() {
	f.store.catchUp()
	pool := account.NewPool(account.Options{Clock: f.clock, UserAgent: "capibridge-test", Transport: f.prism.Transport(), RequestsPerSecond: f.requestsPerSecond})
	live := liveReader{f.store}
	f.reconciler = &Reconciler{
		Client: f.store, Live: live, Config: config.NewReader(f.store, live, pool),
		Recorder: f, Clock: f.clock, Provisioned: func(time.Duration) {}, Kept: func() { f.kept++ },
	}
	f.wake()
}

// wake queues every machine, as a watch would.
func (f *fixture) wake() {
	for _, o := range f.store.live {
		if _, ok := o.(*infrav1.NutanixMachine); ok {
			f.due[o.GetName()] = f.clock.Now()
		}
	}
}

func (f *fixture) setSecret(name, key, value string) {
	f.store.put(&corev1.Secret{ObjectMeta: named(name), Data: map[string][]byte{key: []byte(value)}})
	f.wake()
}

func (f *fixture) setLogin(secret, user, password string) {
	f.setSecret(secret, "credentials", fmt.Sprintf(`[{"type":"basic_auth","data":{"prismCentral":{"username":%q,"password":%q}}}]`, user, password))
}

// edit changes a stored object.
func edit[T any, P interface {
	*T
	client.Object
}](f *fixture, name string, change func(P)) {
	f.t.Helper()
	o := P(new(T))
	f.Expect(get(f.store.live, name, o)).To(Succeed())
	change(o)
	o.SetGeneration(o.GetGeneration() + 1)
	f.store.put(o)
	f.wake()
}

type spec = infrav1.NutanixMachineSpec

// add makes a Machine and its NutanixMachine.
func (f *fixture) add(name string, changes ...func(*spec)) {
	f.store.put(&clusterv1.Machine{ObjectMeta: named(name), Spec: clusterv1.MachineSpec{
		ClusterName: "demo", Bootstrap: clusterv1.Bootstrap{DataSecretName: ptr.To("user-data")},
		InfrastructureRef: clusterv1.ContractVersionedObjectReference{Kind: infrav1.NutanixMachineKind, Name: name},
	}})
	m := &infrav1.NutanixMachine{ObjectMeta: named(name), Spec: spec{
		VCPUSockets: 2, VCPUsPerSocket: 2, MemorySize: resource.MustParse("8Gi"), SystemDiskSize: resource.MustParse("120Gi"),
		Image: byName("rhcos"), Cluster: *byName("pe1"), Subnets: subnets("net"),
	}}
	m.CreationTimestamp = metav1.NewTime(f.clock.Now())
	m.OwnerReferences = []metav1.OwnerReference{{APIVersion: clusterv1.GroupVersion.String(), Kind: "Machine", Name: name, UID: m.UID}}
	for _, change := range changes {
		change(&m.Spec)
	}
	f.store.put(m)
	f.due[name] = f.clock.Now()
}

// foreign adds a running VM that the provider did not make.
func (f *fixture) foreign(name string) prismsim.VM {
	return f.prism.AddVM(prismsim.VM{Name: name, Settings: prismsim.Settings{ClusterUUID: f.element.UUID, Subnets: []string{f.subnet.UUID}}})
}

// adopt adds a machine for a running VM.
func (f *fixture) adopt(name string) prismsim.VM {
	vm := f.foreign(name)
	f.add(name, func(s *spec) { s.ProviderID = "nutanix://" + vm.UUID })
	return vm
}

func (f *fixture) deleteMachine(name, reason string) {
	edit(f, name, func(m *clusterv1.Machine) {
		m.DeletionTimestamp, m.Finalizers = ptr.To(metav1.NewTime(f.clock.Now())), []string{clusterv1.MachineFinalizer}
		m.Status.Conditions = []metav1.Condition{{Type: clusterv1.MachineDeletingCondition, Status: metav1.ConditionTrue, Reason: reason}}
	})
}

func (f *fixture) deleteNutanixMachine(name string) {
	edit(f, name, func(m *infrav1.NutanixMachine) { m.DeletionTimestamp = ptr.To(metav1.NewTime(f.clock.Now())) })
}

// delete does what core does once a Machine is drained.
func (f *fixture) delete(name string) {
	f.deleteMachine(name, clusterv1.MachineDeletingWaitingForInfrastructureDeletionReason)
	f.deleteNutanixMachine(name)
}

// step runs the next reconcile, if one is due by the deadline.
func (f *fixture) step(deadline time.Time) bool {
	var name string
	for other, at := range f.due {
		if name == "" || at.Before(f.due[name]) || at.Equal(f.due[name]) && other < name {
			name = other
		}
	}
	if name == "" || f.due[name].After(deadline) {
		return false
	}
	if f.due[name].After(f.clock.Now()) {
		f.clock.SetTime(f.due[name])
	}
	delete(f.due, name)
	before := f.machine(name)
	ctx := logr.NewContext(context.Background(), logr.Discard())
	result, err := f.reconciler.Reconcile(ctx, ctrl.Request{NamespacedName: clientKey(name)})
	switch after := f.machine(name); {
	case err != nil && f.store.intercept == nil:
		f.t.Fatalf("reconciling %s: %v", name, err)
	case err != nil, before != nil && after != nil && needsReconcile(before, after):
		f.due[name] = f.clock.Now().Add(10 * time.Millisecond)
	case result.RequeueAfter > 0:
		f.due[name] = f.clock.Now().Add(result.RequeueAfter)
	}
	if f.afterEach != nil {
		f.afterEach()
	}
	return true
}

func (f *fixture) run(d time.Duration) {
	deadline := f.clock.Now().Add(d)
	for f.step(deadline) {
	}
	f.clock.SetTime(deadline)
}

// within runs until done, which must come in time.
func (f *fixture) within(d time.Duration, what string, done func() bool) {
	f.t.Helper()
	for deadline := f.clock.Now().Add(d); !done(); {
		if !f.step(deadline) {
			f.t.Fatalf("not within %s: %s\n%s", d, what, f.describe())
		}
	}
}

func (f *fixture) describe() string {
	var b strings.Builder
	for _, key := range slices.SortedFunc(maps.Keys(f.store.live), func(a, b storeKey) int { return strings.Compare(a.name, b.name) }) {
		if m, ok := f.store.live[key].(*infrav1.NutanixMachine); ok {
			ready := f.ready(m.Name)
			fmt.Fprintf(&b, "machine %s %s %v: %s: %s\n", m.Name, m.Spec.ProviderID, m.Annotations, ready.Reason, ready.Message)
		}
	}
	for _, vm := range f.prism.VMs() {
		fmt.Fprintf(&b, "VM %s %s %s %s %q\n", vm.Name, vm.UUID, vm.State, vm.PowerState, vm.Description)
	}
	for _, r := range f.prism.RequestsSince(max(0, f.prism.RequestCount()-40)) {
		fmt.Fprintf(&b, "%s %s %s %s %d\n", r.Time.Format("15:04:05.0"), r.API, r.Op, r.Target, r.Status)
	}
	return b.String()
}

func (f *fixture) machine(name string) *infrav1.NutanixMachine {
	m, _ := f.store.live[keyOf(&infrav1.NutanixMachine{}, name)].(*infrav1.NutanixMachine)
	return m
}

func (f *fixture) condition(name, kind string) metav1.Condition {
	if m := f.machine(name); m != nil {
		return ptr.Deref(meta.FindStatusCondition(m.Status.Conditions, kind), metav1.Condition{})
	}
	return metav1.Condition{}
}

func (f *fixture) ready(name string) metav1.Condition {
	return f.condition(name, infrav1.ReadyCondition)
}

// await runs until a machine's Ready condition has a reason, and returns its message.
func (f *fixture) await(name, reason string, limit time.Duration) string {
	f.t.Helper()
	f.within(limit, name+" is "+reason, func() bool { return f.ready(name).Reason == reason })
	return f.ready(name).Message
}

// awaitVM runs until a machine is ready, and returns its VM.
func (f *fixture) awaitVM(name string) prismsim.VM {
	f.t.Helper()
	f.await(name, infrav1.ReadyReason, 10*time.Minute)
	vm, ok := f.prism.VM(strings.TrimPrefix(f.machine(name).Spec.ProviderID, "nutanix://"))
	f.Expect(ok).To(BeTrue())
	return vm
}

func (f *fixture) awaitGone(name string) {
	f.t.Helper()
	f.within(15*time.Minute, name+" is gone", func() bool { return f.machine(name) == nil })
}

func (f *fixture) awaitRequest(op prismsim.Op) {
	f.t.Helper()
	before := f.count(op)
	f.within(time.Minute, "a request to "+string(op), func() bool { return f.count(op) > before })
}

func (f *fixture) count(op prismsim.Op) (n int) {
	for _, r := range f.prism.Requests() {
		if r.Op == op {
			n++
		}
	}
	return n
}

func clientKey(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: namespace, Name: name}
}

var errCrash = errors.New("the provider died")
