package lifecycle

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/capibridge/capibridge/pkg/operator/internal/lifecycle/components"
)

// install applies the stages. A new release waits for each before the next;
// one that is rolled out already has everything repaired, whatever is down.
func (r *reconciler) install(ctx context.Context, s *scope, inv *inventory, settings components.Settings) error {
	stages := components.Stages(settings)
	wanted, err := r.record(ctx, inv, stages...)
	if err != nil {
		return err
	}

	s.rollingOut = inv.Version != r.Version || inv.Image != r.Image
	var errs []error
	for _, stage := range stages {
		isCRDs := stage.Name == components.CRDs().Name
		if isCRDs && s.conflict != nil {
			stage.Components = slices.DeleteFunc(slices.Clone(stage.Components), s.leftToAnother)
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
			s.awaitingCRDs, s.pollSoon = true, true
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
	if done, err := r.pruneRetired(ctx, inv, wanted); err != nil {
		return err
	} else if !done {
		s.waiting, s.pollSoon = "waiting for the API server to enforce the new admission policies", true
		return nil
	}
	inv.Version, inv.Image, s.rollingOut = r.Version, r.Image, false
	return nil
}

// record saves the stages' objects in the inventory, which comes before creating any, and returns them.
func (r *reconciler) record(ctx context.Context, inv *inventory, stages ...components.Stage) ([]ref, error) {
	var refs []ref
	for _, stage := range stages {
		for _, c := range stage.Components {
			refs = append(refs, inv.add(refOf(c.Object)).ref)
		}
	}
	return refs, r.saveInventory(ctx, inv)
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
func (r *reconciler) awaitOldPods(ctx context.Context, s *scope) error {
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
