package bridge_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	mapiv1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/util/conditions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/sandbox"
)

func autoscalerAfterTemplateEdit(t *testing.T, c *e2e.Cluster) {
	s := newSet(t, c, "edited", 1)
	old := s.workers(1)[0]
	s.migrate()
	oldTemplate := s.templates()[0].Name

	s.untouchedBy(func() {
		s.setMemory("32Gi")
		s.eventually("the old template is gone", func() error {
			templates := s.templates()
			if len(templates) != 1 || templates[0].Name == oldTemplate {
				return fmt.Errorf("there are %d templates", len(templates))
			}
			return is("out of date", s.handover().Status.OutdatedMachines, []string{old})
		})
	})
	if status := s.capi("status", s.name, "-o", "json"); !strings.Contains(status, "outdatedMachines") {
		t.Errorf("status shows no machine out of date:\n%s", status)
	}

	// MAPI's webhook lets a misspelt field through. The last good template stays in force.
	s.oc("patch", "machineset", s.name, "--type=merge", "-p",
		`{"spec":{"template":{"spec":{"providerSpec":{"value":{"memorySize":"48Gi","dataDisk":[{"diskSize":"10Gi"}]}}}}}}`)
	s.synchronized(corev1.ConditionFalse, "dataDisk")
	young := s.grow()
	s.must(is("memory", []int64{s.memoryOf(old), s.memoryOf(young)}, []int64{16384, 32768}))
	s.oc("patch", "machineset", s.name, "--type=merge", "-p", `{"spec":{"template":{"spec":{"providerSpec":{"value":{"dataDisk":null}}}}}}`)
	s.synchronized(corev1.ConditionTrue, "")

	// As the autoscaler does it: mark, and scale at once. With two Cluster API sets, the old machine would go.
	update(s, young, func(m *mapiv1beta1.Machine) {
		metav1.SetMetaDataAnnotation(&m.ObjectMeta, names.MAPIDeleteAnnotation, time.Now().String())
	})
	s.edit(func(ms *mapiv1beta1.MachineSet) { ms.Spec.Replicas = ptr.To[int32](1) })
	s.must(is("survivors", s.workers(1), []string{old}))
	s.must(is("sets, and taints", []int{len(s.capiSets()), len(s.node(old).Spec.Taints)}, []int{1, 0}))
}

func deletePolicies(t *testing.T, c *e2e.Cluster) {
	// The names run against the ages, so an order by name or by time of adoption gives itself away.
	s := set{t, c, "aged"}
	t.Cleanup(s.cleanUp)
	e2e.EditProviderSpec(&e2e.MachineSet(s.name, 0).Spec.Template.Spec, func(p *mapiv1.NutanixMachineProviderConfig) { c.Stock(t, p) })
	byAge := []string{"aged-ddddd", "aged-bbbbb", "aged-eeeee", "aged-aaaaa", "aged-ccccc"}
	for _, name := range byAge {
		m := e2e.Machine(name, "worker")
		m.Labels[names.MAPIMachineSetLabel] = s.name
		s.must(c.Client.Create(background, m))
		// Ages have whole seconds.
		s.eventually("the API server's clock has moved on", func() error {
			probe := &corev1.ConfigMap{ObjectMeta: named("probe")}
			s.must(c.Client.Create(background, probe, client.DryRunAll))
			return is("later", probe.CreationTimestamp.After(m.CreationTimestamp.Time), true)
		})
	}
	s.eventually("the machines are Running", func() error {
		return is("busy", slices.ContainsFunc(s.twins(), func(m mapiv1beta1.Machine) bool { return ptr.Deref(m.Status.Phase, "") != mapiv1beta1.PhaseRunning }), false)
	})
	ms := e2e.MachineSet(s.name, 5)
	// A Machine API set that loses a race to adopt a Machine makes another, and then has one too many.
	ms.Spec.DeletePolicy = "Newest"
	c.AddMachineSet(t, ms)
	s.eventually("the set has just those machines", func() error {
		owned := slices.DeleteFunc(s.twins(), func(m mapiv1beta1.Machine) bool { return len(m.OwnerReferences) == 0 })
		return is("owned, all, and workers", []any{len(owned), len(s.twins()), s.workers(5)}, []any{5, 5, slices.Sorted(slices.Values(byAge))})
	})
	setPolicy := func(policy string) { s.edit(func(ms *mapiv1beta1.MachineSet) { ms.Spec.DeletePolicy = policy }) }
	// The ages have to survive a migration that had no use for them.
	setPolicy("Random")
	s.migrate()

	left := slices.Clone(byAge)
	expect := func(kind, victim string) {
		t.Helper()
		left = without(left, victim)
		s.scale(kind, len(left))
		s.must(is("survivors", s.workers(len(left)), slices.Sorted(slices.Values(left))))
	}
	setPolicy("Newest")
	s.ordersBy(clusterv1.NewestMachineSetDeletionOrder)
	expect("machinedeployment", byAge[4])
	setPolicy("Oldest")
	expect("machineset", byAge[0])
	expect("machinedeployment", byAge[1])
	setPolicy("Random")
	s.oc("annotate", "machine", byAge[2], names.MAPILegacyDeleteAnnotation+"=yes")
	expect("machineset", byAge[2])
}

