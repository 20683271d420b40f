package migration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/handover"
)

// The names of the bridge's own checks. The provider's come with its preflight.
const (
	checkComponents   = "Components"
	checkConversion   = "Conversion"
	checkMachines     = "Machines"
	checkSecrets      = "Secrets"
	checkHealthChecks = "HealthChecks"
	checkPrism        = "Prism"
)

// runChecks finds out whether an unmigrated subject could move.
func (w *world) runChecks(ctx context.Context) error {
	if err := w.ready(ctx); err != nil {
		result := bridgev1.CheckFailed
		if passing := interface{ Temporary() bool }(nil); errors.As(err, &passing) && passing.Temporary() {
			result = bridgev1.CheckPending
		}
		w.note(checkComponents, result, err.Error(), "See oc get clusteroperator "+names.ClusterOperator+" -o yaml.")
	}
	w.otherwisePassed(checkComponents, "Cluster API and the provider are running")
	desired := w.checkConversion()
	w.checkMachines()
	if err := w.checkHealthChecks(ctx); err != nil {
		return err
	}
	if desired == nil {
		return nil
	}
	if err := w.checkSecrets(ctx, desired); err != nil {
		return err
	}
	if err := w.checkPrism(ctx, desired); err != nil {
		return err
	}
	return w.prune(ctx)
}

// admit lets a requested migration start. Machines that have not settled do not
// hold it, because the fence has to go up before they ever might.
func (w *world) admit(context.Context) error {
	if w.handover.Spec.Target != bridgev1.AuthorityClusterAPI {
		return nil
	}
	if failed := findings(w.checks, bridgev1.CheckFailed); len(failed) > 0 {
		return waitForEach(bridgev1.BlockedReason, failed)
	}
	others := slices.DeleteFunc(slices.Clone(w.checks), func(c bridgev1.Check) bool { return c.Name == checkMachines })
	return waitForEach(bridgev1.ChecksPendingReason, findings(others, bridgev1.CheckPending))
}

func findings(checks []bridgev1.Check, result bridgev1.CheckResult) []string {
	var messages []string
	for _, c := range checks {
		if c.Result == result {
			messages = append(messages, c.Message)
		}
	}
	return messages
}

func verdict(checks []bridgev1.Check) metav1.ConditionStatus {
	switch {
	case len(findings(checks, bridgev1.CheckFailed)) > 0:
		return metav1.ConditionFalse
	case len(findings(checks, bridgev1.CheckPending)) > 0:
		return metav1.ConditionUnknown
	default:
		return metav1.ConditionTrue
	}
}

func (w *world) note(name string, result bridgev1.CheckResult, message, fix string) {
	w.checks = append(w.checks, bridgev1.Check{Name: name, Result: result, Message: message, Fix: fix})
}

func (w *world) otherwisePassed(name, message string) {
	if !slices.ContainsFunc(w.checks, func(c bridgev1.Check) bool { return c.Name == name }) {
		w.note(name, bridgev1.CheckPassed, message, "")
	}
}

// checkConversion returns what the subject's new machines would be made from, or nil.
func (w *world) checkConversion() *convert.Set {
	if lone := w.lone(); lone != nil {
		w.desired, w.conversionErr = convert.MachineSet(asSet(lone), w.options())
	}
	edit := fmt.Sprintf("Correct it with oc edit %s %s -n %s.", strings.ToLower(w.subject.Kind), w.subject.Name, names.MachineNamespace)
	if value, ok := w.front().GetAnnotations()[names.AuthoritativeAPIAnnotation]; ok &&
		value != string(bridgev1.AuthorityMachineAPI) && value != string(bridgev1.AuthorityClusterAPI) {
		w.note(checkConversion, bridgev1.CheckWarning,
			fmt.Sprintf("the annotation %s is %q, not ClusterAPI or MachineAPI, and asks for nothing", names.AuthoritativeAPIAnnotation, value), edit)
	}
	if w.conversionErr != nil {
		w.note(checkConversion, bridgev1.CheckFailed, w.conversionErr.Error(), edit)
		return nil
	}
	if w.nameTaken {
		w.note(checkConversion, bridgev1.CheckFailed, w.nameTakenMessage(), "Delete that MachineDeployment, or use a MachineSet of another name.")
		return nil
	}
	if w.set != nil && w.set.Spec.Template.Spec.AuthoritativeAPI == toClusterAPI && w.handover.Spec.Target != bridgev1.AuthorityClusterAPI {
		w.note(checkConversion, bridgev1.CheckWarning, "spec.template.spec.authoritativeAPI is ClusterAPI, so new Machines get no VM until the whole set has moved", edit)
	}
	for _, warning := range w.desired.Warnings {
		w.note(checkConversion, bridgev1.CheckWarning, warning, "")
	}
	w.otherwisePassed(checkConversion, "every setting converts")
	return w.desired
}

func (w *world) nameTakenMessage() string {
	return fmt.Sprintf("a MachineDeployment named %s exists, and is not this set's", w.capiName())
}

// asSet is a set of one, through which a Machine that has no set gets a template for the provider to check.
func asSet(m *mapiv1beta1.Machine) *mapiv1beta1.MachineSet {
	set := &mapiv1beta1.MachineSet{ObjectMeta: metav1.ObjectMeta{Namespace: m.Namespace, Name: m.Name, Labels: m.Labels}}
	set.Spec.Selector.MatchLabels = m.Labels
	set.Spec.Template.Labels = m.Labels
	set.Spec.Template.Spec.ProviderSpec = m.Spec.ProviderSpec
	return set
}

