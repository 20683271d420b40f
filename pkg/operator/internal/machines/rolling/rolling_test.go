package rolling

import (
	"errors"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"
	testclock "k8s.io/utils/clock/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/internal/packaging"
	"github.com/capibridge/capibridge/pkg/internal/rollingupdate"
	"github.com/capibridge/capibridge/pkg/internal/rollout"
)

// fixture is a pool of two machines from the template a. The test plays core and the provider.
type fixture struct {
	*WithT
	t      *testing.T
	client client.Client
	clock  *testclock.FakePassiveClock
}

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: name, UID: types.UID(name)}
}

func newFixture(t *testing.T) *fixture {
	f, scheme := &fixture{WithT: NewWithT(t), t: t, clock: testclock.NewFakePassiveClock(time.Unix(1e9, 0))}, runtime.NewScheme()
	f.Expect(errors.Join(corev1.AddToScheme(scheme), configv1.Install(scheme), mcfgv1.Install(scheme),
		clusterv1.AddToScheme(scheme), infrav1.AddToScheme(scheme), bridgev1.AddToScheme(scheme))).To(Succeed())
	cluster, deployment := &clusterv1.Cluster{ObjectMeta: named("lab")}, &clusterv1.MachineDeployment{ObjectMeta: named("pool")}
	marks.Label(cluster, packaging.ManagedByLabel, packaging.ManagedBy)
	deployment.Spec.ClusterName, deployment.Spec.Replicas = "lab", new(int32(2))
	deployment.Spec.Template.Spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{Kind: infrav1.NutanixMachineTemplateKind, Name: "a"}
	f.client = fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(&bridgev1.MachineRollout{}).
		WithObjects(cluster, deployment, &infrav1.NutanixMachineTemplate{ObjectMeta: named("a")}, &infrav1.NutanixMachineTemplate{ObjectMeta: named("b")}).Build()
	f.addSet("a", 2)
	f.addMachine("a", "a1", true)
	f.addMachine("a", "a2", true)
	return f
}

func (f *fixture) create(o client.Object) { f.Expect(f.client.Create(f.t.Context(), o)).To(Succeed()) }

func (f *fixture) remove(o client.Object) { f.Expect(f.client.Delete(f.t.Context(), o)).To(Succeed()) }

func get[T any, P interface {
	*T
	client.Object
}](f *fixture, name string) P {
	o, err := find[T, P](f.t.Context(), f.client, client.ObjectKey{Namespace: names.MachineNamespace, Name: name})
	f.Expect(err).NotTo(HaveOccurred())
	return o
}

func edit[T any, P interface {
	*T
	client.Object
}](f *fixture, name string, change func(P)) {
	o := get[T, P](f, name)
	change(o)
	f.Expect(f.client.Update(f.t.Context(), o)).To(Succeed())
}

func (f *fixture) addSet(template string, replicas int32) {
	deployment, set := get[clusterv1.MachineDeployment](f, "pool"), &clusterv1.MachineSet{ObjectMeta: named(template)}
	marks.SetController(set, metav1.NewControllerRef(deployment, clusterv1.GroupVersion.WithKind("MachineDeployment")))
	set.Spec.Replicas, set.Spec.Template = &replicas, deployment.Spec.Template
	f.create(set)
}

func (f *fixture) scale(set string, replicas int32) {
	edit(f, set, func(set *clusterv1.MachineSet) { set.Spec.Replicas = &replicas })
}

func (f *fixture) addMachine(set, name string, joined bool) {
	m := &clusterv1.Machine{ObjectMeta: named(name)}
	m.Labels = map[string]string{clusterv1.MachineDeploymentNameLabel: "pool", clusterv1.MachineSetNameLabel: set}
	m.CreationTimestamp, m.Spec.ProviderID, m.Status.NodeRef.Name = metav1.NewTime(f.clock.Now()), "nutanix://"+name, name
	if f.create(m); joined {
		f.join(name)
	}
}

func (f *fixture) join(name string) {
	f.create(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.NodeSpec{ProviderID: "nutanix://" + name},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	})
}

func (f *fixture) use(template string) {
	edit(f, "pool", func(d *clusterv1.MachineDeployment) { d.Spec.Template.Spec.InfrastructureRef.Name = template })
}

func (f *fixture) answer(passed bool) {
	f.reconcile()
	edit(f, "pool", func(p *infrav1.NutanixPreflight) {
		p.Status.ObservedGeneration, p.Status.Checks = p.Generation, []infrav1.NutanixPreflightCheck{{Name: infrav1.PreflightTemplate, Passed: passed, Message: "no such image"}}
	})
}

func (f *fixture) reconcile() {
	r := &reconciler{client: f.client, api: f.client, events: &events.FakeRecorder{}, clock: f.clock}
	f.Expect(r.Reconcile(f.t.Context(), ctrl.Request{NamespacedName: client.ObjectKey{Namespace: names.MachineNamespace, Name: "pool"}})).Error().NotTo(HaveOccurred())
}

