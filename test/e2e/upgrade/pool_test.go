package upgrade_test

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

// editPool gives the pool a new template, and a second machine from it. The
// oldest release then keeps a Cluster API MachineSet for each, and the first machine's Node is tainted.
func (c cluster) editPool(t *testing.T, oldest bool) {
	g, current := NewWithT(t), &infrav1.NutanixMachineTemplate{}
	name := c.OC(t, "get", "machinedeployment", pool, inMachines, "-o=jsonpath={.spec.template.spec.infrastructureRef.name}")
	g.Expect(c.Client.Get(t.Context(), client.ObjectKey{Namespace: names.MachineNamespace, Name: name}, current)).To(Succeed())
	larger := &infrav1.NutanixMachineTemplate{ObjectMeta: metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: "larger"}, Spec: current.Spec}
	larger.Spec.Template.Spec.MemorySize = resource.MustParse("32Gi")
	g.Expect(c.Client.Create(t.Context(), larger)).To(Succeed())
	c.OC(t, "patch", "machinedeployment", pool, inMachines, "--type=merge", "-p", `{"spec":{"template":{"spec":{"infrastructureRef":{"name":"larger"}}}}}`)
	if oldest {
		c.waitForPoolSets(t, 2, 1)
	}
	c.scale(t, "machinedeployment", pool, 2)
	c.WaitForDeployment(t, pool, 2)
}

func (c cluster) waitUntilPoolIsMerged(t *testing.T) {
	c.waitForPoolSets(t, 1, 0)
	c.OC(t, "wait", "handover/"+pool, inMachines, "--for=jsonpath={.spec.phase}=ClusterAPI", "--timeout="+c.Timeout.String())
	c.OC(t, "wait", "handover/"+pool, inMachines, "--for=condition=Synchronized", "--timeout="+c.Timeout.String())
}

// waitForPoolSets waits until the pool has so many Cluster API MachineSets, and so many Nodes have core's taint for an older one.
func (c cluster) waitForPoolSets(t *testing.T, sets, tainted int) {
	t.Helper()
	NewWithT(t).Eventually(func(g Gomega) {
		var list clusterv1.MachineSetList
		g.Expect(c.Client.List(t.Context(), &list, client.MatchingLabels{clusterv1.MachineDeploymentNameLabel: pool})).To(Succeed())
		g.Expect(len(list.Items)).To(Equal(sets), "Cluster API MachineSets")
		taints := c.OC(t, "get", "nodes", "-o=jsonpath={.items[*].spec.taints[*].key}")
		g.Expect(strings.Count(taints, clusterv1.NodeOutdatedRevisionTaint.Key)).To(Equal(tainted), "tainted Nodes")
	}, c.Timeout, time.Second).Should(Succeed())
}
