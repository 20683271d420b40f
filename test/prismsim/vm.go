package prismsim

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Power states.
const (
	PowerOn  = "ON"
	PowerOff = "OFF"
)

const (
	statePending  = "PENDING"
	stateComplete = "COMPLETE"
	stateError    = "ERROR"
	stateDeleting = "DELETE_PENDING"

	deviceDisk  = "DISK"
	deviceCDROM = "CDROM"
)

// VM is a virtual machine, in terms that belong to neither dialect.
type VM struct {
	Name string `json:"name"`
	UUID string `json:"uuid"`
	// BIOSUUID is the guest's system UUID. From 7.6 it differs from UUID after a failover.
	BIOSUUID string `json:"biosUUID"`
	// FirstUUID is the UUID from before any failover. Prism does not report it.
	FirstUUID  string `json:"firstUUID"`
	PowerState string `json:"powerState"`
	// State is PENDING until the VM is made, then COMPLETE, ERROR or DELETE_PENDING.
	State string `json:"state"`
	// Message explains an ERROR.
	Message     string `json:"message,omitempty"`
	Description string `json:"description,omitempty"`
	ClusterName string `json:"clusterName"`
	// Addresses are those that Prism reports, in the order of the NICs.
	Addresses []string `json:"addresses"`
	// Boots counts the times that the VM was powered on.
	Boots int `json:"boots"`
	// CreatedBy is the user agent that asked for the VM, if any did.
	CreatedBy        string    `json:"createdBy,omitempty"`
	Created          time.Time `json:"created"`
	CustomAttributes []string  `json:"customAttributes,omitempty"`
	Settings         Settings  `json:"settings"`
	// UserData and MetaData are what the guest finds on its config drive.
	UserData []byte `json:"-"`
	MetaData []byte `json:"-"`
}

// Settings are a VM's hardware and placement with Prism's defaults filled in,
// so that equivalent requests give equal values in either dialect.
type Settings struct {
	ClusterUUID    string `json:"clusterUUID"`
	ProjectUUID    string `json:"projectUUID,omitempty"`
	Sockets        int64  `json:"sockets"`
	CoresPerSocket int64  `json:"coresPerSocket"`
	ThreadsPerCore int64  `json:"threadsPerCore"`
	MemoryMiB      int64  `json:"memoryMiB"`
	// BootType is LEGACY, UEFI or SECURE_BOOT.
	BootType  string   `json:"bootType"`
	BootOrder []string `json:"bootOrder"`
	// MachineType is PC, Q35 or PSERIES.
	MachineType string `json:"machineType"`
	Timezone    string `json:"timezone"`
	// Subnets has the subnet UUID of each NIC.
	Subnets []string `json:"subnets"`
	// Disks has the disks in the order given, then the CD-ROMs.
	Disks []Disk `json:"disks"`
	GPUs  []GPU  `json:"gpus,omitempty"`
	// Categories has each key's values, sorted.
	Categories map[string][]string `json:"categories,omitempty"`
}

// Disk is a VM's disk or CD-ROM.
type Disk struct {
	// Type is DISK or CDROM.
	Type string `json:"type"`
	// Adapter is SCSI, IDE, PCI, SATA or SPAPR.
	Adapter string `json:"adapter"`
	Index   int64  `json:"index"`
	// SizeBytes is zero for a CD-ROM, which is as large as its image.
	SizeBytes     int64  `json:"sizeBytes,omitempty"`
	ImageUUID     string `json:"imageUUID,omitempty"`
	ContainerUUID string `json:"containerUUID,omitempty"`
	Flash         bool   `json:"flash,omitempty"`
}

// automatic is the index of a disk whose address Prism chooses.
const automatic = -1

// vm is a VM with what only Prism knows.
type vm struct {
	VM
	// leases has each NIC's addresses, which show only while addressed is set.
	leases    [][]string
	addressed bool
	listedAt  time.Time
	version   int64
	lastTask  *task
	// bootFailure makes every power-on fail.
	bootFailure string
	// hidden puts the VM beyond what any account may see.
	hidden bool
}

func (s *Sim) view(v *vm) VM {
	out := v.VM
	out.ClusterName = s.clusterName(v.Settings.ClusterUUID)
	for i := range v.leases {
		out.Addresses = append(out.Addresses, v.addresses(i)...)
	}
	out.CustomAttributes = slices.Clone(v.CustomAttributes)
	out.Settings = v.Settings.clone()
	return out
}

func (v *vm) addresses(nic int) []string {
	if !v.addressed || nic >= len(v.leases) {
		return nil
	}
	return v.leases[nic]
}

func (t Settings) clone() Settings {
	t.BootOrder, t.Subnets = slices.Clone(t.BootOrder), slices.Clone(t.Subnets)
	t.Disks, t.GPUs = slices.Clone(t.Disks), slices.Clone(t.GPUs)
	t.Categories = maps.Clone(t.Categories)
	for key, values := range t.Categories {
		t.Categories[key] = slices.Clone(values)
	}
	return t
}