func (f *fixture) expect(phase bridgev1.RolloutPhase, reason string, clearance rollingupdate.Clearance) bridgev1.MachineRolloutStatus {
	f.t.Helper()
	f.reconcile()
	status := get[bridgev1.MachineRollout](f, "pool").Status
	f.Expect([]any{status.Phase, status.Reason, rollingupdate.ClearanceOf(get[clusterv1.MachineDeployment](f, "pool"))}).To(Equal([]any{phase, reason, clearance}), status.Message)
	return status
}

// begin takes a rollout to the template b as far as its first replacement.
func (f *fixture) begin() {
	f.use("b")
	f.answer(true)
	f.addSet("b", 1)
	f.addMachine("b", "b1", false)
	f.expect(bridgev1.RolloutProgressing, bridgev1.WaitingForReplacementReason, rollingupdate.Cleared)
}

func (f *fixture) pass(d time.Duration) { f.clock.SetTime(f.clock.Now().Add(d)) }

func TestARolloutStartsOnlyOnATemplateThatHasPassedItsChecks(t *testing.T) {
	f := newFixture(t)
	f.answer(true)
	f.reconcile()
	f.Expect(get[bridgev1.MachineRollout](f, "pool")).To(BeNil())

	f.use("missing")
	f.expect(bridgev1.RolloutStalled, bridgev1.SyncFailedReason, rollingupdate.Held)
	f.use("b")
	f.expect(bridgev1.RolloutHeld, bridgev1.ChecksPendingReason, rollingupdate.Undecided)
	f.answer(false)
	f.Expect(f.expect(bridgev1.RolloutStalled, bridgev1.ChecksFailedReason, rollingupdate.Held)).To(And(
		HaveField("Message", "no such image"), HaveField("TemplateName", "b"), HaveField("TemplateChanged", true), HaveField("Remaining", int32(2))))
	f.use("a")
	f.expect(bridgev1.RolloutComplete, bridgev1.AsExpectedReason, rollingupdate.Undecided)
}

func TestARolloutHoldsStallsAndGoesOn(t *testing.T) {
	f := newFixture(t)
	f.begin()
	version := &configv1.ClusterVersion{ObjectMeta: metav1.ObjectMeta{Name: "version"}}
	version.Status.Conditions = []configv1.ClusterOperatorStatusCondition{{Type: configv1.OperatorProgressing, Status: configv1.ConditionTrue}}
	f.create(version)
	f.expect(bridgev1.RolloutHeld, bridgev1.ClusterUpgradingReason, rollingupdate.Held)
	f.pass(time.Hour)
	f.remove(version)
	f.Expect(f.expect(bridgev1.RolloutStalled, bridgev1.ReplacementNotReadyReason, rollingupdate.Cleared).Message).To(ContainSubstring("Machine b1"))

	f.join("b1")
	f.expect(bridgev1.RolloutProgressing, bridgev1.ScalingReason, rollingupdate.Cleared)
	f.scale("a", 1)
	edit(f, "a1", func(m *clusterv1.Machine) { m.Finalizers = []string{clusterv1.MachineFinalizer} })
	f.remove(get[clusterv1.Machine](f, "a1"))
	f.Expect(f.expect(bridgev1.RolloutProgressing, bridgev1.DrainingReason, rollingupdate.Cleared)).To(And(
		HaveField("Updated", int32(1)), HaveField("Remaining", int32(2)), HaveField("Draining", int32(1))))
	edit(f, "pool", func(r *bridgev1.MachineRollout) { r.Spec.ProgressDeadlineSeconds = new(int32(60)) })
	f.pass(2 * time.Minute)
	f.Expect(f.expect(bridgev1.RolloutStalled, bridgev1.NoProgressReason, rollingupdate.Cleared).Message).To(ContainSubstring("Machine a1 is being deleted"))
	edit(f, "pool", func(d *clusterv1.MachineDeployment) { d.Spec.Paused = new(true) })
	f.expect(bridgev1.RolloutPaused, bridgev1.PausedReason, rollingupdate.Held)
}

func TestAProtectedMachineIsSkippedUntilItsMarkGoes(t *testing.T) {
	f := newFixture(t)
	edit(f, "a2", func(m *clusterv1.Machine) { marks.Annotate(m, names.DoNotDisturbAnnotation, "true") })
	f.begin()
	f.join("b1")
	f.scale("a", 1)
	f.remove(get[clusterv1.Machine](f, "a1"))
	f.Expect(f.expect(bridgev1.RolloutComplete, bridgev1.AsExpectedReason, rollingupdate.Undecided).Skipped).To(ConsistOf("a2"))

	edit(f, "a2", func(m *clusterv1.Machine) { m.Annotations = nil })
	f.Expect(f.expect(bridgev1.RolloutProgressing, bridgev1.ScalingReason, rollingupdate.Cleared).Skipped).To(BeEmpty())
}

func TestARequestThatCoreWouldIgnoreIsCancelled(t *testing.T) {
	f := newFixture(t)
	request := rollout.New("pool", get[clusterv1.MachineDeployment](f, "pool"))
	request.Spec.Machines = []string{"a1"}
	f.create(request)
	f.expect(bridgev1.RolloutCancelled, bridgev1.RollingUpdateReason, rollingupdate.Undecided)
}
