package command

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
)

// setReport is the status of a set or of a single machine, under either API.
type setReport struct {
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
	Machines     []machineReport        `json:"machines"`
}

// snapshot is one read of everything that status reports on.
type snapshot struct {
	fleet           *fleet
	config          bridgev1.CAPIBridge
	nodes           nodeIndex
	deployments     clusterv1.MachineDeploymentList
	capiSets        clusterv1.MachineSetList
	capiMachines    clusterv1.MachineList
	templates       infrav1.NutanixMachineTemplateList
	nutanixMachines map[string]*infrav1.NutanixMachine
}

func readSnapshot(ctx context.Context, c client.Client) (snap *snapshot, err error) {
	snap = &snapshot{nutanixMachines: map[string]*infrav1.NutanixMachine{}}
	if snap.fleet, err = readFleet(ctx, c); err != nil {
		return nil, err
	}
	if snap.nodes, err = readNodes(ctx, c); err != nil {
		return nil, err
	}
	if err := c.Get(ctx, client.ObjectKey{Name: names.Config}, &snap.config); err != nil && !absent(err) {
		return nil, fmt.Errorf("reading the CAPIBridge: %w", err)
	}
	var vms infrav1.NutanixMachineList
	err = cmp.Or(
		list(ctx, c, "MachineDeployments", &snap.deployments), list(ctx, c, "Cluster API MachineSets", &snap.capiSets),
		list(ctx, c, "Cluster API Machines", &snap.capiMachines), list(ctx, c, "NutanixMachines", &vms),
		list(ctx, c, "NutanixMachineTemplates", &snap.templates),
	)
	for i, vm := range vms.Items {
		snap.nutanixMachines[vm.Name] = &vms.Items[i]
	}
	return snap, err
}

// warnings says what is wrong with capibridge as a whole.
func (snap *snapshot) warnings() []string {
	if !snap.fleet.installed {
		return []string{"warning: " + notInstalled}
	}
	var out []string
	conditions := snap.config.Status.Conditions
	for _, bad := range []metav1.Condition{
		{Type: bridgev1.AvailableCondition, Status: metav1.ConditionFalse},
		{Type: bridgev1.DegradedCondition, Status: metav1.ConditionTrue},
		{Type: bridgev1.PrismConfiguredCondition, Status: metav1.ConditionFalse},
	} {
		if c := meta.FindStatusCondition(conditions, bad.Type); c != nil && c.Status == bad.Status {
			out = append(out, fmt.Sprintf("warning: capibridge has %s=%s: %s", c.Type, c.Status, c.Message))
		}
	}
	for _, pool := range snap.config.Status.WorkerPools {
		if pool.State != bridgev1.WorkerPoolCreated {
			out = append(out, fmt.Sprintf("warning: worker pool %s is %s: %s", pool.Name, pool.State, pool.Message))
		}
	}
	return out
}

func (snap *snapshot) reports() []setReport {
	var out []setReport
	for _, s := range snap.fleet.movable() {
		out = append(out, snap.subjectReport(s))
	}
	standalone := func(object client.Object) bool {
		return object.GetLabels()[names.HandoverLabel] == "" && metav1.GetControllerOf(object) == nil
	}
	for i, md := range snap.deployments.Items {
		if standalone(&snap.deployments.Items[i]) {
			out = append(out, snap.standaloneReport("MachineDeployment", md.Name, md.Spec.Replicas, &md.Spec.Template.Spec))
		}
	}
	for i, set := range snap.capiSets.Items {
		if standalone(&snap.capiSets.Items[i]) {
			out = append(out, snap.standaloneReport(bridgev1.SubjectMachineSet, set.Name, set.Spec.Replicas, &set.Spec.Template.Spec))
		}
	}
	for i, machine := range snap.capiMachines.Items {
		if standalone(&snap.capiMachines.Items[i]) && machine.Labels[clusterv1.MachineSetNameLabel] == "" {
			out = append(out, snap.standaloneReport(bridgev1.SubjectMachine, machine.Name, nil, nil))
		}
	}
	return out
}

