package account

import (
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/capibridge/capibridge/pkg/provider/internal/prism"
	"github.com/capibridge/capibridge/pkg/provider/internal/prism/rest"
	"github.com/capibridge/capibridge/test/prismsim"
)

var admin = Config{Address: "prism.invalid", Port: 9440, Credentials: rest.Credentials{Username: prismsim.Username, Password: prismsim.Password}}

func setUp(api prismsim.API) (*prismsim.Sim, *clocktesting.FakeClock, func(Config) *Account) {
	now := clocktesting.NewFakeClock(time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC))
	sim := prismsim.New(prismsim.Options{Now: now.Now, API: api})
	pool := NewPool(Options{Clock: now, UserAgent: "capibridge-test", Transport: sim.Transport()})
	return sim, now, func(config Config) *Account {
		a, _ := pool.Get(config)
		return a
	}
}

func speaks(v prism.Version) OmegaMatcher { return HaveField("Version()", v) }

func TestDetection(t *testing.T) {
	onV4 := func(r prismsim.Request) bool { return strings.Contains(r.Path, "/v4") }
	for name, c := range map[string]struct {
		served prismsim.API
		forced prism.Version
		fault  prismsim.Fault
		want   prism.Version
	}{
		"both":                {served: prismsim.Both, want: prism.V4},
		"only v3":             {served: prismsim.V3, want: prism.V3},
		"only v4":             {served: prismsim.V4, want: prism.V4},
		"forced":              {served: prismsim.Both, forced: prism.V3, want: prism.V3},
		"no v4 permission":    {served: prismsim.Both, fault: prismsim.Fault{Match: onV4, Status: 403}, want: prism.V3},
		"v4 is not running":   {served: prismsim.Both, fault: prismsim.Fault{Match: onV4, Status: 502, Times: prismsim.Always}, want: prism.V3},
		"a passing 500 on v4": {served: prismsim.Both, fault: prismsim.Fault{Match: onV4, Status: 500}, want: prism.V4},
	} {
		t.Run(name, func(t *testing.T) {
			sim, _, get := setUp(c.served)
			sim.Inject(c.fault)
			config := admin
			config.API = c.forced
			NewWithT(t).Expect(get(config).API(t.Context())).To(speaks(c.want))
		})
	}
}

func TestAnUpgradeIsNoticed(t *testing.T) {
	g := NewWithT(t)
	sim, now, get := setUp(prismsim.V3)
	a := get(admin)
	g.Expect(a.API(t.Context())).To(speaks(prism.V3))
	sim.Configure(func(o *prismsim.Options) { o.API = prismsim.Both })
	now.Step(redetect)
	g.Expect(a.API(t.Context())).To(speaks(prism.V4))
}

func TestADenialOnV4IsLookedAtAgain(t *testing.T) {
	g := NewWithT(t)
	sim, now, get := setUp(prismsim.Both)
	a := get(admin)
	sim.Inject(prismsim.Fault{Op: prismsim.ListClusters, Status: 403})
	g.Expect(a.RecentClusters(t.Context(), 0)).Error().To(HaveOccurred())
	now.Step(redetect - time.Second)
	g.Expect(a.API(t.Context())).To(speaks(prism.V3))
	now.Step(time.Second)
	g.Expect(a.API(t.Context())).To(speaks(prism.V4))
}

func TestWhatAccountsShare(t *testing.T) {
	g := NewWithT(t)
	sim, now, get := setUp(prismsim.Both)
	wrong := admin
	wrong.Credentials.Password = "wrong"
	for _, bundle := range []string{"a", "b", "c", "d"} {
		wrong.TrustBundle = bundle
		_, err := get(wrong).API(t.Context())
		g.Expect(err).To(MatchError(prism.ErrUnauthorized))
	}
	g.Expect(sim.FailedLogins()).To(Equal(1), "a new trust bundle is no reason to try the password again")

	sim.Inject(prismsim.Fault{Status: 429, RetryAfter: time.Minute})
	_, err := get(admin).API(t.Context())
	g.Expect(err).To(MatchError(prism.ErrThrottled))
	wrong.Credentials.Password = "another"
	now.Step(time.Second)
	_, err = get(wrong).API(t.Context())
	g.Expect(err).To(MatchError(prism.ErrThrottled), "one user has one limiter")
}

func TestARefusedFilterFallsBackOnDirectReads(t *testing.T) {
	g := NewWithT(t)
	sim, _, get := setUp(prismsim.V3)
	vm := sim.AddVM(prismsim.VM{Name: "a", Settings: prismsim.Settings{ClusterUUID: sim.AddCluster(prismsim.Cluster{Name: "pe"}).UUID}})
	sim.Inject(prismsim.Fault{Op: prismsim.ListVMs, Status: 400, Times: prismsim.Always})
	g.Expect(get(admin).VM(t.Context(), prism.VMRef{UUID: vm.UUID, Name: "a"}, FastSlot)).To(HaveField("UUID", vm.UUID))
}

func TestSlotsNest(t *testing.T) {
	g := NewWithT(t)
	_, _, get := setUp(prismsim.Both)
	a, last := get(admin), time.Duration(0)
	g.Expect(a.Slot(0)).To(Equal(FastSlot))
	for waited := time.Duration(0); waited < time.Hour; waited += time.Second {
		slot := a.Slot(waited)
		g.Expect(IdleSlot % slot).To(BeZero())
		g.Expect(slot).To(BeNumerically(">=", last))
		last = slot
	}
}

func TestSlotsStartWhereAsked(t *testing.T) {
	g := NewWithT(t)
	start := time.Date(2026, 1, 1, 0, 0, 7, 123, time.UTC)
	slots := StartingAt(start)
	g.Expect(slots.UntilNext(start, IdleSlot)).To(Equal(IdleSlot))
	g.Expect(slots.UntilNext(start.Add(IdleSlot+time.Millisecond), FastSlot)).To(Equal(FastSlot - time.Millisecond))
}

func TestVersionsAreNotReliedOn(t *testing.T) {
	for name, fault := range map[string]prismsim.Fault{
		"denied": {Status: 403}, "failing": {Status: 500}, "garbled": {Status: 200, Body: []byte("<html>")},
		"overstated": {Status: 200, Body: []byte(`{"data":"v4.9"}`)},
	} {
		t.Run(name, func(t *testing.T) {
			sim, now, get := setUp(prismsim.V4)
			sim.AddSubnet(prismsim.Subnet{Name: "net"})
			fault.Op, fault.Times = prismsim.GetVersion, prismsim.Always
			sim.Inject(fault)
			all := func(prism.Subnet) bool { return true }
			_, _ = get(admin).Subnets(t.Context(), all) // A version that is not served costs one call.
			now.Step(time.Second)
			NewWithT(t).Expect(get(admin).Subnets(t.Context(), all)).To(HaveLen(1))
		})
	}
}
