package v3

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"slices"
	"strings"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/rest"
)

type vmIdentity struct {
	Name        string    `json:"name"`
	Description string    `json:"description"`
	Cluster     reference `json:"cluster_reference"`
}

type attachedDisk struct {
	VolumeGroup reference `json:"volume_group_reference"`
}

type vm struct {
	entity
	Spec   vmIdentity `json:"spec"`
	Status struct {
		vmIdentity
		State    string    `json:"state"`
		Messages []message `json:"message_list"`
		Context  struct {
			Tasks taskIDs `json:"task_uuid"`
		} `json:"execution_context"`
		Resources struct {
			BIOSUUID   string         `json:"bios_uuid"`
			PowerState string         `json:"power_state"`
			Hypervisor string         `json:"hypervisor_type"`
			Disks      []attachedDisk `json:"disk_list"`
			NICs       []struct {
				Endpoints []struct {
					IP string `json:"ip"`
				} `json:"ip_endpoint_list"`
			} `json:"nic_list"`
		} `json:"resources"`
	} `json:"status"`
}

func (c *Client) convertVM(in vm) prism.VM {
	r := in.Status.Resources
	out := prism.VM{
		UUID: in.id(), BIOSUUID: r.BIOSUUID,
		Name:        cmp.Or(in.Status.Name, in.Spec.Name),
		Description: cmp.Or(in.Status.Description, in.Spec.Description),
		Element:     cmp.Or(in.Status.Cluster.UUID, in.Spec.Cluster.UUID),
		Hypervisor:  r.Hypervisor, PowerState: r.PowerState, State: in.Status.State,
	}
	if len(in.Status.Messages) > 0 {
		out.Message = c.http.Clean(join(in.Status.Messages))
	}
	for key, value := range in.Metadata.Categories {
		if len(in.Metadata.CategoryValues[key]) == 0 {
			out.Categories = append(out.Categories, prism.Category{Key: key, Value: value})
		}
	}
	for key, values := range in.Metadata.CategoryValues {
		for _, value := range values {
			out.Categories = append(out.Categories, prism.Category{Key: key, Value: value})
		}
	}
	for _, nic := range r.NICs {
		for _, endpoint := range nic.Endpoints {
			out.Addresses = append(out.Addresses, endpoint.IP)
		}
	}
	for _, d := range r.Disks {
		if group := d.VolumeGroup.UUID; group != "" && !slices.Contains(out.VolumeGroups, group) {
			out.VolumeGroups = append(out.VolumeGroups, group)
		}
	}
	return out
}

func vmPath(uuid string) string { return "/vms/" + rest.Segment(uuid) }

// VM implements prism.API.
func (c *Client) VM(ctx context.Context, uuid string) (prism.VM, error) {
	const operation = "get VM"
	var reply vm
	if err := c.call(ctx, operation, http.MethodGet, vmPath(uuid), nil, &reply); err != nil {
		return prism.VM{}, err
	}
	if !strings.EqualFold(reply.id(), uuid) {
		return prism.VM{}, rest.Malformed(operation, "such VM")
	}
	out := c.convertVM(reply)
	out.Tasks = reply.Status.Context.Tasks
	return out, nil
}

// VMs implements prism.API. v3 can filter only by name.
func (c *Client) VMs(ctx context.Context, refs []prism.VMRef) ([]prism.VM, error) {
	var terms []string
	for _, ref := range refs {
		if ref.Name != "" {
			terms = append(terms, "vm_name=="+namePattern(ref.Name))
		}
	}
	if len(terms) == 0 {
		return nil, nil
	}
	return c.convertVMs(list[vm](ctx, c, "list VMs", "/vms", "vm", strings.Join(terms, ",")))
}

// VMsByPrefix implements prism.API.
func (c *Client) VMsByPrefix(ctx context.Context, prefix string) ([]prism.VM, error) {
	return c.convertVMs(list[vm](ctx, c, "list VMs", "/vms", "vm", "vm_name=="+namePattern(prefix)+".*"))
}

// VMPage implements prism.API.
func (c *Client) VMPage(ctx context.Context, _, offset int) (prism.VMPage, error) {
	items, total, err := listPage[vm](ctx, c, "list all VMs", "/vms", listRequest{Kind: "vm", Length: pageSize, Offset: offset})
	vms, err := c.convertVMs(items, err)
	return prism.VMPage{VMs: vms, Total: total}, err
}

func (c *Client) convertVMs(items []vm, err error) ([]prism.VM, error) {
	out := make([]prism.VM, len(items))
	for i, item := range items {
		out[i] = c.convertVM(item)
	}
	return out, err
}

// namePattern makes a name safe in a filter, where values are regular
// expressions and nothing escapes reliably. Any unusual character becomes a
// wildcard; callers compare what comes back.
func namePattern(name string) string {
	return strings.Map(func(r rune) rune {
		if r >= 'a' && r <= 'z' || r >= 'A' && r <= 'Z' || r >= '0' && r <= '9' || r == '-' || r == '_' {
			return r
		}
		return '.'
	}, name)
}

// DeleteVM implements prism.API.
func (c *Client) DeleteVM(ctx context.Context, vm prism.VM) (string, error) {
	accepted, err := c.write(ctx, "delete VM", http.MethodDelete, vmPath(vm.UUID), nil)
	return accepted.Task, err
}

// PowerOn implements prism.API.
func (c *Client) PowerOn(ctx context.Context, vm prism.VM) (string, error) {
	return c.update(ctx, "power on VM", vm.UUID, func(resources fields) error {
		resources["power_state"] = json.RawMessage(`"ON"`)
		return nil
	})
}

// SetProviderID implements prism.API. v3 has no custom attributes.
func (*Client) SetProviderID(context.Context, prism.VM) (string, error) {
	return "", &prism.Error{Class: prism.ErrNotServed, Operation: "set provider ID", Unsent: true}
}

// DetachVolumeGroup implements prism.API. It edits the VM and not the group,
// so that no mistake can cost the group a disk.
func (c *Client) DetachVolumeGroup(ctx context.Context, vm prism.VM, group string) (string, error) {
	return c.update(ctx, "detach volume group", vm.UUID, func(resources fields) error {
		var disks []json.RawMessage
		err := json.Unmarshal(resources["disk_list"], &disks)
		if err != nil {
			return err
		}
		resources["disk_list"], err = json.Marshal(slices.DeleteFunc(disks, func(raw json.RawMessage) bool {
			var d attachedDisk
			return json.Unmarshal(raw, &d) == nil && d.VolumeGroup.UUID == group
		}))
		return err
	})
}

// fields is an object whose members pass through unread. A PUT replaces the
// whole spec, so a member that we dropped would be reset.
type fields map[string]json.RawMessage

func (c *Client) update(ctx context.Context, operation, uuid string, edit func(resources fields) error) (string, error) {
	var whole struct {
		Metadata json.RawMessage `json:"metadata"`
		Spec     fields          `json:"spec"`
	}
	err := c.call(ctx, "get VM", http.MethodGet, vmPath(uuid), nil, &whole)
	if err != nil {
		return "", err
	}
	var resources fields
	if json.Unmarshal(whole.Spec["resources"], &resources) != nil || resources == nil || edit(resources) != nil {
		return "", rest.Malformed("get VM", "usable spec")
	}
	if whole.Spec["resources"], err = json.Marshal(resources); err != nil {
		return "", err
	}
	accepted, err := c.write(ctx, operation, http.MethodPut, vmPath(uuid), whole)
	return accepted.Task, err
}
