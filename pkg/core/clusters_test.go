package core

import (
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
)

func TestAClusterCountsAPreviewOnlyWhenItIsDeleted(t *testing.T) {
	g, cluster := NewWithT(t), &clusterv1.Cluster{ObjectMeta: named("demo")}
	deployment := func(name string, annotations map[string]string) *clusterv1.MachineDeployment {
		d := &clusterv1.MachineDeployment{ObjectMeta: named(name), Spec: clusterv1.MachineDeploymentSpec{ClusterName: cluster.Name}}
		d.Annotations = annotations
		return d
	}
	shown := func() (found []string) {
		c := clusterClient{fakeClient(cluster, deployment("running", nil),
			deployment("preview", map[string]string{clusterv1.PausedAnnotation: names.BridgeMark}),
			deployment("paused-by-admin", map[string]string{clusterv1.PausedAnnotation: ""}))}
		var list clusterv1.MachineDeploymentList
		g.Expect(c.List(t.Context(), &list)).To(Succeed())
		for _, d := range list.Items {
			found = append(found, d.Name)
		}
		return found
	}
	g.Expect(shown()).To(ConsistOf("running", "paused-by-admin"))
	markDeleted(cluster)
	g.Expect(shown()).To(ConsistOf("running", "paused-by-admin", "preview"))
}
