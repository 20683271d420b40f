package bridge_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	mapiv1 "github.com/openshift/api/machine/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/convert"
	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox/guest"
)

const (
	toCAPI = bridgev1.AuthorityClusterAPI
	toMAPI = bridgev1.AuthorityMachineAPI
)

var (
	background   = context.Background()
	persistently = wait.Backoff{Steps: 100, Duration: 20 * time.Millisecond, Jitter: 1}
)

// set is one story's MachineSet.
type set struct {
	t    testing.TB
	c    *e2e.Cluster
	name string
}

// newSet has the Machine API make a set, and removes it when the story ends.
func newSet(t *testing.T, c *e2e.Cluster, name string, replicas int32, edits ...func(*mapiv1beta1.MachineSet)) set {
	t.Helper()
	ms := e2e.MachineSet(name, replicas)
	for _, edit := range edits {
		edit(ms)
	}
	c.AddMachineSet(t, ms)
	s := set{t, c, name}
	t.Cleanup(s.cleanUp)
	return s
}

// lasting has a context that is still good in a clean-up.
type lasting struct{ testing.TB }

func (lasting) Context() context.Context { return background }

// cleanUp deletes the set as its authority demands, and checks that nothing of it stays behind.
func (s set) cleanUp() {
	s.t = lasting{s.t}
	if s.t.Failed() {
		s.t.Log(s.c.Run(s.t, "oc", "capi", "status", s.name).Stdout)
		return
	}
	h := &bridgev1.Handover{}
	err := s.c.Client.Get(background, key(convert.Name(s.name)), h)
	var victim client.Object = &clusterv1.MachineDeployment{ObjectMeta: named(convert.Name(s.name))}
	if err == nil && h.Spec.Phase == bridgev1.PhaseMachineAPI {
		victim = &mapiv1beta1.MachineSet{ObjectMeta: named(s.name)}
	}
	s.eventually("the deletion is accepted", func() error { return client.IgnoreNotFound(s.c.Client.Delete(background, victim)) })
	s.waitUntilGone()
}

func (s set) waitUntilGone() {
	s.t.Helper()
	s.eventually("nothing is left of the set", func() error {
		for _, o := range []client.Object{
			&mapiv1beta1.MachineSet{ObjectMeta: named(s.name)},
			&clusterv1.MachineDeployment{ObjectMeta: named(convert.Name(s.name))},
			&bridgev1.Handover{ObjectMeta: named(convert.Name(s.name))},
			&infrav1.NutanixPreflight{ObjectMeta: named(convert.Name(s.name))},
		} {
			if err := s.gone(o); err != nil {
				return err
			}
		}
		return is("twins, Machines, templates and VMs", []int{len(s.twins()), len(s.machines()), len(s.templates()), len(s.vms())}, []int{0, 0, 0, 0})
	})
}

