package authority

import (
	"cmp"
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/cause"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/setsync"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/write"
)

// StopClusterAPI pauses the MachineDeployment and its sets, so that they create and delete nothing.
func StopClusterAPI(ctx context.Context, s *scope.Scope) error {
	if err := s.NeedLive(); err != nil {
		return err
	}
	var obstacles []string
	for _, o := range setsAndDeployment(s) {
		if err := s.Pause(ctx, o); err != nil {
			return err
		}
		// Core does nothing more about one that is left only for someone else's finalizer.
		if !decide.PauseAcknowledged(o) && !marks.Deleting(o) {
			obstacles = append(obstacles, write.Describe(o)+" has not paused yet")
		}
	}
	return outcome.WaitForEach(outcome.Pause, obstacles)
}

type pausable interface {
	client.Object
	conditions.Getter
}

func setsAndDeployment(s *scope.Scope) (all []pausable) {
	if s.Deployment != nil {
		all = append(all, s.Deployment)
	}
	for _, set := range s.Sets {
		all = append(all, set)
	}
	return all
}

// BuildSet makes the one Cluster API MachineSet, paused, such that core takes
// it for the MachineDeployment's current one and rolls nothing out.
func BuildSet(ctx context.Context, s *scope.Scope) error {
	if set := s.CAPISet(); set != nil && marks.Deleting(set) {
		if err := discardSet(ctx, s, set, cause.Rebuild); err != nil {
			return err
		}
		return outcome.WaitFor(outcome.Deleting, "Cluster API MachineSet %s is being deleted, and will be made again", set.Name)
	}
	if err := setsync.WriteTemplates(ctx, s); err != nil {
		return err
	}
	set := s.CAPISet()
	if set == nil {
		if other, err := snapshot.Find[clusterv1.MachineSet](ctx, s.API, s.CAPIName()); err != nil || other != nil {
			return cmp.Or(err, outcome.WaitFor(outcome.ClusterAPI, "a Cluster API MachineSet named %s exists, and is not this MachineDeployment's: one of them needs another name", s.CAPIName()))
		}
		set = newSet(s.Snapshot)
		if err := s.Create(ctx, set); err != nil {
			return err
		}
		s.Sets = append(s.Sets, set)
	}
	template := &s.Deployment.Spec.Template
	err := s.Patch(ctx, s.Deployment, func() {
		template.Annotations = labels.Merge(template.Annotations, labels.Set{names.ReleasedSetAnnotation: string(set.UID)})
	})
	if err != nil {
		return err
	}
	return s.Patch(ctx, set, func() {
		adoptSet(set, s.Snapshot)
		delete(set.Annotations, clusterv1.DisableMachineCreateAnnotation)
	})
}

func newSet(s *snapshot.Snapshot) *clusterv1.MachineSet {
	set := &clusterv1.MachineSet{
		ObjectMeta: metav1.ObjectMeta{Name: s.CAPIName(), Finalizers: []string{clusterv1.MachineSetFinalizer}},
		Spec:       clusterv1.MachineSetSpec{ClusterName: s.Deployment.Spec.ClusterName, Replicas: decide.SetReplicas(s), MachineNaming: s.Deployment.Spec.MachineNaming},
	}
	// Core never compares the hash with the template. It only has to be there, and be unique.
	set.Spec.Selector.MatchExpressions = s.Deployment.Spec.Selector.MatchExpressions
	set.Spec.Selector.MatchLabels = labels.Merge(s.Deployment.Spec.Selector.MatchLabels, labels.Set{clusterv1.MachineDeploymentUniqueLabel: names.BridgeMark})
	marks.Set(set, clusterv1.PausedAnnotation, true)
	adoptSet(set, s)
	return set
}

// adoptSet gives a set all that core knows it by as the MachineDeployment's.
func adoptSet(set *clusterv1.MachineSet, s *snapshot.Snapshot) {
	setsync.CopyTemplate(set, s.Deployment)
	set.Labels = labels.Merge(labels.Merge(set.Labels, set.Spec.Selector.MatchLabels), s.Deployment.Spec.Selector.MatchLabels)
	set.Labels[names.HandoverLabel] = s.HandoverName()
	// Core copies this too, but only once the set has had its first chance to make a machine.
	if synced := s.Deployment.Annotations[names.SyncedTemplateAnnotation]; synced != "" {
		marks.Annotate(set, names.SyncedTemplateAnnotation, synced)
	}
	marks.SetController(set, metav1.NewControllerRef(s.Deployment, clusterv1.GroupVersion.WithKind("MachineDeployment")))
}

// DiscardOtherSets removes any second set, now that it is empty.
func DiscardOtherSets(ctx context.Context, s *scope.Scope) error {
	for _, set := range s.Sets {
		if set != s.CAPISet() {
			if err := discardSet(ctx, s, set, cause.SecondSet); err != nil {
				return err
			}
		}
	}
	return nil
}

// DiscardSets leaves only the paused MachineDeployment, which every unmigrated set has.
func DiscardSets(why cause.Cause) scope.Step {
	return func(ctx context.Context, s *scope.Scope) error {
		if s.Deployment != nil {
			if err := s.TakePause(ctx, s.Deployment); err != nil {
				return err
			}
		}
		for _, set := range s.Sets {
			if err := discardSet(ctx, s, set, why); err != nil {
				return err
			}
		}
		return nil
	}
}

// discardSet first takes any Machines out, or the garbage collector would delete them.
func discardSet(ctx context.Context, s *scope.Scope, set *clusterv1.MachineSet, why cause.Cause) error {
	err := scope.WaitForEach(s.Machines, func(m *inventory.Machine) (string, error) {
		if m.CAPI == nil || !metav1.IsControlledBy(m.CAPI, set) {
			return "", nil
		}
		return "", s.Patch(ctx, m.CAPI, func() { marks.SetController(m.CAPI, nil) })
	})
	if err != nil {
		return err
	}
	return s.Discard(ctx, set, why)
}
