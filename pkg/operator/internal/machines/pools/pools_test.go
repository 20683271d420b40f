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

type world struct {
	*WithT
	t       *testing.T
	client  client.Client
	config  *bridgev1.CAPIBridge
	nutanix *infrav1.NutanixCluster
}

func named(name string) *machinev1.NutanixResourceIdentifier {
	return &machinev1.NutanixResourceIdentifier{Type: machinev1.NutanixIdentifierName, Name: &name}
}

func newWorld(t *testing.T, others ...client.Object) *world {
	w, scheme := &world{WithT: NewWithT(t), t: t}, runtime.NewScheme()
	w.Expect(errors.Join(configv1.Install(scheme), clusterv1.AddToScheme(scheme), infrav1.AddToScheme(scheme), bridgev1.AddToScheme(scheme))).To(Succeed())
	lab := metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: "lab"}
	w.nutanix = &infrav1.NutanixCluster{ObjectMeta: lab}
	w.config = &bridgev1.CAPIBridge{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}, Spec: bridgev1.CAPIBridgeSpec{
		Prism:       bridgev1.Prism{Address: "prism.example", Cluster: named("element"), Subnets: []machinev1.NutanixResourceIdentifier{*named("vlan")}},
		WorkerPools: []bridgev1.WorkerPool{{Name: "worker"}},
	}}
	infra := &configv1.Infrastructure{ObjectMeta: metav1.ObjectMeta{Name: "cluster"}, Status: configv1.InfrastructureStatus{InfrastructureName: "lab"}}
	w.client = fake.NewClientBuilder().WithScheme(scheme).WithStatusSubresource(w.config).
		WithObjects(append(others, infra, w.config, w.nutanix, &clusterv1.Cluster{ObjectMeta: lab})...).Build()
	return w
}

func (w *world) prismSays(reason, message string) {
	w.nutanix.Status.Conditions = []metav1.Condition{{Type: infrav1.PrismCentralAvailableCondition, Reason: reason, Message: message}}
	w.Expect(w.client.Update(w.t.Context(), w.nutanix)).To(Succeed())
}

func (w *world) reconcile() (bridgev1.WorkerPoolStatus, []clusterv1.MachineDeployment) {
	w.Expect((&reconciler{client: w.client, reader: w.client}).Reconcile(w.t.Context(), ctrl.Request{})).Error().NotTo(HaveOccurred())
	deployments := &clusterv1.MachineDeploymentList{}
	w.Expect(w.client.List(w.t.Context(), deployments)).To(Succeed())
	w.Expect(w.client.Get(w.t.Context(), client.ObjectKeyFromObject(w.config), w.config)).To(Succeed())
	return w.config.Status.WorkerPools[0], deployments.Items
}

func TestAPoolIsCreatedOnceCredentialsExistAndNeverAgain(t *testing.T) {
	w := newWorld(t)
	w.prismSays(infrav1.CredentialsMissingReason, "create secret/nutanix-credentials")
	status, deployments := w.reconcile()
	w.Expect(status).To(Equal(bridgev1.WorkerPoolStatus{Name: "worker", State: bridgev1.WorkerPoolWaiting, Message: "create secret/nutanix-credentials"}))
	w.Expect(deployments).To(BeEmpty())

	w.prismSays(infrav1.AvailableReason, "")
	status, deployments = w.reconcile()
	w.Expect(status.State).To(Equal(bridgev1.WorkerPoolCreated))
	w.Expect(deployments).To(ConsistOf(And(HaveField("Name", "lab-worker"), HaveField("Spec.Replicas", HaveValue(BeEquivalentTo(3))))))

	// The admin deletes it, and a restore loses the status.
	w.Expect(w.client.Delete(t.Context(), &deployments[0])).To(Succeed())
	w.config.Status.WorkerPools = nil
	w.Expect(w.client.Status().Update(t.Context(), w.config)).To(Succeed())
	status, deployments = w.reconcile()
	w.Expect(status.State).To(Equal(bridgev1.WorkerPoolCreated))
	w.Expect(deployments).To(BeEmpty())
}

func TestAPoolSaysAllThatIsMissing(t *testing.T) {
	w := newWorld(t)
	w.config.Spec.Prism.Address, w.config.Spec.Prism.Subnets = "prism.central.placeholder.address", nil
	w.Expect(w.client.Update(t.Context(), w.config)).To(Succeed())
	w.prismSays(infrav1.AvailableReason, "")
	status, _ := w.reconcile()
	w.Expect(status.State).To(Equal(bridgev1.WorkerPoolWaiting))
	w.Expect(status.Message).To(And(ContainSubstring("spec.prism.address"), ContainSubstring("subnets")))

	w.config.Spec.Prism.Address = "prism.example"
	w.Expect(w.client.Update(t.Context(), w.config)).To(Succeed())
	status, deployments := w.reconcile()
	w.Expect(status.State).To(Equal(bridgev1.WorkerPoolInvalid))
	w.Expect(deployments).To(BeEmpty())
}

func TestAPoolDoesNotTakeOverAnotherMachineDeployment(t *testing.T) {
	w := newWorld(t, &clusterv1.MachineDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: "lab-worker"}})
	w.prismSays(infrav1.AvailableReason, "")
	status, _ := w.reconcile()
	w.Expect(status.State).To(Equal(bridgev1.WorkerPoolInvalid))
	w.Expect(status.Message).To(ContainSubstring("machinedeployment/lab-worker exists already"))
}
