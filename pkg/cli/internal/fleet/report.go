package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/vmspec"
)

// SetReport is the status of a set or of a single machine, under either API.
type SetReport struct {
	// Kind is MachineSet or Machine, or MachineDeployment where there is no Machine API object.
	Kind         string                 `json:"kind"`
	Name         string                 `json:"name"`
	Authority    bridgev1.Authority     `json:"authority"`
	Phase        bridgev1.Phase         `json:"phase,omitempty"`
	Desired      int32                  `json:"desired"`
	Current      int32                  `json:"current"`
	Ready        int32                  `json:"ready"`
	Outdated     []string               `json:"outdatedMachines,omitempty"`
	Synchronized metav1.ConditionStatus `json:"synchronized,omitempty"`
	Migratable   metav1.ConditionStatus `json:"migratable,omitempty"`
	Template     string                 `json:"template,omitempty"`
	// Checks say whether Cluster API could make a new machine.
	Checks    []bridgev1.Check `json:"checks,omitempty"`
	Rollout   *RolloutSummary  `json:"rollout,omitempty"`
	Policy    *PolicySummary   `json:"rolloutPolicy,omitempty"`
	BootImage *BootImageReport `json:"bootImage,omitempty"`
	// NextStep says what to do about the machines that are out of date.
	NextStep string `json:"-"`
	// Settled is true if the set has the machines that it asks for, all Ready, and nothing is under way or in doubt.
	Settled  bool            `json:"settled"`
	Reason   string          `json:"reason"`
	Message  string          `json:"message,omitempty"`
	Machines []MachineReport `json:"machines"`

	labels labels.Set
}

func newReport(kind, name string, desired int32, withLabels map[string]string) SetReport {
	return SetReport{
		Kind: kind, Name: name, Authority: bridgev1.AuthorityClusterAPI, Desired: desired,
		Settled: true, Reason: bridgev1.AsExpectedReason, labels: withLabels,
	}
}

// Reports returns the Machine API's sets and machines, and then those that are on Cluster API alone.
func (snap *Snapshot) Reports() []SetReport {
	var out, pools []SetReport
	for _, s := range slices.Concat(snap.Fleet.Movable(), snap.Fleet.WithoutObject()) {
		if s.Standalone() {
			pools = append(pools, snap.poolReport(s))
		} else {
			out = append(out, snap.subjectReport(s))
		}
	}
	unbridged := snap.unbridged()
	for i := range snap.deployments.Items {
		if md := &snap.deployments.Items[i]; unbridged(md) {
			pools = append(pools, snap.poolReport(&Subject{Subject: bridgev1.Subject{Kind: bridgev1.SubjectMachineSet, Name: md.Name}, Deployment: md}))
		}
	}
	slices.SortStableFunc(pools, func(a, b SetReport) int { return cmp.Compare(a.Name, b.Name) })
	out = append(out, pools...)
	for i := range snap.capiSets.Items {
		if set := &snap.capiSets.Items[i]; unbridged(set) {
			out = append(out, snap.bareSetReport(set))
		}
	}
	for i, machine := range snap.capiMachines.Items {
		if unbridged(&snap.capiMachines.Items[i]) && machine.Labels[clusterv1.MachineSetNameLabel] == "" {
			s := &Subject{Subject: bridgev1.Subject{Kind: bridgev1.SubjectMachine, Name: machine.Name}}
			out = append(out, snap.withMachines(newReport(s.Kind, s.Name, 1, machine.Labels), snap.inventory(s)))
		}
	}
	for i := range out {
		out[i].judgePendingChecks()
		out[i] = snap.qualify(out[i])
	}
	return out
}

func (snap *Snapshot) subjectReport(s *Subject) SetReport {
	r := newReport(s.Kind, s.Name, s.replicas(), s.Labels())
	r.Authority, r.Synchronized = s.Phase().Authority(), s.Condition(bridgev1.SynchronizedCondition).Status
	if s.Handover != nil {
		r.Phase, r.Template, r.Outdated = s.Phase(), s.Handover.Status.TemplateName, s.Handover.Status.OutdatedMachines
	}
	if r.Authority == bridgev1.AuthorityMachineAPI {
		r.Migratable = s.Condition(bridgev1.MigratableCondition).Status
	}
	if s.Stranded() {
		r.Synchronized = metav1.ConditionFalse
		r.unsettle(bridgev1.MachineSetMissingReason, s.StrandedMessage())
	}
	if s.Deployment != nil && s.Phase() == bridgev1.PhaseClusterAPI {
		snap.judgeDeployment(&r, s.Deployment)
	}
	snap.judgeHandover(&r, s)
	snap.judgeReplacements(&r, s)
	return snap.withMachines(r, snap.inventory(s))
}