func key(name string) client.ObjectKey {
	return client.ObjectKey{Namespace: names.MachineNamespace, Name: name}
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

func (s set) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

func (s set) eventually(what string, check func() error) {
	s.t.Helper()
	s.c.Eventually(s.t, what, check)
}

func (s set) oc(args ...string) string {
	s.t.Helper()
	return s.c.OC(s.t, append(args, "-n", names.MachineNamespace)...)
}

func (s set) capi(args ...string) string {
	s.t.Helper()
	return s.c.OC(s.t, append([]string{"capi"}, args...)...)
}

// refused runs oc, which must fail and give the advice.
func (s set) refused(advice string, args ...string) {
	s.t.Helper()
	s.exits(1, advice, args...)
}

// partlyDone is the exit code of a command that moved some sets and not others.
const partlyDone = 4

func (s set) exits(code int, advice string, args ...string) {
	s.t.Helper()
	r := s.c.Run(s.t, "oc", args...)
	if r.ExitCode != code || !strings.Contains(r.Stderr+r.Stdout, advice) {
		s.t.Errorf("oc %s: want exit %d and %q, got exit %d:\n%s%s", strings.Join(args, " "), code, advice, r.ExitCode, r.Stdout, r.Stderr)
	}
}

func get[T any, P interface {
	*T
	client.Object
}](s set, name string) P {
	s.t.Helper()
	o := P(new(T))
	s.must(s.c.Client.Get(background, key(name), o))
	return o
}

// update rewrites an object as oc edit would.
func update[T any, P interface {
	*T
	client.Object
}](s set, name string, change func(P)) {
	s.t.Helper()
	s.must(retry.RetryOnConflict(persistently, func() error {
		o := get[T, P](s, name)
		change(o)
		return s.c.Client.Update(background, o)
	}))
}

func (s set) gone(o client.Object) error {
	if err := s.c.Client.Get(background, client.ObjectKeyFromObject(o), o); err != nil {
		return client.IgnoreNotFound(err)
	}
	return fmt.Errorf("%T %s is still there", o, o.GetName())
}

func (s set) mapiSet() *mapiv1beta1.MachineSet { return get[mapiv1beta1.MachineSet](s, s.name) }
func (s set) handover() *bridgev1.Handover     { return get[bridgev1.Handover](s, convert.Name(s.name)) }
func (s set) deployment() *clusterv1.MachineDeployment {
	return get[clusterv1.MachineDeployment](s, convert.Name(s.name))
}

func (s set) list(list client.ObjectList, label, value string) {
	s.t.Helper()
	s.must(s.c.Client.List(background, list, client.InNamespace(names.MachineNamespace), client.MatchingLabels{label: value}))
}

func (s set) twins() []mapiv1beta1.Machine {
	var list mapiv1beta1.MachineList
	s.list(&list, names.MAPIMachineSetLabel, convert.Name(s.name))
	return list.Items
}

func (s set) machines() []clusterv1.Machine {
	var list clusterv1.MachineList
	s.list(&list, clusterv1.MachineDeploymentNameLabel, convert.Name(s.name))
	return list.Items
}

func (s set) capiSets() []clusterv1.MachineSet {
	var list clusterv1.MachineSetList
	s.list(&list, clusterv1.MachineDeploymentNameLabel, convert.Name(s.name))
	return list.Items
}

func (s set) templates() []infrav1.NutanixMachineTemplate {
	var list infrav1.NutanixMachineTemplateList
	s.list(&list, names.HandoverLabel, convert.Name(s.name))
	return list.Items
}

// vms goes by name: both APIs add a dash and five characters to the set's, cut to fit.
func (s set) vms() []prismsim.VM {
	prefix := s.name + "-"
	return slices.DeleteFunc(s.c.Prism.VMs(), func(vm prismsim.VM) bool {
		if len(prefix) > 50 {
			return !strings.HasPrefix(vm.Name, prefix[:50])
		}
		return !strings.HasPrefix(vm.Name, prefix) || len(vm.Name) != len(prefix)+5
	})
}

func (s set) hasVM(name string) bool {
	return slices.ContainsFunc(s.c.Prism.VMs(), func(vm prismsim.VM) bool { return vm.Name == name })
}

func (s set) node(name string) *corev1.Node {
	s.t.Helper()
	node := &corev1.Node{}
	s.must(s.c.Client.Get(background, client.ObjectKey{Name: name}, node))
	return node
}

// workers waits for exactly n Running machines with Ready Nodes and n VMs, and returns their names in order.
func (s set) workers(n int) []string {
	s.t.Helper()
	var found []string
	s.eventually(fmt.Sprintf("%s has %d workers", s.name, n), func() error {
		found = nil
		for _, m := range s.twins() {
			if m.DeletionTimestamp != nil || m.Status.NodeRef == nil || m.Status.Phase == nil || *m.Status.Phase != mapiv1beta1.PhaseRunning {
				return fmt.Errorf("machine %s is not Running", m.Name)
			}
			node := &corev1.Node{}
			if err := s.c.Client.Get(background, client.ObjectKey{Name: m.Status.NodeRef.Name}, node); err != nil || !guest.IsReady(node) {
				return fmt.Errorf("the Node of %s is not Ready (%w)", m.Name, err)
			}
			found = append(found, m.Name)
		}
		status := s.mapiSet().Status
		if err := is("Machines, VMs and replicas", []int{len(found), len(s.vms()), int(status.Replicas)}, []int{n, n, n}); err != nil {
			return err
		}
		if int(status.ReadyReplicas) != n && status.AuthoritativeAPI != mapiv1beta1.MachineAuthorityClusterAPI {
			s.askForRecount()
		}
		return is("ready replicas", int(status.ReadyReplicas), n)
	})
	return found
}

// askForRecount wakes the Machine API's MachineSet controller, which misses a Node that turns Ready within a second of joining.
func (s set) askForRecount() {
	s.edit(func(ms *mapiv1beta1.MachineSet) {
		metav1.SetMetaDataAnnotation(&ms.ObjectMeta, "example.com/recount", ms.ResourceVersion)
	})
}

func (s set) scale(kind string, n int) {
	s.t.Helper()
	name := s.name
	if kind == "machinedeployment" {
		name = convert.Name(name)
	}
	s.oc("scale", kind, name, fmt.Sprintf("--replicas=%d", n))
}

// grow scales the MachineSet up by one, and returns the new machine.
func (s set) grow() string {
	s.t.Helper()
	before := s.workers(int(*s.mapiSet().Spec.Replicas))
	s.scale("machineset", len(before)+1)
	return without(s.workers(len(before)+1), before...)[0]
}

func without(all []string, some ...string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(some, name) })
}

