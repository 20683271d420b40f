package decide

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory/inventorytest"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/internal/rollout"
)

// rollingScene has a machine for each letter, and a rollout that began an hour ago. o is old and n is new. In capitals,
// the Node is not Ready. b is a new one that is booting, and p an old one that is marked not to be disturbed.
func rollingScene(machines string, replicas, surge int32) *scene {
	s := newScene()
	s.Evidence = inventorytest.Migrated("worker", int32(len(machines)))
	s.only(replicas)
	s.Template = &infrav1.NutanixMachineTemplate{}
	s.Template.Spec.Template.Spec.VCPUSockets = 8
	s.Rollout = rollout.New("worker", s.deployment())
	s.Rollout.CreationTimestamp = metav1.NewTime(s.Now.Add(-time.Hour))
	s.setSurge(int(surge))
	for i, letter := range machines {
		s.become(i, letter)
	}
	return s
}

func (s *scene) setSurge(surge int) {
	s.set().Spec.Replicas = new(*s.deployment().Spec.Replicas + int32(surge))
	if delete(s.set().Annotations, names.SurgeAnnotation); surge > 0 {
		s.set().Annotations[names.SurgeAnnotation] = strconv.Itoa(surge)
	}
}

func (s *scene) become(i int, letter rune) {
	ready := corev1.NodeCondition{Type: corev1.NodeReady, Status: corev1.ConditionTrue}
	if slices.Contains([]rune("ONb"), letter) {
		ready.Status = corev1.ConditionFalse
	}
	if slices.Contains([]rune("nNb"), letter) {
		s.infra(i).Spec.VCPUSockets = 8
		born := metav1.NewTime(s.Now.Add(-time.Minute))
		s.twin(i).CreationTimestamp, s.capi(i).CreationTimestamp, s.Nodes[i].CreationTimestamp = born, born, born
	}
	if letter == 'N' {
		s.Nodes[i].CreationTimestamp = metav1.NewTime(s.Now.Add(-time.Hour))
	}
	if letter == 'p' {
		marks.Annotate(&s.Nodes[i], names.DoNotDisturbAnnotation, "true")
	}
	s.Nodes[i].Status.Conditions = []corev1.NodeCondition{ready}
}

func (s *scene) budget(surge, unavailable int32) {
	s.Rollout.Spec.MaxSurge, s.Rollout.Spec.MaxUnavailable = new(intstr.FromInt32(surge)), new(intstr.FromInt32(unavailable))
}

func (s *scene) nextStep() RolloutStep {
	taken := s.take()
	return NextRolloutStep(taken, StandingOf(taken), rollout.State{})
}

func TestTheNextStepOfARollout(t *testing.T) {
	for name, c := range map[string]struct {
		machines string
		surge    int32
		change   func(*scene)
		want     string
	}{
		"it begins with a surge":                  {"ooo", 0, nil, "Progressing 1 [] []"},
		"it waits for the replacement":            {"ooob", 1, nil, "Progressing 1 [] []"},
		"and then takes the oldest":               {"ooon", 1, nil, "Progressing 1 [worker-0] []"},
		"or one that is not Ready":                {"ooOn", 1, nil, "Progressing 1 [worker-2] []"},
		"which also waits for its replacement":    {"ooOb", 1, nil, "Progressing 1 [] []"},
		"the last goes with the surge":            {"nnon", 1, nil, "Progressing 0 [] [worker-2]"},
		"then it is done":                         {"nnn", 0, nil, "Complete 0 [] []"},
		"but not before the last is Ready":        {"nnb", 0, nil, "Progressing 0 [] []"},
		"a marked machine is passed over":         {"poon", 1, nil, "Progressing 1 [worker-1] []"},
		"and is no reason to go on":               {"pnn", 0, nil, "Complete 0 [] []"},
		"the replacement has not been Ready long": {"ooon", 1, func(s *scene) { s.Rollout.Spec.MinReadySeconds = new(int32(60)) }, "Progressing 1 [] []"},
		"nor by the set's own setting":            {"ooon", 1, func(s *scene) { s.deployment().Spec.Template.Spec.MinReadySeconds = new(int32(60)) }, "Progressing 1 [] []"},
		"the replacement is cordoned":             {"ooon", 1, func(s *scene) { s.Nodes[3].Spec.Unschedulable = true }, "Progressing 1 [] []"},
		"the replacement missed its deadline":     {"oooN", 1, nil, "Stalled 1 [] []"},
		"which stops all, whatever the budget":    {"ooonN", 2, func(s *scene) { s.budget(2, 1) }, "Stalled 2 [] []"},
		"an unproven template costs no machine":   {"ooob", 1, func(s *scene) { s.budget(1, 2) }, "Progressing 1 [] []"},
		"or one, with no surge":                   {"ooo", 0, func(s *scene) { s.budget(0, 3) }, "Progressing 0 [worker-0] []"},
		"a proven one has the whole budget":       {"oon", 0, func(s *scene) { s.budget(0, 3) }, "Progressing 0 [worker-0 worker-1] []"},
		"core has not scaled down yet":            {"ooon", 1, func(s *scene) { s.set().Generation++ }, "Progressing 1 [] []"},
		"a scale-down takes an old machine":       {"ooob", 1, func(s *scene) { s.mapiSet().Spec.Replicas = new(int32(2)) }, "Progressing 1 [] [worker-0]"},
		"an administrator has paused the set":     {"ooon", 1, func(s *scene) { s.set().Annotations[clusterv1.PausedAnnotation] = "" }, "Paused 1 [] []"},
		"the set is being restored":               {"ooon", 1, (*scene).justRestored, "Held 1 [] []"},
		"the template is missing":                 {"ooon", 1, func(s *scene) { s.Template = nil }, "Stalled 1 [] [worker-3]"},
	} {
		t.Run(name, func(t *testing.T) {
			s := rollingScene(c.machines, 3, c.surge)
			s.mapiSet().Spec.DeletePolicy = "Newest"
			if c.change != nil {
				c.change(s)
			}
			step := s.nextStep()
			NewWithT(t).Expect(fmt.Sprintf("%s %d %v %v", step.Phase, step.Surge, namesOf(step.Delete), namesOf(Victims(s.take())))).To(Equal(c.want))
		})
	}
}