func (snap *snapshot) subjectReport(s *subject) setReport {
	r := setReport{
		Kind: s.Kind, Name: s.Name, Authority: s.phase().Authority(), Desired: 1,
		Synchronized: s.condition(bridgev1.SynchronizedCondition).Status,
	}
	if set, ok := s.object.(*mapiv1beta1.MachineSet); ok {
		r.Desired = ptr.Deref(set.Spec.Replicas, 1)
	}
	if s.handover != nil {
		r.Phase, r.Template, r.Outdated = s.phase(), s.handover.Status.TemplateName, s.handover.Status.OutdatedMachines
	}
	if r.Authority == bridgev1.AuthorityMachineAPI {
		r.Migratable = s.condition(bridgev1.MigratableCondition).Status
	}

	// Until the operator has made its twin, a new machine is on one side only.
	unpaired := map[string]*clusterv1.Machine{}
	for _, machine := range clusterAPIMachines(s.Subject, snap.capiMachines.Items) {
		unpaired[machine.Name] = machine
	}
	var machines []machineReport
	for _, twin := range s.machines {
		name := convert.Name(twin.Name)
		report := snap.machineAPIReport(twin)
		if machine := unpaired[name]; machine != nil && r.Authority == bridgev1.AuthorityClusterAPI {
			report = snap.clusterAPIReport(machine)
			report.Name = twin.Name
		}
		machines = append(machines, report)
		delete(unpaired, name)
	}
	for _, machine := range unpaired {
		machines = append(machines, snap.clusterAPIReport(machine))
	}

	switch progressing := s.condition(bridgev1.ProgressingCondition); {
	case s.handover == nil && snap.fleet.installed:
		r.Message = "the operator has not seen it yet"
	case progressing.Status == metav1.ConditionTrue || progressing.Reason == bridgev1.BlockedReason:
		r.Message = progressing.Message
	case r.Synchronized == metav1.ConditionFalse:
		r.Message = s.condition(bridgev1.SynchronizedCondition).Message
	case r.Migratable == metav1.ConditionFalse:
		r.Message = "cannot migrate: " + s.condition(bridgev1.MigratableCondition).Message
	}
	return r.withMachines(machines)
}

// standaloneReport takes no template for a single Machine.
func (snap *snapshot) standaloneReport(kind, name string, replicas *int32, template *clusterv1.MachineSpec) setReport {
	r := setReport{Kind: kind, Name: name, Authority: bridgev1.AuthorityClusterAPI, Desired: ptr.Deref(replicas, 1)}
	if template != nil {
		r.Template = template.InfrastructureRef.Name
	}
	var machines []machineReport
	for _, machine := range clusterAPIMachines(bridgev1.Subject{Kind: kind, Name: name}, snap.capiMachines.Items) {
		machines = append(machines, snap.clusterAPIReport(machine))
		if template != nil && machine.DeletionTimestamp == nil && snap.isOutdated(machine, template) {
			r.Outdated = append(r.Outdated, machine.Name)
		}
	}
	return r.withMachines(machines)
}

// isOutdated compares settings. Core's UpToDate condition cannot serve: it is false
// on every Machine that names no Kubernetes version, as OpenShift's do not.
func (snap *snapshot) isOutdated(machine *clusterv1.Machine, template *clusterv1.MachineSpec) bool {
	vm := snap.nutanixMachines[machine.Spec.InfrastructureRef.Name]
	at := slices.IndexFunc(snap.templates.Items, func(t infrav1.NutanixMachineTemplate) bool { return t.Name == template.InfrastructureRef.Name })
	if vm == nil || at < 0 {
		return false
	}
	is, want := vm.Spec, snap.templates.Items[at].Spec.Template.Spec
	is.ProviderID, want.ProviderID = "", ""
	return machine.Spec.FailureDomain != template.FailureDomain || !equality.Semantic.DeepEqual(is, want)
}

func (r setReport) withMachines(machines []machineReport) setReport {
	r.Machines = append([]machineReport{}, machines...)
	slices.SortFunc(r.Machines, func(a, b machineReport) int { return cmp.Compare(a.Name, b.Name) })
	for _, machine := range r.Machines {
		if machine.WaitingFor != "" && r.Message == "" {
			r.Message = machine.Name + " is waiting for " + machine.WaitingFor
		}
		if machine.Phase != mapiv1beta1.PhaseDeleting {
			r.Current++
		}
		if machine.Ready {
			r.Ready++
		}
	}
	return r
}
