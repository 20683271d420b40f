package command

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

func TestStatusNamesWhatIsWrongWithAPool(t *testing.T) {
	editPool := func(change func(*clusterv1.MachineDeployment)) func(*cluster) {
		return func(c *cluster) { edit(c, "gpu", change) }
	}
	for _, test := range []struct {
		reason, message string
		cause           func(*cluster)
	}{
		{"TemplateMissing", "NutanixMachineTemplate gpu does not exist", func(c *cluster) { c.remove(get[infrav1.NutanixMachineTemplate](c, "gpu")) }},
		{"ClusterMissing", "clusterName another", editPool(func(md *clusterv1.MachineDeployment) { md.Spec.ClusterName = "another" })},
		{"Paused", "spec.paused", editPool(func(md *clusterv1.MachineDeployment) { md.Spec.Paused = new(true) })},
		{"Paused", "annotation cluster.x-k8s.io/paused", editPool(func(md *clusterv1.MachineDeployment) {
			md.Annotations = map[string]string{clusterv1.PausedAnnotation: ""}
		})},
		{"Paused", "Cluster API's MachineSet gpu", func(c *cluster) {
			set := &clusterv1.MachineSet{ObjectMeta: inNamespace("gpu")}
			set.Annotations = map[string]string{clusterv1.PausedAnnotation: ""}
			set.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(get[clusterv1.MachineDeployment](c, "gpu"), clusterv1.GroupVersion.WithKind("MachineDeployment"))}
			c.create(set)
		}},
		{"Paused", "Cluster lab-x7k2p", func(c *cluster) { edit(c, clusterName, func(o *clusterv1.Cluster) { o.Spec.Paused = new(true) }) }},
		{"Scaling", "from 2 to 3", editPool(func(md *clusterv1.MachineDeployment) { md.Spec.Replicas = new(int32(3)) })},
		{"SyncFailed", "a write was refused", func(c *cluster) {
			c.setCondition("gpu", bridgev1.SynchronizedCondition, "False", "SyncFailed", "a write was refused")
		}},
		{"Blocked", "no Machine API", func(c *cluster) { c.refuse["gpu"] = true; c.askForMachineSet("gpu", "true") }},
		{"Syncing", "has not acted", func(c *cluster) { c.holdIn["gpu"] = "ClusterAPI"; c.askForMachineSet("gpu", "true") }},
		{"ObjectMissing", "its MachineDeployment is gone", func(c *cluster) { c.remove(get[clusterv1.MachineDeployment](c, "gpu")) }},
		{"NodeNotReady", "gpu-1 is waiting", func(c *cluster) { c.replace(nodeOf("gpu-1")) }},
		{"CoreNotRunning", "core is not running", func(c *cluster) { c.scaleToZero(names.CoreServiceAccount) }},
	} {
		t.Run(test.reason, func(t *testing.T) {
			c := newCluster(t)
			c.addPool("gpu")
			c.Expect(c.status("--wait", "-o", "json").Items).To(ConsistOf(And(HaveField("Settled", true), HaveField("Reason", "AsExpected"))))
			test.cause(c)
			c.Expect(c.status("-o", "json").Items).To(ConsistOf(And(
				HaveField("Kind", "MachineDeployment"), HaveField("Settled", false), HaveField("Reason", test.reason), HaveField("Message", ContainSubstring(test.message)))))
			got := c.run("status", "gpu", "--wait", "--timeout", "1ns")
			c.Expect(got.code).To(Equal(exitTimedOut))
			c.Expect(got.out).To(ContainSubstring(test.message))
		})
	}
}

func nodeOf(machine string) *corev1.Node {
	return &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: machine}, Spec: corev1.NodeSpec{ProviderID: "nutanix://vm-" + machine}}
}

func TestStatusNamesAPoolInAnotherNamespace(t *testing.T) {
	c := newCluster(t)
	md := &clusterv1.MachineDeployment{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "gpu"}}
	md.Spec.Template.Spec.InfrastructureRef.Kind = infrav1.NutanixMachineTemplateKind
	c.create(md.DeepCopy())
	md.Namespace, md.Status.ObservedGeneration = "of-another-installation", 1
	c.create(md)
	c.Expect(c.status("-o", "json").Problems).To(ConsistOf(And(HaveField("Reason", "WrongNamespace"), HaveField("Message", ContainSubstring("gpu is in default")))))
}

