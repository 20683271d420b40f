package integration_test

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"sync"
	"testing"

	configv1 "github.com/openshift/api/config/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/capibridge/capibridge/test/explorer"
	"github.com/capibridge/capibridge/test/integration/standin"
	"github.com/capibridge/capibridge/test/sandbox"
)

var (
	schedules = flag.Uint64("explore.schedules", 0, "how many schedules TestExplore runs")
	firstSeed = flag.Uint64("explore.seed", 1, "the seed of the first schedule")
	atOnce    = flag.Int("explore.parallel", 8, "how many schedules run at once")
	onlySteps explorer.StepNumbers
)

func init() { flag.Var(&onlySteps, "explore.steps", "the only steps to take, such as 2,5") }

// TestExplore is make explore. A seed that four divides runs on TechPreview.
func TestExplore(t *testing.T) {
	seeds := map[configv1.FeatureSet][]uint64{}
	for seed := *firstSeed; seed < *firstSeed+*schedules; seed++ {
		featureSet := configv1.Default
		if seed%4 == 0 {
			featureSet = configv1.TechPreviewNoUpgrade
		}
		seeds[featureSet] = append(seeds[featureSet], seed)
	}
	for name, featureSet := range map[string]configv1.FeatureSet{"Default": configv1.Default, "TechPreview": configv1.TechPreviewNoUpgrade} {
		if len(seeds[featureSet]) > 0 {
			t.Run(name, func(t *testing.T) { explore(t, startServer(t).startCluster(t, featureSet), seeds[featureSet]...) })
		}
	}
}

// exploreASample is make test's share. Between them these seeds have most kinds of step, a restore and a rollout.
func exploreASample(t *testing.T, c *cluster) { explore(t, c, 1, 7, 15, 38) }

// explore runs a schedule for each seed. Only the operator's requests fail: the stand-ins are not what is tested.
func explore(t *testing.T, c *cluster, seeds ...uint64) {
	logged := logFromNow(t)
	e, err := explorer.New(t.Context(), explored{c, c.network}, explorer.Options{
		Config: c.config, Components: []string{sandbox.Operator}, Steps: 6, Only: onlySteps, Patience: timeout,
	})
	must(t, err)
	var running sync.WaitGroup
	slots := make(chan struct{}, *atOnce)
	for _, seed := range seeds {
		slots <- struct{}{}
		running.Go(func() {
			defer func() { <-slots }()
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				if err := e.Run(t.Context(), seed); err != nil {
					t.Errorf("%v\nTo repeat it: make explore SEED=%d SCHEDULES=1", err, seed)
				}
			})
		})
	}
	running.Wait()

	var events corev1.EventList
	must(t, c.client.List(t.Context(), &events))
	text, err := json.Marshal(events)
	must(t, err)
	must(t, explorer.FindSecrets("an event", string(text)))
	must(t, explorer.FindSecrets("the log", logged()))
}

// explored is a cluster as the explorer needs it.
type explored struct {
	c *cluster
	*network
}

func (e explored) Restart(context.Context, string) error {
	e.c.operator.restart()
	return nil
}

func (e explored) OnVMChange(notify func(explorer.VMChange)) (stop func()) {
	e.c.cloud.OnChange(func(vm standin.VM, deleted bool) {
		notify(explorer.VMChange{VM: explorer.VM{Name: vm.Name, UUID: vm.UUID, MemoryMiB: vm.MemoryMiB}, Deleted: deleted})
	})
	return func() { e.c.cloud.OnChange(nil) }
}
