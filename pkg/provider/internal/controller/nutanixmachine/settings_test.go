package nutanixmachine

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/prismsim"
)

func dataDisk(kind, bus string, index int32) infrav1.NutanixMachineVMDisk {
	return infrav1.NutanixMachineVMDisk{DiskSize: resource.MustParse("1Gi"), DeviceProperties: &infrav1.NutanixMachineVMDiskDeviceProperties{
		DeviceType: infrav1.NutanixMachineDiskDeviceType(kind), AdapterType: infrav1.NutanixMachineDiskAdapterType(bus), DeviceIndex: index,
	}}
}

func literal(d infrav1.NutanixMachineVMDisk) infrav1.NutanixMachineVMDisk {
	d.DeviceProperties.LiteralDeviceIndex = true
	return d
}

func TestEverySettingReachesTheVM(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		var subnetNames, subnetUUIDs []string
		for i := range 32 {
			s := f.prism.AddSubnet(prismsim.Subnet{Name: fmt.Sprint("net-", i), ClusterUUID: f.element.UUID})
			subnetNames, subnetUUIDs = append([]string{s.Name}, subnetNames...), append([]string{s.UUID}, subnetUUIDs...)
		}
		project := f.prism.AddProject(prismsim.Project{Name: "team"})
		f.prism.AddStorageContainer(prismsim.StorageContainer{Name: "fast", ClusterUUID: f.prism.AddCluster(prismsim.Cluster{Name: "pe2"}).UUID})
		container := f.prism.AddStorageContainer(prismsim.StorageContainer{Name: "fast", ClusterUUID: f.element.UUID})
		data, iso := f.prism.AddImage(prismsim.Image{Name: "data"}), f.prism.AddImage(prismsim.Image{Name: "data", Type: prismsim.ISOImage})
		f.prism.AddCategory("Team/Cost centre", "O'Neil & co")
		f.prism.AddCategory("Team/Cost centre", "b")
		f.prism.AddHost(prismsim.Host{Name: "h", ClusterUUID: f.element.UUID, GPUs: []prismsim.GPU{{Name: "T4", DeviceID: 1}, {Name: "GRID", DeviceID: 2, Mode: "VIRTUAL"}}})

		f.add("a", func(s *spec) {
			s.VCPUSockets, s.VCPUsPerSocket, s.MemorySize = 3, 4, resource.MustParse("16G")
			s.BootType, s.Project, s.Subnets = infrav1.NutanixBootTypeUEFI, byName("team"), subnets(subnetNames...)
			s.AdditionalCategories = []infrav1.NutanixCategoryIdentifier{
				{Key: "Team/Cost centre", Value: "b"}, {Key: "Team/Cost centre", Value: "O'Neil & co"}, {Key: ownedKey, Value: "owned"},
			}
			s.GPUs = []infrav1.NutanixGPU{{Type: "name", Name: "T4", DeviceID: ptr.To[int64](2)}, {Type: "deviceID", DeviceID: ptr.To[int64](2)}}
			s.DataDisks = []infrav1.NutanixMachineVMDisk{
				{DiskSize: resource.MustParse("2Gi"), DataSource: byName("data"), StorageConfig: &infrav1.NutanixMachineVMStorageConfig{DiskMode: "Flash", StorageContainer: byName("fast")}},
				dataDisk("Disk", "SCSI", 0), dataDisk("Disk", "SCSI", 1), dataDisk("Disk", "PCI", 0), literal(dataDisk("Disk", "PCI", 0)),
				dataDisk("CDRom", "SATA", 3), dataDisk("CDRom", "IDE", 0),
			}
			s.DataDisks[5].DataSource = byName("data")
		})
		got := f.awaitVM("a").Settings
		got.BootOrder = nil
		f.Expect(got).To(BeComparableTo(prismsim.Settings{
			ClusterUUID: f.element.UUID, ProjectUUID: project.UUID, Sockets: 3, CoresPerSocket: 4, ThreadsPerCore: 1, MemoryMiB: 15258,
			BootType: "UEFI", MachineType: "PC", Timezone: "UTC", Subnets: subnetUUIDs,
			Categories: map[string][]string{"Team/Cost centre": {"O'Neil & co", "b"}, ownedKey: {"owned"}},
			GPUs:       []prismsim.GPU{{Name: "T4", DeviceID: 1, Mode: "PASSTHROUGH_COMPUTE", Vendor: "NVIDIA"}, {Name: "GRID", DeviceID: 2, Mode: "VIRTUAL", Vendor: "NVIDIA"}},
			Disks: []prismsim.Disk{
				{Type: "DISK", Adapter: "SCSI", Index: 0, SizeBytes: 120 << 30, ImageUUID: f.image.UUID},
				{Type: "DISK", Adapter: "SCSI", Index: 2, SizeBytes: 2 << 30, ImageUUID: data.UUID, ContainerUUID: container.UUID, Flash: true},
				{Type: "DISK", Adapter: "SCSI", Index: 3, SizeBytes: 1 << 30},
				{Type: "DISK", Adapter: "SCSI", Index: 1, SizeBytes: 1 << 30},
				{Type: "DISK", Adapter: "PCI", Index: 1, SizeBytes: 1 << 30},
				{Type: "DISK", Adapter: "PCI", Index: 0, SizeBytes: 1 << 30},
				{Type: "CDROM", Adapter: "SATA", Index: 3, ImageUUID: iso.UUID},
				{Type: "CDROM", Adapter: "IDE", Index: 1},
			},
		}, ignoreGPUNames))
	})
}