const infraRole, tierLabel = "node-role.kubernetes.io/infra", "example.com/tier"

var dedicated = corev1.Taint{Key: "example.com/dedicated", Value: "storage", Effect: corev1.TaintEffectNoSchedule}

func withNodeMetadata(ms *mapiv1beta1.MachineSet) {
	spec := &ms.Spec.Template.Spec
	spec.Labels = map[string]string{infraRole: "", tierLabel: "gold"}
	spec.Annotations = map[string]string{"example.com/note": "kept"}
	spec.Taints = []corev1.Taint{dedicated}
}

func (s set) hasNodeMetadata(name string) {
	s.t.Helper()
	s.eventually("Node "+name+" has the template's metadata", func() error {
		node := s.node(name)
		_, infra := node.Labels[infraRole]
		return is("metadata", []any{infra, node.Labels[tierLabel], node.Annotations["example.com/note"], node.Spec.Taints},
			[]any{true, "gold", "kept", []corev1.Taint{dedicated}})
	})
}

// deletionWaits waits until core's deletion of a machine stands at a stage.
func (s set) deletionWaits(name, stage string) {
	s.t.Helper()
	s.eventually("the deletion reaches "+stage, func() error {
		return is("stage", conditions.GetReason(get[clusterv1.Machine](s, name), clusterv1.MachineDeletingCondition), stage)
	})
	if !s.hasVM(name) {
		s.t.Fatalf("the VM of %s is gone at the stage %s", name, stage)
	}
}

func (s set) drained(name string) bool {
	return slices.ContainsFunc(get[mapiv1beta1.Machine](s, name).Status.Conditions, func(c mapiv1beta1.Condition) bool {
		return c.Type == mapiv1beta1.MachineDrained && c.Status == corev1.ConditionTrue
	})
}

