package prismsim

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// v4VisibleVM hides a VM until it is made: v4 has no pending state.
func (s *Sim) v4VisibleVM(uuid string) *vm {
	if v := s.visibleVM(uuid); v != nil && v.State != statePending && s.hasV4(v.Settings.ClusterUUID) {
		return v
	}
	return nil
}

func (s *Sim) v4GetVM(c *call) (answer, *problem) {
	v := s.v4VisibleVM(c.Target)
	if v != nil {
		c.header.Set("ETag", v.etag())
	}
	return v4Get(c, "VM", v, s.v4VMFor(c))
}

func (s *Sim) v4ListVMs(c *call) (answer, *problem) {
	by := attributes[vm]{
		"name":          func(v *vm) string { return v.Name },
		"extId":         func(v *vm) string { return v.UUID },
		"powerState":    func(v *vm) string { return v.PowerState },
		"cluster/extId": func(v *vm) string { return v.Settings.ClusterUUID },
	}
	if s.release().stableBIOSUUID {
		by["biosUuid"] = func(v *vm) string { return v.BIOSUUID }
	}
	listed := slices.DeleteFunc(s.listedVMs(), func(v *vm) bool { return !s.hasV4(v.Settings.ClusterUUID) })
	return v4List(s, c, listed, by, s.v4VMFor(c))
}

// v4VMFor renders a VM with only the fields of the version that was asked for.
func (s *Sim) v4VMFor(c *call) func(*vm) v4VM {
	return func(v *vm) v4VM {
		out := s.v4RenderVM(v)
		if c.minor < 2 {
			out.CustomAttributes = nil
		}
		if c.minor < 1 {
			out.Project = nil
		}
		return out
	}
}

// v4CreateVM leaves the VM off whatever powerState says: only an action starts it.
func (s *Sim) v4CreateVM(c *call) (*task, *problem) {
	var in v4VM
	if p := c.decode(&in); p != nil {
		return nil, p
	}
	spec, p := s.v4ParseVM(in)
	if p != nil {
		return nil, p
	}
	element := spec.Settings.ClusterUUID
	switch {
	case c.minor < 1 && in.Project != nil, c.minor < 2 && in.CustomAttributes != nil:
		return nil, invalid("The VM has a field that v4.%d does not.", c.minor)
	case !s.hasV4(element):
		return nil, badReference("The cluster %s does not support this operation.", element)
	case s.checksUserData(element) && len(spec.UserData) > 0 && !bytes.HasPrefix(spec.UserData, []byte("#cloud-config")):
		c.fault.FailTask = "The cloud-init script must start with #cloud-config."
	}
	_, p = s.createVM(c, spec)
	return c.task, p
}

func v4SetPower(state string) func(*Sim, *call, *vm) (*task, *problem) {
	return func(s *Sim, c *call, v *vm) (*task, *problem) {
		client := c.Client
		return s.updateVM(c, v, func(at time.Time) string {
			if v.PowerState == state {
				return "The VM is already " + state + "."
			}
			return s.setPower(v, state, at, client)
		})
	}
}

func (s *Sim) v4AddCustomAttributes(c *call, v *vm) (*task, *problem) {
	var in struct {
		v4Object
		Attributes []string `json:"customAttributes"`
	}
	if p := c.decode(&in); p != nil {
		return nil, p
	}
	client := c.Client
	return s.updateVM(c, v, func(time.Time) string {
		v.CustomAttributes = append(v.CustomAttributes, in.Attributes...)
		s.emit(VMUpdated, v, client)
		return ""
	})
}

// member checks which member of a union an object is.
func (c *checker) member(field string, o v4Object, allowed ...string) {
	c.require(slices.Contains(allowed, o.Type), "%s.$objectType: %q is not one of %v", field, o.Type, allowed)
}

