package preflight

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/handover"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/protocol"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/setsync"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

func components(notReady error) []bridgev1.Check {
	r := report{name: componentsCheck}
	if notReady != nil {
		result := bridgev1.CheckFailed
		if passing, ok := errors.AsType[Temporary](notReady); ok && passing.Temporary() {
			result = bridgev1.CheckPending
		}
		r.add(result, notReady.Error(), "See oc get clusteroperator "+names.ClusterOperator+" -o yaml.")
	}
	return r.orPassed("Cluster API and the provider are running")
}

// conversion also returns what the subject's new machines would be made from, or nil.
func conversion(s *snapshot.Snapshot) (*convert.Set, []bridgev1.Check) {
	r, o := report{name: conversionCheck}, s.Subject().Object()
	where := fmt.Sprintf("%s %s -n %s", strings.ToLower(s.ID.Kind), s.ID.Name, names.MachineNamespace)
	edit := "Correct it with oc edit " + where + "."
	value, asked := o.GetAnnotations()[names.AuthoritativeAPIAnnotation]
	if asked && value != string(bridgev1.AuthorityMachineAPI) && value != string(bridgev1.AuthorityClusterAPI) {
		r.add(bridgev1.CheckWarning, fmt.Sprintf("the annotation %s is %q, not ClusterAPI or MachineAPI, and asks for nothing", names.AuthoritativeAPIAnnotation, value), edit)
	}
	if decide.DetachAsked(s) {
		r.add(bridgev1.CheckFailed, fmt.Sprintf("the annotation %s would detach it for good as soon as it had moved", names.DetachAnnotation),
			fmt.Sprintf("Remove it with oc annotate %s %s-, and detach after the migration if you mean to.", where, names.DetachAnnotation))
	}
	desired, err := s.Subject().Template()
	if err != nil {
		r.add(bridgev1.CheckFailed, err.Error(), edit)
		return nil, r.findings
	}
	if s.NameTaken {
		r.add(bridgev1.CheckFailed, setsync.NameTakenMessage(s), "Delete that MachineDeployment, or use a MachineSet of another name.")
		return nil, r.findings
	}
	if s.MAPISet != nil && s.MAPISet.Spec.Template.Spec.AuthoritativeAPI == protocol.ClusterAPI && s.Handover.Spec.Target != bridgev1.AuthorityClusterAPI {
		r.add(bridgev1.CheckWarning, "spec.template.spec.authoritativeAPI is ClusterAPI, so new Machines get no VM until the whole set has moved", edit)
	}
	for _, warning := range desired.Warnings {
		r.add(bridgev1.CheckWarning, warning, "")
	}
	return desired, r.orPassed("every setting converts")
}

func machines(s *snapshot.Snapshot) []bridgev1.Check {
	var pending, failed []string
	for _, m := range s.Machines {
		if m.Twin == nil {
			continue
		}
		_, obstacle := decide.Movable(s, m)
		switch {
		case obstacle == "":
		case m.TwinDeleting() || m.TwinID() == "" && !decide.TwinFailed(m):
			pending = append(pending, obstacle)
		default:
			failed = append(failed, obstacle)
		}
	}
	r := report{name: machinesCheck}
	if len(failed) > 0 {
		r.add(bridgev1.CheckFailed, outcome.Summarize(failed), "Correct each Machine, or delete it with oc delete machine -n "+names.MachineNamespace+".")
	}
	if len(pending) > 0 {
		r.add(bridgev1.CheckPending, outcome.Summarize(pending), "A migration waits for the Machine API to finish.")
	}
	return r.orPassed("every Machine is settled")
}

func healthChecks(s *snapshot.Snapshot, all []mapiv1beta1.MachineHealthCheck) []bridgev1.Check {
	r := report{name: healthChecksCheck}
	slices.SortFunc(all, func(a, b mapiv1beta1.MachineHealthCheck) int { return strings.Compare(a.Name, b.Name) })
	for i := range all {
		check := &all[i]
		selector, err := metav1.LabelSelectorAsSelector(&check.Spec.Selector)
		switch {
		case err != nil || !selects(s, selector):
		case handover.RemediatesExternally(check):
			r.add(bridgev1.CheckWarning, fmt.Sprintf("MachineHealthCheck %s remediates externally, and stays on the Machine API", check.Name),
				"Make sure that the remediator does not run as the machine-api-controllers service account.")
		default:
			r.add(bridgev1.CheckPassed, fmt.Sprintf("MachineHealthCheck %s will be translated", check.Name), "")
		}
	}
	return r.orPassed("no MachineHealthCheck applies")
}

func selects(s *snapshot.Snapshot, selector labels.Selector) bool {
	return s.MAPISet != nil && selector.Matches(labels.Set(s.MAPISet.Spec.Template.Labels)) ||
		slices.ContainsFunc(s.Machines, func(m *inventory.Machine) bool { return m.Twin != nil && selector.Matches(labels.Set(m.Twin.Labels)) })
}
