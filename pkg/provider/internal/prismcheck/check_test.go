package prismcheck

import (
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"

	. "github.com/onsi/gomega"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/rest"
	"github.com/capibridge/capibridge/test/prismsim"
)

func TestEveryReleaseKeepsTheAssumptions(t *testing.T) {
	readV3 := []string{"not-found v3", "long-filter v3", "pattern-filter v3", "prefix-filter v3", "session", "element-release v3", "container-groups v3"}
	readBoth := append([]string{
		"not-found v4", "long-filter v4", "prefix-filter v4", "task-filter v4", "v4-versions v4", "version-info v4",
		"limit-headers v4", "element-release v4", "gpu-count v4", "image-size v4",
	}, readV3...)
	madeV3 := []string{"reserved-uuid v3", "repeat v3", "listed-in-time v3", "ignition v3"}
	madeV4 := []string{"repeat v4", "listed-in-time v4", "ignition v4", "task-names-vm v4", "created-off v4", "attribute v4"}
	want := map[prismsim.Release]struct{ read, made []string }{
		prismsim.PC2024_3: {readV3, madeV3}, prismsim.PC7_3: {readBoth, madeV3}, prismsim.PC7_5: {readBoth, madeV4}, prismsim.PC7_6: {readBoth, madeV4},
	}
	for _, release := range prismsim.Releases {
		t.Run(string(release), func(t *testing.T) {
			f := newFixture(t, release, "")
			f.options.CreateVM = false
			report := f.runCleanly()
			f.Expect(f.prism.Writes()).To(BeEmpty())
			f.Expect(with(Holds, report)).To(ConsistOf(want[release].read), text(report))
			f.Expect(report.Releases).To(ContainElement("Prism Central " + string(release)))

			f.options.CreateVM = true
			report = f.runCleanly()
			f.Expect(with(Holds, report)).To(ConsistOf(slices.Concat(want[release].read, want[release].made)), text(report))
			f.Expect([]any{report.NeedsAttention, with(Missing, report), report.Deleted, f.count(prismsim.CreateVM)}).To(HaveExactElements(false, BeEmpty(), 1, 2))
			f.Expect(f.prism.Requests()).NotTo(ContainElement(HaveField("Status", http.StatusTooManyRequests)))
		})
	}
}

func TestEachDefectBreaksItsAssumptionAndLeavesNoVM(t *testing.T) {
	tested := map[string]bool{}
	for _, test := range []struct {
		defect prismsim.Defect
		api    prism.Version
		broken string
	}{
		{prismsim.IgnoresReservedUUID, v3, "reserved-uuid v3, repeat v3"},
		{prismsim.RefusesReservedUUID, v3, "reserved-uuid v3"},
		{prismsim.RepeatsMakeVMs, v3, "repeat v3"},
		{prismsim.RepeatsMakeVMs, v4, "repeat v4"},
		{prismsim.ListsLag, v3, "listed-in-time v3"},
		{prismsim.ListsLag, v4, "listed-in-time v4"},
		{prismsim.RefusalsMakeVMs, v3, "refusal v3"},
		{prismsim.RefusalsMakeVMs, v4, "refusal v4"},
		{prismsim.DeniesNewVMs, v3, "brief-not-found v3"},
		{prismsim.DeniesNewVMs, v4, "brief-not-found v4"},
		{prismsim.BareNotFound, "", "not-found v3, not-found v4"},
		{prismsim.ShortFilters, "", "long-filter v3, long-filter v4"},
		{prismsim.LiteralFilters, "", "pattern-filter v3, prefix-filter v3"},
		{prismsim.NoPrefixFilters, "", "prefix-filter v3, prefix-filter v4"},
		{prismsim.NoTaskStatusFilter, "", "task-filter v4"},
		{prismsim.NoSessions, "", "session"},
		{prismsim.NoV4Networking, "", "v4-versions v4"},
		{prismsim.NoVersionInfo, "", "version-info v4"},
		{prismsim.NoLimitHeaders, "", "limit-headers v4"},
		{prismsim.NoClusterVersions, "", "element-release v3, element-release v4"},
		{prismsim.RefusesIgnition, v3, "ignition v3"},
		{prismsim.RefusesIgnition, v4, "ignition v4"},
		{prismsim.OtherTaskRelation, "", "task-names-vm v4"},
		{prismsim.CreatesVMsOn, "", "created-off v4"},
		{prismsim.DropsCustomAttributes, "", "attribute v4"},
		{prismsim.CountsAllGPUs, "", "gpu-count v4"},
		{prismsim.OmitsImageSizes, "", "image-size v4"},
		{prismsim.NamelessContainers, "", "container-groups v3"},
	} {
		tested[strings.Fields(test.broken)[0]] = true
		t.Run(string(test.defect), func(t *testing.T) {
			f := newFixture(t, prismsim.PC7_5, test.api)
			f.prism.Break(test.defect)
			report := f.run()
			f.Expect(strings.Join(with(Broken, report), ", ")).To(Equal(test.broken), text(report))
			f.Expect(report.NeedsAttention).To(BeTrue())
			f.Expect(f.prism.VMs()).To(Equal(f.others), text(report))
		})
	}
	var untested []string
	for _, a := range assumptions {
		if !tested[a.name] {
			untested = append(untested, a.name)
		}
	}
	NewWithT(t).Expect(untested).To(ConsistOf("lockout", "failover", "project-scope", "detach", "others-tasks"), "only these are never checked")
}

