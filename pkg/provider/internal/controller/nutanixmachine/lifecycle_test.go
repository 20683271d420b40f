package nutanixmachine

import (
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/test/prismsim"
)

func TestCreateReportAndDelete(t *testing.T) {
	inBothDialects(t, func(w *world) {
		var took []time.Duration
		w.reconciler.Provisioned = func(d time.Duration) { took = append(took, d) }
		w.add("a")
		w.awaitRequest(prismsim.CreateVM)
		m := w.machine("a")
		w.Expect(m.Spec.ProviderID).To(BeEmpty())
		w.Expect(m.Annotations).To(HaveKey(infrav1.CreateIntentAnnotation))
		w.Expect(m.Finalizers).To(ConsistOf(infrav1.NutanixMachineFinalizer))

		vm := w.awaitVM("a")
		w.Expect(vm.Description).To(ContainSubstring("machines/a"))
		m = w.machine("a").DeepCopy()
		w.Expect(m.Annotations).To(BeEmpty())
		m.Status.Conditions = nil
		w.Expect(m.Status).To(Equal(infrav1.NutanixMachineStatus{
			Initialization: infrav1.InitializationStatus{Provisioned: ptr.To(true)},
			VMUUID:         vm.UUID, Region: "pc1", Zone: "pe1", InstanceType: "AHV", PowerState: "ON", InstanceState: "COMPLETE",
			Addresses: []clusterv1.MachineAddress{{Type: "InternalIP", Address: vm.Addresses[0]}, {Type: "InternalDNS", Address: "a"}, {Type: "Hostname", Address: "a"}},
		}))
		w.Expect(took).To(ConsistOf(BeNumerically("~", 4500*time.Millisecond, 600*time.Millisecond)), "Prism itself takes 4 s")

		w.delete("a")
		w.within(2*time.Second, "a is gone", func() bool { return w.machine("a") == nil })
		w.Expect(w.prism.VMs()).To(BeEmpty())
		w.Expect(w.events).To(HaveExactElements(
			HavePrefix("Normal VMCreating"), HavePrefix("Normal VMCreated"), HavePrefix("Normal VMDeleting"), HavePrefix("Normal VMDeleted")))
	})
}

func TestAdoptionWritesNothingToPrismAndNeedsNoValidSpec(t *testing.T) {
	inBothDialects(t, func(w *world) {
		edit(w, "demo", func(c *infrav1.NutanixCluster) {
			c.Spec.CreateIfMissing = infrav1.NutanixPrerequisites{OwnershipCategory: true, Images: []infrav1.NutanixImageSource{{Name: "rhcos", URL: "https://mirror.invalid/a"}}}
		})
		w.prism.Remove(w.image.UUID)
		w.prism.Remove(w.owned.UUID)
		vm := w.foreign("renamed by an admin")
		w.add("a", func(s *spec) { s.ProviderID = "nutanix://" + vm.UUID })
		before := w.machine("a").Spec
		w.Expect(w.awaitVM("a")).To(Equal(vm))
		w.run(time.Hour)
		w.Expect(w.prism.Writes()).To(BeEmpty())
		w.Expect(w.machine("a").Spec).To(Equal(before))
		w.Expect(w.machine("a").Finalizers).To(ConsistOf(infrav1.NutanixMachineFinalizer))
		w.Expect(w.machine("a").Status.Addresses).To(ContainElement(clusterv1.MachineAddress{Type: "InternalDNS", Address: "a"}))
	})
}

func TestAVMMadeThroughV3IsAdoptedAndDeletedThroughV4(t *testing.T) {
	w := newWorld(t, prismsim.Both)
	edit(w, "demo", func(c *infrav1.NutanixCluster) { c.Spec.PrismCentral.API = infrav1.PrismAPIV3 })
	w.add("a")
	vm := w.awaitVM("a")
	w.Expect(w.prism.Requests()).To(HaveEach(HaveField("API", prismsim.V3)))

	since := w.prism.RequestCount()
	edit(w, "demo", func(c *infrav1.NutanixCluster) { c.Spec.PrismCentral.API = infrav1.PrismAPIAuto })
	edit(w, "a", func(m *infrav1.NutanixMachine) { m.Status = infrav1.NutanixMachineStatus{} })
	w.restart()
	w.Expect(w.awaitVM("a").UUID).To(Equal(vm.UUID))
	w.delete("a")
	w.awaitGone("a")
	w.Expect(w.prism.VMs()).To(BeEmpty())
	w.Expect(w.prism.RequestsSince(since)).To(HaveEach(HaveField("API", prismsim.V4)))
}

