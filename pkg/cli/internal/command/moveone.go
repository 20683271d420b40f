package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
)

var (
	errBlocked   = errors.New("refused")
	errDeleted   = errors.New("it has been deleted")
	errDetached  = errors.New("someone detached it, which cannot be undone: its machines stay on Cluster API alone")
	errOverruled = errors.New("someone else changed the request; if that is a GitOps tool, see 'oc capi plan'")
)

// moveOne checks a subject, asks the operator to move it, and follows it to the end.
func (m *move) moveOne(ctx context.Context, s *fleet.Subject) (*fleet.Comparison, error) {
	deadline := deadlineAfter(m.timeout)
	// An earlier set may have taken minutes, so nothing that was read before still holds.
	if err := m.follow(ctx, s, deadline, m.checked); err != nil {
		return nil, fmt.Errorf("%s: nothing was changed: %w", s, err)
	}
	if m.atTarget(s) {
		m.resultf("%s is already on %s", s, m.target)
		return nil, nil
	}
	before, err := fleet.ReadMachineStates(ctx, m.client, s)
	if err != nil {
		return nil, fmt.Errorf("%s: nothing was changed: %w", s, err)
	}
	if err := m.request(ctx, s); err != nil {
		return nil, fmt.Errorf("%s: making the request: %w", s, err)
	}
	if !m.wait {
		m.resultf("%s: %s requested", s, m.command)
		return nil, nil
	}
	if err := m.follow(ctx, s, deadline, m.finished); err != nil {
		return nil, m.giveUp(ctx, s, err)
	}
	m.resultf("%s %s", s, m.done)

	after, err := fleet.ReadMachineStates(ctx, m.client, s)
	if err != nil {
		return nil, fmt.Errorf("%s is %s, but could not be compared with how it was: %w", s, m.done, err)
	}
	result := fleet.Compare(s, before, after)
	if result.Replaced {
		return result, fmt.Errorf("%s is %s, but a VM or Node is not the one it was", s, m.done)
	}
	return result, nil
}

// follow looks at the subject until step is no longer waiting.
func (m *move) follow(ctx context.Context, s *fleet.Subject, deadline time.Time, step func(*fleet.Subject) (waiting string, err error)) error {
	w := waiter{app: m.app, subject: s.String(), timeout: m.timeout, deadline: deadline, outages: &outageWatch{app: m.app, client: m.client}}
	err := w.until(ctx, func() (string, error) {
		if err := s.Refresh(ctx, m.client); err != nil {
			return retryUnlessDenied(err)
		}
		if s.Phase() == bridgev1.PhaseDetaching && m.direction != detach {
			return "", errDetached
		}
		return step(s)
	})
	// A quick detach comes and goes between two looks.
	if errors.Is(err, errDeleted) && m.isDetached(ctx, s) {
		return errDetached
	}
	return err
}

// checked holds a migration until the checks of plan have passed. A rollback is never held.
func (m *move) checked(s *fleet.Subject) (string, error) {
	switch {
	case s.Phase() == bridgev1.PhaseDetaching:
		return "", nil
	case s.Object == nil:
		return "", errDeleted
	case m.direction != migrate || s.Phase() != bridgev1.PhaseMachineAPI:
		return "", nil
	}
	p := planFor(s, true, m.cluster)
	if p.Verdict == verdictBlocked {
		return "", fmt.Errorf("%w%s", errBlocked, describeChecks(p.checksWith(bridgev1.CheckFailed)))
	}
	if p.Verdict == verdictPending && m.wait {
		if pending := p.checksWith(bridgev1.CheckPending); len(pending) > 0 {
			return fmt.Sprintf("checking %s: %s", pending[0].Name, pending[0].Message), nil
		}
		return "checking", nil
	}
	for _, check := range p.checksWith(bridgev1.CheckWarning) {
		m.notef("warning: %s: %s: %s", s, check.Name, check.Message)
	}
	return "", nil
}

// atTarget says whether the subject is where it should be, with no request to the contrary.
func (m *move) atTarget(s *fleet.Subject) bool {
	recorded := s.Handover == nil || s.Handover.Spec.Target == m.target
	return m.direction != detach && s.Phase() == bridgev1.Phase(m.target) && recorded && s.Requested() == m.target
}

func (m *move) finished(s *fleet.Subject) (string, error) {
	const notStarted = "waiting for the operator"
	switch {
	case m.direction == detach && s.Handover == nil:
		return "", nil
	case m.direction != detach && s.Object == nil:
		return "", errDeleted
	case s.Handover == nil:
		return notStarted, nil
	case s.Phase() != bridgev1.PhaseDetaching && s.Object != nil && s.Requested() != m.target:
		return "", errOverruled
	case s.Handover.Spec.Target != m.target:
		return notStarted, nil
	case s.Handover.Status.ObservedGeneration < s.Handover.Generation:
		// The conditions still speak of the phase before.
		return string(s.Phase()), nil
	case m.direction != detach && s.Phase() == bridgev1.Phase(m.target):
		return "", nil
	}
	switch progressing := s.Condition(bridgev1.ProgressingCondition); {
	case progressing.Status == metav1.ConditionFalse && progressing.Reason == bridgev1.BlockedReason:
		return "", fmt.Errorf("%w%s", errBlocked, cmp.Or(describeChecks(checksWith(s.Handover.Status.Checks, bridgev1.CheckFailed)), ": "+progressing.Message))
	case progressing.Status == metav1.ConditionTrue && progressing.Message != "":
		return fmt.Sprintf("%s: %s", s.Phase(), progressing.Message), nil
	case s.Phase().Authority() == bridgev1.AuthorityMigrating:
		return string(s.Phase()), nil
	}
	return notStarted, nil
}