func TestFirmware(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.add("legacy", func(s *spec) { s.BootType = infrav1.NutanixBootTypeLegacy })
		f.Expect(f.awaitVM("legacy").Settings).To(And(HaveField("BootType", "LEGACY"), HaveField("BootOrder", []string{"CDROM", "DISK", "NETWORK"})))

		f.add("secure", func(s *spec) {
			s.BootType = infrav1.NutanixBootTypeSecureBoot
			s.DataDisks = []infrav1.NutanixMachineVMDisk{dataDisk("CDRom", "IDE", 1), dataDisk("CDRom", "SATA", 1)}
		})
		got := f.awaitVM("secure").Settings
		f.Expect(got).To(And(HaveField("BootType", "SECURE_BOOT"), HaveField("MachineType", "Q35")))
		f.Expect(got.Disks[1:]).To(Equal([]prismsim.Disk{{Type: "CDROM", Adapter: "SATA", Index: 2}, {Type: "CDROM", Adapter: "SATA", Index: 1}}))
		f.Expect(f.events).To(ContainElement(HavePrefix("Warning VMDiffers spec.dataDisks[0] is attached to SATA")))
	})
}

func TestABadSpecNamesItsField(t *testing.T) {
	for message, spoil := range map[string]func(*spec){
		"spec.memorySize: 1Gi is below the 2Gi minimum":                    func(s *spec) { s.MemorySize = resource.MustParse("1Gi") },
		"spec.memorySize: 2Ei is too large":                                func(s *spec) { s.MemorySize = resource.MustParse("2Ei") },
		"spec.systemDiskSize: 120 is below the 20Gi minimum":               func(s *spec) { s.SystemDiskSize = resource.MustParse("120") },
		`spec.cluster: no Prism Element with name "pc1"`:                   func(s *spec) { s.Cluster = *byName("pc1") },
		"spec.cluster: give a Prism Element":                               func(s *spec) { s.Cluster = infrav1.NutanixResourceIdentifier{} },
		"spec.subnet: give at least one subnet":                            func(s *spec) { s.Subnets = nil },
		`spec.subnet[1]: no subnet with name "ne."`:                        func(s *spec) { s.Subnets = subnets("net", "ne.") },
		`spec.project: no project with name "none"`:                        func(s *spec) { s.Project = byName("none") },
		`spec.gpus[0]: the VM's Prism Element has no GPU with name "H100"`: func(s *spec) { s.GPUs = []infrav1.NutanixGPU{{Type: "name", Name: "H100"}} },
		`spec.additionalCategories[0]: no category "a" with value "b"`: func(s *spec) {
			s.AdditionalCategories = []infrav1.NutanixCategoryIdentifier{{Key: "a", Value: "b"}}
		},
		"spec.dataDisks[1].deviceProperties: SCSI index 2 is taken by spec.dataDisks[0]": func(s *spec) {
			s.DataDisks = []infrav1.NutanixMachineVMDisk{dataDisk("Disk", "SCSI", 2), dataDisk("Disk", "SCSI", 2)}
		},
		"spec.dataDisks[0].deviceProperties: SCSI index 0 is taken by the system disk": func(s *spec) {
			s.DataDisks = []infrav1.NutanixMachineVMDisk{literal(dataDisk("Disk", "SCSI", 0))}
		},
		"spec.dataDisks[0].deviceProperties.adapterType: a CD-ROM needs IDE or SATA": func(s *spec) {
			s.DataDisks = []infrav1.NutanixMachineVMDisk{dataDisk("CDRom", "PCI", 0)}
		},
		"spec.imageLookup.format: error parsing regexp": func(s *spec) { s.Image, s.ImageLookup = nil, &infrav1.NutanixImageLookup{Format: "("} },
		"spec.bootstrapRef.kind":                        func(s *spec) { s.BootstrapRef = &corev1.ObjectReference{Kind: "ConfigMap", Name: "a"} },
		"spec.bootstrapRef.namespace":                   func(s *spec) { s.BootstrapRef = &corev1.ObjectReference{Kind: "Secret", Name: "a", Namespace: "other"} },
	} {
		t.Run(message, func(t *testing.T) {
			inBothDialects(t, func(f *fixture) {
				f.add("good")
				good := f.machine("good").Spec
				f.deleteNutanixMachine("good")
				f.add("a", spoil)
				f.Expect(f.await("a", infrav1.InvalidSpecReason, 0)).To(HavePrefix(message))
				f.Expect(f.prism.Writes()).To(BeEmpty())
				edit(f, "a", func(m *infrav1.NutanixMachine) { m.Spec = good })
				f.await("a", infrav1.ReadyReason, 6*time.Second)
			})
		})
	}
}

