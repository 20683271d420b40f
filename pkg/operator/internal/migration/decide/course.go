package decide

import (
	"fmt"
	"slices"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/handover"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

// Course is what a pass does about a subject that has a Handover.
type Course int

const (
	// FollowPhase does the work of the Handover's phase.
	FollowPhase Course = iota
	// Retire removes the Handover of a subject that is gone.
	Retire
	// EscapeCascade saves the machines from a deletion that was not aimed at them.
	EscapeCascade
	// TearDown follows the deletion of the MachineDeployment.
	TearDown
	// AwaitSubject keeps everything as it is while the Machine API object is missing.
	AwaitSubject
	// FollowSetDeletion deletes the MachineDeployment of an empty set whose MachineSet was deleted.
	FollowSetDeletion
	// StandAside lets a pool be deleted, and waits for one whose MachineDeployment is missing.
	StandAside
	// LeaveToCore ends the Handover of a pool that asks for upstream's meaning.
	LeaveToCore
)

// CourseOf chooses the course.
func CourseOf(s *snapshot.Snapshot) Course {
	present := s.Subject().Object() != nil
	switch {
	case s.Phase() == bridgev1.PhaseDetaching:
		return FollowPhase
	case s.Standalone:
		return courseOfPool(s)
	case s.Phase() == bridgev1.PhaseMachineAPI && present && s.Subject().Refusal() != "":
		// Once a subject has started to move, it goes on whatever its template is edited into.
		return Retire
	case !present && !ShowsMigration(s) && !guardsAbsentSet(s):
		return Retire
	case Cascade(s) != "":
		return EscapeCascade
	case TearingDown(s):
		return TearDown
	case !present && deletedWhenEmpty(s):
		return FollowSetDeletion
	case present || runsWithoutMAPISet(s):
		return FollowPhase
	default:
		return AwaitSubject
	}
}

// guardsAbsentSet says whether a fence must stay although nothing is behind it, because the Machine API
// would act on a restored MachineSet before it could be raised. With no template, it never saw one.
func guardsAbsentSet(s *snapshot.Snapshot) bool {
	return s.Phase().Fenced() && (s.Handover.Spec.Template != "" || s.MAPISetDeleting)
}

// deletedWhenEmpty says whether a MachineSet that was at rest has gone with nothing to lose, which is how a set is retired.
func deletedWhenEmpty(s *snapshot.Snapshot) bool {
	atRest := s.Phase() == bridgev1.PhaseClusterAPI && s.Handover.Spec.Template != "" && !s.Handover.Spec.Restored
	return atRest && s.Deployment != nil && !DetachAsked(s) && Replicas(s) == 0 && len(s.Living())+len(s.Lost) == 0
}

// runsWithoutMAPISet says whether Cluster API has enough of a set to run it by itself.
func runsWithoutMAPISet(s *snapshot.Snapshot) bool {
	forward := s.Phase().Fenced() && s.Handover.Spec.Target == bridgev1.AuthorityClusterAPI && handover.Redirect(s.Phase(), bridgev1.AuthorityClusterAPI) == s.Phase()
	if s.Deployment == nil || !forward || slices.ContainsFunc(s.Machines, (*inventory.Machine).OnMachineAPI) {
		return false
	}
	// A MachineDeployment with no sign of any machine may be the preview of a set that was deleted.
	return s.Phase() == bridgev1.PhaseClusterAPI || len(s.Machines)+len(s.Lost) > 0 || Replicas(s) == 0
}

// MissingSetMessage says what can be done about a migrated set whose MachineSet is gone, or a pool whose MachineDeployment is.
func MissingSetMessage(s *snapshot.Snapshot) string {
	if s.Standalone {
		return fmt.Sprintf("MachineDeployment %s is gone, and its machines run on: create it again in %s", s.CAPIName(), names.MachineNamespace)
	}
	state, otherwise, empty := "and its machines run on", "delete its Machines", len(s.Living()) == 0
	switch {
	case s.Deployment != nil && s.Phase() == bridgev1.PhaseClusterAPI:
		otherwise = "delete MachineDeployment " + s.CAPIName()
	case empty && s.Deployment != nil:
		state = "or not restored yet"
		otherwise = fmt.Sprintf("delete MachineDeployment %s, or make that a pool by removing its annotation %s", s.CAPIName(), names.SyncedTemplateAnnotation)
	case empty:
		state, otherwise = "or not restored yet", "delete Handover "+s.HandoverName()
	}
	return fmt.Sprintf("MachineSet %s is gone, %s: create it again in %s, or %s", s.ID.Name, state, names.MachineNamespace, otherwise)
}

// NewHandover returns the Handover for a subject that has none, if it should have one.
func NewHandover(s *snapshot.Snapshot) (_ bridgev1.HandoverSpec, wanted bool) {
	spec := bridgev1.HandoverSpec{Subject: s.ID, ClusterAPIName: s.CAPIName(), Target: bridgev1.AuthorityMachineAPI, Phase: bridgev1.PhaseMachineAPI}
	present := s.Subject().Object() != nil
	if s.Standalone {
		spec.Target, spec.Phase, spec.Standalone, spec.Restored = bridgev1.AuthorityClusterAPI, bridgev1.PhaseFencing, true, LooksRestored(s)
		return spec, true
	}
	if !ShowsMigration(s) {
		return spec, present && s.Subject().Refusal() == ""
	}
	spec.Target, spec.Phase, spec.Restored = bridgev1.AuthorityClusterAPI, bridgev1.PhaseFencing, true
	if s.ID.Kind == bridgev1.SubjectMachine {
		return spec, present && standsAlone(s.Machines[0])
	}
	// A long name may have been shortened from one that only the MachineSet has.
	const neverShortened = 54
	return spec, present || len(s.ID.Name) <= neverShortened
}

// standsAlone tells a single Machine's twin from a set's that was restored without its owner.
func standsAlone(m *inventory.Machine) bool {
	switch {
	case inventory.MovedAlone(m.Twin):
		return true
	case m.CAPI != nil:
		return m.CAPI.Labels[clusterv1.MachineDeploymentNameLabel] == ""
	default:
		return m.Twin.Labels[names.MAPIMachineSetLabel] == ""
	}
}
