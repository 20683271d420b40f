package explorer

import (
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/capibridge/capibridge/test/sandbox"
)

// erase takes objects away as the loss of etcd would: no controller sees them being deleted.
func (s *schedule) erase(chosen func(client.Object) bool) error {
	left := func() []client.Object {
		return slices.DeleteFunc(s.record.view().of(namespaced...), func(o client.Object) bool { return !chosen(o) })
	}
	if len(left()) == 0 {
		return nil
	}
	return s.frozen(func() error {
		for began := time.Now(); len(left()) > 0; {
			o := clone(left()[0])
			err := s.request(func() error {
				if len(o.GetFinalizers()) > 0 {
					if err := s.privileged.Patch(s.ctx, o, mergePatch(`{"metadata":{"finalizers":null}}`)); err != nil {
						return err
					}
				}
				return s.privileged.Delete(s.ctx, o, client.Preconditions{ResourceVersion: new(o.GetResourceVersion())})
			})
			if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) || time.Since(began) > s.options.Patience {
				return fmt.Errorf("erasing %s: %w", idOf(o), err)
			}
			s.catchUp(func(v view) bool { return v.objects[idOf(o)] == nil || v.revisions[idOf(o)] > revisionOf(o) })
		}
		// After a real loss, no controller has the objects in its cache.
		time.Sleep(quiet)
		return nil
	})
}

func (s *schedule) eraseAll() error { return s.erase(anyObject) }

// lose erases one part of a migrated set that the rest is enough to rebuild, with what that part owns.
func (s *schedule) lose() error {
	lost := oneOf(s, []kind{nutanixMachine}, []kind{nutanixMachine, capiMachine}, []kind{mapiMachine}, []kind{handover})
	if s.pool && len(lost) > 1 {
		return nil // With no twin, only the Node would be left. That is reported, and the VM is kept.
	}
	o, err := s.victim(true, anyObject, lost[0])
	if o == nil {
		return err
	}
	s.note("lose the %v of the name %s", lost, o.GetName())
	if lost[0] == mapiMachine || s.wasPool && slices.Contains(lost, capiMachine) {
		delete(s.marked, o.GetName())
	}
	if slices.Contains(lost, capiMachine) {
		s.surplus = 1
	}
	return s.erase(func(other client.Object) bool {
		return other.GetName() == o.GetName() && slices.Contains(lost, kindOf(other))
	})
}

// restore loses every object of the set, and brings kinds back one by one as Velero
// does: with their labels, annotations and finalizers, and with no UID, owner or status.
func (s *schedule) restore() error {
	if s.target == toMAPI && s.options.RestoreOnlyMigrated {
		return nil
	}
	order, operatorAway := s.restoreOrder(), s.oneIn(4)
	if err := s.rest(); err != nil {
		return err
	}
	backup := s.record.view()
	s.note("lose every object")
	s.tampered = true
	if err := s.eraseAll(); err != nil {
		return err
	}
	if operatorAway {
		s.note("cut %s off from the set", sandbox.Operator)
		if err := s.inject(s.outage(sandbox.Operator)); err != nil {
			return err
		}
	}
	for _, k := range order {
		changes := oneOf(s, 0, 4, untilQuiet)
		// The Machine API replaces a Machine that changes just as it adopts it, and an API server takes a moment to see a Handover.
		if k == mapiSet {
			changes = untilQuiet
		}
		if err := s.letRun(changes); err != nil {
			return err
		}
		for _, o := range backup.of(k) {
			if err := s.recreate(clone(o)); err != nil {
				return err
			}
		}
	}
	if !s.pool && !slices.Contains(order, mapiMachine) || s.wasPool && !slices.Contains(order, capiMachine) {
		clear(s.marked)
	}
	// The Machine API does not drain a Machine that it has not linked to its Node again.
	// Machines are taken back from their Nodes only up to the replicas, so a scale-down before that would rightly leave VMs to report.
	return s.restIf(s.target == toMAPI || s.pool && !slices.Contains(order, capiMachine) && !slices.Contains(order, nutanixMachine))
}

// recreate skips an object that exists or is refused, as Velero does. The API server drops the status.
func (s *schedule) recreate(o client.Object) error {
	s.note("restore %s", idOf(o))
	o.SetUID("")
	o.SetResourceVersion("")
	o.SetOwnerReferences(nil)
	_, err := s.attempt(o, func() error { return s.admin.Create(s.ctx, o) })
	return err
}

// restoreOrder chooses the kinds that come back, and their order.
//
// It leaves out what the Machine API itself makes unsafe. A MachineSet that is back before
// its Machines replaces them at once, unless the fence, which is the Handover, is back before it.
func (s *schedule) restoreOrder() []kind {
	for {
		order := slices.Clone(namespaced)
		s.random.Shuffle(len(order), func(i, j int) { order[i], order[j] = order[j], order[i] })
		// What the admin wrote always comes back.
		if s.oneIn(2) {
			order = slices.DeleteFunc(order, func(k kind) bool { return k != mapiSet && (!s.pool || k != deployment && k != template) && s.oneIn(2) })
		}
		if s.pool && (slices.Contains(order, capiMachine) || !s.options.RestorePoolMachines) {
			return order
		} else if s.pool {
			continue
		}
		beforeSet := order[:slices.Index(order, mapiSet)]
		fenced := s.target == toCAPI && slices.Contains(beforeSet, handover)
		machinesReturn := slices.Contains(order, mapiMachine) || slices.Contains(order, capiMachine) && slices.Contains(order, nutanixMachine)
		if slices.Contains(beforeSet, mapiMachine) || fenced && machinesReturn {
			return order
		}
	}
}
