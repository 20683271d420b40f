package prismsim

import (
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

type v4Named struct {
	v4Object
	ExtID string `json:"extId,omitempty"`
	Name  string `json:"name"`
}

func named(objectType, id, name string) v4Named { return v4Named{typed(objectType), id, name} }

type v4Cluster struct {
	v4Named
	Config v4ClusterConfig `json:"config"`
}

type v4ClusterConfig struct {
	Functions   []string `json:"clusterFunction"`
	Hypervisors []string `json:"hypervisorTypes"`
	Available   bool     `json:"isAvailable"`
	Build       v4Build  `json:"buildInfo"`
}

type v4Build struct {
	v4Object
	Version string `json:"version"`
}

func (s *Sim) v4RenderCluster(c *Cluster) v4Cluster {
	build := v4Build{typed("clustermgmt.v4.config.BuildReference"), s.version(c)}
	return v4Cluster{named("clustermgmt.v4.config.Cluster", c.UUID, c.Name), v4ClusterConfig{[]string{c.function()}, []string{"AHV"}, !c.Disconnected, build}}
}

func (s *Sim) v4GetCluster(c *call) (answer, *problem) {
	return v4Get(c, "cluster", s.clusters.get(c.Target), s.v4RenderCluster)
}

func (s *Sim) v4ListClusters(c *call) (answer, *problem) {
	return v4List(s, c, s.clusters.rows, attributes[Cluster]{
		"name":  func(c *Cluster) string { return c.Name },
		"extId": func(c *Cluster) string { return c.UUID },
	}, s.v4RenderCluster)
}

// v4GPUProfile is a model of GPU on an Element, with a count of the free ones.
type v4GPUProfile struct {
	v4Object
	ExtID    string       `json:"extId"`
	VMs      []string     `json:"allocatedVmExtIds,omitempty"`
	Physical *v4GPUConfig `json:"physicalGpuConfig,omitempty"`
	Virtual  *v4GPUConfig `json:"virtualGpuConfig,omitempty"`
}

type v4GPUConfig struct {
	DeviceID   int64  `json:"deviceId"`
	DeviceName string `json:"deviceName"`
	VendorName string `json:"vendorName"`
	Type       string `json:"type"`
	Mode       string `json:"mode,omitempty"`
	Assignable int64  `json:"assignable"`
	InUse      bool   `json:"isInUse"`
}

func v4ListGPUs(virtual bool) handler {
	return func(s *Sim, c *call) (answer, *problem) {
		if s.clusters.get(c.Target) == nil {
			return refuse(notFound("cluster", c.Target))
		}
		var profiles table[v4GPUProfile]
		for _, d := range s.gpuDevices(c.Target) {
			if (d.Mode == "VIRTUAL") == virtual {
				countGPU(&profiles, derivedUUID(c.Target, d.GPU), d)
			}
		}
		config := "physicalGpuConfig/"
		if virtual {
			config = "virtualGpuConfig/"
		}
		by := attributes[v4GPUProfile]{
			config + "deviceId":   func(p *v4GPUProfile) string { return strconv.FormatInt(p.Physical.DeviceID, 10) },
			config + "deviceName": func(p *v4GPUProfile) string { return p.Physical.DeviceName },
		}
		return v4List(s, c, profiles.rows, by, func(p *v4GPUProfile) v4GPUProfile {
			p.Physical.InUse = p.Physical.Assignable == 0
			if virtual {
				p.Type, p.Virtual, p.Physical = "clustermgmt.v4.config.VirtualGpuProfile", p.Physical, nil
				p.Virtual.Mode = ""
			}
			return *p
		})
	}
}

func countGPU(profiles *table[v4GPUProfile], id string, d gpuDevice) {
	p := profiles.get(id)
	if p == nil {
		p = profiles.put(id, v4GPUProfile{v4Object: typed("clustermgmt.v4.config.PhysicalGpuProfile"), ExtID: id, Physical: &v4GPUConfig{
			DeviceID: d.DeviceID, DeviceName: d.Name, Type: d.Mode, Mode: d.status(), VendorName: "k" + d.Vendor[:1] + strings.ToLower(d.Vendor[1:]),
		}})
	}
	if d.holder == "" {
		p.Physical.Assignable++
		p.Physical.Mode = d.status()
	} else if !slices.Contains(p.VMs, d.holder) {
		p.VMs = append(p.VMs, d.holder)
	}
}

type v4Container struct {
	v4Named
	ContainerExtID string `json:"containerExtId"`
	ClusterExtID   string `json:"clusterExtId,omitempty"`
	ClusterName    string `json:"clusterName,omitempty"`
}

func (s *Sim) v4RenderContainer(c *StorageContainer) v4Container {
	return v4Container{named("clustermgmt.v4.config.StorageContainer", c.UUID, c.Name), c.UUID, c.ClusterUUID, s.clusterName(c.ClusterUUID)}
}

func (s *Sim) v4GetContainer(c *call) (answer, *problem) {
	return v4Get(c, "storage container", s.containers.get(c.Target), s.v4RenderContainer)
}

func (s *Sim) v4ListContainers(c *call) (answer, *problem) {
	return v4List(s, c, s.containers.rows, attributes[StorageContainer]{
		"name":           func(c *StorageContainer) string { return c.Name },
		"containerExtId": func(c *StorageContainer) string { return c.UUID },
		"clusterExtId":   func(c *StorageContainer) string { return c.ClusterUUID },
	}, s.v4RenderContainer)
}

type v4Subnet struct {
	v4Named
	SubnetType string   `json:"subnetType"`
	Cluster    string   `json:"clusterReference,omitempty"`
	Clusters   []string `json:"clusterReferenceList,omitempty"`
	v4Scope
}

func (c *call) v4RenderSubnet(n *Subnet) v4Subnet {
	out := v4Subnet{v4Named: named("networking.v4.config.Subnet", n.UUID, n.Name), SubnetType: n.kind(), v4Scope: c.scope(n.Scope)}
	if !n.CentralSwitch {
		out.Cluster = n.ClusterUUID
	} else if c.minor >= 1 {
		out.Clusters = []string{n.ClusterUUID}
	}
	return out
}

func (s *Sim) v4GetSubnet(c *call) (answer, *problem) {
	return v4Get(c, "subnet", s.subnets.get(c.Target), c.v4RenderSubnet)
}

func (s *Sim) v4ListSubnets(c *call) (answer, *problem) {
	return v4List(s, c, s.subnets.rows, attributes[Subnet]{
		"name":             func(n *Subnet) string { return n.Name },
		"extId":            func(n *Subnet) string { return n.UUID },
		"clusterReference": func(n *Subnet) string { return n.ClusterUUID },
		"subnetType":       (*Subnet).kind,
	}, c.v4RenderSubnet)
}

func v4RenderProject(p *Project) v4Named {
	return named("multidomain.v4.config.Project", p.UUID, p.Name)
}

func (s *Sim) v4GetProject(c *call) (answer, *problem) {
	return v4Get(c, "project", s.projects.get(c.Target), v4RenderProject)
}

func (s *Sim) v4ListProjects(c *call) (answer, *problem) {
	return v4List(s, c, s.projects.rows, attributes[Project]{
		"name":  func(p *Project) string { return p.Name },
		"extId": func(p *Project) string { return p.UUID },
	}, v4RenderProject)
}

type v4Image struct {
	v4Named
	Description string         `json:"description,omitempty"`
	CreateTime  time.Time      `json:"createTime,omitzero"`
	ImageType   string         `json:"type"`
	Source      *v4ImageSource `json:"source,omitempty"`
	Checksum    *v4Checksum    `json:"checksum,omitempty"`
	Categories  []string       `json:"categoryExtIds,omitempty"`
	SizeBytes   int64          `json:"sizeBytes,omitempty"`
	v4Scope

	Clusters       unmodelled `json:"clusterLocationExtIds,omitempty"`
	SourceMember   unmodelled `json:"$sourceItemDiscriminator,omitempty"`
	ChecksumMember unmodelled `json:"$checksumItemDiscriminator,omitempty"`
}

type v4ImageSource struct {
	v4Object
	URL       string     `json:"url"`
	Insecure  unmodelled `json:"shouldAllowInsecureUrl,omitempty"`
	BasicAuth unmodelled `json:"basicAuth,omitempty"`
}

type v4Checksum struct {
	v4Object
	Digest string `json:"hexDigest"`
}

const content = "vmm.v4.content."

// imageBytes is the size of every image that has been fetched.
const imageBytes = 16 << 30

func (s *Sim) v4ImageFor(c *call) func(*Image) v4Image {
	return func(i *Image) v4Image {
		out := s.v4RenderImage(i)
		out.v4Scope = c.scope(i.Scope)
		return out
	}
}

func (s *Sim) v4RenderImage(i *Image) v4Image {
	out := v4Image{v4Named: named(content+"Image", i.UUID, i.Name), Description: i.Description, ImageType: i.Type}
	out.CreateTime, out.Categories = i.Created.UTC(), s.categoryIDs(i.Categories, i.Scope.Project)
	if i.State != statePending {
		out.SizeBytes = imageBytes
	}
	if i.SourceURL != "" {
		out.Source = &v4ImageSource{v4Object: typed(content + "UrlSource"), URL: i.SourceURL}
	}
	if i.SHA256 != "" {
		out.Checksum = &v4Checksum{typed(content + "ImageSha256Checksum"), i.SHA256}
	}
	return out
}

func (s *Sim) v4GetImage(c *call) (answer, *problem) {
	return v4Get(c, "image", s.images.get(c.Target), s.v4ImageFor(c))
}

func (s *Sim) v4ListImages(c *call) (answer, *problem) {
	return v4List(s, c, s.images.rows, attributes[Image]{
		"name":  func(i *Image) string { return i.Name },
		"extId": func(i *Image) string { return i.UUID },
		"type":  func(i *Image) string { return i.Type },
	}, s.v4ImageFor(c))
}

func (s *Sim) v4CreateImage(c *call) (*task, *problem) {
	var in v4Image
	var check checker
	check.add(c.decode(&in))
	check.require(in.ExtID == "", "extId: is read-only")
	check.require(in.ImageType != "", "type: is required")
	check.require(in.Project == "" || c.hasScopes(), "projectExtId: is not a field of this version")
	spec := Image{Name: in.Name, Description: in.Description, Type: in.ImageType, Scope: Scope(in.v4Scope)}
	spec.Categories = s.categoriesByID(&check, in.Categories, in.Project)
	if in.Source != nil {
		check.member("source", in.Source.v4Object, content+"UrlSource")
		spec.SourceURL = in.Source.URL
	}
	if in.Checksum != nil {
		check.member("checksum", in.Checksum.v4Object, content+"ImageSha256Checksum", content+"ImageSha1Checksum")
		if strings.Contains(in.Checksum.Type, "Sha256") {
			spec.SHA256 = in.Checksum.Digest
		}
	}
	if check.first != nil {
		return nil, check.first
	}
	_, p := s.createImage(c, spec)
	return c.task, p
}

type v4Category struct {
	v4Object
	ExtID        string `json:"extId,omitempty"`
	Key          string `json:"key"`
	Value        string `json:"value"`
	CategoryType string `json:"type,omitempty"`
	Description  string `json:"description,omitempty"`
	v4Scope
}

func (c *call) v4RenderCategory(of *Category) v4Category {
	return v4Category{typed("prism.v4.config.Category"), of.UUID, of.Key, of.Value, "USER", of.Description, c.scope(of.Scope)}
}

func (s *Sim) v4GetCategory(c *call) (answer, *problem) {
	return v4Get(c, "category", s.categories.get(c.Target), c.v4RenderCategory)
}

func (s *Sim) v4ListCategories(c *call) (answer, *problem) {
	return v4List(s, c, s.categories.rows, attributes[Category]{
		"key":   func(c *Category) string { return c.Key },
		"value": func(c *Category) string { return c.Value },
		"extId": func(c *Category) string { return c.UUID },
	}, c.v4RenderCategory)
}

// v4CreateCategory has no task, and unlike v3's PUT it cannot be repeated.
func (s *Sim) v4CreateCategory(c *call) (answer, *problem) {
	var in v4Category
	var check checker
	check.add(c.decode(&in))
	check.length("key", in.Key, 1, 64)
	check.length("value", in.Value, 1, 64)
	check.require(in.Project == "" || c.hasScopes(), "projectExtId: is not a field of this version")
	if s.categoryFor(in.Key, in.Value, in.Project) != nil {
		check.add(conflict("ENTITY_ALREADY_EXISTS", "The category %s:%s already exists.", in.Key, in.Value))
	}
	if check.first != nil {
		return refuse(check.first)
	}
	category := s.putCategory(in.Key, in.Value, s.newScope(in.Project))
	category.Description, c.Target = in.Description, category.UUID
	return answer{http.StatusCreated, v4Reply[v4Category]{Data: c.v4RenderCategory(category)}}, nil
}

func (s *Sim) v4DeleteCategory(c *call) (answer, *problem) {
	return answer{status: http.StatusNoContent}, s.deleteCategory(c, s.categories.get(c.Target))
}

func v4RenderVolumeGroup(g *VolumeGroup) v4Named {
	return named("volumes.v4.config.VolumeGroup", g.UUID, g.Name)
}

func (s *Sim) v4GetVolumeGroup(c *call) (answer, *problem) {
	return v4Get(c, "volume group", s.volumeGroups.get(c.Target), v4RenderVolumeGroup)
}

func (s *Sim) v4ListVolumeGroups(c *call) (answer, *problem) {
	return v4List(s, c, s.volumeGroups.rows, attributes[VolumeGroup]{
		"name":  func(g *VolumeGroup) string { return g.Name },
		"extId": func(g *VolumeGroup) string { return g.UUID },
	}, v4RenderVolumeGroup)
}

func (s *Sim) v4DetachVM(c *call) (*task, *problem) {
	g := s.volumeGroups.get(c.Target)
	if g == nil {
		return nil, notFound("volume group", c.Target)
	}
	var in struct {
		v4Reference
		Index unmodelled `json:"index"`
	}
	var check checker
	check.add(c.decode(&in))
	vmUUID := check.extID("body", &in.v4Reference)
	if v := s.vms.get(vmUUID); v != nil && !s.hasV4(v.Settings.ClusterUUID) {
		check.add(badReference("The cluster %s does not support this operation.", v.Settings.ClusterUUID))
	}
	if check.first != nil {
		return nil, check.first
	}
	return s.detachVolumeGroup(c, g, vmUUID), nil
}
