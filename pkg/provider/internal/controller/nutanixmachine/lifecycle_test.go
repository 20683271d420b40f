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
	inBothDialects(t, func(f *fixture) {
		var took []time.Duration
		f.reconciler.Provisioned = func(d time.Duration) { took = append(took, d) }
		f.add("a")
		f.awaitRequest(prismsim.CreateVM)
		m := f.machine("a")
		f.Expect(m.Spec.ProviderID).To(BeEmpty())
		f.Expect(m.Annotations).To(HaveKey(infrav1.CreateIntentAnnotation))
		f.Expect(m.Finalizers).To(ConsistOf(infrav1.NutanixMachineFinalizer))

		vm := f.awaitVM("a")
		f.Expect(vm.Description).To(ContainSubstring("machines/a"))
		m = f.machine("a").DeepCopy()
		f.Expect(m.Annotations).To(Equal(map[string]string{infrav1.CreatedVMAnnotation: vm.UUID}))
		m.Status.Conditions = nil
		f.Expect(m.Status).To(Equal(infrav1.NutanixMachineStatus{
			Initialization: infrav1.InitializationStatus{Provisioned: ptr.To(true)},
			VMUUID:         vm.UUID, Region: "pc1", Zone: "pe1", ZoneUUID: f.element.UUID, InstanceType: "AHV", PowerState: "ON", InstanceState: "COMPLETE",
			Addresses: []clusterv1.MachineAddress{{Type: "InternalIP", Address: vm.Addresses[0]}, {Type: "InternalDNS", Address: "a"}, {Type: "Hostname", Address: "a"}},
		}))
		f.Expect(took).To(ConsistOf(BeNumerically("~", 4500*time.Millisecond, 600*time.Millisecond)), "Prism itself takes 4 s")

		f.delete("a")
		f.within(2*time.Second, "a is gone", func() bool { return f.machine("a") == nil })
		f.Expect(f.prism.VMs()).To(BeEmpty())
		f.Expect(f.events).To(HaveExactElements(
			HavePrefix("Normal VMCreating"), HavePrefix("Normal VMCreated"), HavePrefix("Normal VMDeleting"), HavePrefix("Normal VMDeleted")))
	})
}

func TestASlowCreationIsReportedThoughAQuickOneIsNot(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.prism.Configure(func(o *prismsim.Options) { o.Profile.Create, o.Profile.Address = time.Minute, time.Minute })
		f.add("a")
		f.run(quickCreation / 2)
		f.Expect(f.machine("a").Status.Conditions).To(BeEmpty())
		f.await("a", infrav1.VMCreatingReason, quickCreation)
		f.within(2*time.Minute, "the VM is recorded", func() bool { return f.machine("a").Spec.ProviderID != "" })
		f.Expect(f.ready("a").Reason).To(Equal(infrav1.VMCreatingReason))
		f.await("a", infrav1.WaitingForAddressReason, quickAddress+time.Second)
	})
}

func TestAdoptionWritesNothingToPrismAndNeedsNoValidSpec(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		edit(f, "demo", func(c *infrav1.NutanixCluster) {
			c.Spec.CreateIfMissing = infrav1.NutanixPrerequisites{OwnershipCategory: true, Images: []infrav1.NutanixImageSource{{Name: "rhcos", URL: "https://mirror.invalid/a"}}}
		})
		f.prism.Remove(f.image.UUID)
		f.prism.Remove(f.owned.UUID)
		vm := f.foreign("renamed by an admin")
		f.add("a", func(s *spec) { s.ProviderID = "nutanix://" + vm.UUID })
		before := f.machine("a").Spec
		f.Expect(f.awaitVM("a")).To(Equal(vm))
		f.run(time.Hour)
		f.Expect(f.prism.Writes()).To(BeEmpty())
		f.Expect(f.machine("a").Spec).To(Equal(before))
		f.Expect(f.machine("a").Finalizers).To(ConsistOf(infrav1.NutanixMachineFinalizer))
		f.Expect(f.machine("a").Status.Addresses).To(ContainElement(clusterv1.MachineAddress{Type: "InternalDNS", Address: "a"}))
	})
}

