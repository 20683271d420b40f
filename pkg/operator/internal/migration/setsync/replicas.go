package setsync

import (
	"context"
	"fmt"
	"strconv"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/cause"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/write"
)

// setReplicas scales a MachineDeployment, and records the count as agreed in the same write.
func setReplicas(deployment *clusterv1.MachineDeployment, replicas int32, pending *decide.Pending) {
	deployment.Spec.Replicas = &replicas
	marks.Annotate(deployment, names.SyncedReplicasAnnotation, strconv.Itoa(int(replicas)))
	delete(deployment.Annotations, names.PendingReplicasAnnotation)
	if pending != nil {
		deployment.Annotations[names.PendingReplicasAnnotation] = pending.String()
	}
}

// SyncReplicas carries a scaling from either API to the other. It follows the
// machines' sync, so core finds the marks in place when it sees a lower count.
//
// The MachineDeployment is written first, with a note of what the MachineSet had. So
// whichever write fails, the next pass can tell the bridge's own change from an admin's.
func SyncReplicas(ctx context.Context, s *scope.Scope) error {
	if s.Deployment == nil || s.Standalone {
		return nil
	}
	counts := decide.CountsOf(s.Snapshot)
	want, winner := counts.Agree()
	var pending *decide.Pending
	if want != counts.MAPI {
		pending = &decide.Pending{Replicas: counts.MAPI, Generation: s.MAPISet.Generation}
	}
	away, patch := decide.ScaledAway(s.Snapshot), s.Patch
	if onlyRaised := pending == nil && want > counts.CAPI && counts.Unwritten == nil; onlyRaised && !s.Live && s.Phase() == bridgev1.PhaseClusterAPI {
		patch = raiseFromCache(s)
	}
	if err := patch(ctx, s.Deployment, func() { setReplicas(s.Deployment, want, pending) }); err != nil {
		return err
	}
	switch winner {
	case bridgev1.AuthorityClusterAPI:
		s.Event(corev1.EventTypeWarning, "ReplicasOverruled", "Scaled to %d here and to %d on the MachineDeployment at once: Cluster API wins", counts.MAPI, want)
	case bridgev1.AuthorityMachineAPI:
		s.Event(corev1.EventTypeWarning, "ReplicasOverruled", "Scaled to %d on the MachineDeployment and to %d here at once: the Machine API wins", counts.CAPI, want)
	}
	if counts.CAPI != want {
		s.Event(corev1.EventTypeNormal, "Scaled", "Scaled MachineDeployment %s from %d to %d", s.Deployment.Name, counts.CAPI, want)
	}
	if err := deleteTwins(ctx, s, away, want); err != nil {
		return err
	}
	if pending != nil {
		err := s.Patch(ctx, s.MAPISet, func() {
			s.MAPISet.Spec.Replicas = &want
			marks.Annotate(s.MAPISet, names.PendingReplicasAnnotation, pending.String())
		})
		if err != nil {
			return err
		}
		if err := s.PatchUnconditionally(ctx, s.Deployment, func() { delete(s.Deployment.Annotations, names.PendingReplicasAnnotation) }); err != nil {
			return err
		}
	}
	if s.MAPISet == nil {
		return nil
	}
	return s.Patch(ctx, s.MAPISet, func() { delete(s.MAPISet.Annotations, names.PendingReplicasAnnotation) })
}

// deleteTwins deletes those that core is sure to take, and that the Machine API is sure to leave alone. Any other follows its Machine.
func deleteTwins(ctx context.Context, s *scope.Scope, away []*inventory.Machine, replicas int32) error {
	var twins []client.Object
	for _, m := range away {
		certain := replicas == 0 || marks.ByBridge(m.CAPI, names.ChosenAnnotation)
		if certain && marks.Has(m.Twin, names.MAPIExcludeDrainAnnotation) && !marks.HasFinalizer(m.Twin, mapiv1beta1.MachineFinalizer) && marks.HasFinalizer(m.Twin, names.Finalizer) {
			twins = append(twins, m.Twin)
		}
	}
	if len(twins) == 0 {
		return nil
	}
	// The pass may have been held up for long enough that the scale-down has been taken back.
	if err := confirmCurrent(ctx, s, s.MAPISet); err != nil {
		return err
	}
	if err := s.DeleteEach(ctx, twins, cause.ScaledDown); !outcome.Stale(err) {
		return err
	}
	return nil
}

// confirmCurrent returns outcome.ErrReload if the spec of any object has changed since it was read.
func confirmCurrent(ctx context.Context, s *scope.Scope, objects ...client.Object) error {
	for _, read := range objects {
		live := read.DeepCopyObject().(client.Object)
		if err := s.API.Get(ctx, client.ObjectKeyFromObject(read), live); client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("reading %s: %w", write.Describe(read), err)
		} else if err != nil || live.GetUID() != read.GetUID() || live.GetGeneration() != read.GetGeneration() {
			return outcome.ErrReload
		}
	}
	return nil
}

// raiseFromCache passes a scale-up on without reading every machine again. It has no victims to mark, and anyone may raise
// the MachineDeployment at any time, so all that must be current is the request, the phase and, by its lock, the MachineDeployment.
func raiseFromCache(s *scope.Scope) func(context.Context, client.Object, func()) error {
	return func(ctx context.Context, deployment client.Object, change func()) error {
		if err := confirmCurrent(ctx, s, s.Handover, s.MAPISet); err != nil {
			return err
		}
		err := s.PatchFromCache(ctx, deployment, change)
		if outcome.Stale(err) {
			return outcome.ErrReload
		}
		return err
	}
}
