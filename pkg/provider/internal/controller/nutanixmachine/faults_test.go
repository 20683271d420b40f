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
	inBothDialects(t, func(w *world) {
		w.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, ListDelay: 10 * time.Minute})
		w.afterEach = func() {
			if w.count(prismsim.CreateVM) > 0 && w.clock.Now().Second() < 2 {
				w.clock.Step(300 * time.Millisecond)
				w.restart()
			}
		}
		w.add("a")
		w.awaitVM("a")
		w.Expect(w.prism.VMs()).To(HaveLen(1))
		w.Expect(w.count(prismsim.CreateVM)).To(Equal(1))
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
				inBothDialects(t, func(w *world) {
					w.prism.Configure(func(o *prismsim.Options) { o.RefuseReplays = refuse })
					fault := fault
					fault.Op, fault.ListDelay = prismsim.CreateVM, 2*time.Minute
					w.prism.Inject(fault)
					w.add("a")
					vm := w.awaitVM("a")
					w.run(20 * time.Minute)
					w.Expect(w.prism.VMs()).To(ConsistOf(HaveField("UUID", vm.UUID)))
					w.Expect(vm.Boots).To(Equal(1))
				})
			})
		}
	}
}

func TestACrashAtEachWriteMakesOneVM(t *testing.T) {
	for write := range 6 {
		for _, applied := range []bool{false, true} {
			t.Run(fmt.Sprintf("write %d, applied %t", write, applied), func(t *testing.T) {
				inBothDialects(t, func(w *world) {
					n, crashed := -1, false
					w.store.intercept = func() (bool, error) {
						if n++; n != write {
							return true, nil
						}
						crashed = true
						w.restart()
						return applied, errCrash
					}
					w.add("a")
					w.awaitVM("a")
					w.Expect(w.prism.VMs()).To(HaveLen(1))
					w.delete("a")
					w.awaitGone("a")
					w.Expect(w.prism.VMs()).To(BeEmpty())
					w.Expect(crashed).To(BeTrue())
				})
			})
		}
	}
}

func TestAStaleCacheAfterARestartMakesOneVM(t *testing.T) {
	inBothDialects(t, func(w *world) {
		w.add("a")
		w.store.frozen = true
		w.awaitRequest(prismsim.CreateVM)
		w.reconciler.memories.forget(clientKey("a"))
		w.run(time.Minute)
		w.store.catchUp()
		w.awaitVM("a")
		w.Expect(w.count(prismsim.CreateVM)).To(Equal(1))
	})
}

func TestAFailoverIsReportedAndNothingIsRecreated(t *testing.T) {
	inBothDialects(t, func(w *world) {
		old := w.adopt("a")
		w.awaitVM("a")
		moved := w.prism.FailOver(old.UUID)
		w.Expect(w.await("a", infrav1.VMNotFoundReason, 3*time.Minute)).To(And(ContainSubstring(old.UUID), ContainSubstring(moved)))

		w.delete("a")
		w.Expect(w.await("a", infrav1.DeletionBlockedReason, time.Minute)).To(ContainSubstring(moved))
		w.run(time.Hour)
		w.Expect(w.prism.Writes()).To(BeEmpty())
		w.prism.RemoveVM(moved)
		w.awaitGone("a")
	})
}

func TestALostProviderIDIsSetAgain(t *testing.T) {
	inBothDialects(t, func(w *world) {
		w.add("a")
		id := "nutanix://" + w.awaitVM("a").UUID
		edit(w, "a", func(m *infrav1.NutanixMachine) { m.Spec.ProviderID = "" })
		w.run(time.Second)
		w.Expect(w.machine("a").Spec.ProviderID).To(Equal(id), "from the status")

		edit(w, "a", func(m *clusterv1.Machine) { m.Spec.ProviderID = id })
		edit(w, "a", func(m *infrav1.NutanixMachine) { m.Spec.ProviderID, m.Status = "", infrav1.NutanixMachineStatus{} })
		w.restart()
		w.run(time.Second)
		w.Expect(w.machine("a").Spec.ProviderID).To(Equal(id), "from the Machine")
		w.Expect(w.prism.VMs()).To(HaveLen(1))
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
			inBothDialects(t, func(w *world) {
				fault := fault
				fault.Op = prismsim.CreateVM
				w.prism.Inject(fault)
				w.add("a")
				w.awaitRequest(prismsim.CreateVM)
				w.delete("a")
				w.restart()
				w.within(30*time.Minute, "a is gone", func() bool { return w.machine("a") == nil })
				w.run(time.Hour)
				w.Expect(w.prism.VMs()).To(BeEmpty())
				w.Expect(w.count(prismsim.CreateVM)).To(Equal(1))
			})
		})
	}
}