func TestMeddlingIsReportedAndNotUndone(t *testing.T) {
	inBothDialects(t, func(w *world) {
		w.add("off")
		w.add("removed")
		off, removed := w.awaitVM("off"), w.awaitVM("removed")
		writes := len(w.prism.Writes())
		w.prism.PowerOff(off.UUID)
		w.prism.RemoveVM(removed.UUID)
		w.await("off", infrav1.VMPoweredOffReason, 70*time.Second)
		w.await("removed", infrav1.VMNotFoundReason, 2*time.Minute)
		w.restart()
		w.run(time.Hour)
		w.Expect(w.machine("off").Status.PowerState).To(Equal("OFF"))
		w.Expect(w.prism.Writes()).To(HaveLen(writes))

		w.prism.PowerOn(off.UUID)
		w.await("off", infrav1.ReadyReason, 70*time.Second)
		w.delete("removed")
		w.awaitGone("removed")
	})
}

func TestAProviderIDNeverLeadsToACreate(t *testing.T) {
	inBothDialects(t, func(w *world) {
		w.add("absent", func(s *spec) { s.ProviderID = "nutanix://00000000-0000-0000-0000-000000000001" })
		w.add("malformed", func(s *spec) { s.ProviderID = "nutanix://worker" })
		w.run(time.Hour)
		w.Expect(w.ready("absent").Reason).To(Equal(infrav1.VMNotFoundReason))
		w.Expect(w.ready("malformed").Message).To(HavePrefix("spec.providerID:"))
		w.Expect(w.prism.Writes()).To(BeEmpty())
	})
}

func TestTheDummyProviderIDOfCAPXTemplatesIsReplaced(t *testing.T) {
	w := newWorld(t, prismsim.Both)
	w.add("a", func(s *spec) { s.ProviderID = "nutanix://demo-m1" })
	edit(w, "a", func(m *infrav1.NutanixMachine) {
		m.Annotations = map[string]string{clusterv1.TemplateClonedFromNameAnnotation: "demo-mt-0"}
	})
	w.Expect(w.awaitVM("a").Name).To(Equal("a"))
}

func TestAnEditedProviderIDPutsNoVMAtRisk(t *testing.T) {
	w := newWorld(t, prismsim.Both)
	w.adopt("a")
	w.awaitVM("a")
	other := w.foreign("database")
	edit(w, "a", func(m *infrav1.NutanixMachine) { m.Spec.ProviderID = "nutanix://" + other.UUID })
	w.delete("a")
	w.run(time.Hour)
	w.Expect(w.ready("a").Message).To(HavePrefix("spec.providerID: it cannot change"))
	w.Expect(w.prism.Writes()).To(BeEmpty())
}

var paused = map[string]string{clusterv1.PausedAnnotation: ""}

