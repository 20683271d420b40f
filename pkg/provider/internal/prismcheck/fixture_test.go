package prismcheck

import (
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/account"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/rest"
	"github.com/capibridge/capibridge/test/prismsim"
)

// fixture runs the check against a simulated Prism that has other people's VMs, in simulated time.
type fixture struct {
	*WithT
	ctx     context.Context
	prism   *prismsim.Sim
	clock   *clocktesting.FakeClock
	element prismsim.Cluster
	others  []prismsim.VM
	options Options
	// afterRequest runs after each request.
	afterRequest func()
}

func newFixture(t *testing.T, release prismsim.Release, api prism.Version) *fixture {
	f := &fixture{WithT: NewWithT(t), ctx: t.Context(), clock: clocktesting.NewFakeClock(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))}
	f.prism = prismsim.New(prismsim.Options{Release: release, Size: prismsim.XSmall, Profile: prismsim.Standard, Now: f.clock.Now, Seed: 1})
	f.element = f.prism.AddCluster(prismsim.Cluster{Name: "private-element"})
	gpu := prismsim.GPU{DeviceID: 8757, Mode: "PASSTHROUGH_COMPUTE", Vendor: "NVIDIA"}
	f.prism.AddHost(prismsim.Host{Name: "private-host", ClusterUUID: f.element.UUID, GPUs: []prismsim.GPU{gpu, gpu}})
	f.prism.AddStorageContainer(prismsim.StorageContainer{Name: "private-container", ClusterUUID: f.element.UUID})
	f.prism.AddImage(prismsim.Image{Name: "private-image"})
	f.prism.AddImage(prismsim.Image{Name: "private-upload", State: "PENDING"})
	f.addOthers(prismsim.VM{Name: "private vm (old)"})
	f.addOthers(prismsim.VM{Name: "private-vm"})
	f.addOthers(prismsim.VM{Name: "capibridge-check-0ld0ld00", Description: "Made by capibridge-provider check-prism, and safe to delete. Request other."})
	f.options = Options{
		Account:  account.Config{Address: "private.invalid", Port: 9440, API: api, Credentials: rest.Credentials{Username: prismsim.Username, Password: prismsim.Password}},
		CreateVM: true, Clock: f.clock, Transport: f, UserAgent: "capibridge-test", Progress: io.Discard,
	}
	return f
}

func (f *fixture) RoundTrip(req *http.Request) (*http.Response, error) {
	reply, err := f.prism.Transport().RoundTrip(req)
	if f.afterRequest != nil {
		f.afterRequest()
	}
	return reply, err
}

func (f *fixture) addOthers(vm prismsim.VM) {
	vm.Settings.ClusterUUID = f.element.UUID
	f.others = append(f.others, f.prism.AddVM(vm))
}

// run also checks what must hold of every run: others' VMs are untouched, and the report gives nothing away.
func (f *fixture) run() *Report {
	report, err := Run(f.ctx, f.options)
	f.Expect(err).NotTo(HaveOccurred())
	f.clock.Step(time.Hour)
	f.Expect(f.prism.VMs()).To(ContainElements(f.others))
	for _, w := range f.prism.Writes() {
		f.Expect(w.Op).To(BeElementOf(prismsim.CreateIdentifiers, prismsim.CreateVM, prismsim.UpdateVM, prismsim.PowerOnVM, prismsim.DeleteVM))
		f.Expect(f.others).NotTo(ContainElement(HaveField("UUID", w.Target)))
	}
	for _, private := range []string{prismsim.Password, prismsim.Username, "private", "\x1b"} {
		f.Expect(text(report)).NotTo(ContainSubstring(private))
	}
	return report
}

// runCleanly is run, which must finish and leave nothing behind.
func (f *fixture) runCleanly() *Report {
	report := f.run()
	f.Expect(report.Unfinished).To(BeEmpty(), text(report))
	f.Expect(f.prism.VMs()).To(Equal(f.others), text(report))
	return report
}

func (f *fixture) count(op prismsim.Op) int {
	return count(f.prism.Requests(), func(r prismsim.Request) bool { return r.Op == op })
}

func (f *fixture) deny(op prismsim.Op, api prismsim.API) {
	f.prism.Inject(prismsim.Fault{Op: op, Status: http.StatusForbidden, Times: prismsim.Always, Match: func(r prismsim.Request) bool { return r.API == api }})
}

func text(r *Report) string {
	var b strings.Builder
	_ = r.Write(&b) // A Builder does not fail.
	return b.String()
}

// with lists the findings that have a verdict, each as its name and API.
func with(verdict Verdict, r *Report) (names []string) {
	for _, f := range slices.Concat(r.Assumptions, r.Permissions) {
		if f.Verdict == verdict {
			names = append(names, strings.TrimSpace(f.Name+" "+string(f.API)))
		}
	}
	return names
}
