package prismsim

import (
	"encoding/base64"
	"net/url"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func onRelease(t *testing.T, release Release) (*WithT, *fixture) {
	f := newFixture(t)
	f.Configure(func(o *Options) { o.Release = release })
	return NewWithT(t), f
}

func TestReleases(t *testing.T) {
	for release, want := range map[Release]struct {
		newest, tooNew, aos string
		keepsBIOSUUID       bool
	}{
		PC2024_3: {"v4.0", "v4.1", "7.0", false},
		PC7_3:    {"v4.1", "v4.2", "7.3", false},
		PC7_5:    {"v4.2", "v4.3", "7.5", false},
		PC7_6:    {"v4.3", "v4.4", "7.6", true},
	} {
		t.Run(string(release), func(t *testing.T) {
			g, f := onRelease(t, release)
			vms := func(version string) string { return "/api/vmm/" + version + "/ahv/config/vms" }
			g.Expect(f.do("OPTIONS", "/api/vmm/unversioned/info", "").text("data")).To(Equal(want.newest))
			g.Expect([]int{f.get(vms("v4.0")).status, f.get(vms(want.newest)).status, f.get(vms(want.tooNew)).status}).To(Equal([]int{200, 200, 404}))
			g.Expect(f.get("/api/clustermgmt/v4.0/config/clusters/" + pe1).text("data.config.buildInfo.version")).To(Equal(want.aos))
			g.Expect(f.get(v3API + "clusters/" + pe1).text("status.resources.config.build.version")).To(Equal(want.aos))

			old := f.running("a")
			moved := f.get(vms("v4.0") + "/" + f.FailOver(old))
			g.Expect(moved.text("data.biosUuid") == old).To(Equal(want.keepsBIOSUUID))
			g.Expect([]any{moved.at("$reserved"), moved.at("data.$reserved")}).To(HaveEach(HaveKey("$fv")))
			g.Expect(f.get(vms("v4.0")+"?$filter="+url.QueryEscape("biosUuid eq '"+old+"'")).status == 200).To(Equal(want.keepsBIOSUUID))
		})
	}
}

func TestOnlyAOS73ChecksUserDataAndOnlyOnV4(t *testing.T) {
	cloudConfig := base64.StdEncoding.EncodeToString([]byte("#cloud-config\n"))
	for aos, want := range map[string]string{"7.0": taskSucceeded, "7.3.1": taskFailed, "7.5": taskSucceeded} {
		g, f := onRelease(t, PC7_5)
		f.AddCluster(Cluster{UUID: pe1, Name: "pe1", Version: aos})
		other, config := f.write("POST", v4VMs, f.fullV4()), f.write("POST", v4VMs, strings.Replace(f.fullV4(), "aGVsbG8=", cloudConfig, 1))
		v3 := f.do("POST", v3API+"vms", fullV3)
		f.settle()
		g.Expect([]string{f.v4Task(other).text("data.status"), f.v4Task(config).text("data.status"), f.v3Task(v3).text("status")}).
			To(Equal([]string{want, taskSucceeded, taskSucceeded}), aos)
	}
}

func TestEachEndpointHasItsOwnLimit(t *testing.T) {
	for size, want := range map[Size]int{XSmall: 2, Small: 3, Large: 5, XLarge: 7} {
		g, f := NewWithT(t), newFixture(t)
		f.Configure(func(o *Options) { o.Size = size })
		for range want {
			g.Expect(f.get(v4VMs).status).To(Equal(200))
		}
		f.advance(time.Second - 1)
		refused := f.get(v4VMs)
		g.Expect(refused.status).To(Equal(429))
		g.Expect(refused.header.Get("X-Api-Ratelimit-Remaining")).To(Equal("0"))
		g.Expect(refused.header.Get("X-Ratelimit-Remaining")).NotTo(BeElementOf("", "0"))
		g.Expect(f.get("/api/prism/v4.0/config/tasks").header.Get("X-Api-Ratelimit-Limit")).To(Equal("6"))
		g.Expect(f.do("POST", v3API+"vms/list", "{}").status).To(Equal(200))
		f.advance(1)
		g.Expect(f.get(v4VMs).status).To(Equal(200))
	}
}

func TestAV4WriteQueuesBehindATaskAndFails(t *testing.T) {
	g, f := NewWithT(t), newFixture(t)
	uuid := f.running("a")
	f.StartVMTask(uuid, 15*time.Second)
	// This is the filter that CAPX sends.
	filter := "entitiesAffected/any(a:a/extId eq '" + uuid + "') and (status eq Prism.Config.TaskStatus'RUNNING' or status eq Prism.Config.TaskStatus'QUEUED')"
	g.Expect(f.get("/api/prism/v4.0/config/tasks?$filter=" + url.QueryEscape(filter)).count("data")).To(Equal(1))
	deleting := f.write("DELETE", v4VMs+"/"+uuid, "", "If-Match", f.etag(uuid))
	f.settle()
	g.Expect(f.v4Task(deleting).text("data.status")).To(Equal(taskRunning))
	f.settle()
	g.Expect(f.v4Task(deleting).text("data.errorMessages.0.errorGroup")).To(Equal("VM_ETAG_MISMATCH"))
	g.Expect(f.VMs()).To(HaveLen(1))
}

func TestInventoryQuirks(t *testing.T) {
	g, f := onRelease(t, PC7_6)
	gpus := f.get("/api/clustermgmt/v4.0/config/clusters/" + pe1 + "/physical-gpu-profiles?$filter=" + url.QueryEscape("physicalGpuConfig/deviceId eq 8757"))
	g.Expect([]any{gpus.count("data"), gpus.text("data.0.physicalGpuConfig.vendorName")}).To(HaveExactElements(1, "kNvidia"))

	f.AddImage(Image{Name: "unfinished", State: statePending})
	images := f.get("/api/vmm/v4.1/content/images")
	g.Expect([]any{images.at("data.0.sizeBytes"), images.text("data.3.name"), images.at("data.3.sizeBytes")}).
		To(HaveExactElements(BeNumerically(">", 0), "unfinished", BeNil()))

	vlan := f.AddSubnet(Subnet{Name: "central", ClusterUUID: pe1, CentralSwitch: true, Scope: Scope{Project: project}})
	subnet := func(version string) string {
		return f.get("/api/networking/" + version + "/config/subnets/" + vlan.UUID).raw
	}
	g.Expect(subnet("v4.0")).NotTo(ContainSubstring(pe1))
	g.Expect(subnet("v4.1")).To(And(ContainSubstring(pe1), Not(ContainSubstring(project))))
	g.Expect(subnet("v4.4")).To(ContainSubstring(project))

	g.Expect(f.get(v3API + "categories/AppType/Other").text("message_list.0.reason")).To(Equal("CATEGORY_NAME_VALUE_MISMATCH"))
	g.Expect(f.get(v3API + "users/me").header.Values("Set-Cookie")).To(HaveLen(3))
}
