package nutanixmachine

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/annotations"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/internal/deletion"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

// These checks are the last line of defence. They assume that no admission policy
// and no other controller has done its job, and they trust no cache.

// keptError says why a VM outlives its NutanixMachine.
type keptError string

func (e keptError) Error() string { return string(e) }

func keep(format string, args ...any) error { return keptError(fmt.Sprintf(format, args...)) }

func blocked(format string, args ...any) error {
	return vm.Waiting(infrav1.DeletionBlockedReason, recheckBlocked, format, args...)
}

// hasExternalControlPlane says whether a Cluster only stands for one that something else made, and which outlives it.
func hasExternalControlPlane(cluster *clusterv1.Cluster) bool {
	return cluster != nil && cluster.Spec.ControlPlaneRef.Kind == bridgev1.ExternalControlPlaneKind
}

// MayDelete implements vm.Host.
func (s *scope) MayDelete(ctx context.Context, uuid string) error {
	// The Machine is read first, so that its deletion is never seen without its cause.
	machine, err := ownerOf(ctx, s.Live, s.nutanixMachine)
	if err != nil {
		return err
	}
	claims, err := s.survey(ctx, s.nutanixMachine.Namespace)
	if err != nil {
		return err
	}
	if s.overtaken(claims, machine) {
		return vm.Waiting("", afterConflict, "the machine has changed")
	}
	if err := s.keepIfShared(ctx, claims.holders[uuid]); err != nil {
		return err
	}
	if machine == nil {
		return blocked("no Machine owns this NutanixMachine, so its Node may not have been drained; "+
			"delete the VM in Prism Central, or remove the finalizer %s to keep it", infrav1.NutanixMachineFinalizer)
	}
	if err := s.awaitCore(machine); err != nil {
		return err
	}
	cluster, err := s.liveCluster(ctx, uuid)
	if err != nil {
		return err
	}
	// A VM that was never finished is no loss.
	if holds := claims.terminating.Holds(); holds != "" && s.vm.UUID != "" {
		return blocked("%s is being deleted, so nobody asked for this VM to go; "+
			"remove the finalizer %s to keep the VM, or drain its Node and delete it in Prism Central", holds, infrav1.NutanixMachineFinalizer)
	}
	return s.requireDrain(ctx, uuid, machine, cluster)
}

// overtaken says whether the NutanixMachine has been released, paused or given another owner since it was cached.
func (s *scope) overtaken(claims *survey, machine *clusterv1.Machine) bool {
	live := claims.deleting[s.nutanixMachine.UID]
	return !slices.Contains(live.Finalizers, infrav1.NutanixMachineFinalizer) ||
		!equality.Semantic.DeepEqual(live.OwnerReferences, s.nutanixMachine.OwnerReferences) ||
		annotations.HasPaused(&live) || machine != nil && annotations.HasPaused(machine)
}

// keepIfShared keeps a VM that another living Machine, of either API, holds.
func (s *scope) keepIfShared(ctx context.Context, holders []holder) error {
	for _, other := range holders {
		isOwnTwin := other.machineAPI && s.isOwnTwin(other.ObjectMeta)
		if other.UID == s.nutanixMachine.UID || isOwnTwin || s.isCopy(other) {
			continue
		}
		living := other.DeletionTimestamp.IsZero()
		if !other.machineAPI {
			neverAccepted := !other.confirmed && !slices.Contains(other.Finalizers, infrav1.NutanixMachineFinalizer)
			if aboutToBeRefused := neverAccepted && s.nutanixMachine.Status.VMUUID != ""; aboutToBeRefused {
				continue
			}
			owner, err := ownerOf(ctx, s.Live, &other.ObjectMeta)
			if err != nil {
				return err
			}
			living = living || (owner != nil && owner.DeletionTimestamp.IsZero())
		}
		if living {
			return keep("%s has it too", other)
		}
	}
	return nil
}

// isCopy says whether another NutanixMachine names this one's Machine as its owner.
func (s *scope) isCopy(other holder) bool {
	return s.machine != nil && !other.machineAPI && other.UID != s.nutanixMachine.UID &&
		slices.ContainsFunc(other.OwnerReferences, func(ref metav1.OwnerReference) bool { return ref.UID == s.machine.UID })
}

// liveCluster returns the Cluster, unless its loss is what brought the deletion about.
func (s *scope) liveCluster(ctx context.Context, uuid string) (*clusterv1.Cluster, error) {
	key := client.ObjectKey{Namespace: s.nutanixMachine.Namespace, Name: s.clusterName()}
	cluster, err := s.clusters.Read(key, func() (*clusterv1.Cluster, error) {
		read := &clusterv1.Cluster{}
		return read, s.Live.Get(ctx, key, read)
	})
	switch {
	case apierrors.IsNotFound(err):
		// A Node here shows that the Cluster stood for this very cluster.
		node, err := s.nodeOf(ctx, uuid, s.vm.Name)
		if err != nil {
			return nil, err
		}
		if node != nil {
			return nil, keep("Cluster %s is gone, and Node %s runs on it", s.clusterName(), node.Name)
		}
		return nil, blocked("Cluster %s does not exist; restore it, or remove the finalizer %s to keep the VM", s.clusterName(), infrav1.NutanixMachineFinalizer)
	case err != nil:
		return nil, readFailed("the Cluster", err)
	case hasExternalControlPlane(cluster) && !cluster.DeletionTimestamp.IsZero() && s.vm.UUID != "":
		return nil, keep("Cluster %s is being deleted, and the cluster that it stands for is not", cluster.Name)
	}
	return cluster, nil
}

// requireDrain returns nil if the VM has no Node, or that Node's drain is finished or waived.
func (s *scope) requireDrain(ctx context.Context, uuid string, machine *clusterv1.Machine, cluster *clusterv1.Cluster) error {
	if deletion.DrainWaived(machine, s.Clock.Now()) {
		return nil
	}
	linked := machine.Status.NodeRef.Name
	node, err := s.nodeOf(ctx, uuid, cmp.Or(linked, machine.Name))
	if err != nil {
		return err
	}
	// Only core can see a workload cluster's Nodes, and it drains none when the whole cluster is deleted.
	workloadLives := !hasExternalControlPlane(cluster) && cluster.DeletionTimestamp.IsZero()
	if node == nil && workloadLives && deletion.DrainExpected(machine) {
		node = &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: linked}}
	}
	if node == nil {
		return nil
	}
	if drained := node.Name == linked && deletion.DrainFinished(machine); drained {
		return nil
	}
	if hasExternalControlPlane(cluster) {
		plane := &bridgev1.ExternalControlPlane{}
		err := s.Live.Get(ctx, client.ObjectKey{Namespace: cluster.Namespace, Name: cluster.Spec.ControlPlaneRef.Name}, plane)
		if deleting := err == nil && !plane.DeletionTimestamp.IsZero(); deleting || isAbsent(err) {
			return keep("ExternalControlPlane %s has been deleted, so Node %s was not drained", cluster.Spec.ControlPlaneRef.Name, node.Name)
		} else if err != nil {
			return readFailed("the ExternalControlPlane", err)
		}
	}
	return blocked("Node %s has not been drained; if Cluster API does not drain it, do so yourself, and then annotate Machine %s with %s",
		node.Name, machine.Name, clusterv1.ExcludeNodeDrainingAnnotation)
}