func TestAVMMadeThroughV3IsAdoptedAndDeletedThroughV4(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	edit(f, "demo", func(c *infrav1.NutanixCluster) { c.Spec.PrismCentral.API = infrav1.PrismAPIV3 })
	f.add("a")
	vm := f.awaitVM("a")
	f.Expect(f.prism.Requests()).To(HaveEach(HaveField("API", prismsim.V3)))

	since := f.prism.RequestCount()
	edit(f, "demo", func(c *infrav1.NutanixCluster) { c.Spec.PrismCentral.API = infrav1.PrismAPIAuto })
	edit(f, "a", func(m *infrav1.NutanixMachine) { m.Status = infrav1.NutanixMachineStatus{} })
	f.restart()
	f.Expect(f.awaitVM("a").UUID).To(Equal(vm.UUID))
	f.delete("a")
	f.awaitGone("a")
	f.Expect(f.prism.VMs()).To(BeEmpty())
	f.Expect(f.prism.RequestsSince(since)).To(HaveEach(HaveField("API", prismsim.V4)))
}

func TestMeddlingIsReportedAndNotUndone(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.add("off")
		f.add("removed")
		off, removed := f.awaitVM("off"), f.awaitVM("removed")
		writes := len(f.prism.Writes())
		f.prism.PowerOff(off.UUID)
		f.prism.RemoveVM(removed.UUID)
		f.await("off", infrav1.VMPoweredOffReason, 70*time.Second)
		f.await("removed", infrav1.VMNotFoundReason, 2*time.Minute)
		f.restart()
		f.run(time.Hour)
		f.Expect(f.machine("off").Status.PowerState).To(Equal("OFF"))
		f.Expect(f.prism.Writes()).To(HaveLen(writes))

		f.prism.PowerOn(off.UUID)
		f.await("off", infrav1.ReadyReason, 70*time.Second)
		f.delete("removed")
		f.awaitGone("removed")
	})
}

func TestAProviderIDNeverLeadsToACreate(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.add("absent", func(s *spec) { s.ProviderID = "nutanix://00000000-0000-0000-0000-000000000001" })
		f.add("malformed", func(s *spec) { s.ProviderID = "nutanix://worker" })
		f.run(time.Hour)
		f.Expect(f.ready("absent").Reason).To(Equal(infrav1.VMNotFoundReason))
		f.Expect(f.ready("malformed").Message).To(HavePrefix("spec.providerID:"))
		f.Expect(f.prism.Writes()).To(BeEmpty())
	})
}

func TestTheDummyProviderIDOfCAPXTemplatesIsReplaced(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	f.add("a", func(s *spec) { s.ProviderID = "nutanix://demo-m1" })
	edit(f, "a", func(m *infrav1.NutanixMachine) {
		m.Annotations = map[string]string{clusterv1.TemplateClonedFromNameAnnotation: "demo-mt-0"}
	})
	f.Expect(f.awaitVM("a").Name).To(Equal("a"))
}

func TestAnEditedProviderIDPutsNoVMAtRisk(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	f.adopt("a")
	f.awaitVM("a")
	other := f.foreign("database")
	edit(f, "a", func(m *infrav1.NutanixMachine) { m.Spec.ProviderID = "nutanix://" + other.UUID })
	f.delete("a")
	f.run(time.Hour)
	f.Expect(f.ready("a").Message).To(HavePrefix("spec.providerID: it cannot change"))
	f.Expect(f.prism.Writes()).To(BeEmpty())
}

var paused = map[string]string{clusterv1.PausedAnnotation: ""}

