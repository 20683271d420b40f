package v3

import (
	"context"
	"encoding/base64"
	"net/http"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
)

type intent[T any] struct {
	Metadata metadata `json:"metadata"`
	Spec     T        `json:"spec"`
}

type metadata struct {
	Kind       string              `json:"kind"`
	UUID       string              `json:"uuid"`
	Project    *reference          `json:"project_reference,omitempty"`
	Categories map[string]string   `json:"categories,omitempty"`
	UseMapping bool                `json:"use_categories_mapping,omitempty"`
	Mapping    map[string][]string `json:"categories_mapping,omitempty"`
}

// newMetadata uses the newer form of categories only when a key repeats, which the older cannot express.
func newMetadata(kind, uuid string, categories []prism.Category) metadata {
	single, mapping := map[string]string{}, map[string][]string{}
	for _, c := range categories {
		single[c.Key] = c.Value
		mapping[c.Key] = append(mapping[c.Key], c.Value)
	}
	if len(single) < len(categories) {
		return metadata{Kind: kind, UUID: uuid, UseMapping: true, Mapping: mapping}
	}
	return metadata{Kind: kind, UUID: uuid, Categories: single}
}

type vmSpec struct {
	Name        string      `json:"name"`
	Description string      `json:"description"`
	Cluster     *reference  `json:"cluster_reference"`
	Resources   vmResources `json:"resources"`
}

type vmResources struct {
	PowerState     string        `json:"power_state"`
	Timezone       string        `json:"hardware_clock_timezone"`
	Sockets        int32         `json:"num_sockets"`
	CoresPerSocket int32         `json:"num_vcpus_per_socket"`
	MemoryMiB      int64         `json:"memory_size_mib"`
	MachineType    string        `json:"machine_type,omitempty"`
	Boot           bootConfig    `json:"boot_config,omitzero"`
	NICs           []nic         `json:"nic_list,omitempty"`
	Disks          []disk        `json:"disk_list"`
	GPUs           []gpu         `json:"gpu_list,omitempty"`
	Customization  customization `json:"guest_customization,omitzero"`
}

type bootConfig struct {
	Type  prism.Boot `json:"boot_type"`
	Order []string   `json:"boot_device_order_list,omitempty"`
}

type nic struct {
	Subnet *reference `json:"subnet_reference"`
}

type gpu struct {
	DeviceID int64  `json:"device_id"`
	Mode     string `json:"mode"`
	Vendor   string `json:"vendor"`
}

type disk struct {
	Source  *reference `json:"data_source_reference,omitempty"`
	SizeMiB int64      `json:"disk_size_mib,omitempty"`
	Device  struct {
		Type    string `json:"device_type"`
		Address struct {
			Adapter string `json:"adapter_type"`
			Index   int32  `json:"device_index"`
		} `json:"disk_address"`
	} `json:"device_properties"`
	Storage struct {
		Flash     string     `json:"flash_mode,omitempty"`
		Container *reference `json:"storage_container_reference,omitempty"`
	} `json:"storage_config,omitzero"`
}

type customization struct {
	Overridable bool `json:"is_overridable"`
	CloudInit   struct {
		UserData string `json:"user_data"`
		MetaData string `json:"meta_data,omitempty"`
	} `json:"cloud_init"`
}

// CreateVM implements prism.API. The VM is powered on by the same task.
func (c *Client) CreateVM(ctx context.Context, token string, spec prism.VMSpec) (prism.Accepted, error) {
	r := vmResources{
		PowerState: prism.PoweredOn, Timezone: "UTC",
		Sockets: spec.Sockets, CoresPerSocket: spec.CoresPerSocket, MemoryMiB: spec.MemoryMiB,
		Boot: bootConfig{Type: spec.Boot},
	}
	switch spec.Boot {
	case prism.BootLegacy:
		r.Boot.Order = []string{"CDROM", "DISK", "NETWORK"}
	case prism.BootSecure:
		r.MachineType = "Q35"
	}
	for _, subnet := range spec.Subnets {
		r.NICs = append(r.NICs, nic{refer("subnet", subnet)})
	}
	for _, d := range spec.Disks {
		r.Disks = append(r.Disks, newDisk(d))
	}
	for _, g := range spec.GPUs {
		r.GPUs = append(r.GPUs, gpu{DeviceID: g.DeviceID, Mode: g.Mode, Vendor: g.Vendor})
	}
	if len(spec.UserData) > 0 {
		r.Customization.Overridable = true
		r.Customization.CloudInit.UserData = base64.StdEncoding.EncodeToString(spec.UserData)
		r.Customization.CloudInit.MetaData = base64.StdEncoding.EncodeToString(spec.MetaData)
	}
	request := intent[vmSpec]{
		Metadata: newMetadata("vm", token, spec.Categories),
		Spec:     vmSpec{Name: spec.Name, Description: spec.Description, Cluster: refer("cluster", spec.Element), Resources: r},
	}
	request.Metadata.Project = refer("project", spec.Project)
	return c.write(ctx, "create VM", http.MethodPost, "/vms", request, r.Customization.CloudInit.UserData, string(spec.UserData))
}

func newDisk(d prism.Disk) disk {
	out := disk{Source: refer("image", d.Image), SizeMiB: d.SizeMiB}
	out.Device.Type = "DISK"
	if d.CDROM {
		out.Device.Type = "CDROM"
	}
	out.Device.Address.Adapter, out.Device.Address.Index = d.Bus, d.Index
	if d.Flash {
		out.Storage.Flash = "ENABLED"
	}
	out.Storage.Container = refer("storage_container", d.Container)
	return out
}
