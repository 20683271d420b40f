package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox"
)

const (
	// repeats is how often the quickest rows are run, for a median.
	repeats = 3
	// aftermath is how long the effects of some work are given to die down.
	aftermath = 15 * time.Second
)

func run(ctx context.Context, o options) (results, error) {
	r := results{floors: map[rowID]time.Duration{}, capibridge: figures{}, mapi: figures{}}
	if err := r.measureFloors(ctx, o); err != nil {
		return r, fmt.Errorf("measuring the floor: %w", err)
	}
	var errs []error
	attempt := func(s subject, name string, limit int, work func(subject, context.Context, *cluster) error, rows ...rowID) {
		if o.wants(rows...) && ctx.Err() == nil {
			errs = append(errs, s.inSandbox(ctx, name, limit, func(ctx context.Context, c *cluster) error { return work(s, ctx, c) }))
		}
	}
	ours := subject{o, "capibridge", false, r.floors, r.capibridge}
	attempt(ours, "small", 0, subject.small, rowOne, rowTwenty, rowDelete, rowRequests, rowIdle)
	attempt(ours, "limited", prismLimit, subject.limited, rowLimited, rowRestart)
	attempt(ours, "migrate", 0, subject.migration, rowMigrate)
	attempt(ours, "memory", 0, subject.memory, rowMemory)
	if o.mapiProvider != "" {
		mapi := subject{o, "mapi", true, r.floors, r.mapi}
		attempt(mapi, "small", 0, subject.small, rowOne, rowTwenty, rowDelete, rowRequests, rowRestart, rowMemory)
		if o.mapiAtScale {
			attempt(mapi, "limited", prismLimit, subject.limited, rowLimited, rowRestart)
		}
	}
	return r, errors.Join(append(errs, ctx.Err())...)
}

func (r results) measureFloors(ctx context.Context, o options) error {
	for _, f := range []struct {
		row      rowID
		n, limit int
	}{{rowOne, 1, 0}, {rowTwenty, o.size(few), 0}, {rowDelete, o.size(few), 0}, {rowLimited, o.size(many), prismLimit}} {
		if !o.wants(f.row) {
			continue
		}
		log.Printf("Measuring the floor of the row %s", f.row)
		took, removal, err := measureFloor(ctx, prismsim.Standard, f.n, f.limit)
		if err != nil {
			return err
		}
		if f.row == rowDelete {
			took = removal
		}
		r.floors[f.row] = took
	}
	return nil
}

// recordTime notes a timed row, with any Machines that failed on the way.
func (s subject) recordTime(c *cluster, row rowID, t timing) {
	if !s.wants(row) {
		return
	}
	f := timed(t.took, s.floors[row])
	f.profile = t.String()
	if f.spoiled = len(c.failed) > 0; f.spoiled || row == rowLimited {
		f.text += fmt.Sprintf(", %d failed", len(c.failed))
	}
	s.figures[row] = f
}

// small measures the rows that need at most 20 machines.
func (s subject) small(ctx context.Context, c *cluster) error {
	set, err := c.emptySets(ctx, 1)
	if err != nil {
		return err
	}
	if err := s.createFew(ctx, c, set); err != nil {
		return err
	}
	if s.isMAPI {
		err = errors.Join(s.mapiMemory(), s.restart(ctx, c, s.size(few)))
	} else {
		err = s.idleWrites(ctx, c)
	}
	if err != nil || !s.wants(rowDelete, rowOne) {
		return err
	}
	if err := s.deleteFew(ctx, c, set); err != nil {
		return err
	}
	return s.createOne(ctx, c, set)
}

// deleteFew leaves the set empty. The Machine API takes minutes to fill it again, so it has one run.
func (s subject) deleteFew(ctx context.Context, c *cluster, set []string) error {
	var times []timing
	for {
		took, err := c.profile(ctx, set, 0)
		if err != nil {
			return err
		}
		if times = append(times, took); len(times) == repeats || s.isMAPI || !s.wants(rowDelete) {
			s.recordTime(c, rowDelete, median(times))
			return nil
		}
		if _, err := c.scale(ctx, set, s.size(few)); err != nil {
			return err
		}
		if err := c.awaitNodes(ctx, set, s.size(few)); err != nil {
			return err
		}
	}
}

func (s subject) createFew(ctx context.Context, c *cluster, set []string) error {
	n, before := s.size(few), c.Prism.RequestCount()
	took, err := c.profile(ctx, set, n)
	if err != nil {
		return err
	}
	s.recordTime(c, rowTwenty, took)
	if err := c.awaitNodes(ctx, set, n); err != nil {
		return err
	}
	requests := c.Prism.RequestsSince(before)
	log.Printf("Prism requests to create %d machines: %s", n, tally(requests, prismOp))
	each := float64(len(requests)) / float64(n)
	s.figures[rowRequests] = figure{value: each, text: fmt.Sprintf("%.1f each", each)}
	return nil
}

func (s subject) createOne(ctx context.Context, c *cluster, set []string) error {
	if !s.wants(rowOne) {
		return nil
	}
	var times []timing
	for n := 1; n <= repeats; n++ {
		took, err := c.profile(ctx, set, n)
		if err == nil {
			err = c.awaitNodes(ctx, set, n)
		}
		if err != nil {
			return err
		}
		times = append(times, took)
	}
	s.recordTime(c, rowOne, median(times))
	return nil
}

