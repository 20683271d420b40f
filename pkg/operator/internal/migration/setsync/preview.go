// Package setsync keeps a MachineSet and its MachineDeployment in step: their replicas and their template.
package setsync

import (
	"context"
	"fmt"

	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/nodesettings"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// Preview keeps a paused MachineDeployment that shows what an unmigrated set would become.
func Preview(ctx context.Context, s *scope.Scope) error {
	if s.NameTaken || s.Desired == nil {
		return nil
	}
	if err := EnsureDeployment(ctx, s); err != nil {
		return err
	}
	if err := EnsureTemplate(ctx, s, s.Desired.Template); err != nil {
		return err
	}
	// The count falls only as the machines go. A migration in between then knows the surplus for a scale-down.
	notYetGone := min(ptr.Deref(s.Deployment.Spec.Replicas, 0), int32(len(s.Living())))
	err := s.Patch(ctx, s.Deployment, func() {
		applyTemplate(s.Snapshot, s.Deployment, s.Desired, s.Desired.Template.Name)
		setReplicas(s.Deployment, max(ptr.Deref(s.MAPISet.Spec.Replicas, 1), notYetGone), nil)
	})
	if err != nil {
		return err
	}
	return recordTemplate(ctx, s)
}

// EnsureDeployment creates the MachineDeployment, paused, if it is missing.
func EnsureDeployment(ctx context.Context, s *scope.Scope) error {
	if s.Deployment != nil {
		return nil
	}
	if s.NameTaken {
		return outcome.WaitFor(outcome.ClusterAPI, "%s", NameTakenMessage(s.Snapshot))
	}
	desired, err := s.LastGoodConversion()
	if err != nil {
		return err
	}
	if err := EnsureTemplate(ctx, s, desired.Template); err != nil {
		return err
	}
	deployment := desired.Deployment.DeepCopy()
	deployment.Finalizers = []string{names.Finalizer, clusterv1.MachineDeploymentFinalizer}
	marks.Set(deployment, clusterv1.PausedAnnotation, true)
	applyTemplate(s.Snapshot, deployment, desired, desired.Template.Name)
	nodesettings.Merge(&deployment.Spec.Template, nodesettings.Recorded(s.MAPISet))
	setReplicas(deployment, ptr.Deref(s.MAPISet.Spec.Replicas, 1), nil)
	if err := s.Create(ctx, deployment); err != nil {
		return err
	}
	s.Deployment, s.Template = deployment, desired.Template
	return nil
}

// NameTakenMessage says why a set can have no MachineDeployment.
func NameTakenMessage(s *snapshot.Snapshot) string {
	return fmt.Sprintf("a MachineDeployment named %s exists, and is not this set's", s.CAPIName())
}