func TestSubnetNamesAreScopedToTheElement(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.prism.AddSubnet(prismsim.Subnet{Name: "net", ClusterUUID: f.prism.AddCluster(prismsim.Cluster{Name: "pe2"}).UUID})
		overlay := f.prism.AddSubnet(prismsim.Subnet{Name: "overlay"})
		f.prism.AddSubnet(prismsim.Subnet{Name: "twice"})
		f.prism.AddSubnet(prismsim.Subnet{Name: "twice", ClusterUUID: f.element.UUID})
		f.add("a", func(s *spec) { s.Subnets = subnets("overlay", "net") })
		f.add("b", func(s *spec) { s.Subnets = subnets("twice") })
		f.Expect(f.awaitVM("a").Settings.Subnets).To(Equal([]string{overlay.UUID, f.subnet.UUID}))
		f.Expect(f.ready("b").Message).To(Equal(`spec.subnet[0]: 2 subnets are named "twice" on Prism Element pe1: give a UUID`))
	})
}

func TestImagesMatchByExactNameAndType(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		const name = "rhcos|4.20"
		for _, other := range []prismsim.Image{{Name: name, Type: prismsim.ISOImage}, {Name: "rhcos|4x20"}, {Name: name + "-old"}, {Name: "4.20"}} {
			f.prism.AddImage(other)
		}
		image := f.prism.AddImage(prismsim.Image{Name: name})
		f.prism.Configure(func(o *prismsim.Options) { o.PageLimit = 2 })
		f.prism.Inject(prismsim.Fault{Op: prismsim.ListImages, Shift: 5})
		f.add("a", func(s *spec) { s.Image = byName(name) })
		f.Expect(f.awaitVM("a").Settings.Disks[0].ImageUUID).To(Equal(image.UUID))
	})
}

