package prismsim

import "encoding/json"

// v3Spec and v3Status are the shape that the simpler kinds share.
type v3Spec[R any] struct {
	Name        string       `json:"name"`
	Description string       `json:"description,omitempty"`
	Cluster     *v3Reference `json:"cluster_reference,omitempty"`
	Resources   R            `json:"resources"`
}

type v3Status[R any] struct {
	v3Spec[R]
	State string `json:"state"`
}

type v3Simple[R any] = v3Entity[v3Spec[R], v3Status[R]]

// v3Observed is an entity whose resources show only in its status.
type v3Observed[R any] = v3Entity[v3Spec[struct{}], v3Status[R]]

func v3Render[R any](kind, uuid string, spec v3Spec[R]) v3Simple[R] {
	return v3Simple[R]{v3Version, v3Metadata{Kind: kind, UUID: uuid}.withCategories(nil), &spec, &v3Status[R]{spec, stateComplete}}
}

func v3RenderObserved[R any](kind, uuid string, status v3Spec[R]) v3Observed[R] {
	e := v3Render(kind, uuid, status)
	return v3Observed[R]{e.APIVersion, e.Metadata, &v3Spec[struct{}]{Name: status.Name}, e.Status}
}

func (s *Sim) v3GetUser(c *call) (answer, *problem) {
	user := v3Render("user", derivedUUID(c.user), v3Spec[struct{}]{Name: c.user})
	user.Spec = nil
	return ok(user)
}

type v3ClusterResources struct {
	Config  v3ClusterConfig `json:"config"`
	Network struct{}        `json:"network"`
}

type v3ClusterConfig struct {
	Services  []string `json:"service_list"`
	Available bool     `json:"is_available"`
	Build     v3Build  `json:"build"`
}

type v3Build struct {
	Type        string `json:"build_type"`
	Version     string `json:"version"`
	Commit      string `json:"commit_id"`
	ShortCommit string `json:"short_commit_id"`
}

func (c *Cluster) function() string {
	if c.Central {
		return "PRISM_CENTRAL"
	}
	return "AOS"
}

func (s *Sim) v3RenderCluster(c *Cluster) v3Observed[v3ClusterResources] {
	build := v3Build{"release", s.version(c), "000000", "000000"}
	resources := v3ClusterResources{Config: v3ClusterConfig{[]string{c.function()}, !c.Disconnected, build}}
	return v3RenderObserved("cluster", c.UUID, v3Spec[v3ClusterResources]{Name: c.Name, Resources: resources})
}

func (s *Sim) v3GetCluster(c *call) (answer, *problem) {
	return v3Get(c, "cluster", s.clusters.get(c.Target), s.v3RenderCluster)
}

func (s *Sim) v3ListClusters(c *call) (answer, *problem) {
	return v3List(s, c, "cluster", s.clusters.rows, attributes[Cluster]{"name": func(c *Cluster) string { return c.Name }}, s.v3RenderCluster)
}

type v3HostResources struct {
	GPUs []v3HostGPU `json:"gpu_list"`
}

type v3HostGPU struct {
	v3GPU
	Name       string       `json:"name"`
	Status     string       `json:"status"`
	Assignable bool         `json:"assignable"`
	Consumer   *v3Reference `json:"consumer_reference,omitempty"`
}

func (s *Sim) v3RenderHost(h *Host) v3Observed[v3HostResources] {
	gpus := []v3HostGPU{}
	for _, d := range s.gpuDevices(h.ClusterUUID) {
		if d.host == h.UUID {
			gpus = append(gpus, v3HostGPU{v3GPU{d.DeviceID, d.Mode, d.Vendor}, d.Name, d.status(), d.holder == "", v3Ref("vm", d.holder, "")})
		}
	}
	return v3RenderObserved("host", h.UUID, v3Spec[v3HostResources]{Name: h.Name, Cluster: v3Ref("cluster", h.ClusterUUID, ""), Resources: v3HostResources{gpus}})
}

func (s *Sim) v3ListHosts(c *call) (answer, *problem) {
	return v3List(s, c, "host", s.hosts.rows, attributes[Host]{"name": func(h *Host) string { return h.Name }}, s.v3RenderHost)
}

type v3SubnetResources struct {
	Type string `json:"subnet_type"`
}

func (n *Subnet) kind() string {
	if n.ClusterUUID == "" {
		return "OVERLAY"
	}
	return "VLAN"
}

func (s *Sim) v3RenderSubnet(n *Subnet) v3Simple[v3SubnetResources] {
	cluster := v3Ref("cluster", n.ClusterUUID, s.clusterName(n.ClusterUUID))
	return v3Render("subnet", n.UUID, v3Spec[v3SubnetResources]{Name: n.Name, Cluster: cluster, Resources: v3SubnetResources{n.kind()}})
}

func (s *Sim) v3GetSubnet(c *call) (answer, *problem) {
	return v3Get(c, "subnet", s.subnets.get(c.Target), s.v3RenderSubnet)
}

func (s *Sim) v3ListSubnets(c *call) (answer, *problem) {
	return v3List(s, c, "subnet", s.subnets.rows, attributes[Subnet]{"name": func(n *Subnet) string { return n.Name }}, s.v3RenderSubnet)
}

func v3RenderProject(p *Project) v3Simple[struct{}] {
	return v3Render("project", p.UUID, v3Spec[struct{}]{Name: p.Name})
}

func (s *Sim) v3GetProject(c *call) (answer, *problem) {
	return v3Get(c, "project", s.projects.get(c.Target), v3RenderProject)
}

