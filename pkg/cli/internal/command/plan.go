package command

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/cli/internal/fleet"
	"github.com/capibridge/capibridge/pkg/cli/internal/output"
	"github.com/capibridge/capibridge/pkg/convert"
)

// verdict says whether a subject can move.
type verdict string

const (
	verdictReady     verdict = "Ready"
	verdictBlocked   verdict = "Blocked"
	verdictPending   verdict = "Pending"
	verdictMigrating verdict = "Migrating"
	verdictMigrated  verdict = "Migrated"
)

const checkOperator = "check 'oc get capibridge " + names.Config + " -o yaml'"

// checkTimeout is how long a plan waits for checks that are pending.
const checkTimeout = 30 * time.Second

// plan is what a migration would do to one subject.
type plan struct {
	bridgev1.Subject
	Authority bridgev1.Authority `json:"authority"`
	Verdict   verdict            `json:"verdict"`
	Machines  int                `json:"machines"`
	// Creates lists the Cluster API objects that will stand for the subject.
	Creates []plannedObject  `json:"creates"`
	Checks  []bridgev1.Check `json:"checks"`
	// ArgoCD is what to add to the Application that manages the subject, in YAML.
	ArgoCD string `json:"argoCDIgnoreRules,omitempty"`
}

// planReport is the top level of a plan in JSON or YAML.
type planReport struct {
	Items []plan `json:"items"`
	// PluralNames is the API that plurals reach now.
	PluralNames bridgev1.PluralNames `json:"pluralNames,omitempty"`
}

type plannedObject struct {
	Kind string `json:"kind"`
	Name string `json:"name"`
}

func (a *app) planCommand() *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "plan SET|machine/NAME ... | -l SELECTOR | --all",
		Short: "Say whether sets can move to Cluster API, and what is in the way",
		Long: `Say for each set whether it can move to Cluster API, what will be created, and what is in the way.

Nothing is changed. The provider runs the checks against Prism, so this command needs no route to it.
The exit code is 1 if a set is blocked, if one that has moved could not make a new machine, or if
checks are still pending at the timeout.`,
		Example: `  # Check every set
  oc capi plan --all

  # List the sets that are blocked
  oc capi plan --all -o json | jq -r '.items[] | select(.verdict == "Blocked") | .name'`,
	}
	selected := a.selectionFlags(cmd)
	cmd.Flags().DurationVar(&timeout, "timeout", checkTimeout, "How long to wait for pending checks")
	outputFormat := output.Flag(cmd, "", output.Wide, output.JSON, output.YAML)
	cmd.RunE = action(func(ctx context.Context, _ []string) error {
		c, err := a.connect()
		if err != nil {
			return err
		}
		if err := a.requireOperator(ctx, c); err != nil {
			return err
		}
		return a.showPlans(ctx, c, selected, timeout, outputFormat)
	})
	return cmd
}

func (a *app) showPlans(ctx context.Context, c client.Client, selected *selection, timeout time.Duration, outputFormat *output.Format) error {
	plans, err := a.settledPlans(ctx, c, selected, timeout)
	if err != nil {
		return err
	}
	plurals, err := readPlurals(ctx, c)
	switch {
	case err != nil:
		return err
	case outputFormat.Structured():
		if err := output.Print(a.Out, outputFormat, planReport{Items: append([]plan{}, plans...), PluralNames: plurals.reach}); err != nil {
			return err
		}
	case len(plans) == 0:
		a.notef("There is no Nutanix worker MachineSet or Machine to move.")
	default:
		a.resultf("%s", describePlans(plans, outputFormat.Value == output.Wide))
	}
	if plurals.description != "" && !outputFormat.Structured() {
		a.resultf("\n%s", plurals.description)
	}
	return planFailures(plans)
}

func planFailures(plans []plan) error {
	var notReady, failing, unchecked []string
	for _, p := range plans {
		switch {
		case p.Verdict == verdictBlocked || p.Verdict == verdictPending:
			notReady = append(notReady, p.title())
		case p.Verdict == verdictMigrated && len(p.checksWith(bridgev1.CheckFailed)) > 0:
			failing = append(failing, p.title())
		case p.pending():
			unchecked = append(unchecked, p.title())
		}
	}
	failure := func(what string, titles []string) error {
		if len(titles) == 0 {
			return nil
		}
		return fmt.Errorf("%s %s", what, strings.Join(titles, ", "))
	}
	return errors.Join(failure("cannot move yet:", notReady), failure("new machines would fail in", failing), failure("not checked yet:", unchecked))
}

