package core

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/client-go/tools/events"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/cluster-api/core/reconcilers/machinedeployment/mdutil"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/marks"
	"github.com/capibridge/capibridge/pkg/internal/packaging"
	"github.com/capibridge/capibridge/pkg/internal/rollingupdate"
)

// rollingPool asks for 3 replicas of the template new, with a surge of 1 and 1 unavailable.
type rollingPool struct {
	cluster    *clusterv1.Cluster
	deployment *clusterv1.MachineDeployment
	others     []client.Object
}

func newRollingPool() *rollingPool {
	p := &rollingPool{cluster: &clusterv1.Cluster{ObjectMeta: named("demo")}, deployment: &clusterv1.MachineDeployment{ObjectMeta: named("pool")}}
	marks.Label(p.cluster, packaging.ManagedByLabel, packaging.ManagedBy)
	spec := &p.deployment.Spec
	spec.ClusterName, spec.Replicas, spec.Selector.MatchLabels = "demo", new(int32(3)), map[string]string{clusterv1.MachineDeploymentNameLabel: "pool"}
	spec.Template.Spec.InfrastructureRef = clusterv1.ContractVersionedObjectReference{Kind: infrav1.NutanixMachineTemplateKind, Name: "new"}
	spec.Rollout.Strategy.Type = clusterv1.RollingUpdateMachineDeploymentStrategyType
	spec.Rollout.Strategy.RollingUpdate.MaxSurge, spec.Rollout.Strategy.RollingUpdate.MaxUnavailable = new(intstr.FromInt32(1)), new(intstr.FromInt32(1))
	return p
}

// addSet adds a set that is named after its template. The Nodes of its first machines are not to be disturbed.
func (p *rollingPool) addSet(template string, replicas, protected int32) *clusterv1.MachineSet {
	set := &clusterv1.MachineSet{ObjectMeta: named(template)}
	setOwner(set, p.deployment, "MachineDeployment")
	set.Spec.Replicas, set.Spec.Template, set.Generation = &replicas, *p.deployment.Spec.Template.DeepCopy(), 1
	set.Spec.Template.Spec.InfrastructureRef.Name = template
	set.Status = clusterv1.MachineSetStatus{Replicas: &replicas, AvailableReplicas: &replicas, ObservedGeneration: 1}
	p.others = append(p.others, set)
	for i := range replicas {
		w := newWorker(fmt.Sprint(template, i), 0)
		setOwner(w.machine, set, "MachineSet")
		w.machine.Labels, w.machine.Namespace = p.deployment.Spec.Selector.MatchLabels, names.MachineNamespace
		w.machine.Status.Conditions = []metav1.Condition{{Type: clusterv1.MachineAvailableCondition, Status: metav1.ConditionTrue}}
		if i < protected {
			marks.Annotate(w.node, names.DoNotDisturbAnnotation, "")
		}
		p.others = append(p.others, w.machine, w.node)
	}
	set.Namespace = names.MachineNamespace
	return set
}

func (p *rollingPool) clear(c rollingupdate.Clearance) {
	marks.Annotate(p.deployment, names.ClearanceAnnotation, c.AnnotationFor(p.deployment))
}

func (p *rollingPool) client() deploymentClient {
	p.cluster.Namespace, p.deployment.Namespace = names.MachineNamespace, names.MachineNamespace
	store := fakeClient(append(p.others, p.cluster, p.deployment)...)
	return deploymentClient{readers: readersOf(store, store), events: &events.FakeRecorder{}}
}

