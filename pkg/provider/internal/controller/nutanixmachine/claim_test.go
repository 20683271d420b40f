package nutanixmachine

import (
	"reflect"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/prismsim"
)

func (w *world) cloneFrom(template, name string) {
	edit(w, name, func(m *infrav1.NutanixMachine) {
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, clusterv1.TemplateClonedFromNameAnnotation, template)
	})
}

func TestAPastedProviderIDIsRefused(t *testing.T) {
	owners := map[string]func(w *world) prismsim.VM{
		"NutanixMachine machines/a": func(w *world) prismsim.VM { w.add("a"); return w.awaitVM("a") },
		"Machine API Machine machines/master": func(w *world) prismsim.VM {
			vm := w.foreign("master")
			w.addMAPIMachine("master", vm, mapiv1beta1.MachineFinalizer)
			return vm
		},
		"Machine API Machine machines/copy": func(w *world) prismsim.VM {
			vm := w.foreign("copy")
			w.addMAPIMachine("copy", vm, mapiv1beta1.MachineFinalizer)
			return vm
		},
		"the control-plane Node master": func(w *world) prismsim.VM {
			vm := w.foreign("master")
			w.join("master", vm)
			edit(w, "master", func(n *corev1.Node) { n.Labels = map[string]string{masterRole: ""} })
			return vm
		},
	}
	places := map[string]func(w *world, id string){
		"in the NutanixMachine": func(w *world, id string) { edit(w, "copy", func(m *infrav1.NutanixMachine) { m.Spec.ProviderID = id }) },
		"in the Machine":        func(w *world, id string) { edit(w, "copy", func(m *clusterv1.Machine) { m.Spec.ProviderID = id }) },
		"in a whole copy": func(w *world, id string) {
			w.cloneFrom("template", "copy")
			edit(w, "copy", func(m *clusterv1.Machine) {
				m.Spec.ProviderID, m.Labels = id, map[string]string{clusterv1.MachineControlPlaneLabel: ""}
			})
			edit(w, "copy", func(m *infrav1.NutanixMachine) {
				m.Spec.ProviderID, m.Finalizers = id, []string{infrav1.NutanixMachineFinalizer}
			})
		},
	}
	for owner, own := range owners {
		for place, paste := range places {
			t.Run(owner+", "+place, func(t *testing.T) {
				w := newWorld(t, prismsim.Both)
				w.onOpenShift()
				vm := own(w)
				writes := len(w.prism.Writes())
				w.add("copy")
				paste(w, "nutanix://"+vm.UUID)
				w.run(time.Minute)
				w.restart()
				w.run(10 * time.Minute)
				w.Expect(w.ready("copy").Message).To(ContainSubstring("belongs to " + owner))
				w.Expect(w.machine("copy").Spec.ProviderID + w.machine("copy").Status.VMUUID).To(BeEmpty())
				w.delete("copy")
				w.awaitGone("copy")
				w.Expect(w.prism.Writes()).To(HaveLen(writes))
			})
		}
	}
}

func TestATemplateAdoptsNothing(t *testing.T) {
	for _, where := range []string{"VM", "Machine", "VM and Machine"} {
		t.Run("the template of the "+where, func(t *testing.T) {
			w := newWorld(t, prismsim.Both)
			database := w.foreign("database")
			id := "nutanix://" + database.UUID
			w.addSet(1, "a")
			w.cloneFrom("template", "a")
			if where != "Machine" {
				edit(w, "a", func(m *infrav1.NutanixMachine) { m.Spec.ProviderID = id })
			}
			if where != "VM" {
				edit(w, "set", func(s *clusterv1.MachineSet) { s.Spec.Template.Spec.ProviderID = id })
				edit(w, "a", func(m *clusterv1.Machine) { m.Spec.ProviderID = id })
			}
			w.Expect(w.awaitVM("a").Name).To(Equal("a"))
			w.delete("a")
			w.awaitGone("a")
			w.Expect(w.prism.VMs()).To(ConsistOf(database))
		})
	}
}

func TestAClonedMachineKeepsItsVMWhenRestoredWithNoFinalizerOrStatus(t *testing.T) {
	w := newWorld(t, prismsim.Both)
	w.store.put(&infrav1.NutanixMachineTemplate{ObjectMeta: named("template")})
	w.add("a")
	w.cloneFrom("template", "a")
	vm := w.awaitVM("a")
	edit(w, "a", func(m *clusterv1.Machine) { m.Spec.ProviderID = "nutanix://" + vm.UUID })
	edit(w, "a", func(m *infrav1.NutanixMachine) { m.Finalizers, m.Status = nil, infrav1.NutanixMachineStatus{} })
	w.restart()
	w.Expect(w.awaitVM("a").UUID).To(Equal(vm.UUID))
	w.Expect(w.count(prismsim.CreateVM)).To(Equal(1))
}

func TestACopiedCreateIntentTakesNoVM(t *testing.T) {
	inBothDialects(t, func(w *world) {
		w.add("a")
		w.awaitRequest(prismsim.CreateVM)
		intent := w.machine("a").Annotations
		vm := w.awaitVM("a")
		w.add("copy")
		edit(w, "copy", func(m *infrav1.NutanixMachine) { m.Annotations = intent })
		w.run(time.Minute)
		w.Expect(w.ready("copy").Message).To(ContainSubstring("copied from machine a"))
		w.delete("copy")
		w.awaitGone("copy")
		w.Expect(w.prism.VMs()).To(ConsistOf(HaveField("UUID", vm.UUID)))
	})
}

func TestAHandedOverTwinVouchesForItsMachine(t *testing.T) {
	w := newWorld(t, prismsim.Both)
	vm := w.adopt("a")
	w.addMAPIMachine("a", vm, names.Finalizer)
	w.addMAPIMachine("its copy", vm, mapiv1beta1.MachineFinalizer)
	w.Expect(w.awaitVM("a").UUID).To(Equal(vm.UUID))
}

func TestNothingIsAdoptedOrRefusedOnAFailedRead(t *testing.T) {
	w := newWorld(t, prismsim.Both)
	w.store.unreadable = map[reflect.Type]error{reflect.TypeFor[*mapiv1beta1.Machine](): apierrors.NewTimeoutError("slow", 1)}
	vm := w.adopt("a")
	w.await("a", infrav1.CheckFailedReason, time.Minute)
	w.Expect(w.machine("a").Status.VMUUID).To(BeEmpty())
	w.store.unreadable = nil
	w.Expect(w.awaitVM("a").UUID).To(Equal(vm.UUID))
}

func TestAClaimIsConfirmedForADrainWhilePrismIsAway(t *testing.T) {
	w := newWorld(t, prismsim.Both)
	w.store.remove(&corev1.Secret{}, "credentials")
	vm := w.adopt("a")
	w.deleteMachine("a", clusterv1.MachineDeletingReason)
	w.run(time.Second)
	w.Expect(w.machine("a").Status.VMUUID).To(Equal(vm.UUID))
}
