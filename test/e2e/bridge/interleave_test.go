package bridge_test

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/test/e2e"
)

func quickInterleavings(t *testing.T, c *e2e.Cluster) { interleave(t, c, 1, 16) }

// model is what an admin may expect of a set after what they have done to it.
type model struct {
	set
	random *rand.Rand
	target bridgev1.Authority
	// counts are the replicas that the set may end with. Writes to both sides that overlap can go either way.
	counts []int32
	// lastSide is the side last scaled since the two were known to agree.
	lastSide string
	memory   int64
	// settled are the workers at the last rest. The rest is what the admin has done since
	// to lose some: the lowest count, the sum of every scale-down, and deletions.
	settled      []string
	lowest, shed int32
	deleted      []string
}

// interleave does things to a set at random, mostly without waiting for the
// last to finish, while the cluster's invariants are watched. At each rest the
// set must be as the model says.
func interleave(t *testing.T, c *e2e.Cluster, seed uint64, steps int) {
	s := newSet(t, c, fmt.Sprintf("seed%d", seed), 2, func(ms *mapiv1beta1.MachineSet) {
		ms.Spec.DeletePolicy = []string{"Random", "Newest"}[seed%2]
	})
	m := &model{set: s, random: rand.New(rand.NewPCG(seed, 0)), target: toMAPI, counts: []int32{2}, memory: 16}
	m.rest()
	m.turn()
	actions := []func() string{
		m.turn, m.turn, m.turn, m.scaleFront, m.scaleFront, m.scaleDeployment, m.scaleDeployment,
		m.editTemplate, m.deleteTwin, m.deleteMachine, m.restart, m.lag, m.lag,
	}
	for step := range steps {
		done := actions[m.random.IntN(len(actions))]()
		t.Logf("%s step %d: %s", time.Now().Format(time.TimeOnly), step, done)
		m.letRun()
		if m.random.IntN(8) == 0 {
			m.rest()
		}
	}
	m.rest()
	if m.counts[0] < 4 {
		s.must(is("a new machine's memory", s.memoryOf(s.grow()), m.memory*1024))
	}
}

// letRun lets the cluster get some way with what it was asked, so that the next step finds it in mid-stride.
func (m *model) letRun() {
	m.t.Helper()
	milestones := []struct {
		name    string
		reached func(*bridgev1.Handover) bool
	}{
		{"any moment", func(*bridgev1.Handover) bool { return true }},
		{"the bridge has seen the set", func(h *bridgev1.Handover) bool { return h.Status.SubjectGeneration == m.front().Generation }},
		{"the handover has begun", func(h *bridgev1.Handover) bool {
			return h.Spec.Target == m.target && h.Spec.Phase.Authority() != opposite[m.target]
		}},
		{"machines are changing hands", func(h *bridgev1.Handover) bool {
			return h.Spec.Target == m.target && !slices.Contains([]bridgev1.Phase{bridgev1.PhaseFencing, bridgev1.PhasePausing}, h.Spec.Phase) &&
				h.Spec.Phase.Authority() != opposite[m.target]
		}},
		{"the set has its count of machines", func(h *bridgev1.Handover) bool { return h.Status.Machines == *m.front().Spec.Replicas }},
	}
	next := milestones[m.random.IntN(len(milestones))]
	m.eventually(next.name, func() error {
		h := m.handover()
		if !next.reached(h) {
			return fmt.Errorf("in phase %s: %v", h.Spec.Phase, h.Status.Conditions)
		}
		return nil
	})
}

func (m *model) rest() {
	m.t.Helper()
	m.waitFor(m.target)
	var replicas int32
	m.eventually("both sides agree", func() error {
		replicas = *m.front().Spec.Replicas
		if !slices.Contains(m.counts, replicas) {
			return fmt.Errorf("%d replicas, want one of %v", replicas, m.counts)
		}
		return is("the MachineDeployment's replicas", *m.deployment().Spec.Replicas, replicas)
	})
	workers := m.workers(int(replicas))
	m.waitFor(m.target)
	m.synchronized(corev1.ConditionTrue, "")
	if m.target == toCAPI {
		m.eventually("each twin has its Machine", func() error { return is("Machines", len(m.machines()), len(workers)) })
	}
	// No machine goes unless it was deleted, or the set was scaled below its size.
	kept := len(m.settled) - len(without(m.settled, workers...))
	least := min(len(m.settled), int(m.lowest))
	if m.front().Spec.DeletePolicy == "Random" {
		// After a scale-up, either API may keep a new machine and take an old one.
		least = len(m.settled) - int(m.shed)
	}
	if kept < least-len(m.deleted) {
		m.t.Fatalf("of %v, only %d are among %v; the set was scaled down by %d, never below %d, and only %v were deleted",
			m.settled, kept, workers, m.shed, m.lowest, m.deleted)
	}
	m.must(is("deleted machines that remain", without(m.deleted, without(m.deleted, workers...)...), m.deleted[:0]))
	m.counts, m.lastSide, m.settled, m.lowest, m.shed, m.deleted = []int32{replicas}, "", workers, replicas, 0, []string{}
}

