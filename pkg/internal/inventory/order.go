package inventory

import (
	"cmp"
	"slices"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	infrav1 "github.com/capibridge/capibridge/api/infrastructure/v1beta1"
)

// ByDeletePolicy is the order of the Machine API's scale-down. Marked machines always go first, and those with no VM before any that works.
func ByDeletePolicy(a, b *Machine, policy string) int {
	var byPolicy int
	switch mapiv1beta1.MachineSetDeletePolicy(policy) {
	case mapiv1beta1.OldestMachineSetDeletePolicy:
		byPolicy = a.Created().Compare(b.Created())
	case mapiv1beta1.NewestMachineSetDeletePolicy:
		byPolicy = b.Created().Compare(a.Created())
	default:
		byPolicy = cmp.Or(First(a, b, lacksNode), First(a, b, notReady))
	}
	return cmp.Or(First(a, b, (*Machine).MarkedForDeletion), First(a, b, (*Machine).Failed), First(a, b, lacksVM), byPolicy, cmp.Compare(a.Name, b.Name))
}

// LeastToLose is the order for a surplus that nobody asked for: machines with no VM first, then those
// with no Node, and then by the newest Node. A restore resets the age of a Machine, but not of its Node.
func LeastToLose(a, b *Machine) int {
	joined := func(m *Machine) time.Time {
		if m.Node == nil {
			return time.Time{}
		}
		return m.Node.CreationTimestamp.Time
	}
	return cmp.Or(First(a, b, lacksVM), First(a, b, lacksNode), joined(b).Compare(joined(a)), b.Created().Compare(a.Created()), cmp.Compare(b.Name, a.Name))
}

func lacksVM(m *Machine) bool {
	return !m.MayHaveVM() || m.Readiness().Reason == infrav1.VMNotFoundReason
}

func lacksNode(m *Machine) bool { return m.Node == nil }

func notReady(m *Machine) bool {
	return m.Node == nil || !slices.ContainsFunc(m.Node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status == corev1.ConditionTrue
	})
}

// First orders a machine that passes a test before one that does not.
func First(a, b *Machine, test func(*Machine) bool) int {
	switch x, y := test(a), test(b); {
	case x == y:
		return 0
	case x:
		return -1
	default:
		return 1
	}
}
