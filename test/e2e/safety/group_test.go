package safety_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox"
)

const capiMachine = "machines.cluster.x-k8s.io"

// group is one story's machines, whose names all start with its own.
type group struct {
	t    *testing.T
	c    *e2e.Cluster
	name string
}

func mapiSet(name string, replicas int32) *mapiv1beta1.MachineSet {
	set := e2e.MachineSet(name, replicas)
	set.Spec.DeletePolicy = "Oldest"
	return set
}

func unmigrated(t *testing.T, c *e2e.Cluster, name string, replicas int32) group {
	c.AddMachineSet(t, mapiSet(name, replicas))
	return group{t, c, name}
}

func migrated(t *testing.T, c *e2e.Cluster, name string, replicas int32) group {
	g := unmigrated(t, c, name, replicas)
	c.OC(t, "capi", "migrate", name)
	return g
}

// standalone returns a pool's objects, to be changed and created.
func standalone(t *testing.T, c *e2e.Cluster, name string, replicas int32) (group, *convert.Set) {
	g, set := group{t, c, name}, mapiSet(name, replicas)
	config, err := sandbox.ProviderSpec(&set.Spec.Template.Spec)
	g.must(err)
	c.Stock(t, config)
	objects, err := convert.MachineSet(set, convert.Options{Form: convert.Standalone, ClusterName: c.Name})
	g.must(err)
	return g, objects
}

func pool(t *testing.T, c *e2e.Cluster, name string, replicas int32) group {
	g, objects := standalone(t, c, name, replicas)
	g.create(objects.Template, objects.Deployment)
	g.awaitMigrated(int(replicas))
	return g
}

// rolling is a MachineDeployment that the operator leaves to core, and so does not repair.
func rolling(t *testing.T, c *e2e.Cluster, name string, replicas int32) group {
	g, objects := standalone(t, c, name, replicas)
	objects.Deployment.Spec.Rollout.Strategy.Type = clusterv1.RollingUpdateMachineDeploymentStrategyType
	g.create(objects.Template, objects.Deployment)
	c.WaitForDeployment(t, name, int(replicas))
	return g
}

// bareSet is a Cluster API MachineSet with no MachineDeployment, which selects by the set name given.
func bareSet(objects *convert.Set, selectedName string) *clusterv1.MachineSet {
	d, labels := objects.Deployment, map[string]string{clusterv1.MachineSetNameLabel: selectedName}
	set := &clusterv1.MachineSet{ObjectMeta: named(d.Name), Spec: clusterv1.MachineSetSpec{
		ClusterName: d.Spec.ClusterName, Replicas: d.Spec.Replicas, Template: d.Spec.Template, Selector: metav1.LabelSelector{MatchLabels: labels},
	}}
	set.Spec.Template.Labels = labels
	return set
}

// loneMachine is a Machine and a NutanixMachine, as an admin would write them.
func loneMachine(objects *convert.Set, name string) (*clusterv1.Machine, *infrav1.NutanixMachine) {
	machine := &clusterv1.Machine{ObjectMeta: named(name), Spec: objects.Deployment.Spec.Template.Spec}
	machine.Spec.InfrastructureRef.Kind, machine.Spec.InfrastructureRef.Name = infrav1.NutanixMachineKind, name
	return machine, &infrav1.NutanixMachine{ObjectMeta: named(name), Spec: objects.Template.Spec.Template.Spec}
}

func named(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: names.MachineNamespace, Name: name}
}

func is[T any](what string, got, want T) error {
	if diff := cmp.Diff(want, got); diff != "" {
		return fmt.Errorf("%s (-want +got):\n%s", what, diff)
	}
	return nil
}

func has(what, text, part string) error {
	if !strings.Contains(text, part) {
		return fmt.Errorf("%s lacks %q: %s", what, part, text)
	}
	return nil
}

func (g group) must(err error) {
	g.t.Helper()
	if err != nil {
		g.t.Fatal(err)
	}
}

func (g group) eventually(what string, check func() error) {
	g.t.Helper()
	g.c.Eventually(g.t, g.name+": "+what, check)
}

func (g group) oc(args ...string) string {
	g.t.Helper()
	return g.c.OC(g.t, append(args, "-n", names.MachineNamespace)...)
}

func (g group) create(objects ...client.Object) {
	g.t.Helper()
	for _, o := range objects {
		g.must(g.c.Client.Create(g.t.Context(), o))
	}
}

func (g group) get(name string, into client.Object) error {
	return g.c.Client.Get(g.t.Context(), client.ObjectKey{Namespace: names.MachineNamespace, Name: name}, into)
}

