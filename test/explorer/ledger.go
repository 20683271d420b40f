package explorer

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
)

// ledger is what has been asked of a set since it was last at rest, and so what may happen to its VMs.
type ledger struct {
	// before has the VMs of the last rest, by name.
	before map[string]VM
	// counts are the replicas that the set may end with. Writes to both sides that overlap can go either way.
	counts []int32
	// least and most are the lowest and the highest that it has been asked for.
	least, most int32
	// roll is nil unless a rollout was asked for.
	roll *roll
	// scaled has the sides that have been scaled.
	scaled map[kind]bool
	// mayMake and mayTake are how many VMs may be made, and how many that nobody named may be deleted.
	mayMake, mayTake int32
	// surplus is how many VMs may be made and then deleted again. Core replaces a Machine that vanishes before anyone can rebuild it.
	surplus int32
	// deleted has the machines that someone deleted. It is false for those that may stay all the same.
	deleted map[string]bool
	// ended means that the whole set was deleted.
	ended bool
	// memory has the sizes that the template has had, in MiB, with the present one last.
	memory []int64
}

func newLedger(vms map[string]VM, replicas int32, memoryMiB int64) ledger {
	return ledger{before: vms, counts: []int32{replicas}, least: replicas, most: replicas, scaled: map[kind]bool{}, deleted: map[string]bool{}, memory: []int64{memoryMiB}}
}

// scale enters a write to one side's replicas. On one side alone, the last value stands.
func (l *ledger) scale(side kind, replicas int32) {
	l.least, l.most = min(l.least, replicas), max(l.most, replicas)
	up, down := max(replicas-slices.Min(l.counts), 0), max(slices.Max(l.counts)-replicas, 0)
	if l.scaled[side] = true; len(l.scaled) == 1 {
		l.counts, l.mayMake, l.mayTake = []int32{replicas}, l.mayMake+up, l.mayTake+down
		return
	}
	// Core may act on this value before the other side's wins.
	l.counts, l.mayMake, l.mayTake = append(l.counts, replicas), l.mayMake+up+down, l.mayTake+up+down
}

// remove enters the deletion of a Machine, which its set may replace.
func (l *ledger) remove(machine string, mustGo bool) {
	if _, again := l.deleted[machine]; !again {
		l.mayMake++
	}
	l.deleted[machine] = l.deleted[machine] || mustGo
}

func (l *ledger) shrinking() bool { return l.mayTake > 0 || len(l.deleted) > 0 }

// audit checks what has happened to VMs since the last rest against what was asked for.
func (l *ledger) audit(changes []VMChange) error {
	vms := maps.Clone(l.before)
	var made, taken []string
	surplus := l.surplus
	for _, c := range changes {
		_, named := l.deleted[c.Name]
		other, exists := vms[c.Name]
		switch {
		case isCopy(c.Name):
		case c.Deleted:
			delete(vms, c.Name)
			switch {
			case named || l.ended:
			case surplus > 0 && slices.Contains(made, c.Name):
				surplus--
			default:
				taken = append(taken, c.Name)
			}
		case exists:
			return fmt.Errorf("invariant 3: there are two VMs named %s: %s and %s", c.Name, other.UUID, c.UUID)
		case !slices.Contains(l.memory, c.MemoryMiB):
			return fmt.Errorf("invariant 4: VM %s was made with %d MiB, and the template has had only %v", c.Name, c.MemoryMiB, l.memory)
		default:
			vms[c.Name], made = c.VM, append(made, c.Name)
		}
	}
	if len(taken) > int(l.mayTake) {
		return fmt.Errorf("invariant 7: the VMs %v were deleted, though nobody named them, and lowered replicas account for %d", taken, l.mayTake)
	}
	if len(made) > int(l.mayMake+l.surplus) {
		return fmt.Errorf("invariant 8: the VMs %v were made, and raised replicas and deleted Machines account for %d", made, l.mayMake)
	}
	return nil
}

// oneAuthority returns an error if both APIs were ever free to act on one machine.
func oneAuthority(history []authorityChange) error {
	mayAct := map[id]bool{}
	for _, c := range slices.SortedStableFunc(slices.Values(history), func(a, b authorityChange) int { return cmp.Compare(a.revision, b.revision) }) {
		name := c.machine.name
		if mayAct[c.machine] = c.mayAct; mayAct[id{mapiMachine, name}] && mayAct[id{capiMachine, name}] {
			return fmt.Errorf("invariant 2: at resourceVersion %d, both APIs could act on machine %s", c.revision, name)
		}
	}
	return nil
}
