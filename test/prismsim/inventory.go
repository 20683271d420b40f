package prismsim

import (
	"cmp"
	"slices"
	"time"
)

// Cluster is a Prism Element, or Prism Central itself.
type Cluster struct {
	UUID string
	Name string
	// Central marks Prism Central, which runs no VMs.
	Central bool
	// MemoryMiB is the memory that running VMs share. Zero means no limit.
	MemoryMiB int64
	// Disconnected means that Prism Central cannot reach the Element.
	Disconnected bool
	// Version, such as 6.5.2, replaces the one that comes with the Release.
	Version string
}

// Host is a server of a Prism Element.
type Host struct {
	UUID        string
	Name        string
	ClusterUUID string
	// GPUs has one entry for each device, or each share of a virtual one.
	GPUs []GPU
}

// GPU is a device in a host, or a VM's request for one.
type GPU struct {
	Name     string `json:"name,omitempty"`
	DeviceID int64  `json:"deviceID"`
	// Mode defaults to PASSTHROUGH_COMPUTE.
	Mode string `json:"mode"`
	// Vendor defaults to NVIDIA.
	Vendor string `json:"vendor"`
}

// Subnet is a network. One with no cluster is an overlay, which every Element can use.
type Subnet struct {
	UUID        string
	Name        string
	ClusterUUID string
	// CentralSwitch puts a VLAN on a virtual switch of Prism Central's. Only
	// networking v4.1 and later then say which Element has it.
	CentralSwitch bool
	Scope         Scope
}

// The types of image.
const (
	DiskImage = "DISK_IMAGE"
	ISOImage  = "ISO_IMAGE"
)

// Image is a disk image or an ISO.
type Image struct {
	UUID string
	Name string
	// Type defaults to DiskImage.
	Type        string
	Description string
	SourceURL   string
	SHA256      string
	Categories  map[string][]string
	// State is PENDING, COMPLETE (the default) or DELETE_PENDING.
	State string
	// Created defaults to the present. v3 reports it to the second.
	Created time.Time
	// CreatedBy is the user agent that asked for the image, if any did.
	CreatedBy string
	Scope     Scope
}

// Project groups VMs for access control.
type Project struct {
	UUID string
	Name string
}

// Category is one value of a category key.
type Category struct {
	UUID        string
	Key         string
	Value       string
	Description string
	Scope       Scope
}

// StorageContainer holds disks on one Element.
type StorageContainer struct {
	UUID        string
	Name        string
	ClusterUUID string
}

// VolumeGroup is storage that a CSI driver attaches to VMs.
type VolumeGroup struct {
	UUID string
	Name string
	// VMs are the UUIDs of the VMs to which it is attached.
	VMs []string
}

// stock adds an entity, or replaces the one with its UUID. One with no UUID
// replaces the entity that same matches, so stocking twice is harmless; give
// UUIDs to get two entities of one name.
func stock[T any](s *Sim, t *table[T], v T, id func(*T) *string, same func(*T) bool) T {
	defer s.enter()()
	if *id(&v) == "" {
		if old := t.find(same); old != nil {
			*id(&v) = *id(old)
		} else {
			*id(&v) = s.newUUID()
		}
	}
	return *t.put(*id(&v), v)
}

func snapshot[T any](s *Sim, t *table[T]) []T {
	defer s.enter()()
	return t.values()
}

// AddCluster adds or replaces a Prism Element.
func (s *Sim) AddCluster(c Cluster) Cluster {
	return stock(s, &s.clusters, c, func(c *Cluster) *string { return &c.UUID }, func(o *Cluster) bool { return o.Name == c.Name })
}

// AddHost adds or replaces a host.
func (s *Sim) AddHost(h Host) Host {
	h.GPUs = slices.Clone(h.GPUs)
	for i := range h.GPUs {
		g := &h.GPUs[i]
		g.Mode, g.Vendor = cmp.Or(g.Mode, "PASSTHROUGH_COMPUTE"), cmp.Or(g.Vendor, "NVIDIA")
	}
	return stock(s, &s.hosts, h, func(h *Host) *string { return &h.UUID },
		func(o *Host) bool { return o.Name == h.Name && o.ClusterUUID == h.ClusterUUID })
}

