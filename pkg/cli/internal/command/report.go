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

// world is everything that status looks at.
type world struct {
	fleet       *fleet
	config      bridgev1.CAPIBridge
	nodes       nodeIndex
	deployments clusterv1.MachineDeploymentList
	sets        clusterv1.MachineSetList
	machines    clusterv1.MachineList
	templates   infrav1.NutanixMachineTemplateList
	vms         map[string]*infrav1.NutanixMachine
}

func readWorld(ctx context.Context, c client.Client) (w *world, err error) {
	w = &world{vms: map[string]*infrav1.NutanixMachine{}}
	if w.fleet, err = readFleet(ctx, c); err != nil {
		return nil, err
	}
	if w.nodes, err = readNodes(ctx, c); err != nil {
		return nil, err
	}
	if err := c.Get(ctx, client.ObjectKey{Name: names.Config}, &w.config); err != nil && !absent(err) {
		return nil, fmt.Errorf("reading the CAPIBridge: %w", err)
	}
	var vms infrav1.NutanixMachineList
	err = cmp.Or(
		list(ctx, c, "MachineDeployments", &w.deployments), list(ctx, c, "Cluster API MachineSets", &w.sets),
		list(ctx, c, "Cluster API Machines", &w.machines), list(ctx, c, "NutanixMachines", &vms),
		list(ctx, c, "NutanixMachineTemplates", &w.templates),
	)
	for i, vm := range vms.Items {
		w.vms[vm.Name] = &vms.Items[i]
	}
	return w, err
}

// notes says what is wrong with capibridge as a whole.
func (w *world) notes() []string {
	if !w.fleet.installed {
		return []string{"warning: " + notInstalled}
	}
	var out []string
	conditions := w.config.Status.Conditions
	for _, bad := range []metav1.Condition{
		{Type: bridgev1.AvailableCondition, Status: metav1.ConditionFalse},
		{Type: bridgev1.DegradedCondition, Status: metav1.ConditionTrue},
		{Type: bridgev1.PrismConfiguredCondition, Status: metav1.ConditionFalse},
	} {
		if c := meta.FindStatusCondition(conditions, bad.Type); c != nil && c.Status == bad.Status {
			out = append(out, fmt.Sprintf("warning: capibridge has %s=%s: %s", c.Type, c.Status, c.Message))
		}
	}
	for _, pool := range w.config.Status.WorkerPools {
		if pool.State != bridgev1.WorkerPoolCreated {
			out = append(out, fmt.Sprintf("warning: worker pool %s is %s: %s", pool.Name, pool.State, pool.Message))
		}
	}
	return out
}

func (w *world) reports() []setReport {
	var out []setReport
	for _, s := range w.fleet.movable() {
		out = append(out, w.bridgedReport(s))
	}
	alone := func(object client.Object) bool {
		return object.GetLabels()[names.HandoverLabel] == "" && metav1.GetControllerOf(object) == nil
	}
	for i, md := range w.deployments.Items {
		if alone(&w.deployments.Items[i]) {
			out = append(out, w.standaloneReport("MachineDeployment", md.Name, md.Spec.Replicas, &md.Spec.Template.Spec))
		}
	}
	for i, set := range w.sets.Items {
		if alone(&w.sets.Items[i]) {
			out = append(out, w.standaloneReport(bridgev1.SubjectMachineSet, set.Name, set.Spec.Replicas, &set.Spec.Template.Spec))
		}
	}
	for i, machine := range w.machines.Items {
		if alone(&w.machines.Items[i]) && machine.Labels[clusterv1.MachineSetNameLabel] == "" {
			out = append(out, w.standaloneReport(bridgev1.SubjectMachine, machine.Name, nil, nil))
		}
	}
	return out
}

func (w *world) bridgedReport(s *subject) setReport {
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
	for _, machine := range clusterAPIMachines(s.Subject, w.machines.Items) {
		unpaired[machine.Name] = machine
	}
	var machines []machineReport
	for _, twin := range s.machines {
		name := convert.Name(twin.Name)
		report := w.machineAPIReport(twin)
		if machine := unpaired[name]; machine != nil && r.Authority == bridgev1.AuthorityClusterAPI {
			report = w.clusterAPIReport(machine)
			report.Name = twin.Name
		}
		machines = append(machines, report)
		delete(unpaired, name)
	}
	for _, machine := range unpaired {
		machines = append(machines, w.clusterAPIReport(machine))
	}

	switch progressing := s.condition(bridgev1.ProgressingCondition); {
	case s.handover == nil && w.fleet.installed:
		r.Message = "the operator has not seen it yet"
	case progressing.Status == metav1.ConditionTrue || progressing.Reason == bridgev1.BlockedReason:
		r.Message = progressing.Message
	case r.Synchronized == metav1.ConditionFalse:
		r.Message = s.condition(bridgev1.SynchronizedCondition).Message
	case r.Migratable == metav1.ConditionFalse:
		r.Message = "cannot migrate: " + s.condition(bridgev1.MigratableCondition).Message
	}
	return r.with(machines)
}

// standaloneReport takes no template for a single Machine.
func (w *world) standaloneReport(kind, name string, replicas *int32, template *clusterv1.MachineSpec) setReport {
	r := setReport{Kind: kind, Name: name, Authority: bridgev1.AuthorityClusterAPI, Desired: ptr.Deref(replicas, 1)}
	if template != nil {
		r.Template = template.InfrastructureRef.Name
	}
	var machines []machineReport
	for _, machine := range clusterAPIMachines(bridgev1.Subject{Kind: kind, Name: name}, w.machines.Items) {
		machines = append(machines, w.clusterAPIReport(machine))
		if template != nil && machine.DeletionTimestamp == nil && w.differs(machine, template) {
			r.Outdated = append(r.Outdated, machine.Name)
		}
	}
	return r.with(machines)
}

// differs compares settings. Core's UpToDate condition cannot serve: it is false
// on every Machine that names no Kubernetes version, as OpenShift's do not.
func (w *world) differs(machine *clusterv1.Machine, template *clusterv1.MachineSpec) bool {
	vm := w.vms[machine.Spec.InfrastructureRef.Name]
	at := slices.IndexFunc(w.templates.Items, func(t infrav1.NutanixMachineTemplate) bool { return t.Name == template.InfrastructureRef.Name })
	if vm == nil || at < 0 {
		return false
	}
	is, want := vm.Spec, w.templates.Items[at].Spec.Template.Spec
	is.ProviderID, want.ProviderID = "", ""
	return machine.Spec.FailureDomain != template.FailureDomain || !equality.Semantic.DeepEqual(is, want)
}

func (r setReport) with(machines []machineReport) setReport {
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