func TestImageLookupTakesTheNewestMatch(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		var images []prismsim.Image
		for _, name := range []string{"capx-rocky-1.34.1-z", "capx-rocky-1.34.1-b", "capx-rocky-1.35.0-c"} {
			images = append(images, f.prism.AddImage(prismsim.Image{Name: name}))
			f.run(time.Hour)
		}
		f.add("a", func(s *spec) { s.Image, s.ImageLookup = nil, &infrav1.NutanixImageLookup{BaseOS: "rocky"} })
		edit(f, "a", func(m *clusterv1.Machine) { m.Spec.Version = "v1.34.1" })
		f.Expect(f.awaitVM("a").Settings.Disks[0].ImageUUID).To(Equal(images[1].UUID))
	})
}

func TestGPUsAreCounted(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		t4 := prismsim.GPU{Name: "T4", DeviceID: 1}
		f.prism.AddHost(prismsim.Host{Name: "h", ClusterUUID: f.element.UUID, GPUs: []prismsim.GPU{t4, t4, t4}})
		two := func(s *spec) { s.GPUs = []infrav1.NutanixGPU{{Type: "name", Name: "T4"}, {Type: "name", Name: "T4"}} }
		f.add("a", two)
		f.add("b", two)
		f.awaitVM("a")
		f.run(time.Hour)
		f.Expect(f.ready("b").Reason).To(Equal(infrav1.WaitingForGPUReason))
		f.Expect(f.count(prismsim.CreateVM)).To(Equal(1))
		f.delete("a")
		f.await("b", infrav1.ReadyReason, 30*time.Second)
	})
}

func TestFailureDomainsPlaceOnlyLaterMachines(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		pe2 := f.prism.AddCluster(prismsim.Cluster{Name: "pe2"})
		net2 := f.prism.AddSubnet(prismsim.Subnet{Name: "net", ClusterUUID: pe2.UUID})
		addIn := func(name, domain string) {
			f.add(name)
			edit(f, name, func(m *clusterv1.Machine) { m.Spec.FailureDomain = domain })
		}
		addIn("a", "east")
		f.Expect(f.await("a", infrav1.InvalidSpecReason, 0)).To(ContainSubstring("NutanixFailureDomain east does not exist"))
		f.store.put(&infrav1.NutanixFailureDomain{ObjectMeta: named("east"), Spec: infrav1.NutanixFailureDomainSpec{PrismElementCluster: *byName("pe2"), Subnets: subnets("net")}})
		a := f.awaitVM("a")
		f.Expect(a.Settings).To(And(HaveField("ClusterUUID", pe2.UUID), HaveField("Subnets", []string{net2.UUID})))

		edit(f, "east", func(d *infrav1.NutanixFailureDomain) { d.Spec.PrismElementCluster = *byName("pe1") })
		addIn("b", "east")
		f.Expect(f.awaitVM("b").ClusterName).To(Equal("pe1"))
		f.store.remove(&infrav1.NutanixFailureDomain{}, "east")
		f.run(time.Hour)
		f.Expect(f.awaitVM("a")).To(Equal(a))
		f.Expect(f.machine("a").Status.FailureDomain).To(Equal("east"))
		f.delete("a")
		f.awaitGone("a")

		edit(f, "demo", func(c *infrav1.NutanixCluster) {
			c.Spec.FailureDomains = []infrav1.NutanixFailureDomainConfig{{Name: "inline", Cluster: *byUUID(pe2.UUID), Subnets: subnets("net")}}
		})
		addIn("c", "inline")
		f.Expect(f.awaitVM("c").ClusterName).To(Equal("pe2"))
		f.Expect(f.machine("c").Status.FailureDomain).To(Equal("inline"))

		f.adopt("elsewhere")
		edit(f, "elsewhere", func(m *clusterv1.Machine) { m.Spec.FailureDomain = "inline" })
		f.Expect(f.awaitVM("elsewhere").ClusterName).To(Equal("pe1"))
		f.Expect(f.machine("elsewhere").Status.FailureDomain).To(BeEmpty(), "it says where the VM is, not where it should be")
	})
}