func TestStatusSelectsByLabelAndWaits(t *testing.T) {
	c := newCluster(t)
	c.addPool("gpu")
	c.addSet("stuck")
	c.addSet("worker")
	c.replace(nodeOf("stuck-0"))
	c.Expect(c.status("-l", "set in (gpu,worker)", "--wait", "-o", "json").Items).To(HaveExactElements(HaveField("Name", "worker"), HaveField("Name", "gpu")))
	c.Expect(c.status("-l", "set=none", "-o", "json").Items).To(BeEmpty())
	c.Expect(c.run("status", "-l", "set=none", "--wait").code).To(Equal(exitFailed))

	c.setCondition("worker", bridgev1.MigratableCondition, "False", bridgev1.BlockedReason, "no image")
	c.Expect(c.status("worker", "--wait", "-o", "json").Items).To(ConsistOf(HaveField("Reason", "Blocked")), "a set that nobody asked to move is at rest")
	c.setCondition("worker", bridgev1.MigratableCondition, "True", bridgev1.AsExpectedReason, "")
	c.Expect(c.run("migrate", "worker", "--wait=false").code).To(BeZero())
	c.Expect(c.status("worker", "--wait", "-o", "json").Items).To(ConsistOf(HaveField("Authority", bridgev1.AuthorityClusterAPI)))
}

func TestStatusSaysWhyAMachineDoesNotJoin(t *testing.T) {
	c := newCluster(t)
	c.addPool("gpu")
	c.remove(nodeOf("gpu-0"))
	for name, age := range map[string]time.Duration{"a": time.Hour, "b": time.Minute, "c": 2 * time.Hour} {
		c.create(&corev1.Event{
			ObjectMeta: inNamespace(name), InvolvedObject: corev1.ObjectReference{Name: "gpu-0", UID: get[clusterv1.Machine](c, "gpu-0").UID},
			Reason: "CertificateNotApproved", Message: "Not approving csr/" + name, EventTime: metav1.NewMicroTime(time.Now().Add(-age)),
		})
	}
	c.Expect(c.run("status").out).To(HaveSuffix("gpu-0 is waiting for its Node to join: Not approving csr/b\n"))

	// A reader may lack the rights for what only explains.
	c.listError = func(list client.ObjectList) error {
		switch list.(type) {
		case *corev1.EventList, *clusterv1.ClusterList:
			return errForbidden
		}
		return nil
	}
	c.Expect(c.status("-o", "json").Items).To(ConsistOf(HaveField("Reason", "NodeNotJoined")))

	c.create(&corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "gpu-0"}, Spec: corev1.NodeSpec{Taints: []corev1.Taint{{Key: "node.cloudprovider.kubernetes.io/uninitialized"}}}})
	c.Expect(c.status("-o", "json").Items).To(ConsistOf(HaveField("Reason", "NodeUninitialized")))
}

func TestStatusGivesTheCommandThatSkipsADrain(t *testing.T) {
	c := newCluster(t)
	c.addPool("gpu")
	c.addSet("worker")
	c.Expect(c.run("migrate", "worker").code).To(BeZero())
	for _, name := range []string{"gpu-0", "worker-1"} {
		edit(c, name, func(m *clusterv1.Machine) {
			m.Finalizers = []string{clusterv1.MachineFinalizer}
			m.Status.Conditions = []metav1.Condition{{Type: "Deleting", Reason: "DrainingNode", Message: "a budget"}}
		})
		c.remove(get[clusterv1.Machine](c, name))
	}
	edit(c, "worker-1", func(twin *mapiv1beta1.Machine) { twin.Finalizers = []string{names.Finalizer} })
	c.Expect(c.run("status").out).To(HaveSuffix(`
  oc annotate machine.machine.openshift.io/worker-1 -n openshift-machine-api --overwrite machine.openshift.io/exclude-node-draining=
  oc annotate machine.cluster.x-k8s.io/gpu-0 -n openshift-machine-api --overwrite machine.cluster.x-k8s.io/exclude-node-draining=
`))
}
