package prismcheck

import (
	"context"
	"net/http"
	"slices"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/test/prismsim"
)

func onEachAPI(t *testing.T, story func(*testing.T, prism.Version)) {
	for _, api := range onEach {
		t.Run(string(api), func(t *testing.T) { story(t, api) })
	}
}

// own returns the check's VM, once Prism has made it.
func (f *fixture) own() (prismsim.VM, bool) {
	vms := f.prism.VMs()
	i := slices.IndexFunc(vms, func(vm prismsim.VM) bool { return vm.CreatedBy != "" && vm.State == prism.StateComplete })
	if i < 0 {
		return prismsim.VM{}, false
	}
	return vms[i], true
}

func TestAnInterruptAfterAnyRequestLeavesNoVM(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api prism.Version) {
		// Repeats make VMs here, so that there is the most to lose track of.
		start := func() *fixture {
			f := newFixture(t, prismsim.PC7_6, api)
			f.prism.Break(prismsim.RepeatsMakeVMs)
			return f
		}
		whole := start()
		whole.Expect(whole.runCleanly().Deleted).To(Equal(2))
		for n := 2; n <= whole.prism.RequestCount(); n++ {
			f := start()
			ctx, interrupt := context.WithCancel(f.ctx)
			creates := 0
			f.ctx, f.afterRequest = ctx, func() {
				if f.prism.RequestCount() == n {
					creates = f.count(prismsim.CreateVM)
					interrupt()
				}
			}
			report := f.run()
			interrupt()
			f.Expect(report.Unfinished).To(ConsistOf("It was interrupted."), "after request %d", n)
			f.Expect(f.prism.VMs()).To(Equal(f.others), "after request %d", n)
			f.Expect(f.count(prismsim.CreateVM)).To(Equal(creates), "after request %d", n)
			f.Expect(with(Broken, report)).To(Or(BeEmpty(), ConsistOf("repeat "+string(api))), "after request %d", n)
		}
	})
}

func TestFaultsLeaveNoVMAndBreakNoAssumption(t *testing.T) {
	for name, fault := range map[string]prismsim.Fault{
		"the create's reply is lost":    {Op: prismsim.CreateVM, Drop: true},
		"the create ends in an error":   {Op: prismsim.CreateVM, Status: http.StatusBadGateway, AfterEffect: true},
		"Prism is busy":                 {Op: prismsim.CreateVM, Status: http.StatusTooManyRequests, Times: 2},
		"the create is slow":            {Op: prismsim.CreateVM, SlowTask: 4 * time.Minute},
		"the VM cannot be powered on":   {Op: prismsim.CreateVM, ErrorState: "no memory"},
		"tasks cannot be read":          {Op: prismsim.GetTask, Status: http.StatusForbidden, Times: prismsim.Always},
		"the delete's reply is lost":    {Op: prismsim.DeleteVM, Drop: true},
		"the delete is lost on its way": {Op: prismsim.DeleteVM, Status: http.StatusBadGateway, Drop: true},
		"the delete fails once":         {Op: prismsim.DeleteVM, FailTask: "busy"},
	} {
		t.Run(name, func(t *testing.T) {
			onEachAPI(t, func(t *testing.T, api prism.Version) {
				f := newFixture(t, prismsim.PC7_6, api)
				f.prism.Inject(fault)
				report := f.runCleanly()
				f.Expect([]any{f.prism.PendingFaults(), report.Deleted, with(Broken, report)}).To(HaveExactElements(0, 1, BeEmpty()), text(report))
			})
		})
	}
}

func TestARepeatMayBeRefused(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api prism.Version) {
		f := newFixture(t, prismsim.PC7_6, api)
		f.prism.Configure(func(o *prismsim.Options) { o.RefuseReplays = true })
		f.Expect(f.runCleanly().Assumptions).To(ContainElement(Finding{repeat.name, api, Holds, "the repeat was refused with HTTP 409"}))
	})
}

func TestAVMThatMayBeLeftIsNamed(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api prism.Version) {
		f := newFixture(t, prismsim.PC7_6, api)
		// The report hides the user's name, and must not take the VM's for it.
		f.prism.AddUser("capibridge", prismsim.Password)
		f.options.Account.Credentials.Username = "capibridge"
		f.deny(prismsim.DeleteVM, prismsim.API(api))
		report := f.run()
		left, _ := f.own()
		f.Expect(report.Unfinished).To(ConsistOf(ContainSubstring("The VM " + left.Name + " (" + left.UUID + ") was not deleted")))

		f = newFixture(t, prismsim.PC7_6, api)
		f.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, Drop: true, ListDelay: 30 * time.Minute})
		report = f.run()
		left, _ = f.own()
		f.Expect(report.Unfinished).To(ContainElement(ContainSubstring("A VM named " + left.Name + " may have been made")))
		f.Expect(f.count(prismsim.CreateVM)).To(Equal(1))
	})
}

func TestANamesakeAndACloneAreLeftAlone(t *testing.T) {
	onEachAPI(t, func(t *testing.T, api prism.Version) {
		f := newFixture(t, prismsim.PC7_6, api)
		// With no reply, and its own VM in no list for a while, the check has only the others to look at.
		f.prism.Inject(prismsim.Fault{Op: prismsim.CreateVM, Drop: true, ListDelay: time.Minute})
		f.afterRequest = func() {
			if vm, made := f.own(); made {
				f.addOthers(prismsim.VM{Name: vm.Name, Description: "Someone else's."})
				f.addOthers(prismsim.VM{Name: vm.Name + "-clone", Description: vm.Description})
				f.afterRequest = nil
			}
		}
		f.Expect(f.runCleanly().Deleted).To(Equal(1))
		f.Expect(f.others).To(HaveLen(5))
	})
}

func TestNoVMIsMadeUntilItsPlaceIsCertain(t *testing.T) {
	f := newFixture(t, prismsim.PC7_6, "")
	second, project := f.prism.AddCluster(prismsim.Cluster{Name: "private-second"}), f.prism.AddProject(prismsim.Project{Name: "private-project"})
	f.Expect(Run(f.ctx, f.options)).Error().To(MatchError(And(HavePrefix("--element"), ContainSubstring(second.UUID))))
	f.options.Element, f.options.Project = second.Name, "mistyped"
	f.Expect(Run(f.ctx, f.options)).Error().To(MatchError(HavePrefix("--project")))
	f.Expect(f.prism.Writes()).To(BeEmpty())

	var made prismsim.VM
	f.options.Project, f.afterRequest = project.Name, func() {
		if vm, ok := f.own(); ok {
			made = vm
		}
	}
	f.runCleanly()
	f.Expect(made.Settings).To(And(HaveField("ClusterUUID", second.UUID), HaveField("ProjectUUID", project.UUID), HaveField("Subnets", BeEmpty())))
}