func TestAddressesAreSortedAndLeaveOutLinkLocalOnes(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.prism.AddSubnet(prismsim.Subnet{Name: "second"})
		f.add("a", func(s *spec) { s.Subnets = subnets("net", "second") })
		vm := f.awaitVM("a")
		f.prism.SetAddresses(vm.UUID, 0, "192.0.2.9", "169.254.0.2")
		f.prism.SetAddresses(vm.UUID, 1, "192.0.2.10", "192.0.2.9")
		f.run(2 * time.Minute)
		f.Expect(f.machine("a").Status.Addresses).To(HaveExactElements(
			HaveField("Address", "192.0.2.10"), HaveField("Address", "192.0.2.9"), HaveField("Type", clusterv1.MachineInternalDNS), HaveField("Type", clusterv1.MachineHostName)))
	})
}

func TestUserDataSources(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.add("ignition")
		f.Expect(f.awaitVM("ignition")).To(And(HaveField("UserData", ContainSubstring("/etc/hostname")), HaveField("MetaData", BeEmpty())))

		f.add("windows")
		edit(f, "windows", func(m *clusterv1.Machine) {
			m.Labels, m.Spec.Bootstrap.DataSecretName = map[string]string{names.MAPIOSLabel: "Windows"}, ptr.To("windows-user-data")
		})
		f.Expect(f.await("windows", infrav1.WaitingForBootstrapDataReason, 0)).To(ContainSubstring("windows-user-data"))
		f.setSecret("windows-user-data", "userData", "<powershell>\r\n</powershell>")
		f.Expect(string(f.awaitVM("windows").UserData)).To(Equal("<powershell>\r\n</powershell>"))

		f.setSecret("kubeadm", "value", "#cloud-config\nruncmd: []\n")
		f.add("cloud-init", func(s *spec) { s.BootstrapRef = &corev1.ObjectReference{Kind: "Secret", Name: "kubeadm"} })
		vm := f.awaitVM("cloud-init")
		f.Expect(string(vm.UserData)).To(Equal("#cloud-config\nruncmd: []\n"))
		f.Expect(string(vm.MetaData)).To(ContainSubstring(`"hostname":"cloud-init"`))

		iso := f.prism.AddImage(prismsim.Image{Name: "demo-bootstrap-ign.iso", Type: prismsim.ISOImage})
		f.add("bootstrap", func(s *spec) { s.BootstrapRef = &corev1.ObjectReference{Kind: "Image", Name: iso.Name} })
		vm = f.awaitVM("bootstrap")
		f.Expect(vm.UserData).To(BeEmpty())
		f.Expect(vm.Settings.Disks[1:]).To(Equal([]prismsim.Disk{{Type: "CDROM", Adapter: "IDE", ImageUUID: iso.UUID}}))
	})
}

func TestAMachinesOwnCredentials(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.setLogin("credentials", prismsim.Username, "stale-password")
		f.prism.AddAPIKey("key-0123456789")
		f.add("a", func(s *spec) { s.CredentialsSecret = &infrav1.LocalReference{Name: "own"} })
		f.await("a", infrav1.CredentialsMissingReason, 0)
		f.setSecret("own", "credentials", `[{"type":"api_key","data":{"prismCentral":{"apiKey":"key-0123456789"}}}]`)
		f.awaitVM("a")
		f.delete("a")
		f.awaitGone("a")
		f.Expect(f.prism.FailedLogins() + f.prism.Logins()).To(BeZero())
	})
}

func TestTheOwnershipCategoryFollowsTheMachineAPILabel(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		f.add("a")
		edit(f, "a", func(m *clusterv1.Machine) { m.Labels = map[string]string{names.MAPIClusterLabel: "other"} })
		f.Expect(f.awaitVM("a").Settings.Categories).To(BeEmpty())
		f.Expect(f.events).To(ContainElement(HavePrefix("Warning VMDiffers the category kubernetes-io-cluster-other=owned does not exist")))
		f.Expect(f.count(prismsim.CreateCategory)).To(BeZero())
	})
}