// poolReport takes a MachineDeployment with or without a Handover.
func (snap *Snapshot) poolReport(s *Subject) SetReport {
	r, found := newReport(DeploymentKind, convert.Name(s.Name), s.replicas(), s.Labels()), snap.inventory(s)
	if md := s.Deployment; md != nil {
		snap.judgeDeployment(&r, md)
		snap.compareWithTemplate(&r, found, &md.Spec.Template.Spec)
	}
	if s.Handover != nil {
		r.Phase, r.Synchronized = s.Phase(), s.Condition(bridgev1.SynchronizedCondition).Status
		snap.judgeHandover(&r, s)
	}
	if s.Deployment == nil {
		r.Desired = 0
		r.unsettle(reasonObjectMissing, "its MachineDeployment is gone, or is not restored yet")
	}
	snap.judgeReplacements(&r, s)
	return snap.withMachines(r, found)
}

func (snap *Snapshot) bareSetReport(set *clusterv1.MachineSet) SetReport {
	s := &Subject{Subject: bridgev1.Subject{Kind: bridgev1.SubjectMachineSet, Name: set.Name}}
	r, found := newReport(s.Kind, s.Name, ptr.Deref(set.Spec.Replicas, 1), set.Labels), snap.inventory(s)
	snap.judgeOwner(&r, s.Kind, set, &set.Spec.Template.Spec)
	snap.compareWithTemplate(&r, found, &set.Spec.Template.Spec)
	return snap.withMachines(r, found)
}

// compareWithTemplate calls no machine outdated while one of its objects, or the template, is missing.
func (snap *Snapshot) compareWithTemplate(r *SetReport, found inventory.Inventory, spec *clusterv1.MachineSpec) {
	r.Template = spec.InfrastructureRef.Name
	template := snap.template(r.Template)
	for _, m := range found.Living() {
		if template != nil && m.CAPI != nil && m.Infra != nil &&
			vmspec.Outdated(vmspec.Settings{Machine: m.CAPI.Spec, VM: m.Infra.Spec}, vmspec.Settings{Machine: *spec, VM: template.Spec.Template.Spec}) {
			r.Outdated = append(r.Outdated, m.Name)
		}
	}
	slices.Sort(r.Outdated)
}

func (snap *Snapshot) withMachines(r SetReport, found inventory.Inventory) SetReport {
	r.Current, r.Machines = int32(len(found.Living())), []MachineReport{}
	for _, machine := range slices.Concat(found.Machines, found.Lost) {
		report := reportOn(machine, r.Authority)
		snap.explainJoining(&report, machine)
		r.Machines = append(r.Machines, report)
	}
	slices.SortFunc(r.Machines, func(a, b MachineReport) int { return cmp.Compare(a.Name, b.Name) })
	for _, machine := range r.Machines {
		if machine.WaitingFor != "" {
			r.unsettle(machine.Reason, machine.Name+" is waiting for "+machine.WaitingFor)
		}
		if machine.Ready {
			r.Ready++
		}
	}
	if r.Current != r.Desired {
		r.unsettle(reasonScaling, fmt.Sprintf("scaling from %d to %d", r.Current, r.Desired))
	}
	return r
}

// Matching returns the reports on the sets whose labels match.
func Matching(reports []SetReport, selector labels.Selector) []SetReport {
	return slices.DeleteFunc(slices.Clone(reports), func(r SetReport) bool { return !selector.Matches(r.labels) })
}

// SelectReports returns the named reports, or why each that is missing has none.
func (snap *Snapshot) SelectReports(reports []SetReport, named []bridgev1.Subject) ([]SetReport, error) {
	var (
		out  []SetReport
		errs []error
	)
	for _, id := range named {
		at := slices.IndexFunc(reports, func(r SetReport) bool {
			return (r.Kind == bridgev1.SubjectMachine) == (id.Kind == bridgev1.SubjectMachine) && (r.Name == id.Name || convert.Name(r.Name) == id.Name || r.Kind == DeploymentKind && r.Name == convert.Name(id.Name))
		})
		if at >= 0 {
			out = append(out, reports[at])
			continue
		}
		if report, ok := memberReport(reports, id); ok {
			out = append(out, report)
		} else if s := snap.Fleet.Find(id); s.Object != nil {
			errs = append(errs, fmt.Errorf("%s: %s", s, s.Refusal))
		} else {
			errs = append(errs, snap.Fleet.NotFound(s))
		}
	}
	return out, errors.Join(errs...)
}

// memberReport returns the set of a Machine, with only that Machine listed.
func memberReport(reports []SetReport, id bridgev1.Subject) (SetReport, bool) {
	for _, report := range reports {
		for _, machine := range report.Machines {
			if id.Kind == bridgev1.SubjectMachine && machine.Name == id.Name {
				report.Machines = []MachineReport{machine}
				return report, true
			}
		}
	}
	return SetReport{}, false
}

// Title is KIND/NAME, as oc prints it.
func (r SetReport) Title() string {
	return strings.ToLower(r.Kind) + "/" + r.Name
}
