package main

import (
	"testing"
	"time"

	. "github.com/onsi/gomega"

	"github.com/capibridge/capibridge/test/prismsim"
)

// A floor below the simulator's own delays would flatter nothing, and one that
// stopped waiting early would make every ratio look worse.
func TestFloorWaitsForAddressesAndDeletion(t *testing.T) {
	g, p := NewWithT(t), prismsim.Fast
	create, remove, err := measureFloor(t.Context(), p, 5, 100)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(create).To(BeNumerically(">=", p.Create+p.Address))
	g.Expect(remove).To(BeNumerically(">=", p.Delete))
}

func TestTableJudgesOnlyWhatWasMeasured(t *testing.T) {
	g := NewWithT(t)
	o, err := parse([]string{"--rows", "one, twenty,limited,idle"})
	g.Expect(err).NotTo(HaveOccurred())
	r := newResults()
	for _, row := range []rowID{rowOne, rowTwenty, rowLimited} {
		r.floors[row] = 4 * time.Second
	}
	r.capibridge = figures{rowOne: {took: 5 * time.Second}, rowTwenty: {took: 11 * time.Second}, rowLimited: {took: 4 * time.Second, spoiled: true}}
	g.Expect(r.table(o)).To(MatchRegexp(`by 1,.* not measured +5.0 s, 1.25 × floor .* yes\nBy 20 .* no\nBy 200.* no\nAPI server.* not measured +not measured .* -\n$`))
	o.shrink = 2
	g.Expect(r.table(o)).NotTo(ContainSubstring("yes"))

	_, err = parse([]string{"--rows", "ten"})
	g.Expect(err).To(MatchError(ContainSubstring(`--rows: "ten"`)))
}

func TestDeletionIsJudgedAgainstTheMachineAPI(t *testing.T) {
	g := NewWithT(t)
	o, err := parse([]string{"--rows", "delete"})
	g.Expect(err).NotTo(HaveOccurred())
	r := newResults()
	r.record(false, rowDelete, figure{took: 4 * time.Second})
	g.Expect(r.table(o)).To(HaveSuffix(" -\n"))
	r.record(true, rowDelete, figure{took: 3 * time.Second})
	g.Expect(r.table(o)).To(HaveSuffix(" no\n"))
	r.record(true, rowDelete, figure{took: 5 * time.Second})
	g.Expect(r.table(o)).To(HaveSuffix(" yes\n"))
}

func TestSmallestFloorKeepsToTheLimitOnCreates(t *testing.T) {
	g := NewWithT(t)
	took, err := measureV4Floor(t.Context(), prismsim.Fast, smallestRate+1)
	g.Expect(err).NotTo(HaveOccurred())
	g.Expect(took).To(BeNumerically(">=", time.Second+prismsim.Fast.Create+prismsim.Fast.Address))
}

func TestProfileAddsUp(t *testing.T) {
	g := NewWithT(t)
	g.Expect(cpuTime("7 (a) b) S 1 7 7 0 -1 4194304 9 0 0 0 250 50 99 99 20 0")).To(Equal(3 * time.Second))
	g.Expect(shares(map[string]float64{"etcd": 1, "core": 2.5}, "%.1f")).To(Equal("3.5 (core 2.5, etcd 1.0)"))
}
