package migration

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/labels/format"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
)

// stopClusterAPI pauses the MachineDeployment and its sets, so that they create and delete nothing.
func (w *world) stopClusterAPI(ctx context.Context) error {
	if !w.live {
		return errReload
	}
	if w.deployment == nil {
		return nil
	}
	if err := w.pause(ctx, w.deployment); err != nil {
		return err
	}
	var obstacles []string
	if !stopped(w.deployment) {
		obstacles = append(obstacles, fmt.Sprintf("MachineDeployment %s has not paused yet", w.deployment.Name))
	}
	for _, set := range w.capiSets {
		if err := w.pause(ctx, set); err != nil {
			return err
		}
		if !stopped(set) {
			obstacles = append(obstacles, fmt.Sprintf("Cluster API MachineSet %s has not paused yet", set.Name))
		}
	}
	return waitForEach(reasonPause, obstacles)
}

// buildSet makes the one Cluster API MachineSet, paused, such that core takes
// it for the MachineDeployment's current one and rolls nothing out.
func (w *world) buildSet(ctx context.Context) error {
	if !w.hasSet() {
		return nil
	}
	if set := w.capiSet(); set != nil && deleting(set) {
		if err := w.disown(ctx, set); err != nil {
			return err
		}
		if err := w.dropSet(ctx, set); err != nil {
			return err
		}
		return waitFor(reasonDeleting, "Cluster API MachineSet %s is being deleted, and will be made again", set.Name)
	}
	if err := w.writeTemplates(ctx); err != nil {
		return err
	}
	set := w.capiSet()
	if set == nil {
		set = w.newSet()
		if err := w.create(ctx, set); err != nil {
			return err
		}
		w.capiSets = append(w.capiSets, set)
	}
	template := &w.deployment.Spec.Template
	err := w.patch(ctx, w.deployment, func() {
		controllerutil.AddFinalizer(w.deployment, names.Finalizer)
		template.Annotations = with(template.Annotations, names.ReleasedSetAnnotation, string(set.UID))
	})
	if err != nil {
		return err
	}
	return w.patch(ctx, set, func() {
		copyTemplate(set, w.deployment)
		setController(set, controllerRef(w.deployment, "MachineDeployment"))
		delete(set.Annotations, clusterv1.DisableMachineCreateAnnotation)
	})
}

// disown takes the Machines out of a set that is about to go, or the garbage collector would delete them.
func (w *world) disown(ctx context.Context, set *clusterv1.MachineSet) error {
	return waitForPairs(w.pairs, func(p *pair) (string, error) {
		if p.machine == nil || !metav1.IsControlledBy(p.machine, set) {
			return "", nil
		}
		return "", w.patch(ctx, p.machine, func() { setController(p.machine, nil) })
	})
}

func (w *world) newSet() *clusterv1.MachineSet {
	// Core never compares the hash with the template. It only has to be there, and be unique.
	selector := with(maps.Clone(w.deployment.Spec.Selector.MatchLabels), clusterv1.MachineDeploymentUniqueLabel, names.BridgeMark)
	set := &clusterv1.MachineSet{
		ObjectMeta: metav1.ObjectMeta{
			Name:        w.capiName(),
			Labels:      maps.Clone(selector),
			Annotations: map[string]string{clusterv1.PausedAnnotation: names.BridgeMark},
			Finalizers:  []string{clusterv1.MachineSetFinalizer},
		},
		Spec: clusterv1.MachineSetSpec{
			ClusterName: w.deployment.Spec.ClusterName,
			Replicas:    w.deployment.Spec.Replicas,
			Selector:    metav1.LabelSelector{MatchLabels: selector},
		},
	}
	copyTemplate(set, w.deployment)
	setController(set, controllerRef(w.deployment, "MachineDeployment"))
	return set
}

// adoptMachines gives every machine a paused Cluster API Machine in the set, and then the authority.
func (w *world) adoptMachines(ctx context.Context) error {
	due := w.dueByAge()
	err := waitForPairs(due, func(p *pair) (string, error) { return w.adopt(ctx, p) })
	if err == nil && len(due) < len(w.pairs) {
		return &waiting{reason: reasonMachines, message: "adopting the machines in order of age, one a second", after: 250 * time.Millisecond}
	}
	return err
}

// dueByAge returns the pairs that may be adopted now. When the MachineDeployment
// itself is scaled down, core goes by the age of its own Machines, to the
// second. So where age matters they are made in the original order, in
// different seconds.
func (w *world) dueByAge() []*pair {
	if w.set == nil || !slices.Contains([]mapiv1beta1.MachineSetDeletePolicy{
		mapiv1beta1.OldestMachineSetDeletePolicy, mapiv1beta1.NewestMachineSetDeletePolicy,
	}, mapiv1beta1.MachineSetDeletePolicy(w.set.Spec.DeletePolicy)) {
		return w.pairs
	}
	next := slices.IndexFunc(w.pairs, func(p *pair) bool { return p.machine == nil && !p.deleting() })
	if next < 0 {
		return w.pairs
	}
	born := w.pairs[next].created()
	for _, p := range w.pairs[:next] {
		if p.machine != nil && p.created().Before(born) && time.Since(p.machine.CreationTimestamp.Time) < time.Second {
			return w.pairs[:next]
		}
	}
	for next < len(w.pairs) && !w.pairs[next].created().After(born) {
		next++
	}
	return w.pairs[:next]
}

