package integration_test

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"testing"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/integration/standin"
	"github.com/capibridge/capibridge/test/sandbox"
)

// whole waits until the set is at rest, with each of its machines' objects in place.
func (s set) whole(workers ...string) {
	s.t.Helper()
	s.eventually("every object is back", func() error {
		var found []string
		for _, o := range s.export(s.name+"-", infras)[infras] {
			if uuid, _, _ := unstructured.NestedString(o.Object, "status", "vmUUID"); uuid != "" && o.GetDeletionTimestamp() == nil {
				found = append(found, o.GetName())
			}
		}
		return cmp.Or(is("NutanixMachines", found, workers), is("Machines", len(s.machines()), len(workers)))
	})
	s.waitFor(toCAPI)
	s.must(is("workers", s.workers(len(workers)), workers))
}

func lostObjects(t *testing.T, c *cluster) {
	s := newSet(t, c, "lossy", 1)
	worker := s.workers(1)[0]
	s.moveTo(toCAPI)
	twin := &mapiv1beta1.Machine{ObjectMeta: named(worker)}
	s.untouchedBy(func() {
		s.lose(worker, infras)
		s.whole(worker)
		s.event("Repairing", worker+" has no NutanixMachine")

		s.must(s.patch(twin, `{"metadata":{"finalizers":null}}`))
		s.whole(worker)

		hooks := mapiv1beta1.LifecycleHooks{PreTerminate: []mapiv1beta1.LifecycleHook{{Name: "Wipe", Owner: "test"}}}
		update(s, worker, func(m *mapiv1beta1.Machine) { m.Spec.LifecycleHooks = hooks })
		s.eventually("the hook is mirrored", func() error {
			return is("mirrored", strings.Contains(get[clusterv1.Machine](s, worker).Annotations[names.MirroredAnnotation], "Wipe"), true)
		})
		s.lose(worker, twins)
		s.whole(worker)
		s.must(is("the new twin's hooks", get[mapiv1beta1.Machine](s, worker).Spec.LifecycleHooks, hooks))
		update(s, worker, func(m *mapiv1beta1.Machine) { m.Spec.LifecycleHooks = mapiv1beta1.LifecycleHooks{} })
	})

	// A machine that is deleted before its lost objects are back still takes its VM along.
	resume := s.fail(sandbox.Operator, func(*http.Request) bool { return true })
	s.lose(worker, infras, machines)
	s.must(c.client.Delete(background, twin))
	resume()
	next := s.workers(1)[0]
	s.must(is("it remains", next == worker, false))
	s.event("MachineDeleted", worker+", because its Machine API twin was deleted")

	// So does one that is deleted through Cluster API.
	resume = s.fail(sandbox.Operator, func(*http.Request) bool { return true })
	s.lose(next, infras)
	s.must(c.client.Delete(background, &clusterv1.Machine{ObjectMeta: named(next)}))
	resume()
	s.eventually("its VM is gone", func() error {
		return is("found", slices.ContainsFunc(s.vms(), func(vm standin.VM) bool { return vm.Name == next }), false)
	})
	s.workers(1)
}

func copiedObjects(t *testing.T, c *cluster) {
	s := newSet(t, c, "copied", 1)
	worker := s.workers(1)[0]
	s.moveTo(toCAPI)
	copyOf := func(o client.Object, name string) client.Object {
		o.SetName(name)
		o.SetUID("")
		o.SetResourceVersion("")
		return o
	}
	creating := func(o client.Object) func() error {
		return func() error { return c.client.Create(background, o.DeepCopyObject().(client.Object), client.DryRunAll) }
	}
	trial := copyOf(s.deployment(), "trial").(*clusterv1.MachineDeployment)
	for _, selected := range []map[string]string{trial.Spec.Selector.MatchLabels, trial.Spec.Template.Labels} {
		selected[clusterv1.MachineDeploymentNameLabel] = trial.Name
	}
	s.refused("oc capi generate", creating(trial))
	second := copyOf(&s.capiSets()[0], "second").(*clusterv1.MachineSet)
	unlabelled := second.DeepCopy()
	delete(unlabelled.Spec.Template.Labels, names.HandoverLabel)
	s.refused("one MachineSet for life", creating(unlabelled))
	delete(second.Labels, clusterv1.MachineDeploymentNameLabel)
	s.refused("oc capi generate", creating(second))
	s.refused("the one Handover", creating(copyOf(s.handover(), "second")))

	s.untouchedBy(func() {
		stray := copyOf(get[clusterv1.Machine](s, worker), "copied-again")
		stray.SetOwnerReferences(nil)
		delete(stray.GetLabels(), clusterv1.MachineDeploymentUniqueLabel)
		s.must(c.client.Create(background, stray))
		s.event("CopyRemoved", "copied-again")
		s.whole(worker)
	})

	// A twin's YAML, made into a Machine of its own as OpenShift's manual does, must be drained like any other.
	own := copyOf(get[mapiv1beta1.Machine](s, worker), "ownmachine").(*mapiv1beta1.Machine)
	own.Finalizers, own.OwnerReferences, own.Spec.ProviderID = nil, nil, nil
	delete(own.Labels, names.MAPIMachineSetLabel)
	s.must(c.client.Create(background, own))
	s.eventually("it runs, with no drain exclusion", func() error {
		m := get[mapiv1beta1.Machine](s, own.Name)
		return is("excluded, and linked", []bool{metav1.HasAnnotation(m.ObjectMeta, names.MAPIExcludeDrainAnnotation), m.Status.NodeRef != nil}, []bool{false, true})
	})
	s.must(c.client.Delete(background, own))
	s.eventually("it is gone", func() error { return s.gone(own) })
}
