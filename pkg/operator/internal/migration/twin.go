package migration

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	capilabels "sigs.k8s.io/cluster-api/util/labels"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/vmspec"
)

// syncTwins keeps both sides of each machine that Cluster API controls in step, in every fenced phase.
func (w *world) syncTwins(ctx context.Context) error {
	victims := w.victims()
	w.short = w.lacksMachines()
	// Missing twins come first: machine-approver refuses a certificate request that is much older than its Machine.
	queue := slices.Concat(
		slices.DeleteFunc(slices.Clone(w.pairs), func(p *pair) bool { return p.twin != nil }),
		slices.DeleteFunc(slices.Clone(w.pairs), func(p *pair) bool { return p.twin == nil }))
	problems, err := each(queue, func(p *pair) (string, error) {
		err := w.syncTwin(ctx, p, slices.Contains(victims, p.name))
		// One machine that the API server turns down must not stop its set from scaling.
		if apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || isUnconvertible(err) {
			return fmt.Sprintf("Machine %s: %v", p.name, err), nil
		}
		return "", err
	})
	w.twinProblems = problems
	w.pairs = slices.DeleteFunc(w.pairs, func(p *pair) bool { return p.twin == nil && p.machine == nil })
	return err
}

func (w *world) syncTwin(ctx context.Context, p *pair, victim bool) error {
	switch {
	case p.onMachineAPI():
		if deleting(p.twin) || !untouched(p.twin) && unsettled(p.twin) != "" {
			return w.leaveToMachineAPI(ctx, p)
		}
		return nil
	case !p.onClusterAPI():
		return nil
	case p.machine == nil:
		return w.outliveMachine(ctx, p)
	case p.twin != nil && deleting(p.twin) && w.orphaned(p.twin):
		// The garbage collector deleted it with its set. Nobody asked for the VM to go.
		return w.dropTwin(ctx, p)
	case p.twin == nil && !deleting(p.machine):
		if err := w.createTwin(ctx, p); err != nil {
			return err
		}
	}
	if err := w.syncMachine(ctx, p, victim); err != nil {
		return err
	}
	if p.twin != nil {
		err := w.syncTwinSpec(ctx, p)
		// A twin that is about to follow its Machine gets its status afterwards.
		if err == nil && (deleting(p.twin) || !deleting(p.machine)) {
			err = w.syncTwinStatus(ctx, p)
		}
		if err := w.catchUpLater(err); err != nil {
			return err
		}
	}
	return w.catchUpLater(w.syncDeletion(ctx, p))
}

// catchUpLater lets a pass go on when upkeep lost a race, whose winner's event
// will bring another. Otherwise a set with many busy machines might never scale.
func (w *world) catchUpLater(err error) error {
	if stale(err) && w.handover.Spec.Phase == bridgev1.PhaseClusterAPI && !w.detachAsked() {
		return nil
	}
	return err
}

func (w *world) orphaned(twin *mapiv1beta1.Machine) bool {
	owner := metav1.GetControllerOf(twin)
	return w.hasSet() && owner != nil && (w.set == nil || deleting(w.set) || owner.UID != w.set.UID)
}

// unconvertibleError is a Cluster API Machine that has no Machine API form.
type unconvertibleError struct{ error }

func isUnconvertible(err error) bool {
	_, ok := errors.AsType[unconvertibleError](err)
	return ok
}

// createTwin gives a Machine that Cluster API has made the twin that the Machine API would have.
func (w *world) createTwin(ctx context.Context, p *pair) error {
	if w.set == nil || deleting(w.set) || p.infra == nil {
		return nil
	}
	template, err := w.template()
	if err != nil {
		return err
	}
	twin := &mapiv1beta1.Machine{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: names.MachineNamespace, Name: p.name, Finalizers: []string{names.Finalizer},
			Labels: maps.Clone(template.Labels), Annotations: maps.Clone(template.Annotations),
		},
		Spec: *template.Spec.DeepCopy(),
	}
	// One that was pasted into the template is another machine's.
	twin.Spec.ProviderID = nil
	setController(twin, w.setRef())
	w.setTwinAuthority(twin, toClusterAPI)
	// The template may have been edited since core read it.
	if !w.describes(twin, p) {
		back, err := convert.ToMachine(&convert.Pair{Machine: p.machine, NutanixMachine: p.infra}, w.options())
		if err != nil {
			return unconvertibleError{err}
		}
		twin.Spec.ProviderSpec = back.Spec.ProviderSpec
	}
	fillTwinSpec(twin, p)
	if err := w.client.Create(ctx, twin); apierrors.IsAlreadyExists(err) && !w.live {
		return errReload
	} else if err != nil {
		return err
	}
	p.twin = twin
	return nil
}

// describes says whether a twin's providerSpec is that of the pair's VM.
func (w *world) describes(twin *mapiv1beta1.Machine, p *pair) bool {
	converted, err := convert.Machine(twin, w.options())
	return err == nil && vmspec.Same(converted.NutanixMachine.Spec, p.infra.Spec) && converted.Machine.Spec.FailureDomain == p.machine.Spec.FailureDomain
}

