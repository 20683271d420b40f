package prismsim

import (
	"fmt"
	"net/http"
	"slices"
	"unicode/utf8"
)

// problem is a refusal, before a dialect has given it a shape.
type problem struct {
	status int
	// reason is one of v3's; v4 derives its error group from it.
	reason  string
	message string
}

func invalid(format string, args ...any) *problem {
	return &problem{http.StatusUnprocessableEntity, "INVALID_REQUEST", fmt.Sprintf(format, args...)}
}

func badReference(format string, args ...any) *problem {
	return &problem{http.StatusUnprocessableEntity, "REFERENCE_ERROR", fmt.Sprintf(format, args...)}
}

func notFound(kind, id string) *problem {
	return &problem{http.StatusNotFound, "ENTITY_NOT_FOUND", fmt.Sprintf("The %s %s does not exist.", kind, id)}
}

func conflict(reason, format string, args ...any) *problem {
	return &problem{http.StatusConflict, reason, fmt.Sprintf(format, args...)}
}

// checker collects the first thing that is wrong with a request.
type checker struct{ first *problem }

func (c *checker) add(p *problem) {
	if c.first == nil {
		c.first = p
	}
}

func (c *checker) require(ok bool, format string, args ...any) {
	if !ok {
		c.add(invalid(format, args...))
	}
}

// enum accepts an absent value too.
func (c *checker) enum(field, value string, allowed ...string) {
	c.require(value == "" || slices.Contains(allowed, value), "%s: %q is not one of %v", field, value, allowed)
}

func (c *checker) length(field, value string, least, most int) {
	n := utf8.RuneCountInString(value)
	c.require(n >= least && n <= most, "%s: must have %d to %d characters", field, least, most)
}

// positive returns an optional number, which must be at least 1 if present.
func (c *checker) positive(field string, value *int64) int64 {
	if value == nil {
		return 0
	}
	c.require(*value >= 1, "%s: %d is less than the minimum of 1", field, *value)
	return *value
}

// checkSettings applies the rules that both dialects share. MAPI breaks some
// of the specification's, and is let off because it is known to work.
func (s *Sim) checkSettings(t Settings, fromMAPI bool) *problem {
	var c checker
	c.enum("machine type", t.MachineType, "PC", "PSERIES", "Q35")
	c.enum("boot type", t.BootType, "LEGACY", "UEFI", "SECURE_BOOT")
	for _, device := range t.BootOrder {
		c.enum("boot order", device, "CDROM", "DISK", "NETWORK")
	}
	c.require(fromMAPI || t.BootType != "SECURE_BOOT" || t.MachineType == "Q35", "Secure boot needs the machine type Q35.")
	for _, g := range t.GPUs {
		c.enum("GPU mode", g.Mode, "PASSTHROUGH_GRAPHICS", "PASSTHROUGH_COMPUTE", "VIRTUAL")
		c.enum("GPU vendor", g.Vendor, "NVIDIA", "INTEL", "AMD")
	}
	for i, d := range t.Disks {
		c.enum("device type", d.Type, deviceDisk, deviceCDROM)
		c.enum("adapter type", d.Adapter, "SCSI", "IDE", "PCI", "SATA", "SPAPR")
		c.require(d.Index >= 0, "The disk index %d is negative.", d.Index)
		c.require(d.Type != deviceCDROM || d.Adapter == "IDE" || d.Adapter == "SATA", "A CD-ROM cannot be on %s.", d.Adapter)
		c.require(d.Adapter != "IDE" || t.MachineType != "Q35", "The machine type Q35 has no IDE bus.")
		c.require(d.Type == deviceCDROM || d.SizeBytes > 0 || d.ImageUUID != "", "The disk %s.%d needs a size or a source.", d.Adapter, d.Index)
		clash := slices.ContainsFunc(t.Disks[:i], func(o Disk) bool { return o.Adapter == d.Adapter && o.Index == d.Index })
		c.require(!clash, "The disk address %s.%d is used twice.", d.Adapter, d.Index)
	}
	c.add(s.checkPlacement(t))
	c.add(s.checkStorage(t))
	c.add(s.checkCategories(t.Categories))
	return c.first
}

func (s *Sim) checkPlacement(t Settings) *problem {
	switch cluster := s.clusters.get(t.ClusterUUID); {
	case cluster == nil || cluster.Central:
		return badReference("The cluster %q is not a registered Prism Element.", t.ClusterUUID)
	case cluster.Disconnected:
		return &problem{http.StatusServiceUnavailable, "REMOTE_CLUSTER_NOT_CONNECTED", "The cluster " + cluster.Name + " is not connected."}
	}
	if t.ProjectUUID != "" && s.projects.get(t.ProjectUUID) == nil {
		return badReference("The project %q does not exist.", t.ProjectUUID)
	}
	for _, id := range t.Subnets {
		if n := s.subnets.get(id); n == nil || !s.inScope(n.Scope, t.ProjectUUID) || (n.ClusterUUID != "" && n.ClusterUUID != t.ClusterUUID) {
			return badReference("The subnet %q does not exist on the cluster %s.", id, t.ClusterUUID)
		}
	}
	return nil
}

func (s *Sim) checkStorage(t Settings) *problem {
	for _, d := range t.Disks {
		if i := s.images.get(d.ImageUUID); d.ImageUUID != "" && (i == nil || i.State != stateComplete || !s.inScope(i.Scope, t.ProjectUUID)) {
			return badReference("The image %q does not exist or is not ready.", d.ImageUUID)
		}
		c := s.containers.get(d.ContainerUUID)
		if d.ContainerUUID != "" && (c == nil || (c.ClusterUUID != "" && c.ClusterUUID != t.ClusterUUID)) {
			return badReference("The storage container %q does not exist on the cluster %s.", d.ContainerUUID, t.ClusterUUID)
		}
	}
	return nil
}

func (s *Sim) checkCategories(categories map[string][]string) *problem {
	for key, values := range categories {
		for _, value := range values {
			if s.category(key, value) == nil {
				return &problem{http.StatusUnprocessableEntity, "CATEGORY_NAME_VALUE_MISMATCH", fmt.Sprintf("The category %s:%s does not exist.", key, value)}
			}
		}
	}
	return nil
}
