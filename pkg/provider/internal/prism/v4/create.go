package v4

import (
	"context"
	"encoding/base64"
	"net/http"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/rest"
)

// typed names a model. Prism needs it wherever a field can hold one of several.
type typed struct {
	Type string `json:"$objectType"`
}

func ahv(model string) typed { return typed{"vmm.v4.ahv.config." + model} }

type vmSpec struct {
	typed
	Name           string         `json:"name"`
	Description    string         `json:"description"`
	Cluster        entity         `json:"cluster"`
	Project        entity         `json:"project,omitzero"`
	Categories     []entity       `json:"categories,omitempty"`
	Timezone       string         `json:"hardwareClockTimezone"`
	Sockets        int32          `json:"numSockets"`
	CoresPerSocket int32          `json:"numCoresPerSocket"`
	MemoryBytes    int64          `json:"memorySizeBytes"`
	MachineType    string         `json:"machineType,omitempty"`
	Boot           *bootConfig    `json:"bootConfig,omitempty"`
	NICs           []nic          `json:"nics,omitempty"`
	Disks          []disk         `json:"disks"`
	CDROMs         []disk         `json:"cdRoms,omitempty"`
	GPUs           []gpu          `json:"gpus,omitempty"`
	Customization  *customization `json:"guestCustomization,omitempty"`
}

type bootConfig struct {
	typed
	Order  []string `json:"bootOrder,omitempty"`
	Secure bool     `json:"isSecureBootEnabled,omitempty"`
}

type nic struct {
	Network struct {
		Subnet entity `json:"subnet"`
	} `json:"networkInfo"`
}

type gpu struct {
	DeviceID int64  `json:"deviceId"`
	Mode     string `json:"mode"`
	Vendor   string `json:"vendor"`
}

type disk struct {
	Address struct {
		Bus   string `json:"busType"`
		Index int32  `json:"index"`
	} `json:"diskAddress"`
	Backing *diskBacking `json:"backingInfo,omitempty"`
}

type diskBacking struct {
	typed
	SizeBytes int64  `json:"diskSizeBytes,omitempty"`
	Container entity `json:"storageContainer,omitzero"`
	Storage   struct {
		Flash bool `json:"isFlashModeEnabled"`
	} `json:"storageConfig,omitzero"`
	Source struct {
		Reference imageReference `json:"reference"`
	} `json:"dataSource,omitzero"`
}

type imageReference struct {
	typed
	Image string `json:"imageExtId"`
}

type customization struct {
	Config struct {
		typed
		Datasource string `json:"datasourceType"`
		MetaData   string `json:"metadata,omitempty"`
		Script     struct {
			typed
			Value string `json:"value"`
		} `json:"cloudInitScript"`
	} `json:"config"`
}

// CreateVM implements prism.API. The VM is left off.
func (c *Client) CreateVM(ctx context.Context, token string, spec prism.VMSpec) (prism.Accepted, error) {
	body := vmSpec{
		typed: ahv("Vm"), Name: spec.Name, Description: spec.Description,
		Cluster: entity{spec.Element}, Project: entity{spec.Project}, Timezone: "UTC",
		Sockets: spec.Sockets, CoresPerSocket: spec.CoresPerSocket, MemoryBytes: spec.MemoryMiB << 20,
	}
	switch spec.Boot {
	case prism.BootLegacy:
		body.Boot = &bootConfig{typed: ahv("LegacyBoot"), Order: []string{"CDROM", "DISK", "NETWORK"}}
	case prism.BootUEFI:
		body.Boot = &bootConfig{typed: ahv("UefiBoot")}
	case prism.BootSecure:
		body.Boot, body.MachineType = &bootConfig{typed: ahv("UefiBoot"), Secure: true}, "Q35"
	}
	for _, category := range spec.Categories {
		body.Categories = append(body.Categories, entity{category.UUID})
	}
	for _, subnet := range spec.Subnets {
		var n nic
		n.Network.Subnet.ID = subnet
		body.NICs = append(body.NICs, n)
	}
	for _, d := range spec.Disks {
		if d.CDROM {
			body.CDROMs = append(body.CDROMs, newDisk(d))
		} else {
			body.Disks = append(body.Disks, newDisk(d))
		}
	}
	for _, g := range spec.GPUs {
		body.GPUs = append(body.GPUs, gpu{DeviceID: g.DeviceID, Mode: g.Mode, Vendor: g.Vendor})
	}
	userData := base64.StdEncoding.EncodeToString(spec.UserData)
	if userData != "" {
		body.Customization = &customization{}
		config := &body.Customization.Config
		config.typed, config.Datasource = ahv("CloudInit"), "CONFIG_DRIVE_V2"
		config.MetaData = base64.StdEncoding.EncodeToString(spec.MetaData)
		config.Script.typed, config.Script.Value = ahv("Userdata"), userData
	}
	req := rest.Request{
		Operation: "create VM", Method: http.MethodPost, Path: vms.at(vms.oldest),
		Body: body, Secrets: []string{userData, string(spec.UserData)},
	}
	task, err := c.write(ctx, req, token, "")
	return prism.Accepted{Task: task}, err
}

func newDisk(d prism.Disk) disk {
	var out disk
	out.Address.Bus, out.Address.Index = d.Bus, d.Index
	if d.CDROM && d.Image == "" {
		return out
	}
	out.Backing = &diskBacking{typed: ahv("VmDisk"), SizeBytes: d.SizeMiB << 20, Container: entity{d.Container}}
	out.Backing.Storage.Flash = d.Flash
	if d.Image != "" {
		out.Backing.Source.Reference = imageReference{ahv("ImageReference"), d.Image}
	}
	return out
}
