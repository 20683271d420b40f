package integration_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	mcfgv1 "github.com/openshift/api/machineconfiguration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
)

// startRollout does what oc capi rollout start does, in place of any earlier rollout.
func (s set) startRollout(spec bridgev1.MachineRolloutSpec) {
	s.t.Helper()
	r, owner := &bridgev1.MachineRollout{ObjectMeta: named(s.name), Spec: spec}, s.deployment()
	s.must(client.IgnoreNotFound(s.c.client.Delete(background, r)))
	r.OwnerReferences = []metav1.OwnerReference{{APIVersion: clusterv1.GroupVersion.String(), Kind: "MachineDeployment", Name: convert.Name(s.name), UID: owner.UID}}
	s.must(s.c.client.Create(background, r))
}

func (s set) rolloutIs(phase bridgev1.RolloutPhase, reason, text string) (status bridgev1.MachineRolloutStatus) {
	s.t.Helper()
	s.eventually("the rollout is "+string(phase), func() error {
		r := &bridgev1.MachineRollout{}
		if err := s.c.client.Get(background, key(s.name), r); err != nil {
			return err
		}
		if status = r.Status; status.ObservedGeneration != r.Generation || status.Phase != phase || status.Reason != reason || !strings.Contains(status.Message, text) {
			return fmt.Errorf("it is %s (%s): %s", status.Phase, status.Reason, status.Message)
		}
		return nil
	})
	return status
}

func (s set) rolledOut() bridgev1.MachineRolloutStatus {
	s.t.Helper()
	return s.rolloutIs(bridgev1.RolloutComplete, bridgev1.AsExpectedReason, "")
}

func (s set) memoryInGiB() (sizes []int64) {
	for _, vm := range s.vms() {
		sizes = append(sizes, vm.MemoryMiB>>10)
	}
	return sizes
}

// withinVMs checks that something leaves the set with no fewer and no more VMs than that, at any moment.
func (s set) withinVMs(least, most int, do func()) {
	s.t.Helper()
	from := len(s.c.cloud.History())
	count := len(s.vms())
	do()
	for _, change := range s.c.cloud.History()[from:] {
		if !strings.HasPrefix(change.VM.Name, s.name+"-") {
			continue
		}
		if count++; change.Deleted {
			count -= 2
		}
		if count < least || count > most {
			s.t.Fatalf("the set had %d VMs, and may have %d to %d", count, least, most)
		}
	}
}

func rollASet(t *testing.T, c *cluster) {
	s := newSet(t, c, "rolled", 3)
	s.moveTo(toCAPI)
	old := s.workers(3)
	original := s.mapiSet().Spec.Template.Spec.ProviderSpec.Value.Raw
	s.must(s.patch(&mapiv1beta1.Machine{ObjectMeta: named(old[0])}, `{"metadata":{"annotations":{"`+names.DoNotDisturbAnnotation+`":"true"}}}`))
	s.setMemory("32Gi")
	generation := s.mapiSet().Generation
	// The operator may not have seen the edit yet, and must not find nothing to do.
	s.withinVMs(3, 4, func() {
		s.startRollout(bridgev1.MachineRolloutSpec{})
		status := s.rolledOut()
		s.must(is("skipped", status.Skipped, old[:1]))
		s.must(is("updated and remaining", []int32{status.Updated, status.Remaining}, []int32{2, 0}))
	})
	s.must(is("the old machines that are left", without(old, without(old, s.workers(3)...)...), old[:1]))
	s.must(is("memory", s.memoryInGiB(), []int64{16, 32, 32}))
	s.must(is("the MachineSet's generation", s.mapiSet().Generation, generation))
	s.must(is("what an undo would go back to", s.handover().Spec.PreviousProviderSpec, string(original)))

	// It is over, so a later edit replaces nothing.
	s.untouchedBy(func() {
		s.setMemory("24Gi")
		s.eventually("the edit is seen", func() error { return is("outdated", len(s.handover().Status.OutdatedMachines), 3) })
		s.bothWant(3)
	})
	s.must(is("the Cluster API MachineSet's replicas", *s.capiSets()[0].Spec.Replicas, 3))
}