// giveUp takes back a request that has not started, which would otherwise
// fire at some later time that nobody chose. One that has started goes on.
func (m *move) giveUp(ctx context.Context, s *fleet.Subject, cause error) error {
	unstartedMigration := m.direction == migrate && s.Phase() == bridgev1.PhaseMachineAPI
	unstartedDetach := m.direction == detach && s.Phase() != bridgev1.PhaseDetaching
	_, outage := errors.AsType[*fleet.Outage](cause)
	hopeless := outage || errors.Is(cause, errBlocked) || errors.Is(cause, errTimedOut)
	switch {
	case s.Object != nil && ((unstartedMigration && hopeless) || (unstartedDetach && (hopeless || errors.Is(cause, errOverruled)))):
		if err := m.withdraw(ctx, s); err != nil {
			return fmt.Errorf("%s: the request still stands (%s): %w", s, err.Error(), cause)
		}
		return fmt.Errorf("%s: the request was withdrawn: %w", s, cause)
	case outage:
		return fmt.Errorf("%s: the request stands, but %w", s, cause)
	case errors.Is(cause, errTimedOut) || errors.Is(cause, errInterrupted):
		cancel := ""
		if m.direction == migrate {
			cancel = fmt.Sprintf(", or cancel with 'oc capi rollback %s'", s.Argument())
		}
		return fmt.Errorf("%s: %w; the operator carries on: watch with 'oc capi status %s'%s", s, cause, s.Argument(), cancel)
	}
	return fmt.Errorf("%s: %w", s, cause)
}

func (m *move) request(ctx context.Context, s *fleet.Subject) error {
	if s.Phase() == bridgev1.PhaseDetaching {
		return nil
	}
	if m.direction == detach {
		value := "true"
		if m.force {
			value = names.DetachForce
		}
		return m.patch(ctx, s, func(_ client.Object, annotations map[string]string) { annotations[names.DetachAnnotation] = value })
	}
	return m.requestAuthority(ctx, s, m.target)
}

func (m *move) withdraw(ctx context.Context, s *fleet.Subject) error {
	if m.direction == detach {
		return m.patch(ctx, s, func(_ client.Object, annotations map[string]string) { delete(annotations, names.DetachAnnotation) })
	}
	return m.requestAuthority(ctx, s, bridgev1.AuthorityMachineAPI)
}

// requestAuthority uses spec.authoritativeAPI where the cluster acts on it, and the annotation elsewhere.
func (m *move) requestAuthority(ctx context.Context, s *fleet.Subject, target bridgev1.Authority) error {
	return m.patch(ctx, s, func(object client.Object, annotations map[string]string) {
		// A detach that was refused earlier must not follow, or outlive, this request.
		delete(annotations, names.DetachAnnotation)
		// A field that has the value already can ask for nothing.
		if field := authorityField(object); field != nil && string(*field) != string(target) {
			*field = mapiv1beta1.MachineAuthority(target)
			delete(annotations, names.AuthoritativeAPIAnnotation)
			return
		}
		annotations[names.AuthoritativeAPIAnnotation] = string(target)
	})
}

func (m *move) patch(ctx context.Context, s *fleet.Subject, change func(object client.Object, annotations map[string]string)) error {
	// Both sides get an annotation that the patch then leaves out. Otherwise
	// removing the last key would send null, and erase keys added since the read.
	base := s.Object.DeepCopyObject().(client.Object)
	annotations := map[string]string{"": ""}
	maps.Copy(annotations, base.GetAnnotations())
	base.SetAnnotations(annotations)
	changed := base.DeepCopyObject().(client.Object)
	change(changed, changed.GetAnnotations())
	return m.client.Patch(ctx, changed, client.MergeFrom(base))
}

// authorityField returns spec.authoritativeAPI, or nil where the Machine API does not act on it.
// The operator obeys the value ClusterAPI even there, so a rollback has to change it.
func authorityField(object client.Object) *mapiv1beta1.MachineAuthority {
	switch object := object.(type) {
	case *mapiv1beta1.MachineSet:
		if object.Status.AuthoritativeAPI != "" || object.Spec.AuthoritativeAPI == mapiv1beta1.MachineAuthorityClusterAPI {
			return &object.Spec.AuthoritativeAPI
		}
	case *mapiv1beta1.Machine:
		if object.Status.AuthoritativeAPI != "" || object.Spec.AuthoritativeAPI == mapiv1beta1.MachineAuthorityClusterAPI {
			return &object.Spec.AuthoritativeAPI
		}
	}
	return nil
}
