package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/convert"
)

var (
	errBlocked   = refusal(reasonBlocked, errors.New("refused"))
	errDeleted   = coded(outcomeFailed, reasonDeleted, errors.New("it has been deleted"))
	errDetached  = refusal(reasonDetaching, errors.New("someone has asked to detach it, which leaves its machines on Cluster API alone"))
	errOverruled = coded(outcomeFailed, reasonOverruled, errors.New("someone else changed the request; if that is a GitOps tool, make the change in Git"))
)

// refusal says why a subject may not move, as far as that is known before anything has.
func (m *move) refusal(ctx context.Context, f *fleet.Fleet, s *fleet.Subject) error {
	alone, err := m.isDetached(ctx, s)
	switch {
	case err != nil:
		return err
	case s.Phase() == bridgev1.PhaseDetaching && m.direction == detach:
		return nil
	case s.Phase() == bridgev1.PhaseDetaching:
		return fmt.Errorf("%s: %w", s, errDetached)
	case s.Stranded():
		return refusal(reasonSetMissing, f.NotFound(s))
	case s.Object == nil && !alone && m.direction == attach && s.Kind == bridgev1.SubjectMachineSet:
		return refusal(reasonNotFound, fmt.Errorf("no pool named %q in %s; 'oc capi status' lists them", s.Name, names.MachineNamespace))
	case s.Object == nil && !alone:
		return refusal(reasonNotFound, f.NotFound(s))
	case m.direction == attach:
		return m.attachRefusal(s)
	case alone && m.direction == detach:
		return nil
	case s.IsPool():
		return refusal(reasonStandalone, f.NotFound(s))
	case alone:
		return refusal(reasonStandalone, fmt.Errorf("%s is on Cluster API alone: it has no Machine API object to move from or return to", s))
	case s.Standalone() && m.direction == rollback:
		return refusal(reasonStandalone, fmt.Errorf("%s is not attached to its pool yet; 'oc capi status %s' says why", s, s.Argument()))
	case s.Refusal != "" && s.Handover == nil:
		return refusal(reasonUnsupported, fmt.Errorf("%s: %s", s, s.Refusal))
	case m.direction == detach:
		if _, err := m.inspectDetach(s); err != nil {
			return fmt.Errorf("%s: %w", s, err)
		}
	}
	return nil
}

func (m *move) attachRefusal(s *fleet.Subject) error {
	if s.Kind == bridgev1.SubjectMachine {
		return refusal(reasonUnsupported, fmt.Errorf("%s: only a MachineDeployment can be given a MachineSet", s))
	}
	if _, err := m.inspectAttach(s); err != nil {
		return fmt.Errorf("%s: %w", s.PoolTitle(), err)
	}
	return nil
}

// isDetached says whether the subject is on Cluster API alone.
func (m *move) isDetached(ctx context.Context, s *fleet.Subject) (bool, error) {
	if s.Kind == bridgev1.SubjectMachineSet || s.Object != nil {
		return s.IsPool(), nil
	}
	machine := &clusterv1.Machine{}
	if err := m.client.Get(ctx, client.ObjectKey{Namespace: names.MachineNamespace, Name: convert.Name(s.Name)}, machine); fleet.Absent(err) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("%s: reading its Cluster API Machine: %w", s, err)
	}
	return machine.Labels[names.HandoverLabel] == "", nil
}

// findings are what the checks say of a subject that they do not refuse.
type findings struct {
	// waiting is what has to happen before they can pass.
	waiting  string
	warnings []string
}

// inspect makes the checks that come just before a request. A rollback is never held.
func (m *move) inspect(s *fleet.Subject) (findings, error) {
	switch {
	case s.Phase() == bridgev1.PhaseDetaching:
		return findings{}, nil
	case m.direction == attach:
		return m.inspectAttach(s)
	case m.direction == detach && s.IsPool():
		return findings{}, nil
	case s.Object == nil:
		return findings{}, errDeleted
	case m.direction == detach:
		return m.inspectDetach(s)
	case m.direction == migrate && s.Phase() == bridgev1.PhaseMachineAPI:
		return m.inspectMigration(s)
	}
	return findings{}, nil
}

func (m *move) inspectMigration(s *fleet.Subject) (found findings, err error) {
	p := planFor(s, true, m.cluster)
	if p.Verdict == verdictBlocked {
		return found, failedChecks(p.checksWith(bridgev1.CheckFailed))
	}
	if pending := p.checksWith(bridgev1.CheckPending); len(pending) > 0 {
		found.waiting = fmt.Sprintf("checking %s: %s", pending[0].Name, pending[0].Message)
	} else if p.Verdict == verdictPending {
		found.waiting = "checking"
	}
	for _, check := range p.checksWith(bridgev1.CheckWarning) {
		found.warnings = append(found.warnings, check.Name+": "+check.Message)
	}
	return found, nil
}

