package migration

import (
	"context"
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// This file follows the authoritativeAPI protocol, on clusters whose Machine
// API has it. The fence holds without it; the protocol quiets the Machine API's
// retries and shows the authority where OpenShift's tools look for it.

const (
	toMachineAPI = mapiv1beta1.MachineAuthorityMachineAPI
	toClusterAPI = mapiv1beta1.MachineAuthorityClusterAPI
	toMigrating  = mapiv1beta1.MachineAuthorityMigrating

	mapiPaused mapiv1beta1.ConditionType = "Paused"
)

// followsProtocol goes by status, which the Machine API fills in only where its gate is on.
func (w *world) followsProtocol() bool {
	if w.set != nil {
		return w.set.Status.AuthoritativeAPI != ""
	}
	return w.lone() != nil && w.lone().Status.AuthoritativeAPI != ""
}

// steer moves an object's status.authoritativeAPI to want, through Migrating as its schema demands.
func (w *world) steer(ctx context.Context, o client.Object, authority *mapiv1beta1.MachineAuthority, generation *int64, want mapiv1beta1.MachineAuthority) error {
	for w.followsProtocol() && *authority != want {
		if !w.live {
			return errReload
		}
		next := want
		if *authority != "" && *authority != toMigrating {
			next = toMigrating
		}
		err := w.patchStatus(ctx, o, func() {
			if *authority == toMigrating {
				*generation = 0
			}
			*authority = next
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func (w *world) steerTwin(ctx context.Context, twin *mapiv1beta1.Machine, want mapiv1beta1.MachineAuthority) error {
	return w.steer(ctx, twin, &twin.Status.AuthoritativeAPI, &twin.Status.SynchronizedGeneration, want)
}

func (w *world) steerSet(ctx context.Context, want mapiv1beta1.MachineAuthority) error {
	if w.set == nil {
		return nil
	}
	return w.steer(ctx, w.set, &w.set.Status.AuthoritativeAPI, &w.set.Status.SynchronizedGeneration, want)
}

// steerMachineAPI unpauses the subject.
func (w *world) steerMachineAPI(ctx context.Context) error {
	if lone := w.lone(); lone != nil {
		return w.steerTwin(ctx, lone, toMachineAPI)
	}
	return w.steerSet(ctx, toMachineAPI)
}

// acknowledged says whether the Machine API has paused an object, where it can.
func (w *world) acknowledged(conditions []mapiv1beta1.Condition) bool {
	return !w.followsProtocol() || slices.ContainsFunc(conditions, func(c mapiv1beta1.Condition) bool {
		return c.Type == mapiPaused && c.Status == corev1.ConditionTrue
	})
}

// stopMachineAPI pauses the set. Its Machines go on until each is settled.
func (w *world) stopMachineAPI(ctx context.Context) error {
	if w.set == nil {
		return nil
	}
	if err := w.steerSet(ctx, toMigrating); err != nil {
		return err
	}
	if !w.acknowledged(w.set.Status.Conditions) {
		return waitFor(reasonPause, "the Machine API has not paused MachineSet %s yet", w.set.Name)
	}
	return nil
}

func (w *world) resumeMachineAPI(ctx context.Context) error {
	if w.set != nil && w.set.Spec.Template.Spec.AuthoritativeAPI == toClusterAPI {
		// The Machine API would make Machines that it then never provisions.
		if err := w.patch(ctx, w.set, func() { w.set.Spec.Template.Spec.AuthoritativeAPI = toMachineAPI }); err != nil {
			return err
		}
	}
	return w.steerMachineAPI(ctx)
}

// setTwinAuthority keeps a twin's spec in line with its set. On a Machine that
// has no set, that field is the admin's request.
func (w *world) setTwinAuthority(twin *mapiv1beta1.Machine, authority mapiv1beta1.MachineAuthority) {
	if w.hasSet() && twin.Spec.AuthoritativeAPI != "" {
		twin.Spec.AuthoritativeAPI = authority
	}
}