func TestAPausedMachineIsLeftAlone(t *testing.T) {
	for by, pause := range map[string]func(f *fixture, name string){
		"NutanixMachine": func(f *fixture, name string) {
			edit(f, name, func(m *infrav1.NutanixMachine) { m.Annotations = paused })
		},
		"Machine": func(f *fixture, name string) { edit(f, name, func(m *clusterv1.Machine) { m.Annotations = paused }) },
		"Cluster": func(f *fixture, _ string) { edit(f, "demo", func(c *clusterv1.Cluster) { c.Annotations = paused }) },
		"Cluster's spec": func(f *fixture, _ string) {
			edit(f, "demo", func(c *clusterv1.Cluster) { c.Spec.Paused = ptr.To(true) })
		},
	} {
		t.Run(by, func(t *testing.T) {
			f := newFixture(t, prismsim.Both)
			f.adopt("deleted")
			f.awaitVM("deleted")
			since := f.prism.RequestCount()
			f.add("new")
			f.adopt("adopted")
			for _, name := range []string{"new", "adopted", "deleted"} {
				pause(f, name)
			}
			f.delete("deleted")
			f.run(time.Hour)
			f.Expect(f.prism.RequestsSince(since)).To(BeEmpty())
			for _, name := range []string{"new", "adopted", "deleted"} {
				f.Expect(f.condition(name, infrav1.PausedCondition)).To(And(
					HaveField("Status", metav1.ConditionTrue), HaveField("ObservedGeneration", f.machine(name).Generation)))
			}
			f.Expect(f.machine("adopted").Finalizers).To(BeEmpty())
		})
	}
}

func TestAVMIsDeletedOnlyAfterItsMachinesDrain(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	f.adopt("a")
	f.awaitVM("a")
	f.deleteNutanixMachine("a")
	f.Expect(f.await("a", infrav1.DeletionBlockedReason, 0)).To(ContainSubstring("delete Machine a"))
	for _, reason := range []string{
		clusterv1.MachineDeletingWaitingForPreDrainHookReason, clusterv1.MachineDeletingDrainingNodeReason,
		clusterv1.MachineDeletingWaitingForVolumeDetachReason, clusterv1.MachineDeletingWaitingForPreTerminateHookReason,
	} {
		f.deleteMachine("a", reason)
		f.run(10 * time.Minute)
	}
	f.Expect(f.prism.Writes()).To(BeEmpty())
	f.Expect(f.await("a", infrav1.VMDeletingReason, 0)).To(ContainSubstring("finish its drain"))

	f.deleteMachine("a", clusterv1.MachineDeletingWaitingForInfrastructureDeletionReason)
	f.store.frozen = true
	edit(f, "a", func(m *clusterv1.Machine) { m.Annotations = paused })
	f.run(5 * time.Second)
	f.Expect(f.prism.Writes()).To(BeEmpty(), "a pause that the cache has not seen")

	f.store.catchUp()
	edit(f, "a", func(m *clusterv1.Machine) { m.Annotations = nil })
	f.awaitGone("a")
	f.Expect(f.prism.VMs()).To(BeEmpty())
}

func TestAVMWhoseMachineVanishedIsKept(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	vm := f.adopt("a")
	edit(f, "a", func(m *infrav1.NutanixMachine) { m.Labels = map[string]string{clusterv1.ClusterNameLabel: "demo"} })
	f.awaitVM("a")
	f.store.remove(&clusterv1.Machine{}, "a")
	f.deleteNutanixMachine("a")
	f.run(time.Hour)
	f.Expect(f.ready("a").Reason).To(Equal(infrav1.DeletionBlockedReason))
	f.Expect(f.prism.Writes()).To(BeEmpty())
	f.prism.RemoveVM(vm.UUID)
	f.awaitGone("a")
}

func TestAMachineThatNeverHadAVMIsDeletedWithoutPrism(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	f.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, Status: 422, Times: prismsim.Always})
	f.add("a")
	f.await("a", infrav1.InvalidSpecReason, time.Second)
	since := f.prism.RequestCount()
	f.delete("a")
	f.within(0, "a is gone", func() bool { return f.machine("a") == nil })
	f.Expect(f.prism.RequestsSince(since)).To(BeEmpty())
}

