package doctor

import (
	"cmp"
	"context"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/handover"
	"github.com/capibridge/capibridge/pkg/internal/prismhealth"
)

func prismFault(reason string) *diagnosis {
	return cmp.Or(byCode(prismFaults...)[reason], prismCheckFailed)
}

// checkPrism reads what the provider has found with the cluster's credentials, and then with the sets' own.
func (e *exam) checkPrism(ctx context.Context) {
	var clusters infrav1.NutanixClusterList
	if !e.down(providerNotRunning) {
		e.reader.list(ctx, &clusters, names.MachineNamespace)
	}
	for _, cluster := range clusters.Items {
		at := place{object: "nutanixcluster/" + cluster.Name, name: names.DefaultCredentialsSecret}
		switch c := condition(cluster.Status.Conditions, infrav1.PrismCentralAvailableCondition); {
		case c.Status == "":
			e.await(checksPending, at, "the provider has not tried Prism Central yet", cluster.CreationTimestamp.Time, prompt)
		case c.Status != metav1.ConditionTrue:
			e.add(prismFault(c.Reason), at, "Prism Central cannot be used: "+c.Message)
			e.skip(stale[providerNotRunning]+", as they are now", "the provider cannot use Prism Central")
		default:
			if p := prismhealth.UnclaimedVMs(&cluster); p != nil && p.Reason == unclaimedVMs.code {
				e.add(unclaimedVMs, at, p.Message)
			} else if p != nil {
				// After an outage, the provider takes a while to search again.
				e.await(checkFailed, at, p.Message, c.LastTransitionTime.Time, prompt)
			}
		}
	}
	if c := e.condition(bridgev1.PrismConfiguredCondition); c.Status == metav1.ConditionFalse && !e.down(operatorNotRunning) && !e.has(prismFault(c.Reason)) && !e.idle() {
		e.add(prismFault(c.Reason), place{object: configPlace.object, name: names.DefaultCredentialsSecret}, c.Message)
	}
	e.prism = e.problem(isOneOf(prismFaults...))
	e.checkWorkerPools()
}

// idle says that the operator has installed nothing, on purpose.
func (e *exam) idle() bool {
	reason := e.condition(bridgev1.AvailableCondition).Reason
	return reason != noMachineAPI.code && idleness[reason] != nil || byCode(conflicts...)[reason] != nil
}

// reportAccess reports that the provider cannot ask about a machine's VM.
func (e *exam) reportAccess(vm *infrav1.NutanixMachine, c *metav1.Condition, at place) {
	at.secret = names.DefaultCredentialsSecret
	if own := vm.Spec.CredentialsSecret; own != nil {
		at.secret = own.Name
	}
	at.name = at.secret
	aboutAccount := slices.Contains([]string{infrav1.CredentialsMissingReason, infrav1.CredentialsRejectedReason, infrav1.PermissionDeniedReason}, c.Reason)
	switch sharesFault := e.prism != nil && (at.secret == names.DefaultCredentialsSecret || !aboutAccount); {
	case strings.Contains(c.Message, "does not show VM"):
		e.add(vmHidden, at, c.Message)
	case sharesFault && e.explained[vm.Name]:
		e.prism.holdsUp(at.object)
	case !sharesFault:
		// Each machine's message may name its own request.
		key := c.Reason + " " + at.secret
		e.accessFaults[key] = cmp.Or(e.accessFaults[key], c.Message)
		e.add(prismFault(c.Reason), at, "Prism Central cannot be used: "+e.accessFaults[key])
	}
}

// checkTemplates reads the provider's checks, and not the Handovers' copies, so it works with the operator down.
func (e *exam) checkTemplates(ctx context.Context) {
	if e.down(providerNotRunning) {
		return
	}
	var preflights infrav1.NutanixPreflightList
	e.reader.list(ctx, &preflights, names.MachineNamespace)
	for _, s := range e.sets {
		i := slices.IndexFunc(preflights.Items, func(p infrav1.NutanixPreflight) bool {
			return p.Name == handover.Name(s.subject.Subject) && p.Spec.TemplateName == s.Template
		})
		// Until a set is migrated, its checks say only whether it could be.
		if i < 0 || s.Authority != bridgev1.AuthorityClusterAPI || s.Reason == templateMissing.code || e.prism != nil {
			continue
		}
		if p := &preflights.Items[i]; p.Status.ObservedGeneration == p.Generation {
			e.reportChecks(s, p.Status.Checks)
		} else {
			e.await(checksPending, s.place(), "the provider has not checked the template yet", lastEdit(p), prompt)
		}
	}
}

func (e *exam) reportChecks(s *set, checks []infrav1.NutanixPreflightCheck) {
	for _, check := range checks {
		switch {
		case check.Passed || check.Name == infrav1.PreflightVMs:
			// Each machine speaks for its own VM.
		case check.Name == infrav1.PreflightPrismAccess:
			if !e.blameSet(s.Title(), s, prismFaults...) {
				e.add(prismCheckFailed.with(cmp.Or(check.Fix, prismCheckFailed.fix), checkPrism), s.place(), check.Message)
			}
			// The others were not made.
			return
		case check.Name == infrav1.PreflightTemplate:
			e.add(invalidSpec, s.place(), check.Message)
		case check.Name == infrav1.PreflightUserData:
			at := s.place()
			at.name = s.userDataSecret()
			e.add(noUserData, at, check.Message)
		default:
			e.add(prismCheckFailed.with(cmp.Or(check.Fix, prismCheckFailed.fix), showStatus), s.place(), check.Message)
		}
	}
}

func (s *set) userDataSecret() string {
	if md := s.subject.Deployment; md != nil && md.Spec.Template.Spec.Bootstrap.DataSecretName != nil {
		return *md.Spec.Template.Spec.Bootstrap.DataSecretName
	}
	return ""
}
