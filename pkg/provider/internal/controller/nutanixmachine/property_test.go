package nutanixmachine

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/test/prismsim"
)

var schedules = flag.Int("schedules", 1000, "how many seeded fault schedules to run")

// TestFaultSchedules creates and deletes machines while Prism, the API server
// and the provider itself fail at random. The seeds take turns on the releases.
// Replay one with -run TestFaultSchedules/SEED$.
func TestFaultSchedules(t *testing.T) {
	t.Parallel()
	count := *schedules
	if testing.Short() {
		count /= 10
	}
	for seed := range count {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			runSchedule(t, rand.New(rand.NewPCG(uint64(seed), 0)), prismsim.Releases[seed%len(prismsim.Releases)])
		})
	}
}

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

func upTo(r *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(r.Int64N(int64(limit)))
}

// chaos fails a share of requests. It lies about a VM or a task at most three times running.
func chaos(r *rand.Rand, share float64) func(prismsim.Request) prismsim.Fault {
	lies := map[string]int{}
	return func(req prismsim.Request) (fault prismsim.Fault) {
		if req.Op == prismsim.CreateVM && r.IntN(2) == 0 {
			fault.ListDelay, fault.SlowTask = upTo(r, 90*time.Second), upTo(r, 40*time.Second)
		}
		told := lies[req.Target]
		delete(lies, req.Target)
		if r.Float64() >= share && (!req.Write || r.Float64() >= share) {
			return fault
		}
		switch r.IntN(7) {
		case 0:
			fault.Drop = true
		case 1:
			fault.Status, fault.RetryAfter = 429, upTo(r, 5*time.Second)
		case 2:
			fault.Status, fault.Drop = pick(r, 500, 502, 503, 504), r.IntN(3) == 0
		case 3:
			fault.Status, fault.AfterEffect = pick(r, 500, 504), true
		case 4:
			fault.ExpireSession, fault.StaleETag = true, r.IntN(2) == 0
		default:
			if req.Write && req.Op != prismsim.CreateIdentifiers && (req.Op != prismsim.DeleteVM || r.IntN(2) == 0) {
				fault.FailTask, fault.Drop = "it went wrong", r.IntN(4) == 0
			} else if told < 3 && slices.Contains([]prismsim.Op{prismsim.GetVM, prismsim.GetTask, prismsim.DeleteVM}, req.Op) {
				fault.Status, lies[req.Target] = 404, told+1
			}
		}
		return fault
	}
}

func runSchedule(t *testing.T, r *rand.Rand, release prismsim.Release) {
	f := newFixture(t, pick(r, servable(release)...))
	f.prism.Configure(func(o *prismsim.Options) {
		o.Release, o.Size, o.RefuseReplays = release, prismsim.XSmall, r.IntN(2) == 0
	})
	foreign := []prismsim.VM{f.foreign("worker-1"), f.foreign("worker-10")}
	fail := func(format string, args ...any) { t.Fatalf(format+"\n%s", append(args, f.describe())...) }

	var added []string
	deleted, vmOf := map[string]bool{}, map[string]string{}
	check := func() {
		vms := f.prism.VMs()
		if len(vms) < 2 || vms[0].UUID != foreign[0].UUID || vms[1].UUID != foreign[1].UUID {
			fail("a foreign VM was deleted")
		}
		for _, name := range added {
			own := slices.DeleteFunc(slices.Clone(vms[2:]), func(vm prismsim.VM) bool { return vm.Name != name })
			m := f.machine(name)
			switch {
			case len(own) > 1:
				fail("%s has %d VMs", name, len(own))
			case len(own) == 1 && m == nil:
				fail("%s left its VM behind", name)
			case len(own) == 1 && own[0].Settings.Categories[ownedKey] == nil:
				fail("%s has a VM that teardown would miss", name)
			case len(own) == 1 && own[0].Boots > 1:
				fail("%s was rebooted", name)
			case m == nil || m.Spec.ProviderID == "":
			case vmOf[name] != "" && vmOf[name] != m.Spec.ProviderID:
				fail("%s changed its provider ID", name)
			case !deleted[name] && (len(own) == 0 || !strings.HasSuffix(m.Spec.ProviderID, own[0].UUID)):
				fail("%s does not have the VM that it names", name)
			case f.ready(name).Reason == infrav1.VMNotFoundReason:
				fail("%s was reported gone", name)
			default:
				vmOf[name] = m.Spec.ProviderID
			}
		}
	}
	f.afterEach = func() {
		check()
		if f.store.frozen && r.IntN(3) == 0 {
			f.store.catchUp()
			f.wake()
		}
	}

	share := pick(r, 0.05, 0.15, 0.3)
	f.prism.Chaos(chaos(r, share))
	f.store.intercept = func() (bool, error) {
		if r.Float64() >= share/2 {
			return true, nil
		}
		if r.IntN(2) == 0 {
			f.restart()
		}
		return r.IntN(2) == 0, errCrash
	}
	for range 8 {
		switch action := r.IntN(6); {
		case len(added) == 0, action < 2 && len(added) < 3:
			added = append(added, fmt.Sprint("worker-", len(added)+1))
			f.add(added[len(added)-1])
		case action == 2:
			if name := pick(r, added...); !deleted[name] {
				deleted[name] = true
				f.delete(name)
			}
		case action == 3:
			f.restart()
		case action == 4:
			f.store.frozen = true
		case action == 5 && r.IntN(4) == 0:
			f.prism.Configure(func(o *prismsim.Options) { o.API = pick(r, servable(release)...) })
		}
		f.run(upTo(r, pick(r, time.Second, 6*time.Second, 30*time.Second)))
	}

	// Half of the schedules must finish with the faults still raging.
	if share > 0.2 || r.IntN(2) == 0 {
		f.prism.ClearFaults()
	}
	f.store.catchUp()
	f.wake()
	f.within(2*time.Hour, "every machine is ready or gone", func() bool {
		return !slices.ContainsFunc(added, func(name string) bool {
			return f.machine(name) != nil && (deleted[name] || f.ready(name).Reason != infrav1.ReadyReason)
		})
	})
	f.run(3 * time.Minute)
	check()
	for _, req := range f.prism.Writes() {
		if req.Target == foreign[0].UUID || req.Target == foreign[1].UUID {
			fail("a foreign VM was sent %s", req.Op)
		}
	}
}