func TestADisconnectedElementDoesNotMeanTheVMIsGone(t *testing.T) {
	inBothDialects(t, func(w *world) {
		w.add("a")
		w.add("b")
		w.awaitVM("a")
		w.awaitVM("b")
		w.adopt("never-seen")
		w.prism.SetClusterAvailable(w.element.UUID, false)
		w.run(time.Second)
		w.delete("a")
		w.delete("never-seen")
		w.run(time.Hour)
		w.Expect(w.ready("a").Message).To(ContainSubstring("lost touch with Prism Element pe1"))
		w.Expect(w.ready("b").Reason).To(Equal(infrav1.ReadyReason))

		w.prism.SetClusterAvailable(w.element.UUID, true)
		w.awaitGone("never-seen")
		w.awaitGone("a")
		w.Expect(w.prism.VMs()).To(ConsistOf(HaveField("Name", "b")))
	})
}

func TestTooLittleMemoryIsReportedAndTheMachineCanBeDeleted(t *testing.T) {
	inBothDialects(t, func(w *world) {
		w.element.MemoryMiB = 4096
		w.prism.AddCluster(w.element)
		w.add("a")
		w.add("b")
		w.Expect(w.await("a", infrav1.VMCreateFailedReason, time.Minute)).To(ContainSubstring("memory"))
		w.run(time.Hour)
		w.Expect(len(w.prism.Writes())).To(BeNumerically("<", 100), "retries back off")
		w.delete("a")
		w.awaitGone("a")

		w.element.MemoryMiB = 65536
		w.prism.AddCluster(w.element)
		w.awaitVM("b")
		w.Expect(w.prism.VMs()).To(ConsistOf(HaveField("Name", "b")))
	})
}

func TestAFailedTaskIsReportedAndRetried(t *testing.T) {
	inBothDialects(t, func(w *world) {
		w.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, FailTask: "the container is full"})
		w.add("a")
		w.Expect(w.await("a", infrav1.VMCreateFailedReason, time.Minute)).To(ContainSubstring("the container is full"))
		w.awaitVM("a")
		w.Expect(w.prism.VMs()).To(HaveLen(1))

		w.prism.Inject(prismsim.Fault{Op: prismsim.DeleteVM, FailTask: "the VM is locked"})
		w.delete("a")
		w.Expect(w.await("a", infrav1.VMDeleteFailedReason, time.Minute)).To(ContainSubstring("the VM is locked"))
		w.awaitGone("a")
		w.Expect(w.prism.VMs()).To(BeEmpty())
	})
}

func TestARefusedCreateCarriesPrismsMessageAndRecovers(t *testing.T) {
	inBothDialects(t, func(w *world) {
		onContainer := func(s *spec) {
			s.DataDisks = []infrav1.NutanixMachineVMDisk{{DiskSize: s.SystemDiskSize, StorageConfig: &infrav1.NutanixMachineVMStorageConfig{
				StorageContainer: byUUID("00000000-0000-0000-0000-00000000000c"),
			}}}
		}
		w.add("a", onContainer)
		w.within(time.Minute, "Prism's message shows", func() bool {
			matched, _ := ContainSubstring("00000000000c").Match(w.ready("a").Message)
			return matched
		})
		w.prism.AddStorageContainer(prismsim.StorageContainer{UUID: "00000000-0000-0000-0000-00000000000c", Name: "c", ClusterUUID: w.element.UUID})
		w.awaitVM("a")
		w.Expect(w.prism.VMs()).To(HaveLen(1))
	})
}

