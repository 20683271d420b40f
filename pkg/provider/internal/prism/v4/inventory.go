package v4

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/rest"
)

type named struct {
	entity
	Name string `json:"name"`
}

type scoped struct {
	Owner         string   `json:"projectExtId"`
	SharedWith    []string `json:"sharedWithProjects"`
	SharedWithAll bool     `json:"isSharedWithAllProjects"`
}

// locateFor returns where to create something for a project, and the project if it can be named there.
func (c *Client) locateFor(ctx context.Context, r resource, project string) (path, owner string, _ error) {
	path, hasProjects, err := c.locate(ctx, r)
	if !hasProjects {
		project = ""
	}
	return path, project, err
}

// Clusters implements prism.API.
func (c *Client) Clusters(ctx context.Context) ([]prism.Cluster, error) {
	type cluster struct {
		named
		Config struct {
			Functions []string `json:"clusterFunction"`
			Available *bool    `json:"isAvailable"`
			Build     struct {
				Version string `json:"version"`
			} `json:"buildInfo"`
		} `json:"config"`
	}
	items, err := list[cluster](ctx, c, "list clusters", clustersPath, "")
	var out []prism.Cluster
	for _, item := range items {
		out = append(out, prism.Cluster{
			UUID: item.ID, Name: item.Name,
			Central:      slices.Contains(item.Config.Functions, "PRISM_CENTRAL"),
			Disconnected: item.Config.Available != nil && !*item.Config.Available,
			Version:      item.Config.Build.Version,
		})
	}
	return out, err
}

// Subnets implements prism.API.
func (c *Client) Subnets(ctx context.Context) ([]prism.Subnet, error) {
	type subnet struct {
		named
		scoped
		Type     string   `json:"subnetType"`
		Cluster  string   `json:"clusterReference"`
		Clusters []string `json:"clusterReferenceList"`
	}
	items, err := listAt[subnet](ctx, c, "list subnets", subnets, "")
	var out []prism.Subnet
	for _, item := range items {
		if item.Cluster != "" && !slices.Contains(item.Clusters, item.Cluster) {
			item.Clusters = append(item.Clusters, item.Cluster)
		}
		out = append(out, prism.Subnet{UUID: item.ID, Name: item.Name, Elements: item.Clusters, Overlay: item.Type == "OVERLAY", Scope: prism.Scope(item.scoped)})
	}
	return out, err
}

// Projects implements prism.API. The beta namespace is the last resort.
func (c *Client) Projects(ctx context.Context) ([]prism.Project, error) {
	out, err := c.fallback.Projects(ctx)
	if !errors.Is(err, prism.ErrNotServed) && !errors.Is(err, prism.ErrNotFound) {
		return out, err
	}
	items, err := list[named](ctx, c, "list projects", projectsPath, "")
	for _, item := range items {
		out = append(out, prism.Project{UUID: item.ID, Name: item.Name})
	}
	return out, err
}

// Images implements prism.API.
func (c *Client) Images(ctx context.Context) ([]prism.Image, error) {
	type image struct {
		named
		Description string          `json:"description"`
		Type        prism.ImageType `json:"type"`
		Created     time.Time       `json:"createTime"`
		SizeBytes   int64           `json:"sizeBytes"`
		scoped
	}
	items, err := listAt[image](ctx, c, "list images", images, "")
	if err != nil {
		return nil, err
	}
	// An image has no state in v4. Without this list the worst is a create that fails and is tried again.
	deletions, _ := c.listTasks(ctx, unfinished+" and "+equals("operation", "kImageDelete"))
	var out []prism.Image
	for _, item := range items {
		state := prism.StateComplete
		if item.SizeBytes <= 0 {
			state = prism.StatePending
		} else if slices.ContainsFunc(deletions, func(t prism.Task) bool { return t.Affects(item.ID) }) {
			state = prism.StateDeleting
		}
		out = append(out, prism.Image{
			UUID: item.ID, Name: item.Name, Description: item.Description,
			Type: item.Type, Created: item.Created, State: state, Scope: prism.Scope(item.scoped),
		})
	}
	return out, nil
}

// CreateImage implements prism.API.
func (c *Client) CreateImage(ctx context.Context, token string, spec prism.ImageSpec) (prism.Accepted, error) {
	type source struct {
		typed
		URL string `json:"url"`
	}
	type checksum struct {
		typed
		Digest string `json:"hexDigest"`
	}
	path, owner, err := c.locateFor(ctx, images, spec.Project)
	if err != nil {
		return prism.Accepted{}, err
	}
	body := struct {
		typed
		Name        string          `json:"name"`
		Description string          `json:"description"`
		ImageType   prism.ImageType `json:"type"`
		Source      source          `json:"source"`
		Categories  []string        `json:"categoryExtIds,omitempty"`
		Checksum    checksum        `json:"checksum,omitzero"`
		Owner       string          `json:"projectExtId,omitempty"`
	}{
		typed: typed{"vmm.v4.content.Image"}, Name: spec.Name, Description: spec.Description, ImageType: prism.DiskImage,
		Source: source{typed{"vmm.v4.content.UrlSource"}, spec.URL}, Owner: owner,
	}
	if spec.SHA256 != "" {
		body.Checksum = checksum{typed{"vmm.v4.content.ImageSha256Checksum"}, spec.SHA256}
	}
	for _, category := range spec.Categories {
		body.Categories = append(body.Categories, category.UUID)
	}
	req := rest.Request{Operation: "create image", Method: http.MethodPost, Path: path, Body: body, Secrets: []string{spec.URL}}
	task, err := c.write(ctx, req, token, "")
	return prism.Accepted{Task: task}, err
}