func (s *Sim) v4ParseVM(in v4VM) (VM, *problem) {
	var c checker
	c.require(in.ExtID == "", "extId: is read-only")
	c.length("name", in.Name, 1, 80)
	c.length("description", in.Description, 0, 1000)
	c.enum("powerState", in.PowerState, PowerOn, PowerOff)
	memory := c.positive("memorySizeBytes", in.MemoryBytes)
	c.require(memory%mib == 0, "memorySizeBytes: must be a whole number of MiB")
	v := VM{Name: in.Name, Description: in.Description, BIOSUUID: in.BIOSUUID, CustomAttributes: in.CustomAttributes}
	v.Settings = Settings{
		ClusterUUID:    c.extID("cluster", in.Cluster),
		ProjectUUID:    cmp.Or(c.extID("project", in.Project), in.ProjectExtID),
		Sockets:        c.positive("numSockets", in.Sockets),
		CoresPerSocket: c.positive("numCoresPerSocket", in.CoresPerSocket),
		ThreadsPerCore: c.positive("numThreadsPerCore", in.ThreadsPerCore),
		MemoryMiB:      memory / mib,
		MachineType:    in.MachineType,
		Timezone:       in.Timezone,
	}
	t := &v.Settings
	t.Categories = s.categoriesByID(&c, render(in.Categories, func(r v4Reference) string { return r.ExtID }), t.ProjectUUID)
	if in.Boot != nil {
		t.BootType, t.BootOrder = c.v4BootType(in.Boot), in.Boot.Order
	}
	for i, nic := range in.NICs {
		t.Subnets = append(t.Subnets, c.v4Subnet(fmt.Sprintf("nics[%d]", i), nic))
	}
	for i, d := range in.Disks {
		t.Disks = append(t.Disks, c.v4Disk(fmt.Sprintf("disks[%d]", i), deviceDisk, d))
	}
	for i, d := range in.CDROMs {
		t.Disks = append(t.Disks, c.v4Disk(fmt.Sprintf("cdRoms[%d]", i), deviceCDROM, d))
	}
	for _, g := range in.GPUs {
		t.GPUs = append(t.GPUs, GPU{DeviceID: g.DeviceID, Mode: g.Mode, Vendor: g.Vendor})
	}
	if in.Customization != nil {
		const field = "guestCustomization.config"
		config := in.Customization.Config
		c.member(field, config.v4Object, ahv+"CloudInit")
		c.enum(field+".datasourceType", config.Datasource, "CONFIG_DRIVE_V2")
		v.MetaData = c.base64(field+".metadata", config.Metadata, maxMetaData)
		if config.Script != nil {
			c.member(field+".cloudInitScript", config.Script.v4Object, ahv+"Userdata")
			v.UserData = c.base64(field+".cloudInitScript.value", config.Script.Value, maxUserData)
		}
	}
	return v, c.first
}

func (c *checker) v4BootType(b *v4Boot) string {
	c.member("bootConfig", b.v4Object, ahv+"LegacyBoot", ahv+"UefiBoot")
	switch {
	case b.Type == ahv+"LegacyBoot":
		c.require(b.Secure == nil, "bootConfig.isSecureBootEnabled: is not a field of LegacyBoot")
		return "LEGACY"
	case b.Secure != nil && *b.Secure:
		return "SECURE_BOOT"
	}
	return "UEFI"
}

func (c *checker) v4Subnet(field string, nic v4NIC) string {
	switch {
	case nic.NICNetwork != nil:
		c.member(field+".nicNetworkInfo", nic.NICNetwork.v4Object, ahv+"VirtualEthernetNicNetworkInfo")
		return c.extID(field+".nicNetworkInfo.subnet", nic.NICNetwork.Subnet)
	case nic.Network != nil:
		return c.extID(field+".networkInfo.subnet", nic.Network.Subnet)
	}
	c.add(invalid("%s: needs a subnet", field))
	return ""
}

func (c *checker) v4Disk(field, deviceType string, in v4Disk) Disk {
	d := Disk{Type: deviceType, Index: automatic}
	if a := in.Address; a != nil {
		d.Adapter = a.Bus
		if a.Index != nil {
			c.require(*a.Index >= 0, "%s.diskAddress.index: must not be negative", field)
			d.Index = *a.Index
		}
	}
	b := in.Backing
	if b == nil {
		return d
	}
	field += ".backingInfo"
	if deviceType == deviceDisk { // A CD-ROM's backing is no union.
		c.member(field, b.v4Object, ahv+"VmDisk")
	}
	d.SizeBytes = c.positive(field+".diskSizeBytes", b.SizeBytes)
	d.ContainerUUID = c.extID(field+".storageContainer", b.Container)
	d.Flash = b.Storage != nil && b.Storage.Flash
	if b.Source != nil {
		c.member(field+".dataSource.reference", b.Source.Reference.v4Object, ahv+"ImageReference")
		d.ImageUUID = b.Source.Reference.ImageExtID
		c.require(uuidPattern.MatchString(d.ImageUUID), "%s.dataSource.reference.imageExtId: %q is not a UUID", field, d.ImageUUID)
	}
	return d
}

func (s *Sim) categoriesByID(c *checker, ids []string, project string) map[string][]string {
	categories := map[string][]string{}
	for _, id := range ids {
		if category := s.categories.get(id); category != nil && s.inScope(category.Scope, project) {
			categories[category.Key] = append(categories[category.Key], category.Value)
		} else {
			c.add(badReference("The category %q does not exist.", id))
		}
	}
	return categories
}

