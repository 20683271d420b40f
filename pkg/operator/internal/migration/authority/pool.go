package authority

import (
	"cmp"
	"context"
	"errors"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/machinesync"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/scope"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/setsync"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// Attach puts a MachineSet in front of a pool that asks for one, or takes one that has come with the pool's name.
// The fence has been up for as long as the pool has had a Handover, so the Machine API never acts on it.
func Attach(ctx context.Context, s *scope.Scope) error {
	if !decide.AttachAsked(s.Snapshot) {
		return nil
	}
	set, refusal := decide.FrontSet(s.Snapshot)
	if refusal != nil {
		return outcome.WaitFor(bridgev1.BlockedReason, "%v", refusal)
	}
	if s.Applicant == nil {
		// The fence goes by the owner's name, and a dry run needs some UID.
		owner := set.DeepCopy()
		owner.UID = s.Handover.UID
		if err := awaitFence(ctx, s, snapshot.ProbeFor(owner, &set.Spec.Template)); err != nil {
			return err
		}
		return cmp.Or(s.CreateFromCache(ctx, set), outcome.ErrReload)
	}
	err := s.Patch(ctx, s.Deployment, func() {
		setsync.Claim(s.Snapshot, s.Deployment)
		// From the next write on, a MachineDeployment that vanished would be taken for lost, and made again.
		controllerutil.AddFinalizer(s.Deployment, names.Finalizer)
		// The MachineSet's count may be from long ago. Recording it as agreed makes the pool's the newer.
		marks.Annotate(s.Deployment, names.SyncedReplicasAnnotation, strconv.Itoa(int(ptr.Deref(set.Spec.Replicas, 1))))
	})
	if err != nil {
		return err
	}
	if err := s.Patch(ctx, s.Handover, func() { s.Handover.Spec.Standalone = false }); err != nil {
		return err
	}
	s.Event(corev1.EventTypeNormal, "Attached", "MachineSet %s now stands in front of the pool", set.Name)
	return outcome.ErrReload
}

// AttachFirst attaches a new pool before it makes its first machine. If that fails, the machines do not wait for it.
func AttachFirst(ctx context.Context, s *scope.Scope) error {
	if len(s.Machines)+len(s.Sets) > 0 {
		return nil
	}
	err := Attach(ctx, s)
	wait, waiting := errors.AsType[*outcome.Wait](err)
	if err == nil || errors.Is(err, outcome.ErrReload) || outcome.Stale(err) || waiting && wait.Reason == outcome.Fence {
		return err
	}
	ctrl.LoggerFrom(ctx).Info("The pool starts with no MachineSet", "because", err.Error())
	return nil
}

// StandAside lets a pool's objects go. Core deletes its machines if that is what was asked for. If it was not, the
// provider keeps their VMs, and the pool takes them back by their Nodes when it is created again.
func StandAside(ctx context.Context, s *scope.Scope) error {
	if err := resumeSets(ctx, s); err != nil {
		return err
	}
	if s.Deployment != nil {
		// An old export, or an attach that did not finish, may have brought it.
		if err := s.Patch(ctx, s.Deployment, func() { controllerutil.RemoveFinalizer(s.Deployment, names.Finalizer) }); err != nil {
			return err
		}
	}
	cascade := decide.Cascade(s.Snapshot)
	if s.Deployment != nil && cascade == "" || s.Deployment == nil && s.Cluster != nil && !marks.Deleting(s.Cluster) {
		if err := machinesync.SyncAll(ctx, s); err != nil {
			return err
		}
	} else if err := scope.WaitForEach(s.Machines, func(m *inventory.Machine) (string, error) { return "", letGo(ctx, s, m) }); err != nil {
		return err
	}
	switch {
	case cascade != "":
		return outcome.WaitFor(outcome.Deleting, "%s; the VMs are kept, and the pool takes them back when it is created again", cascade)
	case s.Deployment == nil && len(s.Living())+len(s.Lost) > 0:
		return outcome.WaitFor(bridgev1.MachineSetMissingReason, "%s", decide.MissingSetMessage(s.Snapshot))
	default:
		return outcome.WaitFor(outcome.Deleting, "the pool is being deleted, with its machines")
	}
}

// letGo tells core that nobody will take over the deletion of a Machine that has lost its NutanixMachine.
func letGo(ctx context.Context, s *scope.Scope, m *inventory.Machine) error {
	if m.CAPI == nil || !marks.Deleting(m.CAPI) || m.Infra != nil {
		return nil
	}
	return s.Patch(ctx, m.CAPI, func() { marks.Annotate(m.CAPI, names.RebuiltAnnotation, "true") })
}

// LeaveToCore gives up a pool that has asked for another strategy than OnDelete, and so for upstream's meaning.
func LeaveToCore(ctx context.Context, s *scope.Scope) error {
	if err := resumeSets(ctx, s); err != nil {
		return err
	}
	return endHandover(ctx, s, "its strategy is "+string(cmp.Or(s.Deployment.Spec.Rollout.Strategy.Type, clusterv1.RollingUpdateMachineDeploymentStrategyType)))
}

// resumeSets lifts the bridge's pauses, from the sets upward.
func resumeSets(ctx context.Context, s *scope.Scope) error {
	for _, set := range s.Sets {
		if err := s.Resume(ctx, set); err != nil {
			return err
		}
	}
	if s.Deployment == nil {
		return nil
	}
	return s.Resume(ctx, s.Deployment)
}