func withoutPrerequisites(f *fixture) {
	f.prism.Remove(f.image.UUID)
	f.prism.Remove(f.owned.UUID)
	edit(f, "demo", func(c *infrav1.NutanixCluster) {
		c.Spec.CreateIfMissing = infrav1.NutanixPrerequisites{OwnershipCategory: true, Images: []infrav1.NutanixImageSource{{Name: "rhcos", URL: "https://mirror.invalid/rhcos.qcow2"}}}
	})
}

func TestMissingPrerequisitesAreCreatedOnce(t *testing.T) {
	for name, fault := range map[string]prismsim.Fault{
		"no fault":        {},
		"lost reply":      {Drop: true},
		"slow download":   {SlowTask: 5 * time.Minute},
		"failed download": {FailTask: "the mirror is down"},
	} {
		t.Run(name, func(t *testing.T) {
			inBothDialects(t, func(f *fixture) {
				withoutPrerequisites(f)
				fault := fault
				fault.Op = prismsim.CreateImage
				f.prism.Inject(fault)
				f.prism.Inject(prismsim.Fault{Op: prismsim.CreateCategory, Drop: fault.Drop})
				for _, name := range []string{"a", "b", "c"} {
					f.add(name)
				}
				f.await("a", infrav1.WaitingForImageReason, 5*time.Second)
				if fault.FailTask != "" {
					f.run(10 * time.Second)
					f.Expect(f.ready("a").Message).To(ContainSubstring(fault.FailTask))
				}
				owned := map[string][]string{ownedKey: {"owned"}}
				for _, name := range []string{"a", "b", "c"} {
					f.Expect(f.awaitVM(name).Settings.Categories).To(Equal(owned))
				}
				f.Expect(f.prism.Images()).To(ConsistOf(And(HaveField("SourceURL", "https://mirror.invalid/rhcos.qcow2"), HaveField("Categories", owned))))
			})
		})
	}
}

func TestARestartDuringADownloadStillGivesMachines(t *testing.T) {
	inBothDialects(t, func(f *fixture) {
		withoutPrerequisites(f)
		f.add("a")
		f.awaitRequest(prismsim.CreateImage)
		f.restart()
		f.awaitVM("a")
		f.run(time.Minute)
		f.add("b")
		f.awaitVM("b")
		f.Expect(f.prism.Images()).To(HaveEach(HaveField("Categories", HaveKey(ownedKey))))
	})
}

func TestNothingIsCreatedForAnInvalidMachine(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	withoutPrerequisites(f)
	f.add("a", func(s *spec) { s.Subnets = subnets("none") })
	f.run(time.Minute)
	f.Expect(f.ready("a").Message).To(HavePrefix("spec.subnet[0]"))
	f.Expect(f.prism.Writes()).To(BeEmpty())
}

func TestAStoredSizeThatCannotBeReadMakesNoVM(t *testing.T) {
	f := newFixture(t, prismsim.Both)
	var stored infrav1.NutanixMachine
	f.Expect(json.Unmarshal([]byte(`{"spec":{"dataDisks":[{"diskSize":"1e-999999999"}]}}`), &stored)).To(Succeed())
	for _, name := range []string{"fixed", "deleted"} {
		f.add(name, func(s *spec) { s.DataDisks = stored.Spec.DataDisks })
		f.Expect(f.await(name, infrav1.InvalidSpecReason, 0)).To(HavePrefix("spec.dataDisks[0].diskSize: it is 0, or cannot be read"))
	}
	f.delete("deleted")
	f.awaitGone("deleted")
	f.Expect(f.prism.Writes()).To(BeEmpty())
	edit(f, "fixed", func(m *infrav1.NutanixMachine) { m.Spec.DataDisks[0].DiskSize = resource.MustParse("1Gi") })
	f.awaitVM("fixed")
}