func hooksAndNodeMetadata(t *testing.T, c *e2e.Cluster) {
	s := newSet(t, c, "hooked", 1, withNodeMetadata)
	old := s.workers(1)[0]
	s.hasNodeMetadata(old)
	s.migrate()
	s.edit(func(ms *mapiv1beta1.MachineSet) {
		ms.Spec.Template.Spec.Labels["example.com/later"] = "yes"
		ms.Spec.Template.Spec.LifecycleHooks = mapiv1beta1.LifecycleHooks{
			PreDrain:     []mapiv1beta1.LifecycleHook{{Name: "storage.example.com/Rebalance", Owner: "storage"}},
			PreTerminate: []mapiv1beta1.LifecycleHook{{Name: "Backup", Owner: "backup"}},
		}
	})
	young := s.grow()
	s.hasNodeMetadata(young)
	s.must(is("the later label", []string{s.node(old).Labels["example.com/later"], s.node(young).Labels["example.com/later"]}, []string{"", "yes"}))
	s.edit(func(ms *mapiv1beta1.MachineSet) { ms.Spec.Template.Spec.LifecycleHooks = mapiv1beta1.LifecycleHooks{} })

	s.oc("delete", "machine", young, "--wait=false")
	s.deletionWaits(young, clusterv1.MachineDeletingWaitingForPreDrainHookReason)
	s.c.DoctorNames(s.t, "WaitingForHook", "machine/"+young)
	s.eventually("the machine is replaced meanwhile", func() error { return is("VMs", len(s.vms()), 3) })
	s.must(is("cordoned, and drained", []bool{s.node(young).Spec.Unschedulable, s.drained(young)}, []bool{false, false}))

	update(s, young, func(m *mapiv1beta1.Machine) { m.Spec.LifecycleHooks.PreDrain = nil })
	s.deletionWaits(young, clusterv1.MachineDeletingWaitingForPreTerminateHookReason)
	s.eventually("the twin reports the drain", func() error { return is("drained", s.drained(young), true) })
	s.must(is("cordoned", s.node(young).Spec.Unschedulable, true))

	update(s, young, func(m *mapiv1beta1.Machine) { m.Spec.LifecycleHooks.PreTerminate = nil })
	if workers := s.workers(2); !slices.Contains(workers, old) || slices.Contains(workers, young) {
		t.Errorf("the workers are %v", workers)
	}
}

func disruptionBudget(t *testing.T, c *e2e.Cluster, f form) {
	only := map[string]string{"example.com/budget": string(f)}
	s, first := f.start(t, c, "budget", func(ms *mapiv1beta1.MachineSet) { ms.Spec.Template.Spec.Labels = only })
	c.AddWorkload(t, s.name, 1, only)
	podsOn := func(node string) []corev1.Pod {
		var pods corev1.PodList
		s.must(c.Client.List(background, &pods, client.InNamespace("default"), client.MatchingFields{"spec.nodeName": node}))
		return slices.DeleteFunc(pods.Items, func(p corev1.Pod) bool {
			return !strings.HasPrefix(p.Name, s.name) || p.Status.Phase != corev1.PodRunning
		})
	}
	s.eventually("the pod runs", func() error { return is("pods", len(podsOn(first)), 1) })
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: s.name},
		Spec: policyv1.PodDisruptionBudgetSpec{
			MinAvailable: ptr.To(intstr.FromInt32(1)),
			Selector:     &metav1.LabelSelector{MatchLabels: podsOn(first)[0].Labels},
		},
	}
	s.must(c.Client.Create(background, budget))

	// The only other room for the pod is the replacement, so that has to come first.
	s.oc("delete", "machine.cluster.x-k8s.io", first, "--wait=false")
	s.deletionWaits(first, clusterv1.MachineDeletingDrainingNodeReason)
	s.c.DoctorNames(s.t, "Draining", "machine/"+first)
	s.eventually("the machine is replaced", func() error { return is("VMs", len(s.vms()), 2) })
	s.must(is("pods", len(podsOn(first)), 1))

	// An admin who has waited long enough excludes the machine from the drain.
	if f == asPool {
		s.oc("annotate", "machine.cluster.x-k8s.io", first, clusterv1.ExcludeNodeDrainingAnnotation+"=")
	} else {
		s.eventually("the twin is deleted", func() error { return is("deleting", get[mapiv1beta1.Machine](s, first).DeletionTimestamp != nil, true) })
		s.noEventMisleads(first)
		s.oc("annotate", "machine", first, "--overwrite", names.MAPIExcludeDrainAnnotation+"=")
	}
	if second := s.running(1)[0]; second == first {
		t.Error("the machine is still there")
	}
	s.must(c.Client.Delete(background, budget))
	c.OC(t, "delete", "deployment", s.name, "-n", "default")
}

