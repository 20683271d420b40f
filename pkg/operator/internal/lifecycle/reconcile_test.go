package lifecycle

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	configclient "github.com/openshift/client-go/config/clientset/versioned/typed/config/v1"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/plurals"
)

// openShift is a fakeCluster on Nutanix, for whole reconciles.
type openShift struct {
	*fakeCluster
	clock    *clocktesting.FakePassiveClock
	machines fakeMachines
	reports  fakeClusterOperators
}

type fakeMachines struct{ running bool }

func (m *fakeMachines) Run(bool) error { m.running = true; return nil }
func (m *fakeMachines) Stop()          { m.running = false }

type fakeClusterOperators struct {
	configclient.ClusterOperatorInterface
	store client.Client
	gets  int
}

func (f *fakeClusterOperators) Get(ctx context.Context, name string, _ metav1.GetOptions) (*configv1.ClusterOperator, error) {
	f.gets++
	co := &configv1.ClusterOperator{}
	return co, f.store.Get(ctx, client.ObjectKey{Name: name}, co)
}

func (f *fakeClusterOperators) Create(ctx context.Context, co *configv1.ClusterOperator, _ metav1.CreateOptions) (*configv1.ClusterOperator, error) {
	return co, f.store.Create(ctx, co)
}

func (f *fakeClusterOperators) UpdateStatus(ctx context.Context, co *configv1.ClusterOperator, _ metav1.UpdateOptions) (*configv1.ClusterOperator, error) {
	return co, f.store.Update(ctx, co)
}

func inMachines(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: name}
}

// newOpenShift has not been reconciled yet.
func newOpenShift(t *testing.T) *openShift {
	c := &openShift{fakeCluster: emptyCluster(t), clock: clocktesting.NewFakePassiveClock(start)}
	c.reports.store = c.store
	c.r.Options = Options{Version: "1", Grace: grace, Configure: func(components.Settings) {}, Machines: &c.machines, Gate: &Gate{}}
	c.r.clock, c.r.clusterOperators, c.r.problems, c.r.watchOwnKinds = c.clock, &c.reports, firstSeen{}, func() error { return nil }
	c.r.plurals = &plurals.Registrar{Client: c.r.client, Live: c.r.reader, Clock: c.clock}

	infra := &configv1.Infrastructure{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}}
	infra.Status.InfrastructureName, infra.Status.PlatformStatus = "lab", &configv1.PlatformStatus{Type: configv1.NutanixPlatformType}
	c.add(infra, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{
		Name: names.MachineNamespace, Labels: map[string]string{corev1.LabelMetadataName: names.MachineNamespace},
	}})
	return c
}

// runningOpenShift has capibridge installed, and nothing migrated.
func runningOpenShift(t *testing.T) *openShift {
	c := newOpenShift(t)
	cluster := healthy().cluster
	cluster.Namespace, cluster.Labels = names.MachineNamespace, map[string]string{components.ManagedByLabel: components.ManagedBy}
	c.add(cluster)
	c.Expect(c.settle()).To(ContainElement("Degraded=False/AsExpected"))
	c.Expect(c.machines.running).To(BeTrue())
	return c
}

func (c *openShift) add(objects ...client.Object) {
	for _, object := range objects {
		c.Expect(c.store.Create(c.ctx, object)).To(Succeed())
	}
}

func edit[T client.Object](c *openShift, object T, namespace, name string, change func(T)) {
	c.Expect(c.store.Get(c.ctx, client.ObjectKey{Namespace: namespace, Name: name}, object)).To(Succeed())
	change(object)
	c.Expect(c.store.Update(c.ctx, object)).To(Succeed())
}

func (c *openShift) migrateASet() {
	c.add(&bridgev1.Handover{ObjectMeta: inMachines("worker"), Spec: bridgev1.HandoverSpec{
		Subject: bridgev1.Subject{Kind: bridgev1.SubjectMachineSet, Name: "worker"}, Phase: bridgev1.PhaseClusterAPI,
	}})
}

