package prism

import (
	"slices"
	"strings"
	"time"
)

// Cluster is a Prism Element, or Prism Central itself.
type Cluster struct {
	UUID, Name string
	Central    bool
	// Disconnected means that Prism Central has lost touch with the Element.
	Disconnected bool
	// Version is the release that it runs, such as 7.3.1.
	Version string
}

// Subnet is a network.
type Subnet struct {
	UUID, Name string
	// Elements have the subnet. Prism does not always say which.
	Elements []string
	// Overlay means that the subnet reaches every Element.
	Overlay bool
	Scope   Scope
}

// ImageType tells a disk from a CD.
type ImageType string

// The types of image.
const (
	DiskImage ImageType = "DISK_IMAGE"
	ISOImage  ImageType = "ISO_IMAGE"
)

// Image is a disk or ISO image.
type Image struct {
	UUID, Name, Description string
	Type                    ImageType
	Created                 time.Time
	// State is StateComplete for an image that can be used.
	State string
	Scope Scope
}

// ImageSpec is a disk image for Prism to download.
type ImageSpec struct {
	Name, Description, URL string
	// SHA256, if given, is the digest in hex that the download must have.
	SHA256 string
	// Project, if given, owns the image wherever images belong to projects.
	Project    string
	Categories []Category
}

// Project groups VMs.
type Project struct{ UUID, Name string }

// StorageContainer holds disks on one Element.
type StorageContainer struct{ UUID, Name, Element string }

// Category is a key and one value. Only v4 has a UUID for it.
type Category struct{ UUID, Key, Value string }

// GPU is a model of GPU.
type GPU struct {
	Name         string
	DeviceID     int64
	Mode, Vendor string
}

// GPUStock is a number of free GPUs. A model can have several entries.
type GPUStock struct {
	GPU
	Free int
}

// The states of an entity. A VM has none in v4, and reports StateComplete.
const (
	StateComplete = "COMPLETE"
	StateError    = "ERROR"
	StatePending  = "PENDING"
	StateDeleting = "DELETE_PENDING"
)

// PoweredOn is the power state of a running VM.
const PoweredOn = "ON"

// VMRef is what a list can find a VM by. UUID may be unknown.
type VMRef struct{ UUID, Name string }

// VM is what Prism reports of a virtual machine.
type VM struct {
	UUID, BIOSUUID    string
	Name, Description string
	Element           string
	Hypervisor        string
	PowerState        string
	State             string
	// Message explains StateError.
	Message      string
	Addresses    []string
	VolumeGroups []string
	// Categories have only a UUID in v4, and only a key and value in v3.
	Categories []Category
	// ProviderID is the UUID in the providerid attribute. Only v4 reports it.
	ProviderID string
	// Tasks are the last to have worked on the VM, finished or not. Only v3 reports them.
	Tasks []string
	// ETag guards a write in v4. Lists do not give one.
	ETag string
}

// HasCategory says whether the VM has a category that was looked up in the same dialect.
func (vm VM) HasCategory(c Category) bool {
	return slices.Contains(vm.Categories, Category{UUID: c.UUID}) || slices.Contains(vm.Categories, Category{Key: c.Key, Value: c.Value})
}

// VMPage is some of the Total VMs that an account can see.
type VMPage struct {
	VMs   []VM
	Total int
}

// Boot is a VM's firmware. The zero value leaves the choice to Prism.
type Boot string

// The kinds of firmware.
const (
	BootLegacy Boot = "LEGACY"
	BootUEFI   Boot = "UEFI"
	BootSecure Boot = "SECURE_BOOT"
)

// VMSpec is a VM to create, with every name resolved to a UUID.
type VMSpec struct {
	Name, Description       string
	Element, Project        string
	Sockets, CoresPerSocket int32
	MemoryMiB               int64
	Boot                    Boot
	Subnets                 []string
	// Disks starts with the system disk.
	Disks      []Disk
	GPUs       []GPU
	Categories []Category
	// UserData and MetaData go on the config drive. They are secret.
	UserData, MetaData []byte
}

// Disk is a disk or a CD-ROM.
type Disk struct {
	CDROM            bool
	Bus              string
	Index            int32
	SizeMiB          int64
	Image, Container string
	Flash            bool
}

// Accepted is Prism's answer to a create. UUID is empty if only the task will tell.
type Accepted struct{ Task, UUID string }

// TaskState is how far a task has got.
type TaskState int

// The states of a task. Any that is not known to be final counts as running.
const (
	TaskRunning TaskState = iota
	TaskSucceeded
	TaskFailed
)

// Task is work that Prism does in the background.
type Task struct {
	ID    string
	State TaskState
	// Message explains TaskFailed.
	Message string
	// VM is the UUID of the VM affected, once there is one.
	VM string
	// Conflict means that the task failed only because its VM had changed since it was read.
	Conflict bool
	// Operation is Prism's name for the work, and Entities the UUIDs of all that it affects. Only v4 reports them.
	Operation string
	Entities  []string
}

// Affects says whether the task names an entity.
func (t Task) Affects(uuid string) bool {
	return slices.ContainsFunc(t.Entities, func(id string) bool { return strings.EqualFold(id, uuid) })
}
