package explorer

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/sandbox"
)

const (
	toCAPI = bridgev1.AuthorityClusterAPI
	toMAPI = bridgev1.AuthorityMachineAPI

	mostReplicas = 3
	poll         = 10 * time.Millisecond
	// quiet is how long a set must be unchanged for the next step to come anyway. No check depends on it.
	quiet = 400 * time.Millisecond
	// untilQuiet is more changes than any one step brings.
	untilQuiet = 200
)

// step is one thing that can be done to a set. weight is how often it is chosen.
type step struct {
	weight int
	do     func(*schedule) error
}

var steps = []step{
	{8, (*schedule).turn}, {6, (*schedule).scaleSet}, {5, (*schedule).scaleDeployment}, {3, (*schedule).scaleAndPutBack},
	{3, (*schedule).mark}, {5, (*schedule).deleteMachine}, {3, (*schedule).editTemplate}, {2, (*schedule).detachOrAttach},
	{8, (*schedule).failSomeRequests}, {3, (*schedule).cutOff}, {2, (*schedule).lag}, {1, (*schedule).restart},
	{3, (*schedule).deleteObject}, {4, (*schedule).copyObject}, {4, (*schedule).relabel}, {3, (*schedule).stripFinalizers},
	{2, (*schedule).forceDelete}, {2, (*schedule).lose}, {4, (*schedule).restore},
}

// schedule is one seed's run.
type schedule struct {
	*Explorer
	ctx    context.Context
	seed   uint64
	name   string
	record *record
	// random is made afresh for each step, so that what one step found does not change the next.
	random     *rand.Rand
	number     int
	transcript []string

	target bridgev1.Authority
	// byAnnotation means that the API is asked for so even where the cluster has the field.
	byAnnotation bool
	// pool means that there is to be no MachineSet in front, and wasPool that this has ever been so.
	pool, wasPool bool
	// marked has the machines that were marked for deletion. It is true for those that the next scale-down must take first.
	marked map[string]bool
	// faults end the faults that are in force, and lagging says whether one is a held watch.
	faults  []func()
	lagging bool
	period
}

// period is what has happened since the set was last at rest.
type period struct {
	ledger
	// audited counts the VM changes from before.
	audited int
	// nodes are those of the last rest.
	nodes []client.Object
	// turned means that the other API was asked for, and tampered that an object was tampered with or lost.
	turned, tampered bool
	// unguarded means that an object may be without its finalizer, so that a deletion would rightly skip its controller.
	unguarded bool
	copied    client.Object
}

func (s *schedule) play() error {
	if err := s.begin(); err != nil {
		return err
	}
	for s.number = 1; s.number <= s.options.Steps; s.number++ {
		if !s.options.includes(s.number) {
			continue
		}
		s.random = rand.New(rand.NewPCG(s.seed, uint64(s.number)))
		next, changes, heals := s.chooseStep(), oneOf(s, 0, 1, 2, 4, 8, 16, 32, untilQuiet), s.oneIn(4)
		// Two seeds in five have a rollout among their first steps.
		if slices.Contains([]uint64{2, 4}, s.seed%5) && s.number == 1+int(s.seed/5%3) {
			next.do = (*schedule).rollOut
		}
		if err := next.do(s); err != nil {
			return err
		}
		if err := s.letRun(changes); err != nil {
			return err
		}
		if heals {
			s.heal()
		}
	}
	return s.end()
}

func (s *schedule) chooseStep() step {
	var all []step
	for _, one := range steps {
		all = append(all, slices.Repeat([]step{one}, one.weight)...)
	}
	return oneOf(s, all...)
}

// begin makes the set. Most of what can go wrong needs a migration, so most schedules start with one.
// A seed that three divides goes on to a pool.
func (s *schedule) begin() error {
	replicas := oneOf[int32](s, 1, 2, 2)
	set := sandbox.MachineSet(sandbox.DefaultName, s.name, replicas)
	set.Spec.DeletePolicy = string(oneOf(s, mapiv1beta1.RandomMachineSetDeletePolicy, mapiv1beta1.NewestMachineSetDeletePolicy, mapiv1beta1.OldestMachineSetDeletePolicy))
	config, err := sandbox.ProviderSpec(&set.Spec.Template.Spec)
	if err != nil {
		return err
	}
	s.target, s.marked, s.ledger = toMAPI, map[string]bool{}, newLedger(map[string]VM{}, replicas, config.MemorySize.Value()>>20)
	s.mayMake = replicas
	s.note("create a set of %d, with the delete policy %s", replicas, set.Spec.DeletePolicy)
	if err := s.insist(set, func() error { return s.admin.Create(s.ctx, set) }); err != nil {
		return err
	}
	asPool := s.seed%3 == 0
	s.byAnnotation = s.oneIn(2)
	if err := s.rest(); err != nil || s.oneIn(6) && !asPool {
		return err
	}
	if err := s.turn(); err != nil {
		return err
	}
	if asPool {
		if err := s.detachOrAttach(); err != nil {
			return err
		}
	}
	if s.oneIn(3) {
		return nil
	}
	return s.rest()
}

