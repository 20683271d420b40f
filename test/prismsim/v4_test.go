package prismsim

import (
	"net/url"
	"strings"
	"testing"

	. "github.com/onsi/gomega"
)

// fullV4 asks for the same VM as fullV3.
func (f *fixture) fullV4() string {
	image := func(id string) string {
		return `"dataSource":{"reference":{"$objectType":"vmm.v4.ahv.config.ImageReference","imageExtId":"` + id + `"}}`
	}
	return `{"name":"full","cluster":{"extId":"` + pe1 + `"},"project":{"extId":"` + project + `"},
	"categories":[{"extId":"` + f.AddCategory("Environment", "Production").UUID + `"},{"extId":"` + f.AddCategory("Environment", "Staging").UUID + `"}],
	"numSockets":4,"numCoresPerSocket":2,"memorySizeBytes":4294967296,"machineType":"Q35",
	"bootConfig":{"$objectType":"vmm.v4.ahv.config.UefiBoot","isSecureBootEnabled":true},
	"nics":[{"networkInfo":{"subnet":{"extId":"` + overlay + `"}}},{"networkInfo":{"subnet":{"extId":"` + net1 + `"}}}],
	"gpus":[{"deviceId":7864,"mode":"PASSTHROUGH_COMPUTE","vendor":"NVIDIA"}],
	"guestCustomization":{"config":{"$objectType":"vmm.v4.ahv.config.CloudInit","cloudInitScript":{"$objectType":"vmm.v4.ahv.config.Userdata","value":"aGVsbG8="}}},
	"cdRoms":[{"backingInfo":{` + image(iso) + `}}],
	"disks":[{"backingInfo":{"$objectType":"vmm.v4.ahv.config.VmDisk","diskSizeBytes":21474836480,` + image(rhcos) + `}},
		{"diskAddress":{"busType":"PCI","index":3},"backingInfo":{"$objectType":"vmm.v4.ahv.config.VmDisk","diskSizeBytes":1073741824,
		 "storageConfig":{"isFlashModeEnabled":true},"storageContainer":{"extId":"` + container + `"}}}]}`
}

func TestBothDialectsMakeTheSameVM(t *testing.T) {
	g, f := NewWithT(t), newFixture(t)
	g.Expect(f.do("POST", v3API+"vms", fullV3).status).To(Equal(202))
	g.Expect(f.write("POST", v4VMs, f.fullV4()).status).To(Equal(202))
	g.Expect(f.VMs()).To(HaveLen(2))
	for _, vm := range f.VMs() {
		g.Expect(string(vm.UserData)).To(Equal("hello"))
		g.Expect(vm.Settings).To(Equal(Settings{
			ClusterUUID: pe1, ProjectUUID: project, Sockets: 4, CoresPerSocket: 2, ThreadsPerCore: 1, MemoryMiB: 4096,
			BootType: "SECURE_BOOT", BootOrder: []string{"CDROM", "DISK", "NETWORK"}, MachineType: "Q35", Timezone: "UTC",
			Subnets: []string{overlay, net1},
			Disks: []Disk{
				{Type: "DISK", Adapter: "SCSI", SizeBytes: 20 << 30, ImageUUID: rhcos},
				{Type: "DISK", Adapter: "PCI", Index: 3, SizeBytes: 1 << 30, ContainerUUID: container, Flash: true},
				{Type: "CDROM", Adapter: "SATA", ImageUUID: iso},
			},
			GPUs:       []GPU{{DeviceID: 7864, Mode: "PASSTHROUGH_COMPUTE", Vendor: "NVIDIA"}},
			Categories: map[string][]string{"Environment": {"Production", "Staging"}},
		}))
	}
}

func TestV4VMsLife(t *testing.T) {
	g, f := NewWithT(t), newFixture(t)
	g.Expect(f.do("POST", v4VMs, f.fullV4()).raw).To(ContainSubstring("NTNX-Request-Id"))
	created := f.do("POST", v4VMs, f.fullV4(), "NTNX-Request-Id", pe1)
	g.Expect(f.do("POST", v4VMs, f.fullV4(), "NTNX-Request-Id", pe1).raw).To(Equal(created.raw))
	g.Expect(f.VMs()).To(HaveLen(1))
	g.Expect(f.get(v4VMs + "/" + f.VMs()[0].UUID).text("data.error.0.errorGroup")).To(Equal("VM_NOT_FOUND"))
	f.settle()

	uuid := f.v4Task(created).text("data.entitiesAffected.0.extId")
	vm := v4VMs + "/" + uuid
	g.Expect(f.get(vm).text("data.powerState")).To(Equal("OFF"))
	g.Expect(f.write("POST", vm+"/$actions/power-on", "")).To(WithTransform(func(r result) []any {
		return []any{r.status, r.text("data.error.0.code")}
	}, HaveExactElements(428, "PLAT-10004")))
	stale := f.etag(uuid)
	g.Expect(f.write("POST", vm+"/$actions/power-on", "", "If-Match", stale).status).To(Equal(202))
	f.settle()
	g.Expect(f.get(vm).text("data.nics.1.networkInfo.ipv4Info.learnedIpAddresses.0.value")).To(Equal(f.VMs()[0].Addresses[1]))
	gpus := f.get("/api/clustermgmt/v4.0/config/clusters/" + pe1 + "/physical-gpu-profiles")
	g.Expect([]any{gpus.at("data.0.physicalGpuConfig.assignable"), gpus.at("data.1.physicalGpuConfig.assignable")}).To(Equal([]any{0.0, 1.0}))

	group := f.AttachVolumeGroup(uuid, "pvc")
	g.Expect(f.get(vm).text("data.disks.2.backingInfo.volumeGroupExtId")).To(Equal(group.UUID))
	outdated := f.write("DELETE", vm, "", "If-Match", stale)
	f.settle()
	g.Expect(f.v4Task(outdated).text("data.errorMessages.0.errorGroup")).To(Equal("VM_ETAG_MISMATCH"))
	deleting := f.write("DELETE", vm, "", "If-Match", f.etag(uuid))
	f.settle()
	g.Expect(f.v4Task(deleting).text("data.errorMessages.0.message")).To(ContainSubstring("volume group"))

	f.write("POST", "/api/volumes/v4.0/config/volume-groups/"+group.UUID+"/$actions/detach-vm", `{"extId":"`+uuid+`"}`)
	f.settle()
	f.write("DELETE", vm, "", "If-Match", f.etag(uuid))
	f.settle()
	g.Expect(f.VMs()).To(BeEmpty())
	g.Expect(f.VolumeGroups()).To(HaveLen(1))
}

