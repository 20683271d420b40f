package integration_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/test/integration/standin"
	"github.com/capibridge/capibridge/test/sandbox"
)

const (
	toCAPI = bridgev1.AuthorityClusterAPI
	toMAPI = bridgev1.AuthorityMachineAPI
)

var persistently = wait.Backoff{Steps: 100, Duration: 10 * time.Millisecond, Jitter: 1}

// set is one story's MachineSet. Its name must be short, and have no dash.
type set struct {
	t    testing.TB
	c    *cluster
	name string
}

// newSet creates a MachineSet, waits for its workers, and removes it when the story ends.
func newSet(t *testing.T, c *cluster, name string, replicas int32, edits ...func(*mapiv1beta1.MachineSet)) set {
	t.Helper()
	ms := sandbox.MachineSet(sandbox.DefaultName, name, replicas)
	for _, edit := range edits {
		edit(ms)
	}
	s := set{t, c, name}
	s.must(c.client.Create(background, ms))
	t.Cleanup(s.cleanUp)
	s.workers(int(replicas))
	s.synchronized(corev1.ConditionTrue, "")
	return s
}

// newMachine returns a Machine that has no set.
func newMachine(name, role string) *mapiv1beta1.Machine {
	m := &mapiv1beta1.Machine{ObjectMeta: named(name), Spec: sandbox.MachineSet(sandbox.DefaultName, "", 0).Spec.Template.Spec}
	m.Labels = map[string]string{names.MAPIClusterLabel: sandbox.DefaultName, names.MAPIRoleLabel: role, names.MAPITypeLabel: role}
	return m
}

// cleanUp deletes the set as its authority demands, and checks that nothing of it stays behind.
func (s set) cleanUp() {
	h := &bridgev1.Handover{}
	err := s.c.client.Get(background, key(s.name), h)
	if s.t.Failed() {
		s.t.Logf("The Handover is in phase %s: %v", h.Spec.Phase, h.Status.Conditions)
		return
	}
	var victim client.Object = &clusterv1.MachineDeployment{ObjectMeta: named(s.name)}
	if err == nil && h.Spec.Phase == bridgev1.PhaseMachineAPI {
		victim = &mapiv1beta1.MachineSet{ObjectMeta: named(s.name)}
	}
	s.eventually("the deletion is accepted", func() error { return client.IgnoreNotFound(s.c.client.Delete(background, victim)) })
	s.waitUntilGone()
}

