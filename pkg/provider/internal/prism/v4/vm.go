package v4

import (
	"context"
	"net/http"
	"slices"
	"strings"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/rest"
)

type address struct {
	Value string `json:"value"`
}

type networkInfo struct {
	Assigned struct {
		Primary   address   `json:"ipAddress"`
		Secondary []address `json:"secondaryIpAddressList"`
	} `json:"ipv4Config"`
	IPv4 struct {
		Learned []address `json:"learnedIpAddresses"`
	} `json:"ipv4Info"`
	IPv6 struct {
		Learned []address `json:"learnedIpv6Addresses"`
	} `json:"ipv6Info"`
}

func (n networkInfo) addresses() []address {
	return slices.Concat([]address{n.Assigned.Primary}, n.Assigned.Secondary, n.IPv4.Learned, n.IPv6.Learned)
}

type vm struct {
	named
	Description string   `json:"description"`
	BIOSUUID    string   `json:"biosUuid"`
	Cluster     entity   `json:"cluster"`
	PowerState  string   `json:"powerState"`
	Categories  []entity `json:"categories"`
	Attributes  []string `json:"customAttributes"`
	NICs        []struct {
		Old networkInfo `json:"networkInfo"`
		New networkInfo `json:"nicNetworkInfo"`
	} `json:"nics"`
	Disks []struct {
		Backing struct {
			VolumeGroup string `json:"volumeGroupExtId"`
		} `json:"backingInfo"`
	} `json:"disks"`
}

// providerIDKey starts the custom attribute that Nutanix's cloud controller reads.
const providerIDKey = "providerid:"

func (in vm) convert() prism.VM {
	out := prism.VM{
		UUID: in.ID, BIOSUUID: in.BIOSUUID, Name: in.Name, Description: in.Description, Element: in.Cluster.ID,
		Hypervisor: "AHV", PowerState: in.PowerState, State: prism.StateComplete,
	}
	for _, attribute := range in.Attributes {
		if id, found := strings.CutPrefix(attribute, providerIDKey); found {
			out.ProviderID = strings.TrimSpace(id)
		}
	}
	for _, category := range in.Categories {
		out.Categories = append(out.Categories, prism.Category{UUID: category.ID})
	}
	for _, nic := range in.NICs {
		for _, a := range append(nic.New.addresses(), nic.Old.addresses()...) {
			if a.Value != "" && !slices.Contains(out.Addresses, a.Value) {
				out.Addresses = append(out.Addresses, a.Value)
			}
		}
	}
	for _, d := range in.Disks {
		if group := d.Backing.VolumeGroup; group != "" && !slices.Contains(out.VolumeGroups, group) {
			out.VolumeGroups = append(out.VolumeGroups, group)
		}
	}
	return out
}

// vmPath returns a VM's path, and whether it has custom attributes there.
func (c *Client) vmPath(ctx context.Context, uuid string) (_ string, hasAttributes bool, _ error) {
	path, better, err := c.locate(ctx, vms)
	return path + "/" + rest.Segment(uuid), better, err
}

// VM implements prism.API.
func (c *Client) VM(ctx context.Context, uuid string) (prism.VM, error) {
	const operation = "get VM"
	path, _, err := c.vmPath(ctx, uuid)
	if err != nil {
		return prism.VM{}, err
	}
	var reply envelope[vm]
	header, err := c.call(ctx, rest.Request{Operation: operation, Method: http.MethodGet, Path: path, Result: &reply})
	if err != nil {
		return prism.VM{}, err
	}
	if !strings.EqualFold(reply.Data.ID, uuid) {
		return prism.VM{}, rest.Malformed(operation, "such VM")
	}
	out := reply.Data.convert()
	out.ETag = header.Get("ETag")
	return out, nil
}

// VMs implements prism.API.
func (c *Client) VMs(ctx context.Context, refs []prism.VMRef) ([]prism.VM, error) {
	if len(refs) == 0 {
		return nil, nil
	}
	terms := make([]string, len(refs))
	for i, ref := range refs {
		terms[i] = equals("extId", ref.UUID)
		if ref.UUID == "" {
			terms[i] = equals("name", ref.Name)
		}
	}
	return convertVMs(listAt[vm](ctx, c, "list VMs", vms, strings.Join(terms, " or ")))
}

// VMsByPrefix implements prism.API.
func (c *Client) VMsByPrefix(ctx context.Context, prefix string) ([]prism.VM, error) {
	return convertVMs(listAt[vm](ctx, c, "list VMs", vms, "startswith(name, "+literal(prefix)+")"))
}

// VMPage implements prism.API.
func (c *Client) VMPage(ctx context.Context, page, _ int) (prism.VMPage, error) {
	items, total, err := listPage[vm](ctx, c, "list all VMs", vms.at(vms.oldest), "", page)
	listed, err := convertVMs(items, err)
	return prism.VMPage{VMs: listed, Total: total}, err
}

func convertVMs(items []vm, err error) ([]prism.VM, error) {
	out := make([]prism.VM, len(items))
	for i, item := range items {
		out[i] = item.convert()
	}
	return out, err
}

// PowerOn implements prism.API.
func (c *Client) PowerOn(ctx context.Context, vm prism.VM) (string, error) {
	return c.change(ctx, vm, rest.Request{Operation: "power on VM", Method: http.MethodPost, Path: "/$actions/power-on"})
}

// SetProviderID implements prism.API.
func (c *Client) SetProviderID(ctx context.Context, vm prism.VM) (string, error) {
	const operation = "set provider ID"
	if _, hasAttributes, err := c.vmPath(ctx, vm.UUID); err != nil {
		return "", err
	} else if !hasAttributes {
		return "", &prism.Error{Class: prism.ErrNotServed, Operation: operation, Unsent: true}
	}
	body := struct {
		typed
		Attributes []string `json:"customAttributes"`
	}{ahv("UpdateCustomAttributesParams"), []string{providerIDKey + strings.ToLower(vm.UUID)}}
	return c.change(ctx, vm, rest.Request{Operation: operation, Method: http.MethodPost, Path: "/$actions/add-custom-attributes", Body: body})
}

// change writes to a VM, below whose path the request's goes.
func (c *Client) change(ctx context.Context, vm prism.VM, req rest.Request) (string, error) {
	path, _, err := c.vmPath(ctx, vm.UUID)
	if err != nil {
		return "", err
	}
	req.Path = path + req.Path
	return c.write(ctx, req, "", vm.ETag)
}

// DeleteVM implements prism.API.
func (c *Client) DeleteVM(ctx context.Context, vm prism.VM) (string, error) {
	return c.change(ctx, vm, rest.Request{Operation: "delete VM", Method: http.MethodDelete})
}

// DetachVolumeGroup implements prism.API.
func (c *Client) DetachVolumeGroup(ctx context.Context, vm prism.VM, group string) (string, error) {
	body := struct {
		typed
		entity
	}{typed{"volumes.v4.config.VmAttachment"}, entity{vm.UUID}}
	path := volumeGroupsPath + "/" + rest.Segment(group) + "/$actions/detach-vm"
	return c.write(ctx, rest.Request{Operation: "detach volume group", Method: http.MethodPost, Path: path, Body: body}, "", "")
}
