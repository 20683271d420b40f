package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/utils/ptr"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/components"
)

// install applies the stages. A new release waits for each before the next;
// one that is rolled out already has everything repaired, whatever is down.
func (r *reconciler) install(ctx context.Context, s *state, inv *inventory, settings components.Settings) error {
	stages := components.Stages(settings)
	var wanted []ref
	for _, stage := range stages {
		for _, c := range stage.Components {
			wanted = append(wanted, inv.add(refOf(c.Object)).ref)
		}
	}
	if err := r.saveInventory(ctx, inv); err != nil {
		return err
	}

	s.rollingOut = inv.Version != r.Version || inv.Image != r.Image
	var errs []error
	for _, stage := range stages {
		isCRDs := stage.Name == components.CRDs().Name
		if isCRDs && s.clash != nil {
			continue
		}
		waiting, err := r.applyStage(ctx, inv, stage)
		errs = append(errs, err)
		if waiting == "" && err == nil {
			continue
		}
		if s.waiting == "" {
			s.waiting = strings.TrimSuffix("waiting for "+stage.Name+": "+waiting, ": ")
		}
		if isCRDs {
			s.awaitingCRDs, s.poll = true, true
		}
		if s.rollingOut {
			return errors.Join(errs...)
		}
	}
	if s.waiting != "" {
		return errors.Join(errs...)
	}
	if s.rollingOut {
		if err := r.awaitOldPods(ctx, s); err != nil || s.waiting != "" {
			return err
		}
	}
	if err := r.pruneRetired(ctx, inv, wanted); err != nil {
		return err
	}
	inv.Version, inv.Image, s.rollingOut = r.Version, r.Image, false
	return nil
}

// applyStage returns what the stage is waiting for, if anything.
func (r *reconciler) applyStage(ctx context.Context, inv *inventory, stage components.Stage) (string, error) {
	var waiting string
	var errs []error
	for _, c := range stage.Components {
		wait, err := r.apply(ctx, inv.add(refOf(c.Object)), c)
		if err != nil {
			errs = append(errs, fmt.Errorf("applying %s: %w", refOf(c.Object), err))
		}
		if waiting == "" {
			waiting = wait
		}
	}
	return waiting, errors.Join(errs...)
}

// rolloutPending says why a Deployment's pods are not all updated and available.
func rolloutPending(d *appsv1.Deployment) string {
	want := ptr.Deref(d.Spec.Replicas, 1)
	switch status := d.Status; {
	case status.ObservedGeneration < d.Generation, status.UpdatedReplicas < want:
		return "deployment/" + d.Name + " is being updated"
	case status.Replicas > status.UpdatedReplicas:
		return "deployment/" + d.Name + " still runs an old pod"
	case status.AvailableReplicas < want:
		return "deployment/" + d.Name + " has no available pod"
	}
	return ""
}

// awaitOldPods waits for those that are terminating, which a Deployment no longer counts.
func (r *reconciler) awaitOldPods(ctx context.Context, s *state) error {
	for _, operand := range components.Operands {
		pods, err := r.pods(ctx, operand)
		if err != nil {
			return err
		}
		if slices.ContainsFunc(pods, func(pod corev1.Pod) bool { return pod.DeletionTimestamp != nil }) {
			s.waiting = "waiting for old pods to stop"
		}
	}
	return nil
}

// pruneRetired deletes what an earlier release installed and this one does not.
func (r *reconciler) pruneRetired(ctx context.Context, inv *inventory, wanted []ref) error {
	retired := func(e *entry) bool { return e.Kind != crdKind.Kind && !slices.ContainsFunc(wanted, e.same) }
	if !slices.ContainsFunc(inv.Objects, retired) {
		return nil
	}
	handovers := &bridgev1.HandoverList{}
	if err := r.reader.List(ctx, handovers, client.InNamespace(names.MachineNamespace)); err != nil {
		return err
	}
	// A retired policy may be the fence.
	fenced := slices.ContainsFunc(handovers.Items, func(h bridgev1.Handover) bool { return h.Spec.Phase.Fenced() })
	return r.prune(ctx, inv, func(e *entry) bool { return retired(e) && (!fenced || !isPolicy(e)) })
}

func isPolicy(e *entry) bool { return strings.HasPrefix(e.Kind, "ValidatingAdmissionPolicy") }

// prune deletes the chosen objects, last installed first, and forgets them. It never deletes a CRD.
func (r *reconciler) prune(ctx context.Context, inv *inventory, chosen func(*entry) bool) error {
	for i, e := range slices.Backward(inv.Objects) {
		if e.Kind == crdKind.Kind || !chosen(e) {
			continue
		}
		if err := r.deleteIfOurs(ctx, e); err != nil {
			return fmt.Errorf("deleting %s: %w", e.ref, err)
		}
		inv.Objects = slices.Delete(inv.Objects, i, i+1)
	}
	return nil
}

func (r *reconciler) deleteIfOurs(ctx context.Context, e *entry) error {
	live := metadataOf(e.gvk())
	if err := r.reader.Get(ctx, e.key(), live); apierrors.IsNotFound(err) || meta.IsNoMatchError(err) {
		return nil
	} else if err != nil || !isOurs(live, e) {
		return err
	}
	ctrl.LoggerFrom(ctx).Info("Deleting", "object", e.String())
	live.SetGroupVersionKind(e.gvk())
	return client.IgnoreNotFound(r.client.Delete(ctx, live, client.Preconditions{UID: &live.UID}))
}

// isOurs goes by the label or, if someone removed that, by the entry, which may be nil.
func isOurs(live client.Object, e *entry) bool {
	return live.GetLabels()[components.ManagedByLabel] == components.ManagedBy || e != nil && e.UID == live.GetUID()
}
