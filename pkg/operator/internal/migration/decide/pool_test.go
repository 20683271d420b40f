package decide

import (
	"testing"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/inventory/inventorytest"
	"github.com/capibridge/capibridge/test/sandbox"
)

// newPool is a scene that has been detached, or with withSet one that is about to be. Its template converts.
func newPool(t *testing.T, withSet bool) *scene {
	s := newScene()
	manifest := sandbox.MachineSet("demo", "worker", 3)
	s.mapiSet().Spec.Template = manifest.Spec.Template
	s.Infrastructure.Status.InfrastructureName, s.MachineAPI, s.Platform.Type = "demo", true, configv1.NutanixPlatformType
	pool, err := convert.MachineSet(manifest, convert.Options{})
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	s.Template, s.deployment().Spec = pool.Template, pool.Deployment.Spec
	for i := range s.Infras {
		s.infra(i).Spec, s.capi(i).Spec.ClusterName = *pool.Template.Spec.Template.Spec.DeepCopy(), "demo"
		s.capi(i).Spec.Bootstrap, s.twin(i).Spec.ObjectMeta = pool.Deployment.Spec.Template.Spec.Bootstrap, manifest.Spec.Template.Spec.ObjectMeta
	}
	if !withSet {
		s.Standalone, s.NoTwins, s.Evidence.MAPISet, s.Twins = true, true, nil, nil
	}
	return s
}

func TestCourseOfAPool(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*scene)
		want   Course
	}{
		"steady":                        {func(*scene) {}, FollowPhase},
		"paused, with no set yet":       {func(s *scene) { s.Evidence = &inventory.Evidence{Deployment: s.deployment()}; pause(s.deployment()) }, FollowPhase},
		"deleted":                       {func(s *scene) { deleted(s.deployment()) }, StandAside},
		"deleted as it is released":     {func(s *scene) { deleted(s.deployment()); s.releasing() }, StandAside},
		"its Cluster is deleted":        {func(s *scene) { deleted(s.Cluster) }, StandAside},
		"its MachineDeployment is lost": {func(s *scene) { s.Evidence.Deployment = nil }, StandAside},
		"only its Nodes are left":       {func(s *scene) { s.Evidence = &inventory.Evidence{Nodes: s.Nodes} }, StandAside},
		"nothing is left":               {func(s *scene) { s.Evidence = &inventory.Evidence{} }, Retire},
		"it asks for rollouts": {func(s *scene) {
			s.deployment().Spec.Rollout.Strategy.Type = clusterv1.RollingUpdateMachineDeploymentStrategyType
		}, LeaveToCore},
	} {
		t.Run(name, func(t *testing.T) {
			s := newPool(t, false)
			c.change(s)
			NewWithT(t).Expect(CourseOf(s.take())).To(Equal(c.want))
		})
	}
}

func TestOnlyAnEmptySetAtRestFollowsItsMachineSet(t *testing.T) {
	for name, c := range map[string]struct {
		change func(*scene)
		want   Course
	}{
		"empty":            {func(*scene) {}, FollowSetDeletion},
		"scaled up":        {func(s *scene) { s.deployment().Spec.Replicas = new(int32(1)) }, FollowPhase},
		"restored":         {(*scene).justRestored, FollowPhase},
		"asked to be kept": {func(s *scene) { s.deployment().Annotations[names.MachineSetAnnotation] = "false" }, FollowPhase},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene()
			s.Evidence = inventorytest.Migrated("worker", 0)
			s.Evidence.MAPISet = nil
			c.change(s)
			NewWithT(t).Expect(CourseOf(s.take())).To(Equal(c.want))
		})
	}
}