// syncMachine copies what admins and their tools write on the twin to the Cluster API Machine.
func (w *world) syncMachine(ctx context.Context, p *pair, victim bool) error {
	next := p.machine.DeepCopy()
	if p.twin != nil {
		w.mirrorTwin(p.twin, next)
	}
	if !deleting(next) {
		mark(next, clusterv1.DeleteMachineAnnotation, victim || p.twin != nil && marked(p.twin))
	}
	if maps.Equal(p.machine.Labels, next.Labels) && maps.Equal(p.machine.Annotations, next.Annotations) {
		return nil
	}
	apply := func() { p.machine.Labels, p.machine.Annotations = next.Labels, next.Annotations }
	if maps.Equal(instructions(p.machine), instructions(next)) {
		// Only labels, which merge key by key.
		return w.merge(ctx, p.machine, apply)
	}
	// A stale read must not take away a hook or a mark.
	err := w.patch(ctx, p.machine, apply)
	if deleting(next) {
		return w.catchUpLater(err)
	}
	return err
}

// instructions are a Machine's annotations, less the bridge's own list of what it mirrored.
func instructions(m *clusterv1.Machine) map[string]string {
	annotations := maps.Clone(m.Annotations)
	delete(annotations, names.MirroredAnnotation)
	return annotations
}

// mirrorTwin copies a twin's hooks, drain exclusion and labels. The labels are
// for health checks to select by. It lists what it copied on the Machine, so
// that it can take away its own and no others.
func (w *world) mirrorTwin(twin *mapiv1beta1.Machine, m *clusterv1.Machine) {
	labels := maps.Clone(twin.Labels)
	maps.DeleteFunc(labels, func(key, _ string) bool { return !mirrorable(key) })
	if set := w.capiSet(); set != nil {
		maps.DeleteFunc(labels, func(key, _ string) bool { _, ok := set.Spec.Template.Labels[key]; return ok })
	}
	hooks := convert.HookAnnotations(twin.Spec.LifecycleHooks)

	oldLabels, oldHooks := mirroredKeys(m)
	for _, key := range oldLabels {
		delete(m.Labels, key)
	}
	for _, key := range oldHooks {
		delete(m.Annotations, key)
	}
	for key, value := range labels {
		setLabel(m, key, value)
	}
	for key, value := range hooks {
		setAnnotation(m, key, value)
	}
	setAnnotation(m, names.MirroredAnnotation, strings.Join(slices.Concat(slices.Sorted(maps.Keys(labels)), slices.Sorted(maps.Keys(hooks))), ","))
	mark(m, clusterv1.ExcludeNodeDrainingAnnotation, byAdmin(twin, names.MAPIExcludeDrainAnnotation))
}

func mirroredKeys(m *clusterv1.Machine) (labels, hooks []string) {
	for key := range strings.SplitSeq(m.Annotations[names.MirroredAnnotation], ",") {
		if isHook(key) {
			hooks = append(hooks, key)
		} else {
			labels = append(labels, key)
		}
	}
	return labels, hooks
}

// mirrorable leaves out the labels that core would put on the Node, and those that mean something to core or to us.
func mirrorable(key string) bool {
	return len(capilabels.GetManagedLabels(map[string]string{key: ""})) == 0 &&
		!strings.Contains(key, "cluster.x-k8s.io/") && key != clusterv1.MachineDeploymentUniqueLabel && key != names.HandoverLabel
}

func (w *world) syncTwinSpec(ctx context.Context, p *pair) error {
	return w.upkeep(ctx, p.twin, func() {
		fillTwinSpec(p.twin, p)
		if w.set != nil && !deleting(w.set) && !deleting(p.twin) {
			setController(p.twin, w.setRef())
		}
	})
}

// fillTwinSpec writes what the Machine API's own actuator would, outside status.
func fillTwinSpec(twin *mapiv1beta1.Machine, p *pair) {
	// The Machine API drains any Machine that is being deleted, fenced or not.
	mark(twin, names.MAPIExcludeDrainAnnotation, true)
	if p.infra == nil {
		return
	}
	if id := p.confirmedID(); id != "" && !strings.EqualFold(id, providerID(twin)) {
		twin.Spec.ProviderID = ptr.To(id)
	}
	status := p.infra.Status
	for key, value := range map[string]string{
		names.MAPIRegionLabel: status.Region, names.MAPIZoneLabel: status.Zone, names.MAPIInstanceTypeLabel: status.InstanceType,
	} {
		if value != "" && len(validation.IsValidLabelValue(value)) == 0 {
			setLabel(twin, key, value)
		}
	}
	for key, value := range map[string]string{
		names.MAPIInstanceStateAnnotation: status.InstanceState, names.MAPIPowerStateAnnotation: status.PowerState,
	} {
		if value != "" {
			setAnnotation(twin, key, value)
		}
	}
}