// withDefaults fills in what Prism does for a request that leaves it out.
func (t Settings) withDefaults() Settings {
	t = t.clone()
	t.Sockets, t.CoresPerSocket, t.ThreadsPerCore = cmp.Or(t.Sockets, 1), cmp.Or(t.CoresPerSocket, 1), cmp.Or(t.ThreadsPerCore, 1)
	t.MemoryMiB = cmp.Or(t.MemoryMiB, 1024)
	t.BootType, t.MachineType, t.Timezone = cmp.Or(t.BootType, "LEGACY"), cmp.Or(t.MachineType, "PC"), cmp.Or(t.Timezone, "UTC")
	if len(t.BootOrder) == 0 {
		t.BootOrder = []string{"CDROM", "DISK", "NETWORK"}
	}
	for key, values := range t.Categories {
		slices.Sort(values)
		t.Categories[key] = slices.Compact(values)
	}
	if len(t.Categories) == 0 {
		t.Categories = nil
	}
	for i := range t.Disks {
		t.place(&t.Disks[i])
	}
	// "DISK" sorts after "CDROM".
	slices.SortStableFunc(t.Disks, func(a, b Disk) int { return cmp.Compare(b.Type, a.Type) })
	return t
}

func (t Settings) place(d *Disk) {
	d.Type = cmp.Or(d.Type, deviceDisk)
	adapter := "SCSI"
	if d.Type == deviceCDROM {
		d.SizeBytes, adapter = 0, "IDE"
		if t.MachineType == "Q35" {
			adapter = "SATA"
		}
	}
	d.Adapter = cmp.Or(d.Adapter, adapter)
	for index := int64(0); d.Index == automatic; index++ {
		if !slices.ContainsFunc(t.Disks, func(o Disk) bool { return o.Adapter == d.Adapter && o.Index == index }) {
			d.Index = index
		}
	}
}

// VMs returns every VM, oldest first, also those on their way in or out.
func (s *Sim) VMs() []VM {
	defer s.enter()()
	vms := make([]VM, len(s.vms.rows))
	for i, v := range s.vms.rows {
		vms[i] = s.view(v)
	}
	return vms
}

// VM returns the VM with a UUID.
func (s *Sim) VM(uuid string) (VM, bool) {
	defer s.enter()()
	v := s.vms.get(uuid)
	if v == nil {
		return VM{}, false
	}
	return s.view(v), true
}

// AddVM adds a VM that someone else made, unchecked and at once. It is running
// unless PowerState says otherwise. Addresses, if given, go to the first NIC.
func (s *Sim) AddVM(spec VM) VM {
	defer s.enter()()
	addresses := spec.Addresses
	spec.Settings = spec.Settings.withDefaults()
	v := s.newVM(spec)
	if len(addresses) > 0 {
		v.leases[0] = slices.Clone(addresses)
	}
	v.State = stateComplete
	s.emit(VMCreated, v, "")
	if spec.PowerState != PowerOff {
		v.PowerState, v.Boots = PowerOn, 1
		s.emit(VMPoweredOn, v, "")
		v.addressed = true
		s.emit(VMAddressed, v, "")
	}
	return s.view(v)
}

func (s *Sim) newVM(spec VM) *vm {
	if spec.UUID == "" {
		spec.UUID = s.newUUID()
	}
	spec.BIOSUUID, spec.FirstUUID = cmp.Or(spec.BIOSUUID, spec.UUID), spec.UUID
	spec.State, spec.PowerState, spec.Created, spec.Addresses = statePending, PowerOff, s.now(), nil
	leases := make([][]string, max(1, len(spec.Settings.Subnets)))
	for i, subnet := range spec.Settings.Subnets {
		leases[i] = []string{s.lease(subnet)}
	}
	return s.vms.put(spec.UUID, vm{VM: spec, leases: leases})
}

// lease gives each subnet a /16 of its own, and never reuses an address.
func (s *Sim) lease(subnet string) string {
	network := slices.Index(s.subnets.rows, s.subnets.get(subnet)) + 1
	n := s.lastAddress[subnet]
	s.lastAddress[subnet]++
	return fmt.Sprintf("10.%d.%d.%d", network%256, n/240%256, n%240+10)
}

// visibleVM returns a VM unless it is missing or hidden, or its Element is out of reach.
func (s *Sim) visibleVM(uuid string) *vm {
	if v := s.vms.get(uuid); v != nil && !v.hidden && !s.disconnected(v.Settings.ClusterUUID) {
		return v
	}
	return nil
}

func (s *Sim) listedVMs() []*vm {
	now := s.now()
	return s.vms.where(func(v *vm) bool {
		return v.State != statePending && !v.listedAt.After(now) && !v.hidden && !s.disconnected(v.Settings.ClusterUUID)
	})
}

func (s *Sim) attachedGroups(v *vm) []*VolumeGroup {
	return s.volumeGroups.where(func(g *VolumeGroup) bool { return slices.Contains(g.VMs, v.UUID) })
}
