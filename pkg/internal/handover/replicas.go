package handover

import (
	"cmp"
	"slices"
	"time"

	mapiv1beta1 "github.com/openshift/api/machine/v1beta1"
)

// Replicas returns the count that both APIs should have, given the count that
// they last agreed on. If both have changed, Cluster API wins, and overruled
// says so.
func Replicas(mapi, capi, synced int32) (want int32, overruled bool) {
	if capi == synced {
		return mapi, false
	}
	return capi, mapi != synced && mapi != capi
}

// Candidate is a machine that a scale-down could take.
type Candidate struct {
	Name string
	// Created is when the machine was first made, by either API.
	Created time.Time
	// Marked means that someone asked for this machine to go first.
	Marked bool
	Failed bool
	// NoVM means that no VM has been asked for, so nothing is lost with the machine.
	NoVM    bool
	HasNode bool
	Ready   bool
}

// Victims names the machines that the Machine API would delete to get down to
// want, under the given delete policy. Marked machines always go first, and those with no VM before any that works.
func Victims(machines []Candidate, want int32, policy mapiv1beta1.MachineSetDeletePolicy) []string {
	surplus := len(machines) - int(want)
	if surplus <= 0 {
		return nil
	}
	byPolicy := func(a, b Candidate) int {
		switch policy {
		case mapiv1beta1.OldestMachineSetDeletePolicy:
			return a.Created.Compare(b.Created)
		case mapiv1beta1.NewestMachineSetDeletePolicy:
			return b.Created.Compare(a.Created)
		default:
			return cmp.Or(first(!a.HasNode, !b.HasNode), first(!a.Ready, !b.Ready))
		}
	}
	sorted := slices.SortedFunc(slices.Values(machines), func(a, b Candidate) int {
		return cmp.Or(first(a.Marked, b.Marked), first(a.Failed, b.Failed), first(a.NoVM, b.NoVM), byPolicy(a, b), cmp.Compare(a.Name, b.Name))
	})
	victims := make([]string, surplus)
	for i := range victims {
		victims[i] = sorted[i].Name
	}
	return victims
}

// first orders true before false.
func first(a, b bool) int {
	switch {
	case a == b:
		return 0
	case a:
		return -1
	default:
		return 1
	}
}