// idleWrites adds a set that stays on the Machine API, since the bridge and the
// provider keep checking those too.
func (s subject) idleWrites(ctx context.Context, c *cluster) error {
	if !s.wants(rowIdle) {
		return nil
	}
	if _, err := c.addSets(ctx, "unmigrated", 1, 1); err != nil {
		return err
	}
	log.Printf("Idling for %s", s.idle)
	start := time.Now().Add(aftermath)
	if err := pause(ctx, aftermath+s.idle); err != nil {
		return err
	}
	requests, err := c.APIRequests()
	if err != nil {
		return err
	}
	writes := slices.DeleteFunc(slices.Clone(requests), func(r sandbox.APIRequest) bool {
		return r.Time.Before(start) || !r.IsWrite() || r.Resource == "leases" || !c.IsPodAccount(r.User)
	})
	if len(writes) > 0 {
		log.Printf("Idle writes: %s", tally(writes, sandbox.APIRequest.String))
	}
	s.figures[rowIdle] = figure{value: float64(len(writes)), text: fmt.Sprint(len(writes))}
	return nil
}

// limited measures the rows that need 200 machines.
func (s subject) limited(ctx context.Context, c *cluster) error {
	set, err := c.emptySets(ctx, 1)
	if err != nil {
		return err
	}
	n, before := s.size(many), c.Prism.RequestCount()
	took, err := c.profile(ctx, set, n)
	if err == nil {
		err = c.awaitNodes(ctx, set, n)
	}
	if err != nil {
		return err
	}
	s.recordTime(c, rowLimited, took)
	log.Printf("Prism requests to create %d machines: %s", n, tally(c.Prism.RequestsSince(before), prismOp))
	return s.restart(ctx, c, n)
}

// restart kills the provider, and counts its successor's requests from the
// first until it has made none for a while.
func (s subject) restart(ctx context.Context, c *cluster, machines int) error {
	if !s.wants(rowRestart) {
		return nil
	}
	component := sandbox.Provider
	if s.isMAPI {
		component = sandbox.MachineAPI
	}
	log.Printf("Restarting %s", component)
	if err := c.StopComponent(ctx, component); err != nil {
		return err
	}
	before := c.Prism.RequestCount()
	if err := c.ResumeComponent(component); err != nil {
		return err
	}
	for seen := before; ; seen = c.Prism.RequestCount() {
		if err := errors.Join(pause(ctx, aftermath), c.Err()); err != nil {
			return err
		}
		if seen > before && seen == c.Prism.RequestCount() {
			break
		}
	}
	requests := c.Prism.RequestsSince(before)
	log.Printf("Prism requests on the restart: %s", tally(requests, prismOp))
	s.figures[rowRestart] = figure{value: float64(len(requests)), text: fmt.Sprintf("%d for %d machines", len(requests), machines)}
	return nil
}

// migration times one set, and then ten more of the same size.
func (s subject) migration(ctx context.Context, c *cluster) error {
	migrate := func(prefix string, count int) (time.Duration, error) {
		added, err := c.addSets(ctx, prefix, count, s.size(few))
		if err != nil {
			return 0, err
		}
		log.Printf("Migrating %s", strings.Join(added, ", "))
		start := time.Now()
		err = c.oc(ctx, append([]string{"capi", "migrate"}, added...)...)
		return time.Since(start), err
	}
	one, err := migrate("first", 1)
	if err != nil {
		return err
	}
	all, err := migrate("rest", sets)
	if err != nil {
		return err
	}
	ratio := all.Seconds() / one.Seconds()
	s.figures[rowMigrate] = figure{value: ratio, text: fmt.Sprintf("%.1f s, %.1f × one set's %.1f s", all.Seconds(), ratio, one.Seconds())}
	return nil
}

func (s subject) memory(ctx context.Context, c *cluster) error {
	added, err := c.emptySets(ctx, sets)
	if err != nil {
		return err
	}
	// A set at a time, so that a small machine's API server keeps up.
	n := s.size(most / sets)
	for _, set := range added {
		if _, err := c.scale(ctx, []string{set}, n); err != nil {
			return err
		}
	}
	if err := errors.Join(c.awaitNodes(ctx, added, n), pause(ctx, aftermath)); err != nil {
		return err
	}
	resident := map[string]float64{}
	for _, component := range []string{sandbox.Operator, sandbox.Provider, sandbox.Core} {
		instances := c.Instances(component)
		if len(instances) != 1 {
			return fmt.Errorf("%s has %d processes", component, len(instances))
		}
		if resident[component], err = residentMiB(instances[0].PID); err != nil {
			return err
		}
	}
	operator, provider := resident[sandbox.Operator], resident[sandbox.Provider]
	s.figures[rowMemory] = figure{
		value: max(operator, provider),
		text:  fmt.Sprintf("operator %.0f MiB, provider %.0f MiB (core %.0f MiB)", operator, provider, resident[sandbox.Core]),
	}
	return nil
}

func (s subject) mapiMemory() error {
	pid, err := childRunning(s.mapiProvider)
	if err != nil {
		return err
	}
	resident, err := residentMiB(pid)
	if err != nil {
		return err
	}
	s.figures[rowMemory] = figure{value: resident, text: fmt.Sprintf("%.0f MiB at %d", resident, s.size(few))}
	return nil
}

func prismOp(r prismsim.Request) string { return fmt.Sprintf("%s %s %d", r.API, r.Op, r.Status) }

// tally says where a count comes from.
func tally[T any](items []T, key func(T) string) string {
	counts := map[string]int{}
	for _, item := range items {
		counts[key(item)]++
	}
	var lines strings.Builder
	for _, k := range slices.Sorted(maps.Keys(counts)) {
		fmt.Fprintf(&lines, "\n%6d  %s", counts[k], k)
	}
	return fmt.Sprint(len(items), lines.String())
}
