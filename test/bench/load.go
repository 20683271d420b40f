package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/capibridge/capibridge/test/sandbox"
)

// aftermath is how long the effects of some work are given to die down.
const aftermath = 15 * time.Second

// idleWrites adds a set that stays on the Machine API, since the bridge and the
// provider keep checking those too.
func (c *cluster) idleWrites(ctx context.Context) error {
	if _, err := c.addSets(ctx, "unmigrated", 1, 1); err != nil {
		return err
	}
	c.logf("Idling for %s", c.idle)
	start := time.Now().Add(aftermath)
	if err := pause(ctx, aftermath+c.idle); err != nil {
		return err
	}
	requests, err := c.requestsBetween(start, time.Now())
	if err != nil {
		return err
	}
	writes := slices.DeleteFunc(requests, func(r sandbox.APIRequest) bool {
		return !r.IsWrite() || r.Resource == "leases" || !c.IsPodAccount(r.User)
	})
	if len(writes) > 0 {
		c.logf("Idle writes: %s", tally(writes, sandbox.APIRequest.String))
	}
	c.record(rowIdle, figure{value: float64(len(writes)), text: fmt.Sprint(len(writes))})
	return nil
}

// restart kills the provider, and counts its successor's requests from the
// first until it has made none for a while.
func (c *cluster) restart(ctx context.Context, machines int) error {
	component := sandbox.Provider
	if c.isMAPI {
		component = sandbox.MachineAPI
	}
	if err := c.fillFirst(ctx, machines); err != nil {
		return err
	}
	c.logf("Restarting %s", component)
	if err := c.StopComponent(ctx, component); err != nil {
		return err
	}
	before := c.Prism.RequestCount()
	if err := c.ResumeComponent(component); err != nil {
		return err
	}
	for seen, last := before, time.Now(); seen == before || time.Since(last) < aftermath; {
		if err := errors.Join(pause(ctx, tick), c.Err()); err != nil {
			return err
		}
		if now := c.Prism.RequestCount(); now != seen {
			seen, last = now, time.Now()
		} else if time.Since(last) > stall {
			return fmt.Errorf("%s has asked Prism nothing since its restart", component)
		}
	}
	requests := c.Prism.RequestsSince(before)
	c.logf("Prism requests on the restart: %s", tally(requests, prismOp))
	c.record(rowRestart, figure{value: float64(len(requests)), text: fmt.Sprintf("%d for %d machines", len(requests), machines)})
	return nil
}

// grow measures the operator's CPU for one more machine in a set of n, until the cluster is quiet again.
// The second time, it records the ratio to the first.
func (c *cluster) grow(ctx context.Context, n int) error {
	if err := errors.Join(c.fillFirst(ctx, n), pause(ctx, 2*settle)); err != nil {
		return err
	}
	var costs []time.Duration
	for i := 1; i <= repeats; i++ {
		before := c.cpuTimes()[sandbox.Operator]
		if err := errors.Join(c.fillFirst(ctx, n+i), pause(ctx, settle)); err != nil {
			return err
		}
		costs = append(costs, c.cpuTimes()[sandbox.Operator]-before)
	}
	c.logf("The operator's CPU for one more machine in a set of %d: %v", n, costs)
	cost, base := slices.Sorted(slices.Values(costs))[repeats/2], c.results.growthBase
	if n == c.size(some) {
		c.results.growthBase = cost
	} else if base > 0 {
		ratio := cost.Seconds() / base.Seconds()
		c.record(rowGrowth, figure{value: ratio, text: fmt.Sprintf("%.2f s over %.2f s, %.1f ×", cost.Seconds(), base.Seconds(), ratio)})
	}
	return nil
}

// memory adds five sets to the first. The Machine API would take hours to make so many, and has only a few.
func (c *cluster) memory(ctx context.Context) error {
	if c.isMAPI {
		if err := c.fillFirst(ctx, c.size(few)); err != nil {
			return err
		}
		resident, err := c.residentMiB("mapi-provider")
		if err == nil {
			c.record(rowMemory, figure{value: resident, text: fmt.Sprintf("%.0f MiB at %d", resident, c.size(few))})
		}
		return err
	}
	const more = 5
	added, err := c.emptySets(ctx, "more", more)
	if err != nil {
		return err
	}
	if err := c.fillFirst(ctx, c.size(large)); err != nil {
		return err
	}
	// A set at a time, so that a small machine's API server keeps up.
	n := c.size((most - large) / more)
	for _, set := range added {
		if _, err := c.scale(ctx, set, n); err != nil {
			return err
		}
	}
	if err := errors.Join(c.awaitNodes(ctx, added, n), pause(ctx, aftermath)); err != nil {
		return err
	}
	resident := map[string]float64{}
	for _, component := range []string{sandbox.Operator, sandbox.Provider, sandbox.Core} {
		if resident[component], err = c.residentMiB(component); err != nil {
			return err
		}
	}
	operator, provider := resident[sandbox.Operator], resident[sandbox.Provider]
	c.record(rowMemory, figure{
		value: operator, spoiled: provider > providerMemoryTarget,
		text: fmt.Sprintf("operator %.0f MiB, provider %.0f MiB (core %.0f MiB)", operator, provider, resident[sandbox.Core]),
	})
	return nil
}

// migration times one set, and then ten more of the same size.
func (c *cluster) migration(ctx context.Context) error {
	migrate := func(prefix string, count int) (time.Duration, error) {
		added, err := c.addSets(ctx, prefix, count, c.size(few))
		if err != nil {
			return 0, err
		}
		c.logf("Migrating %s", strings.Join(added, ", "))
		start := time.Now()
		err = c.oc(ctx, append([]string{"capi", "migrate"}, added...)...)
		return time.Since(start), err
	}
	one, err := migrate("first", 1)
	if err != nil {
		return err
	}
	c.logf("One set took %.1f s", one.Seconds())
	all, err := migrate("rest", sets)
	if err != nil {
		return err
	}
	ratio := all.Seconds() / one.Seconds()
	c.record(rowMigrate, figure{value: ratio, text: fmt.Sprintf("%.1f s, %.1f × one set's %.1f s", all.Seconds(), ratio, one.Seconds())})
	return nil
}
