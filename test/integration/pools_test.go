package integration_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/test/sandbox"
)

const tier = "example.com/tier"

// poolManifests is what oc capi convert makes of a MachineSet whose Nodes have a label.
func poolManifests(t testing.TB, name string, replicas int32) *convert.Set {
	ms := sandbox.MachineSet(sandbox.DefaultName, name, replicas)
	ms.Spec.Template.Spec.Labels = map[string]string{tier: "gold"}
	pool, err := convert.MachineSet(ms, convert.Options{})
	must(t, err)
	return pool
}

// newPool creates a pool, waits for its machines, and removes it when the story ends.
func newPool(t *testing.T, c *cluster, name string, replicas int32, edits ...func(*clusterv1.MachineDeployment)) set {
	t.Helper()
	s, pool := set{t, c, name}, poolManifests(t, name, replicas)
	for _, edit := range edits {
		edit(pool.Deployment)
	}
	s.must(errors.Join(c.client.Create(background, pool.Template), c.client.Create(background, pool.Deployment)))
	t.Cleanup(func() {
		if !t.Failed() {
			s.must(client.IgnoreNotFound(s.annotateDeployment(names.MachineSetAnnotation, nil)))
		}
		s.cleanUp()
		// It is the admin's own, so it outlives the pool.
		s.must(client.IgnoreNotFound(c.client.Delete(background, pool.Template)))
	})
	s.poolOf(int(replicas))
	return s
}

func (s set) annotateDeployment(key string, value *string) error {
	text := "null"
	if value != nil {
		text = fmt.Sprintf("%q", *value)
	}
	return s.patch(&clusterv1.MachineDeployment{ObjectMeta: named(s.name)}, fmt.Sprintf(`{"metadata":{"annotations":{%q:%s}}}`, key, text))
}

// poolOf waits for exactly n Machines with Nodes and n VMs, and returns their names in order.
func (s set) poolOf(n int) (found []string) {
	s.t.Helper()
	s.eventually(fmt.Sprintf("%s has %d machines", s.name, n), func() error {
		found = nil
		for _, m := range s.machines() {
			if m.DeletionTimestamp != nil || !m.Status.NodeRef.IsDefined() {
				return fmt.Errorf("machine %s is not running", m.Name)
			}
			found = append(found, m.Name)
		}
		return is("Machines and VMs", []int{len(found), len(s.vms())}, []int{n, n})
	})
	return found
}

// reports waits until the Handover is at rest on Cluster API, with a condition that has a text in its reason or message.
func (s set) reports(standalone bool, condition string, status metav1.ConditionStatus, text string) {
	s.t.Helper()
	s.eventually(fmt.Sprintf("%s is %s", condition, status), func() error {
		h := &bridgev1.Handover{}
		if err := s.c.client.Get(background, key(s.name), h); err != nil {
			return err
		}
		c := ptr.Deref(meta.FindStatusCondition(h.Status.Conditions, condition), metav1.Condition{})
		if h.Spec.Standalone != standalone || h.Spec.Phase != bridgev1.PhaseClusterAPI || c.ObservedGeneration != h.Generation ||
			c.Status != status || !strings.Contains(c.Reason+c.Message, text) {
			return fmt.Errorf("the Handover has %+v and %v", h.Spec, h.Status.Conditions)
		}
		return nil
	})
}

func (s set) isPool() {
	s.t.Helper()
	s.reports(true, bridgev1.SynchronizedCondition, metav1.ConditionTrue, "")
}

func (s set) labelled(node, want string) {
	s.t.Helper()
	s.eventually("the Node's label", func() error { return is(tier, s.node(node).Labels[tier], want) })
}

// resize gives the pool a new template, as oc capi generate does.
func (s set) resize(memory string) {
	s.t.Helper()
	template := poolManifests(s.t, s.name, 0).Template
	template.Name, template.Spec.Template.Spec.MemorySize = s.name+"-"+strings.ToLower(memory), resource.MustParse(memory)
	s.must(s.c.client.Create(background, template))
	update(s, s.name, func(d *clusterv1.MachineDeployment) { d.Spec.Template.Spec.InfrastructureRef.Name = template.Name })
}

