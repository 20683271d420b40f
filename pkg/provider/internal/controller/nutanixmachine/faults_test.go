package nutanixmachine

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/test/prismsim"
)

// Each test here is a way in which a Nutanix provider has gone wrong.

func TestRestartsBeforeTheVMIsListedMakeOneVM(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, ListDelay: 10 * time.Minute})
		f.afterEach = func() {
			if f.count(prismsim.CreateVM) > 0 && f.clock.Now().Second() < 2 {
				f.clock.Step(300 * time.Millisecond)
				f.restart()
			}
		}
		f.add("a")
		f.awaitVM("a")
		f.Expect(f.prism.VMs()).To(HaveLen(1))
		f.Expect(f.count(prismsim.CreateVM)).To(Equal(1))
	})
}

func TestALostReplyToCreateMakesOneVM(t *testing.T) {
	for name, fault := range map[string]prismsim.Fault{
		"dropped":              {Drop: true},
		"500 after the effect": {Status: 500, AfterEffect: true},
		"lost on its way in":   {Status: 500, Drop: true},
	} {
		for _, refuse := range []bool{false, true} {
			t.Run(fmt.Sprintf("%s, replays refused %t", name, refuse), func(t *testing.T) {
				inBothDialects(t, func(f *fixture) {
					f.prism.Configure(func(o *prismsim.Options) { o.RefuseReplays = refuse })
					fault := fault
					fault.Op, fault.ListDelay = prismsim.CreateVM, 2*time.Minute
					f.prism.Inject(fault)
					f.add("a")
					vm := f.awaitVM("a")
					f.run(20 * time.Minute)
					f.Expect(f.prism.VMs()).To(ConsistOf(HaveField("UUID", vm.UUID)))
					f.Expect(vm.Boots).To(Equal(1))
				})
			})
		}
	}
}

func TestACrashAtEachWriteMakesOneVM(t *testing.T) {
	for write := range 5 {
		for _, applied := range []bool{false, true} {
			t.Run(fmt.Sprintf("write %d, applied %t", write, applied), func(t *testing.T) {
				inBothDialects(t, func(f *fixture) {
					n, crashed := -1, false
					f.store.intercept = func() (bool, error) {
						if n++; n != write {
							return true, nil
						}
						crashed = true
						f.restart()
						return applied, errCrash
					}
					f.add("a")
					f.awaitVM("a")
					f.Expect(f.prism.VMs()).To(HaveLen(1))
					f.delete("a")
					f.awaitGone("a")
					f.Expect(f.prism.VMs()).To(BeEmpty())
					f.Expect(crashed).To(BeTrue())
				})
			})
		}
	}
}

func TestAStaleCacheAfterARestartMakesOneVM(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.add("a")
		f.store.frozen = true
		f.awaitRequest(prismsim.CreateVM)
		f.reconciler.memories.forget(clientKey("a"))
		f.run(time.Minute)
		f.store.catchUp()
		f.awaitVM("a")
		f.Expect(f.count(prismsim.CreateVM)).To(Equal(1))
	})
}

func TestAFailoverIsReportedAndNothingIsRecreated(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		old := f.adopt("a")
		f.awaitVM("a")
		moved := f.prism.FailOver(old.UUID)
		f.Expect(f.await("a", infrav1.VMNotFoundReason, 3*time.Minute)).To(And(ContainSubstring(old.UUID), ContainSubstring(moved)))

		f.delete("a")
		f.Expect(f.await("a", infrav1.DeletionBlockedReason, time.Minute)).To(ContainSubstring(moved))
		f.run(time.Hour)
		f.Expect(f.prism.Writes()).To(BeEmpty())
		f.prism.RemoveVM(moved)
		f.awaitGone("a")
	})
}

func TestALostProviderIDIsSetAgain(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.add("a")
		id := "nutanix://" + f.awaitVM("a").UUID
		edit(f, "a", func(m *infrav1.NutanixMachine) { m.Spec.ProviderID = "" })
		f.run(time.Second)
		f.Expect(f.machine("a").Spec.ProviderID).To(Equal(id), "from the status")

		edit(f, "a", func(m *clusterv1.Machine) { m.Spec.ProviderID = id })
		edit(f, "a", func(m *infrav1.NutanixMachine) { m.Spec.ProviderID, m.Status = "", infrav1.NutanixMachineStatus{} })
		f.restart()
		f.run(time.Second)
		f.Expect(f.machine("a").Spec.ProviderID).To(Equal(id), "from the Machine")
		f.Expect(f.prism.VMs()).To(HaveLen(1))
	})
}