func (w *world) adopt(ctx context.Context, p *pair) (obstacle string, err error) {
	if p.onClusterAPI() {
		if p.infraDeletedInWaiting() {
			return fmt.Sprintf("NutanixMachine %s is being deleted, and will be made again", p.infra.Name), w.discard(ctx, p.infra, infrav1.NutanixMachineFinalizer)
		}
		if p.twin == nil || p.deleting() || p.machine != nil && (p.infra != nil || !held(p.machine)) {
			return w.moveToSet(ctx, p)
		}
		// Its Cluster API objects were lost, and its Node lives on.
		converted, err := convert.Machine(p.twin, w.options())
		if err != nil {
			return "", err
		}
		return "", w.build(ctx, p, converted)
	}
	if p.twin == nil {
		return "", w.discardMachine(ctx, p)
	}
	converted, obstacle := w.convertMachine(p.twin)
	if obstacle != "" {
		return obstacle, w.leaveToMachineAPI(ctx, p)
	}
	if p.machine != nil && (deleting(p.machine) || p.machine.Spec.ProviderID != providerID(p.twin)) || p.infra != nil && deleting(p.infra) {
		return fmt.Sprintf("Machine %s of an earlier handover is being removed", p.name), w.discardMachine(ctx, p)
	}
	if err := w.build(ctx, p, converted); err != nil {
		return "", err
	}
	if err := w.steerTwin(ctx, p.twin, toMigrating); err != nil {
		return "", err
	}
	if !w.acknowledged(p.twin.Status.Conditions) {
		return fmt.Sprintf("the Machine API has not paused Machine %s yet", p.name), nil
	}
	// The commit. It fails if the twin has changed since it was found settled.
	err = w.patch(ctx, p.twin, func() {
		controllerutil.RemoveFinalizer(p.twin, mapiv1beta1.MachineFinalizer)
		controllerutil.AddFinalizer(p.twin, names.Finalizer)
		mark(p.twin, names.MAPIExcludeDrainAnnotation, true)
		w.setTwinAuthority(p.twin, toClusterAPI)
	})
	if err != nil {
		return "", err
	}
	return w.moveToSet(ctx, p)
}

// build creates whichever of the Machine and NutanixMachine is missing, paused.
// Both start with their finalizers, so a deletion cannot outrun their controllers.
func (w *world) build(ctx context.Context, p *pair, converted *convert.Pair) error {
	if p.machine == nil {
		m := converted.Machine
		m.Finalizers = []string{clusterv1.MachineFinalizer}
		// The twin's hooks, marks and labels are mirrored, so that they can be taken away again.
		m.Annotations = map[string]string{
			clusterv1.PausedAnnotation: names.BridgeMark,
			// A health check would take a Machine that waited long, with no Node linked yet, for a failed one.
			clusterv1.MachineSkipRemediationAnnotation: names.BridgeMark,
		}
		if m.Name != p.name {
			m.Annotations[names.TwinAnnotation] = p.name
		}
		w.joinSet(m)
		w.mirrorTwin(p.twin, m)
		if err := w.create(ctx, m); err != nil {
			return err
		}
		p.machine = m
	}
	if p.infra == nil {
		infra := converted.NutanixMachine
		infra.Name = p.machine.Spec.InfrastructureRef.Name
		infra.Finalizers = []string{infrav1.NutanixMachineFinalizer}
		setAnnotation(infra, clusterv1.PausedAnnotation, names.BridgeMark)
		setController(infra, controllerRef(p.machine, "Machine"))
		if err := w.create(ctx, infra); err != nil {
			return err
		}
		p.infra = infra
	}
	return nil
}

func (w *world) joinSet(m *clusterv1.Machine) {
	set := w.capiSet()
	if set == nil {
		return
	}
	setLabel(m, clusterv1.MachineSetNameLabel, format.MustFormatValue(set.Name))
	maps.Copy(m.Labels, set.Spec.Template.Labels)
	setController(m, controllerRef(set, "MachineSet"))
}

// moveToSet takes in a Machine of a second or a restored set. It is paused in
// the same write, so that its release later proves that core has seen the move.
func (w *world) moveToSet(ctx context.Context, p *pair) (obstacle string, err error) {
	if p.machine == nil || !w.misplaced(p.machine) {
		return "", nil
	}
	switch {
	case p.infra != nil && owningSet(p.infra) != "":
		return fmt.Sprintf("Machine %s has not claimed its NutanixMachine yet", p.name), nil
	case p.deleting():
		return "", w.leaveSet(ctx, p)
	case p.twin == nil:
		return fmt.Sprintf("Machine %s has no twin yet", p.name), nil
	}
	return "", w.patch(ctx, p.machine, func() {
		w.joinSet(p.machine)
		mark(p.machine, clusterv1.PausedAnnotation, true)
	})
}

// misplaced says whether a Machine is anywhere but in the one set. One that is being deleted may be in none.
func (w *world) misplaced(m *clusterv1.Machine) bool {
	set := w.capiSet()
	return set != nil && !metav1.IsControlledBy(m, set) && (!deleting(m) || owningSet(m) != "")
}

// dropOtherSets removes the sets that core made after an edit of the MachineDeployment, now that they are empty.
func (w *world) dropOtherSets(ctx context.Context) error {
	for _, set := range w.capiSets {
		if set != w.capiSet() {
			if err := w.dropSet(ctx, set); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *world) dropSet(ctx context.Context, set *clusterv1.MachineSet) error {
	return w.discard(ctx, set, clusterv1.MachineSetFinalizer)
}
