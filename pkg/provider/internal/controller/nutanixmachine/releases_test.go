package nutanixmachine

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/test/prismsim"
)

// onRelease returns a fixture whose Prism is that release, at the smallest size.
func onRelease(t *testing.T, release prismsim.Release) *fixture {
	f := newFixture(t, prismsim.Both)
	f.prism.Configure(func(o *prismsim.Options) { o.Release, o.Size = release, prismsim.XSmall })
	return f
}

func onEveryRelease(t *testing.T, story func(f *fixture, release prismsim.Release)) {
	t.Parallel()
	for _, release := range prismsim.Releases {
		t.Run(string(release), func(t *testing.T) { story(onRelease(t, release), release) })
	}
}

// servable lists the choices of dialect under which a release can make a worker.
func servable(release prismsim.Release) []prismsim.API {
	if release == prismsim.PC2024_3 || release == prismsim.PC7_3 {
		return []prismsim.API{prismsim.V3, prismsim.Both}
	}
	return []prismsim.API{prismsim.V3, prismsim.V4, prismsim.Both}
}

func (f *fixture) requestsWhere(match func(prismsim.Request) bool) []prismsim.Request {
	return slices.DeleteFunc(f.prism.Requests(), func(r prismsim.Request) bool { return !match(r) })
}

// dialectsOf returns the dialect of each request for an operation.
func (f *fixture) dialectsOf(op prismsim.Op) (apis []prismsim.API) {
	for _, r := range f.requestsWhere(func(r prismsim.Request) bool { return r.Op == op }) {
		apis = append(apis, r.API)
	}
	return apis
}

func (f *fixture) refusals() []prismsim.Request {
	return f.requestsWhere(func(r prismsim.Request) bool { return r.Status == http.StatusTooManyRequests })
}

func (f *fixture) expectNoWarning() {
	f.t.Helper()
	f.Expect(f.events).NotTo(ContainElement(HavePrefix("Warning")))
}

func numbered(n int) (names []string) {
	for i := range n {
		names = append(names, fmt.Sprint("worker-", i))
	}
	return names
}

func TestTwentyFiveMachinesStayWithinTheSmallestLimits(t *testing.T) {
	onEveryRelease(t, func(f *fixture, _ prismsim.Release) {
		// The fixture's provider has no overall limit, and the real one has this by default.
		f.requestsPerSecond = 25
		f.restart()
		start, names := f.clock.Now(), numbered(25)
		for _, name := range names {
			f.add(name)
		}
		for _, name := range names {
			f.awaitVM(name)
		}
		made := f.clock.Now()
		for _, name := range names {
			f.delete(name)
		}
		for _, name := range names {
			f.awaitGone(name)
		}
		f.t.Logf("made in %s, deleted in %s, %d of %d requests refused", made.Sub(start), f.clock.Since(made), len(f.refusals()), f.prism.RequestCount())
		f.Expect(f.prism.VMs()).To(BeEmpty())
		f.Expect(f.count(prismsim.CreateVM)).To(Equal(len(names)))
		f.Expect(100 * len(f.refusals())).To(BeNumerically("<", f.prism.RequestCount()))
		f.expectNoWarning()
	})
}

func TestAFailoverOrphansNoVM(t *testing.T) {
	onEveryRelease(t, func(f *fixture, _ prismsim.Release) {
		f.add("made")
		f.adopt("adopted")
		moved := map[string]string{}
		for _, name := range []string{"made", "adopted"} {
			moved[name] = f.prism.FailOver(f.awaitVM(name).UUID)
		}
		writes := len(f.prism.Writes())
		f.restart()
		for name, uuid := range moved {
			f.Expect(f.await(name, infrav1.VMNotFoundReason, 3*time.Minute)).To(ContainSubstring(uuid))
			f.delete(name)
		}
		f.restart()
		f.run(time.Hour)
		f.Expect(f.prism.Writes()).To(HaveLen(writes))
		for name, uuid := range moved {
			f.Expect(f.ready(name)).To(And(HaveField("Reason", infrav1.DeletionBlockedReason), HaveField("Message", ContainSubstring(uuid))))
			f.prism.RemoveVM(uuid)
			f.awaitGone(name)
		}
	})
}

func TestAFailoverThatLeavesTheOldVMBehindOrphansNothing(t *testing.T) {
	onEveryRelease(t, func(f *fixture, _ prismsim.Release) {
		f.add("a")
		old := f.awaitVM("a")
		moved := f.prism.FailOver(old.UUID)
		f.prism.AddVM(prismsim.VM{UUID: old.UUID, Name: old.Name, Description: old.Description, Settings: old.Settings})
		f.prism.PowerOff(old.UUID)
		f.delete("a")
		f.Expect(f.await("a", infrav1.DeletionBlockedReason, time.Minute)).To(ContainSubstring(moved))
		f.Expect(f.prism.VMs()).To(ConsistOf(HaveField("UUID", moved)))
		f.prism.RemoveVM(moved)
		f.awaitGone("a")
	})
}

func TestAFailoverOfARenamedVMOrphansNothing(t *testing.T) {
	f := onRelease(t, prismsim.PC7_5)
	vm := f.foreign("renamed by an admin")
	f.add("a", func(s *spec) { s.ProviderID = "nutanix://" + vm.UUID })
	moved := f.prism.FailOver(f.awaitVM("a").UUID)
	f.delete("a")
	f.Expect(f.await("a", infrav1.DeletionBlockedReason, time.Minute)).To(ContainSubstring(moved))
}