func (s set) edit(change func(*mapiv1beta1.MachineSet)) { s.t.Helper(); update(s, s.name, change) }

func (s set) setMemory(size string) {
	s.t.Helper()
	s.edit(func(ms *mapiv1beta1.MachineSet) {
		e2e.EditProviderSpec(&ms.Spec.Template.Spec, func(p *mapiv1.NutanixMachineProviderConfig) { p.MemorySize = resource.MustParse(size) })
	})
}

func (s set) memoryOf(machine string) int64 {
	s.t.Helper()
	for _, vm := range s.vms() {
		if vm.Name == machine {
			return vm.Settings.MemoryMiB
		}
	}
	s.t.Fatalf("no VM is named %s", machine)
	return 0
}

// ask makes a declarative request: by the field where the cluster has it, else by the annotation.
func (s set) ask(target bridgev1.Authority) {
	s.t.Helper()
	s.edit(func(ms *mapiv1beta1.MachineSet) {
		if ms.Spec.AuthoritativeAPI != "" {
			ms.Spec.AuthoritativeAPI = mapiv1beta1.MachineAuthority(target)
		} else {
			metav1.SetMetaDataAnnotation(&ms.ObjectMeta, names.AuthoritativeAPIAnnotation, string(target))
		}
	})
}

// waitFor waits until an API is in control, and checks what that means for each machine.
func (s set) waitFor(target bridgev1.Authority) {
	s.t.Helper()
	s.eventually(fmt.Sprintf("%s is on %s", s.name, target), func() error {
		h := &bridgev1.Handover{}
		if err := s.c.Client.Get(background, key(convert.Name(s.name)), h); err != nil {
			return err
		}
		if h.Spec.Target != target || h.Spec.Phase.Authority() != target || h.Status.ObservedGeneration != h.Generation {
			return fmt.Errorf("in phase %s: %v", h.Spec.Phase, h.Status.Conditions)
		}
		finalizer := map[bridgev1.Authority]string{toCAPI: names.Finalizer, toMAPI: mapiv1beta1.MachineFinalizer}[target]
		authorities := []mapiv1beta1.MachineAuthority{s.mapiSet().Status.AuthoritativeAPI}
		for _, m := range s.twins() {
			if err := is(m.Name+"'s finalizers", m.Finalizers, []string{finalizer}); err != nil {
				return err
			}
			authorities = append(authorities, m.Spec.AuthoritativeAPI, m.Status.AuthoritativeAPI)
		}
		if slices.ContainsFunc(authorities, func(a mapiv1beta1.MachineAuthority) bool { return a != "" && string(a) != string(target) }) {
			return fmt.Errorf("authoritativeAPI is %v", authorities)
		}
		if target == toMAPI {
			return is("Cluster API's Machines and sets", []int{len(s.machines()), len(s.capiSets())}, []int{0, 0})
		}
		return is("Cluster API's sets", len(s.capiSets()), 1)
	})
}

func (s set) migrate() {
	s.t.Helper()
	s.untouchedBy(func() { s.capi("migrate", s.name); s.waitFor(toCAPI) })
}
func (s set) rollBack() {
	s.t.Helper()
	s.untouchedBy(func() { s.capi("rollback", s.name); s.waitFor(toMAPI) })
}

func (s set) synchronized(status corev1.ConditionStatus, text string) {
	s.t.Helper()
	s.eventually("the Synchronized condition", func() error {
		ms := s.mapiSet()
		for _, c := range ms.Status.Conditions {
			if c.Type == bridgev1.SynchronizedCondition && c.Status == status && strings.Contains(c.Message, text) &&
				s.handover().Status.SubjectGeneration == ms.Generation {
				return nil
			}
		}
		return fmt.Errorf("conditions are %v", ms.Status.Conditions)
	})
}
