// Package prism describes Prism Central in the provider's own terms: the
// entities, the calls, and errors classed by what the caller should do. The
// packages below it hold the HTTP session and the two wire dialects.
package prism

import "context"

// Version names a dialect.
type Version string

// The dialects.
const (
	V3 Version = "v3"
	V4 Version = "v4"
)

// BatchSize is the most VMs or tasks to ask for in one call. It keeps a v4
// filter within the usual 4 KiB limit on a URL.
const BatchSize = 50

// API is one dialect. No call waits for a task, and none retries. A list can
// lag or skip, so an entity's absence from one proves nothing.
type API interface {
	Version() Version

	Clusters(ctx context.Context) ([]Cluster, error)
	Subnets(ctx context.Context) ([]Subnet, error)
	Images(ctx context.Context) ([]Image, error)
	Projects(ctx context.Context) ([]Project, error)
	StorageContainers(ctx context.Context) ([]StorageContainer, error)
	// GPUs lists the GPUs of one Prism Element.
	GPUs(ctx context.Context, element string) ([]GPUStock, error)
	// Category fails with ErrNotFound if the key or the value does not exist, or is not for the project, which can be empty.
	Category(ctx context.Context, key, value, project string) (Category, error)

	// NewToken returns a value that makes one create idempotent.
	NewToken(ctx context.Context) (string, error)
	CreateCategory(ctx context.Context, key, value, project string) error
	CreateImage(ctx context.Context, token string, spec ImageSpec) (Accepted, error)
	// CreateVM may leave the VM off.
	CreateVM(ctx context.Context, token string, spec VMSpec) (Accepted, error)

	VM(ctx context.Context, uuid string) (VM, error)
	// VMs lists up to BatchSize VMs. It may return others as well.
	VMs(ctx context.Context, refs []VMRef) ([]VM, error)
	// VMsByPrefix lists the VMs whose names start with prefix. It may return others as well.
	VMsByPrefix(ctx context.Context, prefix string) ([]VM, error)
	// VMPage returns one page of all VMs, given its number from 0 and how many VMs came before it.
	VMPage(ctx context.Context, page, offset int) (VMPage, error)

	// These take a VM just read with VM, and return a task's ID.
	PowerOn(ctx context.Context, vm VM) (string, error)
	// SetProviderID adds the attribute that VM.ProviderID reports. It fails with ErrNotServed before vmm v4.2.
	SetProviderID(ctx context.Context, vm VM) (string, error)
	DetachVolumeGroup(ctx context.Context, vm VM, group string) (string, error)
	DeleteVM(ctx context.Context, vm VM) (string, error)

	Task(ctx context.Context, id string) (Task, error)
	// Tasks lists up to BatchSize tasks, or none if the dialect cannot.
	Tasks(ctx context.Context, ids []string) ([]Task, error)
	// UnfinishedTasks lists the tasks that are queued or running, or none if the dialect cannot.
	UnfinishedTasks(ctx context.Context) ([]Task, error)
}
