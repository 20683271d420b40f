package v3

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/rest"
)

type named struct {
	Name string `json:"name"`
}

// Clusters implements prism.API.
func (c *Client) Clusters(ctx context.Context) ([]prism.Cluster, error) {
	type cluster struct {
		entity
		Spec   named `json:"spec"`
		Status struct {
			named
			Resources struct {
				Config struct {
					Services  []string `json:"service_list"`
					Available *bool    `json:"is_available"`
					Build     struct {
						Version string `json:"version"`
					} `json:"build"`
				} `json:"config"`
			} `json:"resources"`
		} `json:"status"`
	}
	items, err := list[cluster](ctx, c, "list clusters", "/clusters", "cluster", "")
	var out []prism.Cluster
	for _, item := range items {
		config := item.Status.Resources.Config
		out = append(out, prism.Cluster{
			UUID: item.id(), Name: cmp.Or(item.Status.Name, item.Spec.Name),
			Central:      slices.Contains(config.Services, "PRISM_CENTRAL"),
			Disconnected: config.Available != nil && !*config.Available,
			Version:      config.Build.Version,
		})
	}
	return out, err
}

// Subnets implements prism.API.
func (c *Client) Subnets(ctx context.Context) ([]prism.Subnet, error) {
	type placed struct {
		named
		Cluster   reference `json:"cluster_reference"`
		Resources struct {
			Type string `json:"subnet_type"`
		} `json:"resources"`
	}
	type subnet struct {
		entity
		Spec   placed `json:"spec"`
		Status placed `json:"status"`
	}
	items, err := list[subnet](ctx, c, "list subnets", "/subnets", "subnet", "")
	var out []prism.Subnet
	for _, item := range items {
		s := prism.Subnet{UUID: item.id(), Name: cmp.Or(item.Status.Name, item.Spec.Name)}
		s.Overlay = cmp.Or(item.Status.Resources.Type, item.Spec.Resources.Type) == "OVERLAY"
		if element := cmp.Or(item.Status.Cluster.UUID, item.Spec.Cluster.UUID); element != "" {
			s.Elements = []string{element}
		}
		out = append(out, s)
	}
	return out, err
}

// Projects implements prism.API.
func (c *Client) Projects(ctx context.Context) ([]prism.Project, error) {
	type project struct {
		entity
		Spec   named `json:"spec"`
		Status named `json:"status"`
	}
	items, err := list[project](ctx, c, "list projects", "/projects", "project", "")
	var out []prism.Project
	for _, item := range items {
		out = append(out, prism.Project{UUID: item.id(), Name: cmp.Or(item.Status.Name, item.Spec.Name)})
	}
	return out, err
}

type imageSpec struct {
	Name        string `json:"name"`
	Description string `json:"description,omitempty"`
	Resources   struct {
		Type      prism.ImageType `json:"image_type"`
		SourceURI string          `json:"source_uri,omitempty"`
		Checksum  checksum        `json:"checksum,omitzero"`
	} `json:"resources"`
}

type checksum struct {
	Algorithm string `json:"checksum_algorithm"`
	Value     string `json:"checksum_value"`
}

// Images implements prism.API.
func (c *Client) Images(ctx context.Context) ([]prism.Image, error) {
	type image struct {
		entity
		Spec   imageSpec `json:"spec"`
		Status struct {
			imageSpec
			State string `json:"state"`
		} `json:"status"`
	}
	items, err := list[image](ctx, c, "list images", "/images", "image", "")
	var out []prism.Image
	for _, item := range items {
		created, _ := time.Parse(time.RFC3339, item.Metadata.Created) // An image of unknown age counts as the oldest.
		out = append(out, prism.Image{
			UUID: item.id(), Name: cmp.Or(item.Status.Name, item.Spec.Name),
			Description: cmp.Or(item.Status.Description, item.Spec.Description),
			Type:        cmp.Or(item.Status.Resources.Type, item.Spec.Resources.Type),
			Created:     created, State: cmp.Or(item.Status.State, prism.StateComplete),
		})
	}
	return out, err
}

// CreateImage implements prism.API.
func (c *Client) CreateImage(ctx context.Context, token string, spec prism.ImageSpec) (prism.Accepted, error) {
	request := intent[imageSpec]{Metadata: newMetadata("image", token, spec.Categories)}
	request.Spec.Name, request.Spec.Description = spec.Name, spec.Description
	request.Spec.Resources.Type, request.Spec.Resources.SourceURI = prism.DiskImage, spec.URL
	if spec.SHA256 != "" {
		request.Spec.Resources.Checksum = checksum{"SHA_256", spec.SHA256}
	}
	return c.write(ctx, "create image", http.MethodPost, "/images", request, spec.URL)
}

