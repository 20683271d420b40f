package nutanixmachine

import (
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
	"github.com/capibridge/capibridge/pkg/provider/internal/vm"
)

// memory is what is kept of one NutanixMachine between reconciles. Only the
// reconcile of that machine touches it.
type memory struct {
	uid        types.UID
	generation int64
	// written is our last write, kept until the cache has it.
	written *infrav1.NutanixMachine
	// created means that this process has worked on creating the VM.
	created bool
	// accepted is the UUID of a VM that was found to be this machine's.
	accepted string
	// saved is the last record that this process stored, which outlives a rollback of the object.
	saved  vm.Record
	outage vm.Outage
	vm     vm.Memory
}

type memories struct {
	mu     sync.Mutex
	byName map[client.ObjectKey]*memory
}

// recall returns an object's memory, and the newest known version of the object.
func (m *memories) recall(cached *infrav1.NutanixMachine) (*memory, *infrav1.NutanixMachine) {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := client.ObjectKeyFromObject(cached)
	known := m.byName[key]
	if known == nil || known.uid != cached.UID {
		if m.byName == nil {
			m.byName = map[client.ObjectKey]*memory{}
		}
		known = &memory{uid: cached.UID}
		m.byName[key] = known
	}
	if known.written != nil {
		if order, err := resourceversion.CompareResourceVersion(cached.ResourceVersion, known.written.ResourceVersion); err == nil && order < 0 {
			return known, known.written.DeepCopy()
		}
		known.written = nil
	}
	if known.generation != cached.Generation {
		known.generation = cached.Generation
		known.vm.RetryNow()
	}
	return known, cached
}

func (m *memories) forget(key client.ObjectKey) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.byName, key)
}

// wrote takes the API server's reply to a write as the current object.
func (s *scope) wrote(reply *infrav1.NutanixMachine) {
	reply.ManagedFields = nil
	s.nutanixMachine, s.memory.written = reply, reply
}
