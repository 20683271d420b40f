package invariants

import (
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/capibridge/capibridge/test/sandbox"
)

// causes has what people, and the Machine API on their behalf, have asked to be deleted.
// It is generous where it cannot be sure. The explorer, which knows what it asked for, keeps an exact account.
type causes struct {
	// deleted has the names of Machines and sets. everything means that some deletion could have taken any machine.
	deleted    map[string]bool
	everything bool
	// made and taken have the names of the VMs that clients have made and deleted, in order.
	made, taken []string
	// surplus has those that went while their set had its fill of older ones.
	surplus  map[string]bool
	rollouts rollouts
}

func newCauses() causes {
	return causes{deleted: map[string]bool{}, surplus: map[string]bool{}, rollouts: newRollouts()}
}

// enter records a request that is not capibridge's or core's.
func (c *causes) enter(request sandbox.APIRequest) {
	if !request.IsWrite() || !strings.HasPrefix(request.Verb, "delete") || request.Code >= http.StatusMultipleChoices ||
		strings.HasSuffix(request.User, ":generic-garbage-collector") {
		return
	}
	switch request.Resource {
	case "machines", "machinesets", "machinedeployments":
		c.deleted[request.Name], c.everything = true, c.everything || request.Name == ""
	case "clusters":
		c.everything = true
	}
}

// setsOf names the set of a VM's Machines: twice if the two APIs spell it differently.
func (h history) setsOf(vm string) (sets []string) {
	for _, m := range h.twins(vm) {
		if m.set != "" && !slices.Contains(sets, m.set) {
			sets = append(sets, m.set)
		}
	}
	return sets
}

func (h history) inAny(sets []string, vm string) bool {
	return slices.ContainsFunc(h.setsOf(vm), func(set string) bool { return slices.Contains(sets, set) })
}

// scaleOf adds up what both APIs have asked of a set. known is false for one that may be rolled out, or was never seen.
func (h history) scaleOf(sets []string) (total scale, known bool) {
	for key, s := range h.scales {
		if slices.Contains(sets, key.name) {
			total.replicas, total.most = max(total.replicas, s.replicas), max(total.most, s.most)
			total.lowered, known = total.lowered+s.lowered, true
		}
	}
	return total, known && !slices.ContainsFunc(sets, func(set string) bool { return h.rolled[set] })
}

// suspectNoCause suspects the deletion of a set's VM, unless lowered replicas account for all that nobody named.
func (w *Watcher) suspectNoCause(vm string) {
	w.causes.taken = append(w.causes.taken, vm)
	taken := slices.Clip(w.causes.taken)
	// A surplus is judged by the replicas and the VMs of this moment, since both may change before the next look.
	if asked, known := w.history.scaleOf(w.history.setsOf(vm)); known {
		w.causes.surplus[vm] = w.wasSurplus(vm, w.history.setsOf(vm), asked.replicas)
	}
	w.suspect(AskedFor, func() error {
		sets := w.history.setsOf(vm)
		asked, known := w.history.scaleOf(sets)
		if !known || w.causes.everything || slices.ContainsFunc(sets, func(set string) bool { return w.causes.deleted[set] }) {
			return nil
		}
		unnamed := slices.DeleteFunc(slices.Clone(taken), func(other string) bool {
			return !w.history.inAny(sets, other) || w.named(other) || w.causes.surplus[other] || w.wasSurplus(other, sets, asked.most)
		})
		if slices.Contains(unnamed, vm) && len(unnamed) > int(asked.lowered) {
			return fmt.Errorf("the VMs %v were deleted, though nobody named them, and lowered replicas account for %d", unnamed, asked.lowered)
		}
		return nil
	})
}

// named says whether someone deleted a VM's Machine, a health check failed it, or a rollout replaced it.
func (w *Watcher) named(vm string) bool {
	return slices.ContainsFunc(w.history.twins(vm), func(m *machine) bool {
		return w.causes.deleted[m.name] || m.unhealthy || w.causes.rollouts.replaced(m)
	})
}

// wasSurplus says whether a set has its fill of VMs that are older than this one.
func (w *Watcher) wasSurplus(vm string, sets []string, replicas int32) bool {
	for _, older := range w.causes.made[:max(slices.Index(w.causes.made, vm), 0)] {
		if w.history.inAny(sets, older) && !slices.Contains(w.causes.taken, older) {
			replicas--
		}
	}
	return replicas <= 0
}

// beyondReplicas returns an error if a new VM gives its set more than it ever asked for, as when a failed read is taken for an empty one.
func (w *Watcher) beyondReplicas(vm string) error {
	sets := w.history.setsOf(vm)
	asked, known := w.history.scaleOf(sets)
	var staying int32
	for _, other := range w.history.vms {
		if w.history.inAny(sets, other) && !slices.ContainsFunc(w.history.twins(other), func(m *machine) bool { return m.condemned }) {
			staying++
		}
	}
	if most := asked.most + w.causes.rollouts.surge(sets, asked.most); known && staying > most {
		return fmt.Errorf("with VM %s, %s has %d VMs, and it never asked for more than %d", vm, sets[0], staying, most)
	}
	return nil
}