func (s *Sim) categoryIDs(categories map[string][]string, project string) []string {
	var ids []string
	for _, key := range slices.Sorted(maps.Keys(categories)) {
		for _, value := range categories[key] {
			if category := s.categoryFor(key, value, project); category != nil {
				ids = append(ids, category.UUID)
			}
		}
	}
	return ids
}

func (s *Sim) v4RenderVM(v *vm) v4VM {
	t := v.Settings
	out := v4VM{
		v4Object: typed(ahv + "Vm"), ExtID: v.UUID, Name: v.Name, Description: v.Description, CreateTime: v.Created.UTC(), BIOSUUID: v.BIOSUUID,
		Sockets: &t.Sockets, CoresPerSocket: &t.CoresPerSocket, ThreadsPerCore: &t.ThreadsPerCore, MemoryBytes: new(t.MemoryMiB * mib),
		PowerState: v.PowerState, MachineType: t.MachineType, Timezone: t.Timezone, CustomAttributes: v.CustomAttributes,
		Cluster:    v4Ref(ahv+"ClusterReference", t.ClusterUUID),
		Project:    v4Ref(ahv+"ProjectReference", t.ProjectUUID),
		Categories: render(s.categoryIDs(t.Categories, t.ProjectUUID), func(id string) v4Reference { return *v4Ref(ahv+"CategoryReference", id) }),
		Boot:       &v4Boot{v4Object: typed(ahv + "LegacyBoot"), Order: t.BootOrder},
		GPUs: render(t.GPUs, func(g GPU) v4GPU {
			return v4GPU{v4Object: typed(ahv + "Gpu"), DeviceID: g.DeviceID, Mode: g.Mode, Vendor: g.Vendor}
		}),
	}
	if t.BootType != "LEGACY" {
		out.Boot.Type, out.Boot.Secure = ahv+"UefiBoot", new(t.BootType == "SECURE_BOOT")
	}
	for _, d := range t.Disks {
		if d.Type == deviceCDROM {
			out.CDROMs = append(out.CDROMs, v4RenderDisk(v, "CdRom", d))
		} else {
			out.Disks = append(out.Disks, v4RenderDisk(v, "Disk", d))
		}
	}
	for i, g := range s.attachedGroups(v) {
		d := v4RenderDisk(v, "Disk", Disk{Adapter: "SCSI", Index: groupIndex(i)})
		d.Backing = &v4Backing{v4Object: typed(ahv + "ADSFVolumeGroupReference"), VolumeGroup: g.UUID}
		out.Disks = append(out.Disks, d)
	}
	for i := range t.Subnets {
		out.NICs = append(out.NICs, v4RenderNIC(v, i))
	}
	return out
}

func v4RenderDisk(v *vm, objectType string, d Disk) v4Disk {
	b := &v4Backing{v4Object: typed(ahv + "VmDisk"), Container: v4Ref(ahv+"VmDiskContainerReference", d.ContainerUUID)}
	if d.SizeBytes > 0 {
		b.SizeBytes = &d.SizeBytes
	}
	if d.Flash {
		b.Storage = &v4DiskStorage{typed(ahv + "VmDiskStorageConfig"), true}
	}
	if d.ImageUUID != "" {
		b.Source = &v4DataSource{v4Object: typed(ahv + "DataSource"), Reference: v4ImageReference{typed(ahv + "ImageReference"), d.ImageUUID}}
	}
	return v4Disk{
		v4Object: typed(ahv + objectType), ExtID: derivedUUID(v.UUID, d.Adapter, d.Index), Backing: b,
		Address: &v4DiskAddress{typed(ahv + objectType + "Address"), d.Adapter, &d.Index},
	}
}

func v4RenderNIC(v *vm, i int) v4NIC {
	backing := func(objectType string) *v4NICBacking {
		return &v4NICBacking{v4Object: typed(ahv + objectType), MAC: macAddress(v, i), Connected: new(true)}
	}
	network := func(objectType string) *v4NetworkInfo {
		n := &v4NetworkInfo{v4Object: typed(ahv + objectType), NICType: "NORMAL_NIC", Subnet: v4Ref(ahv+"SubnetReference", v.Settings.Subnets[i])}
		if addresses := v.addresses(i); len(addresses) > 0 {
			n.IPv4 = &v4IPv4Info{typed(ahv + "Ipv4Info"), render(addresses, func(ip string) v4IPAddress {
				return v4IPAddress{typed("common.v1.config.IPv4Address"), ip}
			})}
		}
		return n
	}
	return v4NIC{
		v4Object: typed(ahv + "Nic"), ExtID: derivedUUID(v.UUID, "nic", i),
		Backing: backing("EmulatedNic"), Network: network("NicNetworkInfo"),
		NICBacking: backing("VirtualEthernetNic"), NICNetwork: network("VirtualEthernetNicNetworkInfo"),
	}
}