// write tries again while core, which may just have been killed, is not serving its webhooks.
func (m *model) write(do func() error) (err error) {
	m.eventually("core's webhooks answer", func() error {
		if err = do(); err != nil && strings.Contains(err.Error(), "failed calling webhook") {
			return err
		}
		return nil
	})
	return err
}

var opposite = map[bridgev1.Authority]bridgev1.Authority{toMAPI: toCAPI, toCAPI: toMAPI}

func (m *model) turn() string {
	m.target = opposite[m.target]
	m.ask(m.target)
	return "ask for " + string(m.target)
}

func (m *model) scaleFront() string {
	return m.scaleSide("MachineSet", &mapiv1beta1.MachineSet{ObjectMeta: named(m.name)})
}

func (m *model) scaleDeployment() string {
	return m.scaleSide("MachineDeployment", &clusterv1.MachineDeployment{ObjectMeta: named(m.name)})
}

func (m *model) scaleSide(side string, o client.Object) string {
	n := m.random.Int32N(5)
	err := m.write(func() error {
		return m.c.Client.Patch(background, o, client.RawPatch("application/merge-patch+json", fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, n)))
	})
	if side == "MachineDeployment" && apierrors.IsForbidden(err) {
		return "scaling the mirror is refused"
	}
	m.must(err)
	m.shed += max(0, slices.Max(m.counts)-n)
	if m.lastSide == "" || m.lastSide == side {
		m.counts, m.lastSide = []int32{n}, side
	} else {
		m.counts, m.lastSide = append(m.counts, n), "both"
	}
	m.lowest = min(m.lowest, n)
	return fmt.Sprintf("scale the %s to %d", side, n)
}

func (m *model) editTemplate() string {
	m.memory = 16 + 4*m.random.Int64N(4)
	m.setMemory(fmt.Sprintf("%dGi", m.memory))
	return fmt.Sprintf("set the memory to %dGi", m.memory)
}

func (m *model) deleteTwin() string {
	return m.deleteOne("twin", func(name string) client.Object { return &mapiv1beta1.Machine{ObjectMeta: named(name)} })
}

func (m *model) deleteMachine() string {
	return m.deleteOne("Cluster API Machine", func(name string) client.Object { return &clusterv1.Machine{ObjectMeta: named(name)} })
}

func (m *model) deleteOne(what string, object func(string) client.Object) string {
	twins, pick := m.twins(), m.random.IntN(60)
	if len(twins) == 0 {
		return "nothing to delete"
	}
	name := twins[pick%len(twins)].Name
	err := m.write(func() error { return m.c.Client.Delete(background, object(name)) })
	if apierrors.IsNotFound(err) || what != "twin" && apierrors.IsForbidden(err) {
		return fmt.Sprintf("deleting the %s %s: %v", what, name, apierrors.ReasonForError(err))
	}
	m.must(err)
	m.deleted = append(m.deleted, name)
	return fmt.Sprintf("delete the %s %s", what, name)
}

func (m *model) restart() string {
	components := []string{e2e.Operator, e2e.Operator, e2e.Provider, e2e.Core}
	component := components[m.random.IntN(len(components))]
	m.c.Kill(m.t, component)
	return fmt.Sprintf("kill %v", component)
}

// lag holds back one component's view of one resource for up to four seconds, while the run goes on.
func (m *model) lag() string {
	watches := []struct{ component, resource string }{
		{e2e.Core, "machines.cluster.x-k8s.io"},
		{e2e.Core, "machinesets.cluster.x-k8s.io"},
		{e2e.Core, "machinedeployments.cluster.x-k8s.io"},
		{e2e.Core, "nutanixmachines.infrastructure.cluster.x-k8s.io"},
		{e2e.Operator, "machines.cluster.x-k8s.io"},
		{e2e.Operator, "machines.machine.openshift.io"},
		{e2e.Operator, "machinedeployments.cluster.x-k8s.io"},
		{e2e.Operator, "handovers.capibridge.openshift.io"},
		{e2e.Provider, "machines.cluster.x-k8s.io"},
		{e2e.Provider, "nutanixmachines.infrastructure.cluster.x-k8s.io"},
	}
	w, span := watches[m.random.IntN(len(watches))], time.Duration(m.random.IntN(4000))*time.Millisecond
	time.AfterFunc(span, m.c.HoldWatch(m.t, w.component, schema.ParseGroupResource(w.resource)))
	return fmt.Sprintf("keep %s from %s for %s", w.resource, w.component, span)
}