func aPoolsDayTwo(t *testing.T, c *cluster) {
	s := newPool(t, c, "pool", 1)
	first := s.poolOf(1)[0]
	s.isPool()
	s.labelled(first, "gold")

	s.resize("24Gi")
	s.scaleDeployment(2)
	second := without(s.poolOf(2), first)[0]
	s.must(is("the new VM's memory, and Cluster API's sets", []int64{s.vm(second).MemoryMiB, int64(len(s.capiSets()))}, []int64{24 << 10, 1}))
	s.must(s.patch(&clusterv1.Machine{ObjectMeta: named(second)}, `{"metadata":{"annotations":{"`+clusterv1.DeleteMachineAnnotation+`":""}}}`))
	s.scaleDeployment(1)
	s.must(is("the machine that is left", s.poolOf(1), []string{first}))

	update(s, s.name, func(d *clusterv1.MachineDeployment) { delete(d.Spec.Template.Annotations, names.NodeLabelsAnnotation) })
	s.labelled(first, "")

	hook := clusterv1.PreDrainDeleteHookAnnotationPrefix + "/hold"
	held := &clusterv1.Machine{ObjectMeta: named(first)}
	s.must(s.patch(held, `{"metadata":{"annotations":{"`+hook+`":"test"}}}`))
	s.must(c.client.Delete(background, held))
	s.eventually("a replacement comes while the drain is held", func() error { return is("VMs", len(s.vms()), 2) })
	s.must(s.patch(held, `{"metadata":{"annotations":{"`+hook+`":null}}}`))
	s.poolOf(1)

	template := get[infrav1.NutanixMachineTemplate](s, "pool-24gi")
	s.must(c.client.Delete(background, template))
	s.reports(true, bridgev1.SynchronizedCondition, metav1.ConditionFalse, "NutanixMachineTemplate pool-24gi does not exist")
}

func attachAndRollBack(t *testing.T, c *cluster) {
	s := newPool(t, c, "attach", 1)
	first := s.poolOf(1)[0]
	s.labelled(first, "gold")
	s.reports(true, bridgev1.AttachableCondition, metav1.ConditionTrue, "")
	s.untouchedBy(func() {
		s.must(s.annotateDeployment(names.MachineSetAnnotation, new("true")))
		s.reports(false, bridgev1.DetachableCondition, metav1.ConditionTrue, "")
		s.waitFor(toCAPI)
	})
	s.must(is("the labels on the template and on the twin", []string{s.mapiSet().Spec.Template.Spec.Labels[tier], s.twins()[0].Spec.Labels[tier]}, []string{"gold", ""}))
	s.refused("scale it to 0 first", func() error { return c.client.Delete(background, s.deployment(), client.DryRunAll) })
	second := s.grow()
	s.labelled(second, "gold")

	s.edit(func(ms *mapiv1beta1.MachineSet) { ms.Spec.Template.Spec.Labels[tier] = "tin" })
	s.synchronized(corev1.ConditionFalse, "change it in the MachineDeployment")
	update(s, s.name, func(d *clusterv1.MachineDeployment) {
		d.Spec.Template.Annotations[names.NodeLabelsAnnotation] = `{"` + tier + `":"silver"}`
	})
	s.labelled(first, "silver")
	s.labelled(second, "silver")
	s.synchronized(corev1.ConditionTrue, "")

	for _, target := range []bridgev1.Authority{toMAPI, toCAPI} {
		s.untouchedBy(func() {
			s.askByAnnotation(target)
			s.waitFor(target)
		})
		s.must(is("the labels on the template, a twin and the MachineDeployment",
			[]string{s.mapiSet().Spec.Template.Spec.Labels[tier], s.twins()[0].Spec.Labels[tier], s.deployment().Spec.Template.Annotations[names.NodeLabelsAnnotation]},
			[]string{"silver", "silver", ""}))
	}
}