func TestARolloutThatEndsEarlyTakesBackWhatItAdded(t *testing.T) {
	g, s := NewWithT(t), rollingScene("ooon", 3, 1)
	s.mapiSet().Spec.DeletePolicy, s.Rollout = "Oldest", nil
	g.Expect(namesOf(Victims(s.take()))).To(Equal([]string{"worker-3"}))
	g.Expect(MarkedFor(s.take(), 0)).To(BeFalse())
	marks.Set(s.capi(3), clusterv1.DeleteMachineAnnotation, true)
	g.Expect(MarkedFor(s.take(), 0)).To(BeTrue())

	s.Handover.Spec.Phase = bridgev1.PhasePausing
	pause(s.set())
	g.Expect(namesOf(SurplusToDelete(s.take()))).To(Equal([]string{"worker-3"}))
}

// Machines boot in any order. Each deletion is at once, which leaves the budget least room.
func TestARolloutKeepsToItsBudgetsAndReplacesEachMachineOnce(t *testing.T) {
	for seed := range uint64(300) {
		g, random := NewWithT(t), rand.New(rand.NewPCG(seed, 0))
		replicas, maxSurge := 1+random.Int32N(6), random.Int32N(4)
		maxUnavailable := max(random.Int32N(4), 1-maxSurge)
		machines, surge, made := slices.Repeat([]rune{'o'}, int(replicas)), 0, 0
		for turn := 0; ; turn++ {
			g.Expect(turn).To(BeNumerically("<", 200), "seed %d is stuck at %s", seed, string(machines))
			s := rollingScene(string(machines), replicas, int32(surge))
			s.budget(maxSurge, maxUnavailable)
			step := s.nextStep()
			if step.Phase == bridgev1.RolloutComplete {
				break
			}
			going := namesOf(append(step.Delete, victimsAt(s.take(), step.Surge)...))
			var left []rune
			for i, letter := range machines {
				if !slices.Contains(going, s.capi(i).Name) {
					left = append(left, letter)
				}
			}
			serving := slices.DeleteFunc(slices.Clone(left), func(letter rune) bool { return letter == 'b' })
			g.Expect(len(serving)).To(BeNumerically(">=", replicas-maxUnavailable), "seed %d", seed)
			g.Expect(step.Surge).To(BeNumerically("<=", maxSurge), "seed %d", seed)
			for machines, surge = left, step.Surge; len(machines) < int(replicas)+surge; made++ {
				machines = append(machines, 'b')
			}
			if i := random.IntN(len(machines)); machines[i] == 'b' {
				machines[i] = 'n'
			}
		}
		g.Expect(string(machines)).To(MatchRegexp("^n{%d}$", replicas), "seed %d", seed)
		g.Expect(made).To(BeEquivalentTo(replicas), "seed %d", seed)
	}
}