func TestDeletionInMidCreateLeavesNothing(t *testing.T) {
	for name, fault := range map[string]prismsim.Fault{
		"slow task":                {SlowTask: 20 * time.Minute},
		"slow task, no reply":      {SlowTask: 3 * time.Minute, Drop: true},
		"request never arrived":    {Status: 500, Drop: true},
		"task fails":               {FailTask: "no space"},
		"made, and not yet listed": {Drop: true, ListDelay: 2 * time.Minute},
	} {
		t.Run(name, func(t *testing.T) {
			inBothDialects(t, func(f *fixture) {
				fault := fault
				fault.Op = prismsim.CreateVM
				f.prism.Inject(fault)
				f.add("a")
				f.awaitRequest(prismsim.CreateVM)
				f.delete("a")
				f.restart()
				f.within(30*time.Minute, "a is gone", func() bool { return f.machine("a") == nil })
				f.run(time.Hour)
				f.Expect(f.prism.VMs()).To(BeEmpty())
				f.Expect(f.count(prismsim.CreateVM)).To(Equal(1))
			})
		})
	}
}

func TestADisconnectedElementDoesNotMeanTheVMIsGone(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.add("a")
		f.add("b")
		f.awaitVM("a")
		f.awaitVM("b")
		f.adopt("never-seen")
		f.prism.SetClusterAvailable(f.element.UUID, false)
		f.run(time.Second)
		f.delete("a")
		f.delete("never-seen")
		f.run(time.Hour)
		f.Expect(f.ready("a").Message).To(ContainSubstring("lost touch with Prism Element pe1"))
		f.Expect(f.ready("b").Reason).To(Equal(infrav1.ReadyReason))

		f.prism.SetClusterAvailable(f.element.UUID, true)
		f.awaitGone("never-seen")
		f.awaitGone("a")
		f.Expect(f.prism.VMs()).To(ConsistOf(HaveField("Name", "b")))
	})
}

func TestTooLittleMemoryIsReportedAndTheMachineCanBeDeleted(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.element.MemoryMiB = 4096
		f.prism.AddCluster(f.element)
		f.add("a")
		f.add("b")
		f.Expect(f.await("a", infrav1.VMCreateFailedReason, time.Minute)).To(ContainSubstring("memory"))
		f.run(time.Hour)
		f.Expect(len(f.prism.Writes())).To(BeNumerically("<", 100), "retries back off")
		f.delete("a")
		f.awaitGone("a")

		f.element.MemoryMiB = 65536
		f.prism.AddCluster(f.element)
		f.awaitVM("b")
		f.Expect(f.prism.VMs()).To(ConsistOf(HaveField("Name", "b")))
	})
}

func TestAFailedTaskIsReportedAndRetried(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, FailTask: "the container is full"})
		f.add("a")
		f.Expect(f.await("a", infrav1.VMCreateFailedReason, time.Minute)).To(ContainSubstring("the container is full"))
		f.awaitVM("a")
		f.Expect(f.prism.VMs()).To(HaveLen(1))

		f.prism.Inject(prismsim.Fault{Op: prismsim.DeleteVM, FailTask: "the VM is locked"})
		f.delete("a")
		f.Expect(f.await("a", infrav1.VMDeleteFailedReason, time.Minute)).To(ContainSubstring("the VM is locked"))
		f.awaitGone("a")
		f.Expect(f.prism.VMs()).To(BeEmpty())
	})
}

func TestARefusedCreateCarriesPrismsMessageAndRecovers(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		onContainer := func(s *spec) {
			s.DataDisks = []infrav1.NutanixMachineVMDisk{{DiskSize: s.SystemDiskSize, StorageConfig: &infrav1.NutanixMachineVMStorageConfig{
				StorageContainer: byUUID("00000000-0000-0000-0000-00000000000c"),
			}}}
		}
		f.add("a", onContainer)
		f.within(time.Minute, "Prism's message shows", func() bool {
			matched, _ := ContainSubstring("00000000000c").Match(f.ready("a").Message)
			return matched
		})
		f.prism.AddStorageContainer(prismsim.StorageContainer{UUID: "00000000-0000-0000-0000-00000000000c", Name: "c", ClusterUUID: f.element.UUID})
		f.awaitVM("a")
		f.Expect(f.prism.VMs()).To(HaveLen(1))
	})
}