// A tool that gave up pruning the MachineDeployment tries again at its next sync, which may be the one that migrates the set.
func aRollbackLeavesNothingToPrune(t *testing.T, c *cluster) {
	const tracked = "app.kubernetes.io/instance"
	s := newSet(t, c, "tracked", 0)
	// The autoscaler keeps the detach from going ahead.
	s.edit(func(ms *mapiv1beta1.MachineSet) {
		metav1.SetMetaDataAnnotation(&ms.ObjectMeta, "machine.openshift.io/cluster-api-autoscaler-node-group-max-size", "5")
	})
	for _, hasMachineSet := range []string{"true", "false"} {
		s.moveTo(toCAPI)
		update(s, s.name, func(d *clusterv1.MachineDeployment) {
			d.Labels[tracked], d.Annotations[names.MachineSetAnnotation] = "git", hasMachineSet
		})
		s.moveTo(toMAPI)
		preview := s.deployment()
		s.must(is("the tool's label, and the request", []string{preview.Labels[tracked], preview.Annotations[names.MachineSetAnnotation]}, []string{"", ""}))
	}
}

func aPoolBornWithAMachineSet(t *testing.T, c *cluster) {
	s := newPool(t, c, "fronted", 1, func(d *clusterv1.MachineDeployment) {
		d.Annotations = map[string]string{names.MachineSetAnnotation: "true"}
	})
	s.waitFor(toCAPI)
	s.grow()
	s.must(is("Cluster API's Machines", len(s.machines()), 2))
	s.must(is("the labels on a twin and on the MachineDeployment",
		[]string{s.twins()[0].Spec.Labels[tier], s.deployment().Spec.Template.Annotations[names.NodeLabelsAnnotation]}, []string{"", `{"` + tier + `":"gold"}`}))
	exported := s.deployment().Annotations[names.SyncedReplicasAnnotation]
	s.scale(1)
	s.bothWant(1)
	s.refused("out of date", func() error { return s.annotateDeployment(names.SyncedReplicasAnnotation, &exported) })

	// It is retired as any MachineSet is.
	s.scale(0)
	s.eventually("the deletion is accepted", func() error { return c.client.Delete(background, &mapiv1beta1.MachineSet{ObjectMeta: named(s.name)}) })
	s.waitUntilGone()
}

// A sync brings back the MachineSet that a detach has removed.
func aMachineSetOfAPoolsName(t *testing.T, c *cluster) {
	s := newSet(t, c, "resynced", 1)
	s.moveTo(toCAPI)
	manifest := sandbox.MachineSet(sandbox.DefaultName, s.name, 1)
	s.untouchedBy(func() {
		s.edit(func(ms *mapiv1beta1.MachineSet) {
			metav1.SetMetaDataAnnotation(&ms.ObjectMeta, names.DetachAnnotation, "true")
		})
		s.isPool()
		s.must(is("twins", len(s.twins()), 0))
		s.must(c.client.Create(background, manifest.DeepCopy()))
		s.reports(false, bridgev1.DetachableCondition, metav1.ConditionTrue, "")
		s.workers(1)

		s.must(s.annotateDeployment(names.MachineSetAnnotation, new("false")))
		s.isPool()
		s.refused("is to have no MachineSet", func() error { return c.client.Create(background, manifest.DeepCopy(), client.DryRunAll) })
	})
	s.must(s.annotateDeployment(names.MachineSetAnnotation, nil))
}

