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

// Clusters implements prism.API.
func (c *Client) Clusters(ctx context.Context) ([]prism.Cluster, error) {
	type cluster struct {
		named
		Config struct {
			Functions []string `json:"clusterFunction"`
			Available *bool    `json:"isAvailable"`
		} `json:"config"`
	}
	items, err := list[cluster](ctx, c, "list clusters", clustersPath, "")
	var out []prism.Cluster
	for _, item := range items {
		out = append(out, prism.Cluster{
			UUID: item.ID, Name: item.Name,
			Central:      slices.Contains(item.Config.Functions, "PRISM_CENTRAL"),
			Disconnected: item.Config.Available != nil && !*item.Config.Available,
		})
	}
	return out, err
}

// Subnets implements prism.API.
func (c *Client) Subnets(ctx context.Context) ([]prism.Subnet, error) {
	type subnet struct {
		named
		Cluster  string   `json:"clusterReference"`
		Clusters []string `json:"clusterReferenceList"`
	}
	items, err := list[subnet](ctx, c, "list subnets", subnetsPath, "")
	var out []prism.Subnet
	for _, item := range items {
		if item.Cluster != "" && !slices.Contains(item.Clusters, item.Cluster) {
			item.Clusters = append(item.Clusters, item.Cluster)
		}
		out = append(out, prism.Subnet{UUID: item.ID, Name: item.Name, Elements: item.Clusters})
	}
	return out, err
}

// Projects implements prism.API. The beta namespace is the last resort.
func (c *Client) Projects(ctx context.Context) ([]prism.Project, error) {
	out, err := c.projects.Projects(ctx)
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
	}
	items, err := list[image](ctx, c, "list images", imagesPath, "")
	var out []prism.Image
	for _, item := range items {
		out = append(out, prism.Image{
			UUID: item.ID, Name: item.Name, Description: item.Description,
			Type: item.Type, Created: item.Created, State: prism.StateComplete,
		})
	}
	return out, err
}

// CreateImage implements prism.API.
func (c *Client) CreateImage(ctx context.Context, token string, spec prism.ImageSpec) (prism.Accepted, error) {
	type source struct {
		typed
		URL string `json:"url"`
	}
	body := struct {
		typed
		Name        string          `json:"name"`
		Description string          `json:"description"`
		ImageType   prism.ImageType `json:"type"`
		Source      source          `json:"source"`
		Categories  []string        `json:"categoryExtIds,omitempty"`
	}{
		typed: typed{"vmm.v4.content.Image"}, Name: spec.Name, Description: spec.Description, ImageType: prism.DiskImage,
		Source: source{typed{"vmm.v4.content.UrlSource"}, spec.URL},
	}
	for _, category := range spec.Categories {
		body.Categories = append(body.Categories, category.UUID)
	}
	req := rest.Request{Operation: "create image", Method: http.MethodPost, Path: imagesPath, Body: body, Secrets: []string{spec.URL}}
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
	Assignable *int   `json:"assignable"`
}

func (g gpuConfig) stock(defaultMode string) prism.GPUStock {
	// Vendors are spelt kNvidia here, and NVIDIA on a VM.
	vendor := strings.ToUpper(strings.TrimPrefix(g.Vendor, "k"))
	out := prism.GPUStock{GPU: prism.GPU{Name: g.Name, DeviceID: g.DeviceID, Mode: cmp.Or(g.Type, defaultMode), Vendor: vendor}}
	if g.Assignable != nil {
		out.Free = *g.Assignable
	} else if !g.InUse {
		out.Free = 1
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
func (c *Client) Category(ctx context.Context, key, value string) (prism.Category, error) {
	const operation = "get category"
	type category struct {
		entity
		keyValue
	}
	items, err := list[category](ctx, c, operation, categoriesPath, equals("key", key)+" and "+equals("value", value))
	if errors.Is(err, prism.ErrNotFound) {
		// A list has no entity to miss, so this is not word of the category.
		return prism.Category{}, rest.Malformed(operation, "list")
	}
	if err != nil {
		return prism.Category{}, err
	}
	for _, item := range items {
		if item.keyValue == (keyValue{key, value}) {
			return prism.Category{UUID: item.ID, Key: key, Value: value}, nil
		}
	}
	return prism.Category{}, &prism.Error{Class: prism.ErrNotFound, Operation: operation}
}

// CreateCategory implements prism.API.
func (c *Client) CreateCategory(ctx context.Context, key, value string) error {
	body := struct {
		typed
		keyValue
	}{typed{"prism.v4.config.Category"}, keyValue{key, value}}
	_, err := c.write(ctx, rest.Request{Operation: "create category", Method: http.MethodPost, Path: categoriesPath, Body: body}, "", "")
	return err
}