func (w *world) checkMachines() {
	var pending, failed []string
	for _, p := range w.pairs {
		if p.twin == nil {
			continue
		}
		_, obstacle := w.convertMachine(p.twin)
		switch {
		case obstacle == "":
		case deleting(p.twin) || providerID(p.twin) == "" && phase(p.twin) != mapiv1beta1.PhaseFailed:
			pending = append(pending, obstacle)
		default:
			failed = append(failed, obstacle)
		}
	}
	if len(failed) > 0 {
		w.note(checkMachines, bridgev1.CheckFailed, summarize(failed), "Correct each Machine, or delete it with oc delete machine -n "+names.MachineNamespace+".")
	}
	if len(pending) > 0 {
		w.note(checkMachines, bridgev1.CheckPending, summarize(pending), "A migration waits for the Machine API to finish.")
	}
	w.otherwisePassed(checkMachines, "every Machine is settled")
}

func (w *world) checkSecrets(ctx context.Context, desired *convert.Set) error {
	credentials := names.DefaultCredentialsSecret
	if own := desired.Template.Spec.Template.Spec.CredentialsSecret; own != nil {
		credentials = own.Name
	}
	for _, needed := range []struct{ name, key string }{
		{credentials, "credentials"},
		{ptr.Deref(desired.Deployment.Spec.Template.Spec.Bootstrap.DataSecretName, names.DefaultUserDataSecret), "userData"},
	} {
		secret, err := find[corev1.Secret](ctx, w.api, needed.name)
		if err != nil {
			return err
		}
		fix := fmt.Sprintf("Create it in %s, with the key %s.", names.MachineNamespace, needed.key)
		if secret == nil {
			w.note(checkSecrets, bridgev1.CheckFailed, fmt.Sprintf("Secret %s does not exist", needed.name), fix)
		} else if len(secret.Data[needed.key]) == 0 {
			w.note(checkSecrets, bridgev1.CheckFailed, fmt.Sprintf("Secret %s has no key %s", needed.name, needed.key), fix)
		}
	}
	w.otherwisePassed(checkSecrets, "the credentials and the user data exist")
	return nil
}

func (w *world) checkHealthChecks(ctx context.Context) error {
	var list mapiv1beta1.MachineHealthCheckList
	if err := w.client.List(ctx, &list, inNamespace); err != nil {
		return err
	}
	slices.SortFunc(list.Items, func(a, b mapiv1beta1.MachineHealthCheck) int { return strings.Compare(a.Name, b.Name) })
	for i := range list.Items {
		check := &list.Items[i]
		selector, err := metav1.LabelSelectorAsSelector(&check.Spec.Selector)
		if err != nil || !w.selectedBy(selector) {
			continue
		}
		requirements, _ := selector.Requirements()
		lost := slices.IndexFunc(requirements, func(r labels.Requirement) bool { return !mirrorable(r.Key()) })
		switch {
		case handover.RemediatesExternally(check):
			w.note(checkHealthChecks, bridgev1.CheckWarning, fmt.Sprintf("MachineHealthCheck %s remediates externally, and stays on the Machine API", check.Name),
				"Make sure that the remediator does not run as the machine-api-controllers service account.")
		case lost >= 0:
			w.note(checkHealthChecks, bridgev1.CheckFailed,
				fmt.Sprintf("MachineHealthCheck %s selects by the label %s, which a Cluster API Machine cannot carry without changing its Node", check.Name, requirements[lost].Key()),
				"Select by another label, such as "+names.MAPIMachineSetLabel+".")
		default:
			w.note(checkHealthChecks, bridgev1.CheckPassed, fmt.Sprintf("MachineHealthCheck %s will be translated", check.Name), "")
		}
	}
	w.otherwisePassed(checkHealthChecks, "no MachineHealthCheck applies")
	return nil
}

func (w *world) selectedBy(selector labels.Selector) bool {
	return w.set != nil && selector.Matches(labels.Set(w.set.Spec.Template.Labels)) ||
		slices.ContainsFunc(w.pairs, func(p *pair) bool { return p.twin != nil && selector.Matches(labels.Set(p.twin.Labels)) })
}

// checkPrism asks the provider, the only one that talks to Prism, and passes its answer on.
func (w *world) checkPrism(ctx context.Context, desired *convert.Set) error {
	if err := w.ensureTemplate(ctx, desired.Template); err != nil {
		return err
	}
	spec := infrav1.NutanixPreflightSpec{
		ClusterName:   desired.Deployment.Spec.ClusterName,
		TemplateName:  desired.Template.Name,
		FailureDomain: desired.Deployment.Spec.Template.Spec.FailureDomain,
	}
	for _, p := range w.pairs {
		if p.twin != nil && !p.deleting() && providerID(p.twin) != "" {
			spec.ProviderIDs = append(spec.ProviderIDs, providerID(p.twin))
		}
	}
	preflight, err := find[infrav1.NutanixPreflight](ctx, w.reader, w.name())
	if err != nil {
		return err
	}
	if preflight == nil {
		preflight = &infrav1.NutanixPreflight{ObjectMeta: metav1.ObjectMeta{Name: w.name()}, Spec: spec}
		setLabel(preflight, clusterv1.ClusterNameLabel, spec.ClusterName)
		err = w.create(ctx, preflight)
	} else {
		err = w.upkeep(ctx, preflight, func() { preflight.Spec = spec })
	}
	if err != nil {
		return err
	}
	if preflight.Status.ObservedGeneration != preflight.Generation {
		w.note(checkPrism, bridgev1.CheckPending, "the provider has not checked Prism yet", "")
		return nil
	}
	for _, c := range preflight.Status.Checks {
		result := bridgev1.CheckFailed
		if c.Passed {
			result = bridgev1.CheckPassed
		}
		w.note(c.Name, result, c.Message, c.Fix)
	}
	return nil
}
