package bridge_test

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/test/e2e"
)

// form is whether a set on Cluster API has a MachineSet in front.
type form string

const (
	asSet  form = "set"
	asPool form = "pool"
)

// told makes a story of one that is written for both forms.
func (f form) told(tell func(*testing.T, *e2e.Cluster, form)) func(*testing.T, *e2e.Cluster) {
	return func(t *testing.T, c *e2e.Cluster) { tell(t, c, f) }
}

// start gives Cluster API one running machine, by a migration or as a new pool, and removes it when the story ends.
func (f form) start(t *testing.T, c *e2e.Cluster, name string, edit func(*mapiv1beta1.MachineSet)) (s set, machine string) {
	t.Helper()
	s = set{t, c, name + string(f)}
	if f == asSet {
		newSet(t, c, s.name, 1, edit).workers(1)
		s.migrate()
		return s, s.running(1)[0]
	}
	ms := e2e.MachineSet(s.name, 1)
	edit(ms)
	e2e.EditProviderSpec(&ms.Spec.Template.Spec, func(p *mapiv1.NutanixMachineProviderConfig) { c.Stock(t, p) })
	pool, err := convert.MachineSet(ms, convert.Options{})
	s.must(err)
	s.must(errors.Join(c.Client.Create(background, pool.Template), c.Client.Create(background, pool.Deployment)))
	t.Cleanup(s.cleanUp)
	s.rests(asPool)
	return s, s.running(1)[0]
}

// rests waits until the operator reports the set as synchronized on Cluster API, in a form.
func (s set) rests(f form) {
	s.t.Helper()
	s.eventually(fmt.Sprintf("%s is at rest as a %s", s.name, f), func() error {
		h := &bridgev1.Handover{}
		if err := s.c.Client.Get(background, key(s.name), h); err != nil {
			return err
		}
		if h.Spec.Standalone != (f == asPool) || h.Spec.Phase != bridgev1.PhaseClusterAPI || h.Status.ObservedGeneration != h.Generation ||
			!meta.IsStatusConditionTrue(h.Status.Conditions, bridgev1.SynchronizedCondition) {
			return fmt.Errorf("in phase %s, standalone %t: %v", h.Spec.Phase, h.Spec.Standalone, h.Status.Conditions)
		}
		return nil
	})
}

// running is workers for either form. It goes by Cluster API's Machines.
func (s set) running(n int) (found []string) {
	s.t.Helper()
	for _, m := range s.c.WaitForDeployment(s.t, s.name, n) {
		found = append(found, m.Name)
	}
	s.eventually("the VMs are those machines'", func() error { return is("VMs", len(s.vms()), n) })
	return found
}

// ordersBy waits until a delete policy has reached the MachineDeployment.
func (s set) ordersBy(order clusterv1.MachineSetDeletionOrder) {
	s.t.Helper()
	s.eventually("the delete policy is passed on", func() error { return is("order", s.deployment().Spec.Deletion.Order, order) })
}

// ownTemplate makes a NutanixMachineTemplate like the MachineDeployment's, with another memory size, and returns its name.
func (s set) ownTemplate(memory string) string {
	s.t.Helper()
	current := get[infrav1.NutanixMachineTemplate](s, s.deployment().Spec.Template.Spec.InfrastructureRef.Name)
	own := &infrav1.NutanixMachineTemplate{ObjectMeta: named(s.name + "-" + strings.ToLower(memory)), Spec: current.Spec}
	own.Spec.Template.Spec.MemorySize = resource.MustParse(memory)
	s.must(s.c.Client.Create(background, own))
	return own.Name
}

