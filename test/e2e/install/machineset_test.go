package install_test

import (
	"fmt"
	"slices"
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
)

// bareMachineSet uses a MachineSet that has no MachineDeployment, as OpenShift does on other clouds.
func bareMachineSet(t *testing.T, c *e2e.Cluster) {
	g := NewWithT(t)
	var deployment clusterv1.MachineDeployment
	g.Expect(c.Client.Get(t.Context(), client.ObjectKey{Namespace: names.MachineNamespace, Name: pool}, &deployment)).To(Succeed())

	const role = "node-role.kubernetes.io/infra"
	selector := map[string]string{"example.com/set": "bare"}
	set := &clusterv1.MachineSet{
		ObjectMeta: metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: "bare"},
		Spec: clusterv1.MachineSetSpec{
			ClusterName: c.Name, Replicas: new(int32(1)), Selector: metav1.LabelSelector{MatchLabels: selector},
			Template: clusterv1.MachineTemplateSpec{
				ObjectMeta: clusterv1.ObjectMeta{Labels: map[string]string{"example.com/set": "bare", role: ""}},
				Spec:       deployment.Spec.Template.Spec,
			},
		},
	}
	set.Spec.Template.Spec.Taints = []clusterv1.MachineTaint{{
		Key: role, Effect: corev1.TaintEffectNoSchedule, Propagation: clusterv1.MachineTaintPropagationAlways,
	}}
	g.Expect(c.Client.Create(t.Context(), set)).To(Succeed())

	waitFor := func(n int) {
		c.Eventually(t, fmt.Sprintf("the set has %d labelled and tainted Nodes", n), func() error {
			if _, err := c.ReadyClusterAPIMachines(t.Context(), selector, n); err != nil {
				return err
			}
			var nodes corev1.NodeList
			if err := c.Client.List(t.Context(), &nodes, client.HasLabels{role}); err != nil {
				return err
			}
			tainted := slices.DeleteFunc(nodes.Items, func(node corev1.Node) bool {
				return !slices.Contains(node.Spec.Taints, corev1.Taint{Key: role, Effect: corev1.TaintEffectNoSchedule})
			})
			if len(tainted) != n {
				return fmt.Errorf("there are %d", len(tainted))
			}
			return nil
		})
	}
	waitFor(1)
	c.OC(t, "scale", "machineset.cluster.x-k8s.io", "bare", "-n", names.MachineNamespace, "--replicas=2")
	waitFor(2)
	c.OC(t, "delete", "machineset.cluster.x-k8s.io", "bare", "-n", names.MachineNamespace)
	waitFor(0)
}