func TestAReleaseThatShouldServeV4AndDoesNot(t *testing.T) {
	f := newFixture(t, prismsim.PC7_5, "")
	f.prism.Configure(func(o *prismsim.Options) { o.API = prismsim.V3 })
	f.Expect(with(Broken, f.runCleanly())).To(ConsistOf("v4-versions v4"))
}

func TestAOS73IsExpectedToRefuseIgnitionOnV4(t *testing.T) {
	report := newFixture(t, prismsim.PC7_3, v4).runCleanly()
	g := NewWithT(t)
	g.Expect(with(Holds, report)).To(ContainElements("ignition v4", "repeat v4"))
	g.Expect(text(report)).To(ContainSubstring("AOS 7.3 makes the VM only without it"))
}

func TestEachDeniedCallNamesItsPermission(t *testing.T) {
	for _, test := range []struct {
		op       prismsim.Op
		api      prismsim.API
		missing  string
		optional bool
	}{
		{prismsim.ListVMs, prismsim.V4, "View Existing Virtual Machine v4", false},
		{prismsim.GetVM, prismsim.V3, "View Virtual Machine v3", false},
		{prismsim.ListTasks, prismsim.V4, "View Task v4", false},
		{prismsim.ListClusters, prismsim.V3, "View Cluster v3", false},
		{prismsim.ListSubnets, prismsim.V4, "View Subnet v4", false},
		{prismsim.ListImages, prismsim.V4, "View Image v4", false},
		{prismsim.GetCategory, prismsim.V3, "View Value Category v3", false},
		{prismsim.ListCategories, prismsim.V4, "View Category v4", false},
		{prismsim.ListProjects, prismsim.V3, "View Project v3; View Project v4", true},
		{prismsim.ListStorageContainers, prismsim.V4, "View Storage Container v4", true},
		{prismsim.ListGPUs, prismsim.V3, "View Host v3", true},
		{prismsim.ListGPUs, prismsim.V4, "View Cluster Pgpu Profiles, View Cluster Vgpu Profiles v4", true},
		{prismsim.CreateVM, prismsim.V4, "Create New Virtual Machine v4", false},
		{prismsim.UpdateVM, prismsim.V4, setAttribute.name + " v4", true},
		{prismsim.PowerOnVM, prismsim.V4, "Power On Virtual Machine v4", false},
		{prismsim.DeleteVM, prismsim.V4, "Delete Existing Virtual Machine v4", false},
	} {
		t.Run(test.missing, func(t *testing.T) {
			f := newFixture(t, prismsim.PC7_6, "")
			f.deny(test.op, test.api)
			report := f.runCleanly()
			f.Expect(strings.Join(with(Missing, report), "; ")).To(Equal(test.missing), text(report))
			f.Expect(with(Broken, report)).To(BeEmpty(), "a denial settles no assumption")
			f.Expect([]any{report.NeedsAttention, report.Deleted}).To(HaveExactElements(!test.optional, 1))
		})
	}
}

func TestWhatCannotBeSeenIsNotChecked(t *testing.T) {
	f := newFixture(t, prismsim.PC7_6, "")
	for _, vm := range f.others {
		f.prism.RemoveVM(vm.UUID)
	}
	f.others, f.options.CreateVM = nil, false
	f.prism.AddAPIKey("private-key")
	f.options.Account.Credentials = rest.Credentials{APIKey: "private-key"}
	f.prism.Inject(prismsim.Fault{Op: prismsim.GetVM, Status: http.StatusServiceUnavailable, Times: prismsim.Always})
	report := f.run()
	f.Expect(with(NotChecked, report)).To(ContainElements("session", "not-found v3", "long-filter v4", "prefix-filter v3", "repeat v4", "Delete Existing Virtual Machine v4"))
	f.Expect(report.NeedsAttention).To(BeFalse())
	f.Expect(slices.DeleteFunc(report.Assumptions, func(a Finding) bool { return a.Verdict != NotChecked })).To(HaveEach(HaveField("Detail", Not(BeEmpty()))))
}