// With a second Cluster API MachineSet, core would taint the older machine's Node,
// delete that machine whichever was marked, and never remediate it.
func afterATemplateEdit(t *testing.T, c *e2e.Cluster, f form) {
	checked := map[string]string{"example.com/checked": string(f)}
	s, old := f.start(t, c, "resized", func(ms *mapiv1beta1.MachineSet) { maps.Copy(ms.Spec.Template.Labels, checked) })
	template := s.ownTemplate("40Gi")
	update(s, s.name, func(d *clusterv1.MachineDeployment) {
		d.Spec.Template.Spec.InfrastructureRef.Name, d.Spec.Replicas = template, new(int32(2))
	})
	young := without(s.running(2), old)[0]
	s.must(is("memory", []int64{s.memoryOf(old), s.memoryOf(young)}, []int64{16 << 10, 40 << 10}))
	s.rests(f)
	s.must(is("the template", s.deployment().Spec.Template.Spec.InfrastructureRef.Name, template))
	if f == asSet && !strings.Contains(string(s.mapiSet().Spec.Template.Spec.ProviderSpec.Value.Raw), "40Gi") {
		t.Errorf("the MachineSet did not follow: %s", s.mapiSet().Spec.Template.Spec.ProviderSpec.Value.Raw)
	}

	// A version is a field that only Cluster API has, and it too would start a second set.
	update(s, s.name, func(d *clusterv1.MachineDeployment) { d.Spec.Template.Spec.Version = "v1.34.0" })
	s.oc("annotate", "machine.cluster.x-k8s.io", young, clusterv1.DeleteMachineAnnotation+"=")
	s.scale("machinedeployment", 1)
	s.must(is("survivors", s.running(1), []string{old}))
	s.must(is("sets, and taints", []int{len(s.capiSets()), len(s.node(old).Spec.Taints)}, []int{1, 0}))

	check := &mapiv1beta1.MachineHealthCheck{ObjectMeta: named(s.name), Spec: mapiv1beta1.MachineHealthCheckSpec{
		Selector:            metav1.LabelSelector{MatchLabels: checked},
		UnhealthyConditions: []mapiv1beta1.UnhealthyCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, Timeout: metav1.Duration{Duration: time.Second}}},
	}}
	s.must(c.Client.Create(background, check))
	c.SetNodeReady(t, old, false)
	s.eventually("the unhealthy machine is deleted", func() error { return s.gone(&clusterv1.Machine{ObjectMeta: named(old)}) })
	replacement := s.running(1)[0]
	s.must(is("the replacement's memory", s.memoryOf(replacement), 40<<10))
	s.must(c.Client.Delete(background, check))
	if f == asPool {
		return
	}

	t.Log("A rollback comes on the heels of an edit.")
	s.workers(1)
	template = s.ownTemplate("48Gi")
	s.untouchedBy(func() {
		update(s, s.name, func(d *clusterv1.MachineDeployment) { d.Spec.Template.Spec.InfrastructureRef.Name = template })
		s.ask(toMAPI)
		s.waitFor(toMAPI)
	})
	s.must(is("the MachineSet has the edit", strings.Contains(string(s.mapiSet().Spec.Template.Spec.ProviderSpec.Value.Raw), "48Gi"), true))
}

// dropsNodeMetadata takes the labels and the taint of withNodeMetadata out of a pool's template, and sees them leave its Nodes.
func (s set) dropsNodeMetadata(nodes ...string) {
	s.t.Helper()
	update(s, s.name, func(d *clusterv1.MachineDeployment) {
		delete(d.Spec.Template.Labels, infraRole)
		delete(d.Spec.Template.Annotations, names.NodeLabelsAnnotation)
		d.Spec.Template.Spec.Taints = nil
	})
	for _, name := range nodes {
		s.eventually("Node "+name+" loses what the template has lost", func() error {
			node := s.node(name)
			return is("role, label and taint", []bool{
				metav1.HasLabel(node.ObjectMeta, infraRole), metav1.HasLabel(node.ObjectMeta, tierLabel), slices.Contains(node.Spec.Taints, dedicated),
			}, []bool{false, false, false})
		})
	}
}

func poolDropsNodeMetadata(t *testing.T, c *e2e.Cluster) {
	s, machine := asPool.start(t, c, "labelled", withNodeMetadata)
	s.hasNodeMetadata(machine)
	s.dropsNodeMetadata(machine)
}

func attachRollBackAndMigrate(t *testing.T, c *e2e.Cluster) {
	hooks := mapiv1beta1.LifecycleHooks{PreDrain: []mapiv1beta1.LifecycleHook{{Name: "Rebalance", Owner: "storage"}}}
	s, machine := asPool.start(t, c, "attached", func(ms *mapiv1beta1.MachineSet) {
		withNodeMetadata(ms)
		ms.Spec.Template.Spec.LifecycleHooks = hooks
	})
	s.hasNodeMetadata(machine)
	hookedInClusterAPI := func() {
		t.Helper()
		s.must(is("the hook", get[clusterv1.Machine](s, machine).Annotations[clusterv1.PreDrainDeleteHookAnnotationPrefix+"/Rebalance"], "storage"))
	}
	s.untouchedBy(func() {
		s.capi("attach", s.name)
		s.waitFor(toCAPI)
		s.workers(1)
		hookedInClusterAPI()

		s.rollBack()
		s.must(is("the hooks of the Machine and the template",
			[]mapiv1beta1.LifecycleHooks{s.twins()[0].Spec.LifecycleHooks, s.mapiSet().Spec.Template.Spec.LifecycleHooks}, []mapiv1beta1.LifecycleHooks{hooks, hooks}))

		s.migrate()
		hookedInClusterAPI()
		// Core changes a Node before it reports on it.
		s.oc("wait", "machine.cluster.x-k8s.io", machine, "--for=condition=NodeReady", "--timeout="+c.Timeout.String())
	})
	update(s, machine, func(m *mapiv1beta1.Machine) { m.Spec.LifecycleHooks.PreDrain = nil })
}

