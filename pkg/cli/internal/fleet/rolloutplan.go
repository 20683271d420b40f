package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/inventory"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/internal/rollout"
	"github.com/capibridge/capibridge/pkg/internal/vmspec"
	"github.com/capibridge/capibridge/pkg/internal/workerpool"
)

// RolloutReport is what a rollout command says of one set or pool.
type RolloutReport struct {
	// Phase, Reason, Message and the counts are the MachineRollout's. The phase is empty if there is none.
	Phase     bridgev1.RolloutPhase `json:"phase,omitempty"`
	Reason    string                `json:"reason,omitempty"`
	Message   string                `json:"message,omitempty"`
	Replicas  int32                 `json:"replicas"`
	Updated   int32                 `json:"updated"`
	Remaining int32                 `json:"remaining"`
	// TemplateChanges are what undo changes in the template.
	TemplateChanges []vmspec.Difference `json:"templateChanges,omitempty"`
	// Machines are as the command found them, before it changed any.
	Machines RolloutPlan `json:"machines,omitempty"`
}

// Observe copies the rollout's status.
func (r *RolloutReport) Observe(v *RolloutView) {
	var status bridgev1.MachineRolloutStatus
	if v.Rollout != nil {
		status = v.Rollout.Status
	}
	r.Phase, r.Reason, r.Message = status.Phase, status.Reason, status.Message
	r.Replicas, r.Updated, r.Remaining = v.replicas(), status.Updated, status.Remaining
}

// RolloutAction is what a rollout does with a machine.
type RolloutAction string

// The values of RolloutAction. A machine is skipped if it would be replaced, but may not be.
const (
	Replace RolloutAction = "Replace"
	Skip    RolloutAction = "Skip"
	Keep    RolloutAction = "Keep"
)

// PlannedMachine is one machine of a RolloutPlan.
type PlannedMachine struct {
	Name string `json:"name"`
	// State is Ready, NotReady, Cordoned, Provisioning, Failed or Deleting.
	State  string        `json:"state"`
	Action RolloutAction `json:"action"`
	// Why explains an action that the differences do not.
	Why         string              `json:"why,omitempty"`
	Differences []vmspec.Difference `json:"differences,omitempty"`
	// Outdated is false of a machine that is made from the template, whether or not it is to be replaced.
	Outdated bool `json:"outdated"`

	// unnoticed is true if a RollingUpdate pool's machine is outdated though its MachineSet is not,
	// as after an edit under the strategy OnDelete. Core does not replace it unless it is asked to.
	unnoticed bool
}

// RolloutPlan is what a rollout does with each machine, oldest first.
type RolloutPlan []PlannedMachine

// Names names the machines that get one of the actions.
func (p RolloutPlan) Names(actions ...RolloutAction) (out []string) {
	for _, m := range p {
		if slices.Contains(actions, m.Action) {
			out = append(out, m.Name)
		}
	}
	return out
}

// Due says whether any machine is to be replaced that a rollout needs no further word about.
func (p RolloutPlan) Due() bool {
	return slices.ContainsFunc(p, func(m PlannedMachine) bool { return m.Action == Replace && !m.unnoticed })
}

// Outdated says whether any of those differs from the template.
func (p RolloutPlan) Outdated() bool {
	return slices.ContainsFunc(p, func(m PlannedMachine) bool { return m.Action == Replace && !m.unnoticed && m.Outdated })
}

// ErrNoTemplate is in the error for a NutanixMachineTemplate that is missing.
var ErrNoTemplate = errors.New("does not exist")

// ReadTemplate returns what the subject's new machines are made from.
func (v *RolloutView) ReadTemplate(ctx context.Context, c client.Client) (vmspec.Settings, error) {
	return readSettings(ctx, c, v.Deployment.Spec.Template.Spec)
}