// settle reconciles until every grace has run out, and returns the ClusterOperator's conditions and version.
func (c *openShift) settle() (report []string) {
	for range 3 {
		// A failure shows in the conditions.
		_, _ = c.r.Reconcile(c.ctx, ctrl.Request{})
		c.clock.SetTime(c.clock.Now().Add(time.Hour))
	}
	status := c.clusterOperator().Status
	for _, condition := range status.Conditions {
		report = append(report, string(condition.Type)+"="+string(condition.Status)+"/"+condition.Reason)
	}
	for _, version := range status.Versions {
		report = append(report, version.Name+" "+version.Version)
	}
	return report
}

func (c *openShift) clusterOperator() *configv1.ClusterOperator {
	co := &configv1.ClusterOperator{}
	c.Expect(c.store.Get(c.ctx, client.ObjectKey{Name: names.ClusterOperator}, co)).To(Succeed())
	return co
}

func (c *openShift) config() *bridgev1.CAPIBridge {
	config := &bridgev1.CAPIBridge{}
	c.Expect(c.store.Get(c.ctx, singleton, config)).To(Succeed())
	return config
}

func (c *openShift) condition(kind string) *metav1.Condition {
	return meta.FindStatusCondition(c.config().Status.Conditions, kind)
}

func (c *openShift) setState(state bridgev1.ManagementState) {
	edit(c, &bridgev1.CAPIBridge{}, "", names.Config, func(config *bridgev1.CAPIBridge) { config.Spec.ManagementState = state })
}

// letTheClusterUpgrade matches what the cluster-version operator asks of every ClusterOperator.
func letTheClusterUpgrade(release string) OmegaMatcher {
	return ContainElements(HavePrefix("Available=True"), HavePrefix("Degraded=False"), HavePrefix("Upgradeable=True"), Equal("operator "+release))
}

func TestNoFaultHoldsBackAClusterThatDoesNotUseUs(t *testing.T) {
	for name, test := range map[string]struct {
		fault func(*openShift)
		// told is in a message of the CAPIBridge's, and inUse among the ClusterOperator's conditions once a set is migrated.
		told, inUse string
	}{
		"Prism is unreachable": {func(c *openShift) {
			nutanix := &infrav1.NutanixCluster{ObjectMeta: inMachines("lab")}
			nutanix.Status.Conditions = []metav1.Condition{{Type: infrav1.PrismCentralAvailableCondition, Status: "False", Reason: "Unreachable", Message: "no route"}}
			c.add(nutanix)
		}, "no route", "Degraded=True/Unreachable"},
		"an operand is down": {func(c *openShift) {
			core := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Namespace: names.OperatorNamespace, Name: names.CoreServiceAccount}}
			c.Expect(c.exists(core)).To(BeTrue())
			// A write would make it ready again.
			core.Status.AvailableReplicas, c.failing = 0, "Deployment "+core.Namespace+"/"+core.Name
			c.Expect(c.store.Status().Update(c.ctx, core)).To(Succeed())
		}, "has no available pod", "Available=False/OperandUnavailable"},
		"an upgrade fails": {func(c *openShift) {
			c.r.Version, c.failing = "2", "Deployment "+names.OperatorNamespace+"/"+names.CoreServiceAccount
		}, "the API server is away", "Degraded=True/SyncFailed"},
		"it is Unmanaged through an upgrade": {func(c *openShift) {
			c.r.Version = "2"
			c.setState(bridgev1.Unmanaged)
		}, "is Unmanaged", "Upgradeable=False/Unmanaged"},
	} {
		t.Run(name, func(t *testing.T) {
			c := runningOpenShift(t)
			test.fault(c)
			c.Expect(c.settle()).To(letTheClusterUpgrade(c.r.Version))
			c.Expect(c.config().Status.Conditions).To(ContainElement(HaveField("Message", ContainSubstring(test.told))))
			c.migrateASet()
			c.Expect(c.settle()).To(ContainElement(test.inUse))
		})
	}
}