// rollsTo waits until the pool's MachineRollout is about a template, and has a phase and a reason.
func (s set) rollsTo(template string, phase bridgev1.RolloutPhase, reason string) (status bridgev1.MachineRolloutStatus) {
	s.t.Helper()
	s.eventually(fmt.Sprintf("the rollout to %s is %s", template, phase), func() error {
		r := &bridgev1.MachineRollout{}
		if err := s.c.Client.Get(background, key(s.name), r); err != nil {
			return err
		}
		status = r.Status
		return is(status.Message, []string{status.TemplateName, string(status.Phase), status.Reason}, []string{template, string(phase), reason})
	})
	return status
}

// Upstream alone would make a machine from the bad template, and take the one that is not to be disturbed.
func aRollingUpdatePool(t *testing.T, c *e2e.Cluster) {
	s := set{t, c, "rolling"}
	pool, err := convert.MachineSet(e2e.MachineSet(s.name, 2), convert.Options{})
	s.must(err)
	pool.Deployment.Spec.Rollout.Strategy.Type = clusterv1.RollingUpdateMachineDeploymentStrategyType
	// The stories know a VM by its name, which would otherwise have its MachineSet's suffix too.
	pool.Deployment.Spec.MachineNaming.Template = s.name + "-{{ .random }}"
	s.must(errors.Join(c.Client.Create(background, pool.Template), c.Client.Create(background, pool.Deployment)))
	t.Cleanup(s.cleanUp)
	first := s.running(2)
	slices.Sort(first)
	use := func(template string) {
		update(s, s.name, func(d *clusterv1.MachineDeployment) { d.Spec.Template.Spec.InfrastructureRef.Name = template })
	}

	good, bad := s.ownTemplate("24Gi"), &infrav1.NutanixMachineTemplate{ObjectMeta: named(s.name + "-bad"), Spec: pool.Template.Spec}
	bad.Spec.Template.Spec.Image = &infrav1.NutanixResourceIdentifier{Type: "name", Name: "nope"}
	s.must(c.Client.Create(background, bad))
	use(bad.Name)
	s.must(is("the stall names the image", strings.Contains(s.rollsTo(bad.Name, bridgev1.RolloutStalled, bridgev1.ChecksFailedReason).Message, "nope"), true))
	s.eventually("core has seen the edit", func() error {
		d := s.deployment()
		return is("the generation", d.Status.ObservedGeneration, d.Generation)
	})
	s.must(is("sets", len(s.capiSets()), 1))

	// Of two machines that are alike, upstream takes the one whose name comes first.
	s.oc("annotate", "machine.cluster.x-k8s.io", first[0], names.DoNotDisturbAnnotation+"=true")
	use(good)
	s.must(is("skipped", s.rollsTo(good, bridgev1.RolloutComplete, bridgev1.AsExpectedReason).Skipped, first[:1]))
	young := without(s.running(2), first[0])
	s.must(is("memory", []int64{s.memoryOf(first[0]), s.memoryOf(young[0])}, []int64{16 << 10, 24 << 10}))
	s.must(is("the previous template is the one that worked", strings.Contains(s.deployment().Annotations[names.PreviousTemplateAnnotation], pool.Template.Name), true))
	s.eventually("the status counts both", func() error { return is("replicas", s.deployment().Status.Replicas, new(int32(2))) })

	s.oc("annotate", "machine.cluster.x-k8s.io", first[0], names.DoNotDisturbAnnotation+"-")
	s.eventually("the last old machine goes", func() error { return s.gone(&clusterv1.Machine{ObjectMeta: named(first[0])}) })
	s.must(is("updated", s.rollsTo(good, bridgev1.RolloutComplete, bridgev1.AsExpectedReason).Updated, 2))
	s.must(is("the first replacement stays", slices.Contains(s.running(2), young[0]), true))
}
