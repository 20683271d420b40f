package command

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/pkg/internal/handover"
	"github.com/capibridge/capibridge/pkg/internal/prismhealth"
	"github.com/capibridge/capibridge/pkg/internal/rollout"
	"github.com/capibridge/capibridge/pkg/internal/vmspec"
	"github.com/capibridge/capibridge/pkg/internal/workerpool"
)

// rollingCluster adds an operator that takes a step of each rollout at every third look, so that a command always meets stale status first.
// A replacement keeps its machine's name.
type rollingCluster struct {
	*cluster
	looks int
	// neverJoins is a memory size whose machines never become Nodes.
	neverJoins string
	// held keeps every rollout from its next step, and onStep runs after each pass.
	held   bool
	onStep func()
	// failsChecks names a set or pool whose template fails the provider's checks. With providerSilent, the provider does not answer.
	failsChecks    string
	providerSilent bool
	// replaced names the machines in the order in which they were replaced.
	replaced []string
}

func newRollingCluster(t *testing.T) *rollingCluster {
	c := &rollingCluster{cluster: newCluster(t)}
	c.listError = func(list client.ObjectList) error {
		if _, ok := list.(*bridgev1.HandoverList); ok {
			if c.looks++; c.looks%3 == 0 {
				c.pass()
			}
		}
		return nil
	}
	// The fake counts no generations.
	c.patchError = func(o client.Object) error {
		o.SetGeneration(o.GetGeneration() + 1)
		return nil
	}
	return c
}

// addMigrated adds a migrated set of two machines with 16Gi.
func (c *rollingCluster) addMigrated(name string) {
	c.addSet(name)
	c.adopt(name)
	c.addDeployment(name)
	c.setMemory(name, "16Gi")
	edit(c.cluster, name, func(set *mapiv1beta1.MachineSet) {
		metav1.SetMetaDataAnnotation(&set.ObjectMeta, names.AuthoritativeAPIAnnotation, "ClusterAPI")
	})
	edit(c.cluster, name, func(h *bridgev1.Handover) { h.Spec.Phase, h.Spec.Target = "ClusterAPI", "ClusterAPI" })
	c.takeIn(get[bridgev1.Handover](c.cluster, name))
	c.settle(name)
}

// addRollingPool adds a pool of two machines with 16Gi.
func (c *rollingCluster) addRollingPool(name string, strategy clusterv1.MachineDeploymentRolloutStrategyType) {
	c.addPool(name)
	c.setPoolMemory(name, "16Gi")
	edit(c.cluster, name, func(md *clusterv1.MachineDeployment) {
		md.Spec.Rollout.Strategy.Type, md.Annotations = strategy, nil
		md.Spec.Template.Spec.FailureDomain = "rack-" + name
	})
	if c.settle(name); strategy == clusterv1.RollingUpdateMachineDeploymentStrategyType {
		c.remove(&bridgev1.Handover{ObjectMeta: inNamespace(name)})
	}
}

func (c *rollingCluster) settle(name string) {
	edit(c.cluster, name, func(md *clusterv1.MachineDeployment) { md.UID = types.UID(name) })
	for _, machine := range []string{name + "-0", name + "-1"} {
		c.remake(machine, get[clusterv1.MachineDeployment](c.cluster, name), time.Now().Add(-time.Hour))
	}
}

func (c *rollingCluster) setMemory(name, memory string) {
	c.setProviderField(name, "memorySize", memory)
}

func (c *rollingCluster) setProviderField(name, field string, to any) {
	edit(c.cluster, name, func(set *mapiv1beta1.MachineSet) {
		value, fields := set.Spec.Template.Spec.ProviderSpec.Value, map[string]any{}
		c.Expect(json.Unmarshal(value.Raw, &fields)).To(Succeed())
		fields[field] = to
		raw, err := json.Marshal(fields)
		c.Expect(err).NotTo(HaveOccurred())
		value.Raw, set.Generation = raw, set.Generation+1
	})
}

func (c *rollingCluster) setPoolMemory(name, memory string) {
	template := &infrav1.NutanixMachineTemplate{ObjectMeta: inNamespace(name + "-" + strings.ToLower(memory))}
	template.Spec.Template.Spec.MemorySize = resource.MustParse(memory)
	c.create(template)
	edit(c.cluster, name, func(md *clusterv1.MachineDeployment) {
		metav1.SetMetaDataAnnotation(&md.ObjectMeta, names.PreviousTemplateAnnotation, workerpool.TemplateOf(&md.Spec.Template.Spec).String())
		md.Spec.Template.Spec.InfrastructureRef.Name = template.Name
	})
}