// Under RollingUpdate core has the pool to itself, and makes a set for each template, as it did for every pool of the first release.
func aPoolChangesItsStrategy(t *testing.T, c *cluster) {
	use := func(strategy clusterv1.MachineDeploymentRolloutStrategyType) func(*clusterv1.MachineDeployment) {
		return func(d *clusterv1.MachineDeployment) { d.Spec.Rollout.Strategy.Type = strategy }
	}
	s := newPool(t, c, "strategy", 1)
	s.isPool()
	update(s, s.name, use(clusterv1.RollingUpdateMachineDeploymentStrategyType))
	s.eventually("the bridge lets go", func() error { return s.gone(&bridgev1.Handover{ObjectMeta: named(s.name)}) })
	s.refused("has the machines of that name", func() error {
		return c.client.Create(background, sandbox.MachineSet(sandbox.DefaultName, s.name, 1), client.DryRunAll)
	})
	s.resize("24Gi")
	s.scaleDeployment(2)
	machines := s.poolOf(2)
	s.must(is("Cluster API's sets", len(s.capiSets()), 2))
	for _, name := range machines {
		s.labelled(name, "gold")
	}
	s.untouchedBy(func() {
		update(s, s.name, use(clusterv1.OnDeleteMachineDeploymentStrategyType))
		s.isPool()
		s.must(is("Cluster API's sets", len(s.capiSets()), 1))
	})
}

func aRestoredPool(t *testing.T, c *cluster) {
	s := newPool(t, c, "repool", 2)
	s.isPool()
	for _, name := range s.poolOf(2) {
		s.labelled(name, "gold")
	}
	s.untouchedBy(func() {
		from := s.lose(s.name, dependentsFirst...)
		s.restore(from, deployments, machines, capiSets, infras, templates, handovers)
		s.isPool()
		s.poolOf(2)

		// With nothing but Git, the machines come back from their Nodes.
		s.lose(s.name, dependentsFirst...)
		pool := poolManifests(t, s.name, 2)
		s.must(errors.Join(c.client.Create(background, pool.Template), c.client.Create(background, pool.Deployment)))
		s.isPool()
		s.poolOf(2)
	})
	s.scaleDeployment(3)
	s.poolOf(3)
}

// The MachineSet is from before the pool was scaled and edited.
func anOldMachineSetDoesNotScaleAPool(t *testing.T, c *cluster) {
	s := newPool(t, c, "oldset", 2)
	for _, name := range s.poolOf(2) {
		s.labelled(name, "gold")
	}
	s.resize("24Gi")
	s.isPool()
	s.untouchedBy(func() {
		s.eventually("the MachineSet is accepted", func() error { return c.client.Create(background, sandbox.MachineSet(sandbox.DefaultName, s.name, 1)) })
		s.bothWant(2)
		s.workers(2)
	})
}

func aPausedPoolIsNotScaled(t *testing.T, c *cluster) {
	s := newPool(t, c, "halted", 1, func(d *clusterv1.MachineDeployment) {
		d.Spec.Rollout.Strategy.Type = clusterv1.RollingUpdateMachineDeploymentStrategyType
	})
	s.labelled(s.poolOf(1)[0], "gold")
	s.untouchedBy(func() {
		update(s, s.name, func(d *clusterv1.MachineDeployment) {
			d.Annotations, d.Spec.Replicas = map[string]string{clusterv1.PausedAnnotation: "true"}, new(int32(0))
			d.Spec.Rollout.Strategy.Type = clusterv1.OnDeleteMachineDeploymentStrategyType
		})
		s.isPool()
		s.must(is("the set's replicas", *get[clusterv1.MachineSet](s, s.name).Spec.Replicas, 1))
	})
	s.must(s.annotateDeployment(clusterv1.PausedAnnotation, nil))
	s.poolOf(0)
}

// Both have marks that only a set's MachineDeployment should have.
func exportsCanBeDeleted(t *testing.T, c *cluster) {
	s := newPool(t, c, "exported", 0, func(d *clusterv1.MachineDeployment) { d.Finalizers = []string{names.Finalizer} })
	s.isPool()

	copied, d := set{t, c, "renamed"}, poolManifests(t, "renamed", 1).Deployment
	d.Labels[names.HandoverLabel], d.Annotations = d.Name, map[string]string{names.SyncedTemplateAnnotation: "1", names.MachineSetAnnotation: "true"}
	s.must(c.client.Create(background, d))
	copied.awaitsMachineSet()
	copied.cleanUp()
}
