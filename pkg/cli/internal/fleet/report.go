package fleet

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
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
	Message      string                 `json:"message,omitempty"`
	Machines     []MachineReport        `json:"machines"`
}

// Reports returns the Machine API's sets and machines, and then those that are on Cluster API alone.
func (snap *Snapshot) Reports() []SetReport {
	var out []SetReport
	for _, s := range slices.Concat(snap.Fleet.Movable(), snap.Fleet.WithoutObject()) {
		out = append(out, snap.subjectReport(s))
	}
	isStandalone := snap.standalone()
	for i, md := range snap.deployments.Items {
		if isStandalone(&snap.deployments.Items[i]) {
			out = append(out, snap.standaloneReport("MachineDeployment", md.Name, md.Spec.Replicas, &md.Spec.Template.Spec))
		}
	}
	for i, set := range snap.capiSets.Items {
		if isStandalone(&snap.capiSets.Items[i]) {
			out = append(out, snap.standaloneReport(bridgev1.SubjectMachineSet, set.Name, set.Spec.Replicas, &set.Spec.Template.Spec))
		}
	}
	for i, machine := range snap.capiMachines.Items {
		if isStandalone(&snap.capiMachines.Items[i]) && machine.Labels[clusterv1.MachineSetNameLabel] == "" {
			out = append(out, snap.standaloneReport(bridgev1.SubjectMachine, machine.Name, nil, nil))
		}
	}
	for i := range out {
		out[i] = snap.qualify(out[i])
	}
	return out
}

func (snap *Snapshot) subjectReport(s *Subject) SetReport {
	r := SetReport{
		Kind: s.Kind, Name: s.Name, Authority: s.Phase().Authority(), Desired: 1,
		Synchronized: s.Condition(bridgev1.SynchronizedCondition).Status,
	}
	if set, ok := s.Object.(*mapiv1beta1.MachineSet); ok {
		r.Desired = ptr.Deref(set.Spec.Replicas, 1)
	}
	if md := snap.deployment(s); md != nil && s.Object == nil {
		r.Desired = ptr.Deref(md.Spec.Replicas, 1)
	}
	if s.Handover != nil {
		r.Phase, r.Template, r.Outdated = s.Phase(), s.Handover.Status.TemplateName, s.Handover.Status.OutdatedMachines
	}
	if r.Authority == bridgev1.AuthorityMachineAPI {
		r.Migratable = s.Condition(bridgev1.MigratableCondition).Status
	}

	switch progressing := s.Condition(bridgev1.ProgressingCondition); {
	case s.Stranded():
		r.Synchronized, r.Message = metav1.ConditionFalse, s.StrandedMessage()
	case s.Handover == nil && snap.Fleet.Installed:
		r.Message = "the operator has not seen it yet"
	case progressing.Status == metav1.ConditionTrue || progressing.Reason == bridgev1.BlockedReason:
		r.Message = progressing.Message
	case r.Synchronized == metav1.ConditionFalse:
		r.Message = s.Condition(bridgev1.SynchronizedCondition).Message
	case r.Migratable == metav1.ConditionFalse:
		r.Message = "cannot migrate: " + s.Condition(bridgev1.MigratableCondition).Message
	}
	return r.withMachines(snap.inventory(s))
}

// standaloneReport takes no template for a single Machine.
func (snap *Snapshot) standaloneReport(kind, name string, replicas *int32, template *clusterv1.MachineSpec) SetReport {
	r := SetReport{Kind: kind, Name: name, Authority: bridgev1.AuthorityClusterAPI, Desired: ptr.Deref(replicas, 1)}
	if template != nil {
		r.Template = template.InfrastructureRef.Name
	}
	id := bridgev1.Subject{Kind: bridgev1.SubjectMachineSet, Name: name}
	if template == nil {
		id.Kind = bridgev1.SubjectMachine
	}
	found := snap.inventory(&Subject{Subject: id})
	for _, machine := range found.Living() {
		if template != nil && snap.isOutdated(machine, template) {
			r.Outdated = append(r.Outdated, machine.Name)
		}
	}
	slices.Sort(r.Outdated)
	return r.withMachines(found)
}

// isOutdated is false while one of the machine's objects, or the template, is missing.
func (snap *Snapshot) isOutdated(machine *inventory.Machine, template *clusterv1.MachineSpec) bool {
	at := slices.IndexFunc(snap.templates.Items, func(t infrav1.NutanixMachineTemplate) bool { return t.Name == template.InfrastructureRef.Name })
	if machine.CAPI == nil || machine.Infra == nil || at < 0 {
		return false
	}
	return vmspec.Outdated(
		vmspec.Settings{Machine: machine.CAPI.Spec, VM: machine.Infra.Spec},
		vmspec.Settings{Machine: *template, VM: snap.templates.Items[at].Spec.Template.Spec})
}

func (r SetReport) withMachines(found inventory.Inventory) SetReport {
	r.Current, r.Machines = int32(len(found.Living())), []MachineReport{}
	for _, machine := range slices.Concat(found.Machines, found.Lost) {
		r.Machines = append(r.Machines, reportOn(machine, r.Authority))
	}
	slices.SortFunc(r.Machines, func(a, b MachineReport) int { return cmp.Compare(a.Name, b.Name) })
	for _, machine := range r.Machines {
		if machine.WaitingFor != "" && r.Message == "" {
			r.Message = machine.Name + " is waiting for " + machine.WaitingFor
		}
		if machine.Ready {
			r.Ready++
		}
	}
	return r
}

// SelectReports returns the named reports, or why each that is missing has none.
func (snap *Snapshot) SelectReports(reports []SetReport, named []bridgev1.Subject) ([]SetReport, error) {
	var (
		out  []SetReport
		errs []error
	)
	for _, id := range named {
		at := slices.IndexFunc(reports, func(r SetReport) bool {
			return (r.Kind == bridgev1.SubjectMachine) == (id.Kind == bridgev1.SubjectMachine) && (r.Name == id.Name || convert.Name(r.Name) == id.Name)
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
