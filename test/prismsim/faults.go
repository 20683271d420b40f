package prismsim

import (
	"fmt"
	"slices"
	"time"
)

// Always, as a Fault's Times, keeps it until it is removed.
const Always = -1

// Fault makes requests go wrong. Its effects can be combined.
type Fault struct {
	// Op and Match choose the requests. With neither, any will do.
	Op    Op
	Match func(Request) bool
	// Times is how many requests are affected. Zero means one.
	Times int

	// Status answers with that error, and the request has no effect. On GetVM,
	// 404 is a false "not found".
	Status int
	// Body replaces the body of that answer, as a proxy's error page would.
	// An empty one that is not nil sends none.
	Body []byte
	// Echo quotes the request's body in that answer's message, as Prism's
	// validation errors can.
	Echo bool
	// RetryAfter is sent with Status. For a 429 it defaults to a second.
	RetryAfter time.Duration
	// AfterEffect lets the request take effect before Status replaces its reply.
	AfterEffect bool
	// Drop closes the connection with no reply, after the request took effect.
	// With Status and no AfterEffect, the request is lost on its way in.
	Drop bool
	// Delay holds the reply back. It is ignored under an injected clock.
	Delay time.Duration
	// ExpireSession ends every session just before the request.
	ExpireSession bool

	// FailTask fails the request's task with this message, changing nothing.
	FailTask string
	// StaleETag changes the VM just before a v4 write to it, whose task then fails.
	StaleETag bool
	// SlowTask makes the request's task take this much longer.
	SlowTask time.Duration
	// ErrorState lets a VM be made, but fails every power-on with this message,
	// which leaves it in the state ERROR.
	ErrorState string
	// ListDelay keeps a new VM out of lists for this long after it is made.
	ListDelay time.Duration
	// Shift moves a page's window, as entities that come and go between pages
	// do: forwards skips some, and backwards repeats some.
	Shift int
}

// Inject adds a fault. The oldest one that matches a request applies to it.
// Match runs under the simulator's lock, so it must not call the simulator.
func (s *Sim) Inject(f Fault) (remove func()) {
	defer s.enter()()
	s.faults = append(s.faults, &f)
	return func() {
		defer s.enter()()
		s.faults = slices.DeleteFunc(s.faults, func(o *Fault) bool { return o == &f })
	}
}

// DropNextReply lets the next such request take effect, and loses its reply.
func (s *Sim) DropNextReply(op Op) { s.Inject(Fault{Op: op, Drop: true}) }

// Chaos asks choose for the fault of each request that no injected one matches.
// The zero Fault is none. choose must not call the simulator.
func (s *Sim) Chaos(choose func(Request) Fault) {
	defer s.enter()()
	s.chaos = choose
}

// ClearFaults removes every injected fault, and the chaos.
func (s *Sim) ClearFaults() {
	defer s.enter()()
	s.faults, s.chaos = nil, nil
}

// PendingFaults counts the faults, other than permanent ones, that have yet to
// be used up. A test can check with it that its fault was met.
func (s *Sim) PendingFaults() int {
	defer s.enter()()
	n := 0
	for _, f := range s.faults {
		if f.Times != Always {
			n++
		}
	}
	return n
}

func (s *Sim) faultFor(r Request) Fault {
	for i, f := range s.faults {
		if (f.Op != "" && f.Op != r.Op) || (f.Match != nil && !f.Match(r)) {
			continue
		}
		if f.Times > 1 {
			f.Times--
		} else if f.Times != Always {
			s.faults = slices.Delete(s.faults, i, i+1)
		}
		return *f
	}
	if s.chaos != nil {
		return s.chaos(r)
	}
	return Fault{}
}

// meddle changes a VM behind its owner's back. Naming a VM that does not exist
// is a mistake in the test.
func (s *Sim) meddle(uuid string, change func(*vm)) {
	defer s.enter()()
	v := s.vms.get(uuid)
	if v == nil {
		panic(fmt.Sprintf("prismsim: no VM has the UUID %q", uuid))
	}
	v.version++
	change(v)
}