func (s set) waitUntilGone() {
	s.t.Helper()
	s.eventually("nothing is left of the set", func() error {
		for _, o := range []client.Object{
			&mapiv1beta1.MachineSet{ObjectMeta: named(s.name)},
			&clusterv1.MachineDeployment{ObjectMeta: named(s.name)},
			&bridgev1.Handover{ObjectMeta: named(s.name)},
			&infrav1.NutanixPreflight{ObjectMeta: named(s.name)},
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

func (s set) must(err error) {
	s.t.Helper()
	must(s.t, err)
}

func (s set) eventually(what string, check func() error) {
	s.t.Helper()
	eventually(s.t, what, check)
}

func (s set) patch(o client.Object, mergePatch string) error {
	return s.c.client.Patch(background, o, client.RawPatch(types.MergePatchType, []byte(mergePatch)))
}

func get[T any, P interface {
	*T
	client.Object
}](s set, name string) P {
	s.t.Helper()
	o := P(new(T))
	s.must(s.c.client.Get(background, key(name), o))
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
		return s.c.client.Update(background, o)
	}))
}

func (s set) gone(o client.Object) error {
	if err := s.c.client.Get(background, client.ObjectKeyFromObject(o), o); err != nil {
		return client.IgnoreNotFound(err)
	}
	return fmt.Errorf("%T %s is still there", o, o.GetName())
}

func (s set) mapiSet() *mapiv1beta1.MachineSet { return get[mapiv1beta1.MachineSet](s, s.name) }

func (s set) handover() *bridgev1.Handover { return get[bridgev1.Handover](s, s.name) }

func (s set) deployment() *clusterv1.MachineDeployment {
	return get[clusterv1.MachineDeployment](s, s.name)
}

func (s set) list(list client.ObjectList, label, value string) {
	s.t.Helper()
	s.must(s.c.client.List(background, list, client.InNamespace(names.MachineNamespace), client.MatchingLabels{label: value}))
}

func (s set) twins() []mapiv1beta1.Machine {
	var list mapiv1beta1.MachineList
	s.list(&list, names.MAPIMachineSetLabel, s.name)
	return list.Items
}

func (s set) machines() []clusterv1.Machine {
	var list clusterv1.MachineList
	s.list(&list, clusterv1.MachineDeploymentNameLabel, s.name)
	return list.Items
}

func (s set) capiSets() []clusterv1.MachineSet {
	var list clusterv1.MachineSetList
	s.list(&list, clusterv1.MachineDeploymentNameLabel, s.name)
	return list.Items
}

func (s set) templates() []infrav1.NutanixMachineTemplate {
	var list infrav1.NutanixMachineTemplateList
	s.list(&list, names.HandoverLabel, s.name)
	return list.Items
}

// vms goes by name: both APIs add a dash and five characters to the set's.
func (s set) vms() []standin.VM {
	return slices.DeleteFunc(s.c.cloud.VMs(), func(vm standin.VM) bool { return !strings.HasPrefix(vm.Name, s.name+"-") })
}

// vm returns the one VM of a name.
func (s set) vm(name string) standin.VM {
	s.t.Helper()
	vms := slices.DeleteFunc(s.vms(), func(vm standin.VM) bool { return vm.Name != name })
	s.must(is("VMs named "+name, len(vms), 1))
	return vms[0]
}

func (s set) node(name string) *corev1.Node {
	s.t.Helper()
	node := &corev1.Node{}
	s.must(s.c.client.Get(background, client.ObjectKey{Name: name}, node))
	return node
}

// workers waits for exactly n Running machines with Nodes and n VMs, and returns their names in order.
func (s set) workers(n int) []string {
	s.t.Helper()
	var found []string
	s.eventually(fmt.Sprintf("%s has %d workers", s.name, n), func() error {
		found = nil
		for _, m := range s.twins() {
			if m.DeletionTimestamp != nil || m.Status.NodeRef == nil || ptr.Deref(m.Status.Phase, "") != mapiv1beta1.PhaseRunning {
				return fmt.Errorf("machine %s is not Running", m.Name)
			}
			found = append(found, m.Name)
		}
		status := s.mapiSet().Status
		return is("Machines, VMs, replicas and ready replicas", []int{len(found), len(s.vms()), int(status.Replicas), int(status.ReadyReplicas)}, []int{n, n, n, n})
	})
	return found
}

// scale scales the Machine API's MachineSet.
func (s set) scale(n int) {
	s.t.Helper()
	s.must(s.scaleObject(&mapiv1beta1.MachineSet{ObjectMeta: named(s.name)}, n))
}

func (s set) scaleDeployment(n int) {
	s.t.Helper()
	s.must(s.scaleObject(&clusterv1.MachineDeployment{ObjectMeta: named(s.name)}, n))
}

// bothWant waits until the MachineSet and the MachineDeployment have the same replicas.
func (s set) bothWant(n int32) {
	s.t.Helper()
	s.eventually("both APIs agree", func() error {
		return is("replicas", []int32{*s.mapiSet().Spec.Replicas, *s.deployment().Spec.Replicas}, []int32{n, n})
	})
}

// scaleObject sends what oc scale does.
func (s set) scaleObject(o client.Object, n int, options ...client.SubResourcePatchOption) error {
	patch := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"spec":{"replicas":%d}}`, n))
	return s.c.client.SubResource("scale").Patch(background, o, patch, append(options, client.WithSubResourceBody(&autoscalingv1.Scale{}))...)
}

// grow scales the MachineSet up by one, and returns the new machine.
func (s set) grow() string {
	s.t.Helper()
	before := s.workers(int(*s.mapiSet().Spec.Replicas))
	s.scale(len(before) + 1)
	return without(s.workers(len(before)+1), before...)[0]
}

func without(all []string, some ...string) []string {
	return slices.DeleteFunc(slices.Clone(all), func(name string) bool { return slices.Contains(some, name) })
}

func (s set) edit(change func(*mapiv1beta1.MachineSet)) { s.t.Helper(); update(s, s.name, change) }

func (s set) setMemory(size string) {
	s.t.Helper()
	s.edit(func(ms *mapiv1beta1.MachineSet) {
		config, err := sandbox.ProviderSpec(&ms.Spec.Template.Spec)
		s.must(err)
		config.MemorySize = resource.MustParse(size)
		sandbox.SetProviderSpec(&ms.Spec.Template.Spec, config)
	})
}

func (s set) ask(target bridgev1.Authority) {
	s.t.Helper()
	s.edit(func(ms *mapiv1beta1.MachineSet) { request(&ms.ObjectMeta, &ms.Spec.AuthoritativeAPI, target) })
}

func (s set) askByAnnotation(target bridgev1.Authority) {
	s.t.Helper()
	s.edit(func(ms *mapiv1beta1.MachineSet) {
		metav1.SetMetaDataAnnotation(&ms.ObjectMeta, names.AuthoritativeAPIAnnotation, string(target))
	})
}

// request asks for an API: by the field where the cluster has it, else by the annotation.
func request(object *metav1.ObjectMeta, field *mapiv1beta1.MachineAuthority, target bridgev1.Authority) {
	if *field != "" {
		*field = mapiv1beta1.MachineAuthority(target)
	} else {
		metav1.SetMetaDataAnnotation(object, names.AuthoritativeAPIAnnotation, string(target))
	}
}

// waitFor waits until an API is in control, and checks what that means for each machine.
func (s set) waitFor(target bridgev1.Authority) {
	s.t.Helper()
	s.eventually(fmt.Sprintf("%s is on %s", s.name, target), func() error {
		h := &bridgev1.Handover{}
		if err := s.c.client.Get(background, key(s.name), h); err != nil {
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

// moveTo hands the set over, and checks that this touches no VM and no Node.
func (s set) moveTo(target bridgev1.Authority) {
	s.t.Helper()
	s.untouchedBy(func() {
		s.ask(target)
		s.waitFor(target)
	})
}

// untouchedBy checks that the set's VMs stay the same through something, and its Nodes too, in all that decides which pods they get.
func (s set) untouchedBy(do func()) {
	s.t.Helper()
	look := func() map[string]string {
		nodes := map[string]string{}
		for _, vm := range s.vms() {
			node := s.node(vm.Name)
			nodes[vm.UUID] = fmt.Sprint(node.UID, node.Labels, node.Spec.Taints, node.Spec.Unschedulable)
		}
		return nodes
	}
	before := look()
	do()
	s.must(is("VMs and their Nodes", look(), before))
}

func (s set) synchronized(status corev1.ConditionStatus, text string) {
	s.t.Helper()
	s.eventually("the Synchronized condition", func() error {
		ms := s.mapiSet()
		for _, c := range ms.Status.Conditions {
			if c.Type == bridgev1.SynchronizedCondition && c.Status == status && strings.Contains(c.Message, text) {
				return is("the generation that the bridge has seen", s.handover().Status.SubjectGeneration, ms.Generation)
			}
		}
		return fmt.Errorf("conditions are %v", ms.Status.Conditions)
	})
}

func reason(h *bridgev1.Handover, condition string) string {
	for _, c := range h.Status.Conditions {
		if c.Type == condition {
			return c.Reason
		}
	}
	return ""
}
