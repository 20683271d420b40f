package standin

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
)

// Cloud stands in for Prism Central and the kubelets. Like Prism, it lets two VMs share a name.
type Cloud struct {
	// RefuseCreates makes every request for a VM fail.
	RefuseCreates atomic.Bool
	// HoldJoins keeps new VMs from becoming Nodes, until they are asked to Join.
	HoldJoins atomic.Bool

	client  client.Client
	mu      sync.Mutex
	vms     []VM
	notify  func(vm VM, deleted bool)
	history []Change
}

// Change is the making or the deletion of a VM.
type Change struct {
	VM      VM
	Deleted bool
}

// VM is a virtual machine.
type VM struct {
	Name, UUID string
	MemoryMiB  int64
	// intent is the UID of the object that asked for the VM.
	intent string
}

// ProviderID is how Machines and Nodes name the VM.
func (vm VM) ProviderID() string { return infrav1.ProviderIDPrefix + vm.UUID }

// NewCloud returns a cloud with no VMs, whose kubelets use the client.
func NewCloud(c client.Client) *Cloud { return &Cloud{client: c} }

// VMs returns the VMs, oldest first.
func (c *Cloud) VMs() []VM {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.vms)
}

// History returns every change so far, in order.
func (c *Cloud) History() []Change {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.history)
}

// record needs the lock.
func (c *Cloud) record(vm VM, deleted bool) {
	c.history = append(c.history, Change{vm, deleted})
	if c.notify != nil {
		c.notify(vm, deleted)
	}
}

// OnChange has a function told of each VM that is made or deleted, in place of any earlier one. It must not call the cloud.
func (c *Cloud) OnChange(notify func(vm VM, deleted bool)) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.notify = notify
}

// Join registers a VM's Node, which is Ready at once.
func (c *Cloud) Join(ctx context.Context, vm VM) error {
	return c.client.Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: vm.Name},
		Spec:       corev1.NodeSpec{ProviderID: vm.ProviderID()},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	})
}

func (c *Cloud) find(matches func(VM) bool) (VM, bool) {
	vms := c.VMs()
	if i := slices.IndexFunc(vms, matches); i >= 0 {
		return vms[i], true
	}
	return VM{}, false
}

func (c *Cloud) create(ctx context.Context, owner client.Object, memoryBytes int64) (VM, error) {
	if c.RefuseCreates.Load() {
		return VM{}, errors.New("the cloud is unavailable")
	}
	vm := VM{Name: owner.GetName(), UUID: uuid.NewString(), MemoryMiB: memoryBytes >> 20, intent: string(owner.GetUID())}
	c.mu.Lock()
	c.vms = append(c.vms, vm)
	c.record(vm, false)
	c.mu.Unlock()
	if c.HoldJoins.Load() {
		return vm, nil
	}
	return vm, c.Join(ctx, vm)
}

// remove deletes a VM, and leaves its Node to the API that owned it.
func (c *Cloud) remove(vm VM) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if slices.Contains(c.vms, vm) {
		c.record(vm, true)
	}
	c.vms = slices.DeleteFunc(c.vms, func(other VM) bool { return other == vm })
}

// nodeOf returns the Node of a machine's VM, or nil.
func (a actor) nodeOf(ctx context.Context, name, providerID string) (*corev1.Node, error) {
	node := &corev1.Node{}
	if err := a.Get(ctx, client.ObjectKey{Name: name}, node); err != nil || node.Spec.ProviderID != providerID {
		return nil, client.IgnoreNotFound(err)
	}
	return node, nil
}

// annotateNode leaves the marks by which a Node names its Machine. An empty value removes one.
func (a actor) annotateNode(ctx context.Context, node *corev1.Node, annotations map[string]string) error {
	before := node.DeepCopy()
	node.Annotations = labels.Merge(node.Annotations, annotations)
	maps.DeleteFunc(node.Annotations, func(key, value string) bool { _, ours := annotations[key]; return ours && value == "" })
	if maps.Equal(before.Annotations, node.Annotations) {
		return nil
	}
	return client.IgnoreNotFound(a.Patch(ctx, node, client.MergeFrom(before)))
}

// drain cordons a Node. There are no pods to evict.
func (a actor) drain(ctx context.Context, node *corev1.Node) error {
	return a.edit(ctx, node, func() { node.Spec.Unschedulable = true })
}
