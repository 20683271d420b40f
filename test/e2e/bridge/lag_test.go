package bridge_test

import (
	"slices"
	"testing"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
)

// lagSpan is time for a change to pass from the bridge through the MachineDeployment
// to its set, and for that to reconcile again.
const lagSpan = 4 * time.Second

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

// Core must not make a Machine again because its cache does not show the first yet.
func scaleUpWhileCoreLags(t *testing.T, c *e2e.Cluster) {
	s := newSet(t, c, "lagup", 0)
	s.migrate()
	release := c.HoldWatch(t, e2e.Core, capiMachines)
	s.scale("machineset", 1)
	s.eventually("core makes a Machine", func() error { return is("any", len(s.living()) > 0, true) })
	first := s.living()[:1]
	c.Consistently(t, lagSpan, "there is one Machine", func() error { return is("Machines", s.living(), first) })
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
		c.Consistently(t, lagSpan, "the newest machine stays", func() error { return is("living", slices.Contains(s.living(), newest), true) })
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