type container struct {
	named
	ContainerID string `json:"containerExtId"`
	Cluster     string `json:"clusterExtId"`
}

func (c container) id() string { return cmp.Or(c.ContainerID, c.ID) }

// StorageContainers implements prism.API.
func (c *Client) StorageContainers(ctx context.Context) ([]prism.StorageContainer, error) {
	items, err := list[container](ctx, c, "list storage containers", containersPath, "")
	var out []prism.StorageContainer
	for _, item := range items {
		out = append(out, prism.StorageContainer{UUID: item.id(), Name: item.Name, Element: item.Cluster})
	}
	return out, err
}

type gpuConfig struct {
	DeviceID   int64  `json:"deviceId"`
	Name       string `json:"deviceName"`
	Type       string `json:"type"`
	Vendor     string `json:"vendorName"`
	InUse      bool   `json:"isInUse"`
	Assignable int    `json:"assignable"`
}

func (g gpuConfig) stock(defaultMode string) prism.GPUStock {
	// Vendors are spelt kNvidia here, and NVIDIA on a VM.
	vendor := strings.ToUpper(strings.TrimPrefix(g.Vendor, "k"))
	out := prism.GPUStock{GPU: prism.GPU{Name: g.Name, DeviceID: g.DeviceID, Mode: cmp.Or(g.Type, defaultMode), Vendor: vendor}}
	// No specification says what assignable counts, and Nutanix's own provider goes by isInUse alone.
	if out.Free = g.Assignable; !g.InUse {
		out.Free = max(out.Free, 1)
	}
	return out
}

// GPUs implements prism.API.
func (c *Client) GPUs(ctx context.Context, element string) ([]prism.GPUStock, error) {
	type profile struct {
		entity
		Physical *gpuConfig `json:"physicalGpuConfig"`
		Virtual  *gpuConfig `json:"virtualGpuConfig"`
	}
	var out []prism.GPUStock
	for _, kind := range []string{"/physical-gpu-profiles", "/virtual-gpu-profiles"} {
		profiles, err := list[profile](ctx, c, "list GPUs", clustersPath+"/"+rest.Segment(element)+kind, "")
		if errors.Is(err, prism.ErrNotServed) {
			return c.fallback.GPUs(ctx, element)
		}
		if err != nil {
			return nil, err
		}
		for _, p := range profiles {
			if p.Physical != nil {
				out = append(out, p.Physical.stock("PASSTHROUGH_COMPUTE"))
			}
			if p.Virtual != nil {
				out = append(out, p.Virtual.stock("VIRTUAL"))
			}
		}
	}
	return out, nil
}

type keyValue struct {
	Key   string `json:"key"`
	Value string `json:"value"`
}

// Category implements prism.API.
func (c *Client) Category(ctx context.Context, key, value, project string) (prism.Category, error) {
	const operation = "get category"
	type category struct {
		entity
		keyValue
		scoped
	}
	items, err := listAt[category](ctx, c, operation, categories, equals("key", key)+" and "+equals("value", value))
	if errors.Is(err, prism.ErrNotFound) {
		// A list has no entity to miss, so this is not word of the category.
		return prism.Category{}, rest.Malformed(operation, "list")
	}
	if err != nil {
		return prism.Category{}, err
	}
	items = slices.DeleteFunc(items, func(item category) bool { return item.keyValue != keyValue{key, value} })
	if items = prism.InProject(project, items, func(item category) prism.Scope { return prism.Scope(item.scoped) }); len(items) > 0 {
		return prism.Category{UUID: items[0].ID, Key: key, Value: value}, nil
	}
	return prism.Category{}, &prism.Error{Class: prism.ErrNotFound, Operation: operation}
}

// CreateCategory implements prism.API.
func (c *Client) CreateCategory(ctx context.Context, key, value, project string) error {
	path, owner, err := c.locateFor(ctx, categories, project)
	if err != nil {
		return err
	}
	body := struct {
		typed
		keyValue
		Owner string `json:"projectExtId,omitempty"`
	}{typed{"prism.v4.config.Category"}, keyValue{key, value}, owner}
	_, err = c.write(ctx, rest.Request{Operation: "create category", Method: http.MethodPost, Path: path, Body: body}, "", "")
	return err
}