func TestWhyAPoolCannotBeAttached(t *testing.T) {
	applicant := func(s *scene) *mapiv1beta1.MachineSet {
		s.Applicant = sandbox.MachineSet("demo", "worker", 3)
		return s.Applicant
	}
	for want, change := range map[string]func(*scene){
		"has no Machine API": func(s *scene) { s.MachineAPI = false },
		"on platform None":   func(s *scene) { s.Platform.Type = configv1.NonePlatformType },
		"does not exist":     func(s *scene) { s.Template = nil },
		"imageLookup": func(s *scene) {
			s.Template.Spec.Template.Spec.ImageLookup = &infrav1.NutanixImageLookup{BaseOS: "rhcos"}
		},
		"Machine worker-1":     func(s *scene) { s.capi(1).Annotations[names.NodeLabelsAnnotation] = "tier=gold" },
		"control-plane":        func(s *scene) { applicant(s).Spec.Template.Labels[names.MAPIRoleLabel] = "master" },
		"machine-set is false": func(s *scene) { applicant(s); s.deployment().Annotations[names.MachineSetAnnotation] = "false" },
	} {
		s := newPool(t, false)
		change(s)
		NewWithT(t).Expect(FrontSet(s.take())).Error().To(MatchError(ContainSubstring(want)), want)
	}
}

func TestAPoolsMachineSetHasNoMarkThatWouldGetItPruned(t *testing.T) {
	g, s := NewWithT(t), newPool(t, false)
	s.deployment().Labels["app.kubernetes.io/instance"], s.deployment().Labels["applyset.kubernetes.io/part-of"] = "machines", "machines"
	set, err := FrontSet(s.take())
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(set.Labels).To(Equal(map[string]string{names.MAPIClusterLabel: "demo"}))
}

func TestAPoolsFaultsAreNamed(t *testing.T) {
	g := NewWithT(t)
	g.Expect(Faults(newPool(t, false).take())).To(BeEmpty())
	for want, change := range map[string]func(*scene){
		"spec.clusterName is other": func(s *scene) { s.deployment().Spec.ClusterName = "other" },
		"does not exist":            func(s *scene) { s.Template = nil },
		"spec.rollout.after":        func(s *scene) { s.deployment().Spec.Rollout.After = metav1.NewTime(s.Now) },
		"MachineSet worker does nothing": func(s *scene) {
			s.Applicant, s.Platform.Type = sandbox.MachineSet("demo", "worker", 3), configv1.NonePlatformType
		},
	} {
		s := newPool(t, false)
		change(s)
		g.Expect(Faults(s.take())).To(ConsistOf(ContainSubstring(want)))
	}
}

func TestWhatADetachWouldLoseNeedsForce(t *testing.T) {
	for want, change := range map[string]func(*scene){
		"autoscaled": func(s *scene) { s.mapiSet().Annotations[names.MAPIAutoscalerMaxAnnotation] = "5" },
		"Windows":    func(s *scene) { s.mapiSet().Spec.Template.Labels[names.MAPIOSLabel] = "Windows" },
		"remediates it externally": func(s *scene) {
			s.HealthChecks = []*mapiv1beta1.MachineHealthCheck{{Spec: mapiv1beta1.MachineHealthCheckSpec{RemediationTemplate: &corev1.ObjectReference{}}}}
		},
	} {
		g, s := NewWithT(t), newPool(t, true)
		refusals := func() []string { return DetachRefusals(s.take(), ObstaclesToDetach(s.take())) }
		s.mapiSet().Annotations[names.DetachAnnotation] = "true"
		change(s)
		g.Expect(refusals()).To(ConsistOf(ContainSubstring(want)))
		s.mapiSet().Annotations[names.DetachAnnotation] = names.DetachForce
		g.Expect(DetachAsked(s.take())).To(BeTrue())
		g.Expect(refusals()).To(BeEmpty())
	}
}

func TestAPoolTakesBackAMachineThatVanishedUndrained(t *testing.T) {
	g, s := NewWithT(t), newPool(t, false)
	deleted(s.infra(0))
	s.lose("M")
	g.Expect(s.take().Living()).To(HaveLen(3))
	s.Nodes[0].Spec.Unschedulable = true
	g.Expect(s.take().Living()).To(HaveLen(2))
}
