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

// world runs the controller against a simulated Prism, in simulated time.
type world struct {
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
}

func newWorld(t *testing.T, api prismsim.API) *world {
	w := &world{WithT: NewWithT(t), t: t, api: api, store: newStore(), due: map[string]time.Time{}}
	w.clock = clocktesting.NewFakeClock(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
	w.prism = prismsim.New(prismsim.Options{Profile: prismsim.Standard, Now: w.clock.Now, Seed: 1, API: api, LooseFilters: true})
	w.element = w.prism.AddCluster(prismsim.Cluster{Name: "pe1"})
	w.subnet = w.prism.AddSubnet(prismsim.Subnet{Name: "net", ClusterUUID: w.element.UUID})
	w.image = w.prism.AddImage(prismsim.Image{Name: "rhcos"})
	w.owned = w.prism.AddCategory(ownedKey, "owned")

	w.store.put(&clusterv1.Cluster{ObjectMeta: named("demo"), Spec: clusterv1.ClusterSpec{
		InfrastructureRef: clusterv1.ContractVersionedObjectReference{Kind: infrav1.NutanixClusterKind, Name: "demo"},
	}})
	w.store.put(&infrav1.NutanixCluster{ObjectMeta: named("demo"), Spec: infrav1.NutanixClusterSpec{PrismCentral: &infrav1.NutanixPrismEndpoint{
		Address: "prism.invalid", Port: 9440, CredentialRef: &infrav1.NutanixCredentialReference{Kind: "Secret", Name: "credentials"},
	}}})
	w.setLogin("credentials", prismsim.Username, prismsim.Password)
	w.setSecret("user-data", "userData", ignition)
	w.restart()
	return w
}

// inBothDialects runs a story against a Prism that serves only v3, and one that serves only v4.
func inBothDialects(t *testing.T, story func(w *world)) {
	t.Parallel()
	for _, api := range []prismsim.API{prismsim.V3, prismsim.V4} {
		t.Run(string(api), func(t *testing.T) { story(newWorld(t, api)) })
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

// Eventf makes the world an event recorder.
func (w *world) Eventf(_, _ runtime.Object, kind, reason, _, note string, args ...any) {
	w.events = append(w.events, kind+" "+reason+" "+fmt.Sprintf(note, args...))
}

// restart loses everything that the provider holds in memory.
func (w *world) restart() {
	w.store.catchUp()
	pool := account.NewPool(account.Options{Clock: w.clock, UserAgent: "capibridge-test", Transport: w.prism.Transport()})
	live := liveReader{w.store}
	w.reconciler = &Reconciler{
		Client: w.store, Live: live, Config: config.NewReader(w.store, live, pool),
		Recorder: w, Clock: w.clock, Provisioned: func(time.Duration) {}, Kept: func() { w.kept++ },
	}
	w.wake()
}

// wake queues every machine, as a watch would.
func (w *world) wake() {
	for _, o := range w.store.live {
		if _, ok := o.(*infrav1.NutanixMachine); ok {
			w.due[o.GetName()] = w.clock.Now()
		}
	}
}

func (w *world) setSecret(name, key, value string) {
	w.store.put(&corev1.Secret{ObjectMeta: named(name), Data: map[string][]byte{key: []byte(value)}})
	w.wake()
}

func (w *world) setLogin(secret, user, password string) {
	w.setSecret(secret, "credentials", fmt.Sprintf(`[{"type":"basic_auth","data":{"prismCentral":{"username":%q,"password":%q}}}]`, user, password))
}

// edit changes a stored object.
func edit[T any, P interface {
	*T
	client.Object
}](w *world, name string, change func(P)) {
	w.t.Helper()
	o := P(new(T))
	w.Expect(get(w.store.live, name, o)).To(Succeed())
	change(o)
	o.SetGeneration(o.GetGeneration() + 1)
	w.store.put(o)
	w.wake()
}

type spec = infrav1.NutanixMachineSpec

// add makes a Machine and its NutanixMachine.
func (w *world) add(name string, changes ...func(*spec)) {
	w.store.put(&clusterv1.Machine{ObjectMeta: named(name), Spec: clusterv1.MachineSpec{
		ClusterName: "demo", Bootstrap: clusterv1.Bootstrap{DataSecretName: ptr.To("user-data")},
	}})
	m := &infrav1.NutanixMachine{ObjectMeta: named(name), Spec: spec{
		VCPUSockets: 2, VCPUsPerSocket: 2, MemorySize: resource.MustParse("8Gi"), SystemDiskSize: resource.MustParse("120Gi"),
		Image: byName("rhcos"), Cluster: *byName("pe1"), Subnets: subnets("net"),
	}}
	m.CreationTimestamp = metav1.NewTime(w.clock.Now())
	m.OwnerReferences = []metav1.OwnerReference{{APIVersion: clusterv1.GroupVersion.String(), Kind: "Machine", Name: name, UID: m.UID}}
	for _, change := range changes {
		change(&m.Spec)
	}
	w.store.put(m)
	w.due[name] = w.clock.Now()
}

// foreign adds a running VM that the provider did not make.
func (w *world) foreign(name string) prismsim.VM {
	return w.prism.AddVM(prismsim.VM{Name: name, Settings: prismsim.Settings{ClusterUUID: w.element.UUID, Subnets: []string{w.subnet.UUID}}})
}

// adopt adds a machine for a running VM.
func (w *world) adopt(name string) prismsim.VM {
	vm := w.foreign(name)
	w.add(name, func(s *spec) { s.ProviderID = "nutanix://" + vm.UUID })
	return vm
}

func (w *world) deleteMachine(name, reason string) {
	edit(w, name, func(m *clusterv1.Machine) {
		m.DeletionTimestamp, m.Finalizers = ptr.To(metav1.NewTime(w.clock.Now())), []string{clusterv1.MachineFinalizer}
		m.Status.Conditions = []metav1.Condition{{Type: clusterv1.MachineDeletingCondition, Status: metav1.ConditionTrue, Reason: reason}}
	})
}

func (w *world) deleteInfra(name string) {
	edit(w, name, func(m *infrav1.NutanixMachine) { m.DeletionTimestamp = ptr.To(metav1.NewTime(w.clock.Now())) })
}

// delete does what core does once a Machine is drained.
func (w *world) delete(name string) {
	w.deleteMachine(name, clusterv1.MachineDeletingWaitingForInfrastructureDeletionReason)
	w.deleteInfra(name)
}

// step runs the next reconcile, if one is due by the deadline.
func (w *world) step(deadline time.Time) bool {
	var name string
	for other, at := range w.due {
		if name == "" || at.Before(w.due[name]) || at.Equal(w.due[name]) && other < name {
			name = other
		}
	}
	if name == "" || w.due[name].After(deadline) {
		return false
	}
	if w.due[name].After(w.clock.Now()) {
		w.clock.SetTime(w.due[name])
	}
	delete(w.due, name)
	before := w.machine(name)
	ctx := logr.NewContext(context.Background(), logr.Discard())
	result, err := w.reconciler.Reconcile(ctx, ctrl.Request{NamespacedName: clientKey(name)})
	switch after := w.machine(name); {
	case err != nil && w.store.intercept == nil:
		w.t.Fatalf("reconciling %s: %v", name, err)
	case err != nil, before != nil && after != nil && matters(before, after):
		w.due[name] = w.clock.Now().Add(10 * time.Millisecond)
	case result.RequeueAfter > 0:
		w.due[name] = w.clock.Now().Add(result.RequeueAfter)
	}
	if w.afterEach != nil {
		w.afterEach()
	}
	return true
}

func (w *world) run(d time.Duration) {
	deadline := w.clock.Now().Add(d)
	for w.step(deadline) {
	}
	w.clock.SetTime(deadline)
}

// within runs until done, which must come in time.
func (w *world) within(d time.Duration, what string, done func() bool) {
	w.t.Helper()
	for deadline := w.clock.Now().Add(d); !done(); {
		if !w.step(deadline) {
			w.t.Fatalf("not within %s: %s\n%s", d, what, w.describe())
		}
	}
}

func (w *world) describe() string {
	var b strings.Builder
	for _, key := range slices.SortedFunc(maps.Keys(w.store.live), func(a, b storeKey) int { return strings.Compare(a.name, b.name) }) {
		if m, ok := w.store.live[key].(*infrav1.NutanixMachine); ok {
			ready := w.ready(m.Name)
			fmt.Fprintf(&b, "machine %s %s %v: %s: %s\n", m.Name, m.Spec.ProviderID, m.Annotations, ready.Reason, ready.Message)
		}
	}
	for _, vm := range w.prism.VMs() {
		fmt.Fprintf(&b, "VM %s %s %s %s %q\n", vm.Name, vm.UUID, vm.State, vm.PowerState, vm.Description)
	}
	for _, r := range w.prism.RequestsSince(max(0, w.prism.RequestCount()-40)) {
		fmt.Fprintf(&b, "%s %s %s %s %d\n", r.Time.Format("15:04:05.0"), r.API, r.Op, r.Target, r.Status)
	}
	return b.String()
}

func (w *world) machine(name string) *infrav1.NutanixMachine {
	m, _ := w.store.live[keyOf(&infrav1.NutanixMachine{}, name)].(*infrav1.NutanixMachine)
	return m
}

func (w *world) condition(name, kind string) metav1.Condition {
	if m := w.machine(name); m != nil {
		return ptr.Deref(meta.FindStatusCondition(m.Status.Conditions, kind), metav1.Condition{})
	}
	return metav1.Condition{}
}

func (w *world) ready(name string) metav1.Condition { return w.condition(name, infrav1.ReadyCondition) }

// await runs until a machine's Ready condition has a reason, and returns its message.
func (w *world) await(name, reason string, limit time.Duration) string {
	w.t.Helper()
	w.within(limit, name+" is "+reason, func() bool { return w.ready(name).Reason == reason })
	return w.ready(name).Message
}

// awaitVM runs until a machine is ready, and returns its VM.
func (w *world) awaitVM(name string) prismsim.VM {
	w.t.Helper()
	w.await(name, infrav1.ReadyReason, 10*time.Minute)
	vm, ok := w.prism.VM(strings.TrimPrefix(w.machine(name).Spec.ProviderID, "nutanix://"))
	w.Expect(ok).To(BeTrue())
	return vm
}

func (w *world) awaitGone(name string) {
	w.t.Helper()
	w.within(15*time.Minute, name+" is gone", func() bool { return w.machine(name) == nil })
}

func (w *world) awaitRequest(op prismsim.Op) {
	w.t.Helper()
	before := w.count(op)
	w.within(time.Minute, "a request to "+string(op), func() bool { return w.count(op) > before })
}

func (w *world) count(op prismsim.Op) (n int) {
	for _, r := range w.prism.Requests() {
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
