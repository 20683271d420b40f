package core

import (
	"testing"

	. "github.com/onsi/gomega"
	"k8s.io/client-go/tools/events"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/core/reconcilers/machinedeployment/mdutil"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
)

func oneSetForLife() (*clusterv1.MachineDeployment, *clusterv1.MachineSet) {
	deployment, set := &clusterv1.MachineDeployment{ObjectMeta: named("set")}, &clusterv1.MachineSet{ObjectMeta: named("set")}
	deployment.Spec.Replicas, deployment.Spec.Rollout.Strategy.Type = new(int32(3)), clusterv1.OnDeleteMachineDeploymentStrategyType
	deployment.Spec.Template.Spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{Kind: infrav1.NutanixMachineTemplateKind, Name: "template"}
	set.Labels, set.Spec.Template = map[string]string{names.HandoverLabel: "set"}, deployment.Spec.Template
	return deployment, set
}

func TestASurgeIsAddedToTheReplicas(t *testing.T) {
	for name, test := range map[string]struct {
		surge                 string
		change                func(*clusterv1.MachineDeployment)
		replicas, unavailable int32
	}{
		"a surge":     {"2", nil, 5, 2},
		"none":        {"", nil, 3, 0},
		"nonsense":    {"-1", nil, 3, 0},
		"scaled to 0": {"2", func(d *clusterv1.MachineDeployment) { d.Spec.Replicas = new(int32(0)) }, 0, 0},
		// Under RollingUpdate, core would scale the one set down.
		"just edited": {"2", func(d *clusterv1.MachineDeployment) { d.Spec.Template.Spec.FailureDomain = "b" }, 5, 0},
	} {
		t.Run(name, func(t *testing.T) {
			g := NewWithT(t)
			deployment, set := oneSetForLife()
			if set.Annotations = map[string]string{names.SurgeAnnotation: test.surge}; test.change != nil {
				test.change(deployment)
			}
			all, shown := fakeClient(deployment, set), &clusterv1.MachineDeployment{}
			g.Expect(deploymentClient{readers: readersOf(all, all)}.Get(inReconcile(t), client.ObjectKey{Name: "set"}, shown)).To(Succeed())
			g.Expect([]int32{*shown.Spec.Replicas, mdutil.MaxUnavailable(*shown)}).To(Equal([]int32{test.replicas, test.unavailable}))
		})
	}
}

func TestUpToDateFollowsTheTemplate(t *testing.T) {
	for name, test := range map[string]struct {
		change  func(worker)
		current bool
	}{
		"the same":             {func(worker) {}, true},
		"another size":         {func(w worker) { w.infra.Spec.VCPUSockets = 2 }, false},
		"another place":        {func(w worker) { w.machine.Spec.FailureDomain = "b" }, false},
		"named by the rollout": {func(w worker) { w.machine.Annotations = map[string]string{names.ReplaceAnnotation: names.BridgeMark} }, false},
	} {
		t.Run(name, func(t *testing.T) {
			g, w := NewWithT(t), newWorker("a", 1)
			deployment, set := oneSetForLife()
			w.node.Status.NodeInfo.KubeletVersion = "v1.35.1"
			test.change(w)
			all := fakeClient(append(w.objects(), set, &infrav1.NutanixMachineTemplate{ObjectMeta: named("template")})...)
			c, ctx, machine, shown := machineClient{readersOf(all, all), &events.FakeRecorder{}}, inReconcile(t), &clusterv1.Machine{}, &clusterv1.MachineSet{}
			g.Expect(c.Get(ctx, client.ObjectKey{Name: "a"}, machine)).To(Succeed())
			g.Expect(c.Get(ctx, client.ObjectKey{Name: "set"}, shown)).To(Succeed())
			current, _ := mdutil.MachineTemplateUpToDate(&shown.Spec.Template, &deployment.Spec.Template)
			g.Expect(current).To(Equal(test.current))
			g.Expect(machine.Spec.Version).To(Equal("v1.35.1"))
		})
	}
}
