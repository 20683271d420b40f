//go:build soak

package bridge_test

import (
	"flag"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	configv1 "github.com/openshift/api/config/v1"

	"github.com/capibridge/capibridge/test/e2e"
	"github.com/capibridge/capibridge/test/e2e/invariants"
	"github.com/capibridge/capibridge/test/explorer"
)

var (
	soakFor  = flag.Duration("soak.for", 30*time.Minute, "how long to go on starting new seeds")
	soakSeed = flag.Uint64("soak.seed", uint64(time.Now().Unix()), "the first seed")
)

func onBothFeatureSets(t *testing.T, tell func(*testing.T, *e2e.Cluster)) {
	for name, featureSet := range map[string]configv1.FeatureSet{"Default": configv1.Default, "TechPreview": configv1.TechPreviewNoUpgrade} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			tell(t, e2e.Start(t, e2e.Options{FeatureSet: featureSet, Intercept: true}))
		})
	}
}

// TestSoakExplore runs two schedules at a time. Halfway through, the API server crashes under them.
func TestSoakExplore(t *testing.T) {
	onBothFeatureSets(t, func(t *testing.T, c *e2e.Cluster) {
		e, end := newExplorer(t, c, 12), time.Now().Add(*soakFor)
		var running sync.WaitGroup
		var started atomic.Uint64
		for range 2 {
			running.Go(func() {
				for time.Now().Before(end) {
					seed := *soakSeed + started.Add(1) - 1
					t.Run(fmt.Sprint(seed), func(t *testing.T) {
						if err := e.Run(t.Context(), seed); err != nil {
							// The explorer has erased the set, and left its VMs.
							c.Invariants.Waive(invariants.OneVMPerMachine, explorer.SetName(seed))
							t.Errorf("%v\nTo repeat it: make soak SEED=%d SOAK_FOR=1s SOAK_TESTS=SoakExplore", err, seed)
						}
					})
				}
			})
		}
		time.Sleep(*soakFor / 2)
		t.Log("Restarting the API server")
		if err := e.Between(func() error { return c.RestartAPIServer(t.Context()) }); err != nil {
			t.Error(err)
		}
		running.Wait()
		t.Logf("Ran %d schedules, from seed %d", started.Load(), *soakSeed)
	})
}
