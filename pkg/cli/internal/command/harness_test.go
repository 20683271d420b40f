package command

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	. "github.com/onsi/gomega"
	configv1 "github.com/openshift/api/config/v1"
	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"
	"sigs.k8s.io/controller-runtime/pkg/client/interceptor"
	"sigs.k8s.io/yaml"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/api/names"
	"github.com/capibridge/capibridge/pkg/internal/handover"
)

const inputs = "../../../../test/inputs/"

type result struct {
	out, err string
	code     int
}

// lockedBuffer can be read while a command writes to it.
type lockedBuffer struct {
	mu     sync.Mutex
	buffer bytes.Buffer
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.Write(p)
}

func (b *lockedBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.buffer.String()
}

func runWith(ctx context.Context, c client.Client, stdin string, out *lockedBuffer, argv ...string) result {
	var errOut bytes.Buffer
	a := &app{
		IOStreams: genericiooptions.IOStreams{In: strings.NewReader(stdin), Out: out, ErrOut: &errOut},
		kube:      genericclioptions.NewConfigFlags(true), interval: time.Millisecond,
		connect: func() (client.Client, error) {
			if c == nil {
				return nil, errors.New("this test has no cluster")
			}
			return c, nil
		},
	}
	code := a.run(ctx, argv)
	return result{out.String(), errOut.String(), code}
}

// offline runs a command that has no cluster.
func offline(stdin string, args ...string) result {
	return runWith(context.Background(), nil, stdin, &lockedBuffer{}, append([]string{"oc-capi"}, args...)...)
}

func read(t testing.TB, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	NewWithT(t).Expect(err).NotTo(HaveOccurred())
	return string(data)
}

func write(t testing.TB, path, text string) string {
	t.Helper()
	NewWithT(t).Expect(os.MkdirAll(filepath.Dir(path), 0o700)).To(Succeed())
	NewWithT(t).Expect(os.WriteFile(path, []byte(text), 0o600)).To(Succeed())
	return path
}

// cluster is a stateful fake. Its operator moves each Handover on by one phase
// whenever the command lists them, so no test depends on timing.
type cluster struct {
	Gomega
	t     *testing.T
	store client.Client
	// seen is the store as the command sees it.
	seen client.Client

	mu sync.Mutex
	// holdIn keeps a subject in a phase, and refuse blocks one after it was asked for.
	holdIn map[string]bridgev1.Phase
	refuse map[string]bool
	// holdDetach keeps a detach from starting.
	holdDetach bool
	// onPhase runs as a subject enters a phase.
	onPhase func(name string, phase bridgev1.Phase)
	// listError fails a list, by the kind of its items.
	listError func(client.ObjectList) error
	// patchError refuses a write, as admission does, in a dry run too.
	patchError         func(client.Object) error
	writes, mostMoving int
}

func newCluster(t *testing.T) *cluster {
	scheme, err := newScheme()
	c := &cluster{Gomega: NewWithT(t), t: t, holdIn: map[string]bridgev1.Phase{}, refuse: map[string]bool{}}
	c.Expect(err).NotTo(HaveOccurred())
	store := fake.NewClientBuilder().WithScheme(scheme).
		WithIndex(&corev1.Event{}, "reason", func(o client.Object) []string { return []string{o.(*corev1.Event).Reason} }).Build()
	c.store, c.seen = store, interceptor.NewClient(store, interceptor.Funcs{
		List: func(ctx context.Context, store client.WithWatch, list client.ObjectList, opts ...client.ListOption) error {
			c.mu.Lock()
			defer c.mu.Unlock()
			if c.listError != nil {
				if err := c.listError(list); err != nil {
					return err
				}
			}
			if _, ok := list.(*bridgev1.HandoverList); ok {
				c.operate()
			}
			return store.List(ctx, list, opts...)
		},
		Patch: func(ctx context.Context, store client.WithWatch, o client.Object, patch client.Patch, opts ...client.PatchOption) error {
			c.mu.Lock()
			defer c.mu.Unlock()
			if c.patchError != nil {
				if err := c.patchError(o); err != nil {
					return err
				}
			}
			if len((&client.PatchOptions{}).ApplyOptions(opts).DryRun) == 0 {
				c.writes++
			}
			return store.Patch(ctx, o, patch, opts...)
		},
	})
	infra := &configv1.Infrastructure{}
	c.Expect(yaml.Unmarshal([]byte(read(t, inputs+"infrastructure.yaml")), infra)).To(Succeed())
	c.create(infra)
	c.startComponents()
	return c
}