// PowerOff stops a VM, as an administrator might.
func (s *Sim) PowerOff(uuid string) {
	s.meddle(uuid, func(v *vm) { s.setPower(v, PowerOff, s.now(), "") })
}

// PowerOn starts a VM, and lifts an ErrorState fault from it.
func (s *Sim) PowerOn(uuid string) {
	s.meddle(uuid, func(v *vm) {
		v.bootFailure = ""
		s.setPower(v, PowerOn, s.now(), "")
	})
}

// RepairVM lifts an ErrorState fault from a VM, so that the next power-on works.
func (s *Sim) RepairVM(uuid string) {
	s.meddle(uuid, func(v *vm) { v.bootFailure = "" })
}

// RemoveVM deletes a VM at once, as an administrator might.
func (s *Sim) RemoveVM(uuid string) {
	s.meddle(uuid, func(v *vm) {
		for _, g := range s.attachedGroups(v) {
			s.detach(g, uuid)
		}
		s.vms.remove(uuid)
		s.emit(VMDeleted, v, "")
	})
}

// FailOver gives a VM a new UUID, as recovery on another Element does. Before 7.6
// that becomes its BIOS UUID too. The guest runs on.
func (s *Sim) FailOver(uuid string) (newUUID string) {
	s.meddle(uuid, func(v *vm) {
		moved := *v
		newUUID = s.newUUID()
		moved.UUID, moved.lastTask = newUUID, nil
		if !s.release().stableBIOSUUID {
			moved.BIOSUUID = newUUID
		}
		s.vms.remove(uuid)
		s.emit(VMUpdated, s.vms.put(newUUID, moved), "")
	})
	return newUUID
}

// SetVMVisible hides a VM or shows it again, as a change to the account's role can.
// While it is hidden it runs on, and Prism Central answers as if it did not exist.
func (s *Sim) SetVMVisible(uuid string, visible bool) {
	s.meddle(uuid, func(v *vm) { v.hidden = !visible })
}

// StartVMTask has someone else keep a VM busy for a while, as a live migration does.
func (s *Sim) StartVMTask(uuid string, takes time.Duration) {
	s.meddle(uuid, func(v *vm) {
		s.startVMTask(&call{Request: Request{Op: UpdateVM}}, v, work{takes: takes, do: func(time.Time) string { return "" }})
	})
}

// DeleteImage has someone else delete an image, which stays listed for as long as that takes.
func (s *Sim) DeleteImage(uuid string, takes time.Duration) {
	defer s.enter()()
	if _, p := s.deleteImage(&call{Request: Request{Op: DeleteImage, Target: uuid}, fault: Fault{SlowTask: takes}}); p != nil {
		panic("prismsim: " + p.message)
	}
}

// SetAddresses replaces the addresses of a VM's NIC, counted from zero.
func (s *Sim) SetAddresses(uuid string, nic int, addresses ...string) {
	s.meddle(uuid, func(v *vm) {
		v.leases[nic] = slices.Clone(addresses)
		s.emit(VMUpdated, v, "")
	})
}

// AttachVolumeGroup attaches a new volume group to a VM, as a CSI driver does.
// Prism then fails to delete the VM.
func (s *Sim) AttachVolumeGroup(vmUUID, name string) (group VolumeGroup) {
	s.meddle(vmUUID, func(*vm) {
		group = VolumeGroup{UUID: s.newUUID(), Name: name, VMs: []string{vmUUID}}
		s.volumeGroups.put(group.UUID, group)
	})
	return group
}

// SetClusterAvailable connects or disconnects an Element. While it is
// disconnected its VMs run on, but Prism Central answers 404 for them, leaves
// them out of lists, and makes no progress on their tasks.
func (s *Sim) SetClusterAvailable(uuid string, available bool) {
	defer s.enter()()
	s.clusters.get(uuid).Disconnected = !available
}

// UnregisterCluster takes an Element out of Prism Central's lists, and hides its
// VMs as a disconnection does. AddCluster with the same UUID registers it again.
func (s *Sim) UnregisterCluster(uuid string) {
	defer s.enter()()
	s.clusters.remove(uuid)
	s.unregistered = append(s.unregistered, uuid)
}