func TestOnePassingErrorOnAnyCallIsRetriedUnseen(t *testing.T) {
	for _, status := range []int{429, 500, 503} {
		for _, op := range []prismsim.Op{prismsim.ListImages, prismsim.ListClusters, prismsim.ListSubnets, "category", prismsim.ListVMs, prismsim.CreateVM} {
			t.Run(fmt.Sprint(op, status), func(t *testing.T) {
				inBothDialects(t, func(f *fixture) {
					f.prism.Inject(prismsim.Fault{Status: status, Match: func(r prismsim.Request) bool {
						return r.Op == op || op == "category" && (r.Op == prismsim.GetCategory || r.Op == prismsim.ListCategories)
					}})
					f.add("a")
					f.Expect(f.awaitVM("a").Settings.Categories).To(HaveKey(ownedKey))
					f.Expect(f.prism.PendingFaults()).To(BeZero())
					f.Expect(f.prism.VMs()).To(HaveLen(1))
					f.Expect(f.events).NotTo(ContainElement(HavePrefix("Warning")))
				})
			})
		}
	}
}

func TestThrottlingATenthOfRequestsFailsNoMachine(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		n := 0
		f.prism.Chaos(func(prismsim.Request) (fault prismsim.Fault) {
			if n++; n%10 == 3 {
				fault.Status = http.StatusTooManyRequests
			}
			return fault
		})
		for i := range 20 {
			f.add(fmt.Sprint("m", i))
		}
		for i := range 20 {
			f.awaitVM(fmt.Sprint("m", i))
		}
		f.Expect(f.prism.VMs()).To(HaveLen(20))
		f.Expect(f.events).NotTo(ContainElement(HavePrefix("Warning")))
	})
}

func TestRetryAfterHoldsBackEveryMachine(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, Status: 429, RetryAfter: 40 * time.Second})
		f.add("a")
		f.add("b")
		f.awaitRequest(prismsim.CreateVM)
		before := f.prism.RequestCount()
		f.run(39 * time.Second)
		f.Expect(f.prism.RequestCount()).To(Equal(before))
		f.await("b", infrav1.ReadyReason, 10*time.Second)
	})
}

func TestAMissingImageIsReportedAtOnceAndRecovers(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.add("a", func(s *spec) { s.Image = byName("late") })
		f.Expect(f.await("a", infrav1.InvalidSpecReason, 0)).To(Equal(`spec.image: no disk image with name "late" exists in Prism Central`))
		f.prism.AddImage(prismsim.Image{Name: "late"})
		f.await("a", infrav1.ReadyReason, 30*time.Second)
	})
}

func TestVolumeGroupsAreDetachedAndKept(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.add("a")
		vm := f.awaitVM("a")
		f.prism.AttachVolumeGroup(vm.UUID, "pvc-1")
		f.prism.AttachVolumeGroup(vm.UUID, "pvc-2")
		f.delete("a")
		f.awaitGone("a")
		f.Expect(f.prism.VMs()).To(BeEmpty())
		f.Expect(f.prism.VolumeGroups()).To(And(HaveLen(2), HaveEach(HaveField("VMs", BeEmpty()))))
	})
}

func TestAFalse404FailsNothingAndLeaksNothing(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, ListDelay: time.Hour})
		f.add("a")
		f.awaitVM("a")
		f.prism.Inject(prismsim.Fault{Op: prismsim.GetVM, Status: 404, Times: 3})
		f.run(5 * time.Minute)
		f.Expect(f.prism.PendingFaults()).To(BeZero())
		f.Expect(f.events).NotTo(ContainElement(HavePrefix("Warning")))

		f.prism.Inject(prismsim.Fault{Op: prismsim.GetVM, Status: 404, Times: 3})
		f.delete("a")
		f.awaitGone("a")
		f.Expect(f.prism.VMs()).To(BeEmpty())
	})
}