// The old VM has to be gone before the next is made, however long its hook holds it.
func rollWithNoSurge(t *testing.T, c *cluster) {
	s := newSet(t, c, "nosurge", 2)
	s.moveTo(toCAPI)
	old := s.workers(2)
	hook := func(hooks string) {
		for _, name := range old {
			s.must(client.IgnoreNotFound(s.patch(&mapiv1beta1.Machine{ObjectMeta: named(name)}, `{"spec":{"lifecycleHooks":{"preDrain":`+hooks+`}}}`)))
		}
	}
	hook(`[{"name":"backup","owner":"storage"}]`)
	s.withinVMs(1, 2, func() {
		s.startRollout(bridgev1.MachineRolloutSpec{Machines: old, RolloutPace: bridgev1.RolloutPace{
			MaxSurge: new(intstr.FromInt32(0)), MaxUnavailable: new(intstr.FromString("100%")), ProgressDeadlineSeconds: new(int32(1)),
		}})
		status := s.rolloutIs(bridgev1.RolloutStalled, bridgev1.NoProgressReason, "is being deleted")
		s.must(is("draining, until one replacement works", status.Draining, 1))
		s.must(is("Machines", len(s.machines()), 2))
		update(s, s.name, func(r *bridgev1.MachineRollout) { r.Spec.MaxUnavailable = new(intstr.FromInt32(1)) })
		hook("null")
		s.must(is("whether the template changed", s.rolledOut().TemplateChanged, false))
	})
	s.must(is("new machines", len(without(s.workers(2), old...)), 2))
}

func rollAPoolByItsPolicy(t *testing.T, c *cluster) {
	policy := &bridgev1.MachineRolloutPolicy{ObjectMeta: named("scheduled")}
	later := func(hours time.Duration) string { return time.Now().UTC().Add(hours * time.Hour).Format("15:04") }
	policy.Spec.TimeZone, policy.Spec.Windows = "UTC", []bridgev1.MaintenanceWindow{{Start: later(2), End: later(3)}}
	must(t, c.client.Create(background, policy))
	t.Cleanup(func() { must(t, c.client.Delete(background, policy)) })
	policyIs := func(reason string) {
		eventually(t, "the policy is "+reason, func() error {
			must(t, c.client.Get(background, key(policy.Name), policy))
			return is("it says so", slices.ContainsFunc(policy.Status.Conditions, func(c metav1.Condition) bool { return c.Reason == reason }), true)
		})
	}
	policyIs(bridgev1.NoSuchSetReason)
	s := newPool(t, c, policy.Name, 2)
	policyIs(bridgev1.AsExpectedReason)

	s.untouchedBy(func() {
		s.resize("32Gi")
		s.must(is("remaining", s.rolloutIs(bridgev1.RolloutHeld, bridgev1.OutsideWindowReason, "opens on").Remaining, 2))
	})
	generation := s.deployment().Generation
	s.withinVMs(2, 3, func() {
		update(s, s.name, func(p *bridgev1.MachineRolloutPolicy) { p.Spec.Windows[0].Start = later(-1) })
		s.rolledOut()
	})
	s.poolOf(2)
	s.must(is("memory", s.memoryInGiB(), []int64{32, 32}))
	s.must(is("the MachineDeployment's generation", s.deployment().Generation, generation))
}

func aPolicyBeforeAMigration(t *testing.T, c *cluster) {
	s, policy := newSet(t, c, "early", 0), &bridgev1.MachineRolloutPolicy{ObjectMeta: named("early")}
	s.must(c.client.Create(background, policy))
	t.Cleanup(func() { s.must(c.client.Delete(background, policy)) })
	s.eventually("the plan warns of it, and it says that it does nothing", func() error {
		warns := slices.ContainsFunc(s.handover().Status.Checks, func(c bridgev1.Check) bool { return c.Name == "RolloutPolicy" && c.Result == bridgev1.CheckWarning })
		idle := slices.ContainsFunc(get[bridgev1.MachineRolloutPolicy](s, s.name).Status.Conditions, func(c metav1.Condition) bool { return c.Reason == bridgev1.NotMigratedReason })
		return is("each", []bool{warns, idle}, []bool{true, true})
	})
}

