package nutanixmachine

import (
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/test/prismsim"
)

// changeToV3 has v4 deny a call of another machine's, which moves the whole account.
func (f *fixture) changeToV3() {
	f.t.Helper()
	vm := f.adopt("denied")
	f.awaitVM("denied")
	f.prism.Inject(prismsim.Fault{Op: prismsim.DeleteVM, Status: http.StatusForbidden, Match: func(r prismsim.Request) bool { return r.Target == vm.UUID }})
	f.delete("denied")
	f.awaitGone("denied")
	f.Expect(f.dialectsOf(prismsim.DeleteVM)).To(HaveExactElements(prismsim.V4, prismsim.V3))
}

func TestASlowCreateIsFollowedAcrossAChangeOfDialect(t *testing.T) {
	for name, change := range map[string]func(*fixture){
		"v4 denies a call": (*fixture).changeToV3,
		"and then fails for a time": func(f *fixture) {
			f.changeToV3()
			until := f.clock.Now().Add(10 * time.Minute)
			f.prism.Inject(prismsim.Fault{Status: http.StatusServiceUnavailable, Match: func(r prismsim.Request) bool {
				return r.API == prismsim.V4 && f.clock.Now().Before(until)
			}})
		},
		"v3 is forced": func(f *fixture) {
			edit(f, "demo", func(c *infrav1.NutanixCluster) { c.Spec.PrismCentral.API = infrav1.PrismAPIV3 })
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := onRelease(t, prismsim.PC7_6)
			f.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, SlowTask: 15 * time.Minute, Times: 2})
			for _, name := range []string{"kept", "deleted"} {
				f.add(name)
				f.awaitRequest(prismsim.CreateVM)
			}
			change(f)
			f.delete("deleted")
			f.run(20 * time.Minute)
			f.Expect(f.vmNames()).To(ConsistOf("kept"))
			f.Expect(f.count(prismsim.CreateVM)).To(Equal(2))
			f.Expect(f.machine("deleted")).To(BeNil())
			f.awaitVM("kept")
		})
	}
}

func TestALostDownloadIsNotRepeatedInTheOtherDialect(t *testing.T) {
	f := onRelease(t, prismsim.PC7_6)
	withoutPrerequisites(f)
	f.prism.Inject(prismsim.Fault{Op: prismsim.CreateImage, SlowTask: 10 * time.Minute, Drop: true})
	f.add("a")
	f.awaitRequest(prismsim.CreateImage)
	f.prism.Inject(prismsim.Fault{Op: prismsim.CreateImage, Status: http.StatusForbidden})
	f.run(15 * time.Minute)
	f.Expect(f.prism.Images()).To(HaveLen(1))
	f.Expect(f.dialectsOf(prismsim.CreateVM)).To(ConsistOf(prismsim.V3))
}

func TestAFalseNotFoundOfItsTaskRepeatsNoDownload(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		withoutPrerequisites(f)
		f.prism.Inject(prismsim.Fault{Op: prismsim.CreateImage, SlowTask: 10 * time.Minute})
		f.add("a")
		f.awaitRequest(prismsim.CreateImage)
		for range 2 {
			f.prism.Inject(prismsim.Fault{Op: prismsim.ListTasks, Status: http.StatusNotFound, Times: prismsim.Always})
			f.prism.Inject(prismsim.Fault{Op: prismsim.GetTask, Status: http.StatusNotFound, Times: prismsim.Always})
			f.awaitRequest(prismsim.GetTask)
			f.prism.ClearFaults()
			f.run(6 * time.Minute)
		}
		f.awaitVM("a")
		f.Expect(f.prism.Images()).To(HaveLen(1))
	})
}

func TestADownloadWhoseTaskIsGoneForGoodIsRepeated(t *testing.T) {
	f := onRelease(t, prismsim.PC2024_3)
	withoutPrerequisites(f)
	f.prism.Inject(prismsim.Fault{Op: prismsim.CreateImage, FailTask: "no"})
	f.prism.Inject(prismsim.Fault{Op: prismsim.GetTask, Status: http.StatusNotFound, Times: prismsim.Always})
	f.add("a")
	f.awaitVM("a")
	f.Expect(f.count(prismsim.CreateImage)).To(Equal(2))
}