// noEventMisleads is for a set that is replacing a machine, whose drain is held. The Machine API has been refused, and has skipped that drain.
func (s set) noEventMisleads(draining string) {
	s.t.Helper()
	s.eventually("the Machine API has tried to report it", func() error {
		requests, err := s.c.APIRequests()
		tried := slices.ContainsFunc(requests, func(r sandbox.APIRequest) bool {
			return r.Resource == "events" && strings.HasSuffix(r.Message, draining)
		})
		return errors.Join(err, is("tried", tried, true))
	})
	var events corev1.EventList
	s.must(s.c.Client.List(background, &events, client.InNamespace(names.MachineNamespace)))
	for _, e := range events.Items {
		if about := e.InvolvedObject.Name; about == draining && e.Reason == "DrainSkipped" || about == s.name && strings.HasSuffix(e.Message, "by capibridge") {
			s.t.Errorf("%s has the event %s: %s", about, e.Reason, e.Message)
		}
	}
}

func healthCheckKeepsOneBudget(t *testing.T, c *e2e.Cluster) {
	watched := func(ms *mapiv1beta1.MachineSet) { ms.Spec.Template.Labels["example.com/watched"] = "yes" }
	moved, stayed := newSet(t, c, "checked", 1, watched), newSet(t, c, "stayed", 1, watched)
	sick, other := moved.workers(1)[0], stayed.workers(1)[0]
	check := &mapiv1beta1.MachineHealthCheck{ObjectMeta: named("watched"), Spec: mapiv1beta1.MachineHealthCheckSpec{
		Selector:     metav1.LabelSelector{MatchLabels: map[string]string{"example.com/watched": "yes"}},
		MaxUnhealthy: ptr.To(intstr.FromInt32(1)),
		UnhealthyConditions: []mapiv1beta1.UnhealthyCondition{
			{Type: corev1.NodeReady, Status: corev1.ConditionFalse, Timeout: metav1.Duration{Duration: time.Hour}},
			{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, Timeout: metav1.Duration{Duration: time.Hour}},
		},
	}}
	moved.must(c.Client.Create(background, check))
	moved.migrate()
	translated := func(check func(*clusterv1.MachineHealthCheck) error) {
		t.Helper()
		moved.eventually("the translated check", func() error {
			mhc := &clusterv1.MachineHealthCheck{}
			if err := c.Client.Get(background, key("watched"), mhc); err != nil {
				return err
			}
			return check(mhc)
		})
	}
	budget := func(want int) {
		t.Helper()
		translated(func(mhc *clusterv1.MachineHealthCheck) error {
			return is("budget and targets", []any{mhc.Spec.Remediation.TriggerIf.UnhealthyLessThanOrEqualTo.IntValue(), mhc.Status.Targets}, []any{want, []string{sick}})
		})
	}
	budget(1)

	// With one unhealthy on each API the budget is spent, and neither may be remediated.
	c.SetNodeReady(t, other, false)
	c.SetNodeReady(t, sick, false)
	budget(0)
	update(moved, "watched", func(check *mapiv1beta1.MachineHealthCheck) {
		for i := range check.Spec.UnhealthyConditions {
			check.Spec.UnhealthyConditions[i].Timeout.Duration = time.Second
		}
	})
	translated(func(mhc *clusterv1.MachineHealthCheck) error {
		return is("health, and permission", []any{
			conditions.IsFalse(get[clusterv1.Machine](moved, sick), clusterv1.MachineHealthCheckSucceededCondition),
			conditions.IsFalse(mhc, clusterv1.MachineHealthCheckRemediationAllowedCondition),
		}, []any{true, true})
	})
	moved.must(is("deleted", get[mapiv1beta1.Machine](moved, sick).DeletionTimestamp != nil, false))

	c.SetNodeReady(t, other, true)
	moved.eventually("the unhealthy machine is replaced", func() error { return moved.gone(&mapiv1beta1.Machine{ObjectMeta: named(sick)}) })
	moved.workers(1)
	moved.must(is("the other set", stayed.workers(1), []string{other}))

	update(moved, "watched", func(check *mapiv1beta1.MachineHealthCheck) {
		check.Spec.RemediationTemplate = &corev1.ObjectReference{APIVersion: "example.com/v1", Kind: "RebootTemplate", Name: "reboot", Namespace: names.MachineNamespace}
	})
	moved.eventually("an external check is left alone", func() error { return moved.gone(&clusterv1.MachineHealthCheck{ObjectMeta: named("watched")}) })
	moved.must(c.Client.Delete(background, check))
}
