package prismsim

import (
	"cmp"
	"encoding/base64"
	"fmt"
	"slices"
	"strconv"
	"time"
)

const (
	mib = 1 << 20
	// The limits on encoded user data and meta data.
	maxUserData = 128000
	maxMetaData = 32000
)

func (s *Sim) v3CreateVM(c *call) (answer, *problem) {
	var in v3Input[v3VMSpec]
	if p := c.decode(&in); p != nil {
		return refuse(p)
	}
	spec, p := v3ParseVM(in, c.FromMAPI())
	if p != nil {
		return refuse(p)
	}
	spec.UUID = in.Metadata.UUID
	t, p := s.v3Once(c, spec.UUID, func() *problem {
		_, p := s.createVM(c, spec)
		return p
	})
	if p != nil {
		return refuse(p)
	}
	in.Metadata.UUID, in.Metadata.SpecVersion = t.entity, 0
	return v3Accepted(in.Metadata, &in.Spec, statePending, t)
}

func (s *Sim) v3GetVM(c *call) (answer, *problem) {
	return v3Get(c, "VM", s.visibleVM(c.Target), s.v3VM)
}

func (s *Sim) v3ListVMs(c *call) (answer, *problem) {
	return v3List(s, c, "vm", s.listedVMs(), attributes[vm]{
		"vm_name":     func(v *vm) string { return v.Name },
		"power_state": func(v *vm) string { return map[string]string{PowerOn: "on", PowerOff: "off"}[v.PowerState] },
	}, s.v3VM)
}

func (s *Sim) v3DeleteVM(c *call) (answer, *problem) {
	v := s.visibleVM(c.Target)
	if v == nil {
		return refuse(notFound("VM", c.Target))
	}
	return v3Deleting(s.deleteVM(c, v))
}

// v3UpdateVM replaces the whole spec, so a client that leaves a field out loses it.
func (s *Sim) v3UpdateVM(c *call) (answer, *problem) {
	v := s.visibleVM(c.Target)
	if v == nil {
		return refuse(notFound("VM", c.Target))
	}
	var in v3Input[v3VMSpec]
	if p := c.decode(&in); p != nil {
		return refuse(p)
	}
	spec, p := v3ParseVM(in, c.FromMAPI())
	if p != nil {
		return refuse(p)
	}
	if in.Metadata.SpecVersion < v.version {
		return refuse(conflict("CONCURRENT_REQUESTS_NOT_ALLOWED", "Edit conflict: the VM %s has changed.", v.UUID))
	}
	settings := spec.Settings.withDefaults()
	if p := s.checkCategories(settings.Categories); p != nil {
		return refuse(p)
	}
	client := c.Client
	t, p := s.updateVM(c, v, func(at time.Time) string {
		for _, g := range s.attachedGroups(v) {
			kept := func(d v3Disk) bool { return d.VolumeGroup != nil && d.VolumeGroup.UUID == g.UUID }
			if !slices.ContainsFunc(in.Spec.Resources.Disks, kept) {
				s.detach(g, v.UUID)
			}
		}
		v.Name, v.Description, v.Settings = spec.Name, spec.Description, settings
		s.emit(VMUpdated, v, client)
		return s.setPower(v, spec.PowerState, at, client)
	})
	if p != nil {
		return refuse(p)
	}
	in.Metadata.UUID = v.UUID
	return v3Accepted(in.Metadata, &in.Spec, statePending, t)
}