func (c *cluster) run(args ...string) result {
	return runWith(c.t.Context(), c.seen, "", &lockedBuffer{}, append([]string{"oc-capi"}, args...)...)
}

func (c *cluster) create(o client.Object) {
	c.Expect(c.store.Create(c.t.Context(), o)).To(Succeed())
}

func inNamespace(name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Name: name, Namespace: names.MachineNamespace}
}

func get[T any, P interface {
	*T
	client.Object
}](c *cluster, name string) P {
	o, key := P(new(T)), client.ObjectKey{Namespace: names.MachineNamespace, Name: name}
	if _, ok := any(o).(*corev1.Node); ok {
		key.Namespace = ""
	}
	c.Expect(c.store.Get(c.t.Context(), key, o)).To(Succeed())
	return o
}

func edit[T any, P interface {
	*T
	client.Object
}](c *cluster, name string, change func(P)) {
	o := get[T, P](c, name)
	change(o)
	c.Expect(c.store.Update(c.t.Context(), o)).To(Succeed())
}

func (c *cluster) sampleSet(name string) *mapiv1beta1.MachineSet {
	set := &mapiv1beta1.MachineSet{}
	c.Expect(yaml.Unmarshal([]byte(read(c.t, inputs+"gpu.yaml")), set)).To(Succeed())
	set.Name, set.Labels["set"] = name, name
	return set
}

// addSet adds a set of two running machines, named NAME-0 and NAME-1, that passes its checks.
func (c *cluster) addSet(name string) {
	set := c.sampleSet(name)
	set.Spec.Replicas = ptr.To[int32](2)
	c.create(set)
	for _, suffix := range []string{"-0", "-1"} {
		c.addMachine(name+suffix, "worker", *metav1.NewControllerRef(set, mapiv1beta1.GroupVersion.WithKind("MachineSet")))
	}
	c.addHandover(bridgev1.SubjectMachineSet, name)
}

func (c *cluster) addMachine(name, role string, owners ...metav1.OwnerReference) {
	machine := &mapiv1beta1.Machine{ObjectMeta: inNamespace(name), Spec: c.sampleSet("").Spec.Template.Spec}
	machine.OwnerReferences, machine.Labels = owners, map[string]string{names.MAPIRoleLabel: role}
	machine.Spec.ProviderID = ptr.To("nutanix://vm-" + name)
	machine.Status = mapiv1beta1.MachineStatus{Phase: ptr.To("Running"), NodeRef: &corev1.ObjectReference{Name: name}}
	c.create(machine)
	c.create(&corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, UID: types.UID(name)}, Spec: corev1.NodeSpec{ProviderID: *machine.Spec.ProviderID},
		Status: corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	})
}

func (c *cluster) addHandover(kind, name string) {
	c.create(&bridgev1.Handover{
		ObjectMeta: inNamespace(name),
		Spec:       bridgev1.HandoverSpec{Subject: bridgev1.Subject{Kind: kind, Name: name}, Target: "MachineAPI", Phase: "MachineAPI"},
		Status: bridgev1.HandoverStatus{
			Checks:     []bridgev1.Check{{Name: "Image", Result: bridgev1.CheckPassed}},
			Conditions: []metav1.Condition{{Type: bridgev1.MigratableCondition, Status: "True"}, {Type: bridgev1.SynchronizedCondition, Status: "True"}},
		},
	})
}

func (c *cluster) setCheck(name string, check bridgev1.Check) {
	edit(c, name, func(h *bridgev1.Handover) { h.Status.Checks = []bridgev1.Check{check} })
}

func (c *cluster) phase(name string) bridgev1.Phase {
	return get[bridgev1.Handover](c, name).Spec.Phase
}

