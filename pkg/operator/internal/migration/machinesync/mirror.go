package machinesync

import (
	"context"
	"maps"
	"slices"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/handover"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
)

// syncMachine copies what admins and their tools write on the twin to the Cluster API Machine, and restores lost labels.
func (p plan) syncMachine(ctx context.Context, s *scope.Scope, m *inventory.Machine) error {
	next, set := m.CAPI.DeepCopy(), s.CAPISet()
	if err := moveDeleteMark(ctx, s, m, next); err != nil {
		return err
	}
	if m.Twin != nil {
		mirror(m.Twin, next, set)
	}
	marks.Label(next, names.HandoverLabel, s.HandoverName())
	if !marks.Deleting(next) {
		if set != nil && metav1.IsControlledBy(next, set) {
			JoinSet(next, set)
		}
		// Core needs the age of a machine that an earlier release adopted, to choose in a scale-down.
		if m.Created().Before(next.CreationTimestamp.Time) && !marks.Has(next, names.CreatedAnnotation) {
			marks.Annotate(next, names.CreatedAnnotation, createdValue(m))
		}
		chosen := p.victims[m] && p.twinsFirst || m.TwinDeleting() && marks.ByBridge(next, names.ChosenAnnotation)
		marks.Set(next, names.ChosenAnnotation, chosen)
		marks.Set(next, clusterv1.DeleteMachineAnnotation, chosen || p.victims[m] || m.TwinMarkedForDeletion())
		marks.Set(next, names.ReplaceAnnotation, decide.Named(s.Snapshot, m))
		// The Machine API's health checks replace a failed machine at once, whatever their timeouts.
		marks.Set(next, clusterv1.RemediateMachineAnnotation, m.Failed())
		if !marks.PausedByBridge(next) && decide.AwaitsAdoption(m) == "" {
			marks.Set(next, clusterv1.MachineSkipRemediationAnnotation, false)
		}
	}
	if err := labelInfra(ctx, s, m); err != nil {
		return err
	}
	apply := func() { m.CAPI.Labels, m.CAPI.Annotations = next.Labels, next.Annotations }
	if maps.Equal(instructions(m.CAPI), instructions(next)) {
		// Only labels, which merge key by key. A stale read must not put ours back after a detach.
		if m.CAPI.Labels[names.HandoverLabel] == "" && !s.Live {
			return outcome.ErrReload
		}
		return s.PatchUnconditionally(ctx, m.CAPI, apply)
	}
	// A stale read must not take away a hook or a mark.
	err := s.Patch(ctx, m.CAPI, apply)
	if marks.Deleting(next) {
		return ignoreLostRace(s, err)
	}
	return err
}

// moveDeleteMark takes to the twin a mark of the Machine API's that came through the plural. In two places, it would outlast its removal from one.
func moveDeleteMark(ctx context.Context, s *scope.Scope, m *inventory.Machine, next *clusterv1.Machine) error {
	if m.Twin == nil || m.Deleting() || !inventory.HasMAPIDeleteMark(next) {
		return nil
	}
	keys := []string{names.MAPIDeleteAnnotation, names.MAPILegacyDeleteAnnotation}
	err := s.Patch(ctx, m.Twin, func() {
		for _, key := range keys {
			if value := next.Annotations[key]; value != "" {
				marks.Annotate(m.Twin, key, value)
			}
		}
	})
	maps.DeleteFunc(next.Annotations, func(key, _ string) bool { return slices.Contains(keys, key) })
	return err
}

func labelInfra(ctx context.Context, s *scope.Scope, m *inventory.Machine) error {
	if m.Infra == nil || marks.Deleting(m.Infra) {
		return nil
	}
	return ignoreLostRace(s, s.Patch(ctx, m.Infra, func() {
		m.Infra.Labels = labels.Merge(m.Infra.Labels, labels.Set{names.HandoverLabel: s.HandoverName(), clusterv1.ClusterNameLabel: m.CAPI.Spec.ClusterName})
	}))
}

// instructions are a Machine's annotations, less the bridge's own list of what it mirrored.
func instructions(m *clusterv1.Machine) map[string]string {
	all := maps.Clone(m.Annotations)
	delete(all, names.MirroredAnnotation)
	return all
}

// mirror copies a twin's hooks, drain exclusion and labels. The labels are for
// health checks to select by. It lists what it copied on the Machine, so that
// it can take away its own and no others.
func mirror(twin *mapiv1beta1.Machine, m *clusterv1.Machine, set *clusterv1.MachineSet) {
	var fromSet clusterv1.ObjectMeta
	if set != nil {
		fromSet = set.Spec.Template.ObjectMeta
	}
	copied := map[string]string{}
	for key, value := range twin.Labels {
		if _, has := fromSet.Labels[key]; !has && key != names.HandoverLabel {
			copied[handover.MirroredLabel(key)] = value
		}
	}
	excluded, asked := marks.ByAdmin(twin, names.MAPIExcludeDrainAnnotation), twin.Spec.LifecycleHooks
	if excluded {
		// The Machine API skips these with the drain, and core would wait for them.
		asked.PreDrain = nil
	}
	hooks := convert.HookAnnotations(asked)

	oldLabels, oldHooks := decide.MirroredKeys(m)
	for _, key := range oldLabels {
		delete(m.Labels, key)
	}
	for _, key := range oldHooks {
		// One that has moved from the twin to the template stays.
		if _, moved := fromSet.Annotations[key]; !moved || marks.Deleting(m) {
			delete(m.Annotations, key)
		}
	}
	m.Labels, m.Annotations = labels.Merge(m.Labels, copied), labels.Merge(m.Annotations, hooks)
	m.Annotations[names.MirroredAnnotation] = strings.Join(slices.Concat(slices.Sorted(maps.Keys(copied)), slices.Sorted(maps.Keys(hooks))), ",")
	marks.Set(m, clusterv1.ExcludeNodeDrainingAnnotation, excluded)
}
