package decide

import (
	"testing"

	. "github.com/onsi/gomega"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory/inventorytest"
	"github.com/capibridge/capibridge/pkg/internal/marks"
)

func TestAScaleDownFollowsTheDeletePolicy(t *testing.T) {
	for name, c := range map[string]struct {
		policy string
		change func(*scene)
		want   string
	}{
		"oldest":                  {"Oldest", func(*scene) {}, "worker-0"},
		"newest":                  {"Newest", func(*scene) {}, "worker-2"},
		"no Node":                 {"", func(s *scene) { s.Nodes = s.Nodes[:2] }, "worker-2"},
		"no Node, but not oldest": {"Oldest", func(s *scene) { s.Nodes = s.Nodes[:2] }, "worker-0"},
		"no VM":                   {"Oldest", func(s *scene) { inventorytest.Unprovision(s.Evidence, 1) }, "worker-1"},
		"failed":                  {"Newest", func(s *scene) { s.providerSays(1, infrav1.VMNotFoundReason) }, "worker-1"},
		"marked on the Machine":   {"Newest", func(s *scene) { s.capi(1).Annotations[clusterv1.DeleteMachineAnnotation] = "" }, "worker-1"},
		"our own mark counts not": {"Newest", func(s *scene) { marks.Set(s.capi(1), clusterv1.DeleteMachineAnnotation, true) }, "worker-2"},
		"marked before the failed": {"Newest", func(s *scene) {
			s.twin(0).Annotations[names.MAPIDeleteAnnotation] = "true"
			s.providerSays(1, infrav1.VMNotFoundReason)
		}, "worker-0"},
		"not ready": {"Random", func(s *scene) {
			for _, i := range []int{0, 2} {
				s.Nodes[i].Status.Conditions = []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}
			}
		}, "worker-1"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			s.mapiSet().Spec.DeletePolicy, s.mapiSet().Spec.Replicas = c.policy, new(int32(2))
			c.change(s)
			NewWithT(t).Expect(namesOf(Victims(s.take()))).To(Equal([]string{c.want}))
		})
	}
}

func TestAScaleUpTakesNothing(t *testing.T) {
	s := newScene()
	s.mapiSet().Spec.Replicas = new(int32(7))
	NewWithT(t).Expect(Victims(s.take())).To(BeEmpty())
}

func TestTheMarksStayWhileCoreScalesDown(t *testing.T) {
	s := newScene()
	s.only(2)
	s.mapiSet().Spec.DeletePolicy, s.set().Generation = "Oldest", 2
	NewWithT(t).Expect(namesOf(Victims(s.take()))).To(Equal([]string{"worker-0"}))
}

func TestAnUnaskedSurplusTakesTheNewestNode(t *testing.T) {
	g, s := NewWithT(t), newScene()
	s.only(2)
	s.releasing()
	// The first machine has been restored, so it looks the newest, and it is marked for a later scale-down.
	s.twin(0).CreationTimestamp, s.twin(0).Annotations[names.MAPIDeleteAnnotation] = metav1.NewTime(s.Now), "true"
	s.mapiSet().Spec.DeletePolicy = "Oldest"
	g.Expect(namesOf(SurplusToDelete(s.take()))).To(Equal([]string{"worker-2"}))
	g.Expect(Victims(s.take())).To(BeEmpty())

	s.mapiSet().Spec.Replicas = new(int32(1))
	g.Expect(namesOf(SurplusToDelete(s.take()))).To(Equal([]string{"worker-2"}))
	g.Expect(namesOf(Victims(s.take()))).To(Equal([]string{"worker-0"}))
}

func TestTwinsGoFirstOnlyInAPlainScaleDown(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*scene)
		want   []string
	}{
		"by one":                     {func(*scene) {}, []string{"worker-0"}},
		"to zero":                    {func(s *scene) { s.mapiSet().Spec.Replicas = new(int32(0)) }, []string{"worker-0", "worker-1", "worker-2"}},
		"passed on already":          {func(s *scene) { s.only(2); s.set().Generation++ }, nil},
		"on the MachineDeployment":   {func(s *scene) { s.mapiSet().Spec.Replicas, s.deployment().Spec.Replicas = new(int32(3)), new(int32(2)) }, nil},
		"on both sides at once":      {func(s *scene) { s.deployment().Spec.Replicas = new(int32(4)) }, nil},
		"a paused MachineDeployment": {func(s *scene) { pause(s.deployment()) }, nil},
		"while core is scaling":      {func(s *scene) { s.set().Generation++ }, nil},
		"a paused set":               {func(s *scene) { pause(s.set()) }, nil},
		"a paused Cluster":           {func(s *scene) { s.Cluster.Spec.Paused = new(true) }, nil},
		"a Cluster being deleted":    {func(s *scene) { deleted(s.Cluster) }, nil},
		"during a restore":           {(*scene).justRestored, nil},
		"during a handover":          {(*scene).releasing, nil},
		"with an unasked surplus":    {func(s *scene) { s.only(2); s.mapiSet().Spec.Replicas = new(int32(0)) }, nil},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			s.mapiSet().Spec.DeletePolicy, s.mapiSet().Spec.Replicas = "Oldest", new(int32(2))
			c.change(s)
			NewWithT(t).Expect(namesOf(ScaledAway(s.take()))).To(Equal(c.want))
		})
	}
}