// AddSubnet adds or replaces a subnet.
func (s *Sim) AddSubnet(n Subnet) Subnet {
	return stock(s, &s.subnets, n, func(n *Subnet) *string { return &n.UUID },
		func(o *Subnet) bool { return o.Name == n.Name && o.ClusterUUID == n.ClusterUUID })
}

// AddImage adds or replaces an image.
func (s *Sim) AddImage(i Image) Image {
	i.Type, i.State = cmp.Or(i.Type, DiskImage), cmp.Or(i.State, stateComplete)
	if i.Created.IsZero() {
		i.Created = s.now()
	}
	return stock(s, &s.images, i, func(i *Image) *string { return &i.UUID },
		func(o *Image) bool { return o.Name == i.Name && o.Type == i.Type })
}

// AddProject adds or replaces a project.
func (s *Sim) AddProject(p Project) Project {
	return stock(s, &s.projects, p, func(p *Project) *string { return &p.UUID }, func(o *Project) bool { return o.Name == p.Name })
}

// AddStorageContainer adds or replaces a storage container.
func (s *Sim) AddStorageContainer(c StorageContainer) StorageContainer {
	return stock(s, &s.containers, c, func(c *StorageContainer) *string { return &c.UUID },
		func(o *StorageContainer) bool { return o.Name == c.Name && o.ClusterUUID == c.ClusterUUID })
}

// AddCategory adds a category value, and its key, unless they exist.
func (s *Sim) AddCategory(key, value string) Category {
	defer s.enter()()
	return *s.addCategory(key, value)
}

func (s *Sim) addCategory(key, value string) *Category {
	if c := s.category(key, value); c != nil {
		return c
	}
	return s.putCategory(key, value, Scope{})
}

func (s *Sim) putCategory(key, value string, scope Scope) *Category {
	s.addCategoryKey(key)
	id := s.newUUID()
	return s.categories.put(id, Category{UUID: id, Key: key, Value: value, Scope: scope})
}

func (s *Sim) addCategoryKey(key string) {
	if !slices.Contains(s.categoryKeys, key) {
		s.categoryKeys = append(s.categoryKeys, key)
	}
}

func (s *Sim) category(key, value string) *Category {
	return s.categories.find(func(c *Category) bool { return c.Key == key && c.Value == value })
}

// Remove takes a cluster, host, subnet, image, project, category or storage
// container away, and reports whether there was one with that UUID.
func (s *Sim) Remove(uuid string) bool {
	defer s.enter()()
	return s.clusters.remove(uuid) || s.hosts.remove(uuid) || s.subnets.remove(uuid) || s.images.remove(uuid) ||
		s.projects.remove(uuid) || s.categories.remove(uuid) || s.containers.remove(uuid)
}

// Clusters returns Prism Central, then the Elements.
func (s *Sim) Clusters() []Cluster { return snapshot(s, &s.clusters) }

// Hosts returns the hosts.
func (s *Sim) Hosts() []Host { return snapshot(s, &s.hosts) }

// Subnets returns the subnets.
func (s *Sim) Subnets() []Subnet { return snapshot(s, &s.subnets) }

// Images returns the images, also those on their way in or out.
func (s *Sim) Images() []Image { return snapshot(s, &s.images) }

// Projects returns the projects.
func (s *Sim) Projects() []Project { return snapshot(s, &s.projects) }

// Categories returns every value of every category key.
func (s *Sim) Categories() []Category { return snapshot(s, &s.categories) }

// StorageContainers returns the storage containers.
func (s *Sim) StorageContainers() []StorageContainer { return snapshot(s, &s.containers) }

// VolumeGroups returns the volume groups.
func (s *Sim) VolumeGroups() []VolumeGroup { return snapshot(s, &s.volumeGroups) }

func (s *Sim) clusterName(uuid string) string {
	if c := s.clusters.get(uuid); c != nil {
		return c.Name
	}
	return ""
}

func (s *Sim) disconnected(clusterUUID string) bool {
	if c := s.clusters.get(clusterUUID); c != nil {
		return c.Disconnected
	}
	return slices.Contains(s.unregistered, clusterUUID)
}
