package pools

import (
	"errors"
	"testing"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

type fixture struct {
	*WithT
	t       *testing.T
	client  client.Client
	config  *bridgev1.CAPIBridge
	nutanix *infrav1.NutanixCluster
}

func named(name string) *machinev1.NutanixResourceIdentifier {
	return &machinev1.NutanixResourceIdentifier{Type: machinev1.NutanixIdentifierName, Name: &name}
}

func newFixture(t *testing.T, others ...client.Object) *fixture {
	f, scheme := &fixture{WithT: NewWithT(t), t: t}, runtime.NewScheme()
	f.Expect(errors.Join(configv1.Install(scheme), clusterv1.AddToScheme(scheme), infrav1.AddToScheme(scheme), bridgev1.AddToScheme(scheme))).To(Succeed())
	lab := metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: "lab"}
	f.nutanix = &infrav1.NutanixCluster{ObjectMeta: lab}
	f.config = &bridgev1.CAPIBridge{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}, Spec: bridgev1.CAPIBridgeSpec{
		Prism:       bridgev1.Prism{Address: "prism.example", Cluster: named("element"), Subnets: []machinev1.NutanixResourceIdentifier{*named("vlan")}},
		WorkerPools: []bridgev1.WorkerPool{{Name: "worker"}},
	}}
	infra := &configv1.Infrastructure{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}, Status: configv1.InfrastructureStatus{InfrastructureName: "lab"}}
	f.client = fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(f.config).
		WithObjects(append(others, infra, f.config, f.nutanix, &clusterv1.Cluster{ObjectMeta: lab})...).Build()
	return f
}

func (f *fixture) prismSays(reason, message string) {
	f.nutanix.Status.Conditions = []metav1.Condition{{Type: infrav1.PrismCentralAvailableCondition, Reason: reason, Message: message}}
	f.Expect(f.client.Update(f.t.Context(), f.nutanix)).To(Succeed())
}

func (f *fixture) reconcile() (bridgev1.WorkerPoolStatus, []clusterv1.MachineDeployment) {
	f.Expect((&reconciler{client: f.client, reader: f.client}).Reconcile(f.t.Context(), ctrl.Request{})).Error().NotTo(HaveOccurred())
	deployments := &clusterv1.MachineDeploymentList{}
	f.Expect(f.client.List(f.t.Context(), deployments)).To(Succeed())
	f.Expect(f.client.Get(f.t.Context(), client.ObjectKeyFromObject(f.config), f.config)).To(Succeed())
	return f.config.Status.WorkerPools[0], deployments.Items
}

func TestAPoolIsCreatedOnceCredentialsExistAndNeverAgain(t *testing.T) {
	f := newFixture(t)
	f.prismSays(infrav1.CredentialsMissingReason, "create secret/nutanix-credentials")
	status, deployments := f.reconcile()
	f.Expect(status).To(Equal(bridgev1.WorkerPoolStatus{Name: "worker", State: bridgev1.WorkerPoolWaiting, Message: "create secret/nutanix-credentials"}))
	f.Expect(deployments).To(BeEmpty())

	f.prismSays(infrav1.AvailableReason, "")
	status, deployments = f.reconcile()
	f.Expect(status.State).To(Equal(bridgev1.WorkerPoolCreated))
	f.Expect(deployments).To(ConsistOf(And(HaveField("Name", "lab-worker"), HaveField("Spec.Replicas", HaveValue(BeEquivalentTo(3))))))

	// The admin deletes it, and a restore loses the status.
	f.Expect(f.client.Delete(t.Context(), &deployments[0])).To(Succeed())
	f.config.Status.WorkerPools = nil
	f.Expect(f.client.Status().Update(t.Context(), f.config)).To(Succeed())
	status, deployments = f.reconcile()
	f.Expect(status.State).To(Equal(bridgev1.WorkerPoolCreated))
	f.Expect(deployments).To(BeEmpty())
}

func TestAPoolSaysAllThatIsMissing(t *testing.T) {
	f := newFixture(t)
	f.config.Spec.Prism.Address, f.config.Spec.Prism.Subnets = "prism.central.placeholder.address", nil
	f.Expect(f.client.Update(t.Context(), f.config)).To(Succeed())
	f.prismSays(infrav1.AvailableReason, "")
	status, _ := f.reconcile()
	f.Expect(status.State).To(Equal(bridgev1.WorkerPoolWaiting))
	f.Expect(status.Message).To(And(ContainSubstring("spec.prism.address"), ContainSubstring("subnets")))

	f.config.Spec.Prism.Address = "prism.example"
	f.Expect(f.client.Update(t.Context(), f.config)).To(Succeed())
	status, deployments := f.reconcile()
	f.Expect(status.State).To(Equal(bridgev1.WorkerPoolInvalid))
	f.Expect(deployments).To(BeEmpty())
}

func TestAPoolDoesNotTakeOverAnotherMachineDeployment(t *testing.T) {
	f := newFixture(t, &clusterv1.MachineDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: "lab-worker"}})
	f.prismSays(infrav1.AvailableReason, "")
	status, _ := f.reconcile()
	f.Expect(status.State).To(Equal(bridgev1.WorkerPoolInvalid))
	f.Expect(status.Message).To(ContainSubstring("machinedeployment/lab-worker exists already"))
}

func TestAPoolGetsItsStrategyAndHealthCheck(t *testing.T) {
	f := newFixture(t)
	pool := &f.config.Spec.WorkerPools[0]
	pool.Strategy, pool.HealthCheck = &bridgev1.PoolStrategy{Type: "RollingUpdate"}, &bridgev1.PoolHealthCheck{}
	f.Expect(f.client.Update(t.Context(), f.config)).To(Succeed())
	f.prismSays(infrav1.AvailableReason, "")
	_, deployments := f.reconcile()
	f.Expect(deployments[0].Spec.Rollout.Strategy.Type).To(Equal(clusterv1.RollingUpdateMachineDeploymentStrategyType))
	checks := &clusterv1.MachineHealthCheckList{}
	f.Expect(f.client.List(t.Context(), checks)).To(Succeed())
	f.Expect(checks.Items).To(ConsistOf(HaveField("Spec.Selector", deployments[0].Spec.Selector)))
}