func badPolicies(t *testing.T, c *cluster) {
	const window = `windows: [{start: "22:00", end: "06:00"}], `
	for spec, want := range map[string]string{
		`{}`: "",
		`{maxSurge: 0, maxUnavailable: 10%, ` + window + `timeZone: America/Argentina/Buenos_Aires}`: "",
		`{maxSurge: 0}`:                                              "at least 1",
		`{maxSurge: 0%, maxUnavailable: 0}`:                          "at least 1",
		`{maxSurge: -1}`:                                             "spec.maxSurge",
		`{maxSurge: "2"}`:                                            "no quotes",
		`{maxUnavailable: 150%}`:                                     "spec.maxUnavailable",
		`{` + window + `}`:                                           "go together",
		`{` + window + `timeZone: Europe/Berln}`:                     "IANA",
		`{` + window + `timeZone: "+02:00"}`:                         "IANA",
		`{` + window + `timeZone: Local}`:                            "IANA",
		`{windows: [], timeZone: UTC}`:                               "spec.windows",
		`{windows: [{start: "24:00", end: "06:00"}], timeZone: UTC}`: "spec.windows[0].start",
		`{windows: [{days: [Sat], start: "22:00", end: "06:00"}], timeZone: UTC}`: "spec.windows[0].days[0]",
	} {
		policy := &unstructured.Unstructured{}
		must(t, yaml.Unmarshal([]byte(`{apiVersion: capibridge.openshift.io/v1alpha1, kind: MachineRolloutPolicy, metadata: {name: tried}, spec: `+spec+`}`), policy))
		policy.SetNamespace(names.MachineNamespace)
		if err := c.client.Create(background, policy, client.DryRunAll); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", spec, err, want)
		}
	}
}

func aStalledRolloutCostsNothing(t *testing.T, c *cluster) {
	// Left to this policy, the surge would cost an old machine.
	s := newSet(t, c, "stalled", 2, func(ms *mapiv1beta1.MachineSet) { ms.Spec.DeletePolicy = "Oldest" })
	s.moveTo(toCAPI)
	c.cloud.HoldJoins.Store(true)
	defer c.cloud.HoldJoins.Store(false)
	stallAnd := func(wayOut func()) {
		t.Helper()
		s.untouchedBy(func() {
			s.setMemory("32Gi")
			s.startRollout(bridgev1.MachineRolloutSpec{RolloutPace: bridgev1.RolloutPace{MaxUnavailable: new(intstr.FromInt32(1)), ProgressDeadlineSeconds: new(int32(1))}})
			s.rolloutIs(bridgev1.RolloutStalled, bridgev1.ReplacementNotReadyReason, "has not joined as a Node")
			wayOut()
			s.workers(2)
		})
	}
	stallAnd(func() {
		previous := s.handover().Spec.PreviousProviderSpec
		s.edit(func(ms *mapiv1beta1.MachineSet) {
			ms.Spec.Template.Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: []byte(previous)}
		})
		s.rolledOut()
		s.must(is("a template that never worked is nothing to go back to", s.handover().Spec.PreviousProviderSpec, previous))
	})
	stallAnd(func() { s.must(c.client.Delete(background, &bridgev1.MachineRollout{ObjectMeta: named(s.name)})) })
	stallAnd(func() {
		s.ask(toMAPI)
		s.waitFor(toMAPI)
		s.rolloutIs(bridgev1.RolloutCancelled, bridgev1.NotMigratedReason, "")
	})
	s.moveTo(toCAPI)

	// A restore drops the owner and the status.
	s.untouchedBy(func() {
		restored := &bridgev1.MachineRollout{ObjectMeta: named(s.name)}
		s.must(c.client.Delete(background, restored))
		s.must(c.client.Create(background, restored))
		s.rolloutIs(bridgev1.RolloutCancelled, bridgev1.RestoredReason, "")
	})
}

