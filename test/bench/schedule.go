package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/capibridge/capibridge/test/prismsim"
	"github.com/capibridge/capibridge/test/sandbox"
)

var (
	createFew = step{(*cluster).createFew, []rowID{rowTwenty, rowRequests, rowMade}}
	deleteFew = step{(*cluster).deleteFew, []rowID{rowDelete, rowDeleted}}
	drainFew  = step{(*cluster).drainFew, []rowID{rowDrainTwenty}}
	createOne = step{(*cluster).createOne, []rowID{rowOne}}
	drainOne  = step{(*cluster).drainOne, []rowID{rowDrainOne}}
	limited   = step{(*cluster).createLimited, []rowID{rowLimited}}
	smallest  = step{(*cluster).createOnSmallest, []rowID{rowSmallest}}
	busy      = step{(*cluster).createWhileDeleting, []rowID{rowBusy}}
	idle      = step{(*cluster).idleWrites, []rowID{rowIdle}}
	memory    = step{(*cluster).memory, []rowID{rowMemory}}
	migrate   = step{(*cluster).migration, []rowID{rowMigrate}}

	fillFew     = step{atSize(few, (*cluster).fillFirst), []rowID{rowDrainTwenty}}
	fillSome    = step{atSize(some, (*cluster).fillFirst), []rowID{rowGrowth, rowIdle}}
	restartFew  = step{atSize(few, (*cluster).restart), []rowID{rowRestart}}
	restartMany = step{atSize(many, (*cluster).restart), []rowID{rowRestart}}
	growSome    = step{atSize(some, (*cluster).grow), []rowID{rowGrowth}}
	growLarge   = step{atSize(large, (*cluster).grow), []rowID{rowGrowth}}
)

func atSize(n int, work func(*cluster, context.Context, int) error) func(*cluster, context.Context) error {
	return func(c *cluster, ctx context.Context) error { return work(c, ctx, c.size(n)) }
}

// run measures the most important rows first, so that a run that is cut short still has them.
func run(ctx context.Context, o options) (*results, error) {
	r := newResults()
	ours, mapi := subject{o, "capibridge", false, r}, subject{o, "mapi", true, r}
	errs := []error{
		runSmall(ctx, ours, mapi),
		ours.inSandbox(ctx, "smallest", sandbox.Options{PrismSize: prismsim.XSmall}, smallest, busy),
		ours.inSandbox(ctx, "large", sandbox.Options{PrismRateLimit: prismLimit}, limited, restartMany, growLarge, memory),
		ours.inSandbox(ctx, "migrate", sandbox.Options{}, migrate),
	}
	if o.mapiAtScale {
		errs = append(errs, mapi.inSandbox(ctx, "large", sandbox.Options{PrismRateLimit: prismLimit}, limited, restartMany))
	}
	return r, errors.Join(append(errs, ctx.Err())...)
}

// runSmall measures the rows that need few machines. The Machine API's provider works on one machine at a time, and sleeps
// for most of it. So its rows run side by side, with the floors, and with those of capibridge that need little CPU.
func runSmall(ctx context.Context, ours, mapi subject) error {
	var small, draining, creating, single *cluster
	defer func() {
		for _, c := range []*cluster{small, draining, creating, single} {
			c.close()
		}
	}()
	open := func(c **cluster, s subject, name string, steps ...step) func() error {
		return func() (err error) {
			*c, err = s.open(ctx, name, sandbox.Options{}, steps...)
			return err
		}
	}
	heavy, light := []step{createFew, deleteFew, drainFew, fillSome}, []step{createOne, drainOne, growSome, idle}
	err := together(open(&small, ours, "small", slices.Concat(heavy, light)...), open(&draining, mapi, "draining", fillFew))
	if err != nil {
		return err
	}

	filled := make(chan error, 1)
	go func() { filled <- draining.do(ctx, fillFew) }()
	errs := []error{small.do(ctx, heavy...)}
	errs = append(errs, together(open(&creating, mapi, "creating", createFew, restartFew, memory, deleteFew), open(&single, mapi, "single", createOne, drainOne)))
	errs = append(errs, together(
		func() error { return measureFloors(ctx, ours) },
		func() error { return small.do(ctx, light...) },
		func() error { return creating.do(ctx, createFew, memory, restartFew) },
		func() error { return single.do(ctx, createOne, drainOne) },
		func() error {
			if err := <-filled; err != nil {
				return err
			}
			return draining.do(ctx, drainFew)
		},
	))
	// This one does need the CPU, so it has the machine to itself.
	small.close()
	draining.close()
	single.close()
	return errors.Join(append(errs, creating.do(ctx, deleteFew))...)
}

func together(jobs ...func() error) error {
	errs := make([]error, len(jobs))
	var group sync.WaitGroup
	for i, job := range jobs {
		group.Go(func() { errs[i] = job() })
	}
	group.Wait()
	return errors.Join(errs...)
}

func measureFloors(ctx context.Context, s subject) error {
	for _, f := range []struct {
		n, limit                    int
		creating, deleting, drained rowID
	}{{1, 0, rowOne, "", rowDrainOne}, {s.size(few), 0, rowTwenty, rowDelete, rowDrainTwenty}, {s.size(many), prismLimit, rowLimited, "", ""}} {
		if !s.wants(f.creating, f.deleting, f.drained) {
			continue
		}
		create, remove, err := measureFloor(ctx, prismsim.Standard, f.n, f.limit)
		if err != nil {
			return fmt.Errorf("measuring the floor of the row %s: %w", f.creating, err)
		}
		s.results.recordFloor(f.creating, create)
		s.results.recordFloor(f.deleting, remove)
		s.results.recordFloor(f.drained, podStopTime+remove)
	}
	if !s.wants(rowSmallest) {
		return nil
	}
	var (
		took time.Duration
		err  error
	)
	if s.prismAPI == prismsim.V3 {
		// v3 has only the overall limit.
		took, _, err = measureFloor(ctx, prismsim.Standard, s.size(many), prismLimit)
	} else {
		took, err = measureV4Floor(ctx, prismsim.Standard, s.size(many))
	}
	if err != nil {
		return fmt.Errorf("measuring the floor of the row %s: %w", rowSmallest, err)
	}
	s.results.recordFloor(rowSmallest, took)
	return nil
}
