package preflight

import (
	"errors"
	"fmt"
	"strings"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/handover"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/decide"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/outcome"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/protocol"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/setsync"
	"github.com/capibridge/capibridge/pkg/operator/internal/migration/snapshot"
)

func components(s *snapshot.Snapshot, notReady error) []bridgev1.Check {
	r := report{name: componentsCheck}
	if refusal := decide.NoMachineAPI(s); refusal != "" {
		r.add(bridgev1.CheckFailed, refusal, "Delete it, and make a pool with oc capi generate.")
	}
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
	if on, key := decide.DetachRequest(s); on != nil {
		holder := where
		if on != o {
			holder = fmt.Sprintf("machinedeployment %s -n %s", on.GetName(), names.MachineNamespace)
		}
		r.add(bridgev1.CheckFailed, fmt.Sprintf("the annotation %s would detach it as soon as it had moved", key),
			fmt.Sprintf("Remove it with oc annotate %s %s-, and detach after the migration if you mean to.", holder, key))
	}
	desired, err := s.Subject().Template()
	if err != nil {
		r.add(bridgev1.CheckFailed, err.Error(), edit)
		return nil, r.findings
	}
	if s.NameTaken {
		r.add(bridgev1.CheckFailed, setsync.NameTakenMessage(s), "Keep that MachineDeployment, which has machines of its own. Scale this MachineSet to 0 and delete it, or make it again under another name.")
		return nil, r.findings
	}
	if s.MAPISet != nil && s.MAPISet.Spec.Template.Spec.AuthoritativeAPI == protocol.ClusterAPI && s.Handover.Spec.Target != bridgev1.AuthorityClusterAPI {
		r.add(bridgev1.CheckWarning, "spec.template.spec.authoritativeAPI is ClusterAPI, so new Machines get no VM until the whole set has moved", edit)
	}
	if err := s.CheckDomain(desired.Deployment.Spec.Template.Spec.FailureDomain); err != nil {
		r.add(bridgev1.CheckFailed, err.Error(), "Give the one in capibridge/cluster another name, and change the pools that use it.")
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

func healthChecks(s *snapshot.Snapshot) []bridgev1.Check {
	r := report{name: healthChecksCheck}
	for _, check := range s.HealthChecks {
		if handover.RemediatesExternally(check) {
			r.add(bridgev1.CheckWarning, fmt.Sprintf("MachineHealthCheck %s remediates externally, and stays on the Machine API", check.Name),
				"Make sure that the remediator does not run as the machine-api-controllers service account.")
		} else {
			r.add(bridgev1.CheckPassed, fmt.Sprintf("MachineHealthCheck %s will be translated", check.Name), "")
		}
	}
	return r.orPassed("no MachineHealthCheck applies")
}

// rolloutPolicy warns of the one case in which machines are replaced straight after a migration.
func rolloutPolicy(s *snapshot.Snapshot) []bridgev1.Check {
	r := report{name: policyCheck}
	if s.RolloutPolicy != nil {
		r.add(bridgev1.CheckWarning, fmt.Sprintf("once the set is migrated, MachineRolloutPolicy %s replaces every machine that differs from the template", s.ID.Name),
			"Delete the policy first, if those machines are to stay.")
	}
	return r.findings
}
