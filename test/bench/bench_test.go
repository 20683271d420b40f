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
	failed := timed(time.Second, time.Second)
	failed.spoiled = true
	r := results{capibridge: figures{rowOne: timed(6*time.Second, 4*time.Second), rowTwenty: timed(11*time.Second, 4*time.Second), rowLimited: failed}}
	g.Expect(r.table(o)).To(MatchRegexp(`by 1,.* not measured +6.0 s, 1.5 × floor .* yes\nBy 20 .* no\nBy 200.* no\nAPI server.* not measured +not measured .* -\n$`))
	o.shrink = 2
	g.Expect(r.table(o)).NotTo(ContainSubstring("yes"))

	_, err = parse([]string{"--rows", "ten"})
	g.Expect(err).To(MatchError(ContainSubstring(`--rows: "ten"`)))
}

func TestProfileAddsUp(t *testing.T) {
	g := NewWithT(t)
	g.Expect(cpuTime("7 (a) b) S 1 7 7 0 -1 4194304 9 0 0 0 250 50 99 99 20 0")).To(Equal(3 * time.Second))
	g.Expect(shares(map[string]float64{"etcd": 1, "core": 2.5}, "%.1f")).To(Equal("3.5 (core 2.5, etcd 1.0)"))
}
