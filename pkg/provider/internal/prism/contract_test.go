package prism_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/rest"
	"github.com/capibridge/capibridge/test/prismsim"
)

// The tests here are the contract of prism.API. Each runs against both dialects, on every release that has them.

const absent = "00000000-0000-0000-0000-00000000dead"

var ctx = context.Background()

type fixture struct {
	*WithT
	prism.API
	sim     *prismsim.Sim
	clock   *clocktesting.FakeClock
	spec    prism.VMSpec
	release prismsim.Release
}

func contract(t *testing.T, test func(f *fixture)) {
	for _, c := range []struct {
		release prismsim.Release
		served  prismsim.API
	}{
		{prismsim.PC2024_3, prismsim.V3},
		{prismsim.PC7_3, prismsim.V3}, {prismsim.PC7_3, prismsim.V4},
		{prismsim.PC7_5, prismsim.V3}, {prismsim.PC7_5, prismsim.V4},
		{prismsim.PC7_6, prismsim.V3}, {prismsim.PC7_6, prismsim.V4},
	} {
		served := c.served
		t.Run(string(c.release)+"/"+string(served), func(t *testing.T) {
			f := &fixture{WithT: NewWithT(t), release: c.release, clock: clocktesting.NewFakeClock(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))}
			f.sim = prismsim.New(prismsim.Options{
				Release: c.release, Size: prismsim.XSmall, Profile: prismsim.Standard, Now: f.clock.Now, API: served, LooseFilters: true,
			})
			element := f.sim.AddCluster(prismsim.Cluster{Name: "pe1"}).UUID
			f.spec = prism.VMSpec{
				Name: "worker-1", Description: "ours", Element: element, Sockets: 1, CoresPerSocket: 2, MemoryMiB: 4096,
				Subnets:  []string{f.sim.AddSubnet(prismsim.Subnet{Name: "net", ClusterUUID: element}).UUID},
				Disks:    []prism.Disk{{Bus: "SCSI", SizeMiB: 20480, Image: f.sim.AddImage(prismsim.Image{Name: "rhcos"}).UUID}},
				UserData: []byte("#cloud-config secret"),
			}
			pool := account.NewPool(account.Options{Clock: f.clock, UserAgent: "capibridge-test", RequestsPerSecond: 25, Transport: f.sim.Transport()})
			acct := must(pool.Get(account.Config{Address: "prism.invalid", Port: 9440, Credentials: rest.Credentials{Username: prismsim.Username, Password: prismsim.Password}}))
			f.API = must(acct.API(ctx))
			f.Expect(string(f.Version())).To(Equal(string(served)))
			test(f)
		})
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// finish lets a task end, and returns it.
func (f *fixture) finish(id string) prism.Task {
	f.Expect(f.Task(ctx, id)).To(HaveField("State", prism.TaskRunning))
	f.clock.Step(time.Minute)
	return must(f.Task(ctx, id))
}

func (f *fixture) runningVM() prism.VM {
	task := f.finish(must(f.CreateVM(ctx, must(f.NewToken(ctx)), f.spec)).Task)
	f.Expect(task.State).To(Equal(prism.TaskSucceeded))
	if vm := must(f.VM(ctx, task.VM)); vm.PowerState != prism.PoweredOn {
		f.Expect(f.finish(must(f.PowerOn(ctx, vm))).State).To(Equal(prism.TaskSucceeded))
	}
	return must(f.VM(ctx, task.VM))
}

func TestInventory(t *testing.T) {
	contract(t, func(f *fixture) {
		f.sim.AddCluster(prismsim.Cluster{Name: "pe1", Version: "7.0.1"})
		pe2 := f.sim.AddCluster(prismsim.Cluster{Name: "pe2", Disconnected: true, Version: "6.10.1"})
		overlay := f.sim.AddSubnet(prismsim.Subnet{Name: "overlay"})
		iso := f.sim.AddImage(prismsim.Image{Name: "cd", Type: prismsim.ISOImage, Description: "a CD"})
		project := f.sim.AddProject(prismsim.Project{Name: "team"})
		container := f.sim.AddStorageContainer(prismsim.StorageContainer{Name: "fast", ClusterUUID: f.spec.Element})
		f.sim.AddHost(prismsim.Host{Name: "h1", ClusterUUID: f.spec.Element, GPUs: []prismsim.GPU{{Name: "T4", DeviceID: 7}}})
		f.sim.AddHost(prismsim.Host{Name: "h2", ClusterUUID: pe2.UUID, GPUs: []prismsim.GPU{{Name: "A100", DeviceID: 8}}})

		f.Expect(f.Clusters(ctx)).To(ConsistOf(
			prism.Cluster{UUID: f.sim.Clusters()[0].UUID, Name: "pc1", Central: true, Version: string(f.release)},
			prism.Cluster{UUID: f.spec.Element, Name: "pe1", Version: "7.0.1"}, prism.Cluster{UUID: pe2.UUID, Name: "pe2", Disconnected: true, Version: "6.10.1"}))
		f.Expect(f.Subnets(ctx)).To(ConsistOf(
			prism.Subnet{UUID: f.spec.Subnets[0], Name: "net", Elements: []string{f.spec.Element}}, prism.Subnet{UUID: overlay.UUID, Name: "overlay", Overlay: true}))
		f.Expect(f.Images(ctx)).To(ContainElement(BeComparableTo(
			prism.Image{UUID: iso.UUID, Name: "cd", Description: "a CD", Type: prism.ISOImage, Created: f.clock.Now(), State: prism.StateComplete})))
		f.Expect(f.Projects(ctx)).To(ContainElement(prism.Project{UUID: project.UUID, Name: "team"}))
		f.Expect(f.StorageContainers(ctx)).To(ContainElement(prism.StorageContainer{UUID: container.UUID, Name: "fast", Element: f.spec.Element}))

		t4 := prism.GPU{Name: "T4", DeviceID: 7, Mode: "PASSTHROUGH_COMPUTE", Vendor: "NVIDIA"}
		f.Expect(f.GPUs(ctx, f.spec.Element)).To(ConsistOf(prism.GPUStock{GPU: t4, Free: 1}))
		f.spec.GPUs = []prism.GPU{t4}
		f.runningVM()
		f.Expect(f.GPUs(ctx, f.spec.Element)).To(ConsistOf(prism.GPUStock{GPU: t4, Free: 0}))
	})
}

func TestListsAreReadToTheEnd(t *testing.T) {
	contract(t, func(f *fixture) {
		for i := range 600 {
			f.sim.AddImage(prismsim.Image{Name: fmt.Sprint("image-", i)})
		}
		f.Expect(f.Images(ctx)).To(HaveLen(601))

		f.sim.Inject(prismsim.Fault{Op: prismsim.ListImages, Shift: -3, Times: prismsim.Always})
		seen := map[string]bool{}
		for _, image := range must(f.Images(ctx)) {
			f.Expect(seen).NotTo(HaveKey(image.UUID))
			seen[image.UUID] = true
		}
		f.Expect(len(seen)).To(BeNumerically(">", 590))
	})
}

func TestCategories(t *testing.T) {
	contract(t, func(f *fixture) {
		for _, c := range [][2]string{{"plain", "a"}, {"plain", "b"}, {"a/b ?#%", "it's' or key eq 'plain"}, {"..", "+"}} {
			_, err := f.Category(ctx, c[0], c[1], "")
			f.Expect(err).To(MatchError(prism.ErrNotFound))
			f.Expect(f.CreateCategory(ctx, c[0], c[1], "")).To(Succeed())
			f.Expect(f.Category(ctx, c[0], c[1], "")).To(And(HaveField("Key", c[0]), HaveField("Value", c[1])))
		}

		f.sim.Inject(prismsim.Fault{Status: 404, Body: []byte("no route"), Times: prismsim.Always})
		_, err := f.Category(ctx, "plain", "a", "")
		f.Expect(err).To(MatchError(prism.ErrNotServed), "a retired API says nothing of a category")
	})
}

func TestCreateImage(t *testing.T) {
	contract(t, func(f *fixture) {
		f.sim.AddCategory("k", "v")
		spec := prism.ImageSpec{Name: "new", Description: "d", URL: "https://mirror.invalid/x", Categories: []prism.Category{must(f.Category(ctx, "k", "v", ""))}}
		token := must(f.NewToken(ctx))
		accepted := must(f.CreateImage(ctx, token, spec))
		f.Expect(f.CreateImage(ctx, token, spec)).To(Equal(accepted))
		f.Expect(f.finish(accepted.Task).State).To(Equal(prism.TaskSucceeded))
		f.Expect(f.sim.Images()[1:]).To(ConsistOf(And(
			HaveField("Name", "new"), HaveField("Type", "DISK_IMAGE"), HaveField("SourceURL", spec.URL), HaveField("Categories", map[string][]string{"k": {"v"}}))))
	})
}

func TestAVMsLife(t *testing.T) {
	contract(t, func(f *fixture) {
		vm := f.runningVM()
		real := f.sim.VMs()[0]
		listed := prism.VM{
			UUID: real.UUID, BIOSUUID: real.UUID, Name: "worker-1", Description: "ours", Element: f.spec.Element,
			Hypervisor: "AHV", PowerState: "ON", State: "COMPLETE", Addresses: real.Addresses,
		}
		f.Expect(real.Addresses).NotTo(BeEmpty())
		f.Expect(real.UserData).To(Equal(f.spec.UserData))
		f.Expect(f.VMs(ctx, []prism.VMRef{{Name: "worker-1"}})).To(ConsistOf(listed))
		f.Expect(f.VMs(ctx, []prism.VMRef{{UUID: absent, Name: "other"}, {UUID: vm.UUID, Name: "worker-1"}})).To(ConsistOf(listed))

		group := f.sim.AttachVolumeGroup(vm.UUID, "pvc")
		vm = must(f.VM(ctx, vm.UUID))
		f.Expect(vm.VolumeGroups).To(ConsistOf(group.UUID))
		f.Expect(f.finish(must(f.DeleteVM(ctx, vm)))).To(And(HaveField("State", prism.TaskFailed), HaveField("Message", Not(BeEmpty()))))
		f.Expect(f.finish(must(f.DetachVolumeGroup(ctx, vm, group.UUID))).State).To(Equal(prism.TaskSucceeded))
		f.Expect(f.sim.VMs()[0].Settings).To(Equal(real.Settings), "detaching changes nothing else")

		f.sim.PowerOff(vm.UUID)
		f.Expect(f.finish(must(f.PowerOn(ctx, must(f.VM(ctx, vm.UUID))))).State).To(Equal(prism.TaskSucceeded))
		f.Expect(f.finish(must(f.DeleteVM(ctx, must(f.VM(ctx, vm.UUID))))).State).To(Equal(prism.TaskSucceeded))
		_, err := f.VM(ctx, vm.UUID)
		f.Expect(err).To(MatchError(prism.ErrNotFound))
	})
}

func TestATokenMakesOneVM(t *testing.T) {
	contract(t, func(f *fixture) {
		token := must(f.NewToken(ctx))
		f.Expect(f.NewToken(ctx)).NotTo(Equal(token))
		f.sim.DropNextReply(prismsim.CreateVM)
		_, err := f.CreateVM(ctx, token, f.spec)
		f.Expect(err).To(MatchError(prism.ErrUnavailable))
		f.Expect(prism.HadNoEffect(err)).To(BeFalse())
		f.finish(must(f.CreateVM(ctx, token, f.spec)).Task)
		f.Expect(f.sim.VMs()).To(HaveLen(1))
	})
}

func TestOddNamesAreSafeInFilters(t *testing.T) {
	contract(t, func(f *fixture) {
		for _, name := range []string{"a.b", "a|b", "a,b;c", "it's", "(a", "a b+c&d", `a\`, "größe"} {
			vm := f.sim.AddVM(prismsim.VM{Name: name, Settings: prismsim.Settings{ClusterUUID: f.spec.Element}})
			f.Expect(f.VMs(ctx, []prism.VMRef{{Name: name}})).To(ContainElement(HaveField("UUID", vm.UUID)), name)
		}
	})
}

func TestAFullBatch(t *testing.T) {
	contract(t, func(f *fixture) {
		var tasks []string
		for i := range prism.BatchSize {
			f.spec.Name = fmt.Sprint("worker-", i)
			tasks = append(tasks, must(f.CreateVM(ctx, must(f.NewToken(ctx)), f.spec)).Task)
		}
		f.clock.Step(time.Minute)
		var refs []prism.VMRef
		for _, vm := range f.sim.VMs() {
			refs = append(refs, prism.VMRef{UUID: vm.UUID, Name: vm.Name})
		}
		must(f.VM(ctx, refs[0].UUID)) // The first read also asks which version is served.
		before := f.sim.RequestCount()
		f.Expect(f.VMs(ctx, refs)).To(HaveLen(prism.BatchSize))
		f.Expect(f.sim.RequestCount()).To(Equal(before + 1))
		if listed, err := f.Tasks(ctx, tasks); f.Version() == prism.V3 {
			f.Expect(listed, err).To(BeEmpty())
		} else {
			f.Expect(listed).To(And(HaveLen(prism.BatchSize), HaveEach(HaveField("State", prism.TaskSucceeded))))
		}
	})
}

func TestErrorClasses(t *testing.T) {
	contract(t, func(f *fixture) {
		uuid := f.runningVM().UUID
		for _, c := range []struct {
			status int
			body   string
			class  error
		}{
			{404, "default", prism.ErrNotFound}, {404, "", prism.ErrNotServed}, {404, `{"message":"no route"}`, prism.ErrNotServed},
			{400, "default", prism.ErrInvalid}, {422, "default", prism.ErrInvalid}, {403, "default", prism.ErrForbidden},
			{409, "default", prism.ErrConflict}, {412, "default", prism.ErrConflict}, {429, "default", prism.ErrThrottled},
			{500, "", prism.ErrUnavailable}, {503, `{"status":5}`, prism.ErrUnavailable}, {302, "", prism.ErrUnavailable},
			{200, "", prism.ErrUnavailable}, {200, "{}", prism.ErrUnavailable}, {200, "<html>", prism.ErrUnavailable},
		} {
			fault := prismsim.Fault{Status: c.status, Times: 2}
			if c.body != "default" {
				fault.Body = []byte(c.body)
			}
			f.sim.Inject(fault)
			_, err := f.VM(ctx, uuid)
			f.Expect(err).To(MatchError(c.class), "%d %s", c.status, c.body)
			f.clock.Step(2 * time.Second)
			_, err = f.VMs(ctx, []prism.VMRef{{Name: "worker-1"}})
			f.Expect(err).To(MatchError(c.class), "a failed list must not look empty: %d %s", c.status, c.body)
			f.clock.Step(2 * time.Second)
		}
		_, err := f.Task(ctx, absent)
		f.Expect(err).To(MatchError(prism.ErrNotFound))
	})
}

func TestARefusalCarriesPrismsMessageAndNoUserData(t *testing.T) {
	contract(t, func(f *fixture) {
		f.sim.Inject(prismsim.Fault{Op: prismsim.CreateVM, Status: http.StatusUnprocessableEntity, Body: []byte(
			`{"message_list":[{"message":"bad I2Nsb3VkLWNvbmZpZyBzZWNyZXQ= #cloud-config secret ` + prismsim.Password + `"}],` +
				`"data":{"error":[{"message":"bad I2Nsb3VkLWNvbmZpZyBzZWNyZXQ= #cloud-config secret ` + prismsim.Password + `"}]}}`)})
		_, err := f.CreateVM(ctx, must(f.NewToken(ctx)), f.spec)
		f.Expect(err).To(MatchError("create VM: refused (HTTP 422): bad [redacted] [redacted] [redacted]"))
		f.Expect(prism.HadNoEffect(err)).To(BeTrue())
	})
}

func TestTheProviderIDAttribute(t *testing.T) {
	contract(t, func(f *fixture) {
		vm := f.runningVM()
		task, err := f.SetProviderID(ctx, vm)
		if f.Version() == prism.V3 || f.release == prismsim.PC7_3 {
			f.Expect(err).To(MatchError(prism.ErrNotServed))
			return
		}
		f.Expect(f.UnfinishedTasks(ctx)).To(ConsistOf(HaveField("Entities", ConsistOf(vm.UUID))))
		f.Expect(f.finish(task).State).To(Equal(prism.TaskSucceeded))
		f.Expect(f.UnfinishedTasks(ctx)).To(BeEmpty())
		f.Expect(f.finish(must(f.DeleteVM(ctx, vm))).Conflict).To(BeTrue(), "the VM has changed since it was read")
		f.sim.FailOver(vm.UUID)
		f.Expect(f.VMs(ctx, []prism.VMRef{{Name: vm.Name}})).To(ConsistOf(HaveField("ProviderID", vm.UUID)))
	})
}

func TestAListOfManyPagesStaysWithinTheLimit(t *testing.T) {
	contract(t, func(f *fixture) {
		f.sim.Configure(func(o *prismsim.Options) { o.PageLimit = 2 })
		for i := range 20 {
			f.sim.AddVM(prismsim.VM{Name: fmt.Sprint("worker-", i), Settings: prismsim.Settings{ClusterUUID: f.spec.Element}})
		}
		f.Expect(f.VMsByPrefix(ctx, "worker-")).To(HaveLen(20))
	})
}

func TestGPUsOnV4(t *testing.T) {
	contract(t, func(f *fixture) {
		if f.Version() == prism.V3 {
			return
		}
		f.sim.Inject(prismsim.Fault{Op: prismsim.ListGPUs, Status: http.StatusOK, Body: []byte(
			`{"data":[{"physicalGpuConfig":{"deviceId":7,"assignable":0,"isInUse":false}}],"metadata":{"totalAvailableResults":1}}`)})
		f.Expect(f.GPUs(ctx, f.spec.Element)).To(ConsistOf(HaveField("Free", 1)), "one that is not in use is free")

		f.sim.Configure(func(o *prismsim.Options) { o.API = prismsim.Both })
		f.sim.AddHost(prismsim.Host{Name: "h1", ClusterUUID: f.spec.Element, GPUs: []prismsim.GPU{{Name: "T4", DeviceID: 8}}})
		f.sim.Inject(prismsim.Fault{Op: prismsim.ListGPUs, Status: http.StatusNotFound, Body: []byte("no route")})
		f.Expect(f.GPUs(ctx, f.spec.Element)).To(ConsistOf(HaveField("DeviceID", int64(8))), "v3 stands in for a list that has been retired")
	})
}
