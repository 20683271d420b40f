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
func (s *scope) machineSet(ctx context.Context) (*clusterv1.MachineSet, error) {
	name, owner := s.machine.Labels[clusterv1.MachineSetNameLabel], controllingSet(s.machine)
	if owner != nil {
		name = owner.Name
	}
	if name == "" {
		return nil, nil
	}
	set := &clusterv1.MachineSet{}
	err := s.Client.Get(ctx, client.ObjectKey{Namespace: s.machine.Namespace, Name: name}, set)
	if replaced := owner != nil && owner.UID != set.UID; err != nil || replaced {
		return nil, client.IgnoreNotFound(err)
	}
	return set, nil
}

// admit returns nil if the Machine is among those that its set asks for. It is
// asked before a first attempt to create the VM.
func (s *scope) admit(ctx context.Context) error {
	set, err := s.machineSet(ctx)
	switch owner := controllingSet(s.machine); {
	case err != nil:
		return err
	case set == nil && owner != nil:
		return s.deferCreate(infrav1.WaitingForClusterReason, "MachineSet %s, which owns the Machine, does not exist", owner.Name)
	case set == nil:
		return nil
	}

	s.admissions.mu.Lock()
	defer s.admissions.mu.Unlock()
	ahead, err := s.countAhead(ctx, set)
	if err != nil {
		return err
	}
	replicas := ptr.Deref(set.Spec.Replicas, 0)
	if !set.DeletionTimestamp.IsZero() {
		replicas = 0
	}
	key := client.ObjectKeyFromObject(s.nutanixMachine)
	if ahead >= replicas {
		delete(s.admissions.machines, key)
		return s.deferCreate(infrav1.SurplusReason,
			"MachineSet %s asks for %d machines, and has them without this one; delete this Machine, or scale the set up", set.Name, replicas)
	}
	if s.admissions.machines == nil {
		s.admissions.machines = map[client.ObjectKey]types.UID{}
	}
	s.admissions.machines[key] = s.machine.UID
	return nil
}

// deferCreate says nothing at first, since the cache can show a Machine before its set's new count.
func (s *scope) deferCreate(reason, format string, args ...any) error {
	if left := coreGrace - s.Clock.Since(s.nutanixMachine.CreationTimestamp.Time); left > 0 {
		return vm.Waiting("", min(left, coreGrace), format, args...)
	}
	return vm.Waiting(reason, recheckSurplus, format, args...)
}

// countAhead counts the set's other living Machines that have or are getting a VM, or have waited longer for one.
func (s *scope) countAhead(ctx context.Context, set *clusterv1.MachineSet) (ahead int32, _ error) {
	var (
		machines        clusterv1.MachineList
		nutanixMachines infrav1.NutanixMachineList
	)
	for _, list := range []client.ObjectList{&machines, &nutanixMachines} {
		if err := s.Client.List(ctx, list, client.InNamespace(set.Namespace), client.UnsafeDisableDeepCopy); err != nil {
			return 0, err
		}
	}
	hasVM := map[string]bool{}
	for i := range nutanixMachines.Items {
		m := &nutanixMachines.Items[i]
		recorded := vm.ParseProviderID(m.Spec.ProviderID) != "" && slices.Contains(m.Finalizers, infrav1.NutanixMachineFinalizer)
		hasVM[m.Name] = recorded || m.Status.VMUUID != "" || metav1.HasAnnotation(m.ObjectMeta, infrav1.CreateIntentAnnotation)
	}
	admitted := func(m *clusterv1.Machine) bool {
		return s.admissions.machines[client.ObjectKey{Namespace: m.Namespace, Name: m.Spec.InfrastructureRef.Name}] == m.UID
	}
	for i := range machines.Items {
		other := &machines.Items[i]
		if other.UID == s.machine.UID || !other.DeletionTimestamp.IsZero() || !belongsTo(other, set) {
			continue
		}
		older := cmp.Or(other.CreationTimestamp.Compare(s.machine.CreationTimestamp.Time), cmp.Compare(other.Name, s.machine.Name)) < 0
		hasOrIsGettingVM := hasVM[other.Spec.InfrastructureRef.Name] || other.Spec.ProviderID != "" || admitted(other)
		waitedLonger := older && !admitted(s.machine)
		if hasOrIsGettingVM || waitedLonger {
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