func v3ParseVM(in v3Input[v3VMSpec], fromMAPI bool) (VM, *problem) {
	r := in.Spec.Resources
	if r == nil {
		return VM{}, invalid("spec.resources: is required")
	}
	var c checker
	c.require(in.Metadata.Kind == "vm", `metadata.kind: must be "vm"`)
	c.length("spec.name", in.Spec.Name, 1, 256)
	c.length("spec.description", in.Spec.Description, 0, 1000)
	c.enum("spec.resources.power_state", r.PowerState, PowerOn, PowerOff)
	v := VM{Name: in.Spec.Name, Description: in.Spec.Description, PowerState: r.PowerState, BIOSUUID: r.BIOSUUID}
	v.Settings = Settings{
		ClusterUUID:    c.reference("spec.cluster_reference", "cluster", in.Spec.Cluster),
		ProjectUUID:    c.reference("metadata.project_reference", "project", in.Metadata.Project),
		Sockets:        c.positive("spec.resources.num_sockets", r.Sockets),
		CoresPerSocket: c.positive("spec.resources.num_vcpus_per_socket", r.CoresPerSocket),
		ThreadsPerCore: c.positive("spec.resources.num_threads_per_core", r.ThreadsPerCore),
		MemoryMiB:      c.positive("spec.resources.memory_size_mib", r.MemoryMiB),
		MachineType:    r.MachineType,
		Timezone:       r.Timezone,
		Categories:     in.Metadata.categories(),
	}
	t := &v.Settings
	if r.Boot != nil {
		t.BootType, t.BootOrder = r.Boot.Type, r.Boot.Order
	}
	for i, nic := range r.NICs {
		t.Subnets = append(t.Subnets, c.reference(fmt.Sprintf("spec.resources.nic_list[%d].subnet_reference", i), "subnet", nic.Subnet))
	}
	for i, d := range r.Disks {
		if d.VolumeGroup == nil {
			t.Disks = append(t.Disks, c.v3Disk(fmt.Sprintf("spec.resources.disk_list[%d]", i), d, fromMAPI))
		}
	}
	for _, g := range r.GPUs {
		t.GPUs = append(t.GPUs, GPU{DeviceID: g.DeviceID, Mode: g.Mode, Vendor: g.Vendor})
	}
	if r.Customization != nil && r.Customization.CloudInit != nil {
		const field = "spec.resources.guest_customization.cloud_init"
		v.UserData = c.base64(field+".user_data", r.Customization.CloudInit.UserData, maxUserData)
		v.MetaData = c.base64(field+".meta_data", r.Customization.CloudInit.MetaData, maxMetaData)
	}
	return v, c.first
}

func (c *checker) v3Disk(field string, in v3Disk, fromMAPI bool) Disk {
	d := Disk{
		Index:     automatic,
		SizeBytes: cmp.Or(c.positive(field+".disk_size_bytes", in.SizeBytes), c.positive(field+".disk_size_mib", in.SizeMiB)*mib),
		ImageUUID: c.reference(field+".data_source_reference", "image", in.Source),
	}
	if in.Device != nil {
		d.Type = in.Device.Type
		if a := in.Device.Address; a != nil {
			c.require(a.Adapter != "" && a.Index != nil && *a.Index >= 0, "%s.device_properties.disk_address: needs adapter_type and device_index", field)
			if a.Index != nil {
				d.Adapter, d.Index = a.Adapter, *a.Index
			}
		}
	}
	if in.Storage != nil {
		mode := in.Storage.FlashMode
		if fromMAPI && mode == "ON" {
			mode = "ENABLED"
		}
		c.enum(field+".storage_config.flash_mode", mode, "ENABLED", "DISABLED")
		d.Flash = mode == "ENABLED"
		d.ContainerUUID = c.reference(field+".storage_config.storage_container_reference", "storage_container", in.Storage.Container)
	}
	return d
}

func (c *checker) base64(field, encoded string, limit int) []byte {
	if encoded == "" {
		return nil
	}
	c.length(field, encoded, 0, limit)
	data, err := base64.StdEncoding.DecodeString(encoded)
	c.require(err == nil, "%s: is not base64", field)
	return data
}

