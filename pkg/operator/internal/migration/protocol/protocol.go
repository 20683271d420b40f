// Package protocol follows the authoritativeAPI protocol, on clusters whose Machine
// API has it. The fence holds without it. The protocol quiets the Machine API's
// retries, and shows the authority where OpenShift's tools look for it.
package protocol

import (
	"context"
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// The values of authoritativeAPI.
const (
	MachineAPI = mapiv1beta1.MachineAuthorityMachineAPI
	ClusterAPI = mapiv1beta1.MachineAuthorityClusterAPI
	Migrating  = mapiv1beta1.MachineAuthorityMigrating
)

// fields points at the protocol's part of the status of a Machine or a MachineSet.
func fields(o client.Object) (current *mapiv1beta1.MachineAuthority, generation *int64, list []mapiv1beta1.Condition) {
	if set, ok := o.(*mapiv1beta1.MachineSet); ok {
		return &set.Status.AuthoritativeAPI, &set.Status.SynchronizedGeneration, set.Status.Conditions
	}
	m := o.(*mapiv1beta1.Machine)
	return &m.Status.AuthoritativeAPI, &m.Status.SynchronizedGeneration, m.Status.Conditions
}

// Applies goes by the subject's status, which the Machine API fills in only where its gate is on.
func Applies(s *snapshot.Snapshot) bool {
	o := s.Subject().Object()
	if o == nil {
		return false
	}
	current, _, _ := fields(o)
	return *current != ""
}

// SetAuthority moves an object's status.authoritativeAPI to want, through Migrating as its schema demands.
func SetAuthority(ctx context.Context, s *scope.Scope, o client.Object, want mapiv1beta1.MachineAuthority) error {
	if !Applies(s.Snapshot) {
		return nil
	}
	current, generation, _ := fields(o)
	for *current != want {
		if err := s.NeedLive(); err != nil {
			return err
		}
		next := want
		if *current != "" && *current != Migrating {
			next = Migrating
		}
		err := s.PatchStatus(ctx, o, func() {
			if *current == Migrating {
				*generation = 0
			}
			*current = next
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// SetSubject returns the step that does so for the subject itself.
func SetSubject(want mapiv1beta1.MachineAuthority) scope.Step {
	return func(ctx context.Context, s *scope.Scope) error {
		return SetAuthority(ctx, s, s.Subject().Object(), want)
	}
}

// Paused says whether the Machine API has paused an object, where it can.
func Paused(s *snapshot.Snapshot, o client.Object) bool {
	if !Applies(s) {
		return true
	}
	_, _, list := fields(o)
	return slices.ContainsFunc(list, func(c mapiv1beta1.Condition) bool { return c.Type == "Paused" && c.Status == corev1.ConditionTrue })
}
