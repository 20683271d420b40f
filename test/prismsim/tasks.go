package prismsim

import (
	"cmp"
	"fmt"
	"slices"
	"time"
)

const (
	taskRunning   = "RUNNING"
	taskSucceeded = "SUCCEEDED"
	taskFailed    = "FAILED"
)

type task struct {
	uuid    string
	op      Op
	kind    string
	entity  string
	status  string
	failure string
	// errorGroup classes a failure in v4.
	errorGroup string
	started    time.Time
	due        time.Time
	completed  time.Time
}

// work is what a task does once its time is up.
type work struct {
	kind, entity string
	cluster      string
	takes        time.Duration
	// do returns why the task failed, if it did.
	do func(at time.Time) string
	// undo, if set, runs in place of do when a fault fails the task.
	undo func()
}

func (s *Sim) startTask(c *call, w work) *task {
	id := s.newUUID()
	t := s.tasks.put(id, task{uuid: id, op: c.Op, kind: w.kind, entity: w.entity, status: taskRunning, started: s.now()})
	c.Target, c.task = w.entity, t
	failure := c.fault.FailTask
	var finish func(time.Time)
	finish = func(at time.Time) {
		switch {
		case s.disconnected(w.cluster):
			s.schedule(s.now().Add(100*time.Millisecond), finish)
			return
		case failure == "":
			failure = w.do(at)
		case w.undo != nil:
			w.undo()
		}
		t.status, t.failure, t.completed = taskSucceeded, failure, at
		if failure != "" {
			t.status = taskFailed
		}
	}
	t.due = t.started.Add(w.takes + c.fault.SlowTask)
	s.schedule(t.due, finish)
	return t
}

// startVMTask runs work on a VM, which may be removed before the work is due.
func (s *Sim) startVMTask(c *call, v *vm, w work) *task {
	do := w.do
	w.kind, w.entity, w.cluster = "vm", v.UUID, v.Settings.ClusterUUID
	w.do = func(at time.Time) string {
		if s.vms.get(v.UUID) != v {
			return notFound("VM", v.UUID).message
		}
		v.version++
		return do(at)
	}
	v.lastTask = s.startTask(c, w)
	return v.lastTask
}

// busy refuses a second change to a VM while one is under way.
func (v *vm) busy() *problem {
	if v.lastTask != nil && v.lastTask.status == taskRunning {
		return conflict("CONCURRENT_REQUESTS_NOT_ALLOWED", "The VM %s has a task in progress.", v.UUID)
	}
	return nil
}

func (s *Sim) createVM(c *call, spec VM) (*vm, *problem) {
	spec.Settings = spec.Settings.withDefaults()
	if p := s.checkSettings(spec.Settings, c.FromMAPI()); p != nil {
		return nil, p
	}
	spec.CreatedBy = c.Client
	v := s.newVM(spec)
	v.bootFailure = c.fault.ErrorState
	client, listDelay := c.Client, c.fault.ListDelay
	s.startVMTask(c, v, work{
		takes: s.opts.Profile.Create,
		undo:  func() { s.vms.remove(v.UUID) },
		do: func(at time.Time) string {
			v.State, v.listedAt = stateComplete, at.Add(listDelay)
			s.emit(VMCreated, v, client)
			if spec.PowerState == PowerOn {
				return s.powerOn(v, at, client)
			}
			return ""
		},
	})
	return v, nil
}

func (s *Sim) deleteVM(c *call, v *vm) (*task, *problem) {
	if v.State == stateDeleting {
		c.task = v.lastTask
		return v.lastTask, nil
	}
	if p := v.busy(); p != nil {
		return nil, p
	}
	before, client := v.State, c.Client
	v.State = stateDeleting
	return s.startVMTask(c, v, work{
		takes: s.opts.Profile.Delete,
		undo:  func() { v.State = before },
		do: func(time.Time) string {
			if groups := s.attachedGroups(v); len(groups) > 0 {
				v.State = before
				return fmt.Sprintf("Cannot delete the VM while the volume group %s is attached.", groups[0].UUID)
			}
			s.vms.remove(v.UUID)
			s.emit(VMDeleted, v, client)
			return ""
		},
	}), nil
}

// updateVM changes a VM in a task. The change returns why it failed, if it did.
func (s *Sim) updateVM(c *call, v *vm, change func(at time.Time) string) (*task, *problem) {
	if p := v.busy(); p != nil {
		return nil, p
	}
	return s.startVMTask(c, v, work{takes: s.opts.Profile.Update, do: change}), nil
}

func (s *Sim) setPower(v *vm, state string, at time.Time, client string) string {
	switch state {
	case v.PowerState:
	case PowerOn:
		return s.powerOn(v, at, client)
	case PowerOff:
		v.PowerState, v.addressed = PowerOff, false
		s.emit(VMPoweredOff, v, client)
	}
	return ""
}