// pending says whether waiting could change the outcome.
func (p plan) pending() bool {
	return p.Verdict == verdictPending || p.Verdict == verdictMigrated && len(p.checksWith(bridgev1.CheckPending)) > 0
}

// settledPlans waits, up to timeout, until no plan is pending.
func (a *app) settledPlans(ctx context.Context, c client.Client, selected *selection, timeout time.Duration) ([]plan, error) {
	cluster, err := readClusterContext(ctx, c)
	if err != nil {
		return nil, err
	}
	deadline := time.Now().Add(timeout)
	for waited := false; ; waited = true {
		f, err := fleet.Read(ctx, c)
		if err != nil {
			return nil, err
		}
		for _, s := range f.WithoutObject() {
			if !waited && selected.all && s.Stranded() {
				a.notef("warning: skipped: %v", f.NotFound(s))
			}
		}
		subjects, err := selected.from(f)
		errs := []error{err}
		var plans []plan
		for _, s := range subjects {
			if s.Object == nil {
				errs = append(errs, f.NotFound(s))
				continue
			}
			plans = append(plans, planFor(s, f.Installed, cluster))
		}
		pending := slices.ContainsFunc(plans, plan.pending)
		if err := errors.Join(errs...); err != nil || !pending || !time.Now().Before(deadline) {
			return plans, err
		}
		if !waited {
			a.notef("Waiting for checks...")
		}
		if !sleep(ctx, 4*a.interval) {
			return nil, errInterrupted
		}
	}
}

// clusterContext is what a plan needs to know about the cluster, beyond its subject.
type clusterContext struct {
	infrastructure *configv1.Infrastructure
	autoscalers    fleet.Autoscalers
}

// name is the name of the Cluster, or "" where there is no Infrastructure.
func (c clusterContext) name() string {
	if c.infrastructure == nil {
		return ""
	}
	return c.infrastructure.Status.InfrastructureName
}

func readClusterContext(ctx context.Context, c client.Client) (clusterContext, error) {
	infra, err := fleet.ReadInfrastructure(ctx, c)
	return clusterContext{infrastructure: infra, autoscalers: fleet.ReadAutoscalers(ctx, c)}, err
}

func planFor(s *fleet.Subject, installed bool, cluster clusterContext) plan {
	p := plan{Subject: s.Subject, Authority: s.Phase().Authority(), Machines: len(s.Machines), Creates: []plannedObject{}}
	if s.Refusal != "" && s.Handover == nil {
		p.Verdict = verdictBlocked
		p.Checks = []bridgev1.Check{{Name: "Subject", Result: bridgev1.CheckFailed, Message: s.Refusal}}
		return p
	}
	creates, conversionErr := plannedObjects(s, cluster.infrastructure)
	switch {
	case !installed:
		p.Checks = append(p.Checks, bridgev1.Check{Name: "Operator", Result: bridgev1.CheckFailed, Message: fleet.NotInstalled, Fix: "install it, and " + checkOperator})
	case !s.Observed():
		p.Checks = append(p.Checks, bridgev1.Check{Name: "Operator", Result: bridgev1.CheckPending, Message: "the operator has not yet checked this version of the " + s.Kind, Fix: "if this lasts, " + checkOperator})
	default:
		p.Checks = append(p.Checks, s.Handover.Status.Checks...)
	}
	// Where there is an operator, its conversion counts: it may be of another version.
	if conversionErr != nil && !installed {
		p.Checks = append(p.Checks, bridgev1.Check{Name: "Conversion", Result: bridgev1.CheckFailed, Message: conversionErr.Error(), Fix: "correct the field"})
	}
	gitOps, rules := fleet.CheckGitOps(s)
	p.Checks, p.ArgoCD = append(p.Checks, cluster.autoscalers.Check(s), gitOps), rules
	if s.IsWindows() {
		p.Checks = append(p.Checks, bridgev1.Check{Name: "Windows", Result: bridgev1.CheckWarning, Message: windowsLoss + ", so migrate it but do not detach it"})
	}

	switch migratable := s.Condition(bridgev1.MigratableCondition).Status; {
	case p.Authority == bridgev1.AuthorityClusterAPI:
		p.Verdict = verdictMigrated
		return p
	case p.Authority == bridgev1.AuthorityMigrating:
		p.Verdict = verdictMigrating
	case len(p.checksWith(bridgev1.CheckFailed)) > 0:
		p.Verdict = verdictBlocked
	case len(p.checksWith(bridgev1.CheckPending)) > 0 || migratable != metav1.ConditionTrue:
		p.Verdict = verdictPending
	default:
		p.Verdict = verdictReady
	}
	p.Creates = creates
	return p
}