func TestAPausedMachineIsLeftAlone(t *testing.T) {
	for by, pause := range map[string]func(w *world, name string){
		"NutanixMachine": func(w *world, name string) { edit(w, name, func(m *infrav1.NutanixMachine) { m.Annotations = paused }) },
		"Machine":        func(w *world, name string) { edit(w, name, func(m *clusterv1.Machine) { m.Annotations = paused }) },
		"Cluster":        func(w *world, _ string) { edit(w, "demo", func(c *clusterv1.Cluster) { c.Annotations = paused }) },
		"Cluster's spec": func(w *world, _ string) { edit(w, "demo", func(c *clusterv1.Cluster) { c.Spec.Paused = ptr.To(true) }) },
	} {
		t.Run(by, func(t *testing.T) {
			w := newWorld(t, prismsim.Both)
			w.adopt("deleted")
			w.awaitVM("deleted")
			since := w.prism.RequestCount()
			w.add("new")
			w.adopt("adopted")
			for _, name := range []string{"new", "adopted", "deleted"} {
				pause(w, name)
			}
			w.delete("deleted")
			w.run(time.Hour)
			w.Expect(w.prism.RequestsSince(since)).To(BeEmpty())
			for _, name := range []string{"new", "adopted", "deleted"} {
				w.Expect(w.condition(name, infrav1.PausedCondition)).To(And(
					HaveField("Status", metav1.ConditionTrue), HaveField("ObservedGeneration", w.machine(name).Generation)))
			}
			w.Expect(w.machine("adopted").Finalizers).To(BeEmpty())
		})
	}
}

func TestAVMIsDeletedOnlyAfterItsMachinesDrain(t *testing.T) {
	w := newWorld(t, prismsim.Both)
	w.adopt("a")
	w.awaitVM("a")
	w.deleteInfra("a")
	w.Expect(w.await("a", infrav1.DeletionBlockedReason, 0)).To(ContainSubstring("delete Machine a"))
	for _, reason := range []string{
		clusterv1.MachineDeletingWaitingForPreDrainHookReason, clusterv1.MachineDeletingDrainingNodeReason,
		clusterv1.MachineDeletingWaitingForVolumeDetachReason, clusterv1.MachineDeletingWaitingForPreTerminateHookReason,
	} {
		w.deleteMachine("a", reason)
		w.run(10 * time.Minute)
	}
	w.Expect(w.prism.Writes()).To(BeEmpty())
	w.Expect(w.await("a", infrav1.VMDeletingReason, 0)).To(ContainSubstring("finish its drain"))

	w.deleteMachine("a", clusterv1.MachineDeletingWaitingForInfrastructureDeletionReason)
	w.store.frozen = true
	edit(w, "a", func(m *clusterv1.Machine) { m.Annotations = paused })
	w.run(5 * time.Second)
	w.Expect(w.prism.Writes()).To(BeEmpty(), "a pause that the cache has not seen")

	w.store.catchUp()
	edit(w, "a", func(m *clusterv1.Machine) { m.Annotations = nil })
	w.awaitGone("a")
	w.Expect(w.prism.VMs()).To(BeEmpty())
}

func TestAVMWhoseMachineVanishedIsKept(t *testing.T) {
	w := newWorld(t, prismsim.Both)
	vm := w.adopt("a")
	edit(w, "a", func(m *infrav1.NutanixMachine) { m.Labels = map[string]string{clusterv1.ClusterNameLabel: "demo"} })
	w.awaitVM("a")
	w.store.remove(&clusterv1.Machine{}, "a")
	w.deleteInfra("a")
	w.run(time.Hour)
	w.Expect(w.ready("a").Reason).To(Equal(infrav1.DeletionBlockedReason))
	w.Expect(w.prism.Writes()).To(BeEmpty())
	w.prism.RemoveVM(vm.UUID)
	w.awaitGone("a")
}

func TestAMachineThatNeverHadAVMIsDeletedWithoutPrism(t *testing.T) {
	w := newWorld(t, prismsim.Both)
	w.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, Status: 422, Times: prismsim.Always})
	w.add("a")
	w.await("a", infrav1.InvalidSpecReason, time.Second)
	since := w.prism.RequestCount()
	w.delete("a")
	w.within(0, "a is gone", func() bool { return w.machine("a") == nil })
	w.Expect(w.prism.RequestsSince(since)).To(BeEmpty())
}