func TestOnePassingErrorOnAnyCallIsRetriedUnseen(t *testing.T) {
	for _, status := range []int{429, 500, 503} {
		for _, op := range []prismsim.Op{prismsim.ListImages, prismsim.ListClusters, prismsim.ListSubnets, "category", prismsim.ListVMs, prismsim.CreateVM} {
			t.Run(fmt.Sprint(op, status), func(t *testing.T) {
				inBothDialects(t, func(w *world) {
					w.prism.Inject(prismsim.Fault{Status: status, Match: func(r prismsim.Request) bool {
						return r.Op == op || op == "category" && (r.Op == prismsim.GetCategory || r.Op == prismsim.ListCategories)
					}})
					w.add("a")
					w.Expect(w.awaitVM("a").Settings.Categories).To(HaveKey(ownedKey))
					w.Expect(w.prism.PendingFaults()).To(BeZero())
					w.Expect(w.prism.VMs()).To(HaveLen(1))
					w.Expect(w.events).NotTo(ContainElement(HavePrefix("Warning")))
				})
			})
		}
	}
}

func TestThrottlingATenthOfRequestsFailsNoMachine(t *testing.T) {
	inBothDialects(t, func(w *world) {
		n := 0
		w.prism.Chaos(func(prismsim.Request) (f prismsim.Fault) {
			if n++; n%10 == 3 {
				f.Status = http.StatusTooManyRequests
			}
			return f
		})
		for i := range 20 {
			w.add(fmt.Sprint("m", i))
		}
		for i := range 20 {
			w.awaitVM(fmt.Sprint("m", i))
		}
		w.Expect(w.prism.VMs()).To(HaveLen(20))
		w.Expect(w.events).NotTo(ContainElement(HavePrefix("Warning")))
	})
}

func TestRetryAfterHoldsBackEveryMachine(t *testing.T) {
	inBothDialects(t, func(w *world) {
		w.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, Status: 429, RetryAfter: 40 * time.Second})
		w.add("a")
		w.add("b")
		w.awaitRequest(prismsim.CreateVM)
		before := w.prism.RequestCount()
		w.run(39 * time.Second)
		w.Expect(w.prism.RequestCount()).To(Equal(before))
		w.await("b", infrav1.ReadyReason, 10*time.Second)
	})
}

func TestAMissingImageIsReportedAtOnceAndRecovers(t *testing.T) {
	inBothDialects(t, func(w *world) {
		w.add("a", func(s *spec) { s.Image = byName("late") })
		w.Expect(w.await("a", infrav1.InvalidSpecReason, 0)).To(Equal(`spec.image: no disk image with name "late" exists in Prism Central`))
		w.prism.AddImage(prismsim.Image{Name: "late"})
		w.await("a", infrav1.ReadyReason, 30*time.Second)
	})
}

func TestVolumeGroupsAreDetachedAndKept(t *testing.T) {
	inBothDialects(t, func(w *world) {
		w.add("a")
		vm := w.awaitVM("a")
		w.prism.AttachVolumeGroup(vm.UUID, "pvc-1")
		w.prism.AttachVolumeGroup(vm.UUID, "pvc-2")
		w.delete("a")
		w.awaitGone("a")
		w.Expect(w.prism.VMs()).To(BeEmpty())
		w.Expect(w.prism.VolumeGroups()).To(And(HaveLen(2), HaveEach(HaveField("VMs", BeEmpty()))))
	})
}

func TestAFalse404FailsNothingAndLeaksNothing(t *testing.T) {
	inBothDialects(t, func(w *world) {
		w.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, ListDelay: time.Hour})
		w.add("a")
		w.awaitVM("a")
		w.prism.Inject(prismsim.Fault{Op: prismsim.GetVM, Status: 404, Times: 3})
		w.run(5 * time.Minute)
		w.Expect(w.prism.PendingFaults()).To(BeZero())
		w.Expect(w.events).NotTo(ContainElement(HavePrefix("Warning")))

		w.prism.Inject(prismsim.Fault{Op: prismsim.GetVM, Status: 404, Times: 3})
		w.delete("a")
		w.awaitGone("a")
		w.Expect(w.prism.VMs()).To(BeEmpty())
	})
}

