package bridge_test

import (
	"slices"
	"testing"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
)

var capiMachines = schema.GroupResource{Group: clusterv1.GroupVersion.Group, Resource: "machines"}

// living names the Cluster API Machines that are not being deleted.
func (s set) living() (found []string) {
	for _, m := range s.machines() {
		if m.DeletionTimestamp == nil {
			found = append(found, m.Name)
		}
	}
	return found
}

// coreActsOn waits until a change has reached the Cluster API MachineSet, and core has finished a reconcile of that.
func (s set) coreActsOn(change string, shows func(clusterv1.MachineSetSpec) bool) {
	s.t.Helper()
	s.eventually("core has acted on "+change, func() error {
		capiSet := s.capiSets()[0]
		return is("changed, and reconciled", []bool{shows(capiSet.Spec), capiSet.Status.ObservedGeneration == capiSet.Generation}, []bool{true, true})
	})
}

// Core must not make a Machine again because its cache does not show the first yet.
func scaleUpWhileCoreLags(t *testing.T, c *e2e.Cluster) {
	s := newSet(t, c, "lagup", 0)
	s.migrate()
	release := c.HoldWatch(t, e2e.Core, capiMachines)
	s.scale("machineset", 1)
	s.eventually("core makes a Machine", func() error { return is("any", len(s.living()) > 0, true) })
	first := s.living()[:1]
	// Any change of the set has core count its Machines again.
	s.edit(func(ms *mapiv1beta1.MachineSet) { ms.Spec.DeletePolicy = "Oldest" })
	s.coreActsOn("the delete policy", func(spec clusterv1.MachineSetSpec) bool {
		return spec.Deletion.Order == clusterv1.OldestMachineSetDeletionOrder
	})
	s.must(is("Machines", s.living(), first))
	release()
	s.must(is("workers", s.workers(1), first))
}

// Core must not choose a machine by itself because its cache does not show the admin's choice yet.
func scaleDownWhileCoreLags(t *testing.T, c *e2e.Cluster) {
	s := newSet(t, c, "lagdown", 1, func(ms *mapiv1beta1.MachineSet) { ms.Spec.DeletePolicy = "Newest" })
	oldest := s.workers(1)[0]
	s.migrate()
	middle := s.grow()
	newest := s.grow()

	left := s.workers(3)
	shrink := func(victim string, choose func()) {
		t.Helper()
		left = without(left, victim)
		release := c.HoldWatch(t, e2e.Core, capiMachines)
		choose()
		s.scale("machineset", len(left))
		s.coreActsOn("the lower count", func(spec clusterv1.MachineSetSpec) bool { return int(*spec.Replicas) == len(left) })
		s.must(is("the newest machine stays", slices.Contains(s.living(), newest), true))
		release()
		s.must(is("workers", s.workers(len(left)), left))
	}
	shrink(oldest, func() { s.oc("annotate", "machine", oldest, names.MAPIDeleteAnnotation+"=true") })
	shrink(middle, func() { s.oc("delete", "machine", middle, "--wait=false") })
}

// Core must not take a NutanixMachine for gone, and leave its VM behind, because its cache does not show it yet.
func deleteWhileCoreLags(t *testing.T, c *e2e.Cluster) {
	// Core starts its watch with its first machine.
	warm := newSet(t, c, "lagwarm", 1)
	s := newSet(t, c, "lagdelete", 1)
	warm.workers(1)
	warm.migrate()
	first := s.workers(1)[0]

	release := c.HoldWatch(t, e2e.Core, schema.ParseGroupResource("nutanixmachines.infrastructure.cluster.x-k8s.io"))
	s.ask(toCAPI)
	s.eventually("the machine changes hands", func() error {
		return is("finalizers", get[mapiv1beta1.Machine](s, first).Finalizers, []string{names.Finalizer})
	})
	s.oc("delete", "machine", first, "--wait=false")
	s.eventually("its VM is deleted", func() error { return is("there", s.hasVM(first), false) })
	release()
	s.waitFor(toCAPI)
	s.workers(1)
}
