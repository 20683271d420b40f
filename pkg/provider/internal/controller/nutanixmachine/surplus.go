package nutanixmachine

import (
	"cmp"
	"context"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

// admissions has the Machines that were allowed a VM, by their NutanixMachine's
// key, since the cache does not show a create intent at once. Only the leader makes
// VMs, and a new one starts with a fresh cache, so the cache and this are the whole truth.
type admissions struct {
	mu       sync.Mutex
	machines map[client.ObjectKey]types.UID
}

func (a *admissions) forget(key client.ObjectKey) {
	a.mu.Lock()
	defer a.mu.Unlock()
	delete(a.machines, key)
}

func controllingSet(machine *clusterv1.Machine) *metav1.OwnerReference {
	if owner := metav1.GetControllerOfNoCopy(machine); owner != nil && owner.Kind == "MachineSet" {
		return owner
	}
	return nil
}

// machineSet returns the set that owns the Machine, or that it names and which will adopt it. It is nil if there is none.
func (p *pass) machineSet(ctx context.Context) (*clusterv1.MachineSet, error) {
	name, owner := p.machine.Labels[clusterv1.MachineSetNameLabel], controllingSet(p.machine)
	if owner != nil {
		name = owner.Name
	}
	if name == "" {
		return nil, nil
	}
	set := &clusterv1.MachineSet{}
	err := p.Client.Get(ctx, client.ObjectKey{Namespace: p.machine.Namespace, Name: name}, set)
	if err != nil || owner != nil && owner.UID != set.UID {
		return nil, client.IgnoreNotFound(err)
	}
	return set, nil
}

// admit returns nil if the Machine is among those that its set asks for. It is
// asked before a first attempt to create the VM.
func (p *pass) admit(ctx context.Context) error {
	set, err := p.machineSet(ctx)
	switch owner := controllingSet(p.machine); {
	case err != nil:
		return err
	case set == nil && owner != nil:
		return p.turnDown(infrav1.WaitingForClusterReason, "MachineSet %s, which owns the Machine, does not exist", owner.Name)
	case set == nil:
		return nil
	}

	p.admissions.mu.Lock()
	defer p.admissions.mu.Unlock()
	ahead, err := p.countAhead(ctx, set)
	if err != nil {
		return err
	}
	replicas := ptr.Deref(set.Spec.Replicas, 0)
	if !set.DeletionTimestamp.IsZero() {
		replicas = 0
	}
	key := client.ObjectKeyFromObject(p.object)
	if ahead >= replicas {
		delete(p.admissions.machines, key)
		return p.turnDown(infrav1.SurplusReason,
			"MachineSet %s asks for %d machines, and has them without this one; delete this Machine, or scale the set up", set.Name, replicas)
	}
	if p.admissions.machines == nil {
		p.admissions.machines = map[client.ObjectKey]types.UID{}
	}
	p.admissions.machines[key] = p.machine.UID
	return nil
}

// turnDown says nothing at first, since the cache can show a Machine before its set's new count.
func (p *pass) turnDown(reason, format string, args ...any) error {
	if left := coreGrace - p.Clock.Since(p.object.CreationTimestamp.Time); left > 0 {
		return vm.Waiting("", min(left, coreGrace), format, args...)
	}
	return vm.Waiting(reason, recheckSurplus, format, args...)
}

// countAhead counts the set's other living Machines that have or are getting a VM, or have waited longer for one.
func (p *pass) countAhead(ctx context.Context, set *clusterv1.MachineSet) (ahead int32, _ error) {
	var (
		machines clusterv1.MachineList
		infras   infrav1.NutanixMachineList
	)
	for _, list := range []client.ObjectList{&machines, &infras} {
		if err := p.Client.List(ctx, list, client.InNamespace(set.Namespace), client.UnsafeDisableDeepCopy); err != nil {
			return 0, err
		}
	}
	hasVM := map[string]bool{}
	for i := range infras.Items {
		m := &infras.Items[i]
		recorded := vm.ParseProviderID(m.Spec.ProviderID) != "" && slices.Contains(m.Finalizers, infrav1.NutanixMachineFinalizer)
		hasVM[m.Name] = recorded || m.Status.VMUUID != "" || metav1.HasAnnotation(m.ObjectMeta, infrav1.CreateIntentAnnotation)
	}
	admitted := func(m *clusterv1.Machine) bool {
		return p.admissions.machines[client.ObjectKey{Namespace: m.Namespace, Name: m.Spec.InfrastructureRef.Name}] == m.UID
	}
	for i := range machines.Items {
		other := &machines.Items[i]
		if other.UID == p.machine.UID || !other.DeletionTimestamp.IsZero() || !belongsTo(other, set) {
			continue
		}
		older := cmp.Or(other.CreationTimestamp.Compare(p.machine.CreationTimestamp.Time), cmp.Compare(other.Name, p.machine.Name)) < 0
		if hasVM[other.Spec.InfrastructureRef.Name] || other.Spec.ProviderID != "" || admitted(other) || older && !admitted(p.machine) {
			ahead++
		}
	}
	return ahead, nil
}

// belongsTo counts a Machine that has no owner yet, as in a restore, for the set that it names.
func belongsTo(machine *clusterv1.Machine, set *clusterv1.MachineSet) bool {
	if owner := metav1.GetControllerOfNoCopy(machine); owner != nil {
		return owner.UID == set.UID
	}
	return machine.Labels[clusterv1.MachineSetNameLabel] == set.Name
}
