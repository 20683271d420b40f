package nutanixmachine

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/test/prismsim"
)

// Each test here is a habit of Prism's that Nutanix's own clients allow for.

func TestNamesAreScopedToTheProject(t *testing.T) {
	f := onRelease(t, prismsim.PC7_6)
	withoutPrerequisites(f)
	f.prism.Remove(f.subnet.UUID)
	ours, theirs := f.prism.AddProject(prismsim.Project{Name: "ours"}).UUID, f.prism.AddProject(prismsim.Project{Name: "theirs"}).UUID
	const prefix = "00000000-0000-4000-8000-00000000000"
	for id, scope := range map[string]prismsim.Scope{"1": {Project: theirs}, "2": {Project: theirs, SharedWith: []string{ours}}, "3": {Project: ours}} {
		f.prism.AddSubnet(prismsim.Subnet{UUID: prefix + id, Name: "net", ClusterUUID: f.element.UUID, Scope: scope})
	}
	f.prism.AddImage(prismsim.Image{Name: "rhcos", Scope: prismsim.Scope{Project: theirs}})
	f.prism.AddProjectCategory(ownedKey, "owned", prismsim.Scope{Project: theirs})
	f.prism.AddProjectCategory("k", "v", prismsim.Scope{Project: theirs})
	f.prism.AddProjectCategory("k", "v", prismsim.Scope{Project: theirs, SharedWithAll: true})

	f.add("a", func(s *spec) {
		s.Project, s.AdditionalCategories = byName("ours"), []infrav1.NutanixCategoryIdentifier{{Key: "k", Value: "v"}}
	})
	vm := f.awaitVM("a")
	f.Expect(vm.Settings.Subnets).To(ConsistOf(prefix + "3"))
	f.Expect(f.prism.Images()).To(HaveExactElements(HaveField("Scope.Project", theirs), HaveField("Scope.Project", ours)))
	f.Expect(f.prism.Categories()).To(ContainElement(And(HaveField("Key", ownedKey), HaveField("Scope.Project", ours))))
	f.expectNoWarning()
}

func TestImagesThatAreUnfinishedOrOnTheirWayOutAreLeftAlone(t *testing.T) {
	onEveryRelease(t, func(f *fixture, _ prismsim.Release) {
		f.run(time.Minute)
		f.prism.AddImage(prismsim.Image{UUID: "00000000-0000-4000-8000-000000000001", Name: "rhcos", State: "PENDING"})
		f.prism.DeleteImage(f.prism.AddImage(prismsim.Image{UUID: "00000000-0000-4000-8000-000000000002", Name: "rhcos"}).UUID, time.Hour)
		f.add("by-name")
		f.add("newest", func(s *spec) { s.Image, s.ImageLookup = nil, &infrav1.NutanixImageLookup{Format: "rhcos"} })
		for _, name := range []string{"by-name", "newest"} {
			f.Expect(f.awaitVM(name).Settings.Disks[0].ImageUUID).To(Equal(f.image.UUID))
		}
		f.expectNoWarning()
	})
}

func TestARestartDuringADownloadLeaksNoImage(t *testing.T) {
	for name, fault := range map[string]prismsim.Fault{"answered": {}, "unanswered": {Drop: true}} {
		for replays, refuse := range map[string]bool{"repeated": false, "refused": true} {
			t.Run(name+", replays "+replays, func(t *testing.T) {
				onEveryRelease(t, func(f *fixture, _ prismsim.Release) {
					withoutPrerequisites(f)
					f.prism.Configure(func(o *prismsim.Options) { o.RefuseReplays = refuse })
					f.prism.Inject(prismsim.Fault{Op: prismsim.CreateImage, SlowTask: 5 * time.Minute, Drop: fault.Drop})
					f.add("first")
					f.awaitRequest(prismsim.CreateImage)
					f.delete("first")
					f.restart()
					f.add("second")
					f.awaitVM("second")
					f.Expect(f.prism.Images()).To(HaveLen(1))
				})
			})
		}
	}
}

func TestAnImageIsCheckedAgainstTheDigestInItsURL(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		withoutPrerequisites(f)
		digest := strings.Repeat("0f", 32)
		edit(f, "demo", func(c *infrav1.NutanixCluster) { c.Spec.CreateIfMissing.Images[0].URL += "?sha256=" + digest })
		f.add("a")
		f.awaitVM("a")
		f.Expect(f.prism.Images()).To(ConsistOf(HaveField("SHA256", digest)))
	})
}

func TestAnAPIKeyCanBeGivenAsAPassword(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	f.prism.AddAPIKey("key-0123456789")
	f.setLogin("credentials", "x-NTNX-api-key", "key-0123456789")
	f.add("a")
	f.awaitVM("a")
	f.Expect(f.prism.Requests()).To(HaveEach(HaveField("Auth", prismsim.AuthAPIKey)))
}