func (g group) awaitGone(name string, kinds ...client.Object) {
	g.t.Helper()
	for _, kind := range kinds {
		g.eventually(fmt.Sprintf("%T %s is gone", kind, name), func() error {
			if err := g.get(name, kind); err != nil {
				return client.IgnoreNotFound(err)
			}
			return fmt.Errorf("its finalizers are %v", kind.GetFinalizers())
		})
	}
}

func (g group) owns(name string) bool { return strings.HasPrefix(name, g.name+"-") }

// vms maps the names of the group's VMs to their UUIDs.
func (g group) vms() map[string]string {
	found := map[string]string{}
	for _, vm := range g.c.Prism.VMs() {
		if g.owns(vm.Name) {
			found[vm.Name] = vm.UUID
		}
	}
	return found
}

// only returns the group's one VM.
func (g group) only() prismsim.VM {
	g.t.Helper()
	vms := slices.DeleteFunc(g.c.Prism.VMs(), func(vm prismsim.VM) bool { return !g.owns(vm.Name) })
	g.must(is("VMs", len(vms), 1))
	return vms[0]
}

func (g group) machines() []clusterv1.Machine {
	var list clusterv1.MachineList
	g.must(g.c.Client.List(g.t.Context(), &list))
	return slices.DeleteFunc(list.Items, func(m clusterv1.Machine) bool { return !g.owns(m.Name) })
}

// footprint is the group's VMs, and their Nodes if those still take pods.
func (g group) footprint() map[string]string {
	found := g.vms()
	for name := range found {
		node := &corev1.Node{}
		g.must(client.IgnoreNotFound(g.c.Client.Get(g.t.Context(), client.ObjectKey{Name: name}, node)))
		found[name] += fmt.Sprintf(", Node %s, cordoned %t", node.UID, node.Spec.Unschedulable)
	}
	return found
}

// protect puts on a Node a pod that may not be evicted until lift is called.
func (g group) protect(node string) (lift func()) {
	g.t.Helper()
	workload := g.c.AddWorkload(g.t, node, 1, map[string]string{corev1.LabelHostname: node})
	budget := &policyv1.PodDisruptionBudget{
		ObjectMeta: metav1.ObjectMeta{Namespace: workload.Namespace, Name: node},
		Spec:       policyv1.PodDisruptionBudgetSpec{Selector: workload.Spec.Selector, MaxUnavailable: new(intstr.FromInt32(0))},
	}
	g.create(budget)
	return func() {
		g.must(g.c.Client.Delete(g.t.Context(), budget))
		g.must(g.c.Client.Delete(g.t.Context(), workload))
	}
}

// awaitHeldDrain waits until core says that a budget holds a Machine's drain, and checks that its VM is still there.
func (g group) awaitHeldDrain(name string) {
	g.t.Helper()
	g.eventually("a budget holds the drain", func() error {
		machine := &clusterv1.Machine{}
		g.must(g.get(name, machine))
		return has("the conditions", fmt.Sprint(meta.FindStatusCondition(machine.Status.Conditions, clusterv1.MachineDeletingCondition)), "disruption budget")
	})
	g.must(is("the VM exists", g.vms()[name] != "", true))
}

func (g group) awaitDeleted(name string) {
	g.t.Helper()
	g.awaitGone(name, &clusterv1.Machine{}, &infrav1.NutanixMachine{})
	g.must(is("its VM", g.vms()[name], ""))
	g.eventually("its Node is gone", func() error {
		return is("found", g.c.Client.Get(g.t.Context(), client.ObjectKey{Name: name}, &corev1.Node{}) == nil, false)
	})
}

// awaitSays waits until a NutanixMachine's conditions have a text.
func (g group) awaitSays(name, text string) {
	g.t.Helper()
	g.eventually(name+" says why", func() error {
		infra := &infrav1.NutanixMachine{}
		g.must(client.IgnoreNotFound(g.get(name, infra)))
		return has("the conditions", fmt.Sprint(infra.Status.Conditions), text)
	})
}

// awaitMigrated waits until Cluster API has n running machines of the set or pool, none of them on its way out.
func (g group) awaitMigrated(n int) {
	g.t.Helper()
	g.eventually("Cluster API has the set", func() error {
		h, d := &bridgev1.Handover{}, &clusterv1.MachineDeployment{}
		if err := errors.Join(g.get(g.name, h), g.get(g.name, d)); err != nil {
			return err
		}
		settled := h.Spec.Phase == bridgev1.PhaseClusterAPI && d.DeletionTimestamp == nil && d.Annotations[clusterv1.PausedAnnotation] == ""
		return is(fmt.Sprint(h.Spec.Phase, h.Status.Conditions), settled, true)
	})
	g.c.WaitForDeployment(g.t, g.name, n)
}
