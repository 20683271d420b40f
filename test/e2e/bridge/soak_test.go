//go:build soak

package bridge_test

import (
	"flag"
	"fmt"
	"testing"
	"time"

	configv1 "github.com/openshift/api/config/v1"

	"github.com/capibridge/capibridge/test/e2e"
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

func TestSoakInterleavings(t *testing.T) {
	onBothFeatureSets(t, func(t *testing.T, c *e2e.Cluster) {
		end := time.Now().Add(*soakFor)
		for seed := *soakSeed; time.Now().Before(end); seed++ {
			if !t.Run(fmt.Sprint(seed), func(t *testing.T) { interleave(t, c, seed, 40) }) {
				return
			}
		}
	})
}