func TestV4UnionsNeedTheirType(t *testing.T) {
	for _, member := range []string{"UefiBoot", "VmDisk", "ImageReference", "CloudInit", "Userdata"} {
		g, f := NewWithT(t), newFixture(t)
		got := f.write("POST", v4VMs, strings.ReplaceAll(f.fullV4(), `"$objectType":"vmm.v4.ahv.config.`+member+`",`, ""))
		g.Expect(got.status).To(Equal(400), member)
		g.Expect(got.text("data.error.validationErrorMessages.0.message")).To(ContainSubstring(member))
	}
}

func TestOData(t *testing.T) {
	g, f := NewWithT(t), newFixture(t)
	for _, name := range []string{"a", "ab", "it's", "x or y"} {
		f.AddVM(VM{Name: name})
	}
	list := func(filter string) result { return f.get(v4VMs + "?$filter=" + url.QueryEscape(filter)) }
	for filter, want := range map[string]int{
		"name eq 'a'": 1, "name eq 'a.'": 0, "name ne 'a'": 3, "name eq 'it''s'": 1, "name eq 'x or y'": 1, "name in ('a', 'ab')": 2,
		"startswith(name, 'a') and not (name eq 'a')": 1, "name eq 'a' or name eq 'ab' and name eq 'c'": 1,
		"powerState eq Vmm.Ahv.Config.PowerState'ON'": 4,
	} {
		got := list(filter)
		g.Expect([]int{got.status, got.count("data")}).To(Equal([]int{200, want}), filter)
	}
	for _, filter := range []string{"name eq a", "name eq 'it's'", "name eq '", "colour eq 'a'", "(name eq 'a'", "name", "name in ("} {
		g.Expect(list(filter).status).To(Equal(400), filter)
	}
	g.Expect(list("name eq 'none'").raw).To(MatchJSON(`{"metadata":{"totalAvailableResults":0},"$reserved":{"$fv":"v4.r0"}}`))
	g.Expect(f.get(v4VMs + "?$limit=3&$page=1").text("data.0.name")).To(Equal("x or y"))
	g.Expect(f.get(v4VMs + "?$limit=101").status).To(Equal(400))
}

func TestV4CreatesCategoriesAndImages(t *testing.T) {
	g, f := NewWithT(t), newFixture(t)
	const categories = "/api/prism/v4.0/config/categories"
	category := f.write("POST", categories, `{"key":"Team","value":"a"}`)
	g.Expect(category.status).To(Equal(201))
	g.Expect(f.write("POST", categories, `{"key":"Team","value":"a"}`).status).To(Equal(409))
	created := f.write("POST", "/api/vmm/v4.1/content/images", `{"name":"new","type":"DISK_IMAGE","categoryExtIds":["`+category.text("data.extId")+`"],
		"source":{"$objectType":"vmm.v4.content.UrlSource","url":"https://images.invalid/rhcos.qcow2"}}`)
	f.settle()
	image := f.get(v3API + "images/" + f.v4Task(created).text("data.entitiesAffected.0.extId"))
	g.Expect(image.text("metadata.creation_time")).To(Equal("2026-01-01T00:00:00Z"))
	g.Expect(f.get("/api/vmm/v4.1/content/images").text("data.3.createTime")).To(Equal("2026-01-01T00:00:00Z"))
	g.Expect(image.text("metadata.categories.Team")).To(Equal("a"))
	g.Expect(image.text("status.resources.source_uri")).To(HaveSuffix("rhcos.qcow2"))
}

func TestDialectsCanBeLimited(t *testing.T) {
	g, f := NewWithT(t), newFixture(t)
	for api, want := range map[API][]int{V3: {200, 404}, V4: {404, 200}, Both: {200, 200}} {
		f.Configure(func(o *Options) { o.API = api })
		g.Expect([]int{f.get(v3API + "users/me").status, f.get(v4VMs).status}).To(Equal(want), string(api))
	}
}
