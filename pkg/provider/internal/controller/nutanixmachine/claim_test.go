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

func (f *fixture) cloneFrom(template, name string) {
	edit(f, name, func(m *infrav1.NutanixMachine) {
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, clusterv1.TemplateClonedFromNameAnnotation, template)
	})
}

func TestAPastedProviderIDIsRefused(t *testing.T) {
	owners := map[string]func(f *fixture) prismsim.VM{
		"NutanixMachine machines/a": func(f *fixture) prismsim.VM { f.add("a"); return f.awaitVM("a") },
		"Machine API Machine machines/master": func(f *fixture) prismsim.VM {
			vm := f.foreign("master")
			f.addMAPIMachine("master", vm, mapiv1beta1.MachineFinalizer)
			return vm
		},
		"Machine API Machine machines/copy": func(f *fixture) prismsim.VM {
			vm := f.foreign("copy")
			f.addMAPIMachine("copy", vm, mapiv1beta1.MachineFinalizer)
			return vm
		},
		"the control-plane Node master": func(f *fixture) prismsim.VM {
			vm := f.foreign("master")
			f.join("master", vm)
			edit(f, "master", func(n *corev1.Node) { n.Labels = map[string]string{masterRole: ""} })
			return vm
		},
	}
	places := map[string]func(f *fixture, id string){
		"in the NutanixMachine": func(f *fixture, id string) {
			edit(f, "copy", func(m *infrav1.NutanixMachine) { m.Spec.ProviderID = id })
		},
		"in the Machine": func(f *fixture, id string) { edit(f, "copy", func(m *clusterv1.Machine) { m.Spec.ProviderID = id }) },
		"in a whole copy": func(f *fixture, id string) {
			f.cloneFrom("template", "copy")
			edit(f, "copy", func(m *clusterv1.Machine) {
				m.Spec.ProviderID, m.Labels = id, map[string]string{clusterv1.MachineControlPlaneLabel: ""}
			})
			edit(f, "copy", func(m *infrav1.NutanixMachine) {
				m.Spec.ProviderID, m.Finalizers = id, []string{infrav1.NutanixMachineFinalizer}
			})
		},
	}
	for owner, own := range owners {
		for place, paste := range places {
			t.Run(owner+", "+place, func(t *testing.T) {
				f := newFixture(t, prismsim.Both)
				f.onOpenShift()
				vm := own(f)
				writes := len(f.prism.Writes())
				f.add("copy")
				paste(f, "nutanix://"+vm.UUID)
				f.run(time.Minute)
				f.restart()
				f.run(10 * time.Minute)
				f.Expect(f.ready("copy").Message).To(ContainSubstring("belongs to " + owner))
				f.Expect(f.machine("copy").Spec.ProviderID + f.machine("copy").Status.VMUUID).To(BeEmpty())
				f.delete("copy")
				f.awaitGone("copy")
				f.Expect(f.prism.Writes()).To(HaveLen(writes))
			})
		}
	}
}

func TestATemplateAdoptsNothing(t *testing.T) {
	for _, where := range []string{"VM", "Machine", "VM and Machine"} {
		t.Run("the template of the "+where, func(t *testing.T) {
			f := newFixture(t, prismsim.Both)
			database := f.foreign("database")
			id := "nutanix://" + database.UUID
			f.addSet(1, "a")
			f.cloneFrom("template", "a")
			if where != "Machine" {
				edit(f, "a", func(m *infrav1.NutanixMachine) { m.Spec.ProviderID = id })
			}
			if where != "VM" {
				edit(f, "set", func(s *clusterv1.MachineSet) { s.Spec.Template.Spec.ProviderID = id })
				edit(f, "a", func(m *clusterv1.Machine) { m.Spec.ProviderID = id })
			}
			f.Expect(f.awaitVM("a").Name).To(Equal("a"))
			f.delete("a")
			f.awaitGone("a")
			f.Expect(f.prism.VMs()).To(ConsistOf(database))
		})
	}
}