func (s *Sim) v3VM(v *vm) v3VM {
	t := v.Settings
	meta := v3Metadata{
		Kind: "vm", UUID: v.UUID, SpecVersion: v.version, EntityVersion: strconv.FormatInt(v.version+1, 10),
		CreationTime: v3Time(v.Created), LastUpdateTime: v3Time(v.Created),
	}.withCategories(t.Categories)
	if p := s.projects.get(t.ProjectUUID); p != nil {
		meta.Project = v3Ref("project", p.UUID, p.Name)
	}
	cluster := v3Ref("cluster", t.ClusterUUID, s.clusterName(t.ClusterUUID))
	spec := s.v3Resources(v)
	status := v3VMStatus{Name: v.Name, Description: v.Description, State: v.State, Cluster: cluster}
	if v.State != statePending {
		status.Resources = v3VMResourcesStatus{spec, "AHV"}
		status.Resources.BIOSUUID = v.BIOSUUID
	}
	if v.State == stateError {
		status.Messages = []v3Message{{v.Message, "RESOURCE_SHORTAGE"}}
	}
	if v.lastTask != nil {
		status.Execution = &v3Execution[[]string]{[]string{v.lastTask.uuid}}
	}
	return v3VM{v3Version, meta, &v3VMSpec{Name: v.Name, Description: v.Description, Cluster: cluster, Resources: &spec}, &status}
}

func v3Time(t time.Time) time.Time { return t.UTC().Truncate(time.Second) }

func (s *Sim) v3Resources(v *vm) v3VMResources {
	t := v.Settings
	r := v3VMResources{
		Sockets: &t.Sockets, CoresPerSocket: &t.CoresPerSocket, ThreadsPerCore: &t.ThreadsPerCore, MemoryMiB: &t.MemoryMiB,
		PowerState: v.PowerState, MachineType: t.MachineType, Timezone: t.Timezone,
		Boot:  &v3Boot{Type: t.BootType, Order: t.BootOrder},
		GPUs:  render(t.GPUs, func(g GPU) v3GPU { return v3GPU{g.DeviceID, g.Mode, g.Vendor} }),
		Disks: render(t.Disks, func(d Disk) v3Disk { return v3RenderDisk(v, d) }),
	}
	for i, g := range s.attachedGroups(v) {
		r.Disks = append(r.Disks, v3Disk{
			VolumeGroup: v3Ref("volume_group", g.UUID, g.Name),
			Device:      &v3Device{"VOLUME_GROUP", &v3DiskAddress{"SCSI", new(groupIndex(i))}},
		})
	}
	for i, id := range t.Subnets {
		nic := v3NIC{
			UUID: derivedUUID(v.UUID, "nic", i), Type: "NORMAL_NIC", MAC: macAddress(v, i), Subnet: v3Ref("subnet", id, ""), Connected: new(true),
			Endpoints: render(v.addresses(i), func(ip string) v3Endpoint { return v3Endpoint{ip, "LEARNED"} }),
		}
		if n := s.subnets.get(id); n != nil {
			nic.Subnet.Name = n.Name
		}
		r.NICs = append(r.NICs, nic)
	}
	if len(v.UserData)+len(v.MetaData) > 0 {
		encode := base64.StdEncoding.EncodeToString
		r.Customization = &v3Customization{CloudInit: &v3CloudInit{UserData: encode(v.UserData), MetaData: encode(v.MetaData)}}
	}
	return r
}

func v3RenderDisk(v *vm, d Disk) v3Disk {
	out := v3Disk{
		UUID:   derivedUUID(v.UUID, d.Adapter, d.Index),
		Source: v3Ref("image", d.ImageUUID, ""),
		Device: &v3Device{d.Type, &v3DiskAddress{d.Adapter, &d.Index}},
	}
	if d.SizeBytes > 0 {
		out.SizeBytes, out.SizeMiB = &d.SizeBytes, new((d.SizeBytes+mib-1)/mib)
	}
	if d.Flash || d.ContainerUUID != "" {
		out.Storage = &v3DiskStorage{Container: v3Ref("storage_container", d.ContainerUUID, "")}
		if d.Flash {
			out.Storage.FlashMode = "ENABLED"
		}
	}
	return out
}

// groupIndex is the SCSI index of a VM's nth volume group, clear of its disks.
func groupIndex(n int) int64 { return int64(100 + n) }

func macAddress(v *vm, nic int) string {
	id := derivedUUID(v.FirstUUID, "mac", nic)
	return fmt.Sprintf("50:6b:8d:%s:%s:%s", id[0:2], id[2:4], id[4:6])
}
