package decide

import (
	"fmt"
	"strconv"

	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// Counts is what the two APIs say about a set's replicas.
type Counts struct {
	MAPI, CAPI int32
	// Synced is the count that they last agreed on, or nil if a manifest has replaced that record.
	Synced *int32
	// Unwritten is the count that the MachineSet had when Synced was recorded, if it has not been given Synced since.
	Unwritten *int32
	// Recreated means that the MachineSet is newer than the MachineDeployment, and untouched. Its count is from a backup.
	Recreated bool
}

// Pending is the value of the pending-replicas annotation: how the MachineSet stood when the
// bridge set out to scale it. The MachineSet gets the same annotation in the write that does so.
type Pending struct {
	Replicas   int32
	Generation int64
}

const pendingFormat = "%d at generation %d"

func (p Pending) String() string { return fmt.Sprintf(pendingFormat, p.Replicas, p.Generation) }

// CountsOf reads the counts of a set that has a MachineDeployment.
func CountsOf(s *snapshot.Snapshot) Counts {
	c := Counts{CAPI: ptr.Deref(s.Deployment.Spec.Replicas, 1)}
	if synced, err := strconv.ParseInt(s.Deployment.Annotations[names.SyncedReplicasAnnotation], 10, 32); err == nil {
		c.Synced = new(int32(synced))
	}
	if s.MAPISet == nil {
		c.MAPI = c.CAPI
		return c
	}
	c.MAPI = ptr.Deref(s.MAPISet.Spec.Replicas, 1)
	c.Recreated = s.MAPISet.Generation == 1 && s.Deployment.CreationTimestamp.Before(&s.MAPISet.CreationTimestamp)
	var pending Pending
	noted := s.Deployment.Annotations[names.PendingReplicasAnnotation]
	_, err := fmt.Sscanf(noted, pendingFormat, &pending.Replicas, &pending.Generation)
	if err == nil && s.MAPISet.Annotations[names.PendingReplicasAnnotation] != noted {
		c.Unwritten = &pending.Replicas
	}
	return c
}

// Agree returns the count that both APIs should have. On each side the last value
// asked for stands. If both were scaled at once, winner is the API whose count that is.
func (c Counts) Agree() (want int32, winner bridgev1.Authority) {
	if c.Synced == nil || c.MAPI == c.CAPI {
		return c.CAPI, ""
	}
	switch {
	case c.MAPI == *c.Synced, c.Unwritten != nil && c.MAPI == *c.Unwritten:
		return c.CAPI, ""
	case c.CAPI != *c.Synced, c.Recreated:
		return c.CAPI, bridgev1.AuthorityClusterAPI
	case c.Unwritten != nil:
		return c.MAPI, bridgev1.AuthorityMachineAPI
	default:
		return c.MAPI, ""
	}
}

// Replicas is the count that a set with a MachineDeployment should have.
func Replicas(s *snapshot.Snapshot) int {
	want, _ := CountsOf(s).Agree()
	return int(want)
}

// Shortfall is how many machines a set lacks, a rollout's surge included. It is negative if the set has too many.
func Shortfall(s *snapshot.Snapshot) int {
	if s.Deployment == nil {
		return 0
	}
	return Replicas(s) + Surge(s) - len(s.Living())
}

// SetReplicas is the count for the Cluster API MachineSet. A MachineDeployment that an admin has paused passes none on.
func SetReplicas(s *snapshot.Snapshot) *int32 {
	switch set := s.CAPISet(); {
	case !marks.ByAdmin(s.Deployment, clusterv1.PausedAnnotation):
		return s.Deployment.Spec.Replicas
	case set != nil:
		return set.Spec.Replicas
	default:
		return new(int32(len(s.Living())))
	}
}