// GPUs implements prism.API.
func (c *Client) GPUs(ctx context.Context, element string) ([]prism.GPUStock, error) {
	type host struct {
		entity
		Status struct {
			Cluster   reference `json:"cluster_reference"`
			Resources struct {
				GPUs []struct {
					named
					gpu
					Status     string `json:"status"`
					Assignable bool   `json:"assignable"`
				} `json:"gpu_list"`
			} `json:"resources"`
		} `json:"status"`
	}
	hosts, err := list[host](ctx, c, "list hosts", "/hosts", "host", "")
	var out []prism.GPUStock
	for _, h := range hosts {
		if h.Status.Cluster.UUID != element {
			continue
		}
		for _, g := range h.Status.Resources.GPUs {
			stock := prism.GPUStock{GPU: prism.GPU{Name: g.Name, DeviceID: g.DeviceID, Mode: g.Mode, Vendor: g.Vendor}}
			if g.Status == "UNUSED" || g.Mode == "VIRTUAL" && g.Assignable {
				stock.Free = 1
			}
			out = append(out, stock)
		}
	}
	return out, err
}

// StorageContainers implements prism.API. v3 shows them only through its generic query.
func (c *Client) StorageContainers(ctx context.Context) ([]prism.StorageContainer, error) {
	const operation = "list storage containers"
	type attribute struct {
		Attribute string `json:"attribute"`
	}
	id := func(s prism.StorageContainer) string { return s.UUID }
	return rest.Collect(operation, id, func(_, offset int) ([]prism.StorageContainer, int, error) {
		request := struct {
			Type       string      `json:"entity_type"`
			Attributes []attribute `json:"group_member_attributes"`
			Count      int         `json:"group_member_count"`
			Offset     int         `json:"group_member_offset"`
		}{"storage_container", []attribute{{"container_name"}, {"cluster"}}, pageSize, offset}
		var reply struct {
			Total  int `json:"filtered_entity_count"`
			Groups []struct {
				Entities []groupMember `json:"entity_results"`
			} `json:"group_results"`
		}
		if err := c.call(ctx, operation, http.MethodPost, "/groups", request, &reply); err != nil {
			return nil, 0, err
		}
		var page []prism.StorageContainer
		for _, group := range reply.Groups {
			for _, m := range group.Entities {
				page = append(page, prism.StorageContainer{UUID: m.ID, Name: m.value("container_name"), Element: m.value("cluster")})
			}
		}
		return page, reply.Total, nil
	})
}

type groupMember struct {
	ID   string `json:"entity_id"`
	Data []struct {
		Name    string `json:"name"`
		Samples []struct {
			Values []string `json:"values"`
		} `json:"values"`
	} `json:"data"`
}

func (m groupMember) value(attribute string) string {
	for _, d := range m.Data {
		if d.Name == attribute && len(d.Samples) > 0 && len(d.Samples[0].Values) > 0 {
			return d.Samples[0].Values[0]
		}
	}
	return ""
}

type categoryValue struct {
	Value string `json:"value"`
}

// Category implements prism.API.
func (c *Client) Category(ctx context.Context, key, value, _ string) (prism.Category, error) {
	const operation = "get category"
	var reply categoryValue
	err := c.call(ctx, operation, http.MethodGet, "/categories/"+rest.Segment(key)+"/"+rest.Segment(value), nil, &reply)
	if err != nil {
		return prism.Category{}, err
	}
	if reply.Value == "" {
		return prism.Category{}, rest.Malformed(operation, "value")
	}
	return prism.Category{Key: key, Value: value}, nil
}

// CreateCategory implements prism.API.
func (c *Client) CreateCategory(ctx context.Context, key, value, _ string) error {
	const operation = "create category"
	path := "/categories/" + rest.Segment(key)
	// A PUT would reset the description of a key that exists.
	err := c.call(ctx, "get category", http.MethodGet, path, nil, nil)
	if errors.Is(err, prism.ErrNotFound) || errors.Is(err, prism.ErrNotServed) {
		err = c.call(ctx, operation, http.MethodPut, path, named{key}, nil)
	}
	if err != nil {
		return err
	}
	return c.call(ctx, operation, http.MethodPut, path+"/"+rest.Segment(value), categoryValue{value}, nil)
}