func TestWhatUpstreamIsShownOfARollingUpdatePool(t *testing.T) {
	const rolls, stands = false, true
	for _, c := range []struct {
		name                         string
		old, protected, current      int32
		clearance                    rollingupdate.Clearance
		edit                         func(*rollingPool)
		paused                       bool
		replicas, surge, unavailable int
	}{
		{"a new pool gets its machines", 0, 0, 0, rollingupdate.Undecided, nil, rolls, 3, 1, 1},
		{"an edit waits, and makes no machine of the old template", 2, 0, 0, rollingupdate.Undecided, nil, stands, 2, 0, 1},
		{"a held pool scales", 2, 0, 0, rollingupdate.Held, nil, stands, 3, 0, 1},
		{"a hold does not fill the surge", 2, 0, 1, rollingupdate.Held, nil, stands, 3, 0, 1},
		{"a hold keeps the last old machine", 1, 0, 3, rollingupdate.Held, nil, stands, 4, 0, 2},
		{"so does a pause", 1, 0, 3, rollingupdate.Cleared, func(p *rollingPool) { p.deployment.Spec.Paused = new(true) }, stands, 4, 0, 2},
		{"a held pool can be emptied", 1, 0, 3, rollingupdate.Held, func(p *rollingPool) { *p.deployment.Spec.Replicas = 0 }, stands, 0, 0, 0},
		{"nothing is staked on an unproven template", 3, 0, 0, rollingupdate.Cleared, nil, rolls, 3, 1, 0},
		{"a proven one has its budget", 2, 0, 1, rollingupdate.Cleared, nil, rolls, 3, 1, 1},
		{"a second edit needs its own clearance", 2, 0, 1, rollingupdate.Cleared, func(p *rollingPool) { p.deployment.Spec.Template.Spec.FailureDomain = "b" }, stands, 3, 0, 1},
		{"so does a restart", 0, 0, 3, rollingupdate.Cleared, func(p *rollingPool) { p.deployment.Spec.Rollout.After = metav1.Unix(1, 0) }, stands, 3, 0, 1},
		{"a protected machine is left out", 2, 1, 1, rollingupdate.Cleared, nil, rolls, 2, 1, 1},
		{"and counts again at the end", 1, 1, 2, rollingupdate.Undecided, nil, stands, 3, 0, 1},
		{"and the pool then grows from the new template", 1, 1, 1, rollingupdate.Undecided, nil, rolls, 2, 1, 1},
		{"another cluster's pool is upstream's", 3, 1, 0, rollingupdate.Undecided, func(p *rollingPool) { p.cluster.Labels = nil }, rolls, 3, 1, 1},
	} {
		t.Run(c.name, func(t *testing.T) {
			g, p := NewWithT(t), newRollingPool()
			if c.old > 0 {
				p.addSet("old", c.old, c.protected)
			}
			if c.current > 0 {
				p.addSet("new", c.current, 0)
			}
			if p.clear(c.clearance); c.edit != nil {
				c.edit(p)
			}
			shown, reader := &clusterv1.MachineDeployment{}, p.client()
			g.Expect(reader.Get(inReconcile(t), client.ObjectKeyFromObject(p.deployment), shown)).To(Succeed())
			budgets := shown.Spec.Rollout.Strategy.RollingUpdate
			g.Expect(ptr.Deref(shown.Spec.Paused, false)).To(Equal(c.paused))
			g.Expect([]int{int(*shown.Spec.Replicas), budgets.MaxSurge.IntValue(), budgets.MaxUnavailable.IntValue()}).To(Equal([]int{c.replicas, c.surge, c.unavailable}))
		})
	}
}

func TestAnOldSetLosesOnlyWhatMayBeDisturbed(t *testing.T) {
	g, p, ctx := NewWithT(t), newRollingPool(), inReconcile(t)
	p.addSet("old", 3, 2)
	p.clear(rollingupdate.Cleared)
	c, shown, sets := p.client(), &clusterv1.MachineDeployment{}, &clusterv1.MachineSetList{}
	g.Expect(c.Get(ctx, client.ObjectKeyFromObject(p.deployment), shown)).To(Succeed())
	g.Expect(c.List(ctx, sets)).To(Succeed())
	old := sets.Items[0]
	g.Expect([]int32{*old.Spec.Replicas, *old.Status.Replicas, *old.Status.AvailableReplicas}).To(HaveEach(int32(1)))
	g.Expect(old.Status.ObservedGeneration).To(BeNumerically("<", old.Generation), "or upstream would delete it once it looks empty")

	kept := keptBy(shown)["old"]
	g.Expect(c.prepareScaleDown(ctx, shown, "old", 5, kept)).To(BeEquivalentTo(3))
	g.Expect(c.prepareScaleDown(ctx, shown, "old", 2, kept)).To(BeEquivalentTo(2))
	var machines clusterv1.MachineList
	g.Expect(c.List(ctx, &machines)).To(Succeed())
	g.Expect(machines.Items).To(HaveLen(3))
	for _, m := range machines.Items {
		g.Expect(marks.Has(&m, clusterv1.DeleteMachineAnnotation)).To(Equal(m.Name == "old2"), m.Name)
	}
}

// The operator does not link upstream's package, which brings a test framework with it.
func TestSetsAreSortedAsUpstreamSortsThem(t *testing.T) {
	g, random := NewWithT(t), rand.New(rand.NewPCG(1, 2))
	moment := func() metav1.Time { return metav1.Unix(random.Int64N(4)+1, 0) }
	for range 500 {
		p := newRollingPool()
		if random.IntN(2) == 0 {
			p.deployment.Spec.Rollout.After = moment()
		}
		var all []clusterv1.MachineSet
		var upstreams []*clusterv1.MachineSet
		for i := range 3 {
			set := p.addSet([]string{"old", "new", "new"}[random.IntN(3)], random.Int32N(3), 0)
			set.Name, set.CreationTimestamp = fmt.Sprint(i), moment()
			set.Spec.Template.Spec.Version = []string{"", "", "v1.34.0"}[random.IntN(3)]
			set.Spec.Template.Spec.MinReadySeconds = new(random.Int32N(2))
			all, upstreams = append(all, *set), append(upstreams, set)
		}
		now := time.Unix(3, 0)
		want, _, _, _ := mdutil.FindNewAndOldMachineSets(p.deployment, upstreams, metav1.NewTime(now))
		g.Expect(rollingupdate.SetsOf(p.deployment, all, now).Current).To(Equal(want))
	}
}