// clusterctl move gives every object a new UID, and drops its status.
func TestAMoveTouchesNoVM(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.add("running")
		vm := f.awaitVM("running")
		f.add("creating")
		f.awaitRequest(prismsim.CreateVM)
		for _, name := range []string{"running", "creating"} {
			edit(f, name, func(m *clusterv1.Machine) { m.UID += "-moved" })
			edit(f, name, func(m *infrav1.NutanixMachine) {
				m.UID, m.OwnerReferences[0].UID, m.Status = m.UID+"-moved", m.UID+"-moved", infrav1.NutanixMachineStatus{}
			})
		}
		f.restart()
		f.Expect(f.awaitVM("running")).To(Equal(vm))
		f.awaitVM("creating")
		f.Expect(f.count(prismsim.CreateVM)).To(Equal(2))
	})
}

func TestRequestsToCreateTwenty(t *testing.T) {
	for _, apart := range []time.Duration{0, 100 * time.Millisecond, 500 * time.Millisecond} {
		t.Run(apart.String()+" apart", func(t *testing.T) {
			inBothDialects(t, func(f *fixture) {
				start := f.clock.Now()
				for i := range 20 {
					f.add(fmt.Sprint("new-", i))
					f.run(apart)
				}
				for i := range 20 {
					f.awaitVM(fmt.Sprint("new-", i))
				}
				f.t.Logf("%d requests in %s", f.prism.RequestCount(), f.clock.Since(start))
				f.Expect(f.prism.RequestCount()).To(BeNumerically("<=", 5*20))
			})
		})
	}
}

func TestRequestsOnARestartAndWhenIdle(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		for i := range 200 {
			f.adopt(fmt.Sprint("old-", i))
		}
		f.run(time.Minute)
		requests, writes := f.prism.RequestCount(), f.store.writes
		f.restart()
		f.run(time.Second)
		f.t.Logf("%d requests on a restart with 200", f.prism.RequestCount()-requests)
		f.Expect(f.prism.RequestCount() - requests).To(BeNumerically("<=", 10))

		requests = f.prism.RequestCount()
		f.run(10 * time.Minute)
		f.Expect(f.prism.RequestCount()-requests).To(BeNumerically("<=", 50), "idle for ten minutes")
		f.Expect(f.store.writes).To(Equal(writes), "no write on a restart, or when idle")
	})
}

func TestAnUnreadyMachineCausesNoWritesWhileNothingChanges(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.setLogin("wrong", prismsim.Username, "stale-password")
		f.add("invalid", func(s *spec) { s.Image = byName("none") })
		f.add("rejected", func(s *spec) { s.CredentialsSecret = &infrav1.LocalReference{Name: "wrong"} })
		f.prism.PowerOff(f.adopt("off").UUID)
		f.prism.RemoveVM(f.adopt("gone").UUID)
		f.run(5 * time.Minute)
		writes, events := f.store.writes, len(f.events)
		f.run(time.Hour)
		f.Expect(f.store.writes).To(Equal(writes))
		f.Expect(f.events).To(HaveLen(events))
	})
}

// The role that OpenShift documents can create and delete VMs, and not change them.
func TestARoleThatCannotPowerOnFallsBackOnV3(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	for _, op := range []prismsim.Op{prismsim.PowerOnVM, prismsim.UpdateVM} {
		f.prism.Inject(prismsim.Fault{Op: op, Status: 403, Times: prismsim.Always})
	}
	f.add("a")
	f.await("a", infrav1.ReadyReason, time.Minute)
	f.run(2 * time.Hour)
	f.add("b")
	f.await("b", infrav1.ReadyReason, 6*time.Second)
	f.Expect(f.prism.VMs()).To(HaveLen(2))
}

func TestAMissingPermissionIsNamed(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		restore := f.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, Status: 403, Times: prismsim.Always})
		f.add("a")
		f.Expect(f.await("a", infrav1.PermissionDeniedReason, 0)).To(HavePrefix("create VM: permission denied"))
		restore()
		f.await("a", infrav1.ReadyReason, time.Minute)
	})
}