func TestPrismsMessagesGiveNothingAway(t *testing.T) {
	f := newFixture(t, prismsim.PC7_6, v3)
	f.prism.Inject(prismsim.Fault{Op: prismsim.ListStorageContainers, Status: http.StatusBadRequest, Body: []byte(
		`{"message_list":[{"message":"\u001b[2J ` + prismsim.Username + ` ` + prismsim.Username + `:` + prismsim.Password + ` at PRIVATE.invalid:9440 is odd"}]}`)})
	f.Expect(text(f.runCleanly())).To(ContainSubstring("at [redacted]:9440 is odd"))
}

func TestAUserNameIsHiddenWhateverItEndsIn(t *testing.T) {
	for _, user := range []string{`CORP\svc$`, "andré", "_svc"} {
		found := newFindings(account.Config{Address: "private.invalid", Credentials: rest.Credentials{Username: user}})
		NewWithT(t).Expect(found.clean("the user " + user + " may not")).To(Equal("the user [redacted] may not"))
	}
}

func TestACheckThatLosesPrismIsNotFinished(t *testing.T) {
	for _, status := range []int{http.StatusServiceUnavailable, http.StatusTooManyRequests, http.StatusUnauthorized} {
		f := newFixture(t, prismsim.PC7_6, "")
		f.options.CreateVM = false
		f.afterRequest = func() {
			if f.prism.RequestCount() == 3 {
				f.prism.Inject(prismsim.Fault{Status: status, Times: prismsim.Always})
			}
		}
		f.Expect(f.run().Unfinished).To(ConsistOf(HavePrefix("Some reads had no answer")), "HTTP %d", status)
	}
}

func TestAnAccountThatSeesNoElementStillGetsItsReport(t *testing.T) {
	f := newFixture(t, prismsim.PC7_6, v3)
	f.deny(prismsim.ListClusters, prismsim.V3)
	report := f.run()
	f.Expect(with(Missing, report)).To(ConsistOf("View Cluster v3"))
	f.Expect(report.Unfinished).To(ConsistOf(ContainSubstring("no connected Prism Element")))
	f.Expect(f.prism.Writes()).To(BeEmpty())
}

func TestOneOldElementMeansV3AsItDoesForTheProvider(t *testing.T) {
	f := newFixture(t, prismsim.PC7_6, "")
	f.prism.AddCluster(prismsim.Cluster{Name: "private-old", Version: "6.5.6"})
	f.options.Element = f.element.Name
	f.Expect(with(Holds, f.runCleanly())).To(ContainElement("repeat v3"))
}

func TestAWrongPasswordIsTriedOnce(t *testing.T) {
	f := newFixture(t, prismsim.PC7_6, "")
	f.options.Account.Credentials.Password = "stale"
	f.Expect(Run(f.ctx, f.options)).Error().To(MatchError(ContainSubstring("rejected")))
	f.Expect(f.prism.FailedLogins()).To(Equal(1))
}

// rows returns the cells of the table in a page of the manual that starts with a heading.
func rows(g *WithT, page, heading string) (cells [][]string) {
	data, err := os.ReadFile("../../../../docs/" + page)
	g.Expect(err).NotTo(HaveOccurred())
	_, table, found := strings.Cut(string(data), heading)
	g.Expect(found).To(BeTrue(), "%s has no %s", page, heading)
	table, _, _ = strings.Cut(table+"\n", "\n\n")
	for _, line := range strings.Split(table, "\n")[2:] {
		cells = append(cells, strings.Split(line, "|")[1:])
	}
	return cells
}

func TestTheCheckCoversTheManualsAssumptions(t *testing.T) {
	g := NewWithT(t)
	var documented, checked []string
	for _, row := range slices.Concat(rows(g, "prism.md", "| Name | Assumption |"), rows(g, "check-prism.md", "| Name | Behaviour |")) {
		documented = append(documented, strings.Trim(row[0], " `"))
	}
	for _, a := range assumptions {
		checked = append(checked, a.name)
	}
	g.Expect(checked).To(Equal(documented))
}

func TestTheCheckCoversTheManualsPermissions(t *testing.T) {
	g := NewWithT(t)
	var documented, checked []string
	each := func(cell string, api prism.Version) (out []string) {
		for name := range strings.SplitSeq(cell, ",") {
			if name = strings.Trim(name, " †"); name != "" {
				out = append(out, name+" "+string(api))
			}
		}
		return out
	}
	for _, row := range rows(g, "prism.md", "| To | v3 | v4 |") {
		documented = slices.Concat(documented, each(row[1], v3), each(strings.Replace(row[2], "The same", row[1], 1), v4))
	}
	for _, p := range permissions {
		for _, api := range p.apis {
			checked = append(checked, each(p.name, api)...)
		}
	}
	g.Expect(checked).To(ConsistOf(documented))
}
