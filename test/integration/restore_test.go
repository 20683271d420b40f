package integration_test

import (
	"slices"
	"testing"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

// restored migrates a set of two, loses every object, and has a story bring some back. No
// VM may be made or deleted but those that the story allows, and the set must scale afterwards.
func restored(name string, bringBack func(s set, from backup)) func(*testing.T, *cluster) {
	return func(t *testing.T, c *cluster) {
		s := newSet(t, c, name, 2, func(ms *mapiv1beta1.MachineSet) { ms.Spec.DeletePolicy = "Oldest" })
		workers := s.workers(2)
		s.moveTo(toCAPI)
		s.untouchedBy(func() {
			bringBack(s, s.lose(s.name, dependentsFirst...))
			s.waitFor(toCAPI)
			s.must(is("workers", s.workers(2), workers))
			s.synchronized(corev1.ConditionTrue, "Cluster API is in control")
			s.must(is("Cluster API's Machines", len(s.machines()), 2))
		})
		s.grow()
	}
}

// awaitsMachineSet waits until the operator has seen what is back so far, and has the fence up.
func (s set) awaitsMachineSet() {
	s.t.Helper()
	s.eventually("the set is reported missing", func() error {
		h := &bridgev1.Handover{}
		if err := s.c.client.Get(background, key(s.name), h); err != nil {
			return err
		}
		return is("reason", reason(h, bridgev1.SynchronizedCondition), bridgev1.MachineSetMissingReason)
	})
}

func inAlphabeticalOrder(s set, from backup) {
	s.restore(from, handovers)
	s.awaitsMachineSet()
	s.restore(from, deployments, machines, twins, capiSets, mapiSets, infras, templates)
}

func onlyTheMachineAPI(s set, from backup) {
	s.restore(from, twins)
	s.awaitsMachineSet()
	s.restore(from, mapiSets)
}

// The Nodes are all that is left of the machines.
func onlyTheSetAndItsHandover(s set, from backup) {
	s.restore(from, handovers)
	s.awaitsMachineSet()
	s.restore(from, mapiSets)
}

func allButTheMachineAPI(s set, from backup) {
	s.restore(from, templates, infras, machines, capiSets, deployments)
	s.awaitsMachineSet()
	s.eventually("Cluster API runs the set", func() error { return is("phase", s.handover().Spec.Phase, bridgev1.PhaseClusterAPI) })
	for _, replicas := range []int{3, 2} {
		for _, m := range s.machines() {
			if !slices.ContainsFunc(from[machines], func(o unstructured.Unstructured) bool { return o.GetName() == m.Name }) {
				s.must(s.patch(&m, `{"metadata":{"annotations":{"`+clusterv1.DeleteMachineAnnotation+`":""}}}`))
			}
		}
		s.scaleDeployment(replicas)
		s.eventually("it scales", func() error {
			return is("VMs and Machines", []int{len(s.vms()), len(s.machines())}, []int{replicas, replicas})
		})
	}
	// This MachineSet is from an older backup, and must not scale the set down.
	s.must(unstructured.SetNestedField(from[mapiSets][0].Object, int64(1), "spec", "replicas"))
	s.c.waitUntilAfter(s.t, s.deployment())
	s.restore(from, mapiSets)
	s.event("ReplicasOverruled", "Cluster API wins")
}

// The Machine API replaces the machines of a MachineSet that is back before all else. Its replacements are what goes.
func theMachineSetFirst(s set, from backup) {
	s.restore(from, mapiSets)
	s.eventually("the Machine API has made two more", func() error { return is("VMs", len(s.vms()), 4) })
	s.restore(from, twins)
	s.eventually("the surplus has gone", func() error { return is("VMs", len(s.vms()), 2) })
}

// With the fence down, the Machine API would replace the machines that are not back.
func rollBackInTheMiddleOfARestore(t *testing.T, c *cluster) {
	s := newSet(t, c, "midway", 1)
	s.moveTo(toCAPI)
	s.untouchedBy(func() {
		from := s.lose(s.name, dependentsFirst...)
		from[mapiSets][0].SetAnnotations(map[string]string{names.AuthoritativeAPIAnnotation: string(toMAPI)})
		onlyTheSetAndItsHandover(s, from)
		s.waitFor(toMAPI)
		s.workers(1)
	})
}

func restoreOverADetachedSet(t *testing.T, c *cluster) {
	s := newSet(t, c, "undetach", 1)
	s.moveTo(toCAPI)
	s.untouchedBy(func() {
		from := s.export(s.name, twins, mapiSets)
		s.edit(func(ms *mapiv1beta1.MachineSet) { ms.Annotations[names.DetachAnnotation] = "true" })
		s.isPool()
		s.restore(from, twins, mapiSets)
		s.reports(false, bridgev1.SynchronizedCondition, metav1.ConditionTrue, "")
		s.waitFor(toCAPI)
		s.moveTo(toMAPI)
		s.workers(1)
	})
}
