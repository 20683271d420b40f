package explorer

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net/http"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/sandbox"
)

// heal ends every fault.
func (s *schedule) heal() {
	if len(s.faults) > 0 {
		s.note("end the faults")
	}
	for _, stop := range s.faults {
		stop()
	}
	s.faults, s.lagging = nil, false
}

func (s *schedule) inject(f *sandbox.Failure) error {
	stop, err := s.cluster.FailRequests(f)
	if err == nil {
		s.faults = append(s.faults, stop)
	}
	return err
}

// setOf names the set that a request is about, or is empty.
func setOf(r *http.Request) string {
	if set := anySetName.FindString(r.URL.Path + r.URL.RawQuery); set != "" || r.Method != http.MethodPost || r.Body == nil {
		return set
	}
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return "" // The request will fail by itself.
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	return string(anySetName.Find(body))
}

// failSomeRequests fails a few of a component's next requests. A list that names no set could be for any, so it counts.
func (s *schedule) failSomeRequests() error {
	how := oneOf(s, []struct {
		words   string
		status  int
		applied bool
	}{
		{"fail", http.StatusInternalServerError, false},
		{"time out", http.StatusGatewayTimeout, false},
		{"take effect and time out", http.StatusGatewayTimeout, true},
		{"take effect and lose their reply", http.StatusBadGateway, true},
	}...)
	component, left, oneIn := oneOf(s, s.options.Components...), oneOf(s, 1, 3, 8), oneOf(s, 2, 4, 12)
	// Reads far outnumber writes, and would use the failures up.
	onlyWrites := how.applied || s.oneIn(2)
	s.note("let one in %d of the %s of %s %s, %d times", oneIn, map[bool]string{true: "writes", false: "requests"}[onlyWrites], component, how.words, left)

	var mu sync.Mutex
	dice := rand.New(rand.NewPCG(s.random.Uint64(), 0))
	return s.inject(&sandbox.Failure{Component: component, Status: how.status, Applied: how.applied, Matches: func(r *http.Request) bool {
		set, isRead := setOf(r), r.Method == http.MethodGet
		mayBeOurs := set == s.name || set == "" && isRead && strings.Contains(r.URL.Path, "/namespaces/"+names.MachineNamespace+"/")
		mu.Lock()
		defer mu.Unlock()
		if !mayBeOurs || onlyWrites && isRead || left == 0 || dice.IntN(oneIn) > 0 {
			return false
		}
		left--
		return true
	}})
}

// outage is to one set what a stopped component is to all.
func (s *schedule) outage(component string) *sandbox.Failure {
	return &sandbox.Failure{Component: component, Status: http.StatusServiceUnavailable, Matches: func(r *http.Request) bool { return setOf(r) == s.name }}
}

func (s *schedule) cutOff() error {
	component := oneOf(s, s.options.Components...)
	s.note("cut %s off from the set", component)
	return s.inject(s.outage(component))
}

// frozen runs a function while no controller can act on the set, but for the garbage collector.
func (s *schedule) frozen(do func() error) error {
	for _, component := range []string{sandbox.Operator, sandbox.Core, sandbox.Provider, sandbox.MachineAPI} {
		stop, err := s.cluster.FailRequests(s.outage(component))
		if err != nil {
			return err
		}
		defer stop()
	}
	return do()
}

// lag holds one watch at a time, or two schedules could wait for each other's.
func (s *schedule) lag() error {
	component := oneOf(s, s.options.Components...)
	resource := oneOf(s, "machines.cluster.x-k8s.io", "machinesets.cluster.x-k8s.io", "machinedeployments.cluster.x-k8s.io",
		"nutanixmachines.infrastructure.cluster.x-k8s.io", "machines.machine.openshift.io", "machinesets.machine.openshift.io", "handovers.capibridge.openshift.io")
	if s.lagging {
		return nil
	}
	s.note("keep news of %s from %s", resource, component)
	release, err := s.cluster.HoldWatch(component, schema.ParseGroupResource(resource))
	if err == nil {
		s.faults, s.lagging = append(s.faults, release), true
	}
	return err
}

func (s *schedule) restart() error {
	component := oneOf(s, s.options.Components...)
	s.note("restart %s", component)
	return s.request(func() error { return s.cluster.Restart(s.ctx, component) })
}