// clusterctl move gives every object a new UID, and drops its status.
func TestAMoveTouchesNoVM(t *testing.T) {
	inBothDialects(t, func(w *world) {
		w.add("running")
		vm := w.awaitVM("running")
		w.add("creating")
		w.awaitRequest(prismsim.CreateVM)
		for _, name := range []string{"running", "creating"} {
			edit(w, name, func(m *clusterv1.Machine) { m.UID += "-moved" })
			edit(w, name, func(m *infrav1.NutanixMachine) {
				m.UID, m.OwnerReferences[0].UID, m.Status = m.UID+"-moved", m.UID+"-moved", infrav1.NutanixMachineStatus{}
			})
		}
		w.restart()
		w.Expect(w.awaitVM("running")).To(Equal(vm))
		w.awaitVM("creating")
		w.Expect(w.count(prismsim.CreateVM)).To(Equal(2))
	})
}

func TestRequestsToCreateTwenty(t *testing.T) {
	for _, apart := range []time.Duration{0, 100 * time.Millisecond, 500 * time.Millisecond} {
		t.Run(apart.String()+" apart", func(t *testing.T) {
			inBothDialects(t, func(w *world) {
				start := w.clock.Now()
				for i := range 20 {
					w.add(fmt.Sprint("new-", i))
					w.run(apart)
				}
				for i := range 20 {
					w.awaitVM(fmt.Sprint("new-", i))
				}
				w.t.Logf("%d requests in %s", w.prism.RequestCount(), w.clock.Since(start))
				w.Expect(w.prism.RequestCount()).To(BeNumerically("<=", 5*20))
			})
		})
	}
}

func TestRequestsOnARestartAndWhenIdle(t *testing.T) {
	inBothDialects(t, func(w *world) {
		for i := range 200 {
			w.adopt(fmt.Sprint("old-", i))
		}
		w.run(time.Minute)
		requests, writes := w.prism.RequestCount(), w.store.writes
		w.restart()
		w.run(time.Second)
		w.t.Logf("%d requests on a restart with 200", w.prism.RequestCount()-requests)
		w.Expect(w.prism.RequestCount() - requests).To(BeNumerically("<=", 10))

		requests = w.prism.RequestCount()
		w.run(10 * time.Minute)
		w.Expect(w.prism.RequestCount()-requests).To(BeNumerically("<=", 50), "idle for ten minutes")
		w.Expect(w.store.writes).To(Equal(writes), "no write on a restart, or when idle")
	})
}

func TestATroubledMachineCausesNoWritesWhileNothingChanges(t *testing.T) {
	inBothDialects(t, func(w *world) {
		w.setLogin("wrong", prismsim.Username, "stale-password")
		w.add("invalid", func(s *spec) { s.Image = byName("none") })
		w.add("rejected", func(s *spec) { s.CredentialsSecret = &infrav1.LocalReference{Name: "wrong"} })
		w.prism.PowerOff(w.adopt("off").UUID)
		w.prism.RemoveVM(w.adopt("gone").UUID)
		w.run(5 * time.Minute)
		writes, events := w.store.writes, len(w.events)
		w.run(time.Hour)
		w.Expect(w.store.writes).To(Equal(writes))
		w.Expect(w.events).To(HaveLen(events))
	})
}

// The role that OpenShift documents can create and delete VMs, and not change them.
func TestARoleThatCannotPowerOnFallsBackOnV3(t *testing.T) {
	w := newWorld(t, prismsim.Both)
	for _, op := range []prismsim.Op{prismsim.PowerOnVM, prismsim.UpdateVM} {
		w.prism.Inject(prismsim.Fault{Op: op, Status: 403, Times: prismsim.Always})
	}
	w.add("a")
	w.await("a", infrav1.ReadyReason, time.Minute)
	w.run(2 * time.Hour)
	w.add("b")
	w.await("b", infrav1.ReadyReason, 6*time.Second)
	w.Expect(w.prism.VMs()).To(HaveLen(2))
}

func TestAMissingPermissionIsNamed(t *testing.T) {
	inBothDialects(t, func(w *world) {
		restore := w.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, Status: 403, Times: prismsim.Always})
		w.add("a")
		w.Expect(w.await("a", infrav1.PermissionDeniedReason, 0)).To(HavePrefix("create VM: permission denied"))
		restore()
		w.await("a", infrav1.ReadyReason, time.Minute)
	})
}
