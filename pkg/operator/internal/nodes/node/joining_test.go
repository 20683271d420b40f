package node

import (
	"errors"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"github.com/prometheus/client_golang/prometheus/testutil"
	"github.com/prometheus/common/expfmt"
	certificatesv1 "k8s.io/api/certificates/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	clocktesting "k8s.io/utils/clock/testing"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
)

var now = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// booted is a Machine made an hour ago, whose VM has been ready for 20 minutes.
func booted() (*clusterv1.Machine, *corev1.Node) {
	machine, node := pair()
	machine.CreationTimestamp = metav1.NewTime(now.Add(-time.Hour))
	machine.Status.Conditions = []metav1.Condition{{
		Type: clusterv1.MachineInfrastructureReadyCondition, Status: "True", LastTransitionTime: metav1.NewTime(now.Add(-20 * time.Minute)),
	}}
	return machine, node
}

func TestEachStepOfJoiningIsNamed(t *testing.T) {
	_, plain := pair()
	tainted := plain.DeepCopy()
	tainted.Spec.Taints = []corev1.Taint{{Key: uninitializedTaint}}
	asIs, linked := func(*clusterv1.Machine) {}, func(m *clusterv1.Machine) { m.Status.NodeRef.Name = "worker-a" }
	for name, test := range map[string]struct {
		edit   func(*clusterv1.Machine)
		node   *corev1.Node
		asking string
		want   string
	}{
		"no VM":                        {func(m *clusterv1.Machine) { m.Status = clusterv1.MachineStatus{} }, nil, "", vmNotReady},
		"only another kubelet asks":    {asIs, nil, "worker-b", kubeletNotSeen},
		"its kubelet asks":             {asIs, nil, "worker-a", certificateNotApproved},
		"an old Node has its name":     {asIs, plain, "worker-a", certificateNotApproved},
		"no cloud controller":          {asIs, tainted, "", nodeUninitialized},
		"linked, and still tainted":    {linked, tainted, "", nodeUninitialized},
		"core has not linked the Node": {asIs, plain, "", nodeNotLinked},
		"joined":                       {linked, plain, "", ""},
		"being deleted":                {func(m *clusterv1.Machine) { m.DeletionTimestamp = &metav1.Time{Time: now} }, nil, "", ""},
		"being handed over":            {func(m *clusterv1.Machine) { m.Annotations = map[string]string{clusterv1.PausedAnnotation: ""} }, nil, "", ""},
	} {
		machine, _ := booted()
		test.edit(machine)
		reason, _ := whyNoNode(machine, map[string]*corev1.Node{"worker-a": test.node}, []string{test.asking})
		NewWithT(t).Expect(reason).To(Equal(test.want), name)
	}
}

func TestTheMetricCountsFromWhenTheVMWasReady(t *testing.T) {
	g, scheme := NewWithT(t), runtime.NewScheme()
	g.Expect(errors.Join(corev1.AddToScheme(scheme), certificatesv1.AddToScheme(scheme), clusterv1.AddToScheme(scheme))).To(Succeed())
	machine, _ := booted()
	c := &collector{clock: clocktesting.NewFakePassiveClock(now), reader: fake.NewClientBuilder().WithScheme(scheme).WithObjects(machine).Build()}
	text, err := testutil.CollectAndFormat(c, expfmt.TypeTextPlain, "capibridge_machine_without_node_seconds")
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(strings.Split(string(text), "\n")).To(ContainElement(`capibridge_machine_without_node_seconds{name="worker-a",reason="KubeletNotSeen"} 1200`))
	g.Expect(testutil.CollectAndLint(c)).To(BeEmpty())
}

func TestANodeThatKeepsTheCloudControllersTaintIsReported(t *testing.T) {
	reported := Receive(And(ContainSubstring(nodeUninitialized), ContainSubstring("nutanix-credentials exists in openshift-cloud-controller-manager")))
	for age, want := range map[time.Duration]OmegaMatcher{time.Minute: Not(Receive()), 3 * time.Minute: reported} {
		machine, node := pair()
		node.CreationTimestamp, node.Spec.Taints = metav1.NewTime(now.Add(-age)), []corev1.Taint{{Key: uninitializedTaint}}
		NewWithT(t).Expect(reconcile(t, machine, node).Events).To(want)
	}
}