func TestAVLANOnACentralSwitchIsScopedToItsElement(t *testing.T) {
	f := onRelease(t, prismsim.PC7_5)
	other := f.prism.AddCluster(prismsim.Cluster{Name: "pe2"}).UUID
	f.prism.AddSubnet(prismsim.Subnet{Name: "vlan", ClusterUUID: other, CentralSwitch: true})
	f.prism.AddSubnet(prismsim.Subnet{Name: "elsewhere", ClusterUUID: other, CentralSwitch: true})
	own := f.prism.AddSubnet(prismsim.Subnet{Name: "vlan", ClusterUUID: f.element.UUID, CentralSwitch: true})
	f.add("a", func(s *spec) { s.Subnets = subnets("vlan") })
	f.add("b", func(s *spec) { s.Subnets = subnets("elsewhere") })
	f.Expect(f.awaitVM("a").Settings.Subnets).To(ConsistOf(own.UUID))
	f.Expect(f.ready("b").Message).To(HavePrefix(`spec.subnet[0]: no subnet with name "elsewhere"`))
}

func TestAStaleETagIsRetriedQuietlyButNotForEver(t *testing.T) {
	f := onRelease(t, prismsim.PC7_6)
	for _, op := range []prismsim.Op{prismsim.UpdateVM, prismsim.PowerOnVM, prismsim.DeleteVM} {
		f.prism.Inject(prismsim.Fault{Op: op, StaleETag: true, Times: 3})
	}
	f.add("a")
	f.Expect(f.awaitVM("a").CustomAttributes).To(HaveLen(1))
	f.delete("a")
	f.awaitGone("a")
	f.Expect(f.prism.PendingFaults()).To(BeZero())
	f.expectNoWarning()

	f.prism.Inject(prismsim.Fault{Op: prismsim.PowerOnVM, StaleETag: true, Times: prismsim.Always})
	f.add("b")
	f.await("b", infrav1.VMCreateFailedReason, 5*time.Minute)
}

func TestADeleteWaitsForOthersTasks(t *testing.T) {
	onEveryRelease(t, func(f *fixture, release prismsim.Release) {
		f.adopt("a")
		f.prism.StartVMTask(f.awaitVM("a").UUID, 5*time.Minute)
		f.delete("a")
		f.run(4 * time.Minute)
		f.Expect(f.ready("a")).To(And(HaveField("Reason", infrav1.VMDeletingReason), HaveField("Message", ContainSubstring("task"))))
		if release != prismsim.PC2024_3 {
			f.Expect(f.prism.Writes()).To(BeEmpty())
		}
		f.awaitGone("a")
		f.Expect(f.prism.VMs()).To(BeEmpty())
		f.expectNoWarning()
	})
}

func TestAVolumeGroupIsDetachedByV4sActionWhereThatIsAllowed(t *testing.T) {
	onEveryRelease(t, func(f *fixture, _ prismsim.Release) {
		detach := func(name string) {
			f.prism.AttachVolumeGroup(f.adopt(name).UUID, "pvc")
			f.awaitVM(name)
			f.delete(name)
			f.within(15*time.Second, "it is gone", func() bool { return f.machine(name) == nil })
		}
		detach("a")
		f.Expect(f.dialectsOf(prismsim.DetachVolumeGroup)).To(ConsistOf(prismsim.V4))
		f.Expect(f.count(prismsim.UpdateVM)).To(BeZero())

		f.prism.Inject(prismsim.Fault{Op: prismsim.DetachVolumeGroup, Status: 403})
		detach("b")
		f.Expect(f.dialectsOf(prismsim.UpdateVM)).To(ConsistOf(prismsim.V3))
		f.Expect(f.prism.VolumeGroups()).To(HaveLen(2))
	})
}

func TestPrismsLimitsAreCheckedBeforehand(t *testing.T) {
	f := onRelease(t, prismsim.PC7_6)
	long := strings.Repeat("a", 81)
	f.add(long)
	f.awaitVM(long)
	f.Expect(f.dialectsOf(prismsim.CreateVM)).To(ConsistOf(prismsim.V3))

	edit(f, "demo", func(c *infrav1.NutanixCluster) { c.Spec.PrismCentral.API = infrav1.PrismAPIV4 })
	f.add(long + "b")
	f.Expect(f.await(long+"b", infrav1.InvalidSpecReason, time.Second)).To(ContainSubstring("80 characters"))

	f.setSecret("user-data", "userData", strings.Repeat("x", 96001))
	f.add("big")
	f.Expect(f.await("big", infrav1.InvalidSpecReason, time.Second)).To(HavePrefix("user data in Secret user-data: it has 96001 bytes"))
	f.Expect(f.count(prismsim.CreateVM)).To(Equal(1))
	f.setSecret("user-data", "userData", strings.Repeat("x", 96000))
	f.awaitVM("big")
}
