package decide

import (
	"math/rand/v2"
	"testing"

	. "github.com/onsi/gomega"

	bridgev1 "github.com/capibridge/capibridge/api/bridge/v1alpha1"
	"github.com/capibridge/capibridge/api/names"
)

func TestAgree(t *testing.T) {
	const mapi, capi = bridgev1.AuthorityMachineAPI, bridgev1.AuthorityClusterAPI
	three := new(int32(3))
	for name, c := range map[string]struct {
		counts Counts
		want   int32
		winner bridgev1.Authority
	}{
		"at rest":                     {Counts{MAPI: 3, CAPI: 3, Synced: three}, 3, ""},
		"the MachineSet scaled":       {Counts{MAPI: 5, CAPI: 3, Synced: three}, 5, ""},
		"the deployment scaled":       {Counts{MAPI: 3, CAPI: 0, Synced: three}, 0, ""},
		"both alike":                  {Counts{MAPI: 5, CAPI: 5, Synced: three}, 5, ""},
		"both at once":                {Counts{MAPI: 5, CAPI: 2, Synced: three}, 2, capi},
		"no record":                   {Counts{MAPI: 5, CAPI: 2}, 2, ""},
		"a MachineSet from a backup":  {Counts{MAPI: 1, CAPI: 3, Synced: three, Recreated: true}, 3, capi},
		"our write is yet to come":    {Counts{MAPI: 2, CAPI: 3, Synced: three, Generation: 7, Pending: &Pending{2, 7}}, 3, ""},
		"scaled before our write":     {Counts{MAPI: 5, CAPI: 3, Synced: three, Generation: 8, Pending: &Pending{2, 7}}, 5, mapi},
		"scaled back after our write": {Counts{MAPI: 2, CAPI: 3, Synced: three, Generation: 9, Pending: &Pending{2, 7}}, 2, ""},
	} {
		if want, winner := c.counts.Agree(); want != c.want || winner != c.winner {
			t.Errorf("%s: got %d, %q", name, want, winner)
		}
	}
}

// The bridge stops after any of its three writes, and an admin scales one side again and again in between.
func TestTheLastValueAskedForStands(t *testing.T) {
	for seed := range uint64(5000) {
		random := rand.New(rand.NewPCG(seed, 0))
		c := Counts{MAPI: 2, CAPI: 2, Synced: new(int32(2)), Generation: 2}
		scaleMAPI := func(n int32) {
			if n != c.MAPI {
				c.MAPI, c.Generation = n, c.Generation+1
			}
		}
		pass := func(writes int) {
			want, _ := c.Agree()
			var pending *Pending
			if want != c.MAPI {
				pending = &Pending{c.MAPI, c.Generation}
			}
			for _, write := range []func(){
				func() { c.CAPI, c.Synced, c.Pending = want, &want, pending }, func() { scaleMAPI(want) }, func() { c.Pending = nil },
			}[:writes] {
				write()
			}
		}
		onMAPI, last := seed%2 == 0, int32(2)
		for range 6 {
			if last = random.Int32N(3); onMAPI {
				scaleMAPI(last)
			} else {
				c.CAPI = last
			}
			for range random.IntN(3) {
				pass(random.IntN(4))
			}
		}
		pass(3)
		if c.MAPI != last || c.CAPI != last {
			t.Fatalf("seed %d: %d was asked for last, and the counts are %+v", seed, last, c)
		}
	}
}

func TestThePendingCountIsReadAsItWasWritten(t *testing.T) {
	s := newScene()
	s.deployment().Annotations[names.PendingReplicasAnnotation] = Pending{2, 7}.String()
	NewWithT(t).Expect(CountsOf(s.take()).Pending).To(Equal(&Pending{2, 7}))
}