func (c *rollingCluster) memoryOf(name string) (sizes []string) {
	for _, machine := range []string{name + "-0", name + "-1"} {
		sizes = append(sizes, get[infrav1.NutanixMachine](c.cluster, machine).Spec.MemorySize.String())
	}
	return sizes
}

// rolloutOf returns nil if there is none.
func (c *rollingCluster) rolloutOf(name string) *bridgev1.MachineRollout {
	r := &bridgev1.MachineRollout{ObjectMeta: inNamespace(name)}
	if err := c.store.Get(c.t.Context(), client.ObjectKeyFromObject(r), r); err != nil {
		c.Expect(client.IgnoreNotFound(err)).To(Succeed())
		return nil
	}
	return r
}

func (c *rollingCluster) pass() {
	var handovers bridgev1.HandoverList
	c.Expect(c.store.List(c.t.Context(), &handovers)).To(Succeed())
	for i, h := range handovers.Items {
		if h.Spec.Phase == bridgev1.PhaseClusterAPI {
			c.takeIn(&handovers.Items[i])
		}
	}
	var deployments clusterv1.MachineDeploymentList
	c.Expect(c.store.List(c.t.Context(), &deployments)).To(Succeed())
	for i := range deployments.Items {
		c.check(&deployments.Items[i])
		c.roll(&deployments.Items[i])
	}
	if c.onStep != nil {
		c.onStep()
	}
}

func (c *rollingCluster) check(md *clusterv1.MachineDeployment) {
	preflight := &infrav1.NutanixPreflight{ObjectMeta: inNamespace(md.Name)}
	c.Expect(client.IgnoreNotFound(c.store.Delete(c.t.Context(), preflight))).To(Succeed())
	prismhealth.Ask(preflight, md, get[infrav1.NutanixMachineTemplate](c.cluster, md.Spec.Template.Spec.InfrastructureRef.Name))
	if !c.providerSilent {
		preflight.Status.Checks = []infrav1.NutanixPreflightCheck{{Name: infrav1.PreflightTemplate, Passed: md.Name != c.failsChecks}}
	}
	c.create(preflight)
}

func (c *rollingCluster) failChecksOf(name string) {
	c.failsChecks, c.providerSilent = name, false
	c.pass()
}

// takeIn puts the subject's template in force.
func (c *rollingCluster) takeIn(h *bridgev1.Handover) {
	if !h.Spec.Standalone {
		set := get[mapiv1beta1.MachineSet](c.cluster, h.Name)
		desired, err := convert.MachineSet(set, convert.Options{Form: convert.Bridged})
		if h.Status.SubjectGeneration = set.Generation; err != nil {
			c.Expect(c.store.Update(c.t.Context(), h)).To(Succeed())
			c.setCondition(h.Name, bridgev1.SynchronizedCondition, "False", bridgev1.ConversionFailedReason, err.Error())
			return
		}
		c.Expect(client.IgnoreAlreadyExists(c.store.Create(c.t.Context(), desired.Template))).To(Succeed())
		edit(c.cluster, h.Name, func(md *clusterv1.MachineDeployment) { md.Spec.Template.Spec = desired.Deployment.Spec.Template.Spec })
		raw, err := json.Marshal(set.Spec.Template)
		c.Expect(err).NotTo(HaveOccurred())
		var before mapiv1beta1.MachineTemplateSpec
		if h.Status.TemplateName != desired.Template.Name && json.Unmarshal([]byte(h.Spec.Template), &before) == nil {
			h.Spec.PreviousProviderSpec = string(before.Spec.ProviderSpec.Value.Raw)
		}
		h.Spec.Template, h.Status.Conditions = string(raw), []metav1.Condition{{Type: bridgev1.SynchronizedCondition, Status: "True"}}
	}
	h.Status.TemplateName = get[clusterv1.MachineDeployment](c.cluster, h.Name).Spec.Template.Spec.InfrastructureRef.Name
	c.Expect(c.store.Update(c.t.Context(), h)).To(Succeed())
}

func (c *rollingCluster) settingsOf(md *clusterv1.MachineDeployment) vmspec.Settings {
	spec := md.Spec.Template.Spec
	return vmspec.Settings{Machine: spec, VM: get[infrav1.NutanixMachineTemplate](c.cluster, spec.InfrastructureRef.Name).Spec.Template.Spec}
}