func readSettings(ctx context.Context, c client.Client, spec clusterv1.MachineSpec) (vmspec.Settings, error) {
	template, err := find[infrav1.NutanixMachineTemplate](ctx, c, spec.InfrastructureRef.Name)
	switch {
	case err != nil:
		return vmspec.Settings{}, fmt.Errorf("reading NutanixMachineTemplate %s: %w", spec.InfrastructureRef.Name, err)
	case template == nil:
		return vmspec.Settings{}, fmt.Errorf("NutanixMachineTemplate %s %w", spec.InfrastructureRef.Name, ErrNoTemplate)
	}
	return vmspec.Settings{Machine: spec, VM: template.Spec.Template.Spec}, nil
}

// Restart chooses the machines to replace even though they match the template.
type Restart struct {
	// Named are some by name, and Before is a time: all that were made earlier.
	Named  []string
	Before time.Time
	All    bool
}

// Restarting returns what has been asked for already.
func (v *RolloutView) Restarting(now time.Time) Restart {
	switch after := v.Deployment.Spec.Rollout.After.Time; {
	case v.RollingUpdate() && !after.After(now):
		return Restart{Before: after}
	case v.Active():
		return Restart{Named: v.Rollout.Spec.Machines}
	}
	return Restart{}
}

// ReadPlan says what a rollout to a template would do with each machine.
func (v *RolloutView) ReadPlan(ctx context.Context, c client.Client, template vmspec.Settings, restart Restart) (plan RolloutPlan, _ error) {
	e, err := readEvidence(ctx, c)
	if err != nil {
		return nil, err
	}
	found := e.inventory(v.Subject)
	for _, m := range found.Machines {
		if m.CopyOf != "" || m.CAPI == nil {
			continue
		}
		p := PlannedMachine{Name: m.Name, State: stateOf(m), Action: Keep, Outdated: rollout.Outdated(m, template)}
		if p.Outdated {
			p.Differences = vmspec.Differences(vmspec.Settings{Machine: m.CAPI.Spec, VM: m.Infra.Spec}, template)
		}
		restarted := restart.All || slices.Contains(restart.Named, m.Name) || m.Created().Before(restart.Before)
		if v.RollingUpdate() {
			// Core looks at a machine's MachineSet, and never at the machine.
			if at := slices.IndexFunc(found.Sets, func(set *clusterv1.MachineSet) bool { return set.Name == marks.Controller(m.CAPI, "MachineSet") }); at >= 0 {
				set := found.Sets[at]
				setOutdated := workerpool.TemplateOf(&set.Spec.Template.Spec) != workerpool.TemplateOf(&template.Machine) || set.Spec.Template.Spec.Version != template.Machine.Version
				restarted = set.CreationTimestamp.Time.Before(restart.Before)
				p.Outdated, p.unnoticed = p.Outdated || setOutdated, p.Outdated && !setOutdated && !restarted
			}
		}
		p.Action, p.Why = v.actionOn(m, p, restarted)
		plan = append(plan, p)
	}
	return plan, nil
}

func (v *RolloutView) actionOn(m *inventory.Machine, p PlannedMachine, restarted bool) (RolloutAction, string) {
	switch {
	case !p.Outdated && !restarted:
		return Keep, ""
	case m.Deleting() && !v.RollingUpdate():
		return Keep, "it is going already"
	case rollout.Protected(m):
		return Skip, "it is paused, or has the annotation " + names.DoNotDisturbAnnotation
	case !p.Outdated:
		return Replace, "it goes with the others, though it matches the template"
	case len(p.Differences) == 0:
		return Replace, "it was made from another template"
	}
	return Replace, ""
}

func stateOf(m *inventory.Machine) string {
	switch ready, _ := rollout.Ready(m); {
	case m.Deleting():
		return "Deleting"
	case m.Failed():
		return "Failed"
	case m.Node == nil && m.NodeRef() == "":
		return "Provisioning"
	case !ready:
		return "NotReady"
	case m.Node.Spec.Unschedulable:
		return "Cordoned"
	}
	return "Ready"
}