// end shows that the set still scales, with the last template, and that deleting it leaves nothing behind.
func (s *schedule) end() error {
	if err := s.rest(); err != nil {
		return err
	}
	side := mapiSet
	if s.pool {
		side = deployment
	}
	if err := s.scaleTo(side, s.counts[0]+1); err != nil {
		return err
	}
	if err := s.rest(); err != nil {
		return err
	}
	if s.target == toCAPI {
		side = deployment
	}
	if s.wasPool && s.target == toCAPI {
		if err := s.patchDeployment(`{"metadata":{"annotations":{%q:null}}}`, names.MachineSetAnnotation); err != nil {
			return err
		}
	}
	s.ended = true
	s.note("delete the %s", side)
	// An API server can see a moment late that a handover is over.
	if err := s.await("the deletion is accepted", func(view) error {
		return s.request(func() error { return client.IgnoreNotFound(s.admin.Delete(s.ctx, id{side, s.name}.stub())) })
	}); err != nil {
		return err
	}
	if err := s.awaitHealth("invariant 3: nothing is left of the set", s.vanished); err != nil {
		return err
	}
	return errors.Join(s.review(s.record.view()), s.eraseAll())
}

// rest ends every fault, waits until the set is as it was asked to be, and checks how it got there.
func (s *schedule) rest() error {
	s.heal()
	s.note("rest")
	var v view
	settle := func() error {
		return s.awaitHealth("the set settles", func(now view) error { v = now; return s.settled(v) })
	}
	if err := settle(); err != nil {
		return err
	}
	if s.copied != nil {
		if err := s.removeCopy(); err != nil {
			return err
		}
		if err := settle(); err != nil {
			return err
		}
	}
	if err := s.review(v); err != nil {
		return err
	}
	vms := v.vms()
	s.period = period{ledger: newLedger(vms, int32(len(vms)), s.memory[len(s.memory)-1]), audited: len(v.vmChanges), nodes: v.of(node)}
	for name := range s.marked {
		s.marked[name] = true
	}
	return nil
}

func (s *schedule) restIf(needed bool) error {
	if !needed {
		return nil
	}
	return s.rest()
}

// letRun lets the controllers make some changes to the set, so that the next step finds them in mid-stride.
func (s *schedule) letRun(changes int) error {
	began := time.Now()
	for first, _ := s.record.progress(); ; time.Sleep(poll) {
		if now, at := s.record.progress(); now-first >= changes || min(time.Since(began), time.Since(at)) > quiet {
			return s.audit(s.record.view().vmChanges[s.audited:])
		}
	}
}

var errStuck = errors.New("it never came about that")

// await waits until check passes. It ends at once if a VM is made or deleted that should not be.
func (s *schedule) await(what string, check func(view) error) error {
	began, looked, lookedAt := time.Now(), -1, time.Time{}
	for ; s.ctx.Err() == nil; time.Sleep(poll) {
		changes, at := s.record.progress()
		if changes == looked && time.Since(lookedAt) < quiet {
			continue
		}
		looked, lookedAt = changes, time.Now()
		v := s.record.view()
		if err := s.audit(v.vmChanges[s.audited:]); err != nil {
			return err
		}
		err := check(v)
		if err == nil {
			return nil
		}
		// The second limit is for controllers that go round in circles.
		if min(time.Since(began), time.Since(at)) > s.options.Patience || time.Since(began) > 3*s.options.Patience {
			return fmt.Errorf("%w %s: %w", errStuck, what, err)
		}
	}
	return s.ctx.Err()
}

// awaitHealth is await. If the wait is in vain, it also asks whether an admin would have been told.
func (s *schedule) awaitHealth(what string, check func(view) error) error {
	err := s.await(what, check)
	if !errors.Is(err, errStuck) {
		return err
	}
	v := s.record.view()
	// These are the conditions that oc capi status shows.
	if h := find[*bridgev1.Handover](v, s.name); h != nil && meta.IsStatusConditionTrue(h.Status.Conditions, bridgev1.SynchronizedCondition) &&
		meta.IsStatusConditionFalse(h.Status.Conditions, bridgev1.ProgressingCondition) {
		err = errors.Join(err, errors.New("invariant 9: all the same, the set is reported to be healthy"))
	}
	return errors.Join(err, oneAuthority(v.authority))
}

func (s *schedule) note(format string, args ...any) {
	s.transcript = append(s.transcript, fmt.Sprintf("%s step %d: ", time.Now().Format("15:04:05.000"), s.number)+fmt.Sprintf(format, args...))
}

func (s *schedule) oneIn(n int) bool { return s.random.IntN(n) == 0 }

// oneOf draws one number however many choices there are, and returns the zero value if there are none.
func oneOf[T any](s *schedule, choices ...T) (chosen T) {
	if n := s.random.Uint64(); len(choices) > 0 {
		return choices[n%uint64(len(choices))]
	}
	return chosen
}

// footprint is what decides which pods a Node gets.
func footprint(n *corev1.Node) string {
	return fmt.Sprint("UID ", n.UID, ", labels ", n.Labels, ", taints ", n.Spec.Taints)
}
