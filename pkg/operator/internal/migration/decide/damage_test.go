package decide

import (
	"strings"
	"testing"

	. "github.com/onsi/gomega"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/inventory/inventorytest"
)

func TestDamage(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*scene)
		want   string
	}{
		"intact":                      {func(*scene) {}, ""},
		"no twin":                     {func(s *scene) { s.lose("T") }, ""},
		"no MachineSet in front":      {func(s *scene) { s.Evidence.MAPISet = nil }, ""},
		"a deletion":                  {func(s *scene) { deleted(s.capi(0)); s.lose("I") }, ""},
		"only a Node, while it runs":  {func(s *scene) { s.lose("TMI") }, ""},
		"only a Node, in a restore":   {func(s *scene) { s.lose("TMI"); s.releasing(); s.justRestored() }, ""},
		"only a Node, and not needed": {func(s *scene) { s.lose("TMI"); s.releasing(); s.only(2) }, ""},
		"only a Node":                 {func(s *scene) { s.lose("TMI"); s.releasing() }, "only Node worker-0 is left"},
		"no Machine":                  {func(s *scene) { s.lose("M") }, "worker-0 has no Cluster API Machine"},
		"no NutanixMachine":           {func(s *scene) { s.lose("I") }, "worker-0 has no NutanixMachine"},
		"NutanixMachine deleted":      {func(s *scene) { deleted(s.infra(0)) }, "worker-0 has no NutanixMachine"},
		"no owner":                    {func(s *scene) { s.capi(1).OwnerReferences = nil }, "worker-1 is not in its"},
		"left paused":                 {func(s *scene) { pause(s.capi(1)) }, "worker-1 is still paused"},
		"no deployment":               {func(s *scene) { s.Evidence.Deployment = nil }, "MachineDeployment is missing"},
		"a restored set":              {func(s *scene) { s.set().UID = "new" }, "not the one"},
		"a relabelled set":            {func(s *scene) { s.set().Labels = nil }, "lost a label"},
		"a second set that stays": {func(s *scene) {
			s.Sets = append(s.Sets, *s.set().DeepCopy())
			s.Sets[1].Name, s.Sets[1].Finalizers = "worker-x", []string{"example.com/backup"}
		}, "worker-x, has to go, and has the finalizers [example.com/backup]"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			c.change(s)
			if got := Damage(s.take()); !strings.Contains(got, c.want) || c.want == "" && got != "" {
				t.Errorf("got %q, want %q", got, c.want)
			}
		})
	}
}

func TestCourse(t *testing.T) {
	nothing := func(s *scene) { s.Evidence = &inventory.Evidence{} }
	for name, c := range map[string]struct {
		change func(*scene)
		want   Course
	}{
		"steady":                       {func(*scene) {}, FollowPhase},
		"no MachineSet in front":       {func(s *scene) { s.Evidence.MAPISet = nil }, FollowPhase},
		"nothing to roll back to":      {func(s *scene) { s.Evidence.MAPISet, s.Handover.Spec.Phase = nil, bridgev1.PhaseReturning }, AwaitSubject},
		"only the Handover is back":    {nothing, AwaitSubject},
		"a set that never was":         {func(s *scene) { nothing(s); s.Handover.Spec.Template = "" }, Retire},
		"an unmigrated set is deleted": {func(s *scene) { nothing(s); s.Handover.Spec.Phase = bridgev1.PhaseMachineAPI }, Retire},
		"deployment deleted":           {func(s *scene) { deleted(s.deployment()) }, TearDown},
		"deleted as it is released":    {func(s *scene) { deleted(s.deployment()); s.releasing() }, EscapeCascade},
		"only a preview is left": {func(s *scene) {
			s.Evidence, s.Handover.Spec.Phase = &inventory.Evidence{Deployment: s.deployment()}, bridgev1.PhaseFencing
			pause(s.deployment())
		}, AwaitSubject},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			c.change(s)
			NewWithT(t).Expect(CourseOf(s.take())).To(Equal(c.want))
		})
	}
}

func TestUnreturnable(t *testing.T) {
	for want, change := range map[string]func(*scene){
		"is being deleted": func(s *scene) { deleted(s.capi(0)) },
		"has no twin":      func(s *scene) { s.lose("T") },
		"has failed":       func(s *scene) { s.providerSays(0, infrav1.VMNotFoundReason) },
		"has no VM":        func(s *scene) { inventorytest.Unprovision(s.Evidence, 0) },
		"has the hook":     func(s *scene) { s.capi(0).Annotations[clusterv1.PreDrainDeleteHookAnnotationPrefix+"/backup"] = "" },
		"no longer match":  func(s *scene) { s.twin(0).Labels = nil },
	} {
		g, scene := NewWithT(t), newScene()
		change(scene)
		s := scene.take()
		g.Expect(Unreturnable(s, s.Machines[0])).To(ContainSubstring(want))
		g.Expect(Unreturnable(s, s.Machines[1])).To(BeEmpty())
	}
}