func (s *Sim) v3ListProjects(c *call) (answer, *problem) {
	return v3List(s, c, "project", s.projects.rows, attributes[Project]{"name": func(p *Project) string { return p.Name }}, v3RenderProject)
}

type v3ImageResources struct {
	Type          string      `json:"image_type,omitempty"`
	SourceURI     string      `json:"source_uri,omitempty"`
	Checksum      *v3Checksum `json:"checksum,omitempty"`
	Architecture  unmodelled  `json:"architecture,omitempty"`
	Placement     unmodelled  `json:"initial_placement_ref_list,omitempty"`
	SourceOptions unmodelled  `json:"source_options,omitempty"`
	Version       unmodelled  `json:"version,omitempty"`
}

type v3Checksum struct {
	Algorithm string `json:"checksum_algorithm"`
	Value     string `json:"checksum_value"`
}

func v3RenderImage(i *Image) v3Simple[v3ImageResources] {
	resources := v3ImageResources{Type: i.Type, SourceURI: i.SourceURL}
	if i.SHA256 != "" {
		resources.Checksum = &v3Checksum{"SHA_256", i.SHA256}
	}
	e := v3Render("image", i.UUID, v3Spec[v3ImageResources]{Name: i.Name, Description: i.Description, Resources: resources})
	e.Metadata, e.Status.State = e.Metadata.withCategories(i.Categories), i.State
	e.Metadata.CreationTime = v3Time(i.Created)
	return e
}

func (s *Sim) v3GetImage(c *call) (answer, *problem) {
	return v3Get(c, "image", s.images.get(c.Target), v3RenderImage)
}

func (s *Sim) v3ListImages(c *call) (answer, *problem) {
	return v3List(s, c, "image", s.listedImages(), attributes[Image]{"name": func(i *Image) string { return i.Name }}, v3RenderImage)
}

func (s *Sim) v3CreateImage(c *call) (answer, *problem) {
	var in v3Input[v3Spec[v3ImageResources]]
	var check checker
	check.add(c.decode(&in))
	check.require(in.Metadata.Kind == "image", `metadata.kind: must be "image"`)
	r := in.Spec.Resources
	spec := Image{
		UUID: in.Metadata.UUID, Name: in.Spec.Name, Description: in.Spec.Description,
		Type: r.Type, SourceURL: r.SourceURI, Categories: in.Metadata.categories(),
	}
	if r.Checksum != nil {
		check.enum("spec.resources.checksum.checksum_algorithm", r.Checksum.Algorithm, "SHA_1", "SHA_256")
		if r.Checksum.Algorithm == "SHA_256" {
			spec.SHA256 = r.Checksum.Value
		}
	}
	if check.first != nil {
		return refuse(check.first)
	}
	t, p := s.v3Once(c, spec.UUID, func() *problem {
		_, p := s.createImage(c, spec)
		return p
	})
	if p != nil {
		return refuse(p)
	}
	in.Metadata.UUID = t.entity
	return v3Accepted(in.Metadata, &in.Spec, statePending, t)
}

func (s *Sim) v3DeleteImage(c *call) (answer, *problem) { return v3Deleting(s.deleteImage(c)) }

// v3GroupsRequest is a query of the entity database, which is v3's only way to
// list storage containers.
type v3GroupsRequest struct {
	EntityType string `json:"entity_type"`
	Filter     string `json:"filter_criteria"`
	Offset     int    `json:"group_member_offset"`
	Count      int    `json:"group_member_count"`
	Attributes []struct {
		Name string `json:"attribute"`
	} `json:"group_member_attributes"`
}

type v3GroupsReply struct {
	EntityType string    `json:"entity_type"`
	Total      int       `json:"total_entity_count"`
	Filtered   int       `json:"filtered_entity_count"`
	Groups     []v3Group `json:"group_results"`
}

type v3Group struct {
	Total    int             `json:"total_entity_count"`
	Entities []v3GroupEntity `json:"entity_results"`
}

type v3GroupEntity struct {
	ID   string         `json:"entity_id"`
	Data []v3GroupField `json:"data"`
}

type v3GroupField struct {
	Name   string          `json:"name"`
	Values []v3GroupValues `json:"values"`
}

type v3GroupValues struct {
	Values []string `json:"values"`
}

func (s *Sim) v3Groups(c *call) (answer, *problem) {
	var in v3GroupsRequest
	if err := json.Unmarshal(c.body, &in); err != nil || in.EntityType != "storage_container" {
		return refuse(invalid("entity_type: only storage_container is simulated"))
	}
	by := attributes[StorageContainer]{
		"container_name": func(c *StorageContainer) string { return c.Name },
		"cluster":        func(c *StorageContainer) string { return c.ClusterUUID },
		"cluster_name":   func(c *StorageContainer) string { return s.clusterName(c.ClusterUUID) },
	}
	matches, p := fiql(in.Filter, s.containers.rows, by, s.opts.LooseFilters)
	if p != nil {
		return refuse(p)
	}
	if in.Count <= 0 {
		in.Count = v3LargestPage
	}
	entities := render(window(s, c, matches, in.Offset, in.Count), func(sc *StorageContainer) v3GroupEntity {
		e := v3GroupEntity{ID: sc.UUID, Data: []v3GroupField{}}
		for _, a := range in.Attributes {
			field := v3GroupField{a.Name, []v3GroupValues{}}
			if get := by[a.Name]; get != nil {
				field.Values = []v3GroupValues{{[]string{get(sc)}}}
			}
			e.Data = append(e.Data, field)
		}
		return e
	})
	return ok(v3GroupsReply{in.EntityType, len(s.containers.rows), len(matches), []v3Group{{len(matches), entities}}})
}
