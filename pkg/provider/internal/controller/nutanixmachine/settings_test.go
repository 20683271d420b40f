package nutanixmachine

import (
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
	inBothDialects(t, func(w *world) {
		var subnetNames, subnetUUIDs []string
		for i := range 32 {
			s := w.prism.AddSubnet(prismsim.Subnet{Name: fmt.Sprint("net-", i), ClusterUUID: w.element.UUID})
			subnetNames, subnetUUIDs = append([]string{s.Name}, subnetNames...), append([]string{s.UUID}, subnetUUIDs...)
		}
		project := w.prism.AddProject(prismsim.Project{Name: "team"})
		w.prism.AddStorageContainer(prismsim.StorageContainer{Name: "fast", ClusterUUID: w.prism.AddCluster(prismsim.Cluster{Name: "pe2"}).UUID})
		container := w.prism.AddStorageContainer(prismsim.StorageContainer{Name: "fast", ClusterUUID: w.element.UUID})
		data, iso := w.prism.AddImage(prismsim.Image{Name: "data"}), w.prism.AddImage(prismsim.Image{Name: "data", Type: prismsim.ISOImage})
		w.prism.AddCategory("Team/Cost centre", "O'Neil & co")
		w.prism.AddCategory("Team/Cost centre", "b")
		w.prism.AddHost(prismsim.Host{Name: "h", ClusterUUID: w.element.UUID, GPUs: []prismsim.GPU{{Name: "T4", DeviceID: 1}, {Name: "GRID", DeviceID: 2, Mode: "VIRTUAL"}}})

		w.add("a", func(s *spec) {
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
		got := w.awaitVM("a").Settings
		got.BootOrder = nil
		w.Expect(got).To(BeComparableTo(prismsim.Settings{
			ClusterUUID: w.element.UUID, ProjectUUID: project.UUID, Sockets: 3, CoresPerSocket: 4, ThreadsPerCore: 1, MemoryMiB: 15258,
			BootType: "UEFI", MachineType: "PC", Timezone: "UTC", Subnets: subnetUUIDs,
			Categories: map[string][]string{"Team/Cost centre": {"O'Neil & co", "b"}, ownedKey: {"owned"}},
			GPUs:       []prismsim.GPU{{Name: "T4", DeviceID: 1, Mode: "PASSTHROUGH_COMPUTE", Vendor: "NVIDIA"}, {Name: "GRID", DeviceID: 2, Mode: "VIRTUAL", Vendor: "NVIDIA"}},
			Disks: []prismsim.Disk{
				{Type: "DISK", Adapter: "SCSI", Index: 0, SizeBytes: 120 << 30, ImageUUID: w.image.UUID},
				{Type: "DISK", Adapter: "SCSI", Index: 2, SizeBytes: 2 << 30, ImageUUID: data.UUID, ContainerUUID: container.UUID, Flash: true},
				{Type: "DISK", Adapter: "SCSI", Index: 3, SizeBytes: 1 << 30},
				{Type: "DISK", Adapter: "SCSI", Index: 1, SizeBytes: 1 << 30},
				{Type: "DISK", Adapter: "PCI", Index: 1, SizeBytes: 1 << 30},
				{Type: "DISK", Adapter: "PCI", Index: 0, SizeBytes: 1 << 30},
				{Type: "CDROM", Adapter: "SATA", Index: 3, ImageUUID: iso.UUID},
				{Type: "CDROM", Adapter: "IDE", Index: 0},
			},
		}, ignoreGPUNames))
	})
}

func TestFirmware(t *testing.T) {
	inBothDialects(t, func(w *world) {
		w.add("legacy", func(s *spec) { s.BootType = infrav1.NutanixBootTypeLegacy })
		w.Expect(w.awaitVM("legacy").Settings).To(And(HaveField("BootType", "LEGACY"), HaveField("BootOrder", []string{"CDROM", "DISK", "NETWORK"})))

		w.add("secure", func(s *spec) {
			s.BootType = infrav1.NutanixBootTypeSecureBoot
			s.DataDisks = []infrav1.NutanixMachineVMDisk{dataDisk("CDRom", "IDE", 1), dataDisk("CDRom", "SATA", 1)}
		})
		got := w.awaitVM("secure").Settings
		w.Expect(got).To(And(HaveField("BootType", "SECURE_BOOT"), HaveField("MachineType", "Q35")))
		w.Expect(got.Disks[1:]).To(Equal([]prismsim.Disk{{Type: "CDROM", Adapter: "SATA", Index: 2}, {Type: "CDROM", Adapter: "SATA", Index: 1}}))
		w.Expect(w.events).To(ContainElement(HavePrefix("Warning VMDiffers spec.dataDisks[0] is attached to SATA")))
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
			inBothDialects(t, func(w *world) {
				w.add("good")
				good := w.machine("good").Spec
				w.deleteInfra("good")
				w.add("a", spoil)
				w.Expect(w.await("a", infrav1.InvalidSpecReason, 0)).To(HavePrefix(message))
				w.Expect(w.prism.Writes()).To(BeEmpty())
				edit(w, "a", func(m *infrav1.NutanixMachine) { m.Spec = good })
				w.await("a", infrav1.ReadyReason, 6*time.Second)
			})
		})
	}
}

func TestSubnetNamesAreScopedToTheElement(t *testing.T) {
	inBothDialects(t, func(w *world) {
		w.prism.AddSubnet(prismsim.Subnet{Name: "net", ClusterUUID: w.prism.AddCluster(prismsim.Cluster{Name: "pe2"}).UUID})
		overlay := w.prism.AddSubnet(prismsim.Subnet{Name: "overlay"})
		w.prism.AddSubnet(prismsim.Subnet{Name: "twice"})
		w.prism.AddSubnet(prismsim.Subnet{Name: "twice", ClusterUUID: w.element.UUID})
		w.add("a", func(s *spec) { s.Subnets = subnets("overlay", "net") })
		w.add("b", func(s *spec) { s.Subnets = subnets("twice") })
		w.Expect(w.awaitVM("a").Settings.Subnets).To(Equal([]string{overlay.UUID, w.subnet.UUID}))
		w.Expect(w.ready("b").Message).To(Equal(`spec.subnet[0]: 2 subnets are named "twice" on Prism Element pe1: give a UUID`))
	})
}

func TestImagesMatchByExactNameAndType(t *testing.T) {
	inBothDialects(t, func(w *world) {
		const name = "rhcos|4.20"
		for _, other := range []prismsim.Image{{Name: name, Type: prismsim.ISOImage}, {Name: "rhcos|4x20"}, {Name: name + "-old"}, {Name: "4.20"}} {
			w.prism.AddImage(other)
		}
		image := w.prism.AddImage(prismsim.Image{Name: name})
		w.prism.Configure(func(o *prismsim.Options) { o.PageLimit = 2 })
		w.prism.Inject(prismsim.Fault{Op: prismsim.ListImages, Shift: 5})
		w.add("a", func(s *spec) { s.Image = byName(name) })
		w.Expect(w.awaitVM("a").Settings.Disks[0].ImageUUID).To(Equal(image.UUID))
	})
}

func TestImageLookupTakesTheNewestMatch(t *testing.T) {
	inBothDialects(t, func(w *world) {
		var images []prismsim.Image
		for _, name := range []string{"capx-rocky-1.34.1-z", "capx-rocky-1.34.1-b", "capx-rocky-1.35.0-c"} {
			images = append(images, w.prism.AddImage(prismsim.Image{Name: name}))
			w.run(time.Hour)
		}
		w.add("a", func(s *spec) { s.Image, s.ImageLookup = nil, &infrav1.NutanixImageLookup{BaseOS: "rocky"} })
		edit(w, "a", func(m *clusterv1.Machine) { m.Spec.Version = "v1.34.1" })
		w.Expect(w.awaitVM("a").Settings.Disks[0].ImageUUID).To(Equal(images[1].UUID))
	})
}

func TestGPUsAreCounted(t *testing.T) {
	inBothDialects(t, func(w *world) {
		t4 := prismsim.GPU{Name: "T4", DeviceID: 1}
		w.prism.AddHost(prismsim.Host{Name: "h", ClusterUUID: w.element.UUID, GPUs: []prismsim.GPU{t4, t4, t4}})
		two := func(s *spec) { s.GPUs = []infrav1.NutanixGPU{{Type: "name", Name: "T4"}, {Type: "name", Name: "T4"}} }
		w.add("a", two)
		w.add("b", two)
		w.awaitVM("a")
		w.run(time.Hour)
		w.Expect(w.ready("b").Reason).To(Equal(infrav1.WaitingForGPUReason))
		w.Expect(w.count(prismsim.CreateVM)).To(Equal(1))
		w.delete("a")
		w.await("b", infrav1.ReadyReason, 30*time.Second)
	})
}

func TestFailureDomainsPlaceOnlyLaterMachines(t *testing.T) {
	inBothDialects(t, func(w *world) {
		pe2 := w.prism.AddCluster(prismsim.Cluster{Name: "pe2"})
		net2 := w.prism.AddSubnet(prismsim.Subnet{Name: "net", ClusterUUID: pe2.UUID})
		addIn := func(name, domain string) {
			w.add(name)
			edit(w, name, func(m *clusterv1.Machine) { m.Spec.FailureDomain = domain })
		}
		addIn("a", "east")
		w.Expect(w.await("a", infrav1.InvalidSpecReason, 0)).To(ContainSubstring("NutanixFailureDomain east does not exist"))
		w.store.put(&infrav1.NutanixFailureDomain{ObjectMeta: named("east"), Spec: infrav1.NutanixFailureDomainSpec{PrismElementCluster: *byName("pe2"), Subnets: subnets("net")}})
		a := w.awaitVM("a")
		w.Expect(a.Settings).To(And(HaveField("ClusterUUID", pe2.UUID), HaveField("Subnets", []string{net2.UUID})))

		edit(w, "east", func(d *infrav1.NutanixFailureDomain) { d.Spec.PrismElementCluster = *byName("pe1") })
		addIn("b", "east")
		w.Expect(w.awaitVM("b").ClusterName).To(Equal("pe1"))
		w.store.remove(&infrav1.NutanixFailureDomain{}, "east")
		w.run(time.Hour)
		w.Expect(w.awaitVM("a")).To(Equal(a))
		w.delete("a")
		w.awaitGone("a")

		edit(w, "demo", func(c *infrav1.NutanixCluster) {
			c.Spec.FailureDomains = []infrav1.NutanixFailureDomainConfig{{Name: "inline", Cluster: *byUUID(pe2.UUID), Subnets: subnets("net")}}
		})
		addIn("c", "inline")
		w.Expect(w.awaitVM("c").ClusterName).To(Equal("pe2"))
	})
}

func TestAddressesAreSortedAndLeaveOutLinkLocalOnes(t *testing.T) {
	inBothDialects(t, func(w *world) {
		w.prism.AddSubnet(prismsim.Subnet{Name: "second"})
		w.add("a", func(s *spec) { s.Subnets = subnets("net", "second") })
		vm := w.awaitVM("a")
		w.prism.SetAddresses(vm.UUID, 0, "192.0.2.9", "169.254.0.2")
		w.prism.SetAddresses(vm.UUID, 1, "192.0.2.10", "192.0.2.9")
		w.run(2 * time.Minute)
		w.Expect(w.machine("a").Status.Addresses).To(HaveExactElements(
			HaveField("Address", "192.0.2.10"), HaveField("Address", "192.0.2.9"), HaveField("Type", clusterv1.MachineInternalDNS), HaveField("Type", clusterv1.MachineHostName)))
	})
}

func TestUserDataSources(t *testing.T) {
	inBothDialects(t, func(w *world) {
		w.add("ignition")
		w.Expect(w.awaitVM("ignition")).To(And(HaveField("UserData", ContainSubstring("/etc/hostname")), HaveField("MetaData", BeEmpty())))

		w.add("windows")
		edit(w, "windows", func(m *clusterv1.Machine) {
			m.Labels, m.Spec.Bootstrap.DataSecretName = map[string]string{names.MAPIOSLabel: "Windows"}, ptr.To("windows-user-data")
		})
		w.Expect(w.await("windows", infrav1.WaitingForBootstrapDataReason, 0)).To(ContainSubstring("windows-user-data"))
		w.setSecret("windows-user-data", "userData", "<powershell>\r\n</powershell>")
		w.Expect(string(w.awaitVM("windows").UserData)).To(Equal("<powershell>\r\n</powershell>"))

		w.setSecret("kubeadm", "value", "#cloud-config\nruncmd: []\n")
		w.add("cloud-init", func(s *spec) { s.BootstrapRef = &corev1.ObjectReference{Kind: "Secret", Name: "kubeadm"} })
		vm := w.awaitVM("cloud-init")
		w.Expect(string(vm.UserData)).To(Equal("#cloud-config\nruncmd: []\n"))
		w.Expect(string(vm.MetaData)).To(ContainSubstring(`"hostname":"cloud-init"`))

		iso := w.prism.AddImage(prismsim.Image{Name: "demo-bootstrap-ign.iso", Type: prismsim.ISOImage})
		w.add("bootstrap", func(s *spec) { s.BootstrapRef = &corev1.ObjectReference{Kind: "Image", Name: iso.Name} })
		vm = w.awaitVM("bootstrap")
		w.Expect(vm.UserData).To(BeEmpty())
		w.Expect(vm.Settings.Disks[1:]).To(Equal([]prismsim.Disk{{Type: "CDROM", Adapter: "IDE", ImageUUID: iso.UUID}}))
	})
}

func TestAMachinesOwnCredentials(t *testing.T) {
	inBothDialects(t, func(w *world) {
		w.setLogin("credentials", prismsim.Username, "stale-password")
		w.prism.AddAPIKey("key-0123456789")
		w.add("a", func(s *spec) { s.CredentialsSecret = &infrav1.LocalReference{Name: "own"} })
		w.await("a", infrav1.CredentialsMissingReason, 0)
		w.setSecret("own", "credentials", `[{"type":"api_key","data":{"prismCentral":{"apiKey":"key-0123456789"}}}]`)
		w.awaitVM("a")
		w.delete("a")
		w.awaitGone("a")
		w.Expect(w.prism.FailedLogins() + w.prism.Logins()).To(BeZero())
	})
}

func TestTheOwnershipCategoryFollowsTheMachineAPILabel(t *testing.T) {
	inBothDialects(t, func(w *world) {
		w.add("a")
		edit(w, "a", func(m *clusterv1.Machine) { m.Labels = map[string]string{names.MAPIClusterLabel: "other"} })
		w.Expect(w.awaitVM("a").Settings.Categories).To(BeEmpty())
		w.Expect(w.events).To(ContainElement(HavePrefix("Warning VMDiffers the category kubernetes-io-cluster-other=owned does not exist")))
		w.Expect(w.count(prismsim.CreateCategory)).To(BeZero())
	})
}

func withoutPrerequisites(w *world) {
	w.prism.Remove(w.image.UUID)
	w.prism.Remove(w.owned.UUID)
	edit(w, "demo", func(c *infrav1.NutanixCluster) {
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
			inBothDialects(t, func(w *world) {
				withoutPrerequisites(w)
				fault := fault
				fault.Op = prismsim.CreateImage
				w.prism.Inject(fault)
				w.prism.Inject(prismsim.Fault{Op: prismsim.CreateCategory, Drop: fault.Drop})
				for _, name := range []string{"a", "b", "c"} {
					w.add(name)
				}
				w.await("a", infrav1.WaitingForImageReason, 5*time.Second)
				if fault.FailTask != "" {
					w.run(10 * time.Second)
					w.Expect(w.ready("a").Message).To(ContainSubstring(fault.FailTask))
				}
				owned := map[string][]string{ownedKey: {"owned"}}
				for _, name := range []string{"a", "b", "c"} {
					w.Expect(w.awaitVM(name).Settings.Categories).To(Equal(owned))
				}
				w.Expect(w.prism.Images()).To(ConsistOf(And(HaveField("SourceURL", "https://mirror.invalid/rhcos.qcow2"), HaveField("Categories", owned))))
			})
		})
	}
}

func TestARestartDuringADownloadStillGivesMachines(t *testing.T) {
	inBothDialects(t, func(w *world) {
		withoutPrerequisites(w)
		w.add("a")
		w.awaitRequest(prismsim.CreateImage)
		w.restart()
		w.awaitVM("a")
		w.run(time.Minute)
		w.add("b")
		w.awaitVM("b")
		w.Expect(w.prism.Images()).To(HaveEach(HaveField("Categories", HaveKey(ownedKey))))
	})
}

func TestNothingIsCreatedForAnInvalidMachine(t *testing.T) {
	w := newWorld(t, prismsim.Both)
	withoutPrerequisites(w)
	w.add("a", func(s *spec) { s.Subnets = subnets("none") })
	w.run(time.Minute)
	w.Expect(w.ready("a").Message).To(HavePrefix("spec.subnet[0]"))
	w.Expect(w.prism.Writes()).To(BeEmpty())
}
