package healthcheck

import (
	"testing"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

func TestACheckNamesTheMachinesThatItsOwnStatusLeavesOut(t *testing.T) {
	c := newCluster(t)
	c.Expect(c.translation().Spec.Remediation.TriggerIf.UnhealthyLessThanOrEqualTo.IntValue()).To(BeZero())
	machine := func(name, cluster string, labels map[string]string) client.Object {
		m := &clusterv1.Machine{ObjectMeta: named(name), Spec: clusterv1.MachineSpec{ClusterName: cluster}}
		m.Labels = labels
		return m
	}
	of := func(deployment string) map[string]string {
		return map[string]string{clusterv1.MachineDeploymentNameLabel: deployment}
	}
	set := &mapiv1beta1.MachineSet{ObjectMeta: named("worker")}
	for _, o := range []client.Object{
		set, machine("worker-0", "demo", of("worker")), machine("worker-1", "demo", of("worker")),
		&mapiv1beta1.Machine{ObjectMeta: named("migrated")}, machine("migrated", "demo", nil),
		machine("foreign", "another-cluster", nil),
	} {
		c.Expect(c.store.Create(c.ctx, o)).To(Succeed())
	}
	c.Expect(c.reconcile()).To(Succeed())
	c.Expect(c.original().Status.Conditions).To(BeEmpty())

	// The set is detached.
	c.Expect(c.store.Delete(c.ctx, set)).To(Succeed())
	c.Expect(c.reconcile()).To(Succeed())
	c.Expect(c.events.Events).To(Receive(And(HavePrefix("Warning CoversPools"), HaveSuffix(": machinedeployment/worker (2)"))))
	c.Expect(c.translation().Spec.Remediation.TriggerIf.UnhealthyLessThanOrEqualTo.IntValue()).To(Equal(3), "it keeps its remediation")

	c.Expect(c.store.Create(c.ctx, machine("single", "demo", nil))).To(Succeed())
	c.Expect(c.store.Create(c.ctx, machine("batch-0", "demo", map[string]string{clusterv1.MachineSetNameLabel: "batch"}))).To(Succeed())
	c.Expect(c.reconcile()).To(Succeed())
	c.Expect(c.original().Status.Conditions).To(ConsistOf(HaveField("Message",
		HaveSuffix(": machine.cluster.x-k8s.io/single (1), machinedeployment/worker (2), machineset.cluster.x-k8s.io/batch (1)"))))

	settled := []string{c.original().ResourceVersion, c.translation().ResourceVersion}
	c.Expect(c.reconcile()).To(Succeed())
	c.Expect([]string{c.original().ResourceVersion, c.translation().ResourceVersion}).To(Equal(settled))

	narrowed := c.original()
	narrowed.Spec.Selector.MatchLabels = map[string]string{"example.com/watched": "yes"}
	c.Expect(c.store.Update(c.ctx, narrowed)).To(Succeed())
	c.Expect(c.reconcile()).To(Succeed())
	c.Expect(c.original().Status.Conditions).To(BeEmpty())
}
