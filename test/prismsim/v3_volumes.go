package prismsim

import (
	"slices"
	"time"
)

type v3VolumeGroupResources struct {
	Attachments []v3Attachment `json:"attachment_list"`
}

type v3Attachment struct {
	VM *v3Reference `json:"vm_reference,omitempty"`
}

func v3RenderVolumeGroup(g *VolumeGroup) v3Simple[v3VolumeGroupResources] {
	attachments := render(g.VMs, func(id string) v3Attachment { return v3Attachment{v3Ref("vm", id, "")} })
	return v3Render("volume_group", g.UUID, v3Spec[v3VolumeGroupResources]{Name: g.Name, Resources: v3VolumeGroupResources{attachments}})
}

func (s *Sim) v3GetVolumeGroup(c *call) (answer, *problem) {
	return v3Get(c, "volume group", s.volumeGroups.get(c.Target), v3RenderVolumeGroup)
}

func (s *Sim) v3ListVolumeGroups(c *call) (answer, *problem) {
	by := attributes[VolumeGroup]{"name": func(g *VolumeGroup) string { return g.Name }}
	return v3List(s, c, "volume_group", s.volumeGroups.rows, by, v3RenderVolumeGroup)
}

// v3UpdateVolumeGroup detaches the VMs that the new spec leaves out.
func (s *Sim) v3UpdateVolumeGroup(c *call) (answer, *problem) {
	g := s.volumeGroups.get(c.Target)
	if g == nil {
		return refuse(notFound("volume group", c.Target))
	}
	var in v3Input[v3Spec[v3VolumeGroupResources]]
	if p := c.decode(&in); p != nil {
		return refuse(p)
	}
	dropped := slices.DeleteFunc(slices.Clone(g.VMs), func(id string) bool {
		return slices.ContainsFunc(in.Spec.Resources.Attachments, func(a v3Attachment) bool { return a.VM != nil && a.VM.UUID == id })
	})
	return v3Accepted(in.Metadata, &in.Spec, statePending, s.detachVolumeGroup(c, g, dropped...))
}

func (s *Sim) v3DeleteVolumeGroup(c *call) (answer, *problem) {
	return v3Deleting(s.deleteVolumeGroup(c))
}

func (s *Sim) detachVolumeGroup(c *call, g *VolumeGroup, vms ...string) *task {
	return s.startTask(c, work{kind: "volume_group", entity: g.UUID, takes: s.opts.Profile.Update, do: func(time.Time) string {
		for _, id := range vms {
			if !slices.Contains(g.VMs, id) {
				return "The VM " + id + " is not attached to the volume group."
			}
			s.detach(g, id)
		}
		return ""
	}})
}

// deleteVolumeGroup is served so that a client which wrongly deletes one is caught.
func (s *Sim) deleteVolumeGroup(c *call) (*task, *problem) {
	g := s.volumeGroups.get(c.Target)
	if g == nil {
		return nil, notFound("volume group", c.Target)
	}
	return s.startTask(c, work{kind: "volume_group", entity: g.UUID, takes: s.opts.Profile.Delete, do: func(time.Time) string {
		s.volumeGroups.remove(g.UUID)
		return ""
	}}), nil
}
