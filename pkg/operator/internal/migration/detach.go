package migration

import (
	"context"
	"fmt"
	"maps"
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
)

func (w *world) detachAsked() bool {
	front := w.front()
	return front != nil && front.GetAnnotations()[names.DetachAnnotation] == "true" && w.handover.Spec.Phase == bridgev1.PhaseClusterAPI
}

// startDetach begins a requested detach, which cannot be undone, if it would touch no Node.
func (w *world) startDetach(ctx context.Context) error {
	if !w.detachAsked() {
		return nil
	}
	var refusals, pending []string
	if _, _, err := w.standalone(); err != nil {
		refusals = append(refusals, err.Error())
	}
	for _, p := range w.pairs {
		switch {
		case p.deleting() || !p.onClusterAPI() || p.twin == nil || p.twin.Status.NodeRef == nil:
			pending = append(pending, fmt.Sprintf("Machine %s is still joining or leaving", p.name))
		case w.set != nil && !carries(p.twin.Spec, w.set.Spec.Template.Spec):
			refusals = append(refusals, fmt.Sprintf(
				"Machine %s lacks Node labels, annotations, taints or hooks of the template, which Cluster API would push to it: add them to it, or replace it", p.name))
		}
	}
	if len(refusals) > 0 {
		return waitForEach(bridgev1.BlockedReason, refusals)
	}
	if len(pending) > 0 {
		return waitForEach(reasonMachines, pending)
	}
	return w.enter(ctx, bridgev1.PhaseDetaching)
}

// carries says whether a Machine already has all that a template would push to it.
func carries(machine, template mapiv1beta1.MachineSpec) bool {
	within := func(some, all map[string]string) bool {
		merged := map[string]string{}
		maps.Copy(merged, all)
		maps.Copy(merged, some)
		return maps.Equal(merged, all)
	}
	return within(template.Labels, machine.Labels) && within(template.Annotations, machine.Annotations) &&
		within(convert.HookAnnotations(template.LifecycleHooks), convert.HookAnnotations(machine.LifecycleHooks)) &&
		!slices.ContainsFunc(template.Taints, func(want corev1.Taint) bool {
			return !slices.ContainsFunc(machine.Taints, func(have corev1.Taint) bool { return have.MatchTaint(&want) && have.Value == want.Value })
		})
}

// standalone converts the subject to the form that needs no twin: a MachineDeployment, or a Machine.
func (w *world) standalone() (*clusterv1.MachineDeployment, *clusterv1.Machine, error) {
	options := w.options()
	options.Form = convert.Standalone
	if w.set != nil {
		converted, err := convert.MachineSet(w.set, options)
		if err != nil {
			return nil, nil, err
		}
		return converted.Deployment, nil, nil
	}
	twin := w.lone().DeepCopy()
	dropMark(twin, names.MAPIExcludeDrainAnnotation)
	converted, err := convert.Machine(twin, options)
	if err != nil {
		return nil, nil, err
	}
	return nil, converted.Machine, nil
}

// standAlone moves what rode on the Machine API objects into Cluster API's own
// fields. Core changes all of these in place.
func (w *world) standAlone(ctx context.Context) error {
	if !w.live {
		return errReload
	}
	if front := w.front(); front == nil || deleting(front) {
		return nil
	}
	deployment, machine, err := w.standalone()
	if err != nil {
		return err
	}
	if m := w.loneMachine(); m != nil {
		return w.patch(ctx, m, func() {
			m.Labels, m.Annotations = overlay(m.Labels, machine.Labels), overlay(m.Annotations, machine.Annotations)
			m.Spec.Taints = machine.Spec.Taints
		})
	}
	if w.deployment == nil {
		return nil
	}
	if err := w.syncReplicas(ctx); err != nil {
		return err
	}
	return w.patch(ctx, w.deployment, func() {
		to, from := &w.deployment.Spec.Template, deployment.Spec.Template
		to.Labels, to.Annotations = overlay(to.Labels, from.Labels), overlay(to.Annotations, from.Annotations)
		if len(from.Spec.Taints) > 0 {
			to.Spec.Taints = from.Spec.Taints
		}
		w.deployment.Labels = overlay(w.deployment.Labels, deployment.Labels)
		w.deployment.Annotations = overlay(w.deployment.Annotations, deployment.Annotations)
	})
}

func (w *world) loneMachine() *clusterv1.Machine {
	if w.lone() == nil {
		return nil
	}
	return w.pairs[0].machine
}

func overlay(base, top map[string]string) map[string]string {
	for key, value := range top {
		base = with(base, key, value)
	}
	return base
}

// dropFront deletes the Machine API objects. No twin has the Machine API's
// finalizer, and each is excluded from its drain, so nothing else happens.
func (w *world) dropFront(ctx context.Context) error {
	if w.set != nil {
		if err := w.remove(ctx, w.set); err != nil {
			return err
		}
	}
	err := waitForPairs(w.pairs, func(p *pair) (string, error) {
		if p.twin == nil || !p.onClusterAPI() {
			return "", nil
		}
		return "", w.dropTwin(ctx, p)
	})
	if err == nil && w.set != nil {
		// The fence has to outlast the set.
		return &waiting{reason: reasonDeleting, message: fmt.Sprintf("MachineSet %s is being deleted", w.set.Name), after: fenceLag}
	}
	return err
}

// dropMarks takes the bridge's labels and annotations off, templates first so that none comes back, and ends the handover.
func (w *world) dropMarks(ctx context.Context) error {
	var objects []client.Object
	if w.deployment != nil {
		objects = append(objects, w.deployment)
	}
	for _, set := range w.capiSets {
		objects = append(objects, set)
	}
	for _, p := range w.pairs {
		if p.infra != nil {
			objects = append(objects, p.infra)
		}
		if p.machine != nil {
			objects = append(objects, p.machine)
		}
	}
	var templates infrav1.NutanixMachineTemplateList
	if err := w.reader.List(ctx, &templates, w.ours()...); err != nil {
		return err
	}
	for i := range templates.Items {
		objects = append(objects, &templates.Items[i])
	}
	for _, o := range objects {
		if err := w.patch(ctx, o, func() { unmark(o) }); err != nil {
			return err
		}
	}
	w.event(corev1.EventTypeNormal, "Detached", "%s %s is now on Cluster API alone", w.subject.Kind, w.subject.Name)
	if err := w.remove(ctx, w.handover); err != nil {
		return err
	}
	return errReload
}

func unmark(o client.Object) {
	strip := func(labels, annotations map[string]string) {
		delete(labels, names.HandoverLabel)
		for _, key := range []string{
			names.ReleasedSetAnnotation, names.SyncedReplicasAnnotation, names.SyncedTemplateAnnotation, names.MirroredAnnotation, names.TwinAnnotation,
		} {
			delete(annotations, key)
		}
	}
	strip(o.GetLabels(), o.GetAnnotations())
	controllerutil.RemoveFinalizer(o, names.Finalizer)
	switch o := o.(type) {
	case *clusterv1.MachineDeployment:
		strip(o.Spec.Template.Labels, o.Spec.Template.Annotations)
	case *clusterv1.MachineSet:
		strip(o.Spec.Template.Labels, o.Spec.Template.Annotations)
	}
}
