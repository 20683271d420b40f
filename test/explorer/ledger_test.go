package explorer

import (
	"testing"

	. "github.com/onsi/gomega"
)

func TestTheLedgerAllowsOnlyWhatWasAskedFor(t *testing.T) {
	made := func(name string) VMChange { return VMChange{VM: VM{Name: name, MemoryMiB: 16}} }
	gone := func(name string) VMChange { return VMChange{VM: VM{Name: name}, Deleted: true} }
	for name, test := range map[string]struct {
		ask     func(*ledger)
		changes []VMChange
		breach  string
	}{
		"an unasked deletion":      {func(*ledger) {}, []VMChange{gone("a")}, "invariant 7"},
		"an unasked VM":            {func(*ledger) {}, []VMChange{made("c")}, "invariant 8"},
		"a scale-down":             {func(l *ledger) { l.scale(mapiSet, 1) }, []VMChange{gone("b")}, ""},
		"a scale-down too far":     {func(l *ledger) { l.scale(mapiSet, 1) }, []VMChange{gone("b"), gone("a")}, "invariant 7"},
		"down and back":            {func(l *ledger) { l.scale(deployment, 1); l.scale(deployment, 2) }, []VMChange{gone("b"), made("c")}, ""},
		"down, back and down":      {func(l *ledger) { l.scale(deployment, 1); l.scale(deployment, 2) }, []VMChange{gone("b"), made("c"), gone("c")}, "invariant 7"},
		"a replacement":            {func(l *ledger) { l.remove("a", true) }, []VMChange{made("c"), gone("a")}, ""},
		"the wrong machine":        {func(l *ledger) { l.remove("a", true) }, []VMChange{gone("b")}, "invariant 7"},
		"a second VM of one name":  {func(l *ledger) { l.scale(mapiSet, 3) }, []VMChange{made("a")}, "invariant 3"},
		"a template that was left": {func(l *ledger) { l.scale(mapiSet, 3); l.memory = []int64{20} }, []VMChange{made("c")}, "invariant 4"},
		"a surplus that goes":      {func(l *ledger) { l.surplus = 1 }, []VMChange{made("c"), gone("c")}, ""},
		"a surplus that stays":     {func(l *ledger) { l.surplus = 1 }, []VMChange{made("c"), gone("a")}, "invariant 7"},
		"a deleted set":            {func(l *ledger) { l.ended = true }, []VMChange{gone("a"), gone("b")}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			l := newLedger(map[string]VM{"a": {Name: "a"}, "b": {Name: "b"}}, 2, 16)
			test.ask(&l)
			want := Succeed()
			if test.breach != "" {
				want = MatchError(HavePrefix(test.breach))
			}
			NewWithT(t).Expect(l.audit(test.changes)).To(want)
		})
	}
}

func TestOnOneSideTheLastCountStands(t *testing.T) {
	g, l := NewWithT(t), newLedger(nil, 2, 16)
	l.scale(deployment, 1)
	l.scale(deployment, 3)
	g.Expect(l.counts).To(ConsistOf(int32(3)))
	l.scale(mapiSet, 0)
	g.Expect(l.counts).To(ConsistOf(int32(3), int32(0)))
}

func TestAuthorityGoesByRevisionAndNotByArrival(t *testing.T) {
	g, twin, machine := NewWithT(t), id{mapiMachine, "a"}, id{capiMachine, "a"}
	g.Expect(oneAuthority([]authorityChange{{twin, 1, true}, {machine, 3, true}, {twin, 2, false}})).To(Succeed())
	g.Expect(oneAuthority([]authorityChange{{twin, 1, true}, {twin, 3, false}, {machine, 2, true}})).To(MatchError(HavePrefix("invariant 2")))
}