func plannedObjects(s *fleet.Subject, infra *configv1.Infrastructure) ([]plannedObject, error) {
	options := convert.Options{Form: convert.Bridged, Infrastructure: infra}
	out := []plannedObject{}
	switch object := s.Object.(type) {
	case *mapiv1beta1.MachineSet:
		set, err := convert.MachineSet(object, options)
		if err != nil {
			return out, err
		}
		template := set.Template.Name
		if s.Observed() {
			template = cmp.Or(s.Handover.Status.TemplateName, template)
		}
		out = append(out,
			plannedObject{"MachineDeployment", set.Deployment.Name}, plannedObject{"MachineSet", set.Deployment.Name},
			plannedObject{infrav1.NutanixMachineTemplateKind, template})
	case *mapiv1beta1.Machine:
		if _, err := convert.Machine(object, options); err != nil {
			return out, err
		}
	}
	for _, machine := range s.Machines {
		if name := convert.Name(machine.Name); machine.DeletionTimestamp == nil {
			out = append(out, plannedObject{"Machine", name}, plannedObject{infrav1.NutanixMachineKind, name})
		}
	}
	return out, nil
}

func (p plan) title() string {
	return (&fleet.Subject{Subject: p.Subject}).String()
}

func (p plan) checksWith(results ...bridgev1.CheckResult) []bridgev1.Check {
	return checksWith(p.Checks, results...)
}

func checksWith(checks []bridgev1.Check, results ...bridgev1.CheckResult) []bridgev1.Check {
	return slices.DeleteFunc(slices.Clone(checks), func(c bridgev1.Check) bool { return !slices.Contains(results, c.Result) })
}

func describePlans(plans []plan, wide bool) string {
	rows := [][]string{{"NAME", "AUTHORITY", "MACHINES", "VERDICT", "IN THE WAY", "WARNINGS"}}
	var details strings.Builder
	for _, p := range plans {
		rows = append(rows, []string{
			p.title(), string(p.Authority), strconv.Itoa(p.Machines), string(p.Verdict),
			checkNames(p.checksWith(bridgev1.CheckFailed, bridgev1.CheckPending)), checkNames(p.checksWith(bridgev1.CheckWarning)),
		})
		fmt.Fprintf(&details, "\n\n%s", p.title())
		if len(p.Creates) > 0 {
			fmt.Fprintf(&details, "\n  Cluster API objects: %s", describeObjects(p.Creates))
		}
		shown := p.checksWith(bridgev1.CheckFailed, bridgev1.CheckPending, bridgev1.CheckWarning)
		if passed := p.checksWith(bridgev1.CheckPassed); wide {
			shown = append(passed, shown...)
		} else if len(passed) > 0 {
			fmt.Fprintf(&details, "\n  Passed: %s", checkNames(passed))
		}
		details.WriteString(describeChecks(shown))
		if p.ArgoCD != "" {
			fmt.Fprintf(&details, "\n  Add to the Argo CD Application:\n%s", output.Indent(p.ArgoCD, "    "))
		}
	}
	return output.Table(rows) + details.String()
}

func describeObjects(objects []plannedObject) string {
	var parts []string
	machines := 0
	for _, object := range objects {
		switch object.Kind {
		case "Machine":
			machines++
		case infrav1.NutanixMachineKind:
		default:
			parts = append(parts, object.Kind+" "+object.Name)
		}
	}
	if machines > 0 {
		parts = append(parts, output.Plural(machines, "Machine")+" and "+output.Plural(machines, "NutanixMachine")+" for the existing VMs")
	}
	return strings.Join(parts, ", ")
}

// describeChecks starts each check on a new, indented line.
func describeChecks(checks []bridgev1.Check) string {
	var out strings.Builder
	for _, check := range checks {
		out.WriteString(strings.TrimSuffix(fmt.Sprintf("\n  %s: %s: %s", check.Result, check.Name, output.OneLine(check.Message)), ": "))
		if check.Fix != "" {
			fmt.Fprintf(&out, "\n    Fix: %s", output.OneLine(check.Fix))
		}
	}
	return out.String()
}

func checkNames(checks []bridgev1.Check) string {
	var out []string
	for _, check := range checks {
		if !slices.Contains(out, check.Name) {
			out = append(out, check.Name)
		}
	}
	return cmp.Or(strings.Join(out, ", "), "-")
}