// failedChecks is a refusal by the checks of a plan.
type failedChecks []bridgev1.Check

func (f failedChecks) Error() string { return errBlocked.Error() + describeChecks(f) }
func (f failedChecks) Unwrap() error { return errBlocked }

// operatorsVerdict reads a condition by which the operator says what it would do with a request.
func operatorsVerdict(s *fleet.Subject, condition string) (waiting, needsForce string, err error) {
	switch c := s.Condition(condition); {
	case !s.Observed():
		return "checking", "", nil
	case c.Status == metav1.ConditionUnknown:
		return cmp.Or(c.Message, "checking"), "", nil
	case c.Status == metav1.ConditionFalse && c.Reason == bridgev1.NeedsForceReason:
		return "", c.Message, nil
	case c.Status == metav1.ConditionFalse:
		return "", "", fmt.Errorf("%w: %s", errBlocked, c.Message)
	}
	return "", "", nil
}

func (m *move) inspectAttach(s *fleet.Subject) (found findings, err error) {
	switch why := s.AttachRefusal(m.cluster.name()); {
	case s.Object != nil && !s.Phase().Fenced():
		return found, refusal(reasonNotMigrated, errors.New("it is no pool: the Machine API has a MachineSet of that name, which is not migrated"))
	case s.Object != nil && !s.Standalone():
		return found, nil
	case why != "":
		return found, refusal(reasonUnsupported, errors.New(why))
	}
	found.waiting, _, err = operatorsVerdict(s, bridgev1.AttachableCondition)
	return found, err
}

func (m *move) inspectDetach(s *fleet.Subject) (found findings, err error) {
	switch {
	case s.Phase() != bridgev1.PhaseClusterAPI || s.Handover == nil || s.Handover.Spec.Target != bridgev1.AuthorityClusterAPI:
		return found, refusal(reasonNotMigrated, fmt.Errorf("it is not on Cluster API; run 'oc capi migrate %s' first", s.Argument()))
	case s.Standalone():
		return findings{waiting: "it is still being attached"}, nil
	}
	var needsForce string
	if found.waiting, needsForce, err = operatorsVerdict(s, bridgev1.DetachableCondition); err != nil {
		return found, err
	}
	losses := m.lossesOfDetach(s, needsForce)
	if len(losses) > 0 && !m.force {
		return found, refusal(reasonNeedsForce, fmt.Errorf("refused without --force:\n  %s", strings.Join(losses, "\n  ")))
	}
	for _, loss := range losses {
		found.warnings = append(found.warnings, "detaching although "+loss)
	}
	if by := fleet.ManagedBy(s.Object); by != "" && s.Kind == bridgev1.SubjectMachineSet {
		found.warnings = append(found.warnings, by+" seems to manage it; take the MachineSet out there, or a sync creates it again, which attaches the pool")
	} else if by != "" {
		found.warnings = append(found.warnings, by+" seems to manage it; take the Machine out there, or a sync creates it again, with a new VM")
	}
	return found, nil
}

// lossesOfDetach lists what would stop working. The operator sees no MachineAutoscaler, only the annotations that one comes to write.
func (m *move) lossesOfDetach(s *fleet.Subject, byOperator string) (losses []string) {
	if by := m.cluster.autoscalers.Targeting(s); by != "" {
		losses = append(losses, "it is autoscaled through "+by+", and OpenShift's autoscaler cannot scale a MachineDeployment")
	} else if err := m.cluster.autoscalers.Err; err != nil && s.Kind == bridgev1.SubjectMachineSet {
		losses = append(losses, "this command cannot tell whether an autoscaler targets it: "+err.Error())
	}
	if byOperator != "" {
		return append(losses, byOperator)
	}
	if s.IsWindows() {
		losses = append(losses, windowsLoss)
	}
	return losses
}

const windowsLoss = "it runs Windows, and the Windows Machine Config Operator sets up and upgrades only the Machine API's machines"

// atTarget says whether the subject is where it should be, with no request to the contrary.
func (m *move) atTarget(s *fleet.Subject) bool {
	switch m.direction {
	case detach:
		return s.Object == nil && s.Phase() != bridgev1.PhaseDetaching && s.MachineSetRequest() != "true"
	case attach:
		return s.Object != nil && !s.Standalone() && (s.MachineSetRequest() == "" || s.MachineSetRequest() == "true" && (attached(s) || s.Phase() != bridgev1.PhaseClusterAPI))
	}
	recorded := s.Handover == nil || s.Handover.Spec.Target == m.target
	return s.Phase() == bridgev1.Phase(m.target) && recorded && s.Requested() == m.target
}

// attached says whether the operator has made a pool's MachineSet and every twin.
func attached(s *fleet.Subject) bool {
	return s.Object != nil && !s.Standalone() && s.Observed() && s.Condition(bridgev1.SynchronizedCondition).Status == metav1.ConditionTrue
}