// remake gives a machine the template's settings, and a Cluster API MachineSet of that template.
func (c *rollingCluster) remake(name string, md *clusterv1.MachineDeployment, at time.Time) {
	set := &clusterv1.MachineSet{ObjectMeta: inNamespace(fmt.Sprintf("%s-%d", name, at.UnixNano())), Spec: clusterv1.MachineSetSpec{Template: md.Spec.Template}}
	set.CreationTimestamp = metav1.NewTime(at)
	set.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(md, clusterv1.GroupVersion.WithKind("MachineDeployment"))}
	c.create(set)
	edit(c.cluster, name, func(m *clusterv1.Machine) {
		m.Spec.FailureDomain, m.Spec.Bootstrap = md.Spec.Template.Spec.FailureDomain, md.Spec.Template.Spec.Bootstrap
		m.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(set, clusterv1.GroupVersion.WithKind("MachineSet"))}
	})
	edit(c.cluster, name, func(vm *infrav1.NutanixMachine) {
		id := vm.Spec.ProviderID
		vm.Spec = c.settingsOf(md).VM
		vm.Spec.ProviderID = id
	})
}

func (c *rollingCluster) roll(md *clusterv1.MachineDeployment) {
	r, byCore := c.rolloutOf(md.Name), !handover.KeepsOneSet(md)
	if !byCore && !rollout.Active(r, md) {
		return
	}
	template, changed := c.settingsOf(md), false
	var left []string
	for _, name := range []string{md.Name + "-0", md.Name + "-1"} {
		m := get[clusterv1.Machine](c.cluster, name)
		outdated := vmspec.Outdated(vmspec.Settings{Machine: m.Spec, VM: get[infrav1.NutanixMachine](c.cluster, name).Spec}, template)
		set := get[clusterv1.MachineSet](c.cluster, m.OwnerReferences[0].Name)
		if byCore {
			outdated = workerpool.TemplateOf(&set.Spec.Template.Spec) != workerpool.TemplateOf(&template.Machine)
		}
		restarted := set.CreationTimestamp.Before(&md.Spec.Rollout.After) ||
			!byCore && slices.Contains(r.Spec.Machines, name) && !slices.Contains(c.replaced, name)
		if changed = changed || outdated; (outdated || restarted) && m.Annotations[names.DoNotDisturbAnnotation] == "" {
			left = append(left, name)
		}
	}
	if !rollout.Active(r, md) {
		if len(left) == 0 {
			return
		}
		r = rollout.New(md.Name, md)
		c.Expect(client.IgnoreNotFound(c.store.Delete(c.t.Context(), r))).To(Succeed())
		c.create(r)
	}
	state := rollout.State{Phase: bridgev1.RolloutProgressing, Reason: bridgev1.DrainingReason}
	switch {
	case len(left) == 0:
		state = rollout.State{Phase: bridgev1.RolloutComplete}
	case r.Spec.Paused || md.Spec.Paused != nil:
		state = rollout.State{Phase: bridgev1.RolloutPaused, Reason: bridgev1.PausedReason}
	case c.held:
		state = rollout.State{Phase: bridgev1.RolloutHeld, Reason: bridgev1.ClusterUpgradingReason, Message: "the cluster is upgrading"}
	case template.VM.MemorySize.String() == c.neverJoins:
		state = rollout.State{Phase: bridgev1.RolloutStalled, Reason: bridgev1.ReplacementNotReadyReason, Message: "Machine new has not joined as a Node"}
	default:
		state.Message, c.replaced = "draining "+left[0], append(c.replaced, left[0])
		c.remake(left[0], md, time.Now())
	}
	state.Set(r, time.Now())
	status := &r.Status
	status.TemplateName, status.TemplateChanged = template.Machine.InfrastructureRef.Name, status.TemplateChanged || changed
	status.Replicas, status.Updated, status.Remaining = 2, int32(2-len(left)), int32(len(left))
	c.Expect(c.store.Update(c.t.Context(), r)).To(Succeed())
}

// expectLine runs a command line for people, and returns all that it prints.
func (c *rollingCluster) expectLine(line string, code int) string {
	c.t.Helper()
	got := c.run(strings.Fields(line)...)
	c.Expect(got.code).To(Equal(code), "%s: %s%s", line, got.out, got.err)
	return got.out + got.err
}

// stepUntilReplaced lets the operator work until it has replaced so many machines, and then holds it.
func (c *rollingCluster) stepUntilReplaced(count int) {
	for c.held = false; len(c.replaced) < count; {
		c.pass()
	}
	c.held = true
}