func TestTheProviderIDAttributeIsSetWhereItIsServed(t *testing.T) {
	onEveryRelease(t, func(f *fixture, release prismsim.Release) {
		var atPowerOn []string
		f.prism.OnChange(func(e prismsim.Event) {
			if e.Type == prismsim.VMPoweredOn {
				atPowerOn = e.VM.CustomAttributes
			}
		})
		f.add("a")
		if vm := f.awaitVM("a"); release == prismsim.PC7_5 || release == prismsim.PC7_6 {
			f.Expect(atPowerOn).To(ConsistOf("providerid:" + vm.UUID))
		} else {
			f.Expect(f.count(prismsim.UpdateVM)).To(BeZero())
		}
		f.expectNoWarning()
	})
}

func TestTheAttributeNeverHoldsAMachineBack(t *testing.T) {
	for name, fault := range map[string]prismsim.Fault{
		"denied": {Status: 403}, "refused": {Status: 400}, "its task fails": {FailTask: "no"},
		"always stale": {StaleETag: true}, "always 500": {Status: 500},
	} {
		t.Run(name, func(t *testing.T) {
			f := onRelease(t, prismsim.PC7_6)
			fault.Op, fault.Times = prismsim.UpdateVM, prismsim.Always
			f.prism.Inject(fault)
			f.add("a")
			f.awaitVM("a")
			f.Expect(f.events).To(ContainElement(HavePrefix("Warning VMDiffers the VM has no providerid attribute")))
			f.Expect(f.dialectsOf(prismsim.PowerOnVM)).To(ConsistOf(prismsim.V4))
		})
	}
}

func TestAutoChoosesByElement(t *testing.T) {
	f := onRelease(t, prismsim.PC7_5)
	old := f.prism.AddCluster(prismsim.Cluster{Name: "old", Version: "7.3.1.2"})
	f.prism.AddSubnet(prismsim.Subnet{Name: "net", ClusterUUID: old.UUID})
	onOld := func(s *spec) { s.Cluster = *byName("old") }
	f.add("ignition", onOld)
	f.awaitVM("ignition")
	f.add("elsewhere")
	f.awaitVM("elsewhere")
	f.setSecret("user-data", "userData", "#cloud-config\n")
	f.add("cloud-config", onOld)
	f.awaitVM("cloud-config")
	f.Expect(f.dialectsOf(prismsim.CreateVM)).To(HaveExactElements(prismsim.V3, prismsim.V4, prismsim.V4))
	f.expectNoWarning()
}

func TestAnElementThatPredatesV4(t *testing.T) {
	for _, api := range []infrav1.PrismAPI{infrav1.PrismAPIAuto, infrav1.PrismAPIV4} {
		t.Run(string(api), func(t *testing.T) {
			f := onRelease(t, prismsim.PC7_3)
			f.element.Version = "6.5.6"
			f.prism.AddCluster(f.element)
			edit(f, "demo", func(c *infrav1.NutanixCluster) { c.Spec.PrismCentral.API = api })
			f.adopt("adopted")
			f.run(time.Second)
			f.delete("adopted")
			f.add("new")
			f.run(10 * time.Minute)
			if api == infrav1.PrismAPIAuto {
				f.Expect(f.vmNames()).To(ConsistOf("new"))
				f.expectNoWarning()
				return
			}
			f.Expect([]string{f.ready("adopted").Message, f.ready("new").Message}).To(HaveEach(ContainSubstring("AOS 6.5.6")))
			f.Expect(f.prism.Writes()).To(BeEmpty())
		})
	}
}

func TestAutoFallsBackWhenV4KeepsFailingToCreate(t *testing.T) {
	for name, fault := range map[string]prismsim.Fault{"task": {FailTask: "no"}, "request": {Status: 400}} {
		t.Run(name, func(t *testing.T) {
			f := onRelease(t, prismsim.PC7_6)
			fault.Op, fault.Times, fault.Match = prismsim.CreateVM, prismsim.Always, func(r prismsim.Request) bool { return r.API == prismsim.V4 }
			restore := f.prism.Inject(fault)
			for _, name := range []string{"a", "b"} {
				f.add(name)
				f.awaitVM(name)
			}
			restore()
			f.run(time.Hour)
			f.add("c")
			f.awaitVM("c")
			f.Expect(f.dialectsOf(prismsim.CreateVM)).To(HaveExactElements(prismsim.V4, prismsim.V4, prismsim.V3, prismsim.V3, prismsim.V4))
			f.Expect(f.prism.VMs()).To(HaveLen(3))
		})
	}
}

func TestMachinesWhoseVMsAreGoneShareTheirSearch(t *testing.T) {
	f := onRelease(t, prismsim.PC7_6)
	names := numbered(50)
	for _, name := range names {
		f.adopt(name)
	}
	f.run(time.Minute)
	for _, name := range names {
		f.prism.RemoveVM(f.awaitVM(name).UUID)
		f.delete(name)
	}
	lists := f.count(prismsim.ListVMs)
	f.add("new")
	f.await("new", infrav1.ReadyReason, 30*time.Second)
	for _, name := range names {
		f.awaitGone(name)
	}
	f.Expect(f.count(prismsim.ListVMs) - lists).To(BeNumerically("<", len(names)))
	f.expectNoWarning()
}

func TestALowLimitOfOurOwnStarvesNothing(t *testing.T) {
	onEveryRelease(t, func(f *fixture, _ prismsim.Release) {
		f.requestsPerSecond = 0.4
		f.restart()
		f.add("a")
		f.awaitVM("a")
		f.delete("a")
		f.awaitGone("a")
		f.Expect(f.prism.VMs()).To(BeEmpty())
	})
}
