// Package decide holds the bridge's choices. Each is a pure function of a snapshot.
package decide

import (
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/cause"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// Target is what a deletion takes.
type Target int

const (
	// WholeMachine has Cluster API drain the Node and delete the VM. No other target reaches Prism.
	WholeMachine Target = iota + 1
	// TwinOfDeletingMachine deletes the twin, which stays until its Machine is gone.
	TwinOfDeletingMachine
	// TwinOnly removes the twin.
	TwinOnly
	// ClusterAPIObjects gives the machine to its twin, and removes the rest.
	ClusterAPIObjects
	// AllObjects removes every object.
	AllObjects
)

// Deletion is what to delete of one machine, and why. The zero value is nothing.
type Deletion struct {
	Target Target
	Cause  cause.Cause
}

// Deletions names the cause of every deletion that the bridge makes or passes on
// for the machines that Cluster API controls. A machine that it leaves out stays.
func Deletions(s *snapshot.Snapshot) map[*inventory.Machine]Deletion {
	cascading, surplus := Cascade(s) != "", SurplusToDelete(s)
	all := map[*inventory.Machine]Deletion{}
	for _, m := range s.Machines {
		var d Deletion
		switch {
		case !m.OnClusterAPI() || s.Terminating.Namespace != "":
		case m.CopyOf != "":
			d = Deletion{AllObjects, cause.Copy}
		case m.TwinDeleting():
			d = followTwin(s, m)
		case cascading:
		case m.CAPI == nil:
			d = withNoMachine(s, m, slices.Contains(surplus, m))
		case marks.Deleting(m.CAPI):
			d = followMachine(m)
		case Unconfirmed(m) && m.Readiness().Reason == infrav1.VMNotFoundReason && m.Node == nil:
			d = Deletion{WholeMachine, cause.VMGone}
		case slices.Contains(surplus, m) && dropsSurge(s):
			d = Deletion{WholeMachine, cause.Surge}
		case slices.Contains(surplus, m):
			d = Deletion{WholeMachine, cause.Surplus}
		}
		if d.Target != 0 {
			all[m] = d
		}
	}
	return all
}

// followTwin passes on the deletion of a twin.
func followTwin(s *snapshot.Snapshot, m *inventory.Machine) Deletion {
	owner := metav1.GetControllerOfNoCopy(m.Twin)
	ownerGone := owner != nil && (s.MAPISet == nil || owner.UID != s.MAPISet.UID)
	switch {
	case m.CAPI != nil && marks.Deleting(m.CAPI):
		return Deletion{TwinOfDeletingMachine, cause.MachineDeleted}
	case m.CAPI == nil && !lostBeforeItsDeletion(m):
		return Deletion{TwinOnly, cause.MachineDeleted}
	case ownerGone || s.Terminating.TwinCRD:
		return Deletion{TwinOnly, cause.OwnerGone}
	case awaitsLowering(s, m):
		return Deletion{}
	default:
		return Deletion{WholeMachine, cause.TwinDeleted}
	}
}

// awaitsLowering says whether a scale-down has taken a machine's twin, and has not reached the Cluster API
// MachineSet yet. Core deletes the Machine once it has. If it went sooner, the set would replace it.
func awaitsLowering(s *snapshot.Snapshot, m *inventory.Machine) bool {
	set := s.CAPISet()
	if s.Phase() != bridgev1.PhaseClusterAPI || s.Deployment == nil || set == nil || m.CAPI == nil || !metav1.IsControlledBy(m.CAPI, set) {
		return false
	}
	scaledAway := Replicas(s) == 0 || marks.ByBridge(m.CAPI, names.ChosenAnnotation)
	return scaledAway && int(ptr.Deref(set.Spec.Replicas, 0)) > Replicas(s)+Surge(s)
}

// followMachine passes on the deletion of a Cluster API Machine. Core's own looks like an admin's, so each counts as asked for.
func followMachine(m *inventory.Machine) Deletion {
	if marks.PausedByBridge(m.CAPI) && m.Twin != nil {
		return Deletion{ClusterAPIObjects, cause.DeletedWhilePaused}
	}
	return Deletion{TwinOfDeletingMachine, cause.MachineDeleted}
}

// withNoMachine is for a machine that has no Cluster API Machine. If nothing is deleted, it is rebuilt.
func withNoMachine(s *snapshot.Snapshot, m *inventory.Machine, surplus bool) Deletion {
	switch {
	case deletionFinished(m):
		return Deletion{TwinOnly, cause.MachineDeleted}
	case m.Infra == nil && !m.MayHaveVM() && Shortfall(s) < 0 && !s.Restoring():
		// Core deleted its Machine before it had any status, or it is a copy. Rebuilding it would make a VM.
		return Deletion{TwinOnly, cause.UnneededTwin}
	case surplus:
		return Deletion{WholeMachine, cause.Surplus}
	default:
		return Deletion{}
	}
}

// deletionFinished says whether a twin's Machine was deleted in order, and not lost. Core
// deletes the Node last. A restored twin has no status, so it never passes for a deleted one.
func deletionFinished(m *inventory.Machine) bool {
	if m.Twin == nil || m.Infra != nil && (!marks.Deleting(m.Infra) || m.MayHaveVM()) || m.Node != nil {
		return false
	}
	neverHadVM := m.TwinID() == "" && m.Twin.Status.Phase != nil
	return m.Twin.Status.NodeRef != nil || neverHadVM
}

// lostBeforeItsDeletion says whether a deleted twin's VM still runs, with no Cluster API Machine to drain and delete it.
// A NutanixMachine that is being deleted shows that an admin forced the Machine out.
func lostBeforeItsDeletion(m *inventory.Machine) bool {
	mayRun := m.Node != nil
	if m.Infra != nil {
		mayRun = !marks.Deleting(m.Infra)
	}
	return mayRun && !marks.Has(m.Twin, names.RebuiltAnnotation)
}

// Unconfirmed says whether the bridge built a Machine whose VM and Node Cluster API has not taken up yet.
func Unconfirmed(m *inventory.Machine) bool {
	return m.CAPI != nil && marks.ByBridge(m.CAPI, clusterv1.MachineSkipRemediationAnnotation)
}

// Cascade names a deletion that is taking the subject's Cluster API objects, and
// that is no request for its machines to go. It is empty if there is none.
func Cascade(s *snapshot.Snapshot) string {
	ofLostCluster := func(o client.Object) bool {
		return marks.Deleting(o) || slices.ContainsFunc(o.GetOwnerReferences(), func(owner metav1.OwnerReference) bool { return owner.Kind == "Cluster" })
	}
	leftBehind := func(set *clusterv1.MachineSet) bool {
		orphaning := marks.HasFinalizer(s.Deployment, metav1.FinalizerOrphanDependents)
		return !marks.Deleting(set) && (orphaning || !metav1.IsControlledBy(set, s.Deployment))
	}
	switch {
	case s.Cluster != nil && marks.Deleting(s.Cluster):
		return fmt.Sprintf("Cluster %s is being deleted", s.Cluster.Name)
	case s.Cluster == nil && slices.ContainsFunc(s.CAPIObjects(), ofLostCluster):
		return "the Cluster has been deleted"
	case s.Terminating.Holds() != "":
		return s.Terminating.Holds() + " is being deleted"
	case s.Deployment == nil || !marks.Deleting(s.Deployment):
		return ""
	case s.Phase() != bridgev1.PhaseClusterAPI && !s.Standalone:
		return fmt.Sprintf("MachineDeployment %s was deleted while it was not in control", s.Deployment.Name)
	case slices.ContainsFunc(s.Sets, leftBehind):
		return fmt.Sprintf("MachineDeployment %s was deleted without its machines", s.Deployment.Name)
	}
	return ""
}

// TearingDown says whether the MachineDeployment of a pool or a migrated set is being deleted. Cascade says whether that counts.
func TearingDown(s *snapshot.Snapshot) bool {
	return s.Deployment != nil && marks.Deleting(s.Deployment) && (s.Standalone || s.Phase() == bridgev1.PhaseClusterAPI)
}