func TestAGatewaysErrorPageNeverMeansGone(t *testing.T) {
	for _, status := range []int{404, 502, 200} {
		t.Run(fmt.Sprint(status), func(t *testing.T) {
			inBothDialects(t, func(w *world) {
				w.adopt("a")
				w.adopt("b")
				w.awaitVM("b")
				restore := w.prism.Inject(prismsim.Fault{Status: status, Body: []byte("<html>no route</html>"), Times: prismsim.Always})
				w.delete("a")
				w.run(time.Hour)
				w.Expect(w.ready("a").Reason).To(Equal(infrav1.UnreachableReason))
				w.Expect(w.ready("b").Reason).To(Equal(infrav1.ReadyReason))
				w.Expect(w.condition("b", infrav1.PrismCentralAvailableCondition).Reason).To(Equal(infrav1.UnreachableReason))
				restore()
				w.awaitGone("a")
				w.Expect(w.prism.VMs()).To(ConsistOf(HaveField("Name", "b")))
			})
		})
	}
}

func TestNamesakesAreNeitherAdoptedNorDeleted(t *testing.T) {
	inBothDialects(t, func(w *world) {
		others := []prismsim.VM{w.foreign("worker-1"), w.foreign("worker-10")}
		w.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, Status: 500, Drop: true})
		w.add("worker-1")
		vm := w.awaitVM("worker-1")
		w.Expect(vm.UUID).NotTo(BeElementOf(others[0].UUID, others[1].UUID))

		w.prism.RemoveVM(vm.UUID)
		w.delete("worker-1")
		w.awaitGone("worker-1")
		w.Expect(w.prism.VMs()).To(Equal(others))
	})
}

func TestMachinesShareOneSession(t *testing.T) {
	inBothDialects(t, func(w *world) {
		w.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, ExpireSession: true})
		for i := range 20 {
			w.add(fmt.Sprint("m", i))
		}
		for i := range 20 {
			w.Expect(w.awaitVM(fmt.Sprint("m", i)).UserData).To(ContainSubstring("/config/worker"), "the whole body is sent again")
		}
		w.Expect(w.prism.Logins()).To(BeNumerically("<=", 3), "detection, the first session, and its successor")
		w.Expect(w.prism.FailedLogins()).To(BeZero())
	})
}

func TestAWrongPasswordDoesNotLockTheAccount(t *testing.T) {
	inBothDialects(t, func(w *world) {
		w.setLogin("credentials", prismsim.Username, "stale-password")
		for i := range 20 {
			w.add(fmt.Sprint("m", i))
		}
		w.run(2 * time.Hour)
		w.Expect(w.ready("m7").Reason).To(Equal(infrav1.CredentialsRejectedReason))
		var failures []time.Time
		for _, r := range w.prism.Requests() {
			if r.Status == http.StatusUnauthorized {
				failures = append(failures, r.Time)
			}
		}
		w.Expect(len(failures)).To(BeNumerically(">", 3), "it keeps trying")
		for i := range failures[3:] {
			w.Expect(failures[i+3].Sub(failures[i])).To(BeNumerically(">", 15*time.Minute))
		}

		w.setLogin("credentials", prismsim.Username, prismsim.Password)
		w.await("m7", infrav1.VMCreatingReason, 0)
	})
}

func TestADialectChangeInMidTaskIsHarmless(t *testing.T) {
	inBothDialects(t, func(w *world) {
		w.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, SlowTask: time.Minute})
		w.add("a")
		w.awaitRequest(prismsim.CreateVM)
		w.prism.Configure(func(o *prismsim.Options) {
			o.API = map[prismsim.API]prismsim.API{prismsim.V3: prismsim.V4, prismsim.V4: prismsim.V3}[w.api]
		})
		w.awaitVM("a")
		w.run(time.Hour)
		w.Expect(w.prism.VMs()).To(HaveLen(1))

		w.delete("a")
		w.awaitRequest(prismsim.DeleteVM)
		w.prism.Configure(func(o *prismsim.Options) { o.API = w.api })
		w.awaitGone("a")
		w.Expect(w.prism.VMs()).To(BeEmpty())
	})
}

func TestAVMThatStaysBusyIsReported(t *testing.T) {
	inBothDialects(t, func(w *world) {
		w.adopt("a")
		w.awaitVM("a")
		w.prism.Inject(prismsim.Fault{Op: prismsim.DeleteVM, Status: 409, Times: prismsim.Always})
		w.delete("a")
		w.Expect(w.await("a", infrav1.UnreachableReason, 3*time.Minute)).To(ContainSubstring("delete VM: conflict"))
	})
}