func (c *cluster) operate() {
	var handovers bridgev1.HandoverList
	c.Expect(c.store.List(c.t.Context(), &handovers)).To(Succeed())
	moving := 0
	for i := range handovers.Items {
		if h := &handovers.Items[i]; c.step(h) && h.Spec.Phase.Authority() == bridgev1.AuthorityMigrating {
			moving++
		}
	}
	c.mostMoving = max(c.mostMoving, moving)
}

var nextPhase = map[bridgev1.Authority]map[bridgev1.Phase]bridgev1.Phase{
	"ClusterAPI": {"MachineAPI": "Fencing", "Fencing": "Adopting", "Adopting": "Releasing", "Releasing": "ClusterAPI"},
	"MachineAPI": {"ClusterAPI": "Pausing", "Pausing": "Returning", "Returning": "Unfencing", "Fencing": "Unfencing", "Unfencing": "MachineAPI"},
}

func (c *cluster) step(h *bridgev1.Handover) bool {
	if h.Spec.Standalone {
		c.stepPool(h)
		return false
	}
	var mapiObject client.Object = &mapiv1beta1.MachineSet{}
	if h.Spec.Subject.Kind == bridgev1.SubjectMachine {
		mapiObject = &mapiv1beta1.Machine{}
	}
	if err := c.store.Get(c.t.Context(), client.ObjectKeyFromObject(h), mapiObject); err != nil {
		c.Expect(client.IgnoreNotFound(err)).To(Succeed())
		return false
	}
	if mapiObject.GetAnnotations()[names.DetachAnnotation] != "" && !c.holdDetach {
		c.detach(h, mapiObject)
		return false
	}
	h.Spec.Target, h.Spec.RequestedByField = handover.Target(h.Spec, handover.RequestOn(mapiObject))
	progressing := metav1.Condition{Type: bridgev1.ProgressingCondition, Status: "False", Reason: bridgev1.AsExpectedReason}
	switch next := nextPhase[h.Spec.Target][h.Spec.Phase]; {
	case next == "":
	case c.refuse[h.Name]:
		progressing.Reason = bridgev1.BlockedReason
		h.Status.Checks = []bridgev1.Check{{Name: "VM", Result: bridgev1.CheckFailed, Message: "a VM is gone"}}
	case c.holdIn[h.Name] == h.Spec.Phase && h.Spec.Target == "ClusterAPI":
		progressing.Status, progressing.Message = "True", h.Name+"-1 has no provider ID"
	default:
		h.Spec.Phase, progressing.Status = next, "True"
		if next == bridgev1.PhaseAdopting {
			c.adopt(h.Name)
		}
		if c.onPhase != nil {
			c.onPhase(h.Name, next)
		}
	}
	meta.SetStatusCondition(&h.Status.Conditions, progressing)
	c.Expect(c.store.Update(c.t.Context(), h)).To(Succeed())
	return true
}

func (c *cluster) adopt(name string) {
	var twins mapiv1beta1.MachineList
	c.Expect(c.store.List(c.t.Context(), &twins)).To(Succeed())
	for _, twin := range twins.Items {
		if owner := metav1.GetControllerOf(&twin); twin.Name == name || owner != nil && owner.Name == name {
			machine := &clusterv1.Machine{ObjectMeta: inNamespace(twin.Name), Spec: clusterv1.MachineSpec{ProviderID: *twin.Spec.ProviderID}}
			machine.Labels = map[string]string{clusterv1.MachineDeploymentNameLabel: name, names.HandoverLabel: name}
			machine.Spec.InfrastructureRef.Name, machine.Status.Phase = twin.Name, "Running"
			c.Expect(client.IgnoreAlreadyExists(c.store.Create(c.t.Context(), machine))).To(Succeed())
			vm := &infrav1.NutanixMachine{ObjectMeta: inNamespace(twin.Name), Spec: infrav1.NutanixMachineSpec{ProviderID: *twin.Spec.ProviderID}}
			vm.Labels = machine.Labels
			c.Expect(client.IgnoreAlreadyExists(c.store.Create(c.t.Context(), vm))).To(Succeed())
		}
	}
}