// powerOn is when a VM takes memory and GPUs, so it is what fails for want of them.
func (s *Sim) powerOn(v *vm, at time.Time, client string) string {
	if failure := cmp.Or(v.bootFailure, s.shortage(v)); failure != "" {
		v.State, v.Message = stateError, failure
		return failure
	}
	v.State, v.Message, v.PowerState = stateComplete, "", PowerOn
	v.Boots++
	s.emit(VMPoweredOn, v, client)
	boot := v.Boots
	s.schedule(at.Add(s.opts.Profile.Address), func(time.Time) {
		if s.vms.get(v.UUID) == v && v.PowerState == PowerOn && v.Boots == boot {
			v.addressed = true
			s.emit(VMAddressed, v, client)
		}
	})
	return ""
}

func (s *Sim) shortage(v *vm) string {
	t := v.Settings
	if c := s.clusters.get(t.ClusterUUID); c != nil && c.MemoryMiB > 0 {
		free := c.MemoryMiB
		for _, o := range s.running(t.ClusterUUID) {
			free -= o.Settings.MemoryMiB
		}
		if t.MemoryMiB > free {
			return fmt.Sprintf("NoHostResources: No host has enough available memory. Maximum allowable VM size is approximately %d MB.", max(free, 0))
		}
	}
	if len(t.GPUs) == 0 {
		return ""
	}
	devices := s.gpuDevices(t.ClusterUUID)
	for _, want := range t.GPUs {
		if !claim(devices, want, v.UUID) {
			return fmt.Sprintf("NoHostResources: No host has enough available GPU for the device %d.", want.DeviceID)
		}
	}
	return ""
}

func (s *Sim) running(clusterUUID string) []*vm {
	return s.vms.where(func(v *vm) bool { return v.PowerState == PowerOn && v.Settings.ClusterUUID == clusterUUID })
}

// gpuDevice is a host's GPU and the VM that holds it, if any.
type gpuDevice struct {
	GPU
	host, holder string
}

func (s *Sim) gpuDevices(clusterUUID string) []gpuDevice {
	var devices []gpuDevice
	for _, h := range s.hosts.where(func(h *Host) bool { return h.ClusterUUID == clusterUUID }) {
		for _, g := range h.GPUs {
			devices = append(devices, gpuDevice{GPU: g, host: h.UUID})
		}
	}
	for _, v := range s.running(clusterUUID) {
		for _, want := range v.Settings.GPUs {
			claim(devices, want, v.UUID)
		}
	}
	return devices
}

func claim(devices []gpuDevice, want GPU, holder string) bool {
	i := slices.IndexFunc(devices, func(d gpuDevice) bool {
		return d.holder == "" && d.DeviceID == want.DeviceID && d.Mode == want.Mode && d.Vendor == want.Vendor
	})
	if i >= 0 {
		devices[i].holder = holder
	}
	return i >= 0
}

func (d gpuDevice) status() string {
	switch {
	case d.holder == "":
		return "UNUSED"
	case d.Mode == "VIRTUAL":
		return "USED_FOR_VIRTUAL"
	}
	return "USED_FOR_PASSTHROUGH"
}

func (s *Sim) detach(g *VolumeGroup, vmUUID string) {
	g.VMs = slices.DeleteFunc(slices.Clone(g.VMs), func(id string) bool { return id == vmUUID })
	if v := s.vms.get(vmUUID); v != nil {
		v.version++
	}
}

// createImage never fetches the source: the simulator dials nothing.
func (s *Sim) createImage(c *call, spec Image) (*Image, *problem) {
	var check checker
	check.length("name", spec.Name, 1, 256)
	check.length("description", spec.Description, 0, 1000)
	check.enum("image type", spec.Type, DiskImage, ISOImage)
	check.require(spec.SourceURL != "", "The image needs a source URL.")
	check.add(s.checkCategories(spec.Categories))
	spec.Scope = s.newScope(spec.Scope.Project)
	if check.first != nil {
		return nil, check.first
	}
	if spec.UUID == "" {
		spec.UUID = s.newUUID()
	}
	spec.Type, spec.State, spec.CreatedBy, spec.Created = cmp.Or(spec.Type, DiskImage), statePending, c.Client, c.Time
	image := s.images.put(spec.UUID, spec)
	s.startTask(c, work{
		kind: "image", entity: image.UUID, takes: s.opts.Profile.Create,
		undo: func() { s.images.remove(image.UUID) },
		do:   func(time.Time) string { image.State = stateComplete; return "" },
	})
	return image, nil
}

func (s *Sim) deleteImage(c *call) (*task, *problem) {
	image := s.images.get(c.Target)
	switch {
	case image == nil:
		return nil, notFound("image", c.Target)
	case image.State != stateComplete:
		return nil, conflict("CONCURRENT_REQUESTS_NOT_ALLOWED", "The image %s has a task in progress.", image.UUID)
	}
	image.State = stateDeleting
	return s.startTask(c, work{
		kind: "image", entity: image.UUID, takes: s.opts.Profile.Delete,
		undo: func() { image.State = stateComplete },
		do:   func(time.Time) string { s.images.remove(image.UUID); return "" },
	}), nil
}

// listedImages are those that v3 lists. v4 lists the unfinished ones too.
func (s *Sim) listedImages() []*Image {
	return s.images.where(func(i *Image) bool { return i.State != statePending })
}

// Idle reports whether no task is running and no address is on its way.
func (s *Sim) Idle() bool {
	defer s.enter()()
	return len(s.agenda) == 0
}