func TestAGatewaysErrorPageNeverMeansGone(t *testing.T) {
	for _, status := range []int{404, 502, 200} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			inBothDialects(t, func(f *fixture) {
				f.adopt("a")
				f.adopt("b")
				f.awaitVM("b")
				restore := f.prism.Inject(prismsim.Fault{Status: status, Body: []byte("<html>no route</html>"), Times: prismsim.Always})
				f.delete("a")
				f.run(time.Hour)
				f.Expect(f.ready("a").Reason).To(Equal(infrav1.UnreachableReason))
				f.Expect(f.ready("b").Reason).To(Equal(infrav1.ReadyReason))
				f.Expect(f.condition("b", infrav1.PrismCentralAvailableCondition).Reason).To(Equal(infrav1.UnreachableReason))
				restore()
				f.awaitGone("a")
				f.Expect(f.prism.VMs()).To(ConsistOf(HaveField("Name", "b")))
			})
		})
	}
}

func TestNamesakesAreNeitherAdoptedNorDeleted(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		others := []prismsim.VM{f.foreign("worker-1"), f.foreign("worker-10")}
		f.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, Status: 500, Drop: true})
		f.add("worker-1")
		vm := f.awaitVM("worker-1")
		f.Expect(vm.UUID).NotTo(BeElementOf(others[0].UUID, others[1].UUID))

		f.prism.RemoveVM(vm.UUID)
		f.delete("worker-1")
		f.awaitGone("worker-1")
		f.Expect(f.prism.VMs()).To(Equal(others))
	})
}

func TestMachinesShareOneSession(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, ExpireSession: true})
		for i := range 20 {
			f.add(fmt.Sprint("m", i))
		}
		for i := range 20 {
			f.Expect(f.awaitVM(fmt.Sprint("m", i)).UserData).To(ContainSubstring("/config/worker"), "the whole body is sent again")
		}
		f.Expect(f.prism.Logins()).To(BeNumerically("<=", 3), "detection, the first session, and its successor")
		f.Expect(f.prism.FailedLogins()).To(BeZero())
	})
}

func TestAWrongPasswordDoesNotLockTheAccount(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.setLogin("credentials", prismsim.Username, "stale-password")
		for i := range 20 {
			f.add(fmt.Sprint("m", i))
		}
		f.run(2 * time.Hour)
		f.Expect(f.ready("m7").Reason).To(Equal(infrav1.CredentialsRejectedReason))
		var failures []time.Time
		for _, r := range f.prism.Requests() {
			if r.Status == http.StatusUnauthorized {
				failures = append(failures, r.Time)
			}
		}
		f.Expect(len(failures)).To(BeNumerically(">", 3), "it keeps trying")
		for i := range failures[3:] {
			f.Expect(failures[i+3].Sub(failures[i])).To(BeNumerically(">", 15*time.Minute))
		}

		f.setLogin("credentials", prismsim.Username, prismsim.Password)
		f.await("m7", infrav1.VMCreatingReason, 0)
	})
}

func TestADialectChangeInMidTaskIsHarmless(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, SlowTask: time.Minute})
		f.add("a")
		f.awaitRequest(prismsim.CreateVM)
		f.prism.Configure(func(o *prismsim.Options) {
			o.API = map[prismsim.API]prismsim.API{prismsim.V3: prismsim.V4, prismsim.V4: prismsim.V3}[f.api]
		})
		f.awaitVM("a")
		f.run(time.Hour)
		f.Expect(f.prism.VMs()).To(HaveLen(1))

		f.delete("a")
		f.awaitRequest(prismsim.DeleteVM)
		f.prism.Configure(func(o *prismsim.Options) { o.API = f.api })
		f.awaitGone("a")
		f.Expect(f.prism.VMs()).To(BeEmpty())
	})
}

func TestAVMThatStaysBusyIsReported(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.adopt("a")
		f.awaitVM("a")
		f.prism.Inject(prismsim.Fault{Op: prismsim.DeleteVM, Status: 409, Times: prismsim.Always})
		f.delete("a")
		f.Expect(f.await("a", infrav1.UnreachableReason, 3*time.Minute)).To(ContainSubstring("delete VM: conflict"))
	})
}