func TestAnInstallThatFailsHoldsBackOnlyAClusterThatWaitsForWorkers(t *testing.T) {
	c := newOpenShift(t)
	c.failing = "Deployment " + names.OperatorNamespace + "/" + names.CoreServiceAccount
	c.Expect(c.settle()).To(letTheClusterUpgrade("1"))
	c.Expect(c.condition(bridgev1.AvailableCondition).Status).To(Equal(metav1.ConditionFalse))

	edit(c, &bridgev1.CAPIBridge{}, "", names.Config, func(config *bridgev1.CAPIBridge) { config.Spec.WorkerPools = []bridgev1.WorkerPool{{Name: "worker"}} })
	c.Expect(c.settle()).To(ContainElements("Available=False/Installing", "Degraded=True/SyncFailed"))
}

func TestAPoolIsNoMigratedSet(t *testing.T) {
	c := runningOpenShift(t)
	pool := &clusterv1.MachineDeployment{ObjectMeta: inMachines("pool")}
	pool.Labels = map[string]string{names.HandoverLabel: "pool"}
	handover := &bridgev1.Handover{ObjectMeta: inMachines("pool"), Spec: bridgev1.HandoverSpec{
		Subject: bridgev1.Subject{Kind: bridgev1.SubjectMachineSet, Name: "pool"}, Phase: bridgev1.PhaseClusterAPI, Standalone: true,
	}}
	c.add(pool, handover)
	c.setState(bridgev1.Removed)
	refusal := HaveField("Message", And(
		ContainSubstring("machinedeployment.cluster.x-k8s.io/pool"), ContainSubstring("oc capi attach --all"), Not(ContainSubstring("rollback")),
	))
	c.settle()
	c.Expect(c.config().Status.Sets).To(BeZero())
	c.Expect(c.condition(bridgev1.DegradedCondition)).To(refusal)

	c.Expect(c.store.Delete(c.ctx, handover)).To(Succeed())
	c.settle()
	c.Expect(c.condition(bridgev1.DegradedCondition)).To(refusal, "its label alone does not make it a set's preview")
	c.Expect(c.exists(pool)).To(BeTrue())
}

func TestMustGatherIsToldOfBothAPIsNodesAndCertificates(t *testing.T) {
	c := runningOpenShift(t)
	c.add(namedCRD("machinesets.machine.openshift.io"))
	c.settle()
	c.Expect(c.clusterOperator().Status.RelatedObjects).To(ContainElements(
		configv1.ObjectReference{Group: "machine.openshift.io", Resource: "machines", Namespace: names.MachineNamespace},
		configv1.ObjectReference{Group: "machine.openshift.io", Resource: "machinesets", Namespace: names.MachineNamespace},
		configv1.ObjectReference{Group: "machine.openshift.io", Resource: "machinehealthchecks", Namespace: names.MachineNamespace},
		configv1.ObjectReference{Resource: "nodes"},
		configv1.ObjectReference{Group: "certificates.k8s.io", Resource: "certificatesigningrequests"},
	))
}

func TestABurstOfReconcilesReadsNeitherTheClusterOperatorNorTheRuleEachTime(t *testing.T) {
	c := runningOpenShift(t)
	var kinds []string
	c.r.client = interceptor.NewClient(c.r.client.(client.WithWatch), interceptor.Funcs{
		Get: func(ctx context.Context, inner client.WithWatch, key client.ObjectKey, object client.Object, _ ...client.GetOption) error {
			kinds = append(kinds, object.GetObjectKind().GroupVersionKind().Kind)
			return inner.Get(ctx, key, object)
		},
	})
	c.reports.gets = 0
	var errs []error
	for range 3 {
		_, err := c.r.Reconcile(c.ctx, ctrl.Request{})
		errs = append(errs, err)
	}
	c.Expect(errors.Join(errs...)).To(Succeed())
	c.Expect(c.reports.gets).To(BeZero())
	c.Expect(slices.DeleteFunc(kinds, func(kind string) bool { return !strings.HasSuffix(kind, "PrometheusRule") })).To(HaveLen(1))

	edit(c, &configv1.ClusterOperator{}, "", names.ClusterOperator, func(co *configv1.ClusterOperator) { co.Status = configv1.ClusterOperatorStatus{} })
	c.Expect(c.settle()).To(letTheClusterUpgrade("1"), "someone else's write is seen")
}