func aRolloutWaitsForOpenShift(t *testing.T, c *cluster) {
	s := newSet(t, c, "waiting", 1)
	s.moveTo(toCAPI)
	version := &configv1.ClusterVersion{ObjectMeta: metav1.ObjectMeta{Name: "version"}, Spec: configv1.ClusterVersionSpec{ClusterID: "00000000-0000-4000-8000-000000000000"}}
	pool := &mcfgv1.MachineConfigPool{ObjectMeta: metav1.ObjectMeta{Name: "worker"}, Spec: mcfgv1.MachineConfigPoolSpec{NodeSelector: &metav1.LabelSelector{}}}
	for _, o := range []client.Object{version, pool} {
		s.must(c.client.Create(background, o))
		t.Cleanup(func() { s.must(client.IgnoreNotFound(c.client.Delete(background, o))) })
	}
	version.Status.Desired.Version = "4.22.1"
	version.Status.Conditions = []configv1.ClusterOperatorStatusCondition{{Type: configv1.OperatorProgressing, Status: configv1.ConditionTrue, LastTransitionTime: metav1.Now()}}
	pool.Status = mcfgv1.MachineConfigPoolStatus{MachineCount: 2, UpdatedMachineCount: 1, UnavailableMachineCount: 1}
	pool.Status.Conditions = []mcfgv1.MachineConfigPoolCondition{{Type: mcfgv1.MachineConfigPoolUpdating, Status: "True"}}
	s.must(c.client.Status().Update(background, version))
	s.must(c.client.Status().Update(background, pool))
	pause := func(paused bool) { update(s, s.name, func(r *bridgev1.MachineRollout) { r.Spec.Paused = paused }) }

	s.untouchedBy(func() {
		s.setMemory("32Gi")
		s.startRollout(bridgev1.MachineRolloutSpec{})
		s.rolloutIs(bridgev1.RolloutHeld, bridgev1.ClusterUpgradingReason, "4.22.1")
		s.must(c.client.Delete(background, version))
		s.rolloutIs(bridgev1.RolloutHeld, bridgev1.NodesUpdatingReason, "worker")
		pause(true)
		s.rolloutIs(bridgev1.RolloutPaused, bridgev1.PausedReason, "")
	})
	// One dead Node keeps the condition true.
	pool.Status.UpdatedMachineCount = 2
	s.must(c.client.Status().Update(background, pool))
	pause(false)
	s.rolledOut()
	s.must(is("memory", s.memoryInGiB(), []int64{32}))
}

// Twins and their Machines are covered by the other story, so here only the writes about the set end a process.
func crashAfterEveryWriteOfARollout(t *testing.T, c *cluster) {
	s := newSet(t, c, "crashroll", 2)
	s.moveTo(toCAPI)
	s.setMemory("32Gi")
	s.eventually("the edit is seen", func() error { return is("outdated", len(s.handover().Status.OutdatedMachines), 2) })
	var crashes atomic.Int32
	lift := c.operator.inject(t, func(r *http.Request) fault {
		if !isWrite(r) || strings.Contains(r.URL.Path, mapiv1beta1.GroupName) || strings.Contains(r.URL.Path, "/handovers/") {
			return noFault
		}
		crashes.Add(1)
		return crashAfter
	})
	s.withinVMs(2, 3, func() {
		made := len(c.cloud.History())
		s.startRollout(bridgev1.MachineRolloutSpec{})
		for _, want := range [][]int64{{16, 32, 32}, {32, 32}} {
			s.eventually("the rollout goes on", func() error {
				if got := s.memoryInGiB(); !slices.Equal(got, []int64{32, 32}) {
					return is("memory", got, want)
				}
				return nil
			})
		}
		s.rolledOut()
		s.must(is("VMs made and deleted", len(c.cloud.History())-made, 4))
	})
	lift()
	if crashes.Load() < 8 {
		t.Errorf("%d crashes are too few for every write", crashes.Load())
	}
	s.workers(2)
}