func TestAClonedMachineKeepsItsVMWhenRestoredWithNoFinalizerOrStatus(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	f.store.put(&infrav1.NutanixMachineTemplate{ObjectMeta: named("template")})
	f.add("a")
	f.cloneFrom("template", "a")
	vm := f.awaitVM("a")
	edit(f, "a", func(m *clusterv1.Machine) { m.Spec.ProviderID = "nutanix://" + vm.UUID })
	edit(f, "a", func(m *infrav1.NutanixMachine) { m.Finalizers, m.Status = nil, infrav1.NutanixMachineStatus{} })
	f.restart()
	f.Expect(f.awaitVM("a").UUID).To(Equal(vm.UUID))
	f.Expect(f.count(prismsim.CreateVM)).To(Equal(1))
}

func TestACopiedCreateIntentTakesNoVM(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.add("a")
		f.awaitRequest(prismsim.CreateVM)
		intent := f.machine("a").Annotations
		vm := f.awaitVM("a")
		f.add("copy")
		edit(f, "copy", func(m *infrav1.NutanixMachine) { m.Annotations = intent })
		f.run(time.Minute)
		f.Expect(f.ready("copy").Message).To(ContainSubstring("copied from machine a"))
		f.delete("copy")
		f.awaitGone("copy")
		f.Expect(f.prism.VMs()).To(ConsistOf(HaveField("UUID", vm.UUID)))
	})
}

func TestAHandedOverTwinVouchesForItsMachine(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	vm := f.adopt("a")
	f.addMAPIMachine("a", vm, names.Finalizer)
	f.addMAPIMachine("its copy", vm, mapiv1beta1.MachineFinalizer)
	f.Expect(f.awaitVM("a").UUID).To(Equal(vm.UUID))
}

func TestACopyThatKeepsItsOwnerNeitherTakesNorKeepsTheVM(t *testing.T) {
	for _, first := range []string{"a", "copy"} {
		t.Run(first+" is deleted first", func(t *testing.T) {
			f := newFixture(t, prismsim.Both)
			vm := f.adopt("a")
			f.addMAPIMachine("a", vm, names.Finalizer)
			f.awaitVM("a")
			copied := f.machine("a").DeepCopy()
			copied.Name, copied.UID, copied.Status = "copy", "copy", infrav1.NutanixMachineStatus{}
			copied.Labels = map[string]string{clusterv1.ClusterNameLabel: "demo"}
			f.store.put(copied)
			f.wake()
			f.Expect(f.await("copy", infrav1.WaitingForClusterReason, time.Minute)).To(ContainSubstring("no Machine"))
			f.Expect(f.machine("copy").Status.VMUUID).To(BeEmpty())

			if first == "copy" {
				f.deleteNutanixMachine("copy")
				f.awaitGone("copy")
				f.Expect(f.prism.Writes()).To(BeEmpty())
			}
			f.delete("a")
			f.awaitGone("a")
			f.Expect(f.prism.VMs()).To(BeEmpty())
		})
	}
}

func TestACopiedTwinVouchesForNothing(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	vm := f.adopt("a")
	f.addMAPIMachine("a", vm, names.Finalizer)
	f.awaitVM("a")
	f.addMAPIMachine("copy", vm, names.Finalizer)
	f.add("copy", func(s *spec) { s.ProviderID = "nutanix://" + vm.UUID })
	f.Expect(f.await("copy", infrav1.InvalidSpecReason, time.Minute)).To(ContainSubstring("belongs to NutanixMachine machines/a"))
}

func TestNothingIsAdoptedOrRefusedOnAFailedRead(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	f.store.unreadable = map[reflect.Type]error{reflect.TypeFor[*mapiv1beta1.Machine](): apierrors.NewTimeoutError("slow", 1)}
	vm := f.adopt("a")
	f.await("a", infrav1.CheckFailedReason, time.Minute)
	f.Expect(f.machine("a").Status.VMUUID).To(BeEmpty())
	f.store.unreadable = nil
	f.Expect(f.awaitVM("a").UUID).To(Equal(vm.UUID))
}

func TestAClaimIsConfirmedForADrainWhilePrismIsAway(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	f.store.remove(&corev1.Secret{}, "credentials")
	vm := f.adopt("a")
	f.deleteMachine("a", clusterv1.MachineDeletingReason)
	f.run(time.Second)
	f.Expect(f.machine("a").Status.VMUUID).To(Equal(vm.UUID))
}
