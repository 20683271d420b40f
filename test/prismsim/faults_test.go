package prismsim

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"
)

func TestFaultsOnCreate(t *testing.T) {
	for name, c := range map[string]struct {
		fault               Fault
		status, vms, listed int
		task                string
	}{
		"none":             {Fault{}, 202, 1, 1, "SUCCEEDED"},
		"dropped reply":    {Fault{Drop: true}, 0, 1, 1, ""},
		"lost request":     {Fault{Drop: true, Status: 500}, 0, 0, 0, ""},
		"5xx before":       {Fault{Status: 503}, 503, 0, 0, ""},
		"5xx after":        {Fault{Status: 500, AfterEffect: true}, 500, 1, 1, ""},
		"failed task":      {Fault{FailTask: "boom"}, 202, 0, 0, "FAILED"},
		"slow task":        {Fault{SlowTask: time.Minute}, 202, 1, 0, "RUNNING"},
		"error state":      {Fault{ErrorState: "no memory"}, 202, 1, 1, "FAILED"},
		"late listing":     {Fault{ListDelay: time.Minute}, 202, 1, 0, "SUCCEEDED"},
		"a proxy's answer": {Fault{Status: 502, Body: []byte("<html>")}, 502, 0, 0, ""},
	} {
		t.Run(name, func(t *testing.T) {
			g, f := NewWithT(t), newFixture(t)
			c.fault.Op = CreateVM
			f.Inject(c.fault)
			f.get(v3API + "users/me")
			g.Expect(f.PendingFaults()).To(Equal(1))
			created := f.create("a")
			f.settle()
			g.Expect(created.status).To(Equal(c.status))
			g.Expect(f.Writes()).To(ConsistOf(HaveField("Status", c.status)))
			g.Expect(f.VMs()).To(HaveLen(c.vms))
			g.Expect(f.do("POST", v3API+"vms/list", "{}").count("entities")).To(Equal(c.listed))
			g.Expect(f.get(v4VMs).count("data")).To(Equal(c.listed))
			g.Expect(f.v3Task(created).text("status")).To(Equal(c.task))
			g.Expect(f.create("b").status).To(Equal(202), "the fault is used up")
		})
	}
}

func TestFalse404LooksLikeATrueOne(t *testing.T) {
	for _, path := range []string{v3API + "vms/", v4VMs + "/"} {
		g, f := NewWithT(t), newFixture(t)
		uuid := f.running("a")
		f.Inject(Fault{Op: GetVM, Status: 404, Times: 2})
		f.get(path + uuid)
		untrue := f.get(path + uuid)
		g.Expect(f.get(path + uuid).status).To(Equal(200))
		f.RemoveVM(uuid)
		g.Expect(untrue.raw).To(Equal(f.get(path + uuid).raw))
	}
}

func TestChaosYieldsToInjectedFaults(t *testing.T) {
	g, f := NewWithT(t), newFixture(t)
	f.Chaos(func(Request) Fault { return Fault{Status: 429, RetryAfter: 7 * time.Second} })
	remove := f.Inject(Fault{Status: 422, Echo: true, Times: Always})
	for range 3 {
		g.Expect(f.create("echoed").raw).To(ContainSubstring("echoed"))
	}
	remove()
	g.Expect(f.create("a").header.Get("Retry-After")).To(Equal("7"))
	f.ClearFaults()
	g.Expect(f.create("a").status).To(Equal(202))
}

func TestShortagesLeaveAVMInError(t *testing.T) {
	for want, resources := range map[string]string{
		"memory": `,"memory_size_mib":60000`,
		"GPU":    `,"gpu_list":[{"device_id":7864,"mode":"PASSTHROUGH_COMPUTE","vendor":"NVIDIA"}]`,
	} {
		g, f := NewWithT(t), newFixture(t)
		f.AddCluster(Cluster{UUID: pe1, Name: "pe1", MemoryMiB: 100000})
		f.do("POST", v3API+"vms", v3Body("fits", "", resources))
		vm := v3API + "vms/" + f.do("POST", v3API+"vms", v3Body("extra", "", resources)).text("metadata.uuid")
		f.settle()
		g.Expect(f.VMs()).To(HaveExactElements(HaveField("PowerState", PowerOn), HaveField("State", "ERROR")))
		g.Expect(f.get(vm).text("status.message_list.0.message")).To(ContainSubstring(want))
		f.do("DELETE", vm, "")
		f.settle()
		g.Expect(f.VMs()).To(HaveLen(1))
	}
}

func TestDisconnectedElementHidesItsVMsAndStallsTheirTasks(t *testing.T) {
	g, f := NewWithT(t), newFixture(t)
	vm := v3API + "vms/" + f.running("a")
	deleting := f.do("DELETE", vm, "")
	f.SetClusterAvailable(pe1, false)
	f.settle()
	g.Expect(f.get(vm).status).To(Equal(404))
	g.Expect(f.get(v3API + "clusters/" + pe1).at("status.resources.config.is_available")).To(BeFalse())
	g.Expect(f.create("b").status).To(Equal(503))
	g.Expect(f.v3Task(deleting).text("status")).To(Equal("RUNNING"))
	g.Expect(f.VMs()).To(HaveLen(1))
	f.SetClusterAvailable(pe1, true)
	f.settle()
	g.Expect(f.VMs()).To(BeEmpty())
}

func TestPagesShift(t *testing.T) {
	g, f := NewWithT(t), newFixture(t)
	for _, name := range []string{"a", "b", "c", "d"} {
		f.AddVM(VM{Name: name})
	}
	f.Configure(func(o *Options) { o.PageLimit = 2 })
	for shift, want := range map[int]string{0: "c", 1: "d", -1: "b"} {
		f.Inject(Fault{Op: ListVMs, Shift: shift, Times: 2})
		g.Expect(f.do("POST", v3API+"vms/list", `{"offset":2}`).text("entities.0.spec.name")).To(Equal(want))
		g.Expect(f.get(v4VMs + "?$page=1").text("data.0.name")).To(Equal(want))
	}
}

func TestMeddlingShowsInRepliesAndEvents(t *testing.T) {
	g, f := NewWithT(t), newFixture(t)
	var events []EventType
	stop := f.OnChange(func(e Event) {
		f.VMs() // A subscriber may call back.
		events = append(events, e.Type)
	})
	uuid := f.running("a")
	f.SetAddresses(uuid, 0, "169.254.0.2", "192.0.2.1")
	g.Expect(f.get(v3API + "vms/" + uuid).count("status.resources.nic_list.0.ip_endpoint_list")).To(Equal(2))

	f.Configure(func(o *Options) { o.Release = PC7_6 })
	moved := f.FailOver(uuid)
	g.Expect(f.get(v3API + "vms/" + uuid).status).To(Equal(404))
	g.Expect(f.get(v3API + "vms/" + moved).text("status.resources.bios_uuid")).To(Equal(uuid))
	f.PowerOff(moved)
	g.Expect(f.VMs()).To(ConsistOf(And(HaveField("PowerState", PowerOff), HaveField("Addresses", BeEmpty()))))
	f.PowerOn(moved)
	g.Expect(f.VMs()[0].Boots).To(Equal(2))
	stop()
	f.RemoveVM(moved)
	g.Expect(events).To(Equal([]EventType{VMCreated, VMPoweredOn, VMAddressed, VMUpdated, VMUpdated, VMPoweredOff, VMPoweredOn}))
}
